//! One turn: a client's request, the rounds that it takes upstream, and the reply.
//!
//! ```text
//!              ┌──── Resume, Resend, Adapt, Retry: a new round ───────────────┐
//!              │  ┌─ FallBack, Escalate: a new target and a new round ────────┤
//!              ▼  ▼                                                           │
//! request ─► round: ask the target, read its events, deliver them ─► policy::decide
//!              │                                                              │ End
//!              └─ the client left, or a limit was passed ─► error             ▼
//!                                                              answer, hand-over or error
//! ```
//!
//! The state has three parts, and each is replaced whole:
//!
//! | Part | Holds | Replaced |
//! | --- | --- | --- |
//! | [`RoundState`] | One upstream request, and what its answer has shown | After every round |
//! | [`TargetState`] | The request as one model gets it, and the retries left there | When the turn goes to another target |
//! | [`ReplyState`] | What the client has been given | When a reply that was not sent yet is discarded |
//!
//! [`policy`] decides what follows a round, and `next.rs` carries that out. The turn tells what it
//! does as [`TurnEvent`]s, and never reads them back. It may use every module but `report`,
//! `exchange`, `run`, `agents` and `gateway`.

mod event;
mod learning;
mod markup;
mod next;
mod plan;
mod policy;
mod recording;
mod reply;
mod request;
mod round;
mod route;
mod stale_thinking;
mod target;
mod usage;
mod window;

use std::sync::Arc;

pub(crate) use event::EventQueue;
pub use event::{CallProgress, ClientPresence, HandOver, Hints, LeftOut, TurnEvent};
pub(crate) use plan::TurnPlan;
pub use policy::{Reason, Rung};
pub(crate) use recording::KeptRecording;
pub use recording::{Replay, ReplayOptions, ReplayedRound, replay, replay_file};
pub(crate) use reply::{Recipient, Responder};
pub(crate) use request::{TurnRequest, run_id, session_of};
pub use route::Why;
pub(crate) use route::{ANSWERED_BY, Untried, digest, note_answer, note_failure};
pub(crate) use usage::add_usage;

use self::policy::{Backup, HandOverMode};
use self::recording::Recorder;
use self::reply::ReplyState;
use self::round::RoundState;
use self::route::RouteState;
use self::target::TargetState;
use self::usage::TurnUsage;
use crate::base::ids::Ids;
use crate::config::Settings;
use crate::conversation::note_repeats;
use crate::io::{Outbox, UpstreamInput};
use crate::upstreams::{Match, ModelServer, Target, Targets};
use crate::{Error, ErrorKind, Stop, Time, Usage};

/// A turn for a recipient `R`, which is a client's connection or an agent loop's history.
#[derive(Debug)]
pub(crate) struct Turn<R> {
    reply: ReplyState<R>,
    target: TargetState,
    round: RoundState,
    /// The targets that the turn may still go to.
    route: RouteState,
    backup: Backup,
    usage: TurnUsage,
    recorder: Option<Recorder>,
    /// The client is the terminal interface of an agent, at which a person waits.
    is_terminal_agent: bool,
    run: String,
    ids: Ids,
    /// What has happened and has not been reported yet.
    pub(crate) events: EventQueue,
    /// `None` while the turn runs.
    pub(crate) result: Option<Result<Stop, Error>>,
}

