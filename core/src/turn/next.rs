//! Carries out what the policy has decided: starts the next round, or ends the turn.

use std::mem;

use super::learning::Adaptation;
use super::plan::TurnPlan;
use super::policy::{Ending, Next, Problem, Reason, Rung, correct};
use super::reply::{Recipient, ReplyState};
use super::round::{RoundState, Start};
use super::route::Why;
use super::target::TargetState;
use super::{ClientPresence, HandOver, Hints, LeftOut, Turn, TurnEvent};
use crate::io::{HUNG_UP, Outbox};
use crate::upstreams::is_upstream_failure;
use crate::{Call, End, Error, Event, Stop};

impl<R: Recipient> Turn<R> {
    pub(super) fn after_round(&mut self, ended: Result<End, Error>, out: &mut Outbox) {
        let plan = &self.target.plan;
        let usage = ended.as_ref().map(|end| end.usage).unwrap_or_default();
        let has_run = self.round.evidence.has_content || usage.output_tokens > 0;
        let estimate = if has_run {
            Some(plan.input_estimate)
        } else {
            None
        };
        self.usage
            .add_round(usage, estimate, self.round.is_resumed, &mut self.events);

        let ended = ended.map_err(|error| plan.reread_overflow(error));
        let ended = ended.and_then(|end| plan.check_count(&end).map(|()| end));
        if ended.is_ok() {
            self.route.note_answer(plan, out);
            super::stale_thinking::remember(plan, &self.round.blocks);
        }
        let stop = ended.as_ref().map_or(Stop::EndTurn, |end| end.stop.clone());

        let mut start = Start::at(out.now);
        match self.decide(ended, out) {
            Next::End(ending) => return self.end(ending, out),
            Next::Resume => {
                self.resume();
                start.is_resumed = true;
            }
            Next::Resend { error, delay } => {
                self.announce(TurnEvent::Resent {
                    cause: error.message,
                });
                if self.round.evidence.has_content {
                    self.reply.holdback.on_retry();
                }
                start.at = out.now + delay;
                start.is_resent = true;
            }
            Next::Adapt(Adaptation { name, cause }) => {
                self.announce(TurnEvent::QuirkTried { quirk: name, cause });
                self.reply
                    .holdback
                    .on_adapt(self.round.evidence.has_content);
            }
            Next::Retry { problem, rung } => {
                self.ask_again(problem, rung, stop);
                start.rung = Some(rung);
            }
            Next::FallBack { plan, why, error } => self.fall_back(*plan, why, error, out),
            Next::Escalate {
                plan,
                problem,
                result,
            } => {
                self.escalate(*plan, problem, result, out);
                start.rung = Some(Rung::Escalate);
            }
        }
        out.close_upstream();
        self.reply.recipient.next_round();
        self.begin_round(start);
    }

    pub(super) fn begin_round(&mut self, start: Start) {
        let retries_left = self.target.budget.retries_left();
        self.events
            .push(TurnEvent::RoundStarted { rung: start.rung });
        if let Some(recorder) = &mut self.recorder {
            recorder.begin_round(retries_left, self.target.plan.round_starts_in_reasoning());
        }
        if self.target.plan.format_to_check().is_some() {
            // The answer goes out only once it has been checked.
            self.reply.holdback.hold_prose();
        }
        self.round = RoundState::new(&self.target.plan, retries_left, start);
    }

    pub(super) fn announce_target(&mut self, why: Why) {
        let plan = &self.target.plan;
        let target = plan.target();
        self.reply
            .recipient
            .answered_by(why.field(&plan.settings.redact(&target)));
        self.events.push(TurnEvent::TargetChosen {
            upstream: plan.upstream.name.clone(),
            model: plan.conversation.model.clone(),
            target,
            why,
        });
    }

    /// Reports `event`, behind the words that the model said before it.
    pub(super) fn announce(&mut self, event: TurnEvent) {
        self.reply.narrator.flush(&mut self.events);
        self.events.push(event);
    }

