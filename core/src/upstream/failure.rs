//! Reads an upstream's error.

use crate::error::{Error, ErrorKind};

/// An error that came with HTTP 200, as a frame or as a bare body.
pub(crate) fn from_frame(json: &str) -> Error {
    Error::new(ErrorKind::Upstream, json)
}
