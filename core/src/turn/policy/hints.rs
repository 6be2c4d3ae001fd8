//! The words that a turn says to the model.

use crate::Verdict;

pub(super) const SERVER_PARSER: &str =
    "The server could not parse your tool call, so nothing ran. Make the call again, well formed.";
pub(super) const LOOP: &str = "Your reply kept repeating itself, and was stopped. Do not go over that again: \
    take the next step, or give your answer.";
pub(super) const CUT_CALL: &str = "The token limit cut your call off, so it did not run. Write less at once: \
    split the work into several smaller calls, and make only the first now.";
pub(super) const ONLY_REASONING: &str =
    "Your reply held only reasoning. Answer the user, or call a tool.";
pub(super) const LOST_CALL: &str = "No tool call arrived with your reply, so nothing ran. If you meant to call a tool, make the call now.";
pub(super) const LEAD_IN: &str = "Your reply stopped after announcing a step, so nothing ran. If you meant to call a tool, make the call now.";
pub(super) const SIBLING_FAILED: &str =
    "This call did not run, because another in the same reply failed. Send it again.";

pub(super) fn schema_mismatch(name: &str, problem: &str) -> String {
    format!(
        "Your call to {name:?} did not run (schema_mismatch): {problem}. Send it again, mended."
    )
}

pub(in crate::turn) fn missed_call(name: &str, verdict: Verdict, detail: &str) -> String {
    let call = if name.is_empty() {
        "A tool call".into()
    } else {
        format!("Your call to {name:?}")
    };
    format!("{call} did not run ({verdict}): {detail}.")
}

pub(in crate::turn) fn missed_calls_note(named: &str, has_more: bool) -> String {
    let more = if has_more {
        " More calls failed too."
    } else {
        ""
    };
    format!(
        "{named}{more} Only the calls with a result above ran. Make a failed call again if it is still needed."
    )
}