    fn resume(&mut self) {
        self.release_held();
        self.announce(TurnEvent::Paused);
        self.reply.has_paused = true;
        self.target
            .plan
            .add_paused(mem::take(&mut self.round.blocks));
    }

    /// `stop` is how the round ended.
    fn ask_again(&mut self, problem: Problem, rung: Rung, stop: Stop) {
        self.backup.keep(&self.round.evidence);
        if problem.reason == Reason::Swallowed {
            // If the retry fails, the client gets the empty answer that it would have had with no
            // gateway, and not an error.
            self.backup.result.get_or_insert(Ok(stop.clone()));
            self.backup.was_swallowed = true;
        }
        self.target.plan.earlier.sequel.withholds_tools |= problem.reason == Reason::OutputMismatch;
        let is_checked = self.target.plan.format_to_check().is_some();
        if problem.reason.keeps_answer() && self.round.evidence.has_prose() && !is_checked {
            for held in self.reply.holdback.on_guess() {
                self.show(&held);
            }
            self.reply.holdback.await_call();
            self.reply.first_answer.get_or_insert(stop);
        } else {
            self.reply.holdback.on_retry();
        }
        if problem.reason == Reason::Quotation {
            self.reply.doubtful_calls =
                self.round.evidence.doubtful.iter().map(Call::key).collect();
        }
        let follows_results = || {
            self.target
                .plan
                .conversation
                .latest_results()
                .next()
                .is_some()
        };
        if matches!(problem.reason, Reason::Empty | Reason::OnlyReasoning) && follows_results() {
            // Hold the retry's prose, since it may announce a repeated call that is then left out.
            self.reply.holdback.hold_prose();
            self.reply.was_silent = true;
        }

        let tool = self.target.tool_to_constrain();
        let (blocks, _) = mem::take(&mut self.round.blocks).finish();
        let (plan, evidence) = (&mut self.target.plan, &self.round.evidence);
        let tools = plan.conversation.tools();
        let marker = plan.call_marker();
        let hints = correct(
            &mut plan.earlier.sequel,
            evidence,
            &problem,
            &tools,
            blocks,
            marker,
        );
        plan.take(rung, tool, evidence.server_failure.is_some());
        let Problem { reason, detail, .. } = problem;
        self.announce(TurnEvent::AskedAgain {
            reason,
            detail,
            hints,
        });
    }

    fn fall_back(&mut self, plan: TurnPlan, why: Why, error: Error, out: &mut Outbox) {
        let cause = format!("{}: {error}", self.target.plan.target());
        self.announce(TurnEvent::FellBack { why, cause });
        if !is_upstream_failure(&error) {
            // If the next target fails too, an overflow or a refusal is the more useful error,
            // since the client can act on it.
            self.backup.result = Some(Err(error));
        }
        if self.has_begun_reply() {
            self.reply = ReplyState::new(&plan, &self.run, &mut self.ids, out.now);
            self.events.push(TurnEvent::ReplyDiscarded);
        }
        let max_attempts = plan.settings.max_attempts;
        self.change_target(TargetState::new(plan, max_attempts), why, out);
    }

    /// The stronger model gets one round. If that fails, the turn ends with `result`, as it would have without it.
    fn escalate(
        &mut self,
        plan: TurnPlan,
        problem: Problem,
        result: Result<Stop, Error>,
        out: &mut Outbox,
    ) {
        let Problem { reason, detail, .. } = problem;
        self.announce(TurnEvent::AskedAgain {
            reason,
            detail,
            hints: Hints::default(),
        });
        self.backup.keep(&self.round.evidence);
        self.backup.result = Some(result);
        self.change_target(TargetState::new(plan, 1), Why::Escalation, out);
    }

    fn change_target(&mut self, target: TargetState, why: Why, out: &mut Outbox) {
        // A recording holds the rounds of one model, in one dialect.
        if let Some(recorder) = &mut self.recorder {
            recorder.save(&self.target.plan, &mut self.ids, out);
            recorder.forget_rounds();
        }
        self.target = target;
        self.reply.holdback.on_retry();
        self.announce_target(why);
    }

