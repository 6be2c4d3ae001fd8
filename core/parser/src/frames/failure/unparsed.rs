//! Recognises the errors by which a server says that its own tool-call parser has failed.

use super::report::Report;

/// Known messages for such a failure, in lower case.
const WORDINGS: &[&str] = &[
    "failed to parse input",              // llama.cpp
    "output that does not match the",     // llama.cpp
    "invalid diff",     // llama.cpp, when a call it has streamed turns out to be none
    "xml syntax error", // Ollama
    "tokens remaining in message header", // vLLM, for gpt-oss
];
/// How the errors of Ollama's call parsers start. Most are those of Go's readers of JSON and XML, passed on bare.
const GO_OPENINGS: &[&str] = &[
    "eof",
    "unexpected eof",
    "unexpected end of json",
    "invalid character '",
    "json: cannot unmarshal",
    "expected element type",
    "failed to parse json",
    "failed to parse xml",
    "empty function name",
    "mismatched arg_key",
    "invalid format",
    "unknown tool",
    "tool '",
    "tool \"",
];
/// Words by which Ollama says that the process which runs the model has failed.
const RUNNER_WORDS: &[&str] = &[
    "running the model",
    "runner",
    "llm ",
    "memory",
    "cuda",
    "ggml",
    "canceled",
    "deadline",
    "timed out",
    "connection",
];
/// Any other message counts if it contains one of these and one of [`FAILURES`].
const SUBJECTS: &[&str] = &[
    "tool call",
    "tool_call",
    "toolcall",
    "tool-call",
    "function call",
];
const FAILURES: &[&str] = &[
    "parsing",
    "parse ",
    "parse_error",
    "parsererror",
    "malformed",
    "failed to generate",
];
/// Messages that quote the model's text: a phrase that identifies the message, and the delimiters
/// before and after the text.
const QUOTES: &[(&str, &str, Option<&str>)] = &[
    ("Failed to parse input at pos ", ": ", None),
    ("parsing tool call", "raw='", Some("', err=")),
];

/// If the error is such a failure, returns the model's text that it quotes, which may be empty.
pub(super) fn reply(status: u16, report: &Report) -> Option<Box<str>> {
    if let Some(text) = report.text("/error/failed_generation") {
        return Some(text.into());
    }
    if !matches!(status, 400 | 422 | 500 | 502) {
        return None;
    }
    let words = report.words()?;
    let quoted = QUOTES.iter().find_map(|(wording, before, after)| {
        let (_, rest) = words.split_once(wording)?.1.split_once(before)?;
        after.map_or(Some(rest), |after| Some(rest.rsplit_once(after)?.0))
    });
    let lower = report.message.to_ascii_lowercase();
    let has = |parts: &[&str]| parts.iter().any(|part| lower.contains(part));
    // With a 400, the same Go errors are about the request.
    let is_from_go = status >= 500 && GO_OPENINGS.iter().any(|start| lower.starts_with(start));
    // A path into the request shows that the history is at fault, and not the reply.
    let is_failure = (is_from_go || has(WORDINGS) || has(SUBJECTS) && has(FAILURES))
        && !has(&["messages[", "messages.", "-parser"]);
    match quoted {
        Some(text) => Some(text.into()),
        None if is_failure || report.has_code("toolusefailed") => Some("".into()),
        None => None,
    }
}

pub(super) fn blames_runner(message: &str) -> bool {
    let lower = message.to_ascii_lowercase();
    RUNNER_WORDS.iter().any(|words| lower.contains(words))
}
