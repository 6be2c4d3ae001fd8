//! An error in each API's own shape.

use super::write::{Member, OneLine, put};
use crate::http::Headers;
use crate::{Api, Error, ErrorKind};

/// Codex gives up on a 429 that names no wait.
const DEFAULT_RETRY_SECONDS: u64 = 5;

/// The status, fields and body that report an error before any other byte has gone out.
pub(crate) fn error_response(api: Api, error: &Error) -> (u16, Headers, Vec<u8>) {
    let mut headers = Headers::default();
    headers.push("content-type", "application/json");
    if let Some(seconds) = error.retry_after.or((error.status == 429).then_some(DEFAULT_RETRY_SECONDS)) {
        headers.push("retry-after", seconds.to_string());
    }
    if error.permanent {
        headers.push("x-should-retry", "false");
    }
    let mut body = Vec::new();
    write_body(&mut body, api, error);
    // Codex repeats a 422 five times, and a 400 never.
    let status = if (api, error.status) == (Api::Responses, 422) { 400 } else { error.status };
    (status, headers, body)
}

/// One line of JSON, which also serves as the error event of a Messages or chat stream.
pub(super) fn write_body(out: &mut Vec<u8>, api: Api, error: &Error) {
    match (api, error.original.as_deref()) {
        (Api::Messages, Some(original)) => put!(out, OneLine(original.as_bytes())),
        (Api::Messages, None) => {
            // Anthropic has no codes, but opencode looks for this one on every API.
            let code = (error.kind == ErrorKind::ContextOverflow).then(|| code(error));
            put!(out, br#"{"type":"error","error":{"type":"#, anthropic_type(error));
            put!(out, br#","message":"#, error.message, Member("code", code), b"}}");
        }
        (Api::Chat | Api::Responses, _) => {
            put!(out, br#"{"error":{"message":"#, error.message, br#","type":"#, openai_type(error));
            put!(out, br#","param":null,"code":"#, code(error), b"}}");
        }
    }
}

/// The code of `response.failed`, by which Codex decides whether to try again.
pub(super) fn failed_response_code(error: &Error) -> &'static str {
    match error.kind {
        ErrorKind::ContextOverflow => code(error),
        _ if error.permanent => "invalid_prompt",
        ErrorKind::RateLimited => code(error),
        _ if error.status < 500 && error.status != 408 => "invalid_prompt",
        _ => "server_error",
    }
}

fn anthropic_type(error: &Error) -> &'static str {
    match error.status {
        401 => "authentication_error",
        402 => "billing_error",
        403 => "permission_error",
        404 => "not_found_error",
        413 => "request_too_large",
        429 => "rate_limit_error",
        408 | 504 => "timeout_error",
        503 | 529 => "overloaded_error",
        ..500 => "invalid_request_error",
        _ => "api_error",
    }
}

fn openai_type(error: &Error) -> &'static str {
    match error.status {
        401 => "authentication_error",
        403 => "permission_error",
        429 => "rate_limit_error",
        ..500 => "invalid_request_error",
        _ => "server_error",
    }
}

fn code(error: &Error) -> &'static str {
    match error.kind {
        ErrorKind::ContextOverflow => "context_length_exceeded",
        ErrorKind::RateLimited => "rate_limit_exceeded",
        ErrorKind::Authentication => "invalid_api_key",
        // opencode repeats a broken stream only for this code.
        ErrorKind::Disconnected | ErrorKind::Upstream | ErrorKind::Overloaded | ErrorKind::Timeout => {
            "server_error"
        }
        other => other.as_str(),
    }
}