    fn end(&mut self, ending: Ending, out: &mut Outbox) {
        let stop = match ending {
            Ending::Fail(error) => return self.fail(error, out),
            Ending::Answer(stop) => stop,
            Ending::FirstAnswer(stop) => {
                // The last round's signatures and refusal do not belong to the first answer.
                self.round.extras = Default::default();
                for held in self.reply.holdback.on_first_answer() {
                    self.show(&held);
                }
                stop
            }
            Ending::HandOverCalls(calls) => {
                if self.round.evidence.withheld.is_empty() {
                    // The client gets the failed calls and reports their errors to the model, so no
                    // note is needed.
                    self.round.missed = Default::default();
                }
                let names = calls.iter().map(|call| call.name.clone()).collect();
                self.events
                    .push(TurnEvent::HandedOver(HandOver::Calls(names)));
                for call in calls {
                    self.deliver(call);
                }
                Stop::ToolUse
            }
            Ending::HandOverText(text) => {
                self.hand_over_text(text);
                Stop::EndTurn
            }
        };
        self.finish(stop, out);
    }

    fn hand_over_text(&mut self, text: Option<String>) {
        self.events.push(TurnEvent::HandedOver(HandOver::Text));
        // A retry's prose is dropped, because it mostly repeats what has gone out.
        self.reply.holdback.on_retry();
        self.release_held();
        let gap = if self.reply.holdback.has_shown_prose() {
            "\n\n"
        } else {
            ""
        };
        if let Some(text) = text {
            self.show(&Event::Text(format!("{gap}{text}").into()));
        }
    }

    fn finish(&mut self, stop: Stop, out: &mut Outbox) {
        self.release_held();
        let siblings = mem::take(&mut self.backup.valid_siblings);
        self.leave_out(
            siblings
                .iter()
                .map(|call| LeftOut::of(call, "failed_sibling"))
                .collect(),
            false,
        );
        out.drain_upstream();
        let hides_signatures = self
            .target
            .plan
            .conversation
            .api
            .protocol()
            .has_signature_members;
        if let Some(signature) = self.round.extras.at_end(hides_signatures) {
            self.show(&signature);
        }
        if !self.round.extras.refusal.is_empty() {
            self.reply.recipient.refusal(&self.round.extras.refusal);
        }
        let plan = &self.target.plan;
        self.usage.complete(plan.input_estimate, &mut self.events);
        self.route.settle_at(plan, out.now);
        let mut narration = None;
        if stop == Stop::ToolUse {
            let line = self
                .reply
                .narrator
                .summary(&plan.settings, &mut self.events);
            if plan.settings.narration {
                narration = Some(line);
            }
        }
        self.reply
            .recipient
            .finish(&stop, &self.usage.for_client, narration.as_deref(), out);
        self.close(Ok(stop), out);
    }

    pub(super) fn fail(&mut self, mut error: Error, out: &mut Outbox) {
        out.close_upstream();
        // No retry will show what this text was, and with no gateway the client would have had it.
        for held in self.reply.holdback.on_plain_text() {
            self.show(&held);
        }
        error.rewrite(|text| self.target.plan.settings.redact(text));
        self.reply.recipient.fail(&error, out);
        self.close(Err(error), out);
    }

    fn close(&mut self, result: Result<Stop, Error>, out: &mut Outbox) {
        let client = match out.lost() {
            None => ClientPresence::Present,
            Some(HUNG_UP) => ClientPresence::HungUp,
            Some(_) => ClientPresence::Disconnected,
        };
        self.announce(TurnEvent::Ended {
            result: result.clone(),
            client,
        });
        self.result = Some(result);
        if let Some(recorder) = &self.recorder {
            recorder.save(&self.target.plan, &mut self.ids, out);
        }
    }
}
