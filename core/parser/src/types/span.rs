//! Where in a parser's input an event came from.

use std::ops::Range;

use serde::Serialize;

use crate::named_enum;

named_enum! {
    /// The input that a [`Span`] counts in.
    pub enum Input {
        /// All that `feed_text` was given, joined. For a response's body, all of its text deltas.
        Text = "text",
        /// All that `feed_reasoning` was given, joined. For a response's body, all of its reasoning deltas.
        Reasoning = "reasoning",
    }
}

/// A range of bytes in one of a parser's inputs, in UTF-8. Both ends are on character boundaries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Span {
    /// Which input. Reasoning that stands in `<think>` tags has a span in [`Input::Text`].
    pub input: Input,
    /// The offset of the first byte.
    pub start: usize,
    /// The offset after the last byte.
    pub end: usize,
}

impl Span {
    /// The bytes as a range, to slice the input with.
    pub fn range(self) -> Range<usize> {
        self.start..self.end
    }
}
