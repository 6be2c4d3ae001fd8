//! What an upstream is sent: the client's own request on one protocol, and all of its meaning across two.

mod crossing;
mod forwarding;
mod lessons;
mod origins;
mod remembered;
mod stored;

use serde_json::{Value, json};
use toolgate_core::Api;

use crate::support::{ADMIN, Host, MODEL, Session, path};

/// Sends `more` with a model and a question, unless it has its own. Returns the reply, and the requests that it took.
fn ask(host: &mut Host, api: Api, more: &Value, rounds: Value) -> (Session, Vec<Value>) {
    let key = if api == Api::Responses {
        "input"
    } else {
        "messages"
    };
    let mut request = json!({ "model": MODEL, key: [user("Go.")] });
    request
        .as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    host.upstream.script(rounds);
    let session = host.send(path(api), &[ADMIN], &request);
    let sent = (0..host.upstream.requests.len()).map(|round| host.upstream.body(round));
    (session, sent.collect())
}

fn user(content: impl Into<Value>) -> Value {
    json!({ "role": "user", "content": content.into() })
}

fn function(name: &str, parameters: Value) -> Value {
    json!({ "type": "function", "function": { "name": name, "parameters": parameters } })
}

/// A round that answers `text`, and counts `tokens` in the prompt.
fn counted(text: &str, tokens: u64) -> Value {
    let usage =
        json!({ "choices": [], "usage": { "prompt_tokens": tokens, "completion_tokens": 1 } });
    json!([{ "text": text }, { "data": usage }])
}
