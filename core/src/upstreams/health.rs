//! Whether an upstream is worth asking first, from how its last requests went.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::{Error, ErrorKind, Time};

const FIRST_REST: Duration = Duration::from_secs(5);
const LONGEST_REST: Duration = Duration::from_secs(30);
/// However long a `Retry-After` is.
const LONGEST_ASKED_REST: Duration = Duration::from_secs(300);

/// Clones share it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Health(Arc<Mutex<Option<Outage>>>);

/// It lasts from a failure to the next answer.
#[derive(Clone, Debug)]
pub(crate) struct Outage {
    /// The latest, and its time.
    pub(crate) error: Error,
    pub(crate) at: Time,
    rests_until: Time,
    rest: Duration,
    is_probed: bool,
}

/// Whether `error` is the server's state, and not its answer to one request.
pub(crate) fn is_outage(error: &Error) -> bool {
    use ErrorKind::{Disconnected, Overloaded, RateLimited, Timeout, Upstream};

    matches!(
        error.kind,
        Disconnected | Timeout | RateLimited | Overloaded | Upstream
    )
}

impl Health {
    pub(crate) fn outage(&self) -> Option<Outage> {
        self.lock().clone()
    }

    pub(crate) fn is_resting(&self, now: Time) -> bool {
        self.lock()
            .as_ref()
            .is_some_and(|outage| now < outage.rests_until)
    }

    /// Whether a request may go ahead. After a rest only one does, as the probe, and the rest begins again.
    pub(crate) fn admit(&self, now: Time) -> bool {
        let mut outage = self.lock();
        let Some(outage) = outage.as_mut() else {
            return true;
        };
        let is_rested = now >= outage.rests_until;
        if is_rested {
            (outage.rests_until, outage.is_probed) = (now + outage.rest, true);
        }
        is_rested
    }

    /// Only a failed probe makes the rest longer, since one fault fails all requests under way at once.
    pub(crate) fn note_failure(&self, error: &Error, now: Time) {
        let mut outage = self.lock();
        let rest = match outage.take() {
            Some(Outage {
                rest,
                is_probed: true,
                ..
            }) => LONGEST_REST.min(2 * rest),
            Some(Outage { rest, .. }) => rest,
            None => FIRST_REST,
        };
        let asked = error
            .retry_after
            .map(|seconds| LONGEST_ASKED_REST.min(Duration::from_secs(seconds)));
        let rests_until = now + asked.unwrap_or(rest);
        *outage = Some(Outage {
            error: error.clone(),
            at: now,
            rests_until,
            rest,
            is_probed: false,
        });
    }

    /// Says whether this ends an outage.
    pub(crate) fn note_answer(&self) -> bool {
        self.lock().take().is_some()
    }

    fn lock(&self) -> MutexGuard<'_, Option<Outage>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
