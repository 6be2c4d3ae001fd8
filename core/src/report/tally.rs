//! Counts a turn's events. The metrics, the scorecard and a run's summary add these counts up.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use toolgate_parser::named_enum;

use super::handed;
use super::state::RunState;
use crate::config::Settings;
use crate::io::excerpt;
use crate::turn::{ClientPresence, Rung, TurnEvent, Why, add_usage};
use crate::upstreams::model_map::MAX_NAME_CHARS;
use crate::{Call, Channel, Cut, Error, ErrorKind, Repair, Stop, Time, Usage, Verdict};

/// Stands in place of a verdict for a call that was delivered.
const ADMITTED: &str = "admitted";
const MAX_ERROR_CHARS: usize = 300;
const MAX_TOOL_CHARS: usize = 80;

/// The counts of one turn.
#[derive(Clone, Debug, Default)]
pub(crate) struct Tally {
    pub(crate) rounds: u64,
    pub(crate) pauses: u64,
    /// By channel and verdict.
    pub(crate) calls: BTreeMap<(&'static str, &'static str), u64>,
    pub(crate) delivered: u64,
    /// Delivered calls that were written as text.
    pub(crate) recovered: u64,
    /// Delivered calls with at least one repair.
    pub(crate) repaired: u64,
    pub(crate) repairs: BTreeMap<Repair, u64>,
    pub(crate) history_repairs: BTreeMap<&'static str, u64>,
    pub(crate) cuts: BTreeMap<Cut, u64>,
    pub(crate) retries: BTreeMap<&'static str, u64>,
    pub(crate) rungs: BTreeMap<Rung, u64>,
    /// Of every round.
    pub(crate) usage: Usage,
    /// Each target that was asked, in order.
    pub(crate) visits: Vec<Visit>,
    /// The names that calls gave, delivered or not.
    pub(crate) tools: BTreeSet<String>,
    /// `GaveUp` may show before the turn has ended.
    pub(crate) state: RunState,
    /// Why the turn failed or was given up.
    pub(crate) error: String,
    /// From the turn's start to the first output that the client was given.
    pub(crate) first_output: Option<Duration>,
    pub(crate) duration: Duration,
    started_at: Time,
    /// When the present target was first asked.
    target_chosen_at: Time,
    /// The latest rung that was taken at the present target.
    rung: Option<Rung>,
}

/// The counts of one request at one target.
#[derive(Clone, Debug)]
pub(crate) struct Visit {
    pub(crate) upstream: Arc<str>,
    pub(crate) why: Why,
    /// As the scorecard names it. It is empty for a relayed request, which has no score.
    pub(crate) model: String,
    pub(crate) marks: BTreeMap<Mark, u64>,
    /// From the first request to this target to the model's first output.
    pub(crate) first_output: Option<Duration>,
    pub(crate) usage: Usage,
    /// How the upstream was out of order, if it was.
    pub(crate) outage: Option<ErrorKind>,
}

named_enum! {
    /// What the scorecard counts. Each delivered call has one of the first five, unless it was handed over.
    pub(crate) enum Mark {
        /// A call that needed nothing.
        FirstTime = "first_time",
        /// A call that needed only a repair.
        Repaired = "repaired",
        /// A call that came after the rung `correct`.
        Correct = "correct",
        /// A call that came after the rung `constrain`.
        Constrain = "constrain",
        /// A call that came after the rung `by_prompt`.
        ByPrompt = "by_prompt",
        /// A turn that the model was asked for.
        Turns = "turns",
        /// A turn that went on to a stronger model.
        Escalated = "escalated",
        /// A turn whose client got what the model wrote, because no retry repaired it.
        HandedOver = "handed_over",
        /// A turn that ended in an error at this model, even if another model then answered.
        Failed = "failed",
    }
}

impl Visit {
    pub(crate) fn new(upstream: Arc<str>, why: Why) -> Self {
        Self {
            upstream,
            why,
            model: String::new(),
            marks: BTreeMap::new(),
            first_output: None,
            usage: Usage::default(),
            outage: None,
        }
    }
}

