//! The ledger of recent runs, each with its summary and timeline.
//!
//! `record` holds the one rule for how a turn changes its run. `memory` applies it to this process's
//! ledger. With Redis, `mirror` sends the same updates there so that any replica can answer for any
//! run, `backlog` keeps them while Redis is away, and `redis` knows the keys and commands.
//! `privacy` takes out what a caller with no key may not read.
//!
//! It may use `report`, `store` and the gateway's tasks.

mod backlog;
mod memory;
mod mirror;
mod privacy;
mod record;
pub(super) mod redis;

use serde::{Deserialize, Serialize};

pub(super) use self::backlog::{Backlog, CatchUp};
pub(super) use self::memory::RunLedger;
use self::mirror::Mirror;
use self::record::{Failure, RunChange};
pub(super) use self::record::{Filter, Summary};
use super::SaveMode;
use super::state::Shared;
use super::task::job::{Input, TaskScope};
use crate::Time;
use crate::base::Locked;
use crate::report::{Detail, Entry, EntryKind, Piece, RunState, Tally};
use crate::turn::CallProgress;

pub(super) const MAX_RUNS: usize = 1000;
/// The most entries that are kept for one run.
const MAX_ENTRIES: usize = 500;
/// The most bytes for the entries of all runs. It applies to memory and to Redis separately.
const MAX_BYTES: usize = 16 << 20;

/// Runs are kept per key, so two keys may use one id.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct RunKey {
    pub(super) id: String,
    pub(super) owner: String,
}

/// A run with some of its entries, as `/api/run-progress` serves it.
#[derive(Clone, Debug, Serialize)]
pub(super) struct RunProgress {
    #[serde(flatten)]
    pub(super) summary: Summary,
    failures: Vec<Failure>,
    entries: Vec<NumberedEntry>,
    /// The turns that this process has a recording of.
    pub(super) recordings: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
struct NumberedEntry {
    seq: u64,
    #[serde(flatten)]
    entry: StoredEntry,
}

/// An entry as it is kept and served.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct StoredEntry {
    at_ms: u64,
    kind: EntryKind,
    text: String,
    /// The id of its turn, since several turns of a run may be under way together.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    turn: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    details: Vec<Detail>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    difference: Vec<Piece>,
}

impl StoredEntry {
    fn new(entry: Entry, turn: &str) -> Self {
        Self {
            at_ms: entry.at.unix_millis(),
            kind: entry.kind,
            text: entry.text,
            turn: turn.into(),
            details: entry.details,
            difference: entry.difference,
        }
    }

    fn size(&self) -> usize {
        let details = self.details.iter();
        let details: usize = details.map(|it| size_of::<Detail>() + it.text.len()).sum();
        let difference: usize = self.difference.iter().map(Piece::size).sum();
        size_of::<Self>() + self.text.len() + self.turn.len() + details + difference
    }

    /// Drops the longer texts behind the entry, and says how many bytes that frees.
    fn forget_details(&mut self) -> usize {
        let size = self.size();
        self.difference = Vec::new();
        for detail in &mut self.details {
            detail.forget();
        }
        size - self.size()
    }
}

impl RunProgress {
    /// A run with none of its entries.
    pub(super) fn bare(summary: Summary) -> Self {
        Self::new(summary, std::iter::empty(), 0)
    }

    /// `latest` are the run's last entries. Those with a number above `after` are kept.
    fn new(
        summary: Summary,
        latest: impl DoubleEndedIterator<Item = StoredEntry>,
        after: u64,
    ) -> Self {
        let numbers = after.saturating_add(1)..=summary.entry_count;
        let newest_first = numbers.rev().zip(latest.rev());
        let mut entries: Vec<_> = newest_first
            .map(|(seq, entry)| NumberedEntry { seq, entry })
            .collect();
        entries.reverse();
        Self {
            failures: summary.failures.clone(),
            summary,
            entries,
            recordings: Vec::new(),
        }
    }
}

