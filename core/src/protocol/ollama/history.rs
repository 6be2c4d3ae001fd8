//! Writes the `messages` of a request for Ollama. A message that an Ollama client wrote, and that nothing has changed,
//! is forwarded. Any other is built from its blocks.

use std::collections::BTreeMap;

use toolgate_parser::json::walk;

use crate::base::write::{ToJson, list, object, separated, written};
use crate::conversation::{
    Changes, ContentBlock, Conversation, Media, Message, Pairing, PastCall, Role, Source,
    ToolResult,
};
use crate::json::EscapedText;
use crate::protocol::request::common::result_text;
use crate::upstreams::Quirk;

pub(super) fn write<'a>(
    conversation: &'a Conversation,
    pairing: Pairing,
    changes: &mut Changes,
) -> impl ToJson + use<'a> {
    let has_thoughts = |message: &Message| thinking(message).is_some();
    let drops_thinking =
        pairing.has(Quirk::NoReasoning) && conversation.messages.iter().any(has_thoughts);
    if drops_thinking {
        changes.quirk(Quirk::NoReasoning);
    }
    let forwards = pairing.same_protocol() && !drops_thinking;
    let messages = written(move |out| {
        if !conversation.system.blocks.is_empty() {
            object! { "role": "system", "content": conversation.system.joined() }.put(out);
        }
        // Chat templates show the tool's name beside a result, and not the call's id.
        let mut names = BTreeMap::new();
        for message in &conversation.messages {
            names.extend(message.calls().map(|call| (&call.id, &call.name)));
            match message.as_written() {
                Some(json) if forwards => separated(b"", json).put(out),
                _ if message.role == Role::Assistant => {
                    separated(b"", assistant(message, drops_thinking)).put(out)
                }
                _ => results_and_message(out, message, &names, forwards),
            }
        }
    });
    (b"[", (messages, b"]"))
}

fn thinking(message: &Message) -> Option<EscapedText> {
    let thoughts = message.content.blocks.iter().filter_map(|it| match it {
        ContentBlock::Thinking(thinking) => Some(&thinking.text),
        _ => None,
    });
    Some(EscapedText::join(thoughts, "\n\n")).filter(|text| !text.escaped().is_empty())
}

fn assistant(message: &Message, drops_thinking: bool) -> impl ToJson {
    let calls = message.calls().zip(0..).map(|(it, index)| call(it, index));
    object! {
        "role": "assistant",
        "content": message.content.joined(),
        "thinking": if drops_thinking { None } else { thinking(message) },
        "images": images(message.content.blocks.iter()),
        "tool_calls": message.calls().next().map(|_| list(calls)),
        ..message.extra.spread(),
    }
}

fn call(call: &PastCall, index: u64) -> impl ToJson {
    let arguments = call.arguments.as_str().as_bytes();
    let function = object! { "index": index, "name": &call.name, "arguments": arguments };
    object! { "id": &call.id, "function": function }
}

/// Each result is a message of its own. Few templates show the images of such a message, so they go into the user
/// message that follows.
fn results_and_message(
    out: &mut Vec<u8>,
    message: &Message,
    names: &BTreeMap<&String, &String>,
    forwards: bool,
) {
    let is_media = |block: &&ContentBlock| matches!(block, ContentBlock::Media(_));
    let mut blocks = Vec::new();
    for result in message.results() {
        match result.original.if_unchanged(result) {
            Some(json) if forwards => separated(b"", json).put(out),
            _ => {
                separated(b"", tool_message(result, names.get(&result.call_id))).put(out);
                blocks.extend(result.content.blocks.iter().filter(is_media));
            }
        }
    }
    let own = message.content.blocks.iter();
    blocks.extend(own.filter(|it| is_media(it) || matches!(it, ContentBlock::Text(..))));
    let role = role(message);
    // Ollama puts a message's images before its text, so an image after text starts another message.
    for run in blocks.chunk_by(|one, next| is_media(one) || !is_media(next)) {
        let texts = run.iter().filter_map(|block| match block {
            ContentBlock::Text(text, _) => Some(text),
            _ => None,
        });
        let json = object! {
            "role": &role,
            "content": EscapedText::join(texts, "\n\n"),
            "images": images(run.iter().copied()),
            ..message.extra.spread(),
        };
        separated(b"", json).put(out);
    }
}

/// A role that only the model's template knows, such as Granite's `document`, stays as a chat client wrote it.
fn role(message: &Message) -> String {
    let written = message
        .as_written()
        .and_then(|json| walk::text(json.as_str(), "role"));
    match written {
        Some(name) if name != "developer" => name.into(),
        _ if message.role == Role::System => "system".into(),
        _ => "user".into(),
    }
}

fn tool_message(result: &ToolResult, name: Option<&&String>) -> impl ToJson {
    let content = result_text(result);
    object! { "role": "tool", "content": content, "tool_name": name, "tool_call_id": &result.call_id }
}

/// The list of the attachments' data, or `None` if there are none.
fn images<'a>(blocks: impl Iterator<Item = &'a ContentBlock> + Clone) -> Option<impl ToJson> {
    let data = blocks.filter_map(|block| match block {
        ContentBlock::Media(Media {
            source: Source::Base64 { data, .. },
            ..
        }) => Some(data),
        _ => None,
    });
    data.clone().next()?;
    Some(list(data))
}
