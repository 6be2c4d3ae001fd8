//! Calls that failed beside others that went out. The client never sees them, so the model would take
//! them for done: it is told in a note, behind the results of the others.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use crate::io::excerpt;
use crate::settings::Settings;
use crate::turn::policy::{missed_call, missed_calls_note};
use crate::{Rejection, Verdict};
use toolgate_parser::internal::defuse;

const MAX_NAMED: usize = 4;
const MAX_LINE_CHARS: usize = 300;
/// Call ids that a gateway remembers a note for. The oldest goes first.
const MAX_REMEMBERED: usize = 8192;
/// An upstream's own id may be of any length.
const MAX_ID_BYTES: usize = 256;

/// The failed calls of one round.
#[derive(Debug, Default)]
pub(in crate::turn) struct MissedCalls {
    lines: Vec<String>,
    /// A soft failure is an example in the prose, unless the round is cut for it.
    last_soft: Option<String>,
}

impl MissedCalls {
    pub(in crate::turn) fn add(&mut self, rejection: &Rejection, settings: &Settings) {
        let Rejection {
            verdict,
            name,
            detail,
            hard,
            ..
        } = rejection;
        if matches!(verdict, Verdict::Duplicate | Verdict::Quotation) {
            return;
        }
        let line = excerpt(
            &missed_call(name, *verdict, detail),
            MAX_LINE_CHARS,
            settings,
        );
        self.last_soft = Some(line);
        if *hard {
            self.count_last();
        }
    }

    /// The last failure was a call that the model meant to make.
    pub(in crate::turn) fn count_last(&mut self) {
        self.lines.extend(
            self.last_soft
                .take()
                .filter(|_| self.lines.len() <= MAX_NAMED),
        );
    }

    /// It quotes the model, so its markers are defused.
    pub(in crate::turn) fn note(&self) -> Option<Arc<str>> {
        let named = self.lines.get(..MAX_NAMED).unwrap_or(&self.lines).join(" ");
        (!named.is_empty())
            .then(|| missed_calls_note(&defuse(&named), self.lines.len() > MAX_NAMED).into())
    }
}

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
