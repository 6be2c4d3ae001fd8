//! What follows a round: the next one, in the form that the ladder calls for, or the turn's end.

use std::mem;

use super::{Turn, add_usage};
use crate::exchange::audience::Audience;
use crate::exchange::correction::correct;
use crate::exchange::ladder::{Complaint, Decision, Sign, Situation, Trigger};
use crate::exchange::outbox::Outbox;
use crate::protocol::reply::stop_name;
use crate::settings::Quirk;
use crate::{End, Error, ErrorKind, Event, Stop, Usage};

impl<A: Audience> Turn<A> {
    pub(super) fn after_round(
        &mut self,
        ended: Result<End, Error>,
        had_content: bool,
        out: &mut Outbox,
    ) {
        self.count(
            ended.as_ref().map(|end| end.usage).unwrap_or_default(),
            had_content,
        );
        let ended = ended.and_then(|end| self.plan.check_count(&end).map(|()| end));
        if ended.is_ok() {
            self.report.upstream_answered(&self.plan, out);
        }
        let stop = ended.as_ref().map_or(Stop::EndTurn, |end| end.stop.clone());
        self.meant = self
            .evidence
            .meant_tool(self.meant.as_deref())
            .map(str::to_owned);
        let meant = self.meant.clone().or_else(|| self.plan.demanded_tool());
        // What the upstream did with the request comes before what the model did.
        let decision = self.adapt(&ended, had_content, out).unwrap_or_else(|| {
            let has_delivered = !self.call_ids.given.is_empty();
            let situation = Situation {
                had_content,
                means_silence: self.plan.upstream.profile.means_silence,
                has_answer: self.fallback.first_answer.is_some(),
                lacks_tool: self.fallback.was_swallowed
                    && !self.can_escalate()
                    && self
                        .evidence
                        .wants_other_tools(&self.plan.conversation.tools()),
                sign: self
                    .evidence
                    .sign(&ended, &self.plan)
                    .filter(|_| !has_delivered),
                can_take: &|rung| self.plan.can_take(rung, meant.as_deref()),
            };
            self.attempts.decide(ended, situation)
        });
        let decision = self.move_on(decision, out);
        self.is_resumed = matches!(decision, Decision::Resume);
        let (mut delay, mut taken) = (None, None);
        match decision {
            Decision::Accept(stop) => return self.settle(Ok(stop), out),
            Decision::GiveUp(error) => return self.settle(Err(error), out),
            Decision::Spent(complaint, ending) => {
                self.report.give_up(&format!(
                    "{}: {}",
                    complaint.trigger.name(),
                    complaint.detail
                ));
                return self.settle(ending, out);
            }
            Decision::Move(rung) => taken = rung,
            Decision::Resume => {
                self.release_held_prose();
                self.report.pause();
                self.plan.add_paused(mem::take(&mut self.content));
            }
            Decision::Retry(complaint, rung) => {
                self.ask_again(&complaint, stop);
                self.plan
                    .take(rung, meant, self.evidence.server_failure.is_some());
                taken = Some(rung);
            }
            Decision::Adapt(quirk, cause) => {
                self.report.retry("quirk", &format!("{quirk}: {cause}"));
                self.holdback.on_adapt(had_content);
            }
            Decision::Resend(error, after) => {
                self.report.retry("connection_lost", &error.message);
                delay = Some(after);
            }
        }
        out.close_upstream();
        self.audience.next_round();
        (
            self.content,
            self.missed,
            self.extras,
            self.evidence,
            self.shown.in_this_round,
        ) = Default::default();
        self.begin_round(out.now + delay.unwrap_or_default(), taken, delay.is_some());
    }

    /// Ends the turn with `ending`, or with what an earlier round gave if that is better.
    pub(super) fn settle(&mut self, ending: Result<Stop, Error>, out: &mut Outbox) {
        self.fallback.keep(&self.evidence, self.plan.is_for_agent);
        let is_untouched = !self.shown.in_this_round && self.call_ids.given.is_empty();
        let ending = ending.or_else(|error| {
            self.fallback
                .ending
                .take()
                .filter(|_| is_untouched)
                .unwrap_or(Err(error))
        });
        let is_looping = self.evidence.is_looping;
        let is_answer = match &ending {
            Ok(Stop::Refusal | Stop::Pause) => true,
            Ok(_) => self.evidence.has_prose() && !is_looping && self.evidence.refused.is_empty(),
            Err(_) => false,
        };
        let is_exhausted = ending
            .as_ref()
            .is_err_and(|error| error.kind == ErrorKind::AttemptsExhausted);
        let is_open = self.call_ids.given.is_empty();
        let ending = if is_open
            && !self.fallback.calls.is_empty()
            && (!is_answer || !self.evidence.withheld.is_empty())
        {
            let calls = mem::take(&mut self.fallback.calls);
            if self.evidence.withheld.is_empty() {
                // The client tells the model of these itself.
                self.missed = Default::default();
            }
            let names: Vec<_> = calls.iter().map(|call| call.name.as_str()).collect();
            self.report
                .hand_over(&format!("{}, as written", names.join(", ")));
            calls.iter().for_each(|call| self.deliver(call));
            Ok(Stop::ToolUse)
        } else if let Some(stop) = self.fallback.first_answer.take().filter(|_| is_open) {
            self.extras = Default::default();
            Ok(stop)
        } else if is_exhausted && self.plan.is_for_agent {
            self.hand_over_text();
            Ok(Stop::EndTurn)
        } else {
            ending
        };
        match ending {
            Ok(stop) => self.finish(stop, out),
            Err(error) => self.fail(error, out),
        }
    }

