//! A chat completions request.

use super::common::{NO_ARGUMENTS, output_limit, post};
use crate::ToolChoice;
use crate::conversation::prompt::FAILED;
use crate::conversation::{
    ClientTool, ContentBlock, Conversation, EscapedText, Media, Message, MessageContent, OutputFormat,
    Pairing, PastCall, Role, Source, ToolResult, Toolbox,
};
use crate::http::Request;
use crate::settings::ModelServer;
use crate::write::{ToJson, escaped, items, list, members, object, separated, written};

/// However full the window seems, a reply may have this many tokens, or a quarter of a small window.
const LEAST_ROOM: u64 = 4096;

pub(super) fn request(conversation: &Conversation, upstream: &ModelServer) -> Request {
    let Conversation { model, system, messages, toolbox, options, .. } = conversation;
    let same_protocol = Pairing::new(conversation.api, upstream).same_protocol();
    let profile = &upstream.profile;
    let renamed = options.says_completion_tokens || profile.says_completion_tokens;
    let limit_key = if renamed { "max_completion_tokens" } else { "max_tokens" };
    let stops = options.stop.iter().take(if same_protocol { usize::MAX } else { profile.max_stops });
    let system =
        system.blocks.first().map(|_| object! { "role": "system", "content": content(system.blocks.iter()) });
    let turns = items(messages.iter().map(|it| written(move |out| message(out, it))));
    let body = object! {
        "model": model,
        "messages": (b"[", ((system, turns), b"]")),
        ..(!toolbox.offers.is_empty()).then(|| tools(toolbox)),
        limit_key: output_limit(conversation, upstream).map(|limit| limit.min(room(conversation, upstream))),
        "temperature": &options.temperature,
        "top_p": &options.top_p,
        "top_k": options.top_k.as_ref().filter(|_| profile.takes_top_k),
        "stop": (!options.stop.is_empty()).then(|| list(stops)),
        ..&options.extra,
        "response_format": options.format.as_ref().filter(|_| !same_protocol).map(response_format),
        "reasoning_effort": options.effort.filter(|_| !same_protocol),
        "stream": true,
        "stream_options": object! { "include_usage": true },
    };
    post(upstream, "/chat/completions", None, body, conversation.footprint())
}

/// A tool message holds only text, so the results' images go into the user message after them.
fn message(out: &mut Vec<u8>, message: &Message) {
    if message.role == Role::Assistant {
        return assistant(message).put(out);
    }
    items(message.results().map(result)).put(out);
    let attached = message.results().flat_map(|result| &result.content.blocks);
    let blocks =
        attached.filter(|block| !matches!(block, ContentBlock::Text(..))).chain(parts(&message.content));
    if blocks.clone().next().is_some() {
        separated(b"", object! { "role": "user", "content": content(blocks), ..&message.extra }).put(out);
    }
}

/// The blocks that `content` can hold.
fn parts(MessageContent { blocks, .. }: &MessageContent) -> impl Iterator<Item = &ContentBlock> + Clone {
    blocks.iter().filter(|block| {
        matches!(block, ContentBlock::Text(..) | ContentBlock::Media(_) | ContentBlock::Opaque(_))
    })
}

fn assistant(message: &Message) -> impl ToJson {
    let thoughts = message.content.blocks.iter().filter_map(|block| match block {
        ContentBlock::Thinking(thinking) => Some(&thinking.text),
        _ => None,
    });
    let thinks = thoughts.clone().next().is_some();
    let unsaid = message.extra.get("reasoning").is_none_or(|it| it.as_str() == "null");
    object! {
        "role": "assistant",
        // An empty string, not null: many chat templates add the content to another string.
        "content": content(parts(&message.content)),
        "reasoning_content": (unsaid && thinks).then(|| EscapedText::join(thoughts, "\n\n")),
        "tool_calls": message.calls().next().map(|_| list(message.calls().map(call))),
        ..&message.extra,
    }
}

fn call(PastCall { id, name, arguments, extra }: &PastCall) -> impl ToJson {
    let function = object! { "name": name, "arguments": arguments.as_str() };
    object! { "id": id, "type": "function", "function": function, ..extra }
}

