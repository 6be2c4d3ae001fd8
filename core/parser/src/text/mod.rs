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
//! far, never at how it was split, and answer "more" until further text cannot change their answer.
//! `mention` sets aside a marker that is only spoken of, and `leftover` a block that ended too early.

mod body;
mod cursor;
mod defuse;
mod formats;
mod in_name;
mod leftover;
mod markdown;
mod mention;
mod splitter;

pub(crate) use body::Block;
pub use defuse::defuse;
pub(crate) use defuse::restore_markers;
pub(crate) use formats::Hidden;
pub(crate) use in_name::take_markup;
pub(crate) use splitter::{Piece, Splitter};

use crate::gate::Gate;
use crate::types::event::Stop;

/// How far ahead text is read for what would change the meaning of a marker or a block.
const READ_AHEAD: usize = 4 << 10;

/// Whether more text may come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flow {
    Open,
    /// Another channel spoke, so a block that could end here does.
    Interrupted,
    /// The model finished.
    Stopped,
    /// The model was stopped.
    Truncated,
}

impl Flow {
    pub(crate) fn after(stop: &Stop) -> Self {
        match stop {
            Stop::EndTurn | Stop::ToolUse | Stop::Sequence(_) | Stop::Pause => Self::Stopped,
            Stop::MaxTokens | Stop::Refusal | Stop::Other(_) => Self::Truncated,
        }
    }

    pub(crate) fn has_ended(self) -> bool {
        matches!(self, Self::Stopped | Self::Truncated)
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
    /// The reasoning has ended, or came by another channel.
    after_reasoning: bool,
    /// The prose has an opener of reasoning, so it speaks of those markers.
    named_reasoning: bool,
    /// The answer began as JSON, so what stands in quotes is its data.
    in_json: bool,
    /// A call that could not be read may not have ended, and all since may be one of its values.
    in_broken_call: bool,
}

impl Position {
    fn at_answer_start(self) -> bool {
        !self.in_reasoning && !self.after_prose && !self.after_any_block
    }
}
