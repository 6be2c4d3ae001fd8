//! How a turn changes its run, and what a list shows of a run.
//!
//! A [`RunChange`] becomes a few [`Update`]s. The ledger in memory applies them to a [`RunRecord`].
//! Redis applies the same ones to a hash, which is read back into a `RunRecord`. So the two agree.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{RunKey, StoredEntry};
use crate::report::{EntryKind, RunState, Tally};
use crate::turn::CallProgress;

/// A run has at most this many tags of tools. Measures may take it to twice as many, so that a late
/// failure can still be found in a run with many tools.
const MAX_TAGS: usize = 64;
/// How many of a run's latest failures are kept.
pub(super) const MAX_FAILURES: usize = 20;
const REQUESTED_TAG: &str = "requested:";
pub(super) const TOOL_TAG: &str = "tool:";

// The names of a record's fields, which are also those of its hash in Redis.
pub(super) const TURNS: &str = "turns";
const FAILED_TURNS: &str = "failed_turns";
const CALLS: &str = "calls";
const ENTRIES: &str = "entries";
const MODEL: &str = "model";
const NARRATION: &str = "narration";
const ERROR: &str = "error";
const STATE: &str = "state";
const OUTCOME: &str = "outcome";
/// A [`CallProgress`] as JSON, or empty.
const WRITING: &str = "writing";
pub(super) const COUNTS: [&str; 4] = [TURNS, FAILED_TURNS, CALLS, ENTRIES];
pub(super) const TEXTS: [&str; 6] = [MODEL, NARRATION, ERROR, STATE, OUTCOME, WRITING];

