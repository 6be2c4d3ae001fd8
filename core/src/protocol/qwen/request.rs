//! The Qwen web chat API: a fresh chat for each round, and the whole conversation in one message.

use serde_json::Value;

use crate::base::write::{NULL, ToJson, escaped, list, object, written};
use crate::conversation::{Conversation, EscapedText, Role};
use crate::http::Request;
use crate::json::Object;
use crate::protocol::failure;
use crate::protocol::request::Draft;
use crate::protocol::request::common::post;
use crate::upstreams::{ModelServer, catalog};
use crate::{Error, ErrorKind, Time};

const TEXT_CHAT: &str = "t2t";

pub(crate) fn new_chat(conversation: &Conversation, upstream: &ModelServer, now: Time) -> Request {
    let body = object! {
        "title": "New Chat",
        "models": list([model(conversation)].into_iter()),
        "chat_mode": "normal",
        "chat_type": TEXT_CHAT,
        "timestamp": now.unix_millis(),
    };
    post(upstream, "/api/v2/chats/new", None, body, 0)
}

/// Reads the answer to [`new_chat`].
pub(crate) fn chat_id(body: &[u8]) -> Result<String, Error> {
    let answer: Value = serde_json::from_slice(body).unwrap_or_default();
    let fits_in_url = |id: &str| {
        id.bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte))
    };
    match answer
        .pointer("/data/id")
        .and_then(Value::as_str)
        .filter(|id| !id.is_empty())
    {
        Some(id) if fits_in_url(id) => Ok(id.to_owned()),
        Some(_) => Err(Error::new(
            ErrorKind::Upstream,
            "the upstream opened a chat with a malformed id",
        )),
        None => Err(failure::from_frame(&String::from_utf8_lossy(body))),
    }
}

pub(super) fn write(draft: &mut Draft<'_>) -> Request {
    let Draft {
        conversation,
        upstream,
        chat_id,
        now,
        ..
    } = *draft;
    let options = &conversation.options;
    draft.leave_out_sampling();
    for (name, is_set) in [
        ("max_tokens", options.max_tokens.is_some()),
        ("effort", options.effort.is_some()),
    ] {
        if is_set {
            draft.changes.leave_out(name);
        }
    }
    let thinking =
        conversation.options.thinking || catalog::without_suffix(&conversation.model).is_some();
    let message = object! {
        "role": "user",
        "content": written(|out| transcript(out, conversation)),
        "chat_type": TEXT_CHAT,
        "sub_chat_type": TEXT_CHAT,
        "feature_config": object! { "output_schema": "phase", "thinking_enabled": thinking },
    };
    let own = Object::of(object! {
        "stream": true,
        "version": "2.1",
        "incremental_output": true,
        "chat_id": chat_id,
        "chat_mode": "normal",
        "model": model(conversation),
        "parent_id": NULL,
        "timestamp": now.unix_seconds(),
        "messages": NULL,
    });
    draft.body.overlay(&own);
    let body = draft.body.with("messages", list([&message].into_iter()));
    post(
        upstream,
        &format!("/api/v2/chat/completions?chat_id={chat_id}"),
        None,
        body,
        conversation.footprint(),
    )
}

fn model(conversation: &Conversation) -> &str {
    catalog::without_suffix(&conversation.model).unwrap_or(&conversation.model)
}

/// Every turn under its speaker's name. An opening user turn has none, so a lone question goes as it is.
fn transcript(out: &mut Vec<u8>, conversation: &Conversation) {
    let system =
        Some((Role::System, &conversation.system)).filter(|(_, system)| !system.blocks.is_empty());
    let turns = system.into_iter().chain(
        conversation
            .messages
            .iter()
            .map(|it| (it.role, &it.content)),
    );
    let turns: Vec<(Role, EscapedText)> = turns
        .map(|(role, content)| (role, content.joined()))
        .collect();
    let pieces = turns.iter().enumerate().flat_map(|(at, (role, text))| {
        let speaker = match role {
            Role::System => r"System:\n",
            Role::User if at == 0 => "",
            Role::User => r"User:\n",
            Role::Assistant => r"Assistant:\n",
        };
        [if at == 0 { "" } else { r"\n\n" }, speaker, text.escaped()]
    });
    escaped(pieces).put(out);
}
