//! What a client gets back: the server's own reply on one protocol, and all of its meaning across two.

mod call_ids;
mod extras;
mod forwarding;
mod progress;
mod responses;

use serde_json::{Value, json};
use toolgate_core::Api;

use crate::support::{ADMIN, Host, Session, path, request};

/// Takes a turn whose request has `more` members than the usual one.
fn ask(host: &mut Host, api: Api, stream: bool, more: Value, rounds: Value) -> Session {
    let mut request = request(api, stream, None);
    for (key, value) in more.as_object().unwrap() {
        request[key] = value.clone();
    }
    request
        .as_object_mut()
        .unwrap()
        .retain(|_, it| !it.is_null());
    host.upstream.script(rounds);
    host.send(path(api), &[ADMIN], &request)
}

fn events(session: &Session) -> Vec<Value> {
    let data = session
        .text()
        .lines()
        .filter_map(|line| line.strip_prefix("data: "));
    data.filter_map(|json| json.parse().ok()).collect()
}

/// A step with one call to `Bash`.
fn call(index: usize, id: &str, command: &str) -> Value {
    let function =
        json!({ "name": "Bash", "arguments": json!({ "command": command }).to_string() });
    json!({ "delta": { "tool_calls": [{ "index": index, "id": id, "type": "function", "function": function }] } })
}
