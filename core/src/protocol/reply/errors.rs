//! An error in each API's own shape.

use crate::http::Headers;
use crate::write::{NULL, ToJson, object, one_line, written};
use crate::{Api, Error, ErrorKind};

/// Codex gives up on a 429 that names no wait.
const DEFAULT_RETRY_SECONDS: u64 = 5;

/// The status, fields and body that report an error before any other byte has gone out.
pub(crate) fn error_response(api: Api, error: &Error) -> (u16, Headers, Vec<u8>) {
    let mut headers = Headers::default();
    headers.push("content-type", "application/json");
    if let Some(seconds) = error
        .retry_after
        .or((error.status == 429).then_some(DEFAULT_RETRY_SECONDS))
    {
        headers.push("retry-after", seconds.to_string());
    }
    if error.permanent {
        headers.push("x-should-retry", "false");
    }
    // Codex repeats a 422 five times, and a 400 never.
    let status = if (api, error.status) == (Api::Responses, 422) {
        400
    } else {
        error.status
    };
    (status, headers, body(api, error).to_bytes())
}

/// One line of JSON, which also serves as the error event of a Messages or chat stream.
pub(crate) fn body(api: Api, error: &Error) -> impl ToJson {
    let (message, code, (anthropic_type, openai_type)) =
        (&error.message, code(error), types(error));
    written(move |out| match (api, error.original()) {
        (Api::Messages, Some(original)) => one_line(original.as_bytes()).put(out),
        (Api::Messages, None) => {
            // Anthropic has no codes, but opencode looks for this one on every API.
            let code = (error.kind == ErrorKind::ContextOverflow).then_some(code);
            let error = object! { "type": anthropic_type, "message": message, "code": code };
            object! { "type": "error", "error": error }.put(out);
        }
        _ => {
            let error =
                object! { "message": message, "type": openai_type, "param": NULL, "code": code };
            object! { "error": error }.put(out);
        }
    })
}

/// The code of `response.failed`, by which Codex decides whether to try again.
pub(crate) fn failed_response_code(error: &Error) -> &'static str {
    match error.kind {
        ErrorKind::ContextOverflow => code(error),
        _ if error.permanent => "invalid_prompt",
        ErrorKind::RateLimited => code(error),
        _ if error.status < 500 && error.status != 408 => "invalid_prompt",
        _ => "server_error",
    }
}

/// Anthropic's name for the error, and OpenAI's.
fn types(error: &Error) -> (&'static str, &'static str) {
    const INVALID: &str = "invalid_request_error";
    match error.status {
        401 => ("authentication_error", "authentication_error"),
        402 => ("billing_error", INVALID),
        403 => ("permission_error", "permission_error"),
        404 => ("not_found_error", INVALID),
        408 => ("timeout_error", INVALID),
        413 => ("request_too_large", INVALID),
        429 => ("rate_limit_error", "rate_limit_error"),
        ..500 => (INVALID, INVALID),
        503 | 529 => ("overloaded_error", "server_error"),
        504 => ("timeout_error", "server_error"),
        _ => ("api_error", "server_error"),
    }
}

fn code(error: &Error) -> &'static str {
    match error.kind {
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
