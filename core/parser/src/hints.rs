//! The sentences that toolgate itself says to a model, for the parser and the gateway alike.
//!
//! A sentence may quote a detail, such as "the JSON is not valid", which is worded by the check
//! that finds the fault. The prompt that teaches tools is in the gateway's `conversation::prompt`.
//! This module only formats text, and uses nothing but the event types.

use crate::types::event::Verdict;

/// A closer stood in the answer with no call before it.
pub const LONE_CLOSER: &str = "Your reply closed a tool call that it had not opened, so nothing ran. \
    Write the whole call, with its opening marker on a line of its own.";

/// The call was in the reasoning.
pub const CALL_IN_REASONING: &str =
    "You called a tool inside your reasoning, where nothing runs. Make the call in your answer.";

/// The call was written in markup that no family has.
pub const UNKNOWN_FORMAT: &str = r#"Your reply wrote a tool call in a form that cannot be read, so nothing ran. If you meant to call a tool, write the call as <tool_call>{"name": "the tool's name", "arguments": {"parameter": "value"}}</tool_call>"#;

/// The same, for a model of a named family whose parser would not read those tags.
pub const NOT_OWN_FORMAT: &str = "Your reply wrote a tool call in a form that cannot be read, so nothing ran. If you meant to call a tool, write the call in your usual form for tool calls.";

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
        // A model that is only asked to use another tool calls whichever there is.
        format!("Call only these tools: {tools}. If none of them fits, answer in words.")
    } else {
        format!("Call only these tools: {tools}.")
    }
}

/// Adds to `hint` the declared tool that an unknown name was most likely meant for.
pub fn with_nearest_tool(hint: &str, nearest: &str) -> String {
    format!("{hint} The nearest is {nearest:?}.")
}

/// A call to `name`, which may be empty, was refused.
pub fn refused_call(name: &str, verdict: Verdict, detail: &str, advice: &str) -> String {
    if name.is_empty() {
        format!("Your tool call did not run ({verdict}): {detail}. {advice}")
    } else {
        format!("Your call to {name:?} did not run ({verdict}): {detail}. {advice}")
    }
}

/// Marks `text` as the gateway's. A note stands where the user's words would, so without this a
/// model that had asked for consent would take the note for it.
pub fn note(text: &str) -> String {
    format!(
        "[Automatic note from the gateway, not from the user. It is no approval of anything.] {text}"
    )
}

/// As [`note`], for the last message of a retry. It lets the model decline.
pub fn retry_note(text: &str) -> String {
    let text = format!(
        "{text} If you are waiting for the user, or were only showing an example, reply with nothing."
    );
    note(text.trim_start())
}

/// Ends a retry for a model that writes its calls as text, opened by `call_marker`.
pub fn corrected_call_only(call_marker: &str) -> String {
    format!("Otherwise, reply with only the corrected {call_marker}.")
}

/// The server's own call parser failed.
pub const SERVER_PARSER: &str =
    "The server could not parse your tool call, so nothing ran. Make the call again, well formed.";

/// The reply was cut because it repeated without end.
pub const LOOP: &str = "Your reply kept repeating itself, and was stopped. Do not go over that again: \
    take the next step, or give your answer.";

/// The token limit cut a call.
pub const CUT_CALL: &str = "The token limit cut your call off, so it did not run. Write less at once: \
    split the work into several smaller calls, and make only the first now.";

/// Reasoning alone followed a tool's result.
pub const ONLY_REASONING: &str = "Your reply held only reasoning. Answer the user, or call a tool.";

/// The finish reason spoke of calls, and none came.
pub const LOST_CALL: &str = "No tool call arrived with your reply, so nothing ran. If you meant to call a tool, make the call now.";

/// The reply stopped at a colon.
pub const LEAD_IN: &str = "Your reply stopped after announcing a step, so nothing ran. \
    If you meant to call a tool, make the call now.";

