//! The last checks on a call that has passed the parser's gate: those that need the turn's earlier rounds.

use std::mem;

use super::schema;
use crate::turn::reply::Recipient;
use crate::turn::{HandOver, LeftOut, Turn, TurnEvent};
use crate::upstreams::Quirk;
use crate::{Call, Channel, Cut, End, Stop};

impl<R: Recipient> Turn<R> {
    /// Delivers `call`, keeps it for the round's end, or leaves it out.
    pub(super) fn admit(&mut self, call: Call) {
        if !self.reply.doubtful_calls.is_empty() {
            self.round.evidence.unconfirmed.push(call);
        } else if self.reply.was_silent
            && self.target.plan.conversation.has_just_answered(&call.key())
        {
            // The model had chosen to say nothing, and repeats its last call only because the retry
            // asked it to go on.
            self.round.evidence.has_repeated_answered_call = true;
            self.leave_out(vec![LeftOut::of(&call, "already_answered")], false);
        } else {
            self.check_schema(call);
        }
    }

    /// Settles the calls that waited for the round's end, and makes `end` say whether any went out.
    pub(super) fn conclude_calls(&mut self, end: &mut End) {
        let left_out = end.summary.left_out.iter().map(|call| LeftOut {
            name: call.name.clone(),
            arguments: call.arguments.clone(),
            reason: call.reason.as_str(),
        });
        // If no call has gone out, the model is asked again and makes all its calls afresh.
        let has_more = end.summary.more_left_out && self.reply.has_calls();
        self.leave_out(left_out.collect(), has_more);
        if !self.reply.doubtful_calls.is_empty() {
            self.confirm(end);
        }
        if self.reply.has_calls() && end.stop == Stop::EndTurn {
            end.stop = Stop::ToolUse;
        } else if !self.reply.has_calls()
            && self.round.evidence.withheld.is_empty()
            && end.stop == Stop::ToolUse
        {
            end.stop = Stop::EndTurn;
        }
    }

    /// Reports calls that do not run, and notes them for the model.
    pub(in crate::turn) fn leave_out(&mut self, calls: Vec<LeftOut>, has_more: bool) {
        if calls.is_empty() && !has_more {
            return;
        }
        self.round
            .missed
            .add_left_out(&calls, has_more, &self.target.plan);
        self.announce(TurnEvent::CallsLeftOut { calls, has_more });
    }

    /// The model was asked whether it meant its doubtful blocks. Runs this round's calls if they say yes.
    fn confirm(&mut self, end: &End) {
        let evidence = &mut self.round.evidence;
        let mut calls = mem::take(&mut evidence.unconfirmed);
        let mut is_alone = !evidence.has_prose() && end.summary.cut != Some(Cut::Prose);
        if calls.is_empty() {
            // A repeated block still has the values that made it doubtful, so the parser reports it
            // as doubtful again.
            calls = mem::take(&mut evidence.doubtful);
            is_alone = end.summary.only_doubtful_blocks;
        }
        let was_asked = |call: &Call| self.reply.doubtful_calls.contains(&call.key());
        let by_native_call = calls
            .iter()
            .any(|call| call.channel == Channel::Native && was_asked(call));
        let by_text = is_alone
            && !self.target.plan.calls_natively()
            && !calls.is_empty()
            && calls.iter().all(was_asked);
        if !matches!(end.stop, Stop::EndTurn | Stop::ToolUse) || !(by_native_call || by_text) {
            let left_out = calls.iter().map(|call| LeftOut::of(call, "not_confirmed"));
            return self.leave_out(left_out.collect(), false);
        }
        self.reply.doubtful_calls.clear();

        self.reply.holdback.drop_markup();
        for call in calls {
            self.check_schema(call);
        }
    }

    /// Checks a call against its whole schema. One that does not fit is withheld, with all calls after
    /// it, if the model can be asked again.
    fn check_schema(&mut self, mut call: Call) {
        let plan = &self.target.plan;

        let repairs_before = call.repairs.len();
        let arguments_before = if plan.settings.keeps_details {
            Some(call.arguments.clone())
        } else {
            None
        };
        let mismatch = schema::fit(
            &mut call,
            plan,
            &mut self.round.pattern_work,
            &mut self.events,
        )
        .err();
        let is_mended = call.repairs.len() > repairs_before;
        if is_mended && let Some(before) = arguments_before {
            let written = format!("{} {before}", call.name);
            call.written.get_or_insert(written.into());
        }
        if self.round.evidence.is_mended_twin(&call, is_mended) {
            return;
        }

        // Code that the upstream runs waits for the call that it made, so that call cannot be asked for again.
        let is_by_code = call
            .block
            .as_deref()
            .is_some_and(|block| block.contains("tool_id"));
        let is_behind_withheld = !self.round.evidence.withheld.is_empty();
        let is_later_call = is_behind_withheld || self.reply.has_calls();
        if is_later_call && !is_by_code && plan.quirks().has(Quirk::OneCall) {
            // Such a model writes its next step before it has the result that the step depends on. A second call to
            // the same tool is no safer, since one shell tool can both list files and delete them.
            return self.leave_out(vec![LeftOut::of(&call, Quirk::OneCall.as_str())], false);
        }
        self.round.missed.note_first_call(&call.name);
        if is_behind_withheld || (mismatch.is_some() && !is_by_code && self.can_ask_about(&call)) {
            if let Some(problem) = mismatch.clone() {
                self.events.push(TurnEvent::CallHeldBack {
                    call: call.clone(),
                    problem,
                });
            }
            self.round.evidence.withheld.push((call, mismatch));
            return;
        }
        if let Some(problem) = mismatch {
            let name = call.name.clone();
            self.events
                .push(TurnEvent::HandedOver(HandOver::Mismatch { name, problem }));
        }
        self.deliver(call);
    }
}
