//! The answer's prose on its way out: what is held, what is dropped, and where a stop sequence ends it.

use super::output::Output;

#[derive(Debug, Default)]
pub(super) struct Prose {
    /// Something other than whitespace has been written.
    has_begun: bool,
    held: String,
    /// Strict prose: all of it waits for the round's end.
    is_held: bool,
    /// Whitespace next is only the gap after a reasoning block.
    in_gap: bool,
    stop_sequences: Vec<String>,
    /// The end of the prose, while it could be the start of a stop sequence.
    tail: String,
}

impl Prose {
    pub(super) fn new(is_held: bool, stop_sequences: &[String]) -> Self {
        let stop_sequences = stop_sequences.iter().filter(|sequence| !sequence.is_empty()).cloned().collect();
        Self { is_held, stop_sequences, ..Self::default() }
    }

    #[inline]
    pub(super) fn has_begun(&self) -> bool {
        self.has_begun
    }

    /// Gives the stop sequence that `text` completes, if any, and how many bytes lie beyond it.
    #[inline(always)]
    pub(super) fn write(&mut self, text: &str, out: &mut Output) -> Option<(String, usize)> {
        if self.has_begun && !self.is_held && self.stop_sequences.is_empty() {
            out.text(text);
            return None;
        }
        self.write_with_care(text, out)
    }

    fn write_with_care(&mut self, text: &str, out: &mut Output) -> Option<(String, usize)> {
        let mut text = std::mem::take(&mut self.tail) + text;
        let found = self.stop_sequences.iter().filter_map(|sequence| Some((text.find(sequence)?, sequence)));
        if let Some((at, sequence)) = found.min_by_key(|(at, sequence)| (at + sequence.len(), *at)) {
            let reached = (sequence.clone(), text.len() - at - sequence.len());
            self.pass(&text[..at], out);
            return Some(reached);
        }
        let longest = self.stop_sequences.iter().map(String::len).max().unwrap_or(0);
        let may_start = |&at: &usize| {
            text.get(at..)
                .is_some_and(|end| self.stop_sequences.iter().any(|sequence| sequence.starts_with(end)))
        };
        self.tail = text.split_off(
            (text.len().saturating_sub(longest)..text.len()).find(may_start).unwrap_or(text.len()),
        );
        self.pass(&text, out);
        None
    }

    /// Something other than prose comes next, so no stop sequence is under way.
    pub(super) fn break_off(&mut self, out: &mut Output) {
        let tail = std::mem::take(&mut self.tail);
        self.pass(&tail, out);
    }

    pub(super) fn skip_gap(&mut self) {
        if !self.has_begun {
            self.held.clear();
            self.in_gap = true;
        }
    }

    pub(super) fn hold(&mut self) {
        self.is_held = true;
    }

    /// Writes what is held, unless it is only whitespace, and holds no more.
    pub(super) fn release(&mut self, out: &mut Output) {
        self.is_held = false;
        if self.has_begun {
            out.text(&std::mem::take(&mut self.held));
        }
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.held.len() + self.tail.len()
    }

    fn pass(&mut self, mut text: &str, out: &mut Output) {
        if self.has_begun && !self.is_held {
            return out.text(text);
        }
        if self.in_gap {
            text = text.trim_start_matches(['\n', '\r']);
            self.in_gap = text.is_empty();
        }
        self.held.push_str(text);
        self.has_begun |= !crate::json::trim(text).is_empty();
        if !self.is_held {
            self.release(out);
        }
    }
}
