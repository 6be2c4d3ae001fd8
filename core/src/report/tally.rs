//! Counts a turn's events. The metrics, the scorecard and a run's summary add these counts up.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::counts::{Counts, Measure};
use super::handed;
use super::state::RunState;
use crate::config::Settings;
use crate::io::excerpt;
use crate::turn::{CallProgress, ClientPresence, HandOver, Rung, TurnEvent, Why, add_usage};
use crate::upstreams::model_map::MAX_NAME_CHARS;
use crate::{Call, Channel, Cut, Error, ErrorKind, Repair, Stop, Time, Verdict};

/// These stand in place of a verdict for a call that went to the client.
const ADMITTED: &str = "admitted";
const HANDED_OVER: &str = "handed_over";
const MAX_ERROR_CHARS: usize = 300;
const MAX_TOOL_CHARS: usize = 80;

/// The counts of one turn.
#[derive(Clone, Debug, Default)]
pub(crate) struct Tally {
    pub(crate) rounds: u64,
    pub(crate) pauses: u64,
    /// By channel and verdict.
    pub(crate) calls: BTreeMap<(&'static str, &'static str), u64>,
    pub(crate) repairs: BTreeMap<Repair, u64>,
    pub(crate) history_repairs: BTreeMap<&'static str, u64>,
    pub(crate) cuts: BTreeMap<Cut, u64>,
    pub(crate) retries: BTreeMap<&'static str, u64>,
    pub(crate) rungs: BTreeMap<Rung, u64>,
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
    /// The call that the model is writing now.
    pub(crate) writing: Option<CallProgress>,
    started_at: Time,
    /// When the present target was first asked.
    target_chosen_at: Time,
    /// The latest rung that was taken at the present target.
    rung: Option<Rung>,
    /// The present target has been asked again because of a problem with its reply.
    was_asked_again: bool,
    /// How many of the next calls go to the client only because they are handed over.
    calls_to_hand_over: usize,
}

/// The counts of one request at one target.
#[derive(Clone, Debug)]
pub(crate) struct Visit {
    pub(crate) upstream: Arc<str>,
    pub(crate) why: Why,
    /// As the scorecard names it. It is empty for a relayed request, which has no score.
    pub(crate) model: String,
    /// A turn that falls back counts as failed here, though it may succeed at the next target.
    pub(crate) counts: Counts,
    /// From the first request to this target to the model's first output.
    pub(crate) first_output: Option<Duration>,
    /// How the upstream was out of order, if it was.
    pub(crate) outage: Option<ErrorKind>,
}

impl Visit {
    pub(crate) fn new(upstream: Arc<str>, why: Why) -> Self {
        Self {
            upstream,
            why,
            model: String::new(),
            counts: Counts::default(),
            first_output: None,
            outage: None,
        }
    }
}

impl Tally {
    /// The counts of the whole turn. It is one turn, however many targets it has asked.
    pub(crate) fn counts(&self) -> Counts {
        let mut counts = Counts::default();
        for visit in &self.visits {
            counts += &visit.counts;
        }
        counts[Measure::Turns] = 1;
        counts[Measure::Failed] = self.state.is_failure().into();
        counts
    }

    /// The calls in the reply, whether delivered or handed over.
    pub(super) fn calls_sent(&self) -> u64 {
        let sent = self.calls.iter().filter(|(key, _)| is_sent(key.1));
        sent.map(|(_, count)| count).sum()
    }

