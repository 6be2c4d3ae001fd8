//! Writes the request that a model server gets.

pub(super) mod common;
mod overlay;

pub(crate) use super::messages::request::message as anthropic_message_json;
pub(crate) use super::qwen::request::{chat_id, new_chat};
pub(crate) use common::{Carryover, list_models, list_windows};

use crate::conversation::{Conversation, prompt};
use crate::http::Request;
use crate::settings::ModelServer;
use crate::write::{ToJson, object};
use crate::{Dialect, Time};

/// The request of one round. `conversation` has been prepared for `upstream`, and `chat_id` is the chat
/// opened for it, if any.
pub(crate) fn round(
    conversation: &Conversation,
    upstream: &ModelServer,
    earlier: &Carryover,
    chat_id: &str,
    now: Time,
) -> Request {
    let shown = prompt::spell_out(conversation, upstream, &earlier.sequel);
    let mut request = match upstream.dialect {
        Dialect::Qwen => super::qwen::request::request(&shown, upstream, chat_id, now),
        Dialect::Anthropic => super::messages::request::request(&shown, upstream, earlier),
        _ => super::chat::request::request(&shown, upstream),
    };
    request.headers.push("accept", "text/event-stream");
    Request {
        body: overlay::with_route_body(request.body, upstream),
        ..request
    }
}

/// A client's JSON object for an endpoint that toolgate does not read, with only the route's changes.
pub(crate) fn relayed(path: &str, body: &str, model: &str, upstream: &ModelServer) -> Request {
    let named = object! { "model": Some(model).filter(|name| !name.is_empty()) }.to_json();
    let json = crate::write::written(|out| overlay::overlay(body, &named, out));
    let request = common::post(upstream, path, None, json, body.len() + named.len());
    Request {
        body: overlay::with_route_body(request.body, upstream),
        ..request
    }
}
