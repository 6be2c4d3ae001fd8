//! Finds what is wrong with a round: the parser's fault, or something that only a turn can see.

use toolgate_parser::hints;

use super::backup::HandOverMode;
use super::budget::RetriesLeft;
use super::lead_in::announces_step;
use super::reasons::{Reason, Rung, Severity};
use crate::turn::Turn;
use crate::turn::reply::Recipient;
use crate::turn::round::check_answer;
use crate::{End, Error, Fault, RetryReason, Stop, Verdict};

/// A reply with fewer tokens holds only a template's own marks, or an empty list of calls.
const LEAST_CALL_TOKENS: u64 = 16;

/// Why a round should not be accepted.
#[derive(Debug)]
pub(in crate::turn) struct Problem {
    pub(in crate::turn) reason: Reason,
    /// For a person.
    pub(in crate::turn) detail: String,
    /// For the model. It is empty where the failed calls' own results say enough.
    pub(super) hint: String,
}

impl Problem {
    fn new(reason: Reason, detail: impl Into<String>, hint: impl Into<String>) -> Self {
        Self {
            reason,
            detail: detail.into(),
            hint: hint.into(),
        }
    }
}

impl<R: Recipient> Turn<R> {
    /// The round's first problem, if it has one that is worth another round.
    pub(super) fn find_problem(&self, ended: &Result<End, Error>) -> Option<Problem> {
        // A call that has gone out cannot be taken back, so its round is accepted.
        if self.reply.has_calls() {
            return None;
        }
        // No further retry follows the question about a doubtful block, or a retry in which the
        // model only repeated an answered call.
        let evidence = &self.round.evidence;
        if !self.reply.doubtful_calls.is_empty()
            || (evidence.has_repeated_answered_call && evidence.withheld.is_empty())
        {
            return None;
        }
        if let Some(message) = &evidence.server_failure {
            return Some(Problem::new(
                Reason::ServerParser,
                message,
                hints::SERVER_PARSER,
            ));
        }
        let end = ended.as_ref().ok()?;
        let problem = self
            .failure_beyond_parser(end)
            .or_else(|| self.parser_fault(end))
            .or_else(|| self.sign_of_meant_call(end))
            .filter(|problem| !self.is_settled(problem.reason));
        match problem {
            // A guess that has no retry left must not hide a mismatch with the output format, so
            // the format is checked first in that case.
            Some(problem)
                if problem.reason.rule().severity != Severity::Guess
                    || self.target.budget.retries_left() == RetriesLeft::All =>
            {
                Some(problem)
            }
            guess => self.output_mismatch(end).or(guess),
        }
    }

    /// Checks a final answer against an output format that the server was not given.
    fn output_mismatch(&self, end: &End) -> Option<Problem> {
        let plan = &self.target.plan;
        let format = plan.format_to_check()?;
        if !matches!(end.stop, Stop::EndTurn | Stop::Sequence(_)) {
            return None;
        }
        let mismatch = check_answer(&self.reply.holdback.waiting_words(), format, plan).err()?;
        let hint = hints::output_mismatch(&mismatch);
        Some(Problem::new(Reason::OutputMismatch, mismatch, hint))
    }

    /// Whether a retry for `reason` would do no good.
    fn is_settled(&self, reason: Reason) -> bool {
        let conversation = &self.target.plan.conversation;
        let may_call = conversation.toolbox.may_be_called();
        match reason {
            // With no tools, or behind a prefill, an empty answer may well be the right one.
            Reason::Empty | Reason::OnlyReasoning
                if !may_call || self.target.plan.asked().ends_with_prefill() =>
            {
                true
            }
            // Only a call could replace the answer that has gone out.
            Reason::Loop if !may_call && self.round.evidence.has_prose() => true,
            // The first answer stands, and its one retry has brought no attempt at a call.
            Reason::Empty | Reason::Loop => self.reply.first_answer.is_some(),
            // The server swallowed a call, and the retry shows that it was to a tool that does not
            // exist. If it is asked again, the model calls any tool that does exist.
            Reason::ToolError => {
                self.backup.was_swallowed && !self.can_escalate() && self.wants_invented_tools()
            }
            _ => false,
        }
    }

