//! Runs rounds until one stands.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use toolgate_parser::internal::ChatExtras;

use super::action::UpstreamInput;
use super::audience::Audience;
use super::extras::RoundExtras;
use super::holdback::Holdback;
use super::ladder::{Attempts, Decision};
use super::learning::Learner;
use super::limits;
use super::missed::MissedCalls;
use super::outbox::Outbox;
use super::plan::TurnPlan;
use super::recording::Recorder;
use super::report::TurnReport;
use super::round::UpstreamRound;
use super::timeline::{RunState, run_id};
use crate::client::reply::{AnthropicBlocks, CallIds, stop_name};
use crate::client::request::{KeptItems, decode_with};
use crate::conversation::Conversation;
use crate::http::Headers;
use crate::ids::Ids;
use crate::settings::{ModelServer, Quirk, Settings};
use crate::{Api, Channel, Cut, End, Error, ErrorKind, Event, Parser, Stop, Time, Usage};

/// A client's request, before it has a model and an upstream.
pub(crate) struct TurnRequest {
    pub(crate) conversation: Conversation,
    pub(crate) run: String,
    recorder: Option<Recorder>,
    ids: Ids,
}

impl TurnRequest {
    pub(crate) fn read(
        api: Api,
        headers: &Headers,
        body: Vec<u8>,
        settings: &Settings,
        kept: &KeptItems<'_>,
        seed: u64,
    ) -> Result<Self, Error> {
        limits::check_body(body.len(), settings)?;
        let (recorder, mut ids) = (Recorder::if_wanted(api, &body, settings), Ids::new(seed));
        let conversation = decode_with(api, headers, body, settings.max_depth, kept)?;
        Ok(Self { conversation, run: run_id(headers, &mut ids, settings), recorder, ids })
    }
}

#[derive(Debug)]
pub(crate) struct Turn<A> {
    pub(crate) audience: A,
    pub(crate) report: TurnReport,
    /// `None` while the turn runs.
    pub(crate) outcome: Option<Result<Stop, Error>>,
    plan: TurnPlan,
    round: Option<Box<UpstreamRound>>,
    attempts: Attempts,
    learner: Learner,
    holdback: Holdback,
    recorder: Option<Recorder>,
    /// This round's blocks, in case it pauses.
    content: AnthropicBlocks,
    missed: MissedCalls,
    extras: RoundExtras,
    call_ids: CallIds,
    ids: Ids,
}

impl<A: Audience> Turn<A> {
    /// Nothing is sent before the first [`advance`](Self::advance).
    pub(crate) fn new(
        request: TurnRequest,
        model: String,
        upstream: ModelServer,
        settings: Arc<Settings>,
        now: Time,
    ) -> Result<Self, Error> {
        let TurnRequest { conversation, run, recorder, mut ids } = request;
        let plan = TurnPlan::new(conversation, model, upstream, settings)?;
        let mut turn = Self {
            audience: A::new(&plan, &run, ids.draw(), now),
            report: TurnReport::new(&plan, run, now),
            outcome: None,
            round: None,
            attempts: Attempts::new(plan.settings.max_attempts),
            learner: Learner::default(),
            holdback: Holdback::default(),
            content: AnthropicBlocks::default(),
            missed: MissedCalls::default(),
            extras: RoundExtras::default(),
            call_ids: CallIds::new(plan.conversation.api, ids.draw()),
            plan,
            recorder,
            ids,
        };
        turn.begin_round(now);
        Ok(turn)
    }

    pub(crate) fn advance(&mut self, mut input: Option<UpstreamInput<'_>>, out: &mut Outbox) {
        if let Some(why) = out.lost() {
            return self.abort(Error::new(ErrorKind::Disconnected, why), out);
        }
        self.report.now = out.now;
        while let Some(mut round) = self.round.take() {
            let Some(ended) = self.drive(&mut round, input.take(), out).transpose() else {
                self.audience.flush(round.is_streaming(), out);
                self.report.check_timer();
                self.round = Some(round);
                break;
            };
            self.after_round(ended, round.parser.has_content(), out);
        }
    }

    /// Ends the turn with an error, unless it is over.
    pub(crate) fn abort(&mut self, error: Error, out: &mut Outbox) {
        if self.round.take().is_some() {
            self.report.now = out.now;
            self.fail(error, out);
        }
    }

