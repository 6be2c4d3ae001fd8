//! Runs rounds until one stands.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use super::action::Upstream;
use super::decision::{Attempts, Decision};
use super::delivery::Delivery;
use super::holdback::Holdback;
use super::missed::MissedCalls;
use super::outbox::Outbox;
use super::plan::Plan;
use super::recording::Recorder;
use super::report::{Report, Tally};
use super::round::Round;
use super::timeline::{Entry, RunState};
use crate::client::reply::Content;
use crate::error::{Error, ErrorKind};
use crate::ids::Ids;
use crate::{Cut, Dialect, End, Event, Stop, Time, Usage};

#[derive(Debug)]
pub(crate) struct Turn {
    plan: Plan,
    /// `None` once the turn is over.
    round: Option<Box<Round>>,
    attempts: Attempts,
    holdback: Holdback,
    delivery: Delivery,
    report: Report,
    recorder: Option<Recorder>,
    /// This round's blocks, in case it pauses.
    content: Content,
    missed: MissedCalls,
    ids: Ids,
    state: RunState,
    failure: Option<Error>,
}

impl Turn {
    /// Nothing is sent before the first [`advance`](Self::advance).
    pub(crate) fn new(plan: Plan, run: String, recorder: Option<Recorder>, seed: u64, now: Time) -> Self {
        let mut ids = Ids::new(seed);
        let mut turn = Self {
            round: None,
            attempts: Attempts::new(plan.settings.dialect, plan.settings.max_attempts),
            holdback: Holdback::default(),
            delivery: Delivery::new(&plan, run, ids.draw(), now),
            report: Report::new(&plan, now),
            content: Content::default(),
            missed: MissedCalls::default(),
            state: RunState::Running,
            failure: None,
            plan,
            recorder,
            ids,
        };
        turn.begin_round(now);
        turn
    }

    pub(crate) fn advance(&mut self, mut input: Option<Upstream<'_>>, out: &mut Outbox, now: Time) {
        if let Some(why) = out.lost() {
            return self.abort(Error::new(ErrorKind::Disconnected, why), out, now);
        }
        self.report.now = now;
        while let Some(mut round) = self.round.take() {
            match self.drive(&mut round, input.take(), out, now) {
                Ok(Some(end)) => self.after_end(&end, out, now),
                Err(error) => self.after_failure(error, round.parser.has_content(), out, now),
                Ok(None) => {
                    self.delivery.flush(round.is_streaming(), out, now);
                    self.report.check_timer();
                    self.round = Some(round);
                    break;
                }
            }
        }
    }

    /// Ends the turn with an error, unless it is over.
    pub(crate) fn abort(&mut self, error: Error, out: &mut Outbox, now: Time) {
        if self.round.take().is_some() {
            self.report.now = now;
            self.fail(error, out, now);
        }
    }

    pub(crate) fn deadline(&self, out: &Outbox) -> Option<Time> {
        let round = self.round.as_ref()?.deadline(out);
        [Some(round), self.delivery.deadline(out), self.report.deadline()].into_iter().flatten().min()
    }

    pub(crate) fn poll_entry(&mut self) -> Option<Entry> {
        self.report.poll_entry()
    }

    pub(crate) fn state(&self) -> RunState {
        self.state
    }

    pub(crate) fn failure(&self) -> Option<&Error> {
        self.failure.as_ref()
    }

    pub(crate) fn tally(&self) -> &Tally {
        &self.report.tally
    }

    /// The delivered calls' ids, and what the model must hear behind their results.
    pub(crate) fn missed_calls_note(&self) -> Option<(&[String], Arc<str>)> {
        Some(self.delivery.call_ids.as_slice()).filter(|ids| !ids.is_empty()).zip(self.missed.note())
    }

    /// The request holds this note on the last turn's failed calls.
    pub(crate) fn report_note(&mut self, note: &str) {
        self.report.note(note);
    }

    pub(crate) fn held_bytes(&self) -> usize {
        self.plan.held_bytes()
            + self.round.as_ref().map_or(0, |round| round.held_bytes())
            + self.holdback.held_bytes()
            + self.delivery.held_bytes()
            + self.content.held_bytes()
            + self.recorder.as_ref().map_or(0, Recorder::held_bytes)
    }

    /// Passes on what one input brings. The round's end is returned, not passed on.
    fn drive(
        &mut self,
        round: &mut Round,
        input: Option<Upstream<'_>>,
        out: &mut Outbox,
        now: Time,
    ) -> Result<Option<End>, Error> {
        if let Some((recorder, input)) = self.recorder.as_mut().zip(input).filter(|_| round.has_asked()) {
            recorder.add(input);
        }
        round.advance(input, &self.plan, out, now)?;
        while let Some(event) = round.parser.poll() {
            match event {
                Event::End(end) => return Ok(Some(end)),
                Event::Failed(error) => return Err(error),
                Event::Rejected(rejection) => {
                    self.missed.add(&rejection, &self.plan.settings);
                    self.report.rejection(&rejection, self.delivery.run(), out);
                }
                Event::Cut(cut) => {
                    out.close_upstream();
                    self.report.cut(cut);
                    if cut == Cut::Rejected {
                        self.missed.count_last();
                    }
                }
                Event::Call(call) => {
                    self.holdback.on_call().iter().for_each(|held| self.show(held));
                    self.delivery.call(&call, &self.plan.conversation);
                    self.report.call(&call);
                }
                event => {
                    if self.plan.settings.dialect == Dialect::Anthropic {
                        self.content.event(&event);
                    }
                    self.show(&event);
                }
            }
        }
        Ok(None)
    }