#[derive(Clone, Copy, Debug)]
pub(super) enum RunChange<'a> {
    TurnBegan { model: &'a str, requested: &'a str },
    Entries(&'a [StoredEntry]),
    Writing(Option<&'a CallProgress>),
    TurnFailed(&'a Failure),
    TurnEnded(&'a Tally),
}

/// A turn that failed or was given up. It is kept apart from the entries, so that a long run still
/// has it when the entries of that turn are gone.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Failure {
    pub(super) at_ms: u64,
    pub(super) turn: String,
    /// The turn's place in its run, counted from one.
    pub(super) number: u64,
    pub(super) error: String,
}

/// A change to one field. Updates from several replicas can be applied in any order of arrival.
#[derive(Clone, Debug)]
pub(super) enum Update {
    Add(&'static str, u64),
    Set(&'static str, String),
    /// Something to find the run by: `tool:NAME`, `requested:MODEL`, or a measure and a model, as
    /// in `repaired:MODEL`.
    Tag(String),
    Failure(Failure),
}

impl RunChange<'_> {
    pub(super) fn updates(self) -> Vec<Update> {
        match self {
            Self::TurnBegan { model, requested } => {
                let mut updates = vec![
                    Update::Add(TURNS, 1),
                    Update::Set(MODEL, model.into()),
                    // An earlier turn's process may have died inside a call.
                    Update::Set(WRITING, String::new()),
                    Update::Tag(format!("{REQUESTED_TAG}{requested}")),
                ];
                // This shows only if the turn's process dies before the turn ends.
                updates.extend(set_state(RunState::Failed));
                updates
            }
            Self::Entries(entries) => {
                let of_kind = |kind| entries.iter().filter(move |entry| entry.kind == kind);
                let mut updates = vec![
                    Update::Add(ENTRIES, entries.len() as u64),
                    Update::Add(CALLS, of_kind(EntryKind::Call).count() as u64),
                ];
                if let Some(latest) = of_kind(EntryKind::Narration).next_back() {
                    updates.push(Update::Set(NARRATION, latest.text.clone()));
                }
                updates
            }
            Self::Writing(call) => {
                let json = call.and_then(|call| serde_json::to_string(call).ok());
                vec![Update::Set(WRITING, json.unwrap_or_default())]
            }
            Self::TurnFailed(failure) => vec![
                Update::Add(FAILED_TURNS, 1),
                Update::Set(ERROR, failure.error.clone()),
                Update::Failure(failure.clone()),
            ],
            Self::TurnEnded(tally) => {
                let mut updates = Vec::from(set_state(tally.state));
                let marks = tally.visits.iter().flat_map(|visit| {
                    let marks = visit.counts.present();
                    marks.map(|mark| format!("{mark}:{}", visit.model))
                });
                let tools = tally.tools.iter().map(|name| format!("{TOOL_TAG}{name}"));
                updates.extend(marks.chain(tools).take(MAX_TAGS).map(Update::Tag));
                updates
            }
        }
    }
}

fn set_state(state: RunState) -> [Update; 2] {
    [
        Update::Set(STATE, state.simplified().as_str().into()),
        Update::Set(OUTCOME, state.outcome().into()),
    ]
}

/// All that is kept of a run, except its entries.
#[derive(Debug, Default)]
pub(super) struct RunRecord {
    counts: BTreeMap<&'static str, u64>,
    texts: BTreeMap<&'static str, String>,
    tags: BTreeSet<String>,
    /// The latest, oldest first.
    pub(super) failures: Vec<Failure>,
    pub(super) started_ms: u64,
    pub(super) updated_ms: u64,
}

impl RunRecord {
    /// Returns false for a tag that there is no room for.
    pub(super) fn apply(&mut self, update: &Update) -> bool {
        match update {
            Update::Add(field, amount) => {
                let count = self.counts.entry(field).or_default();
                *count = count.saturating_add(*amount);
            }
            Update::Set(field, text) => self.texts.entry(field).or_default().clone_from(text),
            Update::Tag(tag) if self.tags.contains(tag) => {}
            Update::Tag(tag) => {
                let room = if tag.starts_with(TOOL_TAG) {
                    MAX_TAGS
                } else {
                    2 * MAX_TAGS
                };
                if self.tags.len() >= room {
                    return false;
                }
                self.tags.insert(tag.clone());
            }
            Update::Failure(failure) => {
                if self.failures.len() == MAX_FAILURES {
                    self.failures.remove(0);
                }
                self.failures.push(failure.clone());
            }
        }
        true
    }

    pub(super) fn matches(&self, key: &RunKey, is_running: bool, filter: &Filter) -> bool {
        let state = self.state(is_running);
        let has_failures = self.count(FAILED_TURNS) > 0 || state.is_failure();
        let holds = |text: &String| {
            let tagged = self
                .tags
                .iter()
                .filter_map(|it| Some(it.split_once(':')?.1));
            let errors = self.failures.iter().map(|failure| &*failure.error);
            let own = [&*key.id, self.text(MODEL), self.text(ERROR)];
            let mut searched = tagged.chain(errors).chain(own);
            searched.any(|it| it.to_lowercase().contains(text))
        };
        filter.text.as_ref().is_none_or(holds)
            && filter.outcome.is_none_or(|it| it == state.outcome())
            && (has_failures || !filter.has_failures)
            && filter.tag.as_ref().is_none_or(|it| self.has_tag(it))
    }

    /// A measure's name alone, as in `repaired`, finds that measure at any model.
    fn has_tag(&self, wanted: &str) -> bool {
        let is_of_measure = |tag: &String| tag.split(':').next() == Some(wanted);
        self.tags.contains(wanted) || self.tags.iter().any(is_of_measure)
    }

    /// `filter` decides [`Summary::is_match`].
    pub(super) fn summary(&self, key: &RunKey, is_running: bool, filter: &Filter) -> Summary {
        let state = self.state(is_running);
        let writing = if is_running { self.text(WRITING) } else { "" };
        Summary {
            writing: serde_json::from_str(writing).ok(),
            key: key.clone(),
            state: state.simplified(),
            outcome: state.outcome(),
            model: self.text(MODEL).into(),
            narration: self.text(NARRATION).into(),
            error: self.text(ERROR).into(),
            turns: self.count(TURNS),
            failed_turns: self.count(FAILED_TURNS),
            failures: self.failures.clone(),
            calls: self.count(CALLS),
            started_ms: self.started_ms,
            updated_ms: self.updated_ms,
            entry_count: self.count(ENTRIES),
            is_match: self.matches(key, is_running, filter),
        }
    }

    pub(super) fn turns(&self) -> u64 {
        self.count(TURNS)
    }

    fn state(&self, is_running: bool) -> RunState {
        if is_running {
            return RunState::Running;
        }
        match RunState::from_names(self.text(STATE), self.text(OUTCOME)) {
            RunState::Done if self.count(FAILED_TURNS) > 0 => RunState::DoneWithFailures,
            state => state,
        }
    }

    fn count(&self, field: &str) -> u64 {
        self.counts.get(field).copied().unwrap_or(0)
    }

    fn text(&self, field: &str) -> &str {
        self.texts.get(field).map_or("", String::as_str)
    }
}

/// A run as a list shows it.
#[derive(Clone, Debug, Serialize)]
pub(in crate::gateway) struct Summary {
    #[serde(flatten)]
    pub(in crate::gateway) key: RunKey,
    state: RunState,
    outcome: &'static str,
    model: String,
    /// The latest narration, and the latest error.
    pub(super) narration: String,
    pub(super) error: String,
    /// The call that the model is writing now.
    #[serde(skip_serializing_if = "Option::is_none")]
    writing: Option<CallProgress>,
    pub(in crate::gateway) turns: u64,
    /// Turns that were given up count too.
    failed_turns: u64,
    /// Only a run's own page has them, since they would make a list large.
    #[serde(skip)]
    pub(super) failures: Vec<Failure>,
    calls: u64,
    started_ms: u64,
    pub(in crate::gateway) updated_ms: u64,
    /// How many entries the run has had, which is the number of its last one.
    #[serde(skip)]
    pub(in crate::gateway) entry_count: u64,
    /// Whether the run matches the filter that it was read with.
    #[serde(skip)]
    pub(in crate::gateway) is_match: bool,
}

/// What a list of runs is narrowed to. Each part that is given must hold.
#[derive(Debug, Default, PartialEq)]
pub(in crate::gateway) struct Filter {
    /// Part of the id, of a model's name, of a tool's or of an error, in lower case.
    pub(in crate::gateway) text: Option<String>,
    pub(in crate::gateway) outcome: Option<&'static str>,
    pub(in crate::gateway) has_failures: bool,
    pub(in crate::gateway) tag: Option<String>,
}
