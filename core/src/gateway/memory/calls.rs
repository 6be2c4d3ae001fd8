//! Remembers the calls that a turn has delivered, and finds them again in a later request's history.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use toolgate_parser::json::walk;

use super::lookup::Lookup;
use super::{Change, Kind, Name, Record};
use crate::conversation::call_id::HistoryDigest;
use crate::conversation::{Message, Role};

/// The text of a [`Kind::Call`] record. All the calls of a turn have the same.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct CallRecord {
    pub(super) run: String,
    /// The id of the turn. It is also that of the item that holds the signature.
    pub(super) turn: String,
    /// Tells the model which of its calls did not run. Every later request of the conversation gets
    /// the note again, so that its prompt stays the same.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) note: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_signed: bool,
}

pub(super) fn has_note(record: &str) -> bool {
    walk::get(record, "note").is_some()
}

impl CallRecord {
    /// The records for the calls with these memory keys, which follow the history that `said` stands for.
    pub(super) fn put(&self, owner: &str, keys: &[String], said: HistoryDigest) -> Vec<Change> {
        let text: Arc<str> = serde_json::to_string(self).unwrap_or_default().into();
        let ids = keys.iter().flat_map(|key| said.record_ids(key));
        ids.map(|id| Change::Put(Record::new(Name::new(owner, Kind::Call, &id), text.clone())))
            .collect()
    }
}

/// What is remembered of the calls in one history.
#[derive(Debug, Default)]
pub(super) struct PastCalls {
    /// The run whose calls the request answers.
    pub(super) run: Option<String>,
    /// By memory key. The calls of one turn share one `Arc`, by which `add_notes` knows them.
    pub(super) notes: BTreeMap<String, Arc<str>>,
    pub(super) signatures: BTreeMap<String, Arc<str>>,
    /// The records that the prompt depends on.
    pub(super) used: Vec<Record>,
    /// Of the user's own words, which tell one task from another.
    pub(super) said: HistoryDigest,
}

impl PastCalls {
    pub(super) fn read(messages: &[Message], lookup: &mut Lookup) -> Self {
        let mut past = Self::default();
        let mut notes_by_turn = BTreeMap::new();
        let answered = answered_calls(messages);
        for (at, message) in messages.iter().enumerate() {
            if message.role == Role::User {
                past.said.add(&message.content);
            }
            for call in message.calls() {
                let key = call.memory_key();
                let is_answered = answered.contains(&at);
                let ids = past.said.record_ids(&key);
                let Some(record) = find(&ids, is_answered, lookup) else {
                    continue;
                };
                let Ok(known) = serde_json::from_str::<CallRecord>(&record.text) else {
                    continue;
                };
                // A record under a less sure id may be another task's, whose run must not be given out.
                if is_answered && ids.first() == Some(&record.name.id) {
                    past.run = Some(known.run);
                }
                if known.is_signed || known.note.is_some() {
                    past.used.push(record);
                }
                if known.is_signed
                    && let Some(signature) = lookup.get(Kind::Item, &known.turn)
                {
                    let text = signature.text.clone();
                    past.signatures.insert(key.to_string(), text);
                    past.used.push(signature);
                }
                if let Some(note) = known.note {
                    let note: &Arc<str> = notes_by_turn.entry(known.turn).or_insert(note.into());
                    past.notes.insert(key.to_string(), note.clone());
                }
            }
        }
        past
    }
}

/// A task that is run again can give its calls the same ids. So this process's record of a call that
/// has only just been answered may be from an earlier run.
fn find(ids: &[String], is_just_answered: bool, lookup: &mut Lookup) -> Option<Record> {
    ids.iter().find_map(|id| {
        if is_just_answered {
            lookup.latest(Name::new(&lookup.owner, Kind::Call, id))
        } else {
            lookup.get(Kind::Call, id)
        }
    })
}

/// The assistant messages whose calls the request brings the results of.
fn answered_calls(messages: &[Message]) -> std::ops::Range<usize> {
    // The position after the last message before `end` that is, or is not, the assistant's.
    let after_last = |end: usize, is_assistant: bool| {
        let mut before = messages.iter().take(end);
        let last = before.rposition(|it| (it.role == Role::Assistant) == is_assistant);
        last.map_or(0, |at| at + 1)
    };
    // The client may have begun the answer itself.
    let request_end = after_last(messages.len(), false);
    let calls_end = after_last(request_end, true);
    let mut later = messages.iter().skip(calls_end);
    if later.all(|message| message.results().next().is_none()) {
        return 0..0;
    }
    after_last(calls_end, false)..calls_end
}
