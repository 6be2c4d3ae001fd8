//! Reads a client's Messages request.

use super::blocks;

use crate::conversation::{
    Budget, ClientTool, Conversation, Effort, Message, Offer, OutputFormat, ReplyOptions,
    ServerTool, Toolbox,
};
use crate::http::Headers;
use crate::json::Node;
use crate::protocol::decode::{Incoming, common};
use crate::{Error, ToolChoice};
use toolgate_parser::ToolKind;

const KNOWN: &[&str] = &[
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
        .map(message)
        .collect::<Result<_, _>>()?;
    into.system = common::content(request.get("system"), blocks::block)?;
    into.toolbox = toolbox(request)?;
    into.options = options(request, headers)?;
    Ok(())
}

pub(crate) fn message(message: Node<'_>) -> Result<Message, Error> {
    Ok(Message {
        role: common::role(message)?,
        content: common::content(message.get("content"), blocks::block)?,
        extra: message.extra(&["role", "content"]),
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
    let budget = manual.map(budget).transpose()?.flatten();
    let mut extra = request.extra(KNOWN);
    extra.retain(|key| key != "thinking" || budget.is_none());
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
        extra,
        version: headers.get("anthropic-version").map(str::to_owned),
        betas: (!betas.is_empty()).then_some(betas),
        ..common::sampling(request)?
    })
}

fn budget(thinking: Node<'_>) -> Result<Option<Budget>, Error> {
    let tokens = common::token_limit(thinking, "budget_tokens")?;
    Ok(tokens.map(|tokens| Budget {
        tokens,
        extra: thinking.extra(&["budget_tokens"]),
    }))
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
