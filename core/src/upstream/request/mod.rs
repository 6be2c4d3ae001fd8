//! Writes the request that a model server gets.

mod anthropic;
mod common;
mod openai;
mod qwen;

pub(crate) use anthropic::message as anthropic_message_json;
pub(crate) use common::{Attempt, Paused, list_models};
pub(crate) use qwen::{chat_id, new_chat};

use crate::conversation::{Conversation, prompt};
use crate::dialect::Dialect;
use crate::http::Request;
use crate::settings::ModelServer;

/// The request of one round. `conversation` has been prepared for `upstream`.
pub(crate) fn round(conversation: &Conversation, upstream: &ModelServer, attempt: &Attempt<'_>) -> Request {
    let shown = prompt::spell_out(conversation, upstream, attempt.hint);
    let mut request = match upstream.dialect {
        Dialect::OpenAi => openai::request(&shown, upstream),
        Dialect::Qwen => qwen::request(&shown, upstream, attempt),
        Dialect::Anthropic => anthropic::request(&shown, upstream, attempt.paused),
    };
    request.headers.push("accept", "text/event-stream");
    request
}