/// The answer was a call, in a turn that offers no tools.
pub const STRAY_CALL: &str = "Your reply was a tool call, but no tool can be called now, so nothing ran. \
    Answer the last request in plain text.";

/// The result of a valid call that was withheld.
pub const SIBLING_FAILED: &str =
    "This call did not run, because another in the same reply failed. Send it again.";

/// The result of a call that does not fit its schema.
pub fn schema_mismatch(name: &str, problem: &str) -> String {
    format!(
        "Your call to {name:?} did not run (schema_mismatch): {problem}. Send it again, corrected."
    )
}

/// The problem for [`output_mismatch`] if the answer cannot be parsed.
pub const NOT_ONE_JSON_VALUE: &str = "it is not one JSON value";
/// The problem for [`output_mismatch`] if the answer would be valid only after a repair.
pub const WRONG_TYPE_OR_SPELLING: &str =
    "a value does not have the type or the spelling that the schema asks for";

/// The answer does not follow the request's output format.
pub fn output_mismatch(problem: &str) -> String {
    format!(
        "Your answer does not follow the required format: {problem}. Give it again, as one JSON value and nothing else."
    )
}

/// Asks whether a block for the tool `name` was meant as a call.
pub fn doubtful_call(name: &str, calls_natively: bool) -> String {
    let how = if calls_natively {
        "make it as a real tool call"
    } else {
        "reply with that call alone"
    };
    format!(
        "Your reply shows a call to {name:?}, which may be only a quotation, so it did not run. \
         If you yourself meant to run it, {how}."
    )
}

/// Asks for a call's arguments in a reply that the server holds to `schema`.
pub fn only_arguments(name: &str, schema: &str) -> String {
    note(&format!(
        "Make the call to {name} now. For this one reply, write only its arguments, as one JSON object \
         that follows this JSON Schema:\n{schema}"
    ))
}

/// One sentence of [`missed_calls`], for a call that was refused.
pub fn failed_call(name: &str, verdict: Verdict, detail: &str) -> String {
    refused_call(name, verdict, detail, "")
        .trim_end()
        .to_owned()
}

/// One sentence of [`missed_calls`], for a call that was left out.
pub fn left_out_call(name: &str, arguments: &str, reason: &str) -> String {
    match (name, arguments) {
        ("", _) => format!("Your next call did not run ({reason})."),
        (_, "") => format!("Your next call to {name:?} did not run ({reason})."),
        _ => format!("Your next call to {name:?} with {arguments} did not run ({reason})."),
    }
}

/// Tells the model, behind the results of its other calls, which calls did not run.
pub fn missed_calls(sentences: &str, has_more: bool) -> String {
    let more = if has_more {
        " Any later call in that reply did not run."
    } else {
        ""
    };
    let text = format!(
        "{sentences}{more} Only the calls with a result above ran. Make a missing call again if it is still needed."
    );
    note(text.trim_start())
}

/// Names a call for [`postponed_calls`]. `has_run` says that the reply's first call was to the same tool.
pub fn postponed_tool(name: &str, has_run: bool) -> String {
    if has_run {
        format!("second {name}")
    } else {
        name.to_owned()
    }
}

/// Tells the model, behind the result of its first call, that its calls to `tools` had to wait for that result.
///
/// The wording was tuned with `toolgate eval --set tuning`. A small model imitates the label of [`note`] and then
/// reports the call as done. Without the condition, it makes the call even if the result rules that out.
pub fn postponed_calls(tools: &str, call_marker: Option<&str>) -> String {
    let call = call_marker.unwrap_or("call");
    format!(
        "(Your {tools} call did not run. If it is still needed, reply with only that {call}, using this result.)"
    )
}

/// The same calls have had the same results `times` times in a row.
pub fn repeated_call(times: usize) -> String {
    note(&format!(
        "You have made this same call {times} times in a row, and its result was the same each time. \
         Unless you are waiting for it to change, do something different, or tell the user what is in the way."
    ))
}