    fn failure_beyond_parser(&self, end: &End) -> Option<Problem> {
        let evidence = &self.round.evidence;
        if let Some((call, Some(mismatch))) = evidence.withheld.first() {
            return Some(Problem::new(
                Reason::SchemaMismatch,
                format!("{}: {mismatch}", call.name),
                "",
            ));
        }
        if evidence.is_looping {
            return Some(Problem::new(
                Reason::Loop,
                "the text repeats without end",
                hints::LOOP,
            ));
        }
        if end.stop == Stop::EndTurn
            && let Some(call) = evidence.doubtful.first()
        {
            let detail = format!("the call to {:?} may be only quoted", call.name);
            return Some(Problem::new(
                Reason::Quotation,
                detail,
                hints::doubtful_call(&call.name, self.target.plan.calls_natively()),
            ));
        }
        if end.stop == Stop::EndTurn && evidence.is_stray_call {
            return Some(Problem::new(
                Reason::StrayCall,
                "the answer is a call, and no tool may be called",
                hints::STRAY_CALL,
            ));
        }
        if end.stop == Stop::MaxTokens
            && self.backup.mode == HandOverMode::ToAgent
            && evidence.has_cut_call()
        {
            return Some(Problem::new(
                Reason::CutCall,
                "the token limit cut a call",
                hints::CUT_CALL,
            ));
        }
        let tokens = self.swallowed_tokens(end)?;
        // The model gets no hint, because it is not known to have done anything wrong.
        Some(Problem::new(
            Reason::Swallowed,
            format!("the server sent none of {tokens} tokens"),
            "",
        ))
    }

    /// How many tokens the server counts for a reply of which it sent nothing, if they could be a call.
    fn swallowed_tokens(
        &self,
        End {
            stop, fault, usage, ..
        }: &End,
    ) -> Option<u64> {
        let (evidence, plan) = (&self.round.evidence, &self.target.plan);
        let tokens = usage.output_tokens.saturating_sub(usage.reasoning_tokens);
        let is_swallowed = *stop == Stop::EndTurn
            && fault
                .as_ref()
                .is_some_and(|fault| fault.reason == RetryReason::Empty)
            && !usage.estimated
            && tokens >= LEAST_CALL_TOKENS
            && evidence.prose.len() + evidence.reasoning.len() == 0
            && plan.upstream.profile.leaks_calls
            && plan.can_take(Rung::ByPrompt, None);
        if is_swallowed { Some(tokens) } else { None }
    }

    fn parser_fault(&self, end: &End) -> Option<Problem> {
        let Fault {
            reason,
            detail,
            hint,
            ..
        } = end.fault.as_ref()?;
        let always_stands = matches!(
            end.stop,
            Stop::ToolUse | Stop::MaxTokens | Stop::Refusal | Stop::Pause
        );
        let is_meant_silence =
            *reason == RetryReason::Empty && self.target.plan.upstream.profile.means_silence;
        if always_stands || is_meant_silence {
            return None;
        }
        Some(Problem::new(Reason::of_fault(*reason)?, detail, hint))
    }

    /// Looks for a hint that the model meant to go on, in a round that ended normally.
    fn sign_of_meant_call(&self, end: &End) -> Option<Problem> {
        let (evidence, conversation) = (&self.round.evidence, &self.target.plan.conversation);
        if end.stop != Stop::EndTurn {
            return None;
        }
        let is_empty = end.fault.is_some();
        if is_empty
            && !evidence.reasoning.tail().trim().is_empty()
            && conversation.latest_results().next().is_some()
        {
            let detail = "only reasoning followed a tool's result";
            return Some(Problem::new(
                Reason::OnlyReasoning,
                detail,
                hints::ONLY_REASONING,
            ));
        }
        if !conversation.toolbox.may_be_called() {
            return None;
        }
        if let Some(block) = evidence.last_block() {
            let detail = format!("the reply ends with a failed call to {:?}", block.name);
            return Some(Problem::new(Reason::FailedBlock, detail, ""));
        }
        if end.summary.promised_calls {
            let detail = "the finish reason speaks of calls, and none came";
            return Some(Problem::new(Reason::LostCall, detail, hints::LOST_CALL));
        }
        if announces_step(evidence.prose.tail()) {
            return Some(Problem::new(
                Reason::LeadIn,
                "the reply stops at a colon",
                hints::LEAD_IN,
            ));
        }
        None
    }

    /// Whether all the round's calls are to undeclared tools, with keys that no declared tool has.
    fn wants_invented_tools(&self) -> bool {
        let refused = &self.round.evidence.refused;
        let tools = self.target.plan.conversation.tools();
        !refused.is_empty()
            && refused.iter().all(|(verdict, attempt)| {
                *verdict == Verdict::UnknownTool
                    && attempt
                        .call
                        .as_ref()
                        .is_some_and(|call| tools.take_none_of(&call.arguments))
            })
    }
}
