//! The policy: [`Turn::decide`] is the one function that decides what follows a round.
//!
//! | File | Job |
//! | --- | --- |
//! | `detect.rs` | Finds what is wrong with a round |
//! | `lead_in.rs` | Tells an announced step from a request to the user |
//! | `reasons.rs` | The table of retry reasons, with the rule for each |
//! | `budget.rs` | Counts retries against those rules |
//! | `correction.rs` | Shows the model its failed round |
//! | `values.rs` | Tells whether a retry has changed a call's values |
//! | `backup.rs` | Keeps what the client gets if the retries bring nothing better |
//!
//! It may use the rest of `turn`, and the parser's `hints`.

mod backup;
mod budget;
mod correction;
mod detect;

mod lead_in;
mod reasons;
mod values;

use std::mem;
use std::time::Duration;

pub(super) use backup::{Backup, HandOverMode};
pub(super) use budget::{Budget, RetriesLeft};
pub(super) use correction::correct;
pub(super) use detect::Problem;

use reasons::Severity;
pub use reasons::{Reason, Rung};

use super::learning::Adaptation;
use super::plan::TurnPlan;
use super::reply::Recipient;
use super::route::Why;
use super::{Turn, TurnEvent};
use crate::io::Outbox;
use crate::upstreams::Quirk;
use crate::{Call, Channel, End, Error, ErrorKind, Stop, Time};

/// What follows a round.
#[derive(Debug)]
pub(super) enum Next {
    /// The server wants the request in another form, which the plan now has. It costs no attempt.
    Adapt(Adaptation),
    /// The server paused its own tool loop. Send its content back, so that it goes on.
    Resume,
    /// The connection was lost. Send the same request again.
    Resend {
        error: Error,
        delay: Duration,
    },
    /// Tell the model of the problem, and ask again.
    Retry {
        problem: Problem,
        rung: Rung,
    },
    /// Ask the route's stronger model. `result` is how the turn would end without it.
    Escalate {
        plan: Box<TurnPlan>,
        problem: Problem,
        result: Result<Stop, Error>,
    },
    /// Ask the route's next target.
    FallBack {
        plan: Box<TurnPlan>,
        why: Why,
        error: Error,
    },
    End(Ending),
}

/// What the client gets in the end.
#[derive(Debug)]
pub(super) enum Ending {
    /// The last round stands.
    Answer(Stop),
    /// An earlier answer stands, because the retry after it brought no call.
    FirstAnswer(Stop),
    /// Calls that stayed faulty, as the model wrote them.
    HandOverCalls(Vec<Call>),
    /// Text in place of a call that cannot go out.
    HandOverText(Option<String>),
    Fail(Error),
}

impl<R: Recipient> Turn<R> {
    /// Decides what follows the round that has `ended`. The first step that applies wins.
    pub(super) fn decide(&mut self, ended: Result<End, Error>, out: &mut Outbox) -> Next {
        let meant_before = self.target.meant_tool.take();
        self.target.meant_tool = self
            .round
            .evidence
            .meant_tool(meant_before.as_deref())
            .map(str::to_owned);

        // A request that the server refused or mishandled is dealt with before any fault of the
        // model.
        if let Some(adaptation) = self.adapt_request(&ended, out.now) {
            return Next::Adapt(adaptation);
        }
        if matches!(
            ended,
            Ok(End {
                stop: Stop::Pause,
                ..
            })
        ) && self.target.budget.spend_resume()
        {
            return Next::Resume;
        }
        if let Err(error) = &ended
            && error.kind == ErrorKind::Disconnected
            && self.can_resend()
            && let Some(delay) = self.target.budget.spend_resend()
        {
            // Another target is more likely to answer than a server that has just dropped a
            // connection.
            if self.route.has_fallback()
                && let Some(next) = self.next_target(error, out)
            {
                return next;
            }
            return Next::Resend {
                error: error.clone(),
                delay,
            };
        }

        let problem = self.find_problem(&ended);
        let mut result = ended.map(|end| end.stop);
        let mut unsolved = None;
        if let Some(problem) = problem {
            if let Some(rung) = self.target.budget.spend_retry(problem.reason) {
                let rung = if self.can_take(rung) {
                    rung
                } else {
                    Rung::Correct
                };
                return Next::Retry { problem, rung };
            }
            let severity = problem.reason.rule().severity;
            if severity == Severity::Unusable {
                result = Err(self.target.budget.exhausted(&problem));
            }
            // Do not escalate when the retry was only a guess that a call was meant.
            if severity != Severity::Guess || result.is_err() {
                if self.can_escalate()
                    && let Some(plan) = self.route.escalate(&self.target.plan)
                {
                    return Next::Escalate {
                        plan: Box::new(plan),
                        problem,
                        result,
                    };
                }
                unsolved = Some(problem);
            }
        }

        if let Err(error) = &result
            && let Some(next) = self.next_target(error, out)
        {
            return next;
        }
        if let Some(Problem { reason, detail, .. }) = unsolved {
            self.events.push(TurnEvent::GaveUp {
                reason,
                detail: detail.clone(),
            });
            // The client counts on a format that the server was never asked to enforce.
            if reason == Reason::OutputMismatch && !self.target.plan.has_sent_format() {
                let message =
                    format!("the model's answer does not follow the output format: {detail}");
                return Next::End(Ending::Fail(Error::new(
                    ErrorKind::AttemptsExhausted,
                    message,
                )));
            }
        }
        Next::End(self.best_ending(result))
    }