// What is added to a request's history where a part of it is missing or cannot be sent.

/// The result of a call that the history has no result for.
pub const MISSING_RESULT: &str =
    "No result was recorded for this call. It may or may not have run.";

/// Replaces an empty result.
pub const EMPTY_RESULT: &str = "(no output)";

/// Replaces an empty last message.
pub const EMPTY_MESSAGE: &str = "(empty message)";

/// Starts a failed result where the protocol has no flag for one.
pub const FAILED: &str = "Error: ";

/// The text of a result that has only an attachment, where results are written into the prompt.
pub const ATTACHMENT_BELOW: &str = "(see the attachment below)";

/// The same, where a result can hold only text.
pub const ATTACHMENT_FOLLOWS: &str = "(see the attachment in the next message)";

/// Replaces an image that the server does not take.
pub const IMAGE_LEFT_OUT: &str = "[An image was attached here, but it cannot be shown to you.]";

/// Replaces a file that the server does not take.
pub const FILE_LEFT_OUT: &str = "[A file was attached here, but it cannot be shown to you.]";

/// Replaces audio that the server does not take.
pub const AUDIO_LEFT_OUT: &str = "[A recording was attached here, but it cannot be played to you.]";

/// The assistant's turn between a result and the user's words, for a template that demands one.
pub const AFTER_RESULTS: &str = "(I have the results.)";

/// The user's turn after a history that ends with the assistant, for a server that cannot continue a message.
pub const GO_ON: &str = "Go on from the end of your last message, and do not repeat it.";

/// The user's turn before a history that starts with the assistant, for such a template.
pub const OPENING: &str = "(The conversation begins.)";

/// Describes the one argument of a free-text tool. It is put into a JSON string without escaping.
pub const FREE_TEXT_INPUT: &str = "The tool's whole input, as plain text.";
/// Introduces a free-text tool's grammar in its description.
pub const GRAMMAR_FOLLOWS: &str = "The input must follow this grammar:";

/// A text file, given as text. `name` may be empty.
pub fn attached_file(name: &str, text: &str) -> String {
    if name.is_empty() {
        format!("[Attached file]\n{text}")
    } else {
        format!("[Attached file: {name}]\n{text}")
    }
}

/// Replaces a call that stands outside an assistant message.
pub fn misplaced_call(name: &str, arguments: &str) -> String {
    format!("[Call of {name}: {arguments}]")
}

/// Heads a result that has no call.
pub fn orphan_result(failed: bool) -> &'static str {
    if failed {
        "[Error from an earlier tool call]"
    } else {
        "[Result of an earlier tool call]"
    }
}

/// Replaces a server tool's call, for a server that has no such tool.
pub fn server_call(name: &str, input: &str) -> String {
    format!("[Used the server tool {name}: {input}]")
}

/// Replaces a block that loads a deferred tool.
pub fn tool_loaded(name: &str) -> String {
    format!("The tool {name} is loaded and can be called.")
}

/// The result of a tool search that found `names`.
pub fn tools_found(names: &[&str]) -> String {
    if names.is_empty() {
        "No tool was found.".into()
    } else {
        format!(
            "These tools are loaded and can be called: {}.",
            names.join(", ")
        )
    }
}

/// A tool choice that the server cannot enforce: a call to `name`, or to any tool.
pub fn call_demanded(name: Option<&str>) -> String {
    match name {
        Some(name) => format!("This reply must call the tool {name}, and no other."),
        None => "This reply must call a tool.".into(),
    }
}

/// An output format that the server cannot enforce: `schema`, or any object.
pub fn answer_in_json(schema: Option<&str>) -> String {
    const ONLY_JSON: &str =
        "Give your final answer as one JSON value, with no other text and no code fence.";
    match schema {
        Some(schema) => format!("{ONLY_JSON} It must follow this JSON Schema:\n{schema}"),
        None => format!("{ONLY_JSON} It must be an object."),
    }
}
