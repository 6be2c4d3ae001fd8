//! Calls that did not run, beside others that went out. The client never sees them, so the model
//! would take them for done. It is told in a note, behind the results of the others.

use std::sync::Arc;

use toolgate_parser::escape_markers;
use toolgate_parser::hints;

use crate::config::Settings;
use crate::io::excerpt;
use crate::turn::LeftOut;
use crate::{Rejection, Verdict};

const MAX_NAMED: usize = 8;
const MAX_LINE_CHARS: usize = 300;
const MAX_ARGUMENTS_CHARS: usize = 120;

/// The calls of one round that did not run.
#[derive(Debug, Default)]
pub(in crate::turn) struct MissedCalls {
    /// A sentence for each of the first.
    lines: Vec<String>,
    has_more: bool,
    /// The sentence for the last block that failed after prose. That block is only an example,
    /// unless the round is cut because of it.
    last_example: Option<String>,
}

impl MissedCalls {
    pub(super) fn add_rejection(&mut self, rejection: &Rejection, settings: &Settings) {
        if matches!(rejection.verdict, Verdict::Duplicate | Verdict::Quotation) {
            return;
        }
        let line = hints::failed_call(&rejection.name, rejection.verdict, &rejection.detail);
        self.last_example = Some(excerpt(&line, MAX_LINE_CHARS, settings));
        if rejection.hard {
            self.count_last_example();
        }
    }

    /// The last block that failed was a call that the model meant to make.
    pub(super) fn count_last_example(&mut self) {
        if let Some(line) = self.last_example.take() {
            self.push(line);
        }
    }

    pub(super) fn add_left_out(&mut self, calls: &[LeftOut], has_more: bool, settings: &Settings) {
        self.has_more |= has_more;
        for LeftOut {
            name,
            arguments,
            reason,
        } in calls
        {
            let arguments = excerpt(arguments, MAX_ARGUMENTS_CHARS, settings);
            let line = hints::left_out_call(name, &arguments, reason);
            self.push(excerpt(&line, MAX_LINE_CHARS, settings));
        }
    }

    /// The note quotes the model, so any markers in it are escaped.
    pub(in crate::turn) fn note(&self) -> Option<Arc<str>> {
        if self.lines.is_empty() && !self.has_more {
            return None;
        }
        Some(hints::missed_calls(&escape_markers(&self.lines.join(" ")), self.has_more).into())
    }

    fn push(&mut self, line: String) {
        if self.lines.len() == MAX_NAMED {
            self.has_more = true;
        } else if !self.lines.contains(&line) {
            self.lines.push(line);
        }
    }
}
use std::collections::{BTreeMap, VecDeque};
const MAX_REMEMBERED: usize = 8192;
const MAX_ID_BYTES: usize = 256;
/// The notes that a gateway owes or has given, by the key's owner and the id of a delivered call.
#[derive(Debug, Default)]
pub(crate) struct Notebook {
    notes: BTreeMap<String, BTreeMap<String, Arc<str>>>,
    order: VecDeque<(String, String)>,
}

impl Notebook {
    pub(crate) fn keep(&mut self, owner: &str, call_ids: &[String], note: &Arc<str>) {
        for id in call_ids.iter().filter(|id| id.len() <= MAX_ID_BYTES) {
            if self
                .notes
                .entry(owner.into())
                .or_default()
                .insert(id.clone(), note.clone())
                .is_none()
            {
                self.order.push_back((owner.into(), id.clone()));
            }
        }
        for (owner, id) in self
            .order
            .drain(..self.order.len().saturating_sub(MAX_REMEMBERED))
        {
            self.notes.entry(owner).or_default().remove(&id);
        }
    }

    pub(crate) fn get(&self, owner: &str, call_id: &str) -> Option<Arc<str>> {
        self.notes.get(owner)?.get(call_id).cloned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_notes_are_forgotten() {
        let ids: Vec<String> = (0..=MAX_REMEMBERED).map(|id| id.to_string()).collect();
        let mut notebook = Notebook::default();
        notebook.keep("a", &ids, &"note".into());
        assert_eq!(
            (notebook.get("a", "0"), notebook.get("a", "1")),
            (None, Some("note".into()))
        );
        assert_eq!(notebook.notes["a"].len(), MAX_REMEMBERED);
    }
}
