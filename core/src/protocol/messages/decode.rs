//! Reads a client's Messages request.

use super::blocks;

use crate::conversation::{
    CallArguments, ClientTool, Conversation, Effort, Message, Offer, Original, OutputFormat,
    ReplyOptions, ServerTool, Toolbox,
};
use crate::http::Headers;
use crate::json::Node;
use crate::protocol::decode::{Incoming, common};
use crate::{Error, ToolChoice};
use toolgate_parser::ToolKind;

pub(super) const TRANSLATED: &[&str] = &[
    "model",
    "stream",
    "system",
    "messages",
    "tools",
    "tool_choice",
    "max_tokens",
    "temperature",
    "top_p",
    "top_k",
    "stop_sequences",
    "thinking",
    "output_config",
    "output_format",
];
pub(super) const UNTRANSLATED: &[&str] = &[
    "metadata",
    "service_tier",
    "container",
    "mcp_servers",
    "context_management",
    "cache_control",
    "inference_geo",
    "speed",
    "betas",
    "anthropic_version",
    "anthropic_beta",
    "thinking.budget_tokens",
    "thinking.display",
    "output_config.task_budget",
];

/// The types of tool that the API runs itself. Any other type with a name is taken to be the client's,
/// so that its calls pass the gate.
const SERVER_TOOLS: &[&str] = &[
    "web_search",
    "web_fetch",
    "code_execution",
    "tool_search",
    "mcp_",
    "advisor",
];

pub(super) fn decode(incoming: &Incoming<'_>, into: &mut Conversation) -> Result<(), Error> {
    let Incoming {
        request, headers, ..
    } = *incoming;
    into.messages = request
        .require("messages")?
        .list()?
        .map(forwardable_message)
        .collect::<Result<_, _>>()?;
    into.system = common::content(request.get("system"), blocks::block)?;
    if let Some(system) = request.get("system")
        && !system.is_object()
    {
        into.system_original = Original::new(system.json(), &into.system);
    }
    into.toolbox = toolbox(request)?;
    into.options = options(request, headers)?;
    Ok(())
}

fn forwardable_message(node: Node<'_>) -> Result<Message, Error> {
    let message = message(node)?;
    let has_object_inputs = message
        .calls()
        .all(|call| matches!(call.arguments, CallArguments::Object(_)));
    if common::is_well_formed(node) && has_object_inputs {
        Ok(message.written_as(node.json()))
    } else {
        Ok(message)
    }
}

pub(crate) fn message(message: Node<'_>) -> Result<Message, Error> {
    Ok(Message {
        role: common::role(message)?,
        content: common::content(message.get("content"), blocks::block)?,
        extra: message.extra(&["role", "content"]),
        original: Original::default(),
    })
}

fn toolbox(request: Node<'_>) -> Result<Toolbox, Error> {
    let offers = request
        .items("tools")?
        .map(offer)
        .collect::<Result<_, _>>()?;
    let Some(choice) = request.get("tool_choice") else {
        return Ok(Toolbox {
            offers,
            as_written: true,
            ..Toolbox::default()
        });
    };
    let chosen = match &*choice.as_str().unwrap_or_else(|| choice.word("type")) {
        "auto" => ToolChoice::Auto,
        "any" => ToolChoice::Required,
        "none" => ToolChoice::None,
        "tool" => ToolChoice::Named(choice.require("name")?.string()?),
        _ => return Err(choice.error("must have the type \"auto\", \"any\", \"tool\" or \"none\"")),
    };
    Ok(Toolbox {
        offers,
        late: Vec::new(),
        as_written: choice.is_object(),
        choice: Some(chosen),
        choice_extra: choice.extra(&["type", "name", "disable_parallel_tool_use"]),
        parallel: choice
            .read("disable_parallel_tool_use", Node::boolean)?
            .map(|disabled| !disabled),
    })
}

fn offer(declaration: Node<'_>) -> Result<Offer, Error> {
    let kind = declaration.object()?.word("type");
    let is_defined_by_api =
        !matches!(&*kind, "" | "custom") && declaration.get("input_schema").is_none();
    let name = declaration.read("name", Node::string)?;
    if is_defined_by_api
        && (name.is_none() || SERVER_TOOLS.iter().any(|family| kind.starts_with(family)))
    {
        let extra = declaration.extra(&["type", "name"]);
        return Ok(Offer::Server(ServerTool {
            kind: kind.into_owned(),
            name,
            extra,
            declaration: None,
        }));
    }
    let mut tool = common::tool(declaration, "input_schema")?;
    if is_defined_by_api {
        tool.kind = ToolKind::Builtin;
    }
    Ok(Offer::Client(ClientTool {
        tool,
        description: declaration.read("description", Node::text)?,
        extra: declaration.extra(&["name", "description", "input_schema"]),
    }))
}

fn options(request: Node<'_>, headers: &Headers) -> Result<ReplyOptions, Error> {
    let manual = request
        .get("thinking")
        .filter(|thinking| thinking.word("type") == "enabled");
    let budget = match manual {
        Some(thinking) => common::token_limit(thinking, "budget_tokens")?,
        None => None,
    };
    let betas = headers
        .iter()
        .filter(|(name, _)| *name == "anthropic-beta")
        .map(|(_, value)| value);
    let betas = betas.collect::<Vec<_>>().join(",");
    Ok(ReplyOptions {
        max_tokens: common::token_limit(request, "max_tokens")?,
        stop: common::stop_sequences(request, "stop_sequences")?,
        format: format(request),
        effort: request
            .get("output_config")
            .and_then(|config| Effort::named(&config.word("effort"))),
        thinking: manual.is_some(),
        thinking_off: request
            .get("thinking")
            .is_some_and(|thinking| thinking.word("type") == "disabled"),
        budget,
        version: headers.get("anthropic-version").map(str::to_owned),
        betas: if betas.is_empty() { None } else { Some(betas) },
        ..common::sampling(request)?
    })
}

fn format(request: Node<'_>) -> Option<OutputFormat> {
    let format = request
        .get("output_config")
        .and_then(|config| config.get("format"));
    let schema = format
        .or(request.get("output_format"))?
        .get("schema")?
        .json();
    Some(OutputFormat::Schema {
        name: None,
        schema,
        strict: None,
    })
}
