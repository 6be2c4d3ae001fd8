//! Writes the `messages` of a chat completions request. A message that nothing has changed is forwarded as the client
//! wrote it, and any other is built from its blocks.

use crate::base::write::{ToJson, escaped, list, object, separated, written};
use crate::conversation::seal::{CALL_SIGNATURE, DETAILS};
use crate::conversation::{
    Changes, ContentBlock, Conversation, Media, MediaKind, Message, Pairing, PastCall, Role,
    Source, ToolResult,
};
use crate::json::{EscapedText, Json, Object};
use crate::protocol::request::common::result_text;
use crate::upstreams::Quirk;
use toolgate_parser::json::walk;

/// What Gemini takes in place of a signature that is lost.
const NO_SIGNATURE: &[u8] =
    br#"{"google":{"thought_signature":"skip_thought_signature_validator"}}"#;
const REASONING: &str = "reasoning";
const REASONING_CONTENT: &str = "reasoning_content";

type Edit = fn(&mut Object);

/// The quirks that change an assistant message, in the order in which they apply, each with its edit.
const ASSISTANT_QUIRKS: [(Quirk, Edit); 6] = [
    (Quirk::NullContent, null_empty_content),
    (Quirk::NoReasoning, remove_reasoning),
    (Quirk::ReasoningField, rename_reasoning),
    (Quirk::PaddedReasoning, pad_reasoning),
    (Quirk::NoSignatures, remove_signatures),
    (Quirk::SignedCalls, sign_calls),
];

pub(super) fn write<'a>(
    conversation: &'a Conversation,
    pairing: Pairing,
    changes: &mut Changes,
) -> impl ToJson + use<'a> {
    let edited: Vec<Option<Object>> = conversation
        .messages
        .iter()
        .map(|message| fit_assistant(message, pairing, changes))
        .collect();
    let messages = written(move |out| {
        if !conversation.system.blocks.is_empty() {
            object! { "role": "system", "content": content(conversation.system.blocks.iter(), false) }.put(out);
        }
        for (message, edited) in conversation.messages.iter().zip(&edited) {
            match (edited, message.as_written()) {
                (Some(edited), _) => separated(b"", edited).put(out),
                (None, Some(json)) => separated(b"", json).put(out),
                (None, None) if message.role == Role::Assistant => {
                    separated(b"", assistant(message)).put(out)
                }
                (None, None) => results_and_message(out, message),
            }
        }
    });
    (b"[", (messages, b"]"))
}

/// An assistant message with the upstream's quirks applied, or `None` if they change nothing.
fn fit_assistant(message: &Message, pairing: Pairing, changes: &mut Changes) -> Option<Object> {
    let mut edits = ASSISTANT_QUIRKS
        .iter()
        .filter(|(quirk, _)| pairing.has(*quirk))
        .peekable();
    if message.role != Role::Assistant || edits.peek().is_none() {
        return None;
    }
    let json = message
        .as_written()
        .cloned()
        .unwrap_or_else(|| Json::new(assistant(message).to_json()));
    let mut object = Object::sharing(&json);
    let mut is_changed = false;
    for (quirk, edit) in edits {
        let before = object.clone();
        edit(&mut object);
        if object != before {
            changes.quirk(*quirk);
            is_changed = true;
        }
    }
    if is_changed { Some(object) } else { None }
}

fn null_empty_content(message: &mut Object) {
    let is_empty = message
        .string("content")
        .is_some_and(|text| text.trim().is_empty());
    if is_empty && message.get("tool_calls").is_some() {
        message.set("content", &b"null"[..]);
    }
}

fn remove_reasoning(message: &mut Object) {
    message.remove(REASONING);
    message.remove(REASONING_CONTENT);
}

fn rename_reasoning(message: &mut Object) {
    if message.get(REASONING).is_some() || message.get(REASONING_CONTENT).is_none() {
        message.remove(REASONING_CONTENT);
    }
    message.rename(REASONING_CONTENT, REASONING);
}

fn pad_reasoning(message: &mut Object) {
    if message.get(REASONING_CONTENT).is_none() {
        message.rename(REASONING, REASONING_CONTENT);
    }
    // Kimi takes an empty string for none.
    if message
        .string(REASONING_CONTENT)
        .is_none_or(|text| text.trim().is_empty())
    {
        message.set(REASONING_CONTENT, " ");
    }
}

fn remove_signatures(message: &mut Object) {
    message.remove(DETAILS);
    message.remove(CALL_SIGNATURE);
    let mut calls = calls_of(message);
    if calls.iter().any(is_signed) {
        for call in &mut calls {
            call.remove(CALL_SIGNATURE);
        }
        message.set("tool_calls", list(calls.iter()));
    }
}

fn sign_calls(message: &mut Object) {
    let mut calls = calls_of(message);
    // Of calls made together, Gemini signs only the first.
    if !calls.is_empty() && !calls.iter().any(is_signed) {
        for call in &mut calls {
            call.set(CALL_SIGNATURE, NO_SIGNATURE);
        }
        message.set("tool_calls", list(calls.iter()));
    }
}

