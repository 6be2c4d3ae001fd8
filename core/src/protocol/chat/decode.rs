//! Reads a client's chat completions request.

use crate::Error;
use crate::conversation::{
    ClientTool, ContentBlock, Conversation, Effort, Message, Object, Offer, Original, PastCall,
    ReplyOptions, Role, Thinking, ToolResult, Toolbox,
};
use crate::json::Node;
use crate::protocol::decode::{Incoming, common, openai};
use toolgate_parser::ToolKind;

pub(super) const TRANSLATED: &[&str] = &[
    "model",
    "stream",
    "stream_options",
    "messages",
    "tools",
    "tool_choice",
    "parallel_tool_calls",
    "functions",
    "function_call",
    "web_search_options",
    "max_tokens",
    "max_completion_tokens",
    "temperature",
    "top_p",
    "top_k",
    "stop",
    "n",
    "response_format",
    "reasoning_effort",
    "enable_thinking",
    "seed",
    "frequency_penalty",
    "presence_penalty",
    "logprobs",
    "top_logprobs",
];
pub(super) const UNTRANSLATED: &[&str] = &[
    "logit_bias",
    "user",
    "safety_identifier",
    "metadata",
    "store",
    "service_tier",
    "modalities",
    "audio",
    "prediction",
    "verbosity",
    "prompt_cache_key",
    "prompt_cache_retention",
];

const MORE_SAMPLING: &[&str] = &[
    "seed",
    "frequency_penalty",
    "presence_penalty",
    "logprobs",
    "top_logprobs",
];

pub(super) fn decode(incoming: &Incoming<'_>, into: &mut Conversation) -> Result<(), Error> {
    let request = incoming.request;
    // A legacy call has no id, and its result answers the latest call. Both get an id made from the call's position.
    let mut legacy_id = String::new();
    for (position, node) in request.require("messages")?.list()?.enumerate() {
        if node.get("function_call").is_some() {
            legacy_id = format!("call_legacy_{position}");
            into.legacy_history = true;
        }
        into.has_custom_tools |= node.items("tool_calls")?.any(is_custom_call);
        match &*node.word("role") {
            "tool" => add_result(
                result(node, common::id(node, "tool_call_id"))?,
                &mut into.messages,
            ),
            "function" => add_result(result(node, legacy_id.clone())?, &mut into.messages),
            _ => into.messages.push(message(node, &legacy_id)?),
        }
    }
    into.toolbox = toolbox(request)?;
    into.legacy_functions =
        request.items("functions")?.next().is_some() && request.items("tools")?.next().is_none();
    into.has_custom_tools |= into
        .toolbox
        .client_tools()
        .any(|offer| offer.tool.kind == ToolKind::Freeform);
    if let Some(choices) = request.get("n") {
        into.choices = match u64::try_from(choices.whole_number()?) {
            Ok(count) if count > 0 => count,
            _ => return Err(choices.error("must be at least 1")),
        };
    }
    into.options = options(request)?;
    let usage = request
        .get("stream_options")
        .and_then(|options| options.get("include_usage"));
    into.include_usage = usage.map(Node::boolean).transpose()?.unwrap_or(false);
    Ok(())
}

/// Tool messages that follow each other are one turn.
pub(in crate::protocol) fn add_result(result: ToolResult, messages: &mut Vec<Message>) {
    match messages.last_mut().map(|last| &mut last.content.blocks) {
        Some(blocks) if matches!(blocks.last(), Some(ContentBlock::Result(_))) => {
            blocks.push(ContentBlock::Result(result))
        }
        _ => messages.push(Message::new(Role::User, vec![ContentBlock::Result(result)])),
    }
}

fn result(message: Node<'_>, call_id: String) -> Result<ToolResult, Error> {
    let mut result = ToolResult::new(
        call_id,
        common::output(message.get("content"), openai::part)?,
    );
    result.extra = message.extra(&["role", "content", "tool_call_id"]);
    if common::is_well_formed(message) {
        result.original = Original::new(message.json(), &result);
    }
    Ok(result)
}

/// Some chat templates define roles of their own. Where a message has to be rewritten, the nearest usual role stands in.
pub(in crate::protocol) fn role(message: Node<'_>) -> Result<Role, Error> {
    let name = message.word("role");
    // Granite writes a document's id after the role.
    match name.split(' ').next().unwrap_or_default() {
        "control" | "context" | "document" | "documents" | "root" => Ok(Role::System),
        "environment" | "ipython" | "observation" => Ok(Role::User),
        "model" => Ok(Role::Assistant),
        _ => common::role(message),
    }
}

