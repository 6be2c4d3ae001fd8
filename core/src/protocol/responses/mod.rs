//! OpenAI's Responses API, `/v1/responses`. It has only a client side.
//!
//! It may use `conversation`, `json` and the shared code in `protocol`.

mod decode;
mod echo;
pub(super) mod items;
mod logprobs;
mod reply;
mod status;
pub(crate) mod stored;
mod stream;

use super::ClientProtocol;
use super::reply::errors;
use crate::upstreams::ToolScope;

pub(super) const CLIENT: ClientProtocol = ClientProtocol {
    path: &["responses"],
    decode: decode::decode,
    translated_members: decode::TRANSLATED,
    untranslated_members: decode::UNTRANSLATED,
    new_writer: |spec, ids| Box::new(reply::Responses::new(spec, ids)),
    stream_type: "text/event-stream",
    error_body: errors::openai_body,
    // Codex repeats a 422 five times, and a 400 never. It discards the body of a 500, and shows that of a 502.
    replaced_statuses: &[(422, 400), (500, 502)],
    call_id_prefix: "call_",
    needs_open_block_when_idle: false,
    default_tool_scope: ToolScope::Direct,
    searches_by_request: false,
    has_strict_prose: false,
    has_signature_members: false,
    chat_members: Some(&["annotations"]),
};
