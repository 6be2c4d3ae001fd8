//! Chooses which of its route's targets a turn asks: at first, after a failure, and when the model
//! cannot make a call. A relayed request uses the same [`Untried`] list and the same health
//! records.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::mem;
use std::time::Duration;

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use toolgate_parser::named_enum;

use super::plan::TurnPlan;
use crate::config::Level;
use crate::conversation::{Conversation, Role};
use crate::io::Outbox;
use crate::upstreams::{
    Detour, ModelServer, Sessions, TURN_ENDPOINT, Target, TargetHealth, Targets,
    is_upstream_failure,
};
use crate::{Error, ErrorKind, Time};

pub(crate) const ANSWERED_BY: &str = "x-toolgate-answered-by";
const NOT_IN_FIELD: &AsciiSet = &CONTROLS.add(b' ').add(b';').add(b',').add(b'%');
/// A machine that is switched off keeps the system trying to connect for minutes, which is too
/// long while another upstream could answer. With no other, the request waits, since the server
/// may only be busy.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

named_enum! {
    /// Why a target is asked.
    pub enum Why {
        /// It is the first of its route.
        FirstChoice = "first_choice",
        /// It has the session's prompt cached.
        Session = "session",
        /// Those before it are resting.
        Resting = "resting",
        /// The one before it has failed.
        Fallback = "fallback",
        /// The prompt did not fit the one before it.
        Overflow = "overflow",
        /// The model before it made no usable call.
        Escalation = "escalation",
    }
}

impl Why {
    /// The value of [`ANSWERED_BY`]. It is escaped, since a model's name may be a client's text.
    pub(crate) fn field(self, target: &str) -> String {
        format!(
            "{}; reason={self}",
            utf8_percent_encode(target, NOT_IN_FIELD)
        )
    }
}

/// The targets that a request has not asked yet, in the route's order.
#[derive(Debug, Default)]
pub(crate) struct Untried {
    targets: Vec<Target>,
    endpoint: &'static str,
}

impl Untried {
    pub(crate) fn new(targets: Vec<Target>, endpoint: &'static str) -> Self {
        Self { targets, endpoint }
    }

    /// Takes the first target that is not resting. If all are, the first is still better than an error.
    pub(crate) fn take_first(&mut self, now: Time) -> Option<(Target, Why)> {
        let at = self.position_awake(|_| true, now).unwrap_or(0);
        let why = if at == 0 {
            Why::FirstChoice
        } else {
            Why::Resting
        };
        Some((self.take(at)?, why))
    }

    /// The same after `failed` has given `error`. If that upstream could not be reached or has
    /// hung, its other models are tried last.
    pub(crate) fn take_after(
        &mut self,
        failed: &ModelServer,
        error: &Error,
        now: Time,
    ) -> Option<Target> {
        let is_gone = matches!(error.kind, ErrorKind::Disconnected | ErrorKind::Timeout);
        let may_answer = |target: &Target| !is_gone || target.server.name != failed.name;
        self.take(self.position_awake(may_answer, now).unwrap_or(0))
    }

    /// The first `wanted` target that its health admits. That may use up the target's one probe,
    /// so the caller must then ask it.
    fn position_awake(&self, wanted: impl Fn(&Target) -> bool, now: Time) -> Option<usize> {
        self.targets
            .iter()
            .position(|target| wanted(target) && target.health(self.endpoint).admit(now))
    }

    fn take(&mut self, at: usize) -> Option<Target> {
        if at >= self.targets.len() {
            return None;
        }
        let mut target = self.targets.remove(at);
        let is_elsewhere = |other: &Target| other.server.name != target.server.name;
        if self.targets.iter().any(is_elsewhere) {
            target.server.connect_timeout = Some(CONNECT_TIMEOUT);
        }
        Some(target)
    }
}

/// Where a turn can still go.
#[derive(Debug, Default)]
pub(super) struct RouteState {
    untried: Untried,
    escalation: Option<Target>,
    /// `None` on a route of one target.
    session: Option<Session>,
}

#[derive(Debug)]
struct Session {
    owner: String,
    /// Of the owner, the session and the route.
    digest: u64,
    /// The route's first target, as `upstream/model`.
    first_choice: String,
    /// An earlier turn of the session fell back to this target, and this turn has gone straight
    /// there.
    is_on_detour: bool,
    /// Set once the prompt has overflowed a target.
    overflow_tokens: Option<u64>,
}

impl RouteState {
    /// Chooses the first target to ask. `session_id` is the client's own name for the session.
    pub(super) fn begin(
        targets: Targets,
        conversation: &Conversation,
        session_id: Option<&str>,
        sessions: &Sessions,
        now: Time,
    ) -> (Self, Target, Why) {
        let mut route = Self {
            escalation: targets.escalation,
            ..Self::default()
        };
        let first = targets.first;
        if targets.others.is_empty() {
            return (route, first, Why::FirstChoice);
        }
        let mut session = Session::new(targets.owner, session_id, conversation, &first);
        let in_order = [first.clone()].into_iter().chain(targets.others);
        route.untried = Untried::new(in_order.collect(), TURN_ENDPOINT);

        // With no id, a conversation that has no answer yet is a new session, whatever it opens with.
        let mut messages = conversation.messages.iter();
        let is_under_way = session_id.is_some() || messages.any(|it| it.role == Role::Assistant);
        let mut chosen = None;
        if is_under_way
            && let Some(detour) = sessions.detour(&session.owner, session.digest, now)
            && is_still_needed(&detour, &first, conversation)
            && let Some(at) = route
                .untried
                .position_awake(|target| target.to_string() == detour.target, now)
        {
            session.is_on_detour = true;
            chosen = route.untried.take(at).map(|target| (target, Why::Session));
        }
        route.session = Some(session);
        let (target, why) = chosen
            .or_else(|| route.untried.take_first(now))
            .unwrap_or((first, Why::FirstChoice));
        (route, target, why)
    }

