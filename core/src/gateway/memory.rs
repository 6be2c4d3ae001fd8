//! What a gateway remembers of a client's earlier turns. It is kept in memory only, for each key
//! apart, and is bounded for each key and in all.

use std::sync::Arc;

use super::ledger::RunKey;
use crate::base::PerClientMap;
use crate::config::Settings;
use crate::turn::KeptRecording;

const MAX_ITEM_BYTES_PER_KEY: usize = 32 << 20;
/// What the map spends on an entry, beside its id and its text.
const ENTRY_BYTES: usize = 192;
const MAX_NOTES_PER_KEY: usize = 8192;
const MAX_NOTES: usize = 2 * MAX_NOTES_PER_KEY;
const MAX_FAILED_TURNS: usize = 8;

/// Texts that a later request may need, by an id that the gateway gave out: the Responses items
/// that a client may refer to, and the signatures of calls that a client may drop.
#[derive(Debug)]
pub(super) struct StoredItems(PerClientMap<Arc<str>, Arc<str>>);

impl StoredItems {
    pub(super) fn new(settings: &Settings) -> Self {
        let total = settings.max_held_bytes / 4;
        Self(PerClientMap::new(MAX_ITEM_BYTES_PER_KEY, total))
    }

    pub(super) fn insert(&mut self, owner: &str, id: &str, text: &str) {
        let bytes = ENTRY_BYTES + id.len() + text.len();
        self.0.insert_weighted(owner, id.into(), text.into(), bytes);
    }

    /// An item that requests go on referring to is evicted last.
    pub(super) fn get(&mut self, owner: &str, id: &str) -> Option<Arc<str>> {
        self.0.get(owner, id).cloned()
    }
}

/// Notes that tell a model which of its calls did not run, by the memory key of a call that did. Every later
/// request of the conversation gets the note again, so that its prompt stays the same.
#[derive(Debug)]
pub(super) struct MissedCallNotes(PerClientMap<String, Arc<str>>);

impl Default for MissedCallNotes {
    fn default() -> Self {
        Self(PerClientMap::new(MAX_NOTES_PER_KEY, MAX_NOTES))
    }
}

impl MissedCallNotes {
    /// With no `note`, forgets any that an earlier conversation has left under the same counted ids.
    pub(super) fn set(&mut self, owner: &str, call_keys: &[String], note: Option<&Arc<str>>) {
        for key in call_keys {
            match note {
                Some(note) => self.0.insert(owner, key.clone(), note.clone()),
                None => self.0.remove(owner, key),
            }
        }
    }

    pub(super) fn get(&mut self, owner: &str, call_id: &str) -> Option<Arc<str>> {
        self.0.get(owner, call_id).cloned()
    }
}

/// Recordings of the last few turns that failed, by the turn's id.
#[derive(Debug)]
pub(super) struct FailedTurns(PerClientMap<String, FailedTurn>);

#[derive(Debug)]
struct FailedTurn {
    run: String,
    recording: Arc<KeptRecording>,
}

impl Default for FailedTurns {
    fn default() -> Self {
        Self(PerClientMap::new(MAX_FAILED_TURNS, MAX_FAILED_TURNS))
    }
}

impl FailedTurns {
    pub(super) fn insert(&mut self, run: &RunKey, turn: &str, recording: KeptRecording) {
        let failed = FailedTurn {
            run: run.id.clone(),
            recording: recording.into(),
        };
        self.0.insert(&run.owner, turn.into(), failed);
    }

    /// The ids of the run's turns that have a recording, oldest first.
    pub(super) fn turns_of(&self, run: &RunKey) -> Vec<String> {
        self.0
            .iter()
            .filter(|(owner, _, failed)| *owner == run.owner && failed.run == run.id)
            .map(|(_, turn, _)| turn.clone())
            .collect()
    }

    /// `asker` is the owner whose turns may be read, or `None` for the admin, who may read all.
    pub(super) fn get(&self, turn: &str, asker: Option<&str>) -> Option<Arc<KeptRecording>> {
        let (.., failed) = self
            .0
            .iter()
            .find(|(owner, id, _)| *id == turn && asker.is_none_or(|asker| asker == *owner))?;
        Some(failed.recording.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_items_have_a_bound_over_all_keys_and_one_in_use_is_kept() {
        let pairs = [
            ("UPSTREAM_URL", "http://upstream.test"),
            ("MAX_HELD_BYTES", "4MiB"),
        ];
        let mut items = StoredItems::new(&Settings::from_pairs(&pairs).unwrap());
        let text = "x".repeat(100_000);
        items.insert("0", "in use", &text);
        for id in 0..100 {
            items.insert(&(id % 4).to_string(), &id.to_string(), &text);
            assert!(items.get("0", "in use").is_some());
        }
        assert_eq!(items.0.iter().count(), 10);
        assert!(items.get("1", "in use").is_none());
    }
}
