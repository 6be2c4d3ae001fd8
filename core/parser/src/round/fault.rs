//! Whether a round with no call deserves another, and what the model is told then.

use crate::gate::Gate;
use crate::types::event::{Fault, Rejection, RetryReason, Verdict};
use crate::types::tool::ToolChoice;

const MAX_SHOWN_MARKUP: usize = 300;
const MAX_NAMES_IN_HINT: usize = 64;

/// What went wrong in a round.
#[derive(Debug, Default)]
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
    /// The first reason that holds.
    pub(super) fn fault(&self, gate: &Gate, has_answer: bool) -> Option<Fault> {
        if must_call(gate) && gate.is_open() {
            let cause = self
                .first_hard
                .as_ref()
                .map(|rejection| format!(" {}", refusal_hint(rejection, gate)));
            let hint = format!(
                "You must call a tool in this reply: {}.{}",
                names(gate),
                cause.unwrap_or_default()
            );
            return fault(
                RetryReason::Required,
                "the tool choice asks for a call and the model made none",
                hint,
            );
        }
        if let Some(rejection) = &self.first_hard {
            let detail = format!("{}: {}", rejection.verdict, rejection.detail);
            return fault(
                RetryReason::ToolError,
                &detail,
                refusal_hint(rejection, gate),
            );
        }
        if let Some(name) = &self.intercepted {
            let hint = format!(
                "The tool {name} does exist, but your call did not reach it. Make the call again, in the form you were told."
            );
            return fault(
                RetryReason::Intercepted,
                &format!("the platform swallowed a call to {name}"),
                hint,
            );
        }
        if self.orphan_closer {
            let hint = "Your reply closed a tool call that it had not opened, so nothing ran. \
                        Write the whole call, with its opening marker on a line of its own.";
            return fault(
                RetryReason::MalformedProtocol,
                "a call's closer stood alone",
                hint.into(),
            );
        }
        if self.thought_call {
            let hint = "You called a tool inside your reasoning, where nothing runs. Make the call in your answer.";
            return fault(
                RetryReason::ThoughtToolCall,
                "the call was made in the reasoning",
                hint.into(),
            );
        }
        if let Some(markup) = &self.unknown_call {
            let hint = r#"Your reply wrote a tool call in a form that cannot be read, so nothing ran. If you meant to call a tool, write the call as <tool_call>{"name": "the tool's name", "arguments": {"parameter": "value"}}</tool_call>"#;
            return fault(
                RetryReason::UnknownFormat,
                &format!("unknown call format: {markup:?}"),
                hint.into(),
            );
        }
        let hint = if gate.is_open() {
            "Answer the user, or call a tool."
        } else {
            "Answer the user in plain text."
        };
        fault(
            RetryReason::Empty,
            "the reply was empty",
            format!("Your reply was empty. {hint}"),
        )
        .filter(|_| !has_answer)
    }
}

pub(super) fn excerpt(markup: &str) -> String {
    markup.chars().take(MAX_SHOWN_MARKUP).collect()
}

pub(super) fn prose_with_tools() -> Option<Fault> {
    let hint = "Your reply mixed prose with tool calls, so nothing ran. Send the calls again with no other text.";
    fault(
        RetryReason::ProseWithTools,
        "tool calls came with prose",
        hint.into(),
    )
}

fn fault(reason: RetryReason, detail: &str, hint: String) -> Option<Fault> {
    Some(Fault {
        reason,
        detail: detail.into(),
        hint,
    })
}

pub(super) fn refusal_hint(rejection: &Rejection, gate: &Gate) -> String {
    let Rejection {
        verdict,
        name,
        detail,
        ..
    } = rejection;
    let advice = match verdict {
        // Told only to use another, a model calls whichever there is.
        Verdict::MissingToolName | Verdict::UnknownTool if !must_call(gate) => {
            format!("Call only these tools: {}. If none of them fits, answer in words.", names(gate))
        }
        Verdict::MissingToolName | Verdict::UnknownTool => format!("Call only these tools: {}.", names(gate)),
        Verdict::InvalidArguments if detail.contains("JSON") => {
            r#"Send it again with valid arguments. In a JSON string, write \" for a quote and \\ for a backslash."#.into()
        }
        Verdict::SchemaMismatch => "Send it again with every required key.".into(),
        _ => "Send the whole call again.".into(),
    };
    let call = if name.is_empty() {
        "Your tool call".into()
    } else {
        format!("Your call to {name:?}")
    };
    format!("{call} did not run ({verdict}): {detail}. {advice}")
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
        *last = "and the others that you were given";
    }
    names.join(", ")
}
