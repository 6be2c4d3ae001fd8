//! Ollama's own API, as an upstream and for clients.

mod client;
mod routes;
mod upstream;

use serde_json::{Value, json};
use toolgate_core::Api;

use crate::support::{ADMIN, Host, Session, path};

const MODEL: &str = "m:latest";
const PNG: &str = "iVBORw0KGgo=";

/// A gateway that has only been given Ollama's `/v1` URL. No model is loaded.
fn ollama(settings: &[(&str, &str)]) -> Host {
    let mut host = Host::new(&[&[("UPSTREAM_URL", "http://upstream.test/v1")], settings].concat());
    let entry = |id| json!({ "id": id, "owned_by": "library" });
    let list = json!({ "data": [entry(MODEL), entry("embed:1b")] });
    let pages = &mut host.upstream.pages;
    pages.insert("http://upstream.test/v1/models", list);
    pages.insert("http://upstream.test/api/ps", json!({ "models": [] }));
    host
}

/// Sends `request`, with a model and a question unless it has its own.
fn ask(host: &mut Host, api: Api, mut request: Value) -> Session {
    let members = request.as_object_mut().unwrap();
    members.entry("model").or_insert(MODEL.into());
    members.entry("messages").or_insert(json!([user("Hi")]));
    host.send(path(api), &[ADMIN], &request)
}

fn user(text: &str) -> Value {
    json!({ "role": "user", "content": text })
}

fn function(name: &str) -> Value {
    json!({ "type": "function", "function": { "name": name, "parameters": { "type": "object" } } })
}

/// A round that is a whole HTTP response.
fn response(status: u16, body: Value) -> Value {
    json!([{ "http": { "status": status, "body": body } }])
}

/// The path of each round's request.
fn paths(host: &Host) -> Vec<&str> {
    let urls = host.upstream.requests.iter().map(|it| it.url.as_str());
    urls.map(|url| url.trim_start_matches("http://upstream.test"))
        .collect()
}
