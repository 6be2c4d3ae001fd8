//! Lays a route's `body` over a request.

use crate::settings::{ModelServer, Quirk};
use crate::write::{ToJson, member, object, written};
use toolgate_parser::internal::json::walk;

/// A route's targets differ, and one that has refused a member is not sent it again.
const LEFT_OUT: [(Quirk, &str); 5] = [
    (Quirk::NoTemperature, "temperature"),
    (Quirk::NoTopP, "top_p"),
    (Quirk::NoTopK, "top_k"),
    (Quirk::NoEffort, "reasoning_effort"),
    (Quirk::NoTemplateKwargs, "chat_template_kwargs"),
];

pub(crate) fn with_route_body(body: Vec<u8>, upstream: &ModelServer) -> Vec<u8> {
    let Some(wanted) = &upstream.body else {
        return body;
    };
    let has = |quirk| upstream.profile.has(quirk);
    let taken = written(|out| {
        for it in walk::members(wanted) {
            let key = match &*it.key {
                key if LEFT_OUT
                    .iter()
                    .any(|&(quirk, name)| name == key && has(quirk)) =>
                {
                    continue;
                }
                "max_tokens" if has(Quirk::MaxCompletionTokens) => "max_completion_tokens",
                key => key,
            };
            member(key, it.value.as_bytes()).put(out);
        }
    });
    let mut out = Vec::with_capacity(body.len() + wanted.len());
    overlay(
        &String::from_utf8_lossy(&body),
        &object! { ..taken }.to_json(),
        &mut out,
    );
    out
}

/// Two objects become one with the members of both. Otherwise `over` wins.
pub(crate) fn overlay(under: &str, over: &str, out: &mut Vec<u8>) {
    if !(under.starts_with('{') && over.starts_with('{')) {
        return over.as_bytes().put(out);
    }
    let members = written(|out| {
        let mut left: Vec<_> = walk::members(over).map(|it| (it, true)).collect();
        for it in walk::members(under) {
            let value = match left.iter_mut().find(|(own, _)| own.key == it.key) {
                Some((own, is_new)) => {
                    *is_new = false;
                    Some(own.value)
                }
                None => None,
            };
            let value = written(|out| match value {
                Some(value) => overlay(it.value, value, out),
                None => it.value.as_bytes().put(out),
            });
            member(it.raw_key.as_bytes(), value).put(out);
        }
        let new = left.iter().filter(|(_, is_new)| *is_new);
        new.for_each(|(it, _)| member(it.raw_key.as_bytes(), it.value.as_bytes()).put(out));
    });
    object! { ..members }.put(out);
}