fn result(result: &ToolResult) -> impl ToJson {
    let content = written(move |out| {
        let text = result.content.joined();
        let text = if text.is_blank() { "(see the attachment in the next message)" } else { text.escaped() };
        escaped([if result.failed() { FAILED } else { "" }, text]).put(out);
    });
    object! { "role": "tool", "tool_call_id": &result.call_id, "content": content, ..&result.extra }
}

/// One string where that loses nothing, since every server and template takes it.
fn content<'a>(blocks: impl Iterator<Item = &'a ContentBlock> + Clone) -> impl ToJson {
    let plain = |block: &'a ContentBlock| match block {
        ContentBlock::Text(text, extra) if extra.is_empty() => Some(text),
        _ => None,
    };
    written(move |out| match blocks.clone().map(plain).collect::<Option<Vec<&EscapedText>>>() {
        Some(texts) => EscapedText::join(texts, "\n\n").put(out),
        None => list(blocks.clone().map(|it| written(move |out| part(out, it)))).put(out),
    })
}

fn part(out: &mut Vec<u8>, block: &ContentBlock) {
    let image = |url| object! { "type": "image_url", "image_url": object! { "url": escaped(url) } };
    match block {
        ContentBlock::Text(text, extra) => object! { "type": "text", "text": text, ..extra }.put(out),
        ContentBlock::Opaque(opaque) => opaque.json.put(out),
        ContentBlock::Media(Media { original: Some(json), .. }) => json.put(out),
        ContentBlock::Media(Media { source: Source::Url(url), .. }) => image(vec![url.escaped()]).put(out),
        ContentBlock::Media(Media { source: Source::Base64 { media_type, data }, .. }) => {
            image(vec!["data:", media_type.escaped(), ";base64,", data.escaped()]).put(out);
        }
        ContentBlock::Media(_)
        | ContentBlock::Thinking(_)
        | ContentBlock::Call(_)
        | ContentBlock::Result(_) => {}
    }
}

fn function(members: impl ToJson) -> impl ToJson {
    object! { "type": "function", "function": object! { ..members } }
}

fn tools(toolbox: &Toolbox) -> impl ToJson {
    let choice = written(move |out| match &toolbox.choice {
        None => {}
        Some(ToolChoice::None) => "none".put(out),
        Some(ToolChoice::Required) => "required".put(out),
        Some(ToolChoice::Named(name)) => function(members! { "name": toolbox.upstream_name(name) }).put(out),
        Some(_) => "auto".put(out),
    });
    let tools = list(toolbox.client_tools().map(tool));
    members! { "tools": tools, "tool_choice": choice, "parallel_tool_calls": toolbox.parallel }
}

fn tool(ClientTool { tool, description, extra }: &ClientTool) -> impl ToJson {
    let schema = tool.schema.as_ref().map_or(NO_ARGUMENTS, |schema| schema.get()).as_bytes();
    function(
        members! { "name": tool.upstream_name(), "description": description, "parameters": schema, ..extra },
    )
}

/// The tokens that the prompt leaves in the window. vLLM and SGLang refuse a limit above that, and
/// agents ask for 32,000 whatever the model. The estimate is raised by a third to be safe.
fn room(conversation: &Conversation, upstream: &ModelServer) -> u64 {
    upstream.model(&conversation.model).context_window.map_or(u64::MAX, |window| {
        let prompt = conversation.estimate_input_tokens();
        window.saturating_sub(prompt + prompt / 3).max(LEAST_ROOM.min(window.div_ceil(4)))
    })
}

fn response_format(format: &OutputFormat) -> impl ToJson {
    let (kind, schema) = match format {
        OutputFormat::AnyObject => ("json_object", None),
        OutputFormat::Schema { name, schema, strict } => {
            let name = escaped([name.as_ref().map_or("output", EscapedText::escaped)]);
            ("json_schema", Some(object! { "name": name, "schema": schema, "strict": strict }))
        }
    };
    object! { "type": kind, "json_schema": schema }
}
