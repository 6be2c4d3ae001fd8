//! Every sentence that toolgate says to a model about one of its replies, for the parser and the
//! gateway alike. It only formats text, and uses nothing but the event types.

use crate::types::event::Verdict;

/// A closer stood in the answer with no call before it.
pub const LONE_CLOSER: &str = "Your reply closed a tool call that it had not opened, so nothing ran. \
    Write the whole call, with its opening marker on a line of its own.";

/// The call was in the reasoning.
pub const CALL_IN_REASONING: &str =
    "You called a tool inside your reasoning, where nothing runs. Make the call in your answer.";

/// The call was written in markup that no family has.
pub const UNKNOWN_FORMAT: &str = r#"Your reply wrote a tool call in a form that cannot be read, so nothing ran. If you meant to call a tool, write the call as <tool_call>{"name": "the tool's name", "arguments": {"parameter": "value"}}</tool_call>"#;

/// Text calls came with prose, which strict prose forbids.
pub const PROSE_WITH_CALLS: &str = "Your reply mixed prose with tool calls, so nothing ran. Send the calls again with no other text.";

/// The reply was empty, and the model may call tools.
pub const EMPTY_WITH_TOOLS: &str = "Your reply was empty. Answer the user, or call a tool.";

/// The reply was empty, and the model may not call tools.
pub const EMPTY_WITHOUT_TOOLS: &str = "Your reply was empty. Answer the user in plain text.";

/// Advice for arguments that are not valid JSON.
pub const SEND_VALID_JSON: &str = r#"Send it again with valid arguments. In a JSON string, write \" for a quote and \\ for a backslash."#;

/// Advice for arguments that do not match the schema.
pub const SEND_REQUIRED_KEYS: &str = "Send it again with every required key.";

/// Advice for any other refused call.
pub const SEND_WHOLE_CALL: &str = "Send the whole call again.";

/// Ends a list of tools that is too long to give in full.
pub const OTHER_TOOLS: &str = "and the others that you were given";

/// The tool choice demands a call to one of `tools`. `refused` is the hint for a call that was refused.
pub fn must_call(tools: &str, refused: Option<&str>) -> String {
    match refused {
        Some(refused) => format!("You must call a tool in this reply: {tools}. {refused}"),
        None => format!("You must call a tool in this reply: {tools}."),
    }
}

/// The platform answered for the declared tool `name`.
pub fn intercepted(name: &str) -> String {
    format!(
        "The tool {name} does exist, but your call did not reach it. Make the call again, in the form you were told."
    )
}

/// Advice for a call to a tool that does not exist.
pub fn call_only(tools: &str, may_answer_in_words: bool) -> String {
    if may_answer_in_words {
        // A model that is only told to use another tool calls whichever there is.
        format!("Call only these tools: {tools}. If none of them fits, answer in words.")
    } else {
        format!("Call only these tools: {tools}.")
    }
}

/// A call to `name`, which may be empty, was refused.
pub fn refused_call(name: &str, verdict: Verdict, detail: &str, advice: &str) -> String {
    if name.is_empty() {
        format!("Your tool call did not run ({verdict}): {detail}. {advice}")
    } else {
        format!("Your call to {name:?} did not run ({verdict}): {detail}. {advice}")
    }
}
