//! The answer's text calls, which wait until it is known that they were meant and are whole.
//!
//! What follows them may yet show that they were reasoning, that they ended early, that they are
//! quotations, or that the model's real call is a native one. It may use the gate and `doubt`.

use std::ops::Range;

use super::doubt::{Doubt, Sequel, Source};
use super::output::{Draft, Trail};
use crate::gate::Gate;
use crate::json;
use crate::types::event::{Call, Cut, Rejection};

/// One call of a block, after the gate.
#[derive(Clone, Debug)]
pub(super) struct TextCall {
    pub(super) judged: Result<Call, Rejection>,
    pub(super) source: Source,
    /// Where its block is in [`HeldText::raw`].
    pub(super) block: Range<usize>,
    /// What was said about it while it was being written.
    pub(super) draft: Option<Draft>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct HeldText {
    /// In order. The first `admitted` of them are valid and run unless they are doubtful.
    pub(super) calls: Vec<TextCall>,
    pub(super) admitted: usize,
    /// All the answer's text from the first of them on.
    pub(super) raw: String,
    /// Where `raw` came from.
    pub(super) trail: Trail,
    /// No further call is admitted, and the round is cut for this reason unless the calls remain text.
    pub(super) cut: Option<Cut>,
    /// Where in `raw` the text starts that the cut would discard.
    pub(super) cut_at: usize,
    /// Where in `raw` the first words outside a block start.
    prose_at: Option<usize>,
    /// How much of `raw` is outside blocks. A model may send whitespace without end.
    pub(super) prose_bytes: usize,
    /// Where in `raw` the prose is that goes out with the calls, if prose does not cut the round.
    pub(super) passages: Vec<Range<usize>>,
}

impl HeldText {
    /// With `cuts`, the first word closes the calls. Otherwise the prose goes out with them.
    pub(super) fn add_prose(&mut self, text: &str, from: &mut Trail, cuts: bool) {
        let words_at = json::skip_space(text, 0);
        if self.prose_at.is_none() && words_at < text.len() {
            self.prose_at = Some(self.raw.len() + words_at);
            if cuts {
                self.close(Cut::Prose, self.raw.len() + words_at);
            }
        }
        if !cuts && self.cut.is_none() {
            let (start, end) = (self.raw.len(), self.raw.len() + text.len());
            match self.passages.last_mut() {
                Some(last) if last.end == start => last.end = end,
                _ => self.passages.push(start..end),
            }
        }
        self.prose_bytes += text.len();
        self.add(text, from);
    }

    /// Adds `text`, whose spans `from` starts with.
    pub(super) fn add(&mut self, text: &str, from: &mut Trail) {
        self.raw.push_str(text);
        from.move_to(&mut self.trail, text.len());
    }

    /// Admits no call from position `at` of `raw` on. The first reason counts.
    pub(super) fn close(&mut self, cut: Cut, at: usize) {
        if self.cut.is_none() {
            self.cut = Some(cut);
            self.cut_at = at;
        }
    }

    pub(super) fn has_prose(&self) -> bool {
        self.prose_at.is_some()
    }

    /// The position of the first doubtful call, and the doubt about it.
    pub(super) fn first_doubt(&self, gate: &Gate) -> Option<(usize, Doubt)> {
        let sequel = match self.prose_at {
            Some(at) => Sequel::of(&self.raw[at..]),
            None => Sequel::Nothing,
        };
        self.calls
            .iter()
            .enumerate()
            .find_map(|(at, call)| Some((at, Doubt::of(call.source, sequel, gate)?)))
    }

    pub(super) fn held_bytes(&self) -> usize {
        let calls = self.calls.iter().flat_map(|call| &call.judged);
        let size = |call: &Call| call.arguments.len() + call.written.as_deref().map_or(0, str::len);
        self.raw.len() + calls.map(size).sum::<usize>()
    }
}