fn message(message: Node<'_>, legacy_id: &str) -> Result<Message, Error> {
    let role = role(message)?;
    // Many clients write "" beside calls where they mean null.
    let has_calls = message.items("tool_calls")?.next().is_some();
    let said = message
        .get("content")
        .filter(|content| !(has_calls && content.raw() == "\"\""));
    let mut content = common::content(said.or(message.get("refusal")), openai::part)?;
    let reasoning = ["reasoning_content", "reasoning"]
        .iter()
        .find_map(|key| message.get(key)?.as_text());
    if let Some(text) = reasoning {
        content
            .blocks
            .insert(0, ContentBlock::Thinking(Thinking { text, signed: None }));
    }
    let mut is_forwardable = common::is_well_formed(message);
    for stored in message.items("tool_calls")? {
        is_forwardable &= is_function_call(stored) || is_custom_call(stored);
        content
            .blocks
            .push(ContentBlock::Call(call(stored.object()?)));
    }
    if let Some(stored) = message.get("function_call") {
        let id = legacy_id.to_owned();
        content.blocks.push(ContentBlock::Call(PastCall {
            id,
            ..call(stored.object()?)
        }));
    }
    let extra = message.extra(&[
        "role",
        "content",
        "reasoning_content",
        "tool_calls",
        "function_call",
    ]);
    let decoded = Message {
        role,
        content,
        extra,
        original: Original::default(),
    };
    if is_forwardable {
        Ok(decoded.written_as(message.json()))
    } else {
        Ok(decoded)
    }
}

/// Whether a stored call has the protocol's form of a call to a function.
fn is_function_call(call: Node<'_>) -> bool {
    let arguments = call
        .get("function")
        .and_then(|function| function.get("arguments"));
    arguments.is_some_and(|arguments| arguments.raw().starts_with('"'))
}

fn is_custom_call(call: Node<'_>) -> bool {
    call.word("type") == "custom" && call.get("custom").is_some()
}

fn call(call: Node<'_>) -> PastCall {
    let inner = openai::unwrapped(call);
    PastCall {
        id: common::id(call, "id"),
        name: inner.word("name").into_owned(),
        arguments: match &*call.word("type") {
            "custom" => openai::freeform_arguments(inner),
            _ => common::arguments(inner.get("arguments")),
        },
        extra: call.extra(&[
            "id",
            "index",
            "type",
            "function",
            "custom",
            "name",
            "arguments",
        ]),
    }
}

pub(in crate::protocol) fn toolbox(request: Node<'_>) -> Result<Toolbox, Error> {
    // A function in the flat form of the Responses API is read too, but has to be rewritten.
    let is_flat = |tool: Node<'_>| {
        matches!(&*tool.word("type"), "" | "function" | "namespace")
            && tool.get("function").is_none()
            && !openai::is_bare_server_tool(tool)
    };
    let mut toolbox = Toolbox {
        as_written: !request.items("tools")?.any(is_flat),
        ..Toolbox::default()
    };
    openai::add_offers(request, &mut toolbox.offers)?;
    for function in request.items("functions")? {
        let tool = common::tool(function, "parameters")?;
        let description = function.read("description", Node::text)?;
        toolbox.offers.push(Offer::Client(ClientTool {
            tool,
            description,
            extra: Object::default(),
        }));
    }
    toolbox.offers.extend(
        request
            .get("web_search_options")
            .map(openai::web_search)
            .map(Offer::Server),
    );
    openai::choose(request, &mut toolbox)?;
    Ok(toolbox)
}

fn options(request: Node<'_>) -> Result<ReplyOptions, Error> {
    let completion_tokens = common::token_limit(request, "max_completion_tokens")?;
    let switch = [Some(request), request.get("chat_template_kwargs")]
        .into_iter()
        .flatten();
    let switch = switch
        .filter_map(|holder| holder.get("enable_thinking"))
        .map(Node::raw)
        .next();
    Ok(ReplyOptions {
        max_tokens: completion_tokens.or(common::token_limit(request, "max_tokens")?),
        stop: common::stop_sequences(request, "stop")?,
        format: request.read("response_format", openai::format)?.flatten(),
        effort: Effort::named(&request.word("reasoning_effort")),
        thinking_off: request.word("reasoning_effort") == "none" || switch == Some("false"),
        thinking: switch == Some("true"),
        more_sampling: common::members(request, MORE_SAMPLING),
        ..common::sampling(request)?
    })
}