/// Writes one turn to this process's ledger, and to Redis if there is one.
#[derive(Debug)]
pub(super) struct TurnWriter {
    pub(super) run: RunKey,
    pub(super) turn_id: String,
    /// The turn's place among those that this process has seen of its run, counted from one.
    number: u64,
    ledger: Locked<RunLedger>,
    mirror: Option<Mirror>,
    /// What the run was last told of the call that this turn's model is writing.
    writing: Option<CallProgress>,
    /// The time of the last change, until the turn has ended.
    open_since: Option<Time>,
}

impl TurnWriter {
    /// `requested` is the model's name as the client gave it.
    pub(super) fn begin(
        run: RunKey,
        model: &str,
        requested: &str,
        state: &Shared,
        now: Time,
    ) -> Self {
        let turn_id = state.ids.lock().mint("");
        let mirror = match state.settings.save_mode {
            SaveMode::Redis => Some(Mirror::new(run.clone(), &turn_id, now)),
            _ => None,
        };
        let mut writer = Self {
            run,
            turn_id,
            number: 0,
            ledger: state.ledger.clone(),
            mirror,
            writing: None,
            open_since: Some(now),
        };
        writer.apply(RunChange::TurnBegan { model, requested }, now);
        writer
    }

    pub(super) fn add(&mut self, entries: impl Iterator<Item = Entry>, now: Time) {
        let entries: Vec<_> = entries
            .map(|entry| StoredEntry::new(entry, &self.turn_id))
            .collect();
        if !entries.is_empty() {
            self.apply(RunChange::Entries(&entries), now);
        }
    }

    /// Shows in the run which call the model is writing, if any.
    pub(super) fn show_call(&mut self, call: &Option<CallProgress>, now: Time) {
        if self.writing != *call {
            self.writing.clone_from(call);
            self.apply(RunChange::Writing(call.as_ref()), now);
        }
    }

    pub(super) fn end(&mut self, tally: &Tally, now: Time) {
        if tally.state.is_failure() {
            let failure = Failure {
                at_ms: now.unix_millis(),
                turn: self.turn_id.clone(),
                number: self.number,
                error: tally.error.clone(),
            };
            self.apply(RunChange::TurnFailed(&failure), now);
        }
        self.apply(RunChange::TurnEnded(tally), now);
        self.open_since = None;
    }

    /// Adds commands to the next write to Redis.
    pub(super) fn send_along(&mut self, commands: redis::Commands) {
        if let Some(mirror) = &mut self.mirror {
            mirror.send_along(commands);
        }
    }

    /// Takes Redis's reply, if that is what `input` is, and sends what waits.
    pub(super) fn advance(&mut self, input: Input<'_>, cx: &mut TaskScope) {
        if let Some(mirror) = &mut self.mirror {
            mirror.advance(input, cx);
        }
    }

    /// When [`advance`](Self::advance) is next due. `None` if nothing is left to write to Redis.
    pub(super) fn deadline(&self) -> Option<Time> {
        self.mirror.as_ref()?.deadline()
    }

    fn apply(&mut self, change: RunChange<'_>, now: Time) {
        let mut ledger = self.ledger.lock();
        let updates = ledger.apply(&self.run, change, now);
        if let RunChange::TurnBegan { .. } = change {
            self.number = ledger.turns_of(&self.run);
        }
        drop(ledger);
        if let Some(mirror) = &mut self.mirror {
            mirror.queue(change, &updates);
        }
        self.open_since = Some(now);
    }
}

/// If the host drops a task before its turn ends, this marks the turn as failed, so that its run is
/// not shown as running. In Redis, the lease expires.
impl Drop for TurnWriter {
    fn drop(&mut self) {
        if let Some(last_change) = self.open_since {
            let mut tally = Tally::default();
            tally.state = RunState::Failed;
            self.end(&tally, last_change);
        }
    }
}
