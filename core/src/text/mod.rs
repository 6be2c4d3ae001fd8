//! Splits a model's text into prose, reasoning and calls.
//!
//! ```text
//!            a format's header               its body ends
//!   Prose ───────────────────────▶ Block ───────────────────▶ Prose
//!     │        <think>, analysis              </think>, <|end|>
//!     └──────────────────────────▶ Aside ───────────────────▶ Prose
//! ```
//!
//! `markdown` finds the places in prose where a marker may start. There each of the `formats` tries
//! to read its header, which is short and is read again from its start as more text comes. The
//! header hands over to a `body`, which is long and keeps its place. Both look only at the text so
//! far, never at how it was cut, and answer "more" until further text cannot change their answer.

mod body;
mod cursor;
mod defuse;
mod formats;
mod markdown;
mod splitter;

pub(crate) use body::Block;
pub(crate) use defuse::{defuse, restore};
pub(crate) use formats::Hidden;
pub(crate) use splitter::{Piece, Splitter};

use crate::event::Stop;
use crate::gate::Gate;

/// Whether more text may come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flow {
    Open,
    /// Another channel spoke, so a block that could end here does.
    Interrupted,
    /// The model finished.
    Stopped,
    /// The model was stopped.
    CutOff,
}

impl Flow {
    pub(crate) fn after(stop: &Stop) -> Self {
        match stop {
            Stop::EndTurn | Stop::ToolUse | Stop::Sequence(_) | Stop::Pause => Self::Stopped,
            Stop::MaxTokens | Stop::Refusal | Stop::Other(_) => Self::CutOff,
        }
    }

    fn has_ended(self) -> bool {
        matches!(self, Self::Stopped | Self::CutOff)
    }
}

/// What a format may know besides the text.
#[derive(Clone, Copy, Debug)]
struct Context<'a> {
    gate: &'a Gate,
    flow: Flow,
    position: Position,
}

/// Where in the round the splitter stands.
#[derive(Clone, Copy, Debug, Default)]
struct Position {
    in_reasoning: bool,
    at_line_start: bool,
    after_prose: bool,
    after_any_block: bool,
    /// Only whitespace and markup have come since a block.
    right_after_block: bool,
    /// The last block was an item of a list that goes on.
    in_list: bool,
    /// A Harmony header has shown that its framing tokens are markup.
    in_harmony: bool,
}

impl Position {
    fn at_answer_start(self) -> bool {
        !self.in_reasoning && !self.after_prose && !self.after_any_block
    }
}
