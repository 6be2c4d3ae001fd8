//! What one round has shown, and the signs in it that only a gateway can read.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use super::ladder::{Complaint, Rung, Sign};
use super::nearest::is_foreign;
use super::plan::TurnPlan;
use super::repetition::WatchedText;
use crate::{Call, Channel, End, Error, Format, Rejection, RetryReason, Stop, Tools, Verdict};
use toolgate_parser::internal::Attempt;
use toolgate_parser::internal::json::walk;

/// Fewer are a template's own marks, or an empty list of calls.
const LEAST_CALL_TOKENS: u64 = 16;
const MAX_LEAD_IN_CHARS: usize = 240;
/// Latin, full-width, small, vertical, modifier, ratio, Ethiopic (two), Khmer, Armenian, Mongolian and Syriac.
const COLONS: [char; 12] = [
    ':', '：', '﹕', '︓', '꞉', '∶', '፥', '፦', '៖', '՝', '᠄', '܃',
];
/// How much of a block's end shows that the prose ends with it.
const BLOCK_END_BYTES: usize = 256;

const IF_MEANT: &str = "If you meant to call a tool, make the call now.";

#[derive(Debug, Default)]
pub(super) struct Evidence {
    pub(super) prose: WatchedText,
    pub(super) reasoning: WatchedText,
    pub(super) is_looping: bool,
    /// The finish reason spoke of calls.
    pub(super) promised_calls: bool,
    /// Calls that were surely meant, and failed the gate.
    pub(super) refused: Vec<(Verdict, Attempt)>,
    /// The last block that failed after prose.
    last_example: Option<Attempt>,
    /// A call that does not fit its schema and all after it, each with what is wrong with it.
    pub(super) withheld: Vec<(Call, Option<String>)>,
    /// A digest of each call that passed the gate, and whether it was mended since.
    admitted: Vec<(u64, bool)>,
    /// What the server said when its own call parser failed.
    pub(super) server_failure: Option<String>,
    /// The whole answer of a constrained round.
    pub(super) constrained: String,
}

impl Evidence {
    pub(super) fn add_rejection(&mut self, rejection: &Rejection) {
        let Some(attempt) = rejection.attempt().cloned() else {
            return;
        };
        match rejection.hard {
            true => self.refused.push((rejection.verdict, attempt)),
            false if rejection.channel == Channel::Text(Format::BareJson) => {}
            false => self.last_example = Some(attempt),
        }
    }

    /// Enters `call`. The parser drops twins, but a mend can make new ones.
    pub(super) fn is_mended_twin(&mut self, call: &Call, is_mended: bool) -> bool {
        let hasher = BuildHasherDefault::<DefaultHasher>::default();
        let members = walk::members(&call.arguments)
            .map(|it| hasher.hash_one((it.key, Vec::from_iter(walk::tokens(it.value)))));
        let digest = members.fold(hasher.hash_one(&call.name), u64::wrapping_add);
        let is_twin = self
            .admitted
            .iter()
            .any(|&(other, was_mended)| other == digest && (is_mended || was_mended));
        self.admitted.push((digest, is_mended));
        is_twin
    }

    pub(super) fn has_prose(&self) -> bool {
        !self.prose.tail().trim().is_empty()
    }

    pub(super) fn has_cut_call(&self) -> bool {
        self.refused.iter().any(|(verdict, _)| is_cut(*verdict))
    }

    /// The failed block that the prose ends with.
    pub(super) fn last_block(&self) -> Option<&Attempt> {
        self.last_example.as_ref().filter(|attempt| {
            let block = attempt.text.trim();
            let end = block
                .split_at(block.floor_char_boundary(block.len().saturating_sub(BLOCK_END_BYTES)))
                .1;
            !end.is_empty() && self.prose.tail().trim_end().ends_with(end)
        })
    }

    /// The declared tool that the round's one failed call was plainly meant for. A model that is asked again
    /// may try several calls to the tool that it meant `before`.
    pub(super) fn meant_tool(&self, before: Option<&str>) -> Option<&str> {
        let mut tools = self.refused.iter().map(|(verdict, attempt)| {
            attempt
                .tool
                .as_deref()
                .filter(|_| matches!(verdict, Verdict::SchemaMismatch | Verdict::InvalidArguments))
        });
        let first = tools.next()??;
        tools
            .all(|tool| tool == Some(first) && tool == before)
            .then_some(first)
    }

    /// Whether the round's calls are all to tools that are like none of the declared ones.
    pub(super) fn wants_other_tools(&self, tools: &Tools) -> bool {
        let is_invented = |(verdict, attempt): &(Verdict, Attempt)| {
            *verdict == Verdict::UnknownTool
                && attempt
                    .call
                    .as_ref()
                    .is_some_and(|it| is_foreign(&it.arguments, tools))
        };
        !self.refused.is_empty() && self.refused.iter().all(is_invented)
    }

