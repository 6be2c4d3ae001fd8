//! The ledger in this process's memory: the recent runs and their entries.

use std::collections::VecDeque;

use super::record::{RunChange, RunRecord, Update};
use super::{Filter, MAX_BYTES, MAX_ENTRIES, MAX_RUNS, RunKey, RunProgress, StoredEntry, Summary};
use crate::Time;
use crate::base::BoundedMap;

#[derive(Debug)]
pub(in crate::gateway) struct RunLedger {
    /// In the order of their last change. [`make_room`](Self::make_room) evicts and not the map
    /// itself, because a run that is under way must remain.
    runs: BoundedMap<RunKey, Run>,
    /// The size of all entries.
    bytes: usize,
}

#[derive(Debug, Default)]
struct Run {
    record: RunRecord,
    live_turns: usize,
    entries: VecDeque<StoredEntry>,
}

impl Default for RunLedger {
    fn default() -> Self {
        Self {
            runs: BoundedMap::new(usize::MAX),
            bytes: 0,
        }
    }
}

impl RunLedger {
    /// Returns the updates that the run has taken, for Redis to take too.
    pub(super) fn apply(&mut self, key: &RunKey, change: RunChange<'_>, now: Time) -> Vec<Update> {
        if self.runs.peek(key).is_none() {
            let mut run = Run::default();
            run.record.started_ms = now.unix_millis();
            self.runs.insert(key.clone(), run);
        }
        let Some(run) = self.runs.get(key) else {
            return Vec::new();
        };
        match change {
            RunChange::TurnBegan { .. } => run.live_turns += 1,
            RunChange::Writing(_) | RunChange::TurnFailed(_) => {}
            RunChange::TurnEnded(_) => run.live_turns = run.live_turns.saturating_sub(1),
            RunChange::Entries(entries) => {
                self.bytes += total_size(entries);
                run.entries.extend(entries.iter().cloned());
                let excess = run.entries.len().saturating_sub(MAX_ENTRIES);
                self.bytes -= total_size(run.entries.range(..excess));
                run.entries.drain(..excess);
            }
        }
        run.record.updated_ms = run.record.updated_ms.max(now.unix_millis());
        let mut updates = change.updates();
        updates.retain(|update| run.record.apply(update));
        self.make_room();
        updates
    }

    pub(super) fn turns_of(&self, key: &RunKey) -> u64 {
        self.runs.peek(key).map_or(0, |run| run.record.turns())
    }

    /// The run and the id of the turn that failed last.
    pub(in crate::gateway) fn latest_failure(&self) -> Option<(&RunKey, &str)> {
        let runs = self.runs.iter();
        let failures = runs.filter_map(|(key, run)| Some((key, run.record.failures.last()?)));
        let (key, failure) = failures.max_by_key(|(_, failure)| failure.at_ms)?;
        Some((key, &failure.turn))
    }

    pub(in crate::gateway) fn progress(&self, key: &RunKey, after: u64) -> Option<RunProgress> {
        let run = self.runs.peek(key)?;
        let summary = run.summary(key, &Filter::default());
        Some(RunProgress::new(
            summary,
            run.entries.iter().cloned(),
            after,
        ))
    }

    /// The `most` latest runs that match `filter`, and how many match in all. With an `owner`, only
    /// that key's runs count.
    pub(in crate::gateway) fn matching(
        &self,
        owner: Option<&str>,
        filter: &Filter,
        most: usize,
    ) -> (Vec<Summary>, usize) {
        let mut runs = self
            .latest_first(owner)
            .filter(|(key, run)| run.record.matches(key, run.live_turns > 0, filter));
        let latest = runs.by_ref().take(most);
        let latest: Vec<_> = latest.map(|(key, run)| run.summary(key, filter)).collect();
        let total = latest.len() + runs.count();
        (latest, total)
    }

    /// Every run of one owner or of all, each marked with whether it matches `filter`.
    pub(in crate::gateway) fn all(&self, owner: Option<&str>, filter: &Filter) -> Vec<Summary> {
        let runs = self.latest_first(owner);
        runs.map(|(key, run)| run.summary(key, filter)).collect()
    }

    fn latest_first(&self, owner: Option<&str>) -> impl Iterator<Item = (&RunKey, &Run)> {
        let runs = self.runs.iter().rev();
        runs.filter(move |(key, _)| owner.is_none_or(|owner| key.owner == owner))
    }

    /// Details go first, so that they never cost a run its place. Then the runs that have been idle
    /// longest are forgotten. A run that is under way loses only its entries.
    fn make_room(&mut self) {
        if self.bytes > MAX_BYTES {
            self.trim_details();
        }
        while self.runs.len() > MAX_RUNS || self.bytes > MAX_BYTES {
            let idle = self.runs.iter().find(|(_, run)| run.live_turns == 0);
            let Some(key) = idle.map(|(key, _)| key.clone()) else {
                break;
            };
            if let Some(run) = self.runs.remove(&key) {
                self.bytes -= total_size(&run.entries);
            }
        }
        if self.bytes <= MAX_BYTES {
            return;
        }
        for run in self.runs.values_mut() {
            if self.bytes > MAX_BYTES {
                self.bytes -= total_size(&std::mem::take(&mut run.entries));
            }
        }
    }

    /// Starts with the runs that have been idle longest, and goes on until there is room to spare.
    fn trim_details(&mut self) {
        for entry in self.runs.values_mut().flat_map(|run| &mut run.entries) {
            if self.bytes <= MAX_BYTES / 4 * 3 {
                return;
            }
            self.bytes -= entry.forget_details();
        }
    }
}

impl Run {
    fn summary(&self, key: &RunKey, filter: &Filter) -> Summary {
        self.record.summary(key, self.live_turns > 0, filter)
    }
}

fn total_size<'a>(entries: impl IntoIterator<Item = &'a StoredEntry>) -> usize {
    entries.into_iter().map(StoredEntry::size).sum()
}
