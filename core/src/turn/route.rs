//! Which of its route's targets a turn asks: first, after a failure, and when the model cannot make a call.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::plan::TurnPlan;
use crate::config::Level;
use crate::conversation::{Conversation, Role};
use crate::io::Outbox;
use crate::upstreams::{ModelServer, Sessions, Stay, Target, Targets, is_outage};
use crate::{Error, ErrorKind, Time};
use toolgate_parser::named_enum;

pub(crate) const ANSWERED_BY: &str = "x-toolgate-answered-by";
const NOT_IN_FIELD: &AsciiSet = &CONTROLS.add(b' ').add(b';').add(b',').add(b'%');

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
    /// The value of [`ANSWERED_BY`]. A model's name may be a client's text.
    pub(crate) fn field(self, target: &str) -> String {
        format!(
            "{}; reason={self}",
            utf8_percent_encode(target, NOT_IN_FIELD)
        )
    }
}

/// Takes the first target that is not resting. If all are, the first is still better than an error.
/// An upstream that has just `failed` with a status may well serve another of its models.
pub(crate) fn take_next(
    untried: &mut Vec<Target>,
    failed: Option<(&ModelServer, &Error)>,
    now: Time,
) -> Option<Target> {
    let has_answered =
        |error: &Error| !matches!(error.kind, ErrorKind::Disconnected | ErrorKind::Timeout);
    let spared = failed
        .filter(|(_, error)| has_answered(error))
        .map(|(server, _)| &server.name);
    let is_awake =
        |Target { server, .. }: &Target| spared == Some(&server.name) || server.health.admit(now);
    let at = untried.iter().position(is_awake).unwrap_or(0);
    (!untried.is_empty()).then(|| untried.remove(at))
}

#[derive(Debug, Default)]
pub(super) struct Itinerary {
    untried: Vec<Target>,
    escalation: Option<Target>,
    /// `None` on a route of one target.
    session: Option<SessionPlace>,
}

#[derive(Debug)]
struct SessionPlace {
    digest: u64,
    /// The route's first target.
    home: String,
    least_tokens: u64,
}

impl Itinerary {
    /// `session` is the client's own name for it. One with no name is known by its first message.
    pub(super) fn begin(
        Targets {
            first,
            others: mut untried,
            escalation,
        }: Targets,
        conversation: &Conversation,
        session: Option<&str>,
        sessions: &Sessions,
        now: Time,
    ) -> (Self, Target, Why) {
        if untried.is_empty() {
            return (
                Self {
                    escalation,
                    ..Self::default()
                },
                first,
                Why::FirstChoice,
            );
        }
        let (home, messages) = (first.to_string(), &conversation.messages);
        let opening = messages
            .iter()
            .find(|it| it.role == Role::User)
            .map(|it| it.content.joined());
        let known_by = session.or(opening.as_ref().map(|text| text.escaped()));
        let digest = BuildHasherDefault::<DefaultHasher>::default().hash_one((known_by, &home));
        let is_under_way =
            session.is_some() || messages.iter().any(|it| it.role == Role::Assistant);
        let stay = sessions
            .get(digest, || conversation.estimate_input_tokens(), now)
            .filter(|_| is_under_way);
        let cached = stay.and_then(|stay| {
            let is_cached =
                |it: &Target| it.to_string() == stay.target && it.server.health.admit(now);
            Some((untried.iter().position(is_cached)?, stay.least_tokens))
        });
        let elsewhere = match cached {
            Some((at, _)) => Some((at, Why::Session)),
            None if first.server.health.admit(now) => None,
            None => untried
                .iter()
                .position(|it| it.server.health.admit(now))
                .map(|at| (at, Why::Resting)),
        };
        let (target, why) = match elsewhere {
            Some((at, why)) => {
                untried.insert(0, first);
                (untried.remove(at + 1), why)
            }
            None => (first, Why::FirstChoice),
        };
        let least_tokens = cached.map_or(0, |(_, tokens)| tokens);
        (
            Self {
                untried,
                escalation,
                session: Some(SessionPlace {
                    digest,
                    home,
                    least_tokens,
                }),
            },
            target,
            why,
        )
    }

    /// Whether any target is left for an upstream that is out.
    pub(super) fn has_fallback(&self) -> bool {
        !self.untried.is_empty()
    }

    /// The plan for the next target that may get past `error`, and that can take the request at all.
    pub(super) fn fall_back(
        &mut self,
        error: &Error,
        plan: &TurnPlan,
        now: Time,
    ) -> Option<(TurnPlan, Why)> {
        let why = match error.kind {
            ErrorKind::ContextOverflow => Why::Overflow,
            _ if is_outage(error) => Why::Fallback,
            _ => return None,
        };
        if why == Why::Overflow {
            let window = plan.upstream.model(&plan.conversation.model).context_window;
            let too_small = Some(window.unwrap_or(plan.input_estimate));
            self.untried
                .retain(|target| target.facts().context_window > too_small);
            // Less a margin, since the estimate is of the prompt as one upstream is sent it.
            self.session
                .iter_mut()
                .for_each(|session| session.least_tokens = plan.input_estimate / 4 * 3);
        }
        let mut targets =
            std::iter::from_fn(|| take_next(&mut self.untried, Some((&plan.upstream, error)), now));
        Some((targets.find_map(|target| plan.moved_to(target).ok())?, why))
    }

    pub(super) fn can_escalate(&self, plan: &TurnPlan) -> bool {
        self.escalation
            .as_ref()
            .is_some_and(|target| target.to_string() != plan.target())
    }

    /// Nothing follows an escalation, and the session stays where it was.
    pub(super) fn escalate(&mut self, plan: &TurnPlan) -> Option<TurnPlan> {
        plan.moved_to(std::mem::take(self).escalation?).ok()
    }

    /// The target of `plan` has answered, and so has the prompt cached.
    pub(super) fn settle_at(&self, plan: &TurnPlan, now: Time) {
        let Some(SessionPlace {
            digest,
            home,
            least_tokens,
        }) = &self.session
        else {
            return;
        };
        let stay = Stay {
            target: plan.target(),
            least_tokens: *least_tokens,
            at: now,
        };
        plan.settings
            .router
            .sessions
            .set(*digest, Some(stay).filter(|stay| stay.target != *home));
    }
}

/// Notes in the upstream's health that it has answered.
pub(crate) fn note_answer(upstream: &ModelServer, out: &mut Outbox) {
    if upstream.health.note_answer() && out.settings().has_routes() {
        out.log(
            Level::Info,
            &format!("upstream {} answers again", upstream.name),
        );
    }
}

/// Notes `error` in the upstream's health, and says whether it shows that the upstream is out of order.
pub(crate) fn note_failure(error: &Error, upstream: &ModelServer, out: &mut Outbox) -> bool {
    // A server whose parser fails on one reply is still working.
    if !is_outage(error) || error.unparsed_reply.as_deref().is_some() {
        return false;
    }
    if upstream.health.outage().is_none() && out.settings().has_routes() {
        out.log(
            Level::Warn,
            &format!("upstream {} is rested: {error}", upstream.name),
        );
    }
    upstream.health.note_failure(error, out.now);
    true
}
