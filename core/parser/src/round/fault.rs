//! Decides whether a round with no call should be retried, and chooses the hint for the model.

use crate::gate::Gate;
use crate::hints;
use crate::types::event::{Fault, Format, Rejection, RetryReason, Verdict};
use crate::types::tool::ToolChoice;

const MAX_SHOWN_MARKUP: usize = 300;
const MAX_NAMES_IN_HINT: usize = 64;

/// What went wrong in a round.
#[derive(Clone, Debug, Default)]
pub(super) struct Findings {
    pub(super) first_hard: Option<Rejection>,
    /// The declared tool that the platform answered for.
    pub(super) intercepted: Option<String>,
    pub(super) orphan_closer: bool,
    pub(super) thought_call: bool,
    /// The start of a call in markup that no family has.
    pub(super) unknown_call: Option<String>,
}

impl Findings {
    /// The first reason to ask again that holds.
    pub(super) fn fault(&self, gate: &Gate, has_answer: bool) -> Option<Fault> {
        if must_call(gate) && gate.is_open() {
            let refused = self
                .first_hard
                .as_ref()
                .map(|rejection| refusal_hint(rejection, gate));
            return Some(fault(
                RetryReason::Required,
                "the tool choice asks for a call and the model made none",
                &hints::must_call(&names(gate), refused.as_deref()),
            ));
        }
        if let Some(rejection) = &self.first_hard {
            return Some(fault(
                RetryReason::ToolError,
                &format!("{}: {}", rejection.verdict, rejection.detail),
                &refusal_hint(rejection, gate),
            ));
        }
        if let Some(name) = &self.intercepted {
            return Some(fault(
                RetryReason::Intercepted,
                &format!("the platform swallowed a call to {name}"),
                &hints::intercepted(name),
            ));
        }
        if self.orphan_closer {
            return Some(fault(
                RetryReason::MalformedProtocol,
                "a call's closer stood alone",
                hints::LONE_CLOSER,
            ));
        }
        if self.thought_call {
            return Some(fault(
                RetryReason::ThoughtToolCall,
                "the call was made in the reasoning",
                hints::CALL_IN_REASONING,
            ));
        }
        if let Some(markup) = &self.unknown_call {
            let hint = if gate.families().reads(Format::Hermes) {
                hints::UNKNOWN_FORMAT
            } else {
                hints::NOT_OWN_FORMAT
            };
            return Some(fault(
                RetryReason::UnknownFormat,
                &format!("unknown call format: {markup:?}"),
                hint,
            ));
        }
        if has_answer {
            return None;
        }
        let hint = if gate.is_open() {
            hints::EMPTY_WITH_TOOLS
        } else {
            hints::EMPTY_WITHOUT_TOOLS
        };
        Some(fault(RetryReason::Empty, "the reply was empty", hint))
    }
}

pub(super) fn excerpt(markup: &str) -> String {
    markup.chars().take(MAX_SHOWN_MARKUP).collect()
}

pub(super) fn prose_with_tools() -> Fault {
    fault(
        RetryReason::ProseWithTools,
        "tool calls came with prose",
        hints::PROSE_WITH_CALLS,
    )
}

fn fault(reason: RetryReason, detail: &str, hint: &str) -> Fault {
    Fault {
        reason,
        detail: detail.into(),
        hint: hint.into(),
    }
}

/// What to tell the model about a call that was refused.
pub(super) fn refusal_hint(rejection: &Rejection, gate: &Gate) -> String {
    let advice = match rejection.verdict {
        Verdict::MissingToolName | Verdict::UnknownTool => {
            &hints::call_only(&names(gate), !must_call(gate))
        }
        Verdict::InvalidArguments if rejection.is_bad_json => hints::SEND_VALID_JSON,
        Verdict::SchemaMismatch => hints::SEND_REQUIRED_KEYS,
        _ => hints::SEND_WHOLE_CALL,
    };
    hints::refused_call(
        &rejection.name,
        rejection.verdict,
        &rejection.detail,
        advice,
    )
}

fn must_call(gate: &Gate) -> bool {
    matches!(
        gate.options().tool_choice,
        ToolChoice::Required | ToolChoice::Named(_)
    )
}

fn names(gate: &Gate) -> String {
    let mut names: Vec<&str> = gate.callable().take(MAX_NAMES_IN_HINT + 1).collect();
    if let Some(last) = names.get_mut(MAX_NAMES_IN_HINT) {
        *last = hints::OTHER_TOOLS;
    }
    names.join(", ")
}