    pub(super) fn add(&mut self, at: Time, event: &TurnEvent, settings: &Settings) {
        if let Some(reason) = event.retry_reason() {
            count(&mut self.retries, reason);
            self.mark(Measure::Retries);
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
                // This counts at the target that the turn leaves, if there is one.
                self.mark(if *why == Why::Escalation {
                    Measure::Escalated
                } else {
                    Measure::Failed
                });
                let name = if settings.has_routes() { target } else { model };
                let model = excerpt(name, MAX_NAME_CHARS, settings);
                self.visits.push(Visit {
                    model,
                    ..Visit::new(upstream.clone(), *why)
                });
                self.target_chosen_at = at;
                self.rung = None;
                self.was_asked_again = false;
                self.mark(Measure::Turns);
            }
            TurnEvent::RoundStarted { rung } => {
                self.rounds += 1;
                if let Some(rung) = *rung {
                    self.rung = Some(rung);
                    count(&mut self.rungs, rung);
                }
            }
            TurnEvent::AskedAgain { .. } => self.was_asked_again = true,
            TurnEvent::ModelResponded => {
                if let Some(visit) = self.visits.last_mut() {
                    visit.first_output = Some(at.since(self.target_chosen_at));
                }
            }
            TurnEvent::OutputBegan => {
                self.first_output.get_or_insert(at.since(self.started_at));
            }
            TurnEvent::CallProgress(call) => self.writing.clone_from(call),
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
            TurnEvent::RoundCut { cut, .. } => {
                count(&mut self.cuts, *cut);
                self.mark(Measure::Cut);
            }
            TurnEvent::TokensSpent(usage) => {
                if let Some(visit) = self.visits.last_mut() {
                    add_usage(&mut visit.counts.usage, usage);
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
                self.calls_to_hand_over = match what {
                    HandOver::Calls(names) => names.len(),
                    HandOver::Mismatch { .. } => 1,
                    HandOver::Text => 0,
                };
                if self.state != RunState::GaveUp {
                    self.give_up(&handed(what), settings);
                }
            }
            TurnEvent::Ended { result, client } => {
                self.duration = at.since(self.started_at);
                self.writing = None;
                self.end(result, *client, settings);
            }
            _ => {}
        }
    }

    fn add_call(&mut self, call: &Call, settings: &Settings) {
        self.add_tool(&call.name, settings);
        if self.calls_to_hand_over > 0 {
            self.calls_to_hand_over -= 1;
            return count(&mut self.calls, (call.channel.as_str(), HANDED_OVER));
        }
        count(&mut self.calls, (call.channel.as_str(), ADMITTED));
        self.mark(Measure::Delivered);
        let is_recovered = call.channel != Channel::Native;
        if is_recovered {
            self.mark(Measure::Recovered);
        }
        let is_repaired = !call.repairs.is_empty();
        if is_repaired {
            self.mark(Measure::Repaired);
            count(&mut self.rungs, Rung::Repair);
        }
        for repair in &call.repairs {
            count(&mut self.repairs, *repair);
        }
        // The round after an escalation is the stronger model's first try.
        match self.rung {
            Some(Rung::Correct) => self.mark(Measure::Correct),
            Some(Rung::Constrain) => self.mark(Measure::Constrain),
            Some(Rung::ByPrompt) => self.mark(Measure::ByPrompt),
            _ if is_recovered || is_repaired || self.was_asked_again => {}
            _ => self.mark(Measure::FirstTime),
        }
    }

    fn forget_delivered_calls(&mut self) {
        self.calls.retain(|&(_, verdict), _| !is_sent(verdict));
        if let Some(visit) = self.visits.last_mut() {
            for measure in Measure::OF_CALLS {
                visit.counts[measure] = 0;
            }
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
                self.mark(Measure::Failed);
                RunState::Failed
            }
            Ok(stop) if self.state == RunState::GaveUp => {
                self.mark(Measure::Failed);
                self.mark(Measure::HandedOver);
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

    /// Counts one at the present target.
    fn mark(&mut self, measure: Measure) {
        if let Some(visit) = self.visits.last_mut() {
            visit.counts[measure] += 1;
        }
    }
}

fn is_sent(verdict: &str) -> bool {
    verdict == ADMITTED || verdict == HANDED_OVER
}

fn count<K: Ord>(counts: &mut BTreeMap<K, u64>, key: K) {
    *counts.entry(key).or_default() += 1;
}
