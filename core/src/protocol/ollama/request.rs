//! Writes a request for Ollama's `/api/chat`: its settings and tools. `history` writes the messages.

use super::members::{self, ANY_JSON, LIMIT, OPTIONS};
use super::{decode, history};
use crate::conversation::{OutputFormat, is_void};
use crate::http::Request;
use crate::protocol::chat;
use crate::protocol::request::Draft;
use crate::protocol::request::common::post_beside_v1;
use crate::upstreams::Quirk;

pub(super) fn write(draft: &mut Draft<'_>) -> Request {
    let conversation = draft.conversation;
    if draft.pairing.same_protocol() {
        edit_own_members(draft);
    } else {
        translate_members(draft);
    }
    members::forbid_cuts(&mut draft.body);
    members::ask_for_window(&mut draft.body, draft.upstream, &conversation.model);
    draft.body.set("stream", true);
    let messages = history::write(conversation, draft.pairing, &mut draft.changes);
    let body = draft.body.with("messages", messages);
    post_beside_v1(draft.upstream, "/api/chat", body, conversation.footprint())
}

/// Gives the request the meaning that it would have had at Ollama's `/v1`.
fn translate_members(draft: &mut Draft<'_>) {
    chat::request::set_members(draft);
    members::place(&mut draft.body);
    // These are the defaults of the client's API. Without them the model's own would apply.
    for (key, quirk) in [
        ("temperature", Quirk::NoTemperature),
        ("top_p", Quirk::NoTopP),
    ] {
        if !draft.pairing.has(quirk) {
            members::fill_option(&mut draft.body, key, 1);
        }
    }
}

/// Changes in an Ollama client's own request only what a quirk or a retry calls for.
fn edit_own_members(draft: &mut Draft<'_>) {
    let options = &draft.conversation.options;
    chat::request::set_tools(draft);
    if decode::is_generate(&options.members) {
        draft
            .body
            .retain(|key| !decode::PROMPT_MEMBERS.contains(&key));
    }
    if let Some(limit) = draft.output_limit()
        && Some(limit) != options.max_tokens
    {
        draft.body.set_inner(OPTIONS, LIMIT, limit);
    }
    let body = &mut draft.body;
    match &options.format {
        Some(OutputFormat::Schema { schema, .. }) => body.set("format", schema),
        Some(OutputFormat::AnyObject) => body.set("format", ANY_JSON),
        None if body.get("format").is_none_or(|it| is_void(it.as_bytes())) => {}
        // The prompt asks for it in words.
        None => body.remove("format"),
    }
    if draft.earlier.sequel.constraint.is_some() {
        body.remove_inner(OPTIONS, "stop");
    }
    if options.thinking || options.effort.is_some() {
        draft.apply(Quirk::NoEffort, |body| body.remove("think"));
    }
}
