//! Writes errors: the response around one, and the names and the body that several protocols share.

use crate::base::write::{NULL, ToJson, object};
use crate::http::Headers;
use crate::json::Object;
use crate::{Api, Error, ErrorKind};

/// Codex gives up on a 429 that names no wait.
const DEFAULT_RETRY_SECONDS: u64 = 5;

/// The status, fields and body that report an error before any other byte has gone out.
pub(crate) fn error_response(api: Api, error: &Error) -> (u16, Headers, Vec<u8>) {
    let mut headers = Headers::default();
    headers.push("content-type", "application/json");
    let mut wait = error.retry_after;
    if error.status == 429 && !error.is_out_of_credit {
        wait.get_or_insert(DEFAULT_RETRY_SECONDS);
    }
    if let Some(seconds) = wait {
        headers.push("retry-after", seconds.to_string());
    }
    if error.permanent {
        headers.push("x-should-retry", "false");
    }
    let protocol = api.protocol();
    let mut replaced = protocol.replaced_statuses.iter();
    let status = match replaced.find(|(usual, _)| *usual == error.status) {
        Some((_, instead)) => *instead,
        None => error.status,
    };
    (status, headers, (protocol.error_body)(error))
}

/// The body of an error in both of OpenAI's APIs. It keeps the type, the code and the other members that
/// a chat server gave it.
pub(crate) fn openai_body(error: &Error) -> Vec<u8> {
    openai_error(error, error.details.as_deref())
}

/// The error event of a chat stream.
pub(crate) fn openai_event(error: &Error) -> Vec<u8> {
    if error.status >= 500 {
        // With no status to go by, agents try again only for the code that toolgate gives it.
        openai_error(error, None)
    } else {
        openai_body(error)
    }
}

fn openai_error(error: &Error, details: Option<&str>) -> Vec<u8> {
    let (_, kind) = types(error);
    let own = object! { "message": "", "type": kind, "param": NULL, "code": code(error) };
    let mut inner = Object::of(own);
    if let Some(details) = details.and_then(Object::parse) {
        inner.merge(&details, &[]);
    }
    inner.set("message", &error.message);
    object! { "error": inner }.to_bytes()
}

/// The code of `response.failed`, by which Codex decides whether to try again.
pub(crate) fn failed_response_code(error: &Error) -> &'static str {
    match error.kind {
        ErrorKind::ContextOverflow => code(error),
        _ if error.is_out_of_credit => code(error),
        _ if error.permanent => "invalid_prompt",
        ErrorKind::RateLimited => code(error),
        _ if error.status < 500 && error.status != 408 => "invalid_prompt",
        _ => "server_error",
    }
}

/// Anthropic's name for the error, and OpenAI's.
pub(crate) fn types(error: &Error) -> (&'static str, &'static str) {
    const INVALID: &str = "invalid_request_error";
    match error.status {
        401 => ("authentication_error", "authentication_error"),
        402 => ("billing_error", INVALID),
        403 => ("permission_error", "permission_error"),
        404 => ("not_found_error", INVALID),
        408 => ("timeout_error", INVALID),
        413 => ("request_too_large", INVALID),
        429 if error.is_out_of_credit => ("rate_limit_error", "insufficient_quota"),
        429 => ("rate_limit_error", "rate_limit_error"),
        ..500 => (INVALID, INVALID),
        503 | 529 => ("overloaded_error", "server_error"),
        504 => ("timeout_error", "server_error"),
        _ => ("api_error", "server_error"),
    }
}

/// OpenAI's code for the error.
pub(crate) fn code(error: &Error) -> &'static str {
    match error.kind {
        // Codex knows spent credit by this code.
        _ if error.is_out_of_credit => "insufficient_quota",
        ErrorKind::ContextOverflow => "context_length_exceeded",
        ErrorKind::RateLimited => "rate_limit_exceeded",
        ErrorKind::Authentication => "invalid_api_key",
        // opencode repeats a broken stream only for this code.
        ErrorKind::Disconnected
        | ErrorKind::Upstream
        | ErrorKind::Overloaded
        | ErrorKind::Timeout => "server_error",
        other => other.as_str(),
    }
}