    fn show(&mut self, event: &Event<'_>) {
        if self.holdback.passes(event) {
            self.delivery.event(event);
            self.report.shown(event);
        }
    }

    fn after_end(&mut self, end: &End, out: &mut Outbox, now: Time) {
        let decision = self.attempts.after_end(end);
        let stands = matches!(decision, Decision::Accept | Decision::Resume);
        add_usage(&mut self.report.tally.usage, &end.usage, stands);
        if stands {
            self.holdback.on_accept().iter().for_each(|held| self.show(held));
        }
        match decision {
            Decision::Accept => self.finish(&end.stop, out, now),
            Decision::GiveUp(error) => self.fail(error, out, now),
            Decision::Resume => {
                self.report.pause();
                self.plan.add_paused(mem::take(&mut self.content));
                self.next_round(Duration::ZERO, out, now);
            }
            Decision::Retry(fault) => {
                self.report.retry(fault.reason.as_str(), &fault.detail);
                self.plan.hint = Some(fault.hint.clone());
                self.holdback.on_retry();
                self.next_round(Duration::ZERO, out, now);
            }
        }
    }

    fn after_failure(&mut self, error: Error, had_content: bool, out: &mut Outbox, now: Time) {
        let Some(delay) = self.attempts.after_failure(&error, had_content) else {
            return self.fail(error, out, now);
        };
        self.report.retry("connection_lost", &error.message);
        self.next_round(delay, out, now);
    }

    fn next_round(&mut self, delay: Duration, out: &mut Outbox, now: Time) {
        out.close_upstream();
        self.delivery.next_round();
        (self.content, self.missed) = Default::default();
        self.begin_round(now + delay);
    }

    fn begin_round(&mut self, at: Time) {
        let retries_left = self.attempts.retries_left();
        self.report.round(&self.plan.conversation.model);
        if let Some(recorder) = &mut self.recorder {
            recorder.begin_round(retries_left);
        }
        self.round = Some(Box::new(Round::new(self.plan.parser(retries_left), at)));
    }

    fn finish(&mut self, stop: &Stop, out: &mut Outbox, now: Time) {
        out.drain_upstream(now);
        if self.report.tally.usage.input_tokens == 0 {
            self.report.tally.usage.input_tokens = self.plan.input_estimate;
        }
        let waits = *stop == Stop::ToolUse;
        let narration = waits.then(|| self.report.narration()).filter(|_| self.plan.settings.narration);
        self.delivery.finish(stop, &self.report.tally.usage, narration.as_deref(), out);
        self.report.close(Ok(stop_name(stop)), &self.plan, self.delivery.run(), out);
        self.close(if waits { RunState::WaitingForTools } else { RunState::Done }, out, now);
    }

    fn fail(&mut self, mut error: Error, out: &mut Outbox, now: Time) {
        out.close_upstream();
        error.message = self.plan.settings.redact(&error.message);
        error.original = error.original.map(|body| self.plan.settings.redact(&body).into());
        self.delivery.fail(&error, out);
        self.report.close(Err(&error), &self.plan, self.delivery.run(), out);
        self.failure = Some(error);
        self.close(RunState::Failed, out, now);
    }

    fn close(&mut self, state: RunState, out: &mut Outbox, now: Time) {
        self.state = state;
        if let Some(recorder) = self.recorder.take() {
            let action = recorder.save(&self.plan, &mut self.ids, now);
            out.push(action);
        }
    }
}

/// A refused round's prompt is left out, since agents take the input count for the size of their
/// context and would compact a history that is a third of it.
fn add_usage(total: &mut Usage, round: &Usage, stands: bool) {
    let add = |total: &mut u64, more: u64| *total = total.saturating_add(more);
    add(&mut total.output_tokens, round.output_tokens);
    add(&mut total.reasoning_tokens, round.reasoning_tokens);
    total.estimated |= round.estimated;
    if stands {
        add(&mut total.input_tokens, round.input_tokens);
        add(&mut total.cache_read_tokens, round.cache_read_tokens);
        add(&mut total.cache_write_tokens, round.cache_write_tokens);
    }
}

fn stop_name(stop: &Stop) -> &str {
    match stop {
        Stop::EndTurn => "end_turn",
        Stop::ToolUse => "tool_use",
        Stop::MaxTokens => "max_tokens",
        Stop::Sequence(_) => "stop_sequence",
        Stop::Refusal => "refusal",
        Stop::Pause => "pause_turn",
        Stop::Other(name) => name,
    }
}