    /// The first sign that holds, in a round that has delivered no call.
    pub(super) fn sign(&self, round: &Result<End, Error>, plan: &TurnPlan) -> Option<Complaint> {
        let sign = |sign, detail: &str, hint: &str| Some(Complaint::of_sign(sign, detail, hint));
        if let Some(message) = &self.server_failure {
            let hint = "The server could not parse your tool call, so nothing ran. Make the call again, well formed.";
            return sign(Sign::ServerParser, message, hint);
        }
        let End {
            stop, fault, usage, ..
        } = round.as_ref().ok()?;
        if let Some((call, Some(problem))) = self.withheld.first() {
            return sign(Sign::Misfit, &format!("{}: {problem}", call.name), "");
        }
        if self.is_looping {
            let hint = "Your reply kept repeating itself, and was stopped. Do not go over that again: \
                        take the next step, or give your answer.";
            return sign(Sign::Loop, "the text repeats without end", hint);
        }
        if *stop == Stop::MaxTokens && plan.is_for_agent && self.has_cut_call() {
            let hint = "The token limit cut your call off, so it did not run. Write less at once: \
                        split the work into several smaller calls, and make only the first now.";
            return sign(Sign::CutCall, "the token limit cut a call", hint);
        }
        let is_empty = fault
            .as_ref()
            .is_some_and(|fault| fault.reason == RetryReason::Empty);
        let unseen = if usage.estimated {
            0
        } else {
            usage.output_tokens.saturating_sub(usage.reasoning_tokens)
        };
        if *stop == Stop::EndTurn
            && is_empty
            && unseen >= LEAST_CALL_TOKENS
            && self.prose.len() + self.reasoning.len() == 0
            && plan.upstream.profile.leaks_calls
            && plan.can_take(Rung::ByPrompt, None)
        {
            // The model has done nothing wrong that is known, so it is told nothing.
            return sign(
                Sign::Swallowed,
                &format!("the server sent none of {unseen} tokens"),
                "",
            );
        }
        let is_silence =
            |reason| reason == RetryReason::Empty && plan.upstream.profile.means_silence;
        if *stop != Stop::EndTurn
            || fault
                .as_ref()
                .is_some_and(|fault| !is_silence(fault.reason))
        {
            return None;
        }
        let follows_result = || plan.conversation.latest_results().next().is_some();
        if fault.is_some() && !self.reasoning.tail().trim().is_empty() && follows_result() {
            let hint = "Your reply held only reasoning. Answer the user, or call a tool.";
            sign(
                Sign::OnlyReasoning,
                "only reasoning followed a tool's result",
                hint,
            )
        } else if !plan.conversation.toolbox.may_be_called() {
            None
        } else if let Some(block) = self.last_block() {
            sign(
                Sign::FailedBlock,
                &format!("the reply ends with a failed call to {:?}", block.name),
                "",
            )
        } else if self.promised_calls {
            let hint = format!("No tool call arrived with your reply, so nothing ran. {IF_MEANT}");
            sign(
                Sign::LostCall,
                "the finish reason speaks of calls, and none came",
                &hint,
            )
        } else if ends_on_lead_in(self.prose.tail()) {
            let hint =
                format!("Your reply stopped after announcing a step, so nothing ran. {IF_MEANT}");
            sign(Sign::LeadIn, "the reply stops at a colon", &hint)
        } else {
            None
        }
    }

    pub(super) fn held_bytes(&self) -> usize {
        let attempts = self
            .refused
            .iter()
            .map(|(_, attempt)| attempt)
            .chain(&self.last_example);
        let calls = attempts
            .clone()
            .flat_map(|it| &it.call)
            .chain(self.withheld.iter().map(|(call, _)| call));
        self.prose.held_bytes()
            + self.reasoning.held_bytes()
            + self.constrained.len()
            + attempts.map(|attempt| attempt.text.len()).sum::<usize>()
            + calls.map(|call| call.arguments.len()).sum::<usize>()
    }
}

pub(super) fn is_cut(verdict: Verdict) -> bool {
    matches!(
        verdict,
        Verdict::TruncatedCall | Verdict::TruncatedNativeCall
    )
}

fn ends_on_lead_in(prose: &str) -> bool {
    let line = prose.trim_end().lines().next_back().unwrap_or_default();
    let is_trim = |c: char| c.is_whitespace() || matches!(c, '*' | '_' | '\u{200e}' | '\u{200f}');
    let Some(words) = line.trim_end_matches(is_trim).strip_suffix(COLONS) else {
        return false;
    };
    // Such as `:tada:`.
    let is_emoji = words
        .rsplit(' ')
        .next()
        .is_some_and(|word| word.starts_with(':'));
    words.contains(char::is_alphabetic)
        && line.chars().nth(MAX_LEAD_IN_CHARS).is_none()
        && !is_emoji
}
