//! The end of a round: which calls go out, the stop reason, the fault and the summary.
//! It may use the gate, the `text` module and the other modules of `round`.

use super::admission::{Admission, LastBlock};
use super::doubt::Doubt;
use super::fault;
use crate::text::{self, Flow};
use crate::types::error::Error;
use crate::types::event::{Cut, End, Event, Fault, RetryReason, Stop, Usage};
use crate::types::summary::{LeftOutReason, RoundSummary};

impl Admission {
    /// Queues the round's last events. `stop` is the upstream's own reason.
    pub(super) fn end(&mut self, stop: Stop, flow: Flow, usage: Option<Usage>, has_content: bool) {
        let has_unread_calls = self.may_have_unread_calls();
        let promised_calls = stop == Stop::ToolUse;
        let is_refusal = stop == Stop::Refusal;
        if is_refusal {
            self.withdraw_for_refusal();
        } else if self.has_text_call {
            self.settle_text_calls();
        }
        self.prose.break_off(&mut self.out);
        if flow != Flow::Stopped || self.cut.is_some_and(|cut| cut != Cut::StopSequence) {
            self.withdraw_repeats();
        }
        let stop = match self.stop_sequence.take() {
            _ if is_refusal => Stop::Refusal,
            Some(sequence) => Stop::Sequence(sequence),
            None if self.is_cut() || promised_calls => Stop::EndTurn,
            None => stop,
        };
        let fault = self.fault(&stop);
        if fault.is_some() {
            self.out.withdraw_calls(|_| true);
        }
        // A round whose fault is not fatal may still be accepted, and then its prose is the answer.
        let never_stands = fault.as_ref().is_some_and(|it| self.is_fatal(it.reason));
        let delivers_calls = self.out.has_call();
        if !delivers_calls && !never_stands {
            self.prose.release(&mut self.out);
        }
        if self.has_native_call {
            self.keep_blank_text();
        }
        self.out.release_calls();
        if let Some(cut) = self.cut {
            self.out.push(Event::Cut(cut));
        }
        let mut summary = self.summary(has_content);
        summary.promised_calls = promised_calls;
        summary.more_left_out = self.left_out.has_more || has_unread_calls;
        self.out.push(Event::End(End {
            stop: if delivers_calls { Stop::ToolUse } else { stop },
            usage: self.usage(usage),
            fault,
            summary: Box::new(summary),
        }));
    }

    /// The round broke. The whole calls before that still go out, up to the first repeat.
    pub(super) fn fail(&mut self, error: Error) {
        self.withdraw_repeats();
        self.out.release_calls();
        self.out.push(Event::Failed(error));
    }

    pub(super) fn summary(&self, has_content: bool) -> RoundSummary {
        let kept = self.kept.as_ref();
        RoundSummary {
            has_content,
            promised_calls: false,
            cut: self.cut,
            cut_text: self.left_out.text.clone(),
            left_out: self.left_out.calls.clone(),
            more_left_out: self.left_out.has_more,
            only_doubtful_blocks: kept.is_some_and(|it| it.are_doubtful && !it.has_other_text),
            ends_with_failed_block: self.last_block == LastBlock::FailedExample,
            started_in_reasoning: self.started_in_reasoning,
            has_call_list: self.has_call_list,
        }
    }

    /// Whether the round was cut while the model was still making calls.
    fn may_have_unread_calls(&self) -> bool {
        match self.cut {
            Some(Cut::Duplicate | Cut::Rejected | Cut::Cap) => {
                self.kept.is_none() || self.has_native_call
            }
            Some(Cut::Prose | Cut::Think) => !self.left_out.calls.is_empty(),
            Some(Cut::EarlyStop | Cut::StopSequence | Cut::Loop) | None => false,
        }
    }

    /// No call runs that a refusal or a content filter follows.
    fn withdraw_for_refusal(&mut self) {
        let withdrawn = self.out.withdraw_calls(|_| true);
        let held = self.take_held();
        let held_calls = held.calls.iter().flat_map(|call| &call.judged);
        let calls = withdrawn.iter().map(|(call, _)| call).chain(held_calls);
        let calls = calls.map(|call| (&*call.name, &*call.arguments));
        self.left_out.add_earlier(calls, LeftOutReason::Refusal);
        if held.has_prose() {
            // The words after a block may be the refusal itself.
            self.kept.get_or_insert_default().are_doubtful = false;
            self.keep_held_as_text(held, Doubt::AfterDoubtfulBlock);
        }
    }

    /// The first reason to ask again after a round that ends for `stop`.
    fn fault(&mut self, stop: &Stop) -> Option<Fault> {
        if !matches!(stop, Stop::EndTurn | Stop::Sequence(_)) {
            return None;
        }
        if self.out.has_call() {
            let is_mixed = !self.has_native_call && self.prose.has_begun();
            let refuses_mix =
                self.is_strict() && self.is_fatal(RetryReason::ProseWithTools) && !self.is_cut();
            if is_mixed && refuses_mix {
                return Some(fault::prose_with_tools());
            }
            return None;
        }
        if !self.has_rejected && self.gate.reads_text() && !self.gate.options().json_output {
            let answer = self.prose.so_far(&self.out);
            self.findings.unknown_call =
                text::find_unknown_call(answer, &self.gate).map(fault::excerpt);
        }
        let has_answer = self.prose.has_begun() || self.has_other_content || *stop != Stop::EndTurn;
        self.findings.fault(&self.gate, has_answer)
    }

    fn is_fatal(&self, reason: RetryReason) -> bool {
        self.gate.options().request.fatal_faults.contains(&reason)
    }

    fn usage(&self, reported: Option<Usage>) -> Usage {
        let mut usage = reported.unwrap_or_default();
        if usage.output_tokens == 0 {
            usage.output_tokens = Usage::estimate_tokens(self.generated);
            usage.estimated = true;
        }
        usage
    }
}