    pub(crate) fn deadline(&self, out: &Outbox) -> Option<Time> {
        let round = self.round.as_ref()?.deadline(out);
        [Some(round), self.audience.deadline(out), self.report.deadline()].into_iter().flatten().min()
    }

    pub(crate) fn state(&self) -> RunState {
        match self.outcome {
            None => RunState::Running,
            Some(Ok(Stop::ToolUse)) => RunState::WaitingForTools,
            Some(Ok(_)) => RunState::Done,
            Some(Err(_)) => RunState::Failed,
        }
    }

    /// The delivered calls' ids, and what the model must hear behind their results.
    pub(crate) fn missed_calls_note(&self) -> Option<(&[String], Arc<str>)> {
        Some(self.call_ids.given.as_slice()).filter(|ids| !ids.is_empty()).zip(self.missed.note())
    }

    /// A delivered call's id, and the signature that the next turn needs beside it.
    pub(crate) fn keepsake(&self) -> Option<(&str, String)> {
        self.extras.keepsake()
    }

    /// The upstream as the last round asked it, and the model.
    pub(crate) fn target(&self) -> (&ModelServer, &str) {
        (&self.plan.upstream, &self.plan.conversation.model)
    }

    pub(crate) fn held_bytes(&self) -> usize {
        self.plan.held_bytes
            + self.round.as_ref().map_or(0, |round| round.held_bytes())
            + self.holdback.held_bytes()
            + self.audience.held_bytes()
            + self.content.held_bytes()
            + self.extras.held_bytes
            + self.recorder.as_ref().map_or(0, Recorder::held_bytes)
    }

    /// Passes on what one input brings. The round's end is returned, not passed on.
    fn drive(
        &mut self,
        round: &mut UpstreamRound,
        input: Option<UpstreamInput<'_>>,
        out: &mut Outbox,
    ) -> Result<Option<End>, Error> {
        if let Some((recorder, input)) = self.recorder.as_mut().zip(input).filter(|_| round.has_asked()) {
            recorder.add(input);
        }
        round.advance(input, &self.plan, out)?;
        self.take_extras(round.parser.chat_extras());
        while let Some(event) = round.parser.poll() {
            match event {
                Event::End(end) => return Ok(Some(end)),
                Event::Failed(error) => return Err(error),
                Event::Rejected(ref rejection) => {
                    self.missed.add(rejection, &self.plan.settings);
                    self.report.rejection(rejection, out);
                    self.audience.event(&event);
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
                    let id = self.call_ids.assign(&call, |id| self.plan.conversation.has_call_id(id));
                    let name = self.plan.conversation.toolbox.upstream_name(&call.name);
                    self.extras.before_call(&id, name).inspect(|seal| self.show(seal));
                    self.audience.call(&call, &id);
                    self.report.call(&call);
                    self.learner.seen.calls_natively |= call.channel == Channel::Native;
                }
                event => {
                    if matches!(event, Event::Text(_)) {
                        self.extras.before_prose().inspect(|seal| self.show(seal));
                    }
                    if self.plan.upstream.profile.runs_tools {
                        self.content.event(&event);
                    }
                    self.show(&event);
                }
            }
        }
        Ok(None)
    }

    fn take_extras(&mut self, extras: &mut ChatExtras) {
        if extras.renames_reasoning {
            self.learner.seen.learnt |= Quirk::ReasoningField;
        }
        for list in extras.logprobs.drain(..).filter(|_| self.holdback.shows_prose()) {
            self.audience.logprobs(&list);
        }
        self.extras.collect(extras);
    }

    fn show(&mut self, event: &Event<'_>) {
        if self.holdback.passes(event) {
            self.audience.event(event);
            self.report.shown(event);
        }
    }

