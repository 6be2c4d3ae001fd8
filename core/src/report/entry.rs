//! A line of a run's timeline, and the longer texts behind it.

use serde::{Deserialize, Serialize};
use toolgate_parser::named_enum;

use super::Piece;
use crate::Time;
use crate::config::Settings;
use crate::io::start_of;

const MAX_DETAIL_BYTES: usize = 8 << 10;

/// One line of a run's timeline.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// When it happened.
    pub at: Time,
    /// The kind of entry.
    pub kind: EntryKind,
    /// One short line with no key in it. It may quote the model or a tool, so it is untrusted text.
    pub text: String,
    pub(crate) details: Vec<Detail>,
    /// What a repair has changed in a call's arguments.
    pub(crate) difference: Vec<Piece>,
}

named_enum! {
    /// The kinds of [`Entry`].
    pub enum EntryKind {
        /// A request went upstream.
        Round = "round",
        /// The model said something.
        Narration = "narration",
        /// A call was delivered, or the upstream ran a tool of its own.
        Call = "call",
        /// A call's result came back.
        Result = "result",
        /// A call or the request was repaired.
        Repair = "repair",
        /// A round failed, and another was started.
        Retry = "retry",
        /// A round was ended early.
        Cut = "cut",
        /// A paused round was resumed.
        Pause = "pause",
        /// A call was refused, or the turn failed.
        Error = "error",
    }
}

named_enum! {
    /// What a [`Detail`] holds.
    pub(crate) enum DetailKind {
        /// A call as the model wrote it, or the end of a text that it was repeating.
        Written = "written",
        /// The same call as it went out.
        Delivered = "delivered",
        /// The hint that the model was given.
        Hint = "hint",
        /// What had been read when a round was cut, and was left out.
        Dropped = "dropped",
        /// All of a line that is too long.
        Full = "full",
    }
}

/// A longer text behind an [`Entry`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Detail {
    pub(crate) part: DetailKind,
    /// With no key in it, but otherwise untrusted.
    pub(crate) text: String,
    /// How many more bytes there were.
    trimmed: usize,
}

impl Detail {
    /// `None` if there is nothing to show, or the user wants no details kept.
    pub(super) fn new(part: DetailKind, whole: &str, settings: &Settings) -> Option<Self> {
        if !settings.keeps_details || whole.trim().is_empty() {
            return None;
        }
        let start = start_of(whole);
        let mut text = settings.redact(start);
        let kept = text.floor_char_boundary(MAX_DETAIL_BYTES);
        let trimmed = (whole.len() - start.len()) + (text.len() - kept);
        text.truncate(kept);
        text.shrink_to_fit();
        Some(Self {
            part,
            text,
            trimmed,
        })
    }

    /// Drops the text, and counts it as trimmed.
    pub(crate) fn forget(&mut self) {
        self.trimmed += std::mem::take(&mut self.text).len();
    }
}
