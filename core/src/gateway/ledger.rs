//! The recent runs of this process, each with its timeline.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

use crate::Time;
use crate::exchange::{Entry, EntryKind, RunState};

pub(super) const MAX_RUNS: usize = 1000;
pub(super) const MAX_ENTRIES: usize = 500;
const MAX_BYTES: usize = 16 << 20;
pub(super) const MAX_LISTED: usize = 100;

/// Runs are kept per key, so two keys may use one id.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct RunKey {
    pub(super) id: String,
    pub(super) owner: String,
}

#[derive(Clone, Debug, Serialize)]
pub(super) struct Summary {
    #[serde(flatten)]
    pub(super) key: RunKey,
    pub(super) state: RunState,
    pub(super) model: String,
    /// The latest.
    pub(super) narration: String,
    pub(super) turns: u64,
    pub(super) calls: u64,
    pub(super) started_ms: u64,
    pub(super) updated_ms: u64,
}

#[derive(Clone, Debug, Serialize)]
pub(super) struct RunProgress {
    #[serde(flatten)]
    pub(super) summary: Summary,
    entries: Vec<Numbered>,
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
}

impl From<Entry> for LedgerLine {
    fn from(Entry { at, kind, text }: Entry) -> Self {
        Self { at_ms: at.unix_millis(), kind, text }
    }
}

impl LedgerLine {
    fn size(&self) -> usize {
        size_of::<Self>() + self.text.len()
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
        let mut entries: Vec<_> = newest_first.map(|(seq, line)| Numbered { seq, line }).collect();
        entries.reverse();
        Self { summary, entries }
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
        let run = self.runs.entry(key.clone()).or_insert_with(|| LedgerRun::new(key.clone(), now));
        run.live_turns += 1;
        run.summary.turns += 1;
        run.summary.state = RunState::Running;
        run.summary.model = model.into();
        self.touch(key, now);
    }

    pub(super) fn add(&mut self, key: &RunKey, lines: &[LedgerLine], now: Time) {
        let Some(run) = self.runs.get_mut(key) else { return };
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

    pub(super) fn end_turn(&mut self, key: &RunKey, state: RunState, now: Time) {
        let Some(run) = self.runs.get_mut(key) else { return };
        run.live_turns = run.live_turns.saturating_sub(1);
        if run.live_turns == 0 {
            run.summary.state = state;
        }
        self.touch(key, now);
    }

    pub(super) fn progress(&self, key: &RunKey, after: u64) -> Option<RunProgress> {
        let run = self.runs.get(key)?;
        Some(RunProgress::new(run.summary.clone(), run.lines.iter().cloned(), run.total_lines, after))
    }

    /// The latest runs of one owner or of all, newest first.
    pub(super) fn recent(&self, owner: Option<&str>) -> Vec<Summary> {
        let keys = self.order.values().rev().filter(|key| owner.is_none_or(|owner| key.owner == owner));
        keys.filter_map(|key| Some(self.runs.get(key)?.summary.clone())).take(MAX_LISTED).collect()
    }

    fn touch(&mut self, key: &RunKey, now: Time) {
        let Some(run) = self.runs.get_mut(key) else { return };
        let key = self.order.remove(&run.change).unwrap_or_else(|| key.clone());
        self.changes += 1;
        run.change = self.changes;
        run.summary.updated_ms = run.summary.updated_ms.max(now.unix_millis());
        self.order.insert(self.changes, key);
        self.make_room();
    }

    /// Forgets the runs that have been idle longest. A running one loses only its entries.
    fn make_room(&mut self) {
        while self.runs.len() > MAX_RUNS || self.bytes > MAX_BYTES {
            let is_idle = |key: &&RunKey| self.runs.get(*key).is_some_and(|run| run.live_turns == 0);
            let idle = self.order.values().find(is_idle);
            let Some(run) = idle.and_then(|key| self.runs.remove(key)) else { break };
            self.order.remove(&run.change);
            self.bytes -= run.lines.iter().map(LedgerLine::size).sum::<usize>();
        }
        for key in self.order.values() {
            if self.bytes <= MAX_BYTES {
                break;
            }
            let lines = self.runs.get_mut(key).map(|run| std::mem::take(&mut run.lines));
            self.bytes -= lines.iter().flatten().map(LedgerLine::size).sum::<usize>();
        }
    }
}

impl LedgerRun {
    fn new(key: RunKey, now: Time) -> Self {
        let summary = Summary {
            key,
            state: RunState::Running,
            model: String::new(),
            narration: String::new(),
            turns: 0,
            calls: 0,
            started_ms: now.unix_millis(),
            updated_ms: now.unix_millis(),
        };
        Self { summary, live_turns: 0, lines: VecDeque::new(), total_lines: 0, change: 0 }
    }
}
