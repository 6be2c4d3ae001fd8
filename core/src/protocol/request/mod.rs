//! Writes the requests that a model server gets, by its protocol's writer. `common` holds what the writers share.

pub(super) mod common;

pub(crate) use super::messages::request::message as anthropic_message_json;
pub(crate) use super::qwen::request::{chat_id, new_chat};
pub(crate) use common::{Carryover, list_models, list_windows};

use crate::Time;
use crate::base::write::ToJson;
use crate::conversation::{Conversation, prompt};
use crate::http::Request;
use crate::json::{Json, Object};
use crate::upstreams::{ModelServer, Quirk};

/// The members that a quirk leaves out. A route's targets differ, so this applies to the route's `body` too.
const LEFT_OUT: [(Quirk, &str); 5] = [
    (Quirk::NoTemperature, "temperature"),
    (Quirk::NoTopP, "top_p"),
    (Quirk::NoTopK, "top_k"),
    (Quirk::NoEffort, "reasoning_effort"),
    (Quirk::NoTemplateKwargs, "chat_template_kwargs"),
];

/// What a protocol's writer is given.
pub(super) struct Outgoing<'a> {
    /// As this round shows it to the model.
    pub(super) conversation: &'a Conversation,
    pub(super) upstream: &'a ModelServer,
    pub(super) earlier: &'a Carryover,
    /// The chat that was opened for this round, if the protocol needs one.
    pub(super) chat_id: &'a str,
    pub(super) now: Time,
}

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
    let outgoing = Outgoing {
        conversation: &shown,
        upstream,
        earlier,
        chat_id,
        now,
    };
    let mut request = (super::upstream(upstream.dialect).write_request)(&outgoing);
    request.headers.push("accept", "text/event-stream");
    let route = route_members(upstream);
    if !route.is_empty() {
        let json = String::from_utf8(request.body).unwrap_or_default();
        let mut body = Object::sharing(&Json::new(json));
        body.overlay(&route);
        request.body = body.to_bytes();
    }
    request
}

/// A client's JSON object for an endpoint that toolgate does not read, with only the route's changes.
pub(crate) fn relayed(path: &str, json: &str, model: &str, upstream: &ModelServer) -> Request {
    let mut body = Object::parse(json).unwrap_or_default();
    if !model.is_empty() {
        body.set("model", model);
    }
    body.overlay(&route_members(upstream));
    common::post(upstream, path, None, &body, json.len() + model.len())
}

/// The members that the route sets in each request, in the form that this upstream takes.
fn route_members(upstream: &ModelServer) -> Object {
    let mut members = upstream
        .body
        .as_deref()
        .and_then(Object::parse)
        .unwrap_or_default();
    for (quirk, key) in LEFT_OUT {
        if upstream.profile.has(quirk) {
            members.remove(key);
        }
    }
    if upstream.profile.has(Quirk::MaxCompletionTokens) {
        members.rename("max_tokens", "max_completion_tokens");
    }
    members
}
