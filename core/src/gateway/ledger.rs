//! The recent runs of this process, each with its timeline.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

use super::summary::{Filter, Summary, TurnEnd};
use crate::Time;
use crate::report::{Detail, Entry, EntryKind, Outcome, RunState};

pub(super) const MAX_RUNS: usize = 1000;
pub(super) const MAX_ENTRIES: usize = 500;
pub(super) const MAX_BYTES: usize = 16 << 20;
pub(super) const MAX_LISTED: usize = 100;

/// Runs are kept per key, so two keys may use one id.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct RunKey {
    pub(super) id: String,
    pub(super) owner: String,
}

#[derive(Clone, Debug, Serialize)]
pub(super) struct RunProgress {
    #[serde(flatten)]
    pub(super) summary: Summary,
    entries: Vec<Numbered>,
    /// The turns that this process has a recording of.
    pub(super) recordings: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
struct Numbered {
    seq: u64,
    #[serde(flatten)]
    line: LedgerLine,
}

/// An entry as it is kept and served.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct LedgerLine {
    at_ms: u64,
    pub(super) kind: EntryKind,
    pub(super) text: String,
    /// The id of its turn, since a run's turns may be under way together.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    turn: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    details: Vec<Detail>,
}

impl LedgerLine {
    pub(super) fn new(
        Entry {
            at,
            kind,
            text,
            details,
        }: Entry,
        turn: &str,
    ) -> Self {
        Self {
            at_ms: at.unix_millis(),
            kind,
            text,
            turn: turn.into(),
            details,
        }
    }

    fn size(&self) -> usize {
        let details = self
            .details
            .iter()
            .map(|detail| size_of::<Detail>() + detail.text.len());
        size_of::<Self>() + self.text.len() + self.turn.len() + details.sum::<usize>()
    }
}

impl RunProgress {
    /// `lines` are the last of the `total` that the run has had.
    pub(super) fn new(
        summary: Summary,
        lines: impl DoubleEndedIterator<Item = LedgerLine>,
        total: u64,
        after: u64,
    ) -> Self {
        let newest_first = (after.saturating_add(1)..=total).rev().zip(lines.rev());
        let mut entries: Vec<_> = newest_first
            .map(|(seq, line)| Numbered { seq, line })
            .collect();
        entries.reverse();
        Self {
            summary,
            entries,
            recordings: Vec::new(),
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct RunLedger {
    runs: BTreeMap<RunKey, LedgerRun>,
    /// Every run, by its last change.
    order: BTreeMap<u64, RunKey>,
    changes: u64,
    bytes: usize,
}

#[derive(Debug)]
struct LedgerRun {
    summary: Summary,
    live_turns: usize,
    lines: VecDeque<LedgerLine>,
    total_lines: u64,
    change: u64,
}

impl RunLedger {
    pub(super) fn begin_turn(&mut self, key: &RunKey, model: &str, now: Time) {
        let run = self
            .runs
            .entry(key.clone())
            .or_insert_with(|| LedgerRun::new(key.clone(), now));
        run.live_turns += 1;
        run.summary.turns += 1;
        run.summary.stand_at(RunState::Running, Outcome::Running);
        run.summary.model = model.into();
        self.touch(key, now);
    }

    pub(super) fn add(&mut self, key: &RunKey, lines: &[LedgerLine], now: Time) {
        let Some(run) = self.runs.get_mut(key) else {
            return;
        };
        for line in lines {
            match line.kind {
                EntryKind::Call => run.summary.calls += 1,
                EntryKind::Narration => run.summary.narration.clone_from(&line.text),
                _ => {}
            }
            run.total_lines += 1;
            run.lines.push_back(line.clone());
            self.bytes += line.size();
            if run.lines.len() > MAX_ENTRIES {
                self.bytes -= run.lines.pop_front().map_or(0, |line| line.size());
            }
        }
        self.touch(key, now);
    }

    pub(super) fn end_turn(&mut self, key: &RunKey, end: &TurnEnd, now: Time) {
        let Some(run) = self.runs.get_mut(key) else {
            return;
        };
        run.live_turns = run.live_turns.saturating_sub(1);
        run.summary.count(end);
        if run.live_turns == 0 {
            run.summary.stand_at(end.state, end.outcome);
        }
        self.touch(key, now);
    }

    pub(super) fn progress(&self, key: &RunKey, after: u64) -> Option<RunProgress> {
        let run = self.runs.get(key)?;
        Some(RunProgress::new(
            run.summary.clone(),
            run.lines.iter().cloned(),
            run.total_lines,
            after,
        ))
    }

    /// The `most` latest runs of one owner or of all that `filter` admits, and how many there are in all.
    pub(super) fn recent(
        &self,
        owner: Option<&str>,
        filter: &Filter,
        most: usize,
    ) -> (Vec<Summary>, usize) {
        let keys = self
            .order
            .values()
            .rev()
            .filter(|key| owner.is_none_or(|owner| key.owner == owner));
        let mut runs = keys
            .filter_map(|key| Some(&self.runs.get(key)?.summary))
            .filter(|run| filter.admits(run));
        let latest: Vec<_> = runs.by_ref().take(most).cloned().collect();
        let total = latest.len() + runs.count();
        (latest, total)
    }

    fn touch(&mut self, key: &RunKey, now: Time) {
        let Some(run) = self.runs.get_mut(key) else {
            return;
        };
        let key = self
            .order
            .remove(&run.change)
            .unwrap_or_else(|| key.clone());
        self.changes += 1;
        run.change = self.changes;
        run.summary.updated_ms = run.summary.updated_ms.max(now.unix_millis());
        self.order.insert(self.changes, key);
        self.make_room();
    }

    /// Details go first, so that they never cost a run its place. Then the runs that have been idle longest are
    /// forgotten. A running one loses only its entries.
    fn make_room(&mut self) {
        if self.bytes > MAX_BYTES {
            self.trim_details();
        }
        while self.runs.len() > MAX_RUNS || self.bytes > MAX_BYTES {
            let is_idle =
                |key: &&RunKey| self.runs.get(*key).is_some_and(|run| run.live_turns == 0);
            let idle = self.order.values().find(is_idle);
            let Some(run) = idle.and_then(|key| self.runs.remove(key)) else {
                break;
            };
            self.order.remove(&run.change);
            self.bytes -= run.lines.iter().map(LedgerLine::size).sum::<usize>();
        }
        for key in self.order.values() {
            if self.bytes <= MAX_BYTES {
                break;
            }
            let lines = self
                .runs
                .get_mut(key)
                .map(|run| std::mem::take(&mut run.lines));
            self.bytes -= lines.iter().flatten().map(LedgerLine::size).sum::<usize>();
        }
    }

    /// From the runs that have been idle longest, until there is room to spare.
    fn trim_details(&mut self) {
        for key in self.order.values() {
            let lines = self
                .runs
                .get_mut(key)
                .into_iter()
                .flat_map(|run| &mut run.lines);
            for detail in lines.flat_map(|line| &mut line.details) {
                if self.bytes <= MAX_BYTES / 4 * 3 {
                    return;
                }
                self.bytes -= detail.forget();
            }
        }
    }
}

impl LedgerRun {
    fn new(key: RunKey, now: Time) -> Self {
        let summary = Summary::new(key, now.unix_millis());
        Self {
            summary,
            live_turns: 0,
            lines: VecDeque::new(),
            total_lines: 0,
            change: 0,
        }
    }
}
