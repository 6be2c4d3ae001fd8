//! Takes a turn to another of its route's targets, where the client cannot tell or is not harmed.

use super::Turn;
use crate::exchange::audience::Audience;
use crate::exchange::itinerary::Why;
use crate::exchange::ladder::{Attempts, Complaint, Decision, Rung};
use crate::exchange::outbox::Outbox;
use crate::exchange::plan::TurnPlan;
use crate::exchange::score::Mark;
use crate::{Error, ErrorKind, Event, Part, Stop};
use toolgate_parser::internal::json::walk;

/// What the audience has been given.
#[derive(Debug, Default)]
pub(super) struct Shown {
    /// Another target would say it again.
    pub(super) in_this_round: bool,
    /// No other upstream could go on from it.
    signed: bool,
}

impl Shown {
    pub(super) fn note(&mut self, event: &Event<'_>) {
        match event {
            Event::Text(text) | Event::Reasoning(text) => {
                self.in_this_round = self.in_this_round || !text.trim_start().is_empty()
            }
            Event::Signature(signature) => self.signed |= !signature.is_empty(),
            // Such as redacted thinking, or a tool that the upstream runs.
            Event::Opaque {
                part: Part::BlockStart,
                json,
                ..
            } if !matches!(
                walk::text(json, "type").as_deref(),
                Some("text" | "thinking")
            ) =>
            {
                (self.in_this_round, self.signed) = (true, true)
            }
            _ => {}
        }
    }
}

impl<A: Audience> Turn<A> {
    pub(super) fn can_escalate(&self) -> bool {
        self.call_ids.given.is_empty()
            && !self.shown.signed
            && self.report.tally.pauses == 0
            && self.itinerary.can_escalate(&self.plan)
    }

    /// Follows the ladder's `decision` with a move, if the route has a target for it.
    pub(super) fn move_on(&mut self, decision: Decision, out: &mut Outbox) -> Decision {
        match decision {
            Decision::Spent(complaint, ending) if self.can_escalate() => {
                self.escalate(complaint, ending, out)
            }
            Decision::Spent(_, Err(ref error)) => self.fall_back(error, out).unwrap_or(decision),
            Decision::GiveUp(ref error) => self.fall_back(error, out).unwrap_or(decision),
            Decision::Resend(ref error, _) if self.itinerary.has_fallback() => {
                self.fall_back(error, out).unwrap_or(decision)
            }
            decision => decision,
        }
    }

    fn fall_back(&mut self, error: &Error, out: &mut Outbox) -> Option<Decision> {
        self.report.upstream_failed(error, &self.plan, out);
        let has_begun =
            self.shown.in_this_round || self.shown.signed || !self.call_ids.given.is_empty();
        if self.report.tally.pauses > 0 || has_begun && !self.audience.is_unsent() {
            return None;
        }
        let (plan, why) = self.itinerary.fall_back(error, &self.plan, out.now)?;
        self.report
            .retry(why.as_str(), &format!("{}: {error}", self.plan.target()));
        // A client that hears of an overflow makes room, and needs no other target then.
        if error.kind == ErrorKind::ContextOverflow {
            self.fallback.ending = Some(Err(error.clone()));
        }
        if has_begun {
            self.audience = A::new(&plan, self.report.run(), self.ids.draw(), out.now);
            (self.holdback, self.shown, self.fallback.first_answer) = Default::default();
            self.call_ids.given.clear();
            self.report.retract_calls();
        }
        self.report.mark(Mark::Failed);
        let attempts = plan.settings.max_attempts;
        self.go_to(plan, why, attempts, out);
        Some(Decision::Move(None))
    }

    /// The other model gets one round. If that fails, the turn ends as it would have without.
    fn escalate(
        &mut self,
        complaint: Complaint,
        ending: Result<Stop, Error>,
        out: &mut Outbox,
    ) -> Decision {
        let Some(plan) = self.itinerary.escalate(&self.plan) else {
            return Decision::Spent(complaint, ending);
        };
        self.report
            .retry(complaint.trigger.name(), &complaint.detail);
        self.fallback.keep(&self.evidence, self.plan.is_for_agent);
        self.fallback.ending = Some(ending);
        self.report.mark(Mark::Escalated);
        self.go_to(plan, Why::Escalation, 1, out);
        Decision::Move(Some(Rung::Escalate))
    }

    fn go_to(&mut self, plan: TurnPlan, why: Why, attempts: usize, out: &mut Outbox) {
        // A recording holds one dialect and one model.
        if let Some(recorder) = &mut self.recorder {
            recorder.save(&self.plan, &mut self.ids, out);
            recorder.forget_rounds();
        }
        (self.plan, self.attempts, self.learner) =
            (plan, Attempts::new(attempts), Default::default());
        self.meant = None;
        self.holdback.on_retry();
        self.arrive(why);
    }

    pub(super) fn arrive(&mut self, why: Why) {
        let target = self.plan.settings.redact(&self.plan.target());
        self.audience.answered_by(why.field(&target));
        self.report.arrive(&self.plan, why);
    }
}
