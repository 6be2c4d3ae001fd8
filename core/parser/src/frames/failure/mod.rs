//! Reads an upstream's error.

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

/// An error that came with HTTP 200, as a frame or as a bare body.
pub fn from_frame(json: &str) -> Error {
    let report = Report::read(json);
    classify(
        report.implied_status().unwrap_or(502),
        "reported an error",
        &report,
    )
}

/// An answer whose status is an error's.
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
    // A rate limit may well speak of too many tokens.
    if kind != ErrorKind::RateLimited
        && unparsed_reply.is_none()
        && let Some(message) = overflow::message(status, report)
    {
        return Error::new(ErrorKind::ContextOverflow, message);
    }
    let is_out_of_credit = status == 402 || report.is_out_of_credit();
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
        // Passed on as it is, "invalid x-api-key" would send the user after the wrong key.
        original: report
            .anthropic_body
            .clone()
            .filter(|_| kind != ErrorKind::Authentication),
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

/// `seconds`, rounded up, if that is a wait.
pub fn whole_seconds(seconds: f64) -> Option<u64> {
    (seconds.is_finite() && seconds >= 0.0).then(|| seconds.ceil() as u64)
}