    /// Whether a call that does not fit its schema can still be asked for again. If not, it goes out at once.
    pub(super) fn can_ask_about(&self, call: &Call) -> bool {
        let can_retry = self.target.budget.retries_left() != RetriesLeft::None
            && !self.backup.was_asked_about(call);
        !self.reply.has_calls() && (can_retry || self.can_escalate())
    }

    /// Whether the reply has content that another target would give a second time.
    pub(super) fn has_begun_reply(&self) -> bool {
        self.round.has_shown || self.reply.is_signed || self.reply.has_calls()
    }

    /// Whether a round whose connection was lost may be asked for again.
    ///
    /// Once it has content, retrying is the client's job. But Claude Code's terminal interface does not
    /// retry after a finished text block, and a call's start has finished it.
    fn can_resend(&self) -> bool {
        let reply = &self.reply;
        let will_not_retry = self.is_terminal_agent && reply.has_ended_prose;
        !self.round.evidence.has_content
            || (will_not_retry && !reply.has_calls() && !reply.is_signed)
    }

    fn can_take(&self, rung: Rung) -> bool {
        // A grammar would force the model to invent a value that it has not given.
        if rung == Rung::Constrain && self.round.evidence.lacks_values() {
            return false;
        }
        self.target
            .plan
            .can_take(rung, self.target.tool_to_constrain().as_deref())
    }

    fn can_escalate(&self) -> bool {
        // Only the upstream that signed or paused a reply can go on from it.
        let is_bound_to_upstream = self.reply.is_signed || self.reply.has_paused;
        !self.reply.has_calls()
            && !is_bound_to_upstream
            && self.route.can_escalate(&self.target.plan)
    }

    /// Changes the plan if the round shows that the server wants another form of the request, and
    /// says how and why. If the server has taken the request, its quirks are kept for later turns.
    fn adapt_request(&mut self, ended: &Result<End, Error>, now: Time) -> Option<Adaptation> {
        let (target, evidence) = (&mut self.target, &self.round.evidence);
        if evidence.server_failure.is_some() || (ended.is_ok() && target.plan.is_changed_for_retry)
        {
            return None;
        }
        if let Err(error) = ended
            && matches!(error.kind, ErrorKind::InvalidRequest | ErrorKind::Upstream)
            && !evidence.has_content
            && target.plan.lift_constraint()
        {
            return Some(Adaptation {
                name: Quirk::NoJsonSchema.as_str(),
                cause: error.message.clone(),
            });
        }
        let change = target
            .learner
            .adapt(ended, evidence.has_content, &mut target.plan);
        if change.is_none()
            && let Ok(end) = ended
        {
            let learnt = target.learner.confirm(&target.plan, end, now);
            if !learnt.is_empty() {
                self.events
                    .push(TurnEvent::QuirksLearnt(learnt.to_string()));
            }
        }
        change
    }

    /// Notes that the upstream has failed, and falls back if the route has a target that may do better.
    fn next_target(&mut self, error: &Error, out: &mut Outbox) -> Option<Next> {
        if self.route.note_failure(error, &self.target.plan, out) {
            self.events.push(TurnEvent::UpstreamFailed(error.kind));
        }
        let has_sent = self.has_begun_reply() && !self.reply.recipient.is_unsent();
        if has_sent || self.reply.has_paused {
            return None;
        }
        let (plan, why) = self.route.fall_back(error, &self.target.plan, out.now)?;
        Some(Next::FallBack {
            plan: Box::new(plan),
            why,
            error: error.clone(),
        })
    }

    /// The best that the client can get: the last round's `result`, or something from an earlier round.
    fn best_ending(&mut self, mut result: Result<Stop, Error>) -> Ending {
        if self.reply.has_calls() {
            return result.map_or_else(Ending::Fail, Ending::Answer);
        }
        let evidence = &self.round.evidence;
        if evidence.has_repeated_answered_call && evidence.withheld.is_empty() {
            // The retry only repeated an answered call, so the client gets the earlier empty
            // answer.
            return Ending::FirstAnswer(Stop::EndTurn);
        }
        // A call that fails in reply to the question about a doubtful block is not handed over.
        if self.reply.doubtful_calls.is_empty() {
            self.backup.keep(evidence);
        }
        // Every note allows a model that was only showing an example to reply with nothing. So an
        // empty reply withdraws the text calls.
        let is_silent = matches!(result, Ok(Stop::EndTurn)) && evidence.is_silent();
        if is_silent {
            self.backup
                .calls
                .retain(|call| call.channel == Channel::Native);
        }
        if result.is_err()
            && !self.round.has_shown
            && let Some(earlier) = self.backup.result.take()
        {
            result = earlier;
        }

        // A model that answers in words has withdrawn its earlier call.
        let is_withdrawn = evidence.withheld.is_empty() && evidence.is_answer(&result);
        if !self.backup.calls.is_empty() && !is_withdrawn {
            return Ending::HandOverCalls(mem::take(&mut self.backup.calls));
        }
        if let Some(stop) = self.reply.first_answer.take() {
            return Ending::FirstAnswer(stop);
        }
        let has_no_answer = match &result {
            Ok(_) => is_silent && self.backup.text.is_some() && !self.backup.was_swallowed,
            Err(error) => error.kind == ErrorKind::AttemptsExhausted,
        };
        if has_no_answer && self.backup.mode != HandOverMode::Never {
            return Ending::HandOverText(self.backup.text.take());
        }
        result.map_or_else(Ending::Fail, Ending::Answer)
    }
}
