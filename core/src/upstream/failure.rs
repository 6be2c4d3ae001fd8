//! Reads an upstream's error.

use crate::error::{Error, ErrorKind};

/// An error that came with HTTP 200, as a frame or as a bare body.
pub(crate) fn from_frame(json: &str) -> Error {
    Error::new(ErrorKind::Upstream, json)
}

/// An answer whose status is not 200.
pub(crate) fn from_response(status: u16, _headers: &crate::http::Headers, body: &[u8]) -> Error {
    Error { status, ..Error::new(ErrorKind::Upstream, String::from_utf8_lossy(body)) }
}
