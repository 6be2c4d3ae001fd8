//! Turns an upstream's error response into an [`Error`] with a kind, a status and advice.
//!
//! `report` extracts the message and codes, `overflow` recognises a full context window, and
//! `unparsed` a failure of the server's own call parser. It uses only `types`.

mod overflow;
mod report;
#[cfg(test)]
mod tests;
mod unparsed;

use self::report::Report;
pub use self::report::tidy;
use crate::types::error::{Error, ErrorKind};

const SECONDS_PER_HOUR: f64 = 3600.0;

/// How Ollama, vLLM and llama.cpp refuse a `tools` field.
const NO_NATIVE_TOOLS: &[&str] = &[
    "does not support tools",
    "--enable-auto-tool-choice",
    "requires --jinja",
];

/// Reads an error that came with HTTP 200, as a frame or as a bare body.
pub fn from_frame(json: &str) -> Error {
    let report = Report::read(json);
    classify(
        report.implied_status().unwrap_or(502),
        "reported an error",
        &report,
    )
}

/// Reads an error in Ollama's stream. Its call parsers fail with bare Go errors that no list could hold. So once the
/// model `has_written` something, every error is taken for theirs unless it names the process that runs the model.
pub(super) fn from_ollama_line(json: &str, has_written: bool) -> Error {
    let mut error = from_frame(json);
    if has_written && error.kind == ErrorKind::Upstream && !unparsed::blames_runner(&error.message)
    {
        error.unparsed_reply.get_or_insert_default();
    }
    error
}

/// Reads a response that has an error status.
pub fn from_status(status: u16, body: &str) -> Error {
    classify(status, &format!("answered {status}"), &Report::read(body))
}

fn classify(status: u16, what: &str, report: &Report) -> Error {
    if report.challenge {
        let message = "the upstream asks for a verification challenge, which toolgate does not solve: \
                       open its site in a browser, pass the check, and try again";
        return Error {
            permanent: true,
            ..Error::new(ErrorKind::Permission, message)
        };
    }
    let unparsed_reply = unparsed::reply(status, report);
    let mut kind = kind_of(status);
    // Groq's limit on tokens per minute, for one, comes as a 413.
    if kind != ErrorKind::Authentication && report.is_rate_limit() {
        kind = ErrorKind::RateLimited;
    }
    // A rate limit's message may also mention too many tokens, so it is never read as an overflow.
    if kind != ErrorKind::RateLimited
        && unparsed_reply.is_none()
        && let Some(message) = overflow::message(status, report)
    {
        return Error::new(ErrorKind::ContextOverflow, message);
    }
    let is_out_of_credit = report.is_out_of_credit(status);
    let advice = match status {
        401 => " (this is about the model server's key, not the client's: check UPSTREAM_API_KEY)",
        404 | 405 => " (check the model's name, UPSTREAM_URL and --dialect)",
        _ if NO_NATIVE_TOOLS
            .iter()
            .any(|words| report.message.contains(words)) =>
        {
            " (try toolgate with --tools prompt)"
        }
        _ => "",
    };
    // A client that got the upstream's own "invalid x-api-key" would suspect its own key.
    let original = if kind == ErrorKind::Authentication {
        None
    } else {
        report.anthropic_body.clone()
    };
    let colon = if report.message.is_empty() { "" } else { ": " };
    Error {
        status,
        unparsed_reply,
        details: report.details(),
        retry_after: report
            .wait_hours
            .and_then(|hours| whole_seconds(hours * SECONDS_PER_HOUR)),
        permanent: kind == ErrorKind::Authentication || is_out_of_credit,
        is_out_of_credit,
        original,
        ..Error::new(
            kind,
            format!("the upstream {what}{colon}{}{advice}", report.message),
        )
    }
}

fn kind_of(status: u16) -> ErrorKind {
    match status {
        401 => ErrorKind::Authentication,
        402 | 403 => ErrorKind::Permission,
        404 => ErrorKind::NotFound,
        413 => ErrorKind::TooLarge,
        429 => ErrorKind::RateLimited,
        408 | 504 => ErrorKind::Timeout,
        503 | 529 => ErrorKind::Overloaded,
        ..500 => ErrorKind::InvalidRequest,
        _ => ErrorKind::Upstream,
    }
}

/// Rounds `seconds` up. Returns `None` if it is negative or not finite.
pub fn whole_seconds(seconds: f64) -> Option<u64> {
    if !seconds.is_finite() || seconds < 0.0 {
        return None;
    }
    Some(seconds.ceil() as u64)
}