impl Tally {
    pub(super) fn add(&mut self, at: Time, event: &TurnEvent, settings: &Settings) {
        if let Some(reason) = event.retry_reason() {
            count(&mut self.retries, reason);
        }
        match event {
            TurnEvent::Started { .. } => self.started_at = at,
            TurnEvent::HistoryRepaired(repairs) => {
                self.history_repairs = repairs.iter().map(|repair| (*repair, 1)).collect();
            }
            TurnEvent::TargetChosen {
                upstream,
                model,
                target,
                why,
            } => {
                // This is the mark of the target that the turn leaves, if there is one.
                self.mark(if *why == Why::Escalation {
                    Mark::Escalated
                } else {
                    Mark::Failed
                });
                let name = if settings.has_routes() { target } else { model };
                let model = excerpt(name, MAX_NAME_CHARS, settings);
                self.visits.push(Visit {
                    model,
                    ..Visit::new(upstream.clone(), *why)
                });
                self.target_chosen_at = at;
                self.rung = None;
                self.mark(Mark::Turns);
            }
            TurnEvent::RoundStarted { rung } => {
                self.rounds += 1;
                if let Some(rung) = *rung {
                    self.rung = Some(rung);
                    count(&mut self.rungs, rung);
                }
            }
            TurnEvent::ModelResponded => {
                if let Some(visit) = self.visits.last_mut() {
                    visit.first_output = Some(at.since(self.target_chosen_at));
                }
            }
            TurnEvent::OutputBegan => {
                self.first_output.get_or_insert(at.since(self.started_at));
            }
            TurnEvent::CallDelivered(call) => self.add_call(call, settings),
            TurnEvent::CallRejected(rejection) => {
                count(
                    &mut self.calls,
                    (rejection.channel.as_str(), rejection.verdict.as_str()),
                );
                if rejection.verdict != Verdict::Duplicate {
                    self.add_tool(&rejection.name, settings);
                }
            }
            TurnEvent::CallHeldBack { call, .. } => self.add_tool(&call.name, settings),
            TurnEvent::RoundCut { cut, .. } => count(&mut self.cuts, *cut),
            TurnEvent::TokensSpent(usage) => {
                add_usage(&mut self.usage, usage);
                if let Some(visit) = self.visits.last_mut() {
                    add_usage(&mut visit.usage, usage);
                }
            }
            TurnEvent::Paused => self.pauses += 1,
            TurnEvent::UpstreamFailed(kind) => {
                if let Some(visit) = self.visits.last_mut() {
                    visit.outage = Some(*kind);
                }
            }
            TurnEvent::ReplyDiscarded => self.forget_delivered_calls(),
            TurnEvent::GaveUp { reason, detail } => {
                self.give_up(&format!("{reason}: {detail}"), settings)
            }
            TurnEvent::HandedOver(what) => {
                count(&mut self.rungs, Rung::HandOver);
                if self.state != RunState::GaveUp {
                    self.give_up(&handed(what), settings);
                }
            }
            TurnEvent::Ended { result, client } => {
                self.duration = at.since(self.started_at);
                self.end(result, *client, settings);
            }
            _ => {}
        }
    }

    fn add_call(&mut self, call: &Call, settings: &Settings) {
        count(&mut self.calls, (call.channel.as_str(), ADMITTED));
        self.delivered += 1;
        self.recovered += u64::from(call.channel != Channel::Native);
        self.add_tool(&call.name, settings);
        let is_repaired = !call.repairs.is_empty();
        if is_repaired {
            self.repaired += 1;
            count(&mut self.rungs, Rung::Repair);
        }
        for repair in &call.repairs {
            count(&mut self.repairs, *repair);
        }
        if self.state != RunState::GaveUp {
            // The round after an escalation is the stronger model's first try.
            self.mark(match self.rung {
                Some(Rung::Correct) => Mark::Correct,
                Some(Rung::Constrain) => Mark::Constrain,
                Some(Rung::ByPrompt) => Mark::ByPrompt,
                _ if is_repaired => Mark::Repaired,
                _ => Mark::FirstTime,
            });
        }
    }

    fn forget_delivered_calls(&mut self) {
        self.calls.retain(|&(_, verdict), _| verdict != ADMITTED);
        self.delivered = 0;
        self.recovered = 0;
        self.repaired = 0;
        if let Some(visit) = self.visits.last_mut() {
            // The marks before `Turns` are those of calls.
            visit.marks.retain(|mark, _| *mark >= Mark::Turns);
        }
    }

    fn give_up(&mut self, why: &str, settings: &Settings) {
        self.state = RunState::GaveUp;
        self.error = excerpt(why, MAX_ERROR_CHARS, settings);
    }

    fn end(&mut self, result: &Result<Stop, Error>, client: ClientPresence, settings: &Settings) {
        self.state = match result {
            Err(_) if client == ClientPresence::HungUp => RunState::Cancelled,
            Err(error) => {
                self.error = excerpt(&error.message, MAX_ERROR_CHARS, settings);
                self.mark(Mark::Failed);
                RunState::Failed
            }
            Ok(stop) if self.state == RunState::GaveUp => {
                self.mark(Mark::HandedOver);
                match stop {
                    Stop::ToolUse => RunState::GaveUpWithCalls,
                    _ => RunState::GaveUp,
                }
            }
            Ok(_) => RunState::of(Some(result)),
        };
    }

    fn add_tool(&mut self, name: &str, settings: &Settings) {
        self.tools.insert(excerpt(name, MAX_TOOL_CHARS, settings));
    }

    fn mark(&mut self, mark: Mark) {
        if let Some(visit) = self.visits.last_mut() {
            count(&mut visit.marks, mark);
        }
    }
}

fn count<K: Ord>(counts: &mut BTreeMap<K, u64>, key: K) {
    *counts.entry(key).or_default() += 1;
}
