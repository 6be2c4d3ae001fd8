//! The texts behind a line of a timeline, such as what the model wrote.

use serde::{Deserialize, Serialize};

use super::timeline::start_of;
use crate::settings::Settings;
use toolgate_parser::internal::named_enum;

const MAX_DETAIL_BYTES: usize = 8 << 10;

named_enum! {
    /// What a [`Detail`] holds.
    pub(crate) enum Aspect {
        /// A call as the model wrote it.
        Written = "written",
        /// The same call as it went out.
        Delivered = "delivered",
        /// What the model was told.
        Hint = "hint",
        /// What had been read when a round was cut, and was left out.
        Dropped = "dropped",
        /// All of a line that is too long.
        Full = "full",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Detail {
    pub(crate) part: Aspect,
    /// With no key in it, but otherwise untrusted.
    pub(crate) text: String,
    /// How many more bytes there were.
    trimmed: usize,
}

impl Detail {
    /// `None` if there is nothing to show, or the user wants none kept.
    pub(super) fn new(part: Aspect, whole: &str, settings: &Settings) -> Option<Self> {
        if !settings.keeps_details || whole.trim().is_empty() {
            return None;
        }
        let start = start_of(whole);
        let mut text = settings.redact(start);
        let trimmed = whole.len() - start.len()
            + text
                .drain(text.floor_char_boundary(MAX_DETAIL_BYTES)..)
                .as_str()
                .len();
        text.shrink_to_fit();
        Some(Self {
            part,
            text,
            trimmed,
        })
    }

    /// Says how many bytes that frees.
    pub(crate) fn forget(&mut self) -> usize {
        let freed = std::mem::take(&mut self.text).len();
        self.trimmed += freed;
        freed
    }
}
