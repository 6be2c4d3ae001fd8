//! Keeps the recordings of the last few turns that failed, for each key apart.

use std::sync::Arc;

use crate::base::PerClientMap;
use crate::gateway::ledger::RunKey;
use crate::turn::KeptRecording;

const MAX_FAILED_TURNS: usize = 8;

/// Recordings of the last few turns that failed, by the turn's id.
#[derive(Debug)]
pub(in crate::gateway) struct FailedTurns(PerClientMap<String, FailedTurn>);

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
    pub(in crate::gateway) fn insert(
        &mut self,
        run: &RunKey,
        turn: &str,
        recording: KeptRecording,
    ) {
        let failed = FailedTurn {
            run: run.id.clone(),
            recording: recording.into(),
        };
        self.0.insert(&run.owner, turn.into(), failed);
    }

    /// The ids of the run's turns that have a recording, oldest first.
    pub(in crate::gateway) fn turns_of(&self, run: &RunKey) -> Vec<String> {
        self.0
            .iter()
            .filter(|(owner, _, failed)| *owner == run.owner && failed.run == run.id)
            .map(|(_, turn, _)| turn.clone())
            .collect()
    }

    /// `asker` is the owner whose turns may be read, or `None` for the admin, who may read all.
    pub(in crate::gateway) fn get(
        &self,
        turn: &str,
        asker: Option<&str>,
    ) -> Option<Arc<KeptRecording>> {
        let (.., failed) = self
            .0
            .iter()
            .find(|(owner, id, _)| *id == turn && asker.is_none_or(|asker| asker == *owner))?;
        Some(failed.recording.clone())
    }
}