    pub(super) fn has_fallback(&self) -> bool {
        !self.untried.targets.is_empty()
    }

    /// Notes `error` in the health of the target of `plan`. Says whether it is the upstream's failure.
    pub(super) fn note_failure(&self, error: &Error, plan: &TurnPlan, out: &mut Outbox) -> bool {
        let conversation = self.session.as_ref().map_or(0, |session| session.digest);
        note_failure(error, &health_of(plan), conversation, out)
    }

    pub(super) fn note_answer(&self, plan: &TurnPlan, out: &mut Outbox) {
        note_answer(&health_of(plan), out);
    }

    /// The plan for the next target that may get past `error`, and that can take the request at all.
    pub(super) fn fall_back(
        &mut self,
        error: &Error,
        plan: &TurnPlan,
        now: Time,
    ) -> Option<(TurnPlan, Why)> {
        let session = self.session.as_mut()?;
        if mem::take(&mut session.is_on_detour) {
            let sessions = &plan.settings.router.sessions;
            sessions.end_detour(&session.owner, session.digest);
        }
        let mut why = Why::Fallback;
        let targets = &mut self.untried.targets;
        match error.kind {
            ErrorKind::AttemptsExhausted => return None,
            ErrorKind::ContextOverflow => {
                why = Why::Overflow;
                let window = plan.upstream.model(&plan.conversation.model).context_window;
                let too_small = window.unwrap_or(plan.input_estimate);
                targets.retain(|target| target.facts().context_window > Some(too_small));
                // The threshold has a margin, since the estimate is of the prompt as it was
                // prepared for this one upstream.
                session.overflow_tokens = Some(plan.input_estimate / 4 * 3);
            }
            _ if is_upstream_failure(error) => {}
            // If the upstream refuses the request itself, that error goes to the client. The one
            // exception is a first choice that the turn has skipped, which is asked now.
            _ => targets.retain(|target| target.to_string() == session.first_choice),
        }
        loop {
            let target = self.untried.take_after(&plan.upstream, error, now)?;
            if let Ok(moved) = plan.moved_to(target) {
                return Some((moved, why));
            }
        }
    }

    pub(super) fn can_escalate(&self, plan: &TurnPlan) -> bool {
        self.escalation
            .as_ref()
            .is_some_and(|target| target.to_string() != plan.target())
    }

    /// Takes the plan for the stronger model. It clears the route, since no target follows an
    /// escalation and the session does not move.
    pub(super) fn escalate(&mut self, plan: &TurnPlan) -> Option<TurnPlan> {
        plan.moved_to(mem::take(self).escalation?).ok()
    }

    /// Remembers that the target of `plan` has answered, and so has the session's prompt cached.
    pub(super) fn settle_at(&self, plan: &TurnPlan, now: Time) {
        let Some(session) = &self.session else {
            return;
        };
        let sessions = &plan.settings.router.sessions;
        let target = plan.target();
        if target == session.first_choice {
            sessions.end_detour(&session.owner, session.digest);
        } else if !session.is_on_detour {
            let detour = Detour {
                target,
                since: now,
                overflow_tokens: session.overflow_tokens,
            };
            sessions.begin_detour(&session.owner, session.digest, detour);
        }
    }
}

impl Session {
    /// A session with no id is known by its first message.
    fn new(owner: String, id: Option<&str>, conversation: &Conversation, first: &Target) -> Self {
        let first_choice = first.to_string();
        let mut messages = conversation.messages.iter();
        let opening = messages
            .find(|message| message.role == Role::User)
            .map(|message| message.content.joined());
        let known_by = id.or(opening.as_ref().map(|text| text.escaped()));
        Self {
            digest: digest((&owner, known_by, &first_choice)),
            owner,
            first_choice,
            is_on_detour: false,
            overflow_tokens: None,
        }
    }
}

/// Whether the reason for which a session left its `first` target still holds.
fn is_still_needed(detour: &Detour, first: &Target, conversation: &Conversation) -> bool {
    match detour.overflow_tokens {
        Some(tokens) => conversation.estimate_input_tokens() >= tokens,
        None => first.health(TURN_ENDPOINT).is_down(),
    }
}

fn health_of(plan: &TurnPlan) -> TargetHealth {
    TargetHealth::of(&plan.upstream, &plan.conversation.model, TURN_ENDPOINT)
}

/// Tells one conversation from another. The hasher has fixed keys, so it needs no randomness.
pub(crate) fn digest(conversation: impl std::hash::Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(conversation)
}

/// Notes that a target has answered.
pub(crate) fn note_answer(health: &TargetHealth, out: &mut Outbox) {
    if health.note_answer() && out.settings().has_routes() {
        let (endpoint, model) = &health.key;
        let line = format!(
            "upstream {} answers again for {model} ({endpoint})",
            health.upstream
        );
        out.log(Level::Info, &line);
    }
}

/// Notes `error` in a target's health, and says whether it is the upstream's failure.
/// `conversation` is a [`digest`] of whose request it was.
pub(crate) fn note_failure(
    error: &Error,
    health: &TargetHealth,
    conversation: u64,
    out: &mut Outbox,
) -> bool {
    // A server whose parser fails on one reply is still working.
    if !is_upstream_failure(error) || error.unparsed_reply.is_some() {
        return false;
    }
    if health.note_failure(error, conversation, out.now) && out.settings().has_routes() {
        let (endpoint, model) = &health.key;
        let upstream = &health.upstream;
        let line = format!("upstream {upstream} cools down for {model} ({endpoint}): {error}");
        out.log(Level::Warn, &line);
    }
    true
}
