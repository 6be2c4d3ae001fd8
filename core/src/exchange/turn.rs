//! Runs rounds until one stands.

mod ending;
mod moving;
mod reading;

use std::sync::Arc;

use self::moving::Shown;
use super::action::UpstreamInput;
use super::audience::Audience;
use super::evidence::Evidence;
use super::extras::RoundExtras;
use super::fallback::{Fallback, is_agent};
use super::holdback::Holdback;
use super::itinerary::Itinerary;
use super::ladder::{Attempts, Rung};
use super::learning::Learner;
use super::missed::MissedCalls;
use super::outbox::Outbox;
use super::plan::TurnPlan;
use super::recording::{MAX_UNASKED_BYTES, Recorder};
use super::report::TurnReport;
use super::round::UpstreamRound;
use super::timeline::{RunState, named_run, run_id};
use crate::conversation::{Conversation, note_repeats};
use crate::http::Headers;
use crate::ids::Ids;
use crate::protocol::decode::{KeptItems, decode_with};
use crate::protocol::reply::{AnthropicBlocks, CallIds};
use crate::settings::{ModelServer, Settings, Targets};
use crate::{Api, Error, ErrorKind, Parser, Stop, Time, Usage};

/// A client's request, before it has a model and an upstream.
pub(crate) struct TurnRequest {
    pub(crate) conversation: Conversation,
    pub(crate) run: String,
    /// The client has named the run.
    is_session: bool,
    is_from_agent: bool,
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
        records_failure: bool,
    ) -> Result<Self, Error> {
        let (recorder, mut ids) = (
            Recorder::if_wanted(api, &body, settings, records_failure),
            Ids::new(seed),
        );
        let conversation = decode_with(api, headers, body, settings.max_depth, kept)?;
        let is_from_agent = settings.hand_over.unwrap_or_else(|| is_agent(headers));
        let (run, is_session) = (
            run_id(headers, &mut ids, settings),
            named_run(headers).is_some(),
        );
        Ok(Self {
            conversation,
            run,
            is_session,
            is_from_agent,
            recorder,
            ids,
        })
    }
}

#[derive(Debug)]
pub(crate) struct Turn<A> {
    pub(crate) audience: A,
    pub(crate) report: TurnReport,
    /// `None` while the turn runs.
    pub(crate) outcome: Option<Result<Stop, Error>>,
    plan: TurnPlan,
    itinerary: Itinerary,
    shown: Shown,
    round: Option<Box<UpstreamRound>>,
    attempts: Attempts,
    learner: Learner,
    holdback: Holdback,
    recorder: Option<Recorder>,
    /// This round's blocks, in case it pauses.
    content: AnthropicBlocks,
    missed: MissedCalls,
    extras: RoundExtras,
    evidence: Evidence,
    fallback: Fallback,
    /// The tool that the last round's failed call was for.
    meant: Option<String>,
    /// What the client is told. The report has what all rounds cost.
    client_usage: Usage,
    /// This round goes on from a pause.
    is_resumed: bool,
    call_ids: CallIds,
    ids: Ids,
}

impl<A: Audience> Turn<A> {
    /// Nothing is sent before the first [`advance`](Self::advance).
    pub(crate) fn new(
        request: TurnRequest,
        targets: Targets,
        settings: Arc<Settings>,
        now: Time,
    ) -> Result<Self, Error> {
        let TurnRequest {
            mut conversation,
            run,
            is_session,
            is_from_agent,
            recorder,
            mut ids,
        } = request;
        let note = note_repeats(&mut conversation.messages);
        let session = is_session.then_some(run.as_str());
        let (itinerary, target, why) =
            Itinerary::begin(targets, &conversation, session, &settings.sessions, now);
        let mut plan = TurnPlan::new(Arc::new(conversation), target, settings)?;
        plan.is_for_agent = is_from_agent && A::IS_CLIENT;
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
            evidence: Evidence::default(),
            fallback: Fallback::default(),
            meant: None,
            client_usage: Usage::default(),
            is_resumed: false,
            call_ids: CallIds::new(plan.conversation.api, ids.draw()),
            shown: Shown::default(),
            plan,
            itinerary,
            recorder,
            ids,
        };
        note.inspect(|note| turn.report.repeats(note));
        turn.arrive(why);
        turn.begin_round(now, None, false);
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
        [
            Some(round),
            self.audience.deadline(out),
            self.report.deadline(),
        ]
        .into_iter()
        .flatten()
        .min()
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
        Some(self.call_ids.given.as_slice())
            .filter(|ids| !ids.is_empty())
            .zip(self.missed.note())
    }

    /// A delivered call's id, and the signature that the next turn needs beside it.
    pub(crate) fn keepsake(&self) -> Option<(&str, String)> {
        self.extras.keepsake()
    }

    /// What `replay` reads, unless the turn was too large for it to be kept.
    pub(crate) fn recording(&self) -> Option<Vec<u8>> {
        self.recorder
            .as_ref()
            .filter(|it| it.held_bytes() <= MAX_UNASKED_BYTES)
            .map(|it| it.to_file(&self.plan))
    }

    /// Frees what is kept only in case the turn fails.
    pub(crate) fn economize(&mut self) {
        self.recorder.take_if(|recorder| !recorder.is_for_file());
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
            + self.evidence.held_bytes()
            + self.fallback.held_bytes()
            + self.plan.earlier.sequel.held_bytes
            + self.recorder.as_ref().map_or(0, Recorder::held_bytes)
    }

    fn begin_round(&mut self, at: Time, rung: Option<Rung>, is_resent: bool) {
        let (plan, retries_left) = (&self.plan, self.attempts.retries_left());
        self.report.round(plan, rung);
        if let Some(recorder) = &mut self.recorder {
            recorder.begin_round(retries_left);
        }
        let mut parser = Parser::new(
            plan.upstream.dialect,
            plan.conversation.tools(),
            plan.parser_options(retries_left),
        );
        // Asked for once before any frame, so that they are collected.
        parser.chat_extras();
        self.round = Some(Box::new(UpstreamRound::new(parser, plan, at, is_resent)));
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
