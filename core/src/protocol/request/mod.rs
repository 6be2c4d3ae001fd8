//! Writes the requests that a model server gets, by its protocol's writer. `common` holds what the writers share.
//!
//! It may use `conversation`, `json`, `upstreams` and the protocols' folders.

pub(super) mod common;
mod draft;

pub(crate) use super::messages::request::message as anthropic_message_json;
pub(crate) use super::qwen::request::{chat_id, new_chat};
pub(crate) use common::{Carryover, describe_model, get_beside_v1, list_models, post_beside_v1};

pub(super) use draft::Draft;
pub(crate) use draft::extensions;

use crate::Time;
use crate::base::write::ToJson;
use crate::conversation::{Changes, Conversation, prompt};
use crate::http::Request;
use crate::json::{Json, Object};
use crate::upstreams::{ModelServer, Quirk};

/// The two names that chat completions have for the limit on a reply.
pub(super) const LIMIT_KEYS: [&str; 2] = ["max_tokens", "max_completion_tokens"];

/// The members that a quirk leaves out. A route's targets differ, so this applies to the route's `body` too.
const LEFT_OUT: [(Quirk, &str); 5] = [
    (Quirk::NoTemperature, "temperature"),
    (Quirk::NoTopP, "top_p"),
    (Quirk::NoTopK, "top_k"),
    (Quirk::NoEffort, "reasoning_effort"),
    (Quirk::NoTemplateKwargs, "chat_template_kwargs"),
];

/// The request of one round, and how it differs from what the client sent. `conversation` has been prepared for
/// `upstream`, and `chat_id` is the chat opened for it, if any.
pub(crate) fn round(
    conversation: &Conversation,
    upstream: &ModelServer,
    earlier: &Carryover,
    chat_id: &str,
    now: Time,
) -> (Request, Changes) {
    let shown = prompt::spell_out(conversation, upstream, &earlier.sequel);
    let mut draft = Draft::new(&shown, upstream, earlier, chat_id, now);
    let protocol = super::upstream(upstream.profile.dialect);
    let mut request = (protocol.write_request)(&mut draft);
    let own_api = upstream.profile.api.unwrap_or(crate::Api::Chat);
    request
        .headers
        .push("accept", own_api.protocol().stream_type);
    let mut route = route_members(upstream);
    (protocol.place_members)(&mut route);
    if !route.is_empty() {
        let json = String::from_utf8(request.body).unwrap_or_default();
        let mut body = Object::sharing(&Json::new(json));
        overlay_route(&mut body, &route);
        request.body = body.to_bytes();
    }
    (request, draft.changes)
}

fn overlay_route(body: &mut Object, route: &Object) {
    // The limit has two names, and the route's replaces the client's under either.
    if LIMIT_KEYS.iter().any(|key| route.get(key).is_some()) {
        body.retain(|key| !LIMIT_KEYS.contains(&key) || route.get(key).is_some());
    }
    body.overlay(route);
}

/// A client's JSON object for an endpoint that toolgate does not read, with only the route's changes.
pub(crate) fn relayed(path: &str, json: &str, model: &str, upstream: &ModelServer) -> Request {
    let mut body = Object::parse(json).unwrap_or_default();
    if !model.is_empty() {
        body.set("model", model);
    }
    overlay_route(&mut body, &route_members(upstream));
    let path = format!("{}{path}", upstream.profile.relayed_prefix);
    common::post(upstream, &path, None, &body, json.len() + model.len())
}

/// The members that the route sets in each request, in the form that this upstream takes.
pub(super) fn route_members(upstream: &ModelServer) -> Object {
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
    } else if upstream.profile.has(Quirk::MaxTokens) {
        members.rename("max_completion_tokens", "max_tokens");
    }
    members
}
