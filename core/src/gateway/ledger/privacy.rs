//! Decides what a run shows to a caller that has no key and no admin token.
//!
//! Such a caller knows a run's id, which may be easy to guess, and may be any user of the machine.
//! It gets what a progress display needs: the state, the counts, the narration, and what kind of
//! thing happened to which tool. It gets no argument of a call and no result of one.

use super::RunProgress;
use crate::report::EntryKind;

impl RunProgress {
    pub(in crate::gateway) fn hide_private_parts(&mut self) {
        hide_subjects(&mut self.summary.narration);
        hide_cause(&mut self.summary.error);
        for failure in &mut self.failures {
            hide_cause(&mut failure.error);
        }
        self.entries.retain(|it| it.entry.kind != EntryKind::Result);
        for numbered in &mut self.entries {
            let entry = &mut numbered.entry;
            entry.details.clear();
            entry.difference.clear();
            match entry.kind {
                EntryKind::Round | EntryKind::Pause => {}
                EntryKind::Narration => hide_subjects(&mut entry.text),
                EntryKind::Call => end_before(&mut entry.text, " {"),
                _ => hide_cause(&mut entry.text),
            }
        }
    }
}

/// A narration that is made from the calls quotes their arguments, as in `Calling Bash (ls)`.
fn hide_subjects(narration: &mut String) {
    if narration.starts_with("Calling ") {
        end_before(narration, " (");
    }
}

/// A line says what happened, and after a colon why. That part may quote a call or a request.
fn hide_cause(line: &mut String) {
    end_before(line, ": ");
}

fn end_before(text: &mut String, mark: &str) {
    if let Some(at) = text.find(mark) {
        text.truncate(at);
    }
}