    pub(super) fn fail(&mut self, mut error: Error, out: &mut Outbox) {
        out.close_upstream();
        error.rewrite(|text| self.plan.settings.redact(text));
        self.audience.fail(&error, out);
        self.close(Err(error), out);
    }

    /// Every round is paid for. But agents take the input count for the size of their context, and would
    /// compact a history that is a third of it.
    fn count(&mut self, mut usage: Usage, had_content: bool) {
        let told = &mut self.client_usage;
        if !self.is_resumed && usage.input_tokens > 0 {
            (
                told.input_tokens,
                told.cache_read_tokens,
                told.cache_write_tokens,
            ) = (0, 0, 0);
        }
        add_usage(told, &usage);
        if usage.input_tokens == 0 && (had_content || usage.output_tokens > 0) {
            (usage.input_tokens, usage.estimated) = (self.plan.input_estimate, true);
        }
        self.report.paid(&usage);
    }

    fn adapt(
        &mut self,
        ended: &Result<End, Error>,
        had_content: bool,
        out: &mut Outbox,
    ) -> Option<Decision> {
        match ended {
            _ if self.evidence.server_failure.is_some() => return None,
            Ok(_) if self.plan.is_recast => return None,
            Err(Error {
                kind: ErrorKind::InvalidRequest | ErrorKind::Upstream,
                message,
                ..
            }) if !had_content && self.plan.lift_constraint() => {
                return Some(Decision::Adapt(Quirk::NoJsonSchema, message.clone()));
            }
            _ => {}
        }
        let adapted = self.learner.adapt(ended, had_content, &mut self.plan);
        if adapted.is_none() && ended.is_ok() {
            self.report.learnt(
                self.learner.confirm(&self.plan),
                &self.plan.conversation.model,
                out,
            );
        }
        adapted
    }

    fn ask_again(&mut self, complaint: &Complaint, stop: Stop) {
        self.fallback.keep(&self.evidence, self.plan.is_for_agent);
        // With no gateway the client would have had an empty answer, and no error.
        if complaint.trigger == Trigger::Sign(Sign::Swallowed) {
            self.fallback.ending.get_or_insert(Ok(stop.clone()));
            self.fallback.was_swallowed = true;
        }
        if complaint.is_mere_sign() && self.evidence.has_prose() {
            self.release_held_prose();
            self.fallback.first_answer.get_or_insert(stop);
            self.holdback.on_doubt();
        } else {
            self.holdback.on_retry();
        }
        let (blocks, _) = mem::take(&mut self.content).finish();
        let tools = self.plan.conversation.tools();
        let told = correct(
            &mut self.plan.earlier.sequel,
            &self.evidence,
            complaint,
            &tools,
            blocks,
        );
        self.report
            .correction(complaint.trigger.name(), &complaint.detail, told);
    }

    fn hand_over_text(&mut self) {
        self.report.hand_over("the text, since no call is whole");
        let has_shown_prose = self.holdback.has_shown_prose();
        // A retry's prose mostly says again what has gone out.
        self.holdback.on_retry();
        self.release_held_prose();
        if let Some(words) = self.fallback.words.take() {
            self.show(&Event::Text(
                if has_shown_prose {
                    format!("\n\n{words}")
                } else {
                    words
                }
                .into(),
            ));
        }
    }

    fn release_held_prose(&mut self) {
        self.holdback
            .on_accept()
            .iter()
            .for_each(|held| self.show(held));
    }

    fn finish(&mut self, stop: Stop, out: &mut Outbox) {
        self.release_held_prose();
        out.drain_upstream();
        self.extras
            .at_end(self.plan.conversation.api.protocol().has_signature_members)
            .inspect(|seal| self.show(seal));
        if !self.extras.refusal.is_empty() {
            self.audience.refusal(&self.extras.refusal);
        }
        let mut estimate = Usage::default();
        (estimate.input_tokens, estimate.estimated) = (self.plan.input_estimate, true);
        if self.client_usage.input_tokens == 0 {
            add_usage(&mut self.client_usage, &estimate);
        }
        if self.report.tally.usage.input_tokens == 0 {
            self.report.paid(&estimate);
        }
        self.itinerary.settle_at(&self.plan, out.now);
        let narration = (stop == Stop::ToolUse).then(|| self.report.narration());
        let narration = narration
            .as_deref()
            .filter(|_| self.plan.settings.narration);
        self.audience
            .finish(&stop, &self.client_usage, narration, out);
        self.close(Ok(stop), out);
    }

    fn close(&mut self, outcome: Result<Stop, Error>, out: &mut Outbox) {
        self.report
            .close(outcome.as_ref().map(stop_name), &self.plan, out);
        self.outcome = Some(outcome);
        self.recorder
            .iter()
            .for_each(|recorder| recorder.save(&self.plan, &mut self.ids, out));
    }
}
