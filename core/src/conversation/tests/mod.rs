//! The request path from end to end: a client's bytes in, the upstream's bytes out.

mod agents;
mod bad_input;
mod crossing;
mod forms;
mod history;
mod prompt;
mod properties;
mod scope;

use serde_json::{Value, json};

use super::{Conversation, HistoryRepair};
use crate::config::Settings;
use crate::http::{Headers, Request, Uri};
use crate::protocol::decode::decode;
use crate::protocol::request::{Carryover, round};
use crate::upstreams::{ModelServer, Quirk, ToolScope};
use crate::{Api, Dialect, Error, Time, ToolMode};

fn target(dialect: Dialect) -> ModelServer {
    let settings = Settings::new(
        &Uri::from_static("http://upstream.test"),
        dialect,
        Some("secret"),
    )
    .unwrap();
    let url = "http://upstream.test".into();
    ModelServer {
        url,
        tool_mode: ToolMode::Native,
        strict_prose: false,
        ..settings.router.upstreams[0].snapshot()
    }
}

fn by_prompt(dialect: Dialect) -> ModelServer {
    ModelServer {
        tool_mode: ToolMode::Prompt,
        ..target(dialect)
    }
}

/// An upstream whose messages are all rewritten in the simplest form.
fn plain(dialect: Dialect) -> ModelServer {
    let mut server = target(dialect);
    server.profile.quirks =
        server.profile.quirks | Quirk::PlainMessages | Quirk::ShortIds | Quirk::PlainNames;
    server
}

struct Sent {
    conversation: Conversation,
    repairs: Vec<HistoryRepair>,
    request: Request,
    body: Value,
}

impl Sent {
    fn text(&self) -> &str {
        std::str::from_utf8(&self.request.body).unwrap()
    }
}

fn ask(conversation: &Conversation, target: &ModelServer, hint: Option<&str>) -> Request {
    let mut earlier = Carryover::default();
    if let Some(hint) = hint {
        earlier.sequel.add(Vec::new(), "", Vec::new(), hint);
    }
    round(conversation, target, &earlier, "chat-1", Time::default()).0
}

fn try_send(api: Api, body: impl Into<Vec<u8>>, target: &ModelServer) -> Result<Sent, Error> {
    let conversation = decode(api, &Headers::default(), body.into(), 128)?.prepared(target)?;
    let repairs = conversation.repairs.iter().copied().collect();
    let request = ask(&conversation, target, None);
    let body = serde_json::from_slice(&request.body).expect("the upstream's request is JSON");
    Ok(Sent {
        conversation,
        repairs,
        request,
        body,
    })
}

/// Sends `request`, with a model and a question unless it has its own.
fn send(api: Api, request: Value, target: &ModelServer) -> Sent {
    try_send(api, complete(api, request), target).unwrap()
}

fn refusal(api: Api, request: Value, target: &ModelServer) -> String {
    let error = try_send(api, complete(api, request), target)
        .err()
        .expect("the request is refused");
    assert_eq!(error.status, 400);
    error.message
}

fn complete(api: Api, mut request: Value) -> String {
    let members = request.as_object_mut().unwrap();
    members.entry("model").or_insert("m".into());
    members
        .entry(if api == Api::Responses {
            "input"
        } else {
            "messages"
        })
        .or_insert(json!([user("Hi")]));
    request.to_string()
}

fn user(content: impl Into<Value>) -> Value {
    json!({"role": "user", "content": content.into()})
}

fn assistant(content: impl Into<Value>) -> Value {
    json!({"role": "assistant", "content": content.into()})
}

fn system(content: &str) -> Value {
    json!({"role": "system", "content": content})
}

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn call(id: &str) -> Value {
    json!({"type": "tool_use", "id": id, "name": "Bash", "input": {}})
}

fn result(id: &str, content: impl Into<Value>) -> Value {
    json!({"type": "tool_result", "tool_use_id": id, "content": content.into()})
}

fn chat_call(id: &str, name: &str, arguments: &str) -> Value {
    let call =
        json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}});
    json!({"role": "assistant", "content": "", "tool_calls": [call]})
}

fn chat_result(id: &str, content: &str) -> Value {
    json!({"role": "tool", "tool_call_id": id, "content": content})
}

fn tool(name: &str) -> Value {
    json!({"name": name, "input_schema": {"type": "object"}})
}

fn function(name: &str) -> Value {
    json!({"type": "function", "function": {"name": name, "parameters": {"type": "object"}}})
}

/// The names in an upstream request's `tools`, in either dialect.
fn tool_names(sent: &Sent) -> Vec<&str> {
    let tools = sent.body["tools"].as_array().into_iter().flatten();
    tools
        .map(|tool| {
            tool.get("function").unwrap_or(tool)["name"]
                .as_str()
                .unwrap_or("?")
        })
        .collect()
}
