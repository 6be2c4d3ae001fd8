//! The Qwen web chat API: a fresh chat for each round, and the whole conversation in one message.

use serde_json::Value;

use super::common::{Attempt, post};
use super::writer::Writer;
use crate::conversation::{Conversation, Role, Text};
use crate::error::{Error, ErrorKind};
use crate::http::Request;
use crate::settings::{ModelServer, catalog};
use crate::time::Time;
use crate::upstream::failure;

const TEXT_CHAT: &str = "t2t";

pub(crate) fn new_chat(conversation: &Conversation, upstream: &ModelServer, now: Time) -> Request {
    let body = Writer::value(0, |out| {
        out.object(|out| {
            out.key("title").string("New Chat");
            out.key("models").list(|out| out.string(model(conversation)));
            out.key("chat_mode").string("normal");
            out.key("chat_type").string(TEXT_CHAT);
            out.key("timestamp").literal(now.unix_millis());
        });
    });
    post(upstream, "/api/v2/chats/new", None, body)
}

/// Reads the answer to [`new_chat`].
pub(crate) fn chat_id(body: &[u8]) -> Result<String, Error> {
    let answer: Value = serde_json::from_slice(body).unwrap_or_default();
    let fits_in_url =
        |id: &str| id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte));
    match answer.pointer("/data/id").and_then(Value::as_str).filter(|id| !id.is_empty()) {
        Some(id) if fits_in_url(id) => Ok(id.to_owned()),
        Some(_) => Err(Error::new(ErrorKind::Upstream, "the upstream opened a chat with a malformed id")),
        None => Err(failure::from_frame(&String::from_utf8_lossy(body))),
    }
}

pub(super) fn request(conversation: &Conversation, upstream: &ModelServer, attempt: &Attempt<'_>) -> Request {
    let chat_id = attempt.chat_id.unwrap_or_default();
    let body = Writer::value(conversation.footprint(), |out| {
        out.object(|out| {
            out.key("stream").literal(true);
            out.key("version").string("2.1");
            out.key("incremental_output").literal(true);
            out.key("chat_id").string(chat_id);
            out.key("chat_mode").string("normal");
            out.key("model").string(model(conversation));
            out.key("parent_id").raw("null");
            out.key("timestamp").literal(attempt.now.unix_seconds());
            out.key("messages").list(|out| message(out, conversation));
        });
    });
    post(upstream, &format!("/api/v2/chat/completions?chat_id={chat_id}"), None, body)
}

fn model(conversation: &Conversation) -> &str {
    catalog::without_suffix(&conversation.model).unwrap_or(&conversation.model)
}

fn message(out: &mut Writer, conversation: &Conversation) {
    let thinking = conversation.options.thinking || catalog::without_suffix(&conversation.model).is_some();
    out.object(|out| {
        out.key("role").string("user");
        transcript(out.key("content"), conversation);
        out.key("chat_type").string(TEXT_CHAT);
        out.key("sub_chat_type").string(TEXT_CHAT);
        out.key("feature_config").object(|out| {
            out.key("output_schema").string("phase");
            out.key("thinking_enabled").literal(thinking);
        });
    });
}

/// Every turn under its speaker's name. An opening user turn has none, so a lone question goes as it is.
fn transcript(out: &mut Writer, conversation: &Conversation) {
    let system = Some((Role::System, &conversation.system)).filter(|(_, system)| !system.blocks.is_empty());
    let turns = system.into_iter().chain(conversation.messages.iter().map(|it| (it.role, &it.content)));
    let turns: Vec<(Role, Text)> = turns.map(|(role, content)| (role, content.joined())).collect();
    let pieces = turns.iter().enumerate().flat_map(|(at, (role, text))| {
        let speaker = match role {
            Role::System => r"System:\n",
            Role::User if at == 0 => "",
            Role::User => r"User:\n",
            Role::Assistant => r"Assistant:\n",
        };
        [if at == 0 { "" } else { r"\n\n" }, speaker, text.escaped()]
    });
    out.escaped(&pieces.collect::<Vec<_>>());
}
