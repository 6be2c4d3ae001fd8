//! The answer's prose on its way out: what is held, what is dropped, and where a stop sequence ends it.

use super::output::EventQueue;
use super::stops::Stops;

#[derive(Debug)]
pub(super) struct Prose {
    stops: Stops,
    writer: Writer,
}

/// Takes the prose that is clear of stop sequences.
#[derive(Debug, Default)]
struct Writer {
    /// Something other than whitespace has been written.
    has_begun: bool,
    held: String,
    /// Strict prose: all of it waits for the round's end.
    is_held: bool,
    /// Whitespace next is only the gap after a reasoning block.
    in_gap: bool,
}

impl Prose {
    pub(super) fn new(is_held: bool, stop_sequences: &[String]) -> Self {
        Self {
            stops: Stops::new(stop_sequences),
            writer: Writer {
                is_held,
                ..Writer::default()
            },
        }
    }

    #[inline]
    pub(super) fn has_begun(&self) -> bool {
        self.writer.has_begun
    }

    /// Gives the stop sequence that `text` completes, if any, and how many bytes lie beyond it.
    #[inline(always)]
    pub(super) fn write(&mut self, text: &str, out: &mut EventQueue) -> Option<(String, usize)> {
        if self.writer.is_flowing() && self.stops.is_empty() {
            out.text(text);
            return None;
        }
        self.write_with_care(text, out)
    }

    fn write_with_care(&mut self, text: &str, out: &mut EventQueue) -> Option<(String, usize)> {
        let scanned = self.stops.scan(text);
        scanned
            .clear
            .into_iter()
            .for_each(|text| self.writer.pass(text, out));
        scanned.reached
    }

    /// Something other than prose comes next, so no stop sequence is under way.
    pub(super) fn break_off(&mut self, out: &mut EventQueue) {
        self.writer.pass(self.stops.break_off(), out);
    }

    pub(super) fn skip_gap(&mut self) {
        if !self.writer.has_begun {
            self.writer.held.clear();
            self.writer.in_gap = true;
        }
    }

    /// What was written was reasoning, so the answer has not begun. The gap stays if it parts two texts.
    pub(super) fn restart(&mut self, out: &mut EventQueue) {
        self.break_off(out);
        out.restart_answer();
        self.skip_gap();
        self.writer.has_begun = false;
    }

    pub(super) fn hold(&mut self) {
        self.writer.is_held = true;
    }

    /// Writes what is held, unless it is only whitespace, and holds no more.
    pub(super) fn release(&mut self, out: &mut EventQueue) {
        self.writer.is_held = false;
        self.writer.flush(out);
    }

    /// The prose so far, whether it went out or is held.
    pub(super) fn so_far<'a>(&'a self, out: &'a EventQueue) -> &'a str {
        if self.writer.held.trim().is_empty() {
            out.answer()
        } else {
            &self.writer.held
        }
    }

    /// How much of the model's text is held back.
    #[inline]
    pub(super) fn held_text(&self) -> usize {
        self.writer.held.len() + self.stops.held().len()
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.held_text() + self.stops.held_bytes()
    }
}

impl Writer {
    #[inline(always)]
    fn is_flowing(&self) -> bool {
        self.has_begun && !self.is_held
    }

    fn pass(&mut self, mut text: &str, out: &mut EventQueue) {
        if self.is_flowing() {
            return out.text(text);
        }
        if self.in_gap {
            text = text.trim_start_matches(['\n', '\r']);
            self.in_gap = text.is_empty();
        }
        self.held.push_str(text);
        self.has_begun |= !crate::json::trim(text).is_empty();
        self.flush(out);
    }

    fn flush(&mut self, out: &mut EventQueue) {
        if self.is_flowing() {
            out.text(&std::mem::take(&mut self.held));
        }
    }
}
