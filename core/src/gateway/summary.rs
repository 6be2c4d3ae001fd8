//! A run as a list shows it, and what it can be found by.

use std::collections::BTreeSet;

use serde::Serialize;

use super::ledger::RunKey;
use crate::report::{Outcome, RunState, Tally};

const MAX_TAGS: usize = 64;
const TOOL: &str = "tool";

#[derive(Clone, Debug, Serialize)]
pub(super) struct Summary {
    #[serde(flatten)]
    pub(super) key: RunKey,
    pub(super) state: RunState,
    pub(super) outcome: Outcome,
    pub(super) model: String,
    /// The latest, as is the error.
    pub(super) narration: String,
    pub(super) error: String,
    pub(super) turns: u64,
    /// Those that were given up count too.
    pub(super) failed_turns: u64,
    pub(super) calls: u64,
    pub(super) started_ms: u64,
    pub(super) updated_ms: u64,
    #[serde(skip)]
    pub(super) tags: BTreeSet<String>,
}

/// What a turn's end adds to its run.
#[derive(Debug)]
pub(super) struct TurnEnd {
    pub(super) state: RunState,
    pub(super) outcome: Outcome,
    pub(super) error: String,
    /// Each is `tool:NAME`, or a mark and a model as `repaired:NAME`.
    pub(super) tags: Vec<String>,
}

impl TurnEnd {
    pub(super) fn new(state: RunState, tally: &Tally) -> Self {
        let marks = tally
            .visits
            .iter()
            .flat_map(|it| it.marks.keys().map(|mark| format!("{mark}:{}", it.model)));
        let tools = tally.tools.iter().map(|name| format!("{TOOL}:{name}"));
        let outcome = tally.outcome.unwrap_or(state.into());
        Self {
            state,
            outcome,
            error: tally.error.clone(),
            tags: marks.chain(tools).take(MAX_TAGS).collect(),
        }
    }
}

impl Summary {
    pub(super) fn new(key: RunKey, started_ms: u64) -> Self {
        let (model, narration, error, tags) = Default::default();
        let (state, outcome, updated_ms) = (RunState::Running, Outcome::Running, started_ms);
        Self {
            key,
            state,
            outcome,
            model,
            narration,
            error,
            turns: 0,
            failed_turns: 0,
            calls: 0,
            started_ms,
            updated_ms,
            tags,
        }
    }

    pub(super) fn count(&mut self, end: &TurnEnd) {
        if end.outcome.is_failure() {
            self.failed_turns += 1;
            self.error.clone_from(&end.error);
        }
        // Marks may go past the bound, so that a late failure can be found in a run of many tools.
        for tag in &end.tags {
            if self.tags.len() < MAX_TAGS * if tag.starts_with(TOOL) { 1 } else { 2 }
                && !self.tags.contains(tag)
            {
                self.tags.insert(tag.clone());
            }
        }
    }

    /// `outcome` is that of the last turn.
    pub(super) fn stand_at(&mut self, state: RunState, outcome: Outcome) {
        let is_blemished = outcome == Outcome::Done && self.failed_turns > 0;
        (self.state, self.outcome) = (
            state,
            if is_blemished {
                Outcome::DoneWithFailures
            } else {
                outcome
            },
        );
    }
}

/// What a list of runs is narrowed to. Each part that is given must hold.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Filter {
    /// Part of the id, of a model's name or of a tool's, in lower case.
    pub(super) text: Option<String>,
    pub(super) outcome: Option<Outcome>,
    pub(super) has_failures: bool,
    pub(super) tag: Option<String>,
}

impl Filter {
    pub(super) fn admits(&self, run: &Summary) -> bool {
        let names = || {
            run.tags
                .iter()
                .filter_map(|tag| Some(tag.split_once(':')?.1))
                .chain([&*run.key.id, &run.model])
        };
        self.text
            .as_ref()
            .is_none_or(|text| names().any(|name| name.to_lowercase().contains(text)))
            && self.outcome.is_none_or(|outcome| run.outcome == outcome)
            && (!self.has_failures || run.failed_turns > 0 || run.outcome.is_failure())
            && self.tag.as_ref().is_none_or(|tag| run.tags.contains(tag))
    }
}