    fn after_round(&mut self, ended: Result<End, Error>, had_content: bool, out: &mut Outbox) {
        let mut usage = ended.as_ref().map(|end| end.usage).unwrap_or_default();
        let ended = ended.and_then(|end| self.plan.check_count(&end).map(|()| end));
        // What the upstream did with the request comes before what the model did.
        let adapted = self.learner.adapt(&ended, had_content, &mut self.plan);
        if adapted.is_none() && ended.is_ok() {
            self.report.learnt(self.learner.confirm(&self.plan), &self.plan.conversation.model, out);
        }
        let decision =
            adapted.unwrap_or_else(|| self.attempts.decide(ended, had_content, &self.plan.upstream.profile));
        if matches!(decision, Decision::Accept(_) | Decision::Resume) {
            self.holdback.on_accept().iter().for_each(|held| self.show(held));
        } else {
            // Agents take the input count for the size of their context, and would compact a history
            // that is a third of it.
            (usage.input_tokens, usage.cache_read_tokens, usage.cache_write_tokens) = (0, 0, 0);
        }
        add_usage(&mut self.report.tally.usage, &usage);
        let mut delay = Duration::ZERO;
        match decision {
            Decision::Accept(stop) => return self.finish(stop, out),
            Decision::GiveUp(error) => return self.fail(error, out),
            Decision::Resume => {
                self.report.pause();
                self.plan.add_paused(mem::take(&mut self.content));
            }
            Decision::Retry(fault) => {
                self.report.retry(fault.reason.as_str(), &fault.detail);
                self.plan.earlier.hint = Some(fault.hint);
                self.holdback.on_retry();
            }
            Decision::Adapt(quirk, cause) => {
                self.report.retry("quirk", &format!("{quirk}: {cause}"));
                self.holdback.on_adapt(had_content);
            }
            Decision::Resend(error, after) => {
                self.report.retry("connection_lost", &error.message);
                delay = after;
            }
        }
        out.close_upstream();
        self.audience.next_round();
        (self.content, self.missed, self.extras) = Default::default();
        self.begin_round(out.now + delay);
    }

    fn begin_round(&mut self, at: Time) {
        let (plan, retries_left) = (&self.plan, self.attempts.retries_left());
        self.report.round(&plan.conversation.model);
        if let Some(recorder) = &mut self.recorder {
            recorder.begin_round(retries_left);
        }
        let mut parser =
            Parser::new(plan.upstream.dialect, plan.conversation.tools(), plan.parser_options(retries_left));
        // Asked for once before any frame, so that they are collected.
        parser.chat_extras();
        self.round = Some(Box::new(UpstreamRound::new(parser, at)));
    }

    fn finish(&mut self, stop: Stop, out: &mut Outbox) {
        out.drain_upstream();
        self.extras.at_end(self.plan.conversation.api == Api::Chat).inspect(|seal| self.show(seal));
        if !self.extras.refusal.is_empty() {
            self.audience.refusal(&self.extras.refusal);
        }
        let usage = &mut self.report.tally.usage;
        if usage.input_tokens == 0 {
            (usage.input_tokens, usage.estimated) = (self.plan.input_estimate, true);
        }
        let narration = (stop == Stop::ToolUse).then(|| self.report.narration());
        let narration = narration.as_deref().filter(|_| self.plan.settings.narration);
        self.audience.finish(&stop, &self.report.tally.usage, narration, out);
        self.close(Ok(stop), out);
    }

    fn fail(&mut self, mut error: Error, out: &mut Outbox) {
        out.close_upstream();
        error.rewrite(|text| self.plan.settings.redact(text));
        self.audience.fail(&error, out);
        self.close(Err(error), out);
    }

    fn close(&mut self, outcome: Result<Stop, Error>, out: &mut Outbox) {
        self.report.close(outcome.as_ref().map(stop_name), &self.plan, out);
        self.outcome = Some(outcome);
        if let Some(recorder) = self.recorder.take() {
            out.push(recorder.save(&self.plan, &mut self.ids, out.now));
        }
    }
}

pub(crate) fn add_usage(total: &mut Usage, more: &Usage) {
    let add = |total: &mut u64, more: u64| *total = total.saturating_add(more);
    add(&mut total.input_tokens, more.input_tokens);
    add(&mut total.cache_read_tokens, more.cache_read_tokens);
    add(&mut total.cache_write_tokens, more.cache_write_tokens);
    add(&mut total.output_tokens, more.output_tokens);
    add(&mut total.reasoning_tokens, more.reasoning_tokens);
    total.estimated |= more.estimated;
}
