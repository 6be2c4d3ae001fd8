//! Recordings of the last few turns that failed, in memory only.

use std::collections::VecDeque;
use std::sync::Arc;

use super::ledger::RunKey;

const MAX_KEPT: usize = 8;

/// Each with its run and its turn's id, oldest first.
#[derive(Debug, Default)]
pub(super) struct FailedTurns(VecDeque<(RunKey, String, Arc<[u8]>)>);

impl FailedTurns {
    pub(super) fn keep(&mut self, run: &RunKey, turn: &str, recording: Vec<u8>) {
        if self.0.len() == MAX_KEPT {
            self.0.pop_front();
        }
        self.0
            .push_back((run.clone(), turn.into(), recording.into()));
    }

    pub(super) fn turns_of(&self, run: &RunKey) -> Vec<String> {
        self.0
            .iter()
            .filter(|(key, ..)| key == run)
            .map(|(_, turn, _)| turn.clone())
            .collect()
    }

    /// `owner` is `None` for the admin.
    pub(super) fn get(&self, turn: &str, owner: Option<&str>) -> Option<Arc<[u8]>> {
        let found = self
            .0
            .iter()
            .find(|(key, id, _)| id == turn && owner.is_none_or(|owner| key.owner == owner));
        found.map(|(.., recording)| recording.clone())
    }
}
