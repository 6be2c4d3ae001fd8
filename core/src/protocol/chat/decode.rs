//! Reads a client's chat completions request.

use crate::Error;
use crate::conversation::{
    ClientTool, ContentBlock, Conversation, Effort, Message, Object, Offer, PastCall, ReplyOptions,
    Role, Thinking, ToolResult, Toolbox,
};
use crate::json::Node;
use crate::protocol::decode::{Incoming, common, openai};

const KNOWN: &[&str] = &[
    "model",
    "stream",
    "stream_options",
    "messages",
    "tools",
    "tool_choice",
    "parallel_tool_calls",
    "functions",
    "function_call",
    "max_tokens",
    "max_completion_tokens",
    "temperature",
    "top_p",
    "top_k",
    "stop",
    "n",
];

pub(super) fn decode(incoming: &Incoming<'_>, into: &mut Conversation) -> Result<(), Error> {
    let request = incoming.request;
    for node in request.require("messages")?.list()? {
        match &*node.word("role") {
            "tool" | "function" => add_result(result(node)?, &mut into.messages),
            _ => into.messages.push(message(node)?),
        }
    }
    into.toolbox = toolbox(request)?;
    into.options = options(request)?;
    let usage = request
        .get("stream_options")
        .and_then(|options| options.get("include_usage"));
    into.include_usage = usage.map(Node::boolean).transpose()?.unwrap_or(false);
    Ok(())
}

/// Tool messages that follow each other are one turn.
fn add_result(result: ToolResult, messages: &mut Vec<Message>) {
    match messages.last_mut().map(|last| &mut last.content.blocks) {
        Some(blocks) if matches!(blocks.last(), Some(ContentBlock::Result(_))) => {
            blocks.push(ContentBlock::Result(result))
        }
        _ => messages.push(Message::new(Role::User, vec![ContentBlock::Result(result)])),
    }
}

fn result(message: Node<'_>) -> Result<ToolResult, Error> {
    let content = common::output(message.get("content"), openai::part)?;
    let extra = message.extra(&["role", "content", "tool_call_id"]);
    Ok(ToolResult {
        extra,
        ..ToolResult::new(common::id(message, "tool_call_id"), content)
    })
}

fn message(message: Node<'_>) -> Result<Message, Error> {
    let role = common::role(message)?;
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
    for stored in message
        .items("tool_calls")?
        .chain(message.get("function_call"))
    {
        content
            .blocks
            .push(ContentBlock::Call(call(stored.object()?)));
    }
    let extra = message.extra(&[
        "role",
        "content",
        "reasoning_content",
        "tool_calls",
        "function_call",
    ]);
    Ok(Message {
        role,
        content,
        extra,
    })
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

fn toolbox(request: Node<'_>) -> Result<Toolbox, Error> {
    let mut toolbox = Toolbox::default();
    openai::add_offers(request, &mut toolbox.offers)?;
    for function in request.items("functions")? {
        let (tool, description) = (
            common::tool(function, "parameters")?,
            function.read("description", Node::text)?,
        );
        toolbox.offers.push(Offer::Client(ClientTool {
            tool,
            description,
            extra: Object::default(),
        }));
    }
    toolbox
        .offers
        .extend(request.get("web_search_options").map(openai::web_search));
    openai::choose(request, &mut toolbox)?;
    Ok(toolbox)
}

fn options(request: Node<'_>) -> Result<ReplyOptions, Error> {
    if let Some(choices) = request.get("n")
        && choices.whole_number()? != 1
    {
        return Err(choices.error("must be 1: toolgate delivers one choice for each request"));
    }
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
        extra: request.extra(KNOWN),
        ..common::sampling(request)?
    })
}
