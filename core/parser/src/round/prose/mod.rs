//! The answer's prose on its way out. It ends the prose at a stop sequence, removes the joiners of
//! defused markers, and holds leading whitespace and, in strict prose, everything.
//!
//! It uses `stops`, the event queue and the `text` module's `Restorer`.

mod stops;

use self::stops::Stops;
use super::output::EventQueue;
use crate::ParserOptions;
use crate::text::Restorer;

#[derive(Clone, Debug)]
pub(super) struct Prose {
    stops: Stops,
    writer: Writer,
}

/// Takes the prose that is known to stand before any stop sequence.
#[derive(Clone, Debug, Default)]
struct Writer {
    restorer: Option<Restorer>,
    /// Something other than whitespace has been written.
    has_begun: bool,
    held: String,
    /// Strict prose: all of it waits for the round's end.
    is_held: bool,
    /// Whitespace next is only the gap after a reasoning block.
    in_gap: bool,
}

impl Prose {
    pub(super) fn new(is_held: bool, options: &ParserOptions) -> Self {
        Self {
            stops: Stops::new(&options.stop_sequences),
            writer: Writer {
                is_held,
                restorer: Restorer::new(&options.request),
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
        if self.writer.is_flowing() && self.stops.is_empty() && self.writer.restorer.is_none() {
            out.text(text);
            return None;
        }
        self.write_slowly(text, out)
    }

    fn write_slowly(&mut self, text: &str, out: &mut EventQueue) -> Option<(String, usize)> {
        let scanned = self.stops.scan(text);
        for text in scanned.clear {
            self.writer.pass(text, false, out);
        }
        scanned.reached
    }

    /// Called before something other than prose. It writes the text that was held as the possible
    /// start of a stop sequence.
    pub(super) fn break_off(&mut self, out: &mut EventQueue) {
        self.writer.pass(self.stops.break_off(), true, out);
    }

    /// Drops the line breaks that a template puts between the reasoning and the answer.
    pub(super) fn skip_gap(&mut self, out: &mut EventQueue) {
        if !self.writer.has_begun {
            out.coming_text.skip(self.writer.held.len());
            self.writer.held.clear();
            self.writer.in_gap = true;
        }
    }

    /// What was written was reasoning, so the answer has not begun. If some of it has gone out as
    /// text, the line breaks remain to separate it from the answer.
    pub(super) fn restart(&mut self, out: &mut EventQueue) {
        self.break_off(out);
        out.restart_answer();
        self.skip_gap(out);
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

    /// Writes what is held even if it is only whitespace.
    pub(super) fn release_blank(&mut self, out: &mut EventQueue) {
        if !self.writer.has_begun && !self.writer.is_held {
            out.text(&std::mem::take(&mut self.writer.held));
        }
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
        let for_stops = if self.stops.is_empty() {
            0
        } else {
            self.stops.held().len()
        };
        self.writer.held.len() + for_stops
    }

    pub(super) fn held_bytes(&self) -> usize {
        let restoring = self.writer.restorer.as_ref();
        self.held_text() + self.stops.held_bytes() + restoring.map_or(0, Restorer::held_bytes)
    }
}

impl Writer {
    #[inline(always)]
    fn is_flowing(&self) -> bool {
        self.has_begun && !self.is_held
    }

    /// `is_last` says that something other than prose comes next.
    fn pass(&mut self, text: &str, is_last: bool, out: &mut EventQueue) {
        let restored = match &mut self.restorer {
            Some(restorer) => restorer.push(text, is_last),
            None => text.into(),
        };
        let mut text = &*restored;
        if self.is_flowing() {
            return out.text(text);
        }
        if self.in_gap {
            let after_gap = text.trim_start_matches(['\n', '\r']);
            out.coming_text.skip(text.len() - after_gap.len());
            text = after_gap;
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
