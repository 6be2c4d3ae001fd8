//! The limits on size, and the refusals that name them.

use crate::settings::Settings;
use crate::{Error, ErrorKind};

pub(crate) fn check_body(bytes: usize, settings: &Settings) -> Result<(), Error> {
    let limit = settings.max_body_bytes;
    if bytes <= limit {
        return Ok(());
    }
    let message = format!("the request body is larger than MAX_BODY_BYTES ({limit} bytes)");
    Err(Error::new(ErrorKind::TooLarge, message))
}

pub(crate) fn check_held(bytes: usize, settings: &Settings) -> Result<(), Error> {
    let limit = settings.max_held_bytes;
    if bytes <= limit {
        return Ok(());
    }
    Err(busy(format!("the turns under way would hold more than MAX_HELD_BYTES ({limit} bytes)")))
}

/// A 429 of the gateway's own. Room is made whenever a turn ends, so the wait is short.
pub(crate) fn busy(message: String) -> Error {
    Error::new(ErrorKind::RateLimited, message).with(|error| error.retry_after = Some(1))
}
