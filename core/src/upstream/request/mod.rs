//! Writes the request that a model server gets.
#![allow(clippy::unimplemented)]

use crate::conversation::Conversation;
pub use crate::conversation::ToolScope;
use crate::dialect::{Dialect, ToolMode};
use crate::error::Error;
use crate::http::Request;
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

pub(crate) fn round(_: &Conversation, _: &Target, _: &Attempt<'_>) -> Request {
    unimplemented!()
}

pub(crate) fn new_chat(_: &Conversation, _: &Target, _now: Time) -> Request {
    unimplemented!()
}

pub(crate) fn chat_id(_body: &[u8]) -> Result<String, Error> {
    unimplemented!()
}

/// A request with no body for `path`, which follows the base URL and starts with a slash.
pub(crate) fn authorized(_: &Target, _method: &'static str, _path: &str) -> Request {
    unimplemented!()
}
