//! Splits a model's text into prose, reasoning and calls.
//!
//! ```text
//!            a format's header               its body ends
//!   Prose ───────────────────────▶ Block ───────────────────▶ Prose
//!     │        <think>, analysis              </think>, <|end|>
//!     └──────────────────────────▶ Reasoning ───────────────▶ Prose
//! ```
//!
//! `markdown` finds the places in prose where a marker may start. At such a place, `opening` lets each
//! family that could match read its `header`. A header is short, so it is read again from its start
//! when more text comes. It hands over to the `body` reader of its grammar, which keeps its position.
//! Every reader looks only at the text so far, never at how it was split into deltas, and answers
//! "more" until further text cannot change its answer.
//!
//! Three checks keep text from being taken for markup: `mention` for a marker that a sentence only
//! names, `placement` for a block that is only quoted, and `leftover` for a block that seemed to end
//! too early.
//!
//! This module may use `family`, `json`, `gate` (to ask about tools) and `types`, but not `round`.

mod body;
mod declaration;
mod defuse;
mod header;
mod in_name;
mod leftover;
mod markdown;
mod mention;
mod opening;
mod placement;
mod restore;
mod splitter;
mod surroundings;
mod unknown;

pub(crate) use body::{Block, Preview};
pub use defuse::{defuse, escape_markers};
pub(crate) use in_name::take_markup;
pub use markdown::FenceTracker;
pub(crate) use restore::{Restorer, restore_markers, restore_text};
pub(crate) use splitter::{Piece, Splitter};
pub(crate) use unknown::find_unknown_call;

use crate::family::{FamilyId, Table};
use crate::gate::Gate;
use crate::types::event::Stop;

/// How far ahead text is read for what would change the meaning of a marker or a block.
pub(crate) const READ_AHEAD: usize = 4 << 10;

/// Whether more text may come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flow {
    Open,
    /// Output has come on another channel, such as a native call. A block that could end here is
    /// taken to end.
    Interrupted,
    /// The model finished by itself.
    Stopped,
    /// The model was stopped before it finished, for example by the token limit.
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
    families: &'a Table,
    flow: Flow,
    position: Position,
}

impl<'a> Context<'a> {
    #[inline]
    fn new(gate: &'a Gate, flow: Flow, position: Position) -> Self {
        Self {
            gate,
            families: gate.families(),
            flow,
            position,
        }
    }

    /// Whether a call object with no marker could be the whole answer, and so be a call.
    fn may_be_bare_call(&self) -> bool {
        self.position.at_answer_start()
            && !self.gate.options().json_output
            && self.families[self.families.bare_json].grammar.is_some()
    }

    /// Whether the prompt asks the model to write its calls as text.
    fn is_taught(&self) -> bool {
        let request = &self.gate.options().request;
        request.defused || request.on_qwen
    }

    /// Whether the prompt teaches `<agent_final>` and its like, or the model is Qwen's, which writes them unasked.
    fn knows_agent_tags(&self) -> bool {
        let request = &self.gate.options().request;
        request.strict_prose || request.on_qwen
    }
}

/// Markup that stands alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Hidden {
    /// More of the block before it.
    Trailer,
    /// A bracket closer with no block.
    OrphanCloser,
    EndOfReasoning,
    /// A closer whose opener was in the prompt.
    LoneEndOfReasoning,
    FinalOpen,
    FinalClose,
    /// The start or the end of one of this family's messages.
    Framing(FamilyId),
    Other,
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
    /// The last block was an object that another may follow, with no opener of its own.
    in_list: Option<(FamilyId, header::Lead)>,
    /// A header has shown that this family's closers are markup.
    framed_by: Option<FamilyId>,
    /// The reasoning has ended, or came by another channel.
    after_reasoning: bool,
    /// The prose has an opener of reasoning, so it speaks of those markers.
    named_reasoning: bool,
    /// The answer began as JSON, so what stands in quotes is its data.
    in_json: bool,
    /// A call that could not be read may not have ended, and all since may be one of its values.
    in_broken_call: bool,
    /// The last quoted block stood in a list item, so the list is one of examples.
    after_quoted_item: bool,
    /// A quoted block left a quote or a brace open, and all since may be one of its values.
    after_open_quotation: bool,
}

impl Position {
    fn at_answer_start(self) -> bool {
        !self.in_reasoning && !self.after_prose && !self.after_any_block
    }
}
