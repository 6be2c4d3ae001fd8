//! Writes the request that a model server gets.

mod anthropic;
mod openai;
mod qwen;
mod writer;

pub(crate) use anthropic::message as write_anthropic_message;
pub(crate) use openai::MAX_STOPS as MAX_OPENAI_STOPS;
pub(crate) use qwen::{chat_id, new_chat};
pub(crate) use writer::Writer;

pub use crate::conversation::ToolScope;
use crate::conversation::{Conversation, prompt};
use crate::dialect::{Dialect, ToolMode};
use crate::http::{Headers, Request};
use crate::time::Time;

/// The model server, and how it is to be asked.
#[derive(Clone)]
pub(crate) struct Target {
    pub(crate) dialect: Dialect,
    pub(crate) base_url: String,
    pub(crate) api_key: Option<String>,
    pub(crate) tool_mode: ToolMode,
    /// `None` chooses by the client's API.
    pub(crate) tool_scope: Option<ToolScope>,
    pub(crate) parallel_calls: bool,
    /// The setting alone; `Conversation::strict_prose` says whether it applies.
    pub(crate) strict_prose: bool,
    pub(crate) context_window: Option<u64>,
    /// A client's larger `max_tokens` is lowered to this.
    pub(crate) max_output_tokens: Option<u64>,
}

impl std::fmt::Debug for Target {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Target").field("dialect", &self.dialect).finish_non_exhaustive()
    }
}

/// What sets one round of a turn apart from the others.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Attempt<'a> {
    /// What the model is told about the last round's fault.
    pub(crate) hint: Option<&'a str>,
    /// The Qwen chat that was opened for this round.
    pub(crate) chat_id: Option<&'a str>,
    pub(crate) paused: &'a Paused,
    pub(crate) now: Time,
}

/// What an Anthropic upstream has said in this turn before it paused. Empty if it has not.
#[derive(Clone, Debug, Default)]
pub(crate) struct Paused {
    /// The JSON array of every content block so far.
    pub(crate) content: String,
    /// The `container` as the upstream sent it: JSON, an object with an `id`.
    pub(crate) container: Option<String>,
}

/// For a tool with no schema: servers refuse a declaration that lacks one.
const NO_ARGUMENTS: &str = r#"{"type":"object","properties":{}}"#;

/// The request of one round. `conversation` has been prepared for `target`.
pub(crate) fn round(conversation: &Conversation, target: &Target, attempt: &Attempt<'_>) -> Request {
    let shown = prompt::spell_out(conversation, target, attempt.hint);
    let mut request = match target.dialect {
        Dialect::OpenAi => openai::request(&shown, target),
        Dialect::Qwen => qwen::request(&shown, target, attempt),
        Dialect::Anthropic => anthropic::request(&shown, target, attempt.paused),
    };
    request.headers.push("accept", "text/event-stream");
    request
}

/// A request with no body for `path`, which follows the base URL and starts with a slash.
pub(crate) fn authorized(target: &Target, method: &'static str, path: &str) -> Request {
    Request {
        method,
        url: format!("{}{path}", target.base_url),
        headers: headers(target, None),
        body: Vec::new(),
    }
}

fn post(target: &Target, path: &str, version: Option<&str>, body: Vec<u8>) -> Request {
    let mut headers = headers(target, version);
    headers.push("content-type", "application/json");
    Request { headers, body, ..authorized(target, "POST", path) }
}

/// `version` is the client's `anthropic-version`.
fn headers(target: &Target, version: Option<&str>) -> Headers {
    let mut headers = Headers::default();
    headers.push("user-agent", concat!("toolgate/", env!("CARGO_PKG_VERSION")));
    if target.dialect == Dialect::Anthropic {
        headers.push("anthropic-version", version.unwrap_or(anthropic::VERSION));
    }
    match (&target.api_key, target.dialect) {
        (Some(key), Dialect::Anthropic) => headers.push("x-api-key", key),
        (Some(key), _) => headers.push("authorization", format!("Bearer {key}")),
        (None, _) => {}
    }
    headers
}

/// The client's limit on the reply, lowered to the most that the model writes.
fn output_limit(conversation: &Conversation, target: &Target) -> Option<u64> {
    conversation.options.max_tokens.map(|asked| asked.min(target.max_output_tokens.unwrap_or(u64::MAX)))
}
