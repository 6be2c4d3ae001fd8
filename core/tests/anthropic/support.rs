//! Blocks to script with, and a client.

use serde_json::{Value, json};
use toolgate_core::exchange::{Action, Exchange};
use toolgate_core::gateway::Settings;
use toolgate_core::http::Headers;
use toolgate_core::{Api, Time};

use crate::server::StrictServer;

pub(crate) fn settings(more: &[(&str, &str)]) -> Settings {
    let anthropic = [
        ("UPSTREAM_URL", "http://127.0.0.1:9"),
        ("UPSTREAM_DIALECT", "anthropic"),
    ];
    Settings::from_pairs(&[&anthropic, more].concat()).unwrap()
}

/// One turn with no sockets: the status and the body that the client gets.
pub(crate) fn turn(
    api: Api,
    request: &Value,
    settings: &Settings,
    server: &mut StrictServer,
) -> (u16, String) {
    let (none, now, seed) = (
        Headers::default(),
        Time::default(),
        server.requests.len() as u64,
    );
    let mut exchange = Exchange::new(api, &none, request.to_string().into(), settings, seed, now);
    let (mut answered, mut body) = (0, Vec::new());
    loop {
        match exchange.poll_action().expect("the turn goes on to its end") {
            Action::Send(request) => {
                let (status, pieces) = server.answer(&request);
                exchange.handle_upstream_head(status, &none, now);
                exchange.handle_upstream_bytes(pieces.concat().as_bytes(), now);
                exchange.handle_upstream_end(now);
            }
            Action::Respond { status, .. } => answered = status,
            Action::Write(bytes) => {
                body.extend(bytes);
                exchange.handle_written(now);
            }
            Action::Done => return (answered, String::from_utf8(body).unwrap()),
            _ => {}
        }
    }
}

/// A turn that must succeed, and its whole reply.
pub(crate) fn reply(
    api: Api,
    request: &Value,
    settings: &Settings,
    server: &mut StrictServer,
) -> Value {
    let (status, body) = turn(api, request, settings, server);
    assert_eq!(status, 200, "{body}");
    serde_json::from_str(&body).unwrap()
}

pub(crate) fn tools() -> Value {
    json!([{"name": "Bash", "input_schema": {"type": "object"}}, {"type": "web_search_20250305", "name": "web_search"}])
}

pub(crate) fn request(messages: &[Value]) -> Value {
    json!({"model": "m", "max_tokens": 2048, "tools": tools(), "messages": messages})
}

pub(crate) fn user(content: impl Into<Value>) -> Value {
    json!({"role": "user", "content": content.into()})
}

pub(crate) fn assistant(content: impl Into<Value>) -> Value {
    json!({"role": "assistant", "content": content.into()})
}

pub(crate) fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

pub(crate) fn thinking(text: &str) -> Value {
    json!({"type": "thinking", "thinking": text, "signature": format!("signed+{}/=", text.len())})
}

pub(crate) fn call(id: &str) -> Value {
    json!({"type": "tool_use", "id": id, "name": "Bash", "input": {"command": format!("echo {id}")}})
}

pub(crate) fn result(id: &str) -> Value {
    json!({"type": "tool_result", "tool_use_id": id, "content": "ok"})
}

pub(crate) fn search(id: &str) -> Value {
    json!({"type": "server_tool_use", "id": id, "name": "web_search", "input": {"query": "qué"}})
}

pub(crate) fn found(id: &str) -> Value {
    let page = json!({"type": "web_search_result", "url": "https://example.com", "encrypted_content": "Zm9v"});
    json!({"type": "web_search_tool_result", "tool_use_id": id, "content": [page]})
}

/// Code that the server runs, and the call that the code makes.
pub(crate) fn program() -> Vec<Value> {
    let mut made = call("toolu_1");
    made["caller"] = json!({"type": "code_execution_20260120", "tool_id": "srvtoolu_1"});
    vec![
        json!({"type": "server_tool_use", "id": "srvtoolu_1", "name": "code_execution", "input": {"code": "x"}}),
        made,
    ]
}
