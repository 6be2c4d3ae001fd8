//! The limits on size, and the refusals that name them.

use crate::config::Settings;
use crate::{Error, ErrorKind};
use toolgate_parser::json::walk;

/// What decoding may take for each key or value, and beside that for an object in a list, such as a message.
/// `tests/allocations.rs` holds the estimate to within three times of the truth.
const TOKEN_BYTES: usize = 64;
const ITEM_BYTES: usize = 320;
/// With tiny values, a request takes up to this many times its size.
const MAX_GROWTH: usize = 128;

pub(crate) fn check_body(bytes: usize, settings: &Settings) -> Result<(), Error> {
    let limit = settings.max_body_bytes;
    if bytes <= limit {
        return Ok(());
    }
    let message = format!("the request body is larger than MAX_BODY_BYTES ({limit} bytes)");
    Err(Error::new(ErrorKind::TooLarge, message))
}

/// The memory to set aside before `body` is decoded. It is none for a body too small to matter, whatever it holds.
pub(crate) fn decoding_bytes(body: &[u8], settings: &Settings) -> Result<usize, Error> {
    let limit = settings.max_held_bytes;
    if body.len() < limit / 8 / MAX_GROWTH {
        return Ok(0);
    }
    let text = String::from_utf8_lossy(body);
    let mut open = Vec::new();
    let mut bytes = body.len();
    for token in walk::tokens(&text) {
        match token {
            "," | ":" => continue,
            "}" | "]" => drop(open.pop()),
            "{" if open.last() == Some(&"[") => bytes += TOKEN_BYTES + ITEM_BYTES,
            _ => bytes += TOKEN_BYTES,
        }
        if matches!(token, "{" | "[") {
            open.push(token);
        }
        // The decoder refuses what nests too deeply.
        if bytes > limit || open.len() > settings.max_depth {
            break;
        }
    }
    check_held(bytes, settings).map(|()| bytes)
}

pub(crate) fn check_held(bytes: usize, settings: &Settings) -> Result<(), Error> {
    let limit = settings.max_held_bytes;
    if bytes <= limit {
        return Ok(());
    }
    Err(busy(format!(
        "the turns under way would hold more than MAX_HELD_BYTES ({limit} bytes)"
    )))
}

/// The 429 for one of the gateway's own limits. The wait is short, since room is freed whenever a
/// turn ends.
pub(crate) fn busy(message: String) -> Error {
    Error::new(ErrorKind::RateLimited, message).with_retry_after(1)
}
