//! A run's id, its state and the lines of its timeline.

use super::detail::Detail;
use crate::Time;
use crate::http::Headers;
use crate::ids::{Ids, fingerprint};
use crate::settings::Settings;
use toolgate_parser::internal::named_enum;

const RUN_HEADERS: [&str; 3] = ["x-session-id", "x-claude-code-session-id", "session-id"];
const MAX_ID_BYTES: usize = 256;

named_enum! {
    /// How far a run or a turn is.
    pub enum RunState {
        /// The model is being asked.
        Running = "running",
        /// The reply held calls, and their results have not come.
        WaitingForTools = "waiting_for_tools",
        /// The reply was an answer.
        Done = "done",
        /// The client got an error, or left.
        Failed = "failed",
    }
}

named_enum! {
    /// What an [`Entry`] tells of.
    pub enum EntryKind {
        /// A request went upstream.
        Round = "round",
        /// The model said something.
        Narration = "narration",
        /// A call was delivered, or the upstream ran a tool of its own.
        Call = "call",
        /// A call's result came back.
        Result = "result",
        /// A call or the history was put right.
        Repair = "repair",
        /// A round did not stand.
        Retry = "retry",
        /// A round was ended early.
        Cut = "cut",
        /// A paused round was resumed.
        Pause = "pause",
        /// A call was refused, or the turn failed.
        Error = "error",
    }
}

/// One line of a run's timeline.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// When it happened.
    pub at: Time,
    /// What it tells of.
    pub kind: EntryKind,
    /// One short line with no key in it. It may quote the model or a tool, so it is untrusted text.
    pub text: String,
    pub(crate) details: Vec<Detail>,
}

pub(super) fn named_run(headers: &Headers) -> Option<&str> {
    RUN_HEADERS
        .iter()
        .filter_map(|name| headers.get(name))
        .map(str::trim)
        .find(|id| !id.is_empty())
}

/// The run that a request belongs to: the one it names, else a new one.
pub(crate) fn run_id(headers: &Headers, ids: &mut Ids, settings: &Settings) -> String {
    let printable =
        |id: &str| id.len() <= MAX_ID_BYTES && id.bytes().all(|byte| matches!(byte, b' '..=b'~'));
    match named_run(headers) {
        Some(id) if printable(id) && settings.redact(id) == id => id.into(),
        // It cannot go in a header or a log, but its turns still belong together.
        Some(id) => format!("run_{}", fingerprint(id)),
        None => ids.mint("run_"),
    }
}

/// At most `max_chars` of `text` on one line, with no control character and no key.
pub(crate) fn excerpt(text: &str, max_chars: usize, settings: &Settings) -> String {
    let text = settings.redact(start_of(text));
    let mut chars = text.chars().map(|c| if c.is_control() { ' ' } else { c });
    let mut line: String = chars.by_ref().take(max_chars).collect();
    if chars.next().is_some() {
        line.pop();
        line.push('…');
    }
    line
}

/// Far more than any excerpt shows, so that a key on its edge is still found whole.
pub(super) fn start_of(text: &str) -> &str {
    text.split_at(text.floor_char_boundary(16 << 10)).0
}
