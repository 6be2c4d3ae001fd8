//! The clock that supplies the time to the core.

use std::time::{Duration, Instant, SystemTime};

use toolgate_core::Time;

/// The wall clock as read once, advanced by a monotonic clock so that it never steps back.
#[derive(Debug)]
pub(crate) struct Clock {
    origin: Time,
    started: Instant,
}

impl Clock {
    pub(crate) fn start() -> Self {
        let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or(Duration::ZERO);
        Self {
            origin: Time::default() + since_epoch,
            started: Instant::now(),
        }
    }

    pub(crate) fn now(&self) -> Time {
        self.origin + self.started.elapsed()
    }
}
