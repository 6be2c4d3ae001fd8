//! The answer's text calls, which wait until it is known that they were meant and are whole.
//!
//! A closer of reasoning may yet show that they were musing, and a leftover that they ended early.

use crate::json;
use crate::types::event::Call;

#[derive(Debug, Default)]
pub(super) struct HeldCalls {
    pub(super) calls: Vec<Call>,
    /// All the answer's text from the first of them on.
    pub(super) raw: String,
    /// That text goes on with prose, after which no block runs.
    pub(super) prose_follows: bool,
    /// How much of it is outside blocks. A model may send whitespace without end.
    pub(super) prose_bytes: usize,
}

impl HeldCalls {
    pub(super) fn add_prose(&mut self, text: &str) {
        self.prose_follows = self.prose_follows || !json::trim(text).is_empty();
        self.prose_bytes += text.len();
        self.raw.push_str(text);
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.raw.len()
            + self
                .calls
                .iter()
                .map(|call| call.arguments.len() + call.written().map_or(0, str::len))
                .sum::<usize>()
    }
}