fn calls_of(message: &Object) -> Vec<Object> {
    walk::items(message.get("tool_calls").unwrap_or_default())
        .filter_map(Object::parse)
        .collect()
}

fn is_signed(call: &Object) -> bool {
    call.get(CALL_SIGNATURE).is_some()
}

fn assistant(message: &Message) -> impl ToJson {
    written(move |out| {
        let thoughts: Vec<&EscapedText> = message
            .content
            .blocks
            .iter()
            .filter_map(|block| match block {
                ContentBlock::Thinking(thinking) => Some(&thinking.text),
                _ => None,
            })
            .collect();
        // If the client named it `reasoning`, it is among the other members.
        let has_reasoning = !thoughts.is_empty() && message.extra.get(REASONING).is_none();
        let reasoning = if has_reasoning {
            Some(EscapedText::join(thoughts, "\n\n"))
        } else {
            None
        };
        object! {
            "role": "assistant",
            // An empty string, not null: many chat templates add the content to another string.
            "content": content(parts(message), message.content.listed),
            REASONING_CONTENT: reasoning,
            "tool_calls": message.calls().next().map(|_| list(message.calls().map(call))),
            ..message.extra.spread(),
        }
        .put(out);
    })
}

fn call(call: &PastCall) -> impl ToJson {
    let function = object! { "name": &call.name, "arguments": call.arguments.as_str() };
    object! { "id": &call.id, "type": "function", "function": function, ..call.extra.spread() }
}

/// Each result is a message of its own. One that toolgate builds holds only text, so its attachments go into the user
/// message that follows.
fn results_and_message(out: &mut Vec<u8>, message: &Message) {
    let mut blocks = Vec::new();
    for result in message.results() {
        if let Some(json) = result.original.if_unchanged(result) {
            separated(b"", json).put(out);
        } else {
            separated(b"", tool_message(result)).put(out);
            blocks.extend(
                result
                    .content
                    .blocks
                    .iter()
                    .filter(|block| !matches!(block, ContentBlock::Text(..))),
            );
        }
    }
    blocks.extend(parts(message));
    if !blocks.is_empty() {
        let role = if message.role == Role::System {
            "system"
        } else {
            "user"
        };
        let content = content(blocks.iter().copied(), message.content.listed);
        separated(
            b"",
            object! { "role": role, "content": content, ..message.extra.spread() },
        )
        .put(out);
    }
}

fn tool_message(result: &ToolResult) -> impl ToJson {
    let content = result_text(result);
    object! { "role": "tool", "tool_call_id": &result.call_id, "content": content, ..result.extra.spread() }
}

/// The blocks that a message's `content` can hold.
fn parts(message: &Message) -> impl Iterator<Item = &ContentBlock> + Clone {
    message.content.blocks.iter().filter(|block| {
        matches!(
            block,
            ContentBlock::Text(..) | ContentBlock::Media(_) | ContentBlock::Opaque(_)
        )
    })
}

/// One string where that loses nothing, since every server and template takes it, unless the client wrote a list.
fn content<'a>(
    blocks: impl Iterator<Item = &'a ContentBlock> + Clone,
    listed: bool,
) -> impl ToJson {
    let plain = |block: &'a ContentBlock| match block {
        ContentBlock::Text(text, extra) if extra.is_empty() => Some(text),
        _ => None,
    };
    written(move |out| {
        match blocks
            .clone()
            .map(plain)
            .collect::<Option<Vec<&EscapedText>>>()
        {
            Some(texts) if !listed || texts.is_empty() => EscapedText::join(texts, "\n\n").put(out),
            _ => list(blocks.clone().map(|it| written(move |out| part(out, it)))).put(out),
        }
    })
}

fn part(out: &mut Vec<u8>, block: &ContentBlock) {
    match block {
        ContentBlock::Text(text, extra) => {
            object! { "type": "text", "text": text, ..extra.spread() }.put(out)
        }
        ContentBlock::Opaque(opaque) => opaque.json.put(out),
        ContentBlock::Media(media) => attachment(out, media),
        ContentBlock::Thinking(_) | ContentBlock::Call(_) | ContentBlock::Result(_) => {}
    }
}

fn attachment(out: &mut Vec<u8>, media: &Media) {
    if let Some(json) = &media.original {
        return json.put(out);
    }
    let url = escaped(match &media.source {
        Source::Url(url) => vec![url.escaped()],
        Source::Base64 { media_type, data } => {
            vec!["data:", media_type.escaped(), ";base64,", data.escaped()]
        }
        Source::Private => return,
    });
    if media.kind == MediaKind::Document {
        // OpenAI refuses a file that has no name.
        let name = escaped([media
            .name
            .as_ref()
            .map_or("document.pdf", EscapedText::escaped)]);
        object! { "type": "file", "file": object! { "filename": name, "file_data": url } }.put(out);
    } else {
        let detail = media
            .detail
            .as_ref()
            .filter(|detail| matches!(detail.escaped(), "low" | "high"));
        object! { "type": "image_url", "image_url": object! { "url": url, "detail": detail } }
            .put(out);
    }
}