impl<R: Recipient> Turn<R> {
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
            hand_over,
            is_terminal_agent,
            recorder,
            mut ids,
        } = request;
        let repeats_note = note_repeats(&mut conversation.messages);
        for Target { server, model, .. } in targets.iter() {
            server.lessons.expire(&server.url, model, now);
        }
        let session = if is_session { Some(run.as_str()) } else { None };
        let (route, target, why) = RouteState::begin(
            targets,
            &conversation,
            session,
            &settings.router.sessions,
            now,
        );
        if target.how == Match::StandIn {
            // The reply names the model as the conversation does. The user did not choose this
            // one, so it must not answer under the name that was asked for.
            conversation.model.clone_from(&target.model);
        }
        let max_attempts = settings.max_attempts;
        let plan = TurnPlan::new(Arc::new(conversation), target, settings)?;

        let mut events = EventQueue::new(now);
        events.push(TurnEvent::Started {
            api: plan.conversation.api,
            run: run.clone(),
        });
        for (tool, failed, text) in plan.conversation.latest_results() {
            events.push(TurnEvent::ResultReceived {
                tool: tool.into(),
                failed,
                text,
            });
        }
        if !plan.conversation.repairs.is_empty() {
            let repairs = plan
                .conversation
                .repairs
                .iter()
                .map(|repair| repair.as_str());
            events.push(TurnEvent::HistoryRepaired(repairs.collect()));
        }
        if let Some(note) = repeats_note {
            events.push(TurnEvent::RepeatsPointedOut(note));
        }

        let mut turn = Self {
            reply: ReplyState::new(&plan, &run, &mut ids, now),
            target: TargetState::new(plan, max_attempts),
            round: RoundState::default(),
            backup: Backup::new(if R::IS_CLIENT {
                hand_over
            } else {
                HandOverMode::Never
            }),
            usage: TurnUsage::default(),
            result: None,
            route,
            is_terminal_agent,
            recorder,
            run,
            ids,
            events,
        };
        turn.announce_target(why);
        turn.begin_round(round::Start::at(now));
        Ok(turn)
    }

    /// Moves on by one input from the upstream, or by the clock.
    pub(crate) fn advance(&mut self, mut input: Option<UpstreamInput<'_>>, out: &mut Outbox) {
        if let Some(why) = out.lost() {
            return self.abort(Error::new(ErrorKind::Disconnected, why), out);
        }
        self.events.now = out.now;
        while let Some(mut upstream) = self.round.upstream.take() {
            let Some(ended) = self
                .read_round(&mut upstream, input.take(), out)
                .transpose()
            else {
                self.reply.recipient.flush(upstream.is_streaming(), out);
                self.reply.narrator.check_timer(&mut self.events);
                self.round.upstream = Some(upstream);
                break;
            };
            self.after_round(ended, out);
        }
    }

    /// Ends the turn with an error, unless it is over.
    pub(crate) fn abort(&mut self, error: Error, out: &mut Outbox) {
        if self.round.upstream.take().is_some() {
            self.events.now = out.now;
            self.fail(error, out);
        }
    }

    /// When [`advance`](Self::advance) must be called even if no input comes.
    pub(crate) fn deadline(&self, out: &Outbox) -> Option<Time> {
        let round = self.round.upstream.as_ref()?.deadline(out);
        let others = [
            self.reply.recipient.deadline(out),
            self.reply.narrator.deadline(),
            self.progress_deadline(),
        ];
        others.into_iter().flatten().chain([round]).min()
    }

    pub(crate) fn recipient(&self) -> &R {
        &self.reply.recipient
    }

    pub(crate) fn recipient_mut(&mut self) -> &mut R {
        &mut self.reply.recipient
    }

    pub(crate) fn into_recipient(self) -> R {
        self.reply.recipient
    }

    /// The tokens of all rounds so far.
    pub(crate) fn tokens_spent(&self) -> Usage {
        self.usage.spent
    }

    /// The memory keys of the delivered calls, and a note on any calls that did not run. The next
    /// request must show the model that note behind the results of the delivered calls.
    pub(crate) fn missed_calls_note(&self) -> (&[String], Option<Arc<str>>) {
        (&self.reply.call_ids.memory_keys, self.round.missed.note())
    }

    /// The signature that the next request must send beside the delivered calls.
    pub(crate) fn call_signature(&self) -> Option<String> {
        if !self.reply.has_calls() {
            return None;
        }
        self.round.extras.signature()
    }

    /// The recording of a turn that is over, unless it is too large to be kept in memory.
    pub(crate) fn take_recording(&mut self) -> Option<KeptRecording> {
        self.recorder.take()?.keep(&self.target.plan)
    }

    /// Whether so many more bytes of the answer could complete a call that takes long to check.
    pub(crate) fn may_check_for_long(&self, answer_bytes: usize) -> bool {
        let Some(upstream) = &self.round.upstream else {
            return false;
        };
        let call_bytes = upstream.parser.held_bytes() + answer_bytes;
        self.round.tools.may_check_for_long(call_bytes)
    }

    /// Frees the recording if it is kept only in case the turn fails.
    pub(crate) fn drop_optional_recording(&mut self) {
        self.recorder.take_if(|recorder| !recorder.is_for_file());
    }

    /// The upstream as the last round asked it, and the model.
    pub(crate) fn target(&self) -> (&ModelServer, &str) {
        (
            &self.target.plan.upstream,
            &self.target.plan.conversation.model,
        )
    }

    /// The memory that counts toward `MAX_HELD_BYTES`.
    pub(crate) fn held_bytes(&self) -> usize {
        self.reply.held_bytes()
            + self.target.held_bytes()
            + self.round.held_bytes()
            + self.backup.held_bytes()
            + self.recorder.as_ref().map_or(0, Recorder::held_bytes)
    }
}
