//! The sessions whose prompt is cached at another target than their route's first.

use std::time::Duration;

use crate::Time;
use crate::base::{BoundedMap, Locked};

const MAX_SESSIONS: usize = 4096;
/// No hosted API keeps a prompt for longer.
const CACHED_FOR: Duration = Duration::from_secs(3600);

#[derive(Clone, Debug)]
pub(crate) struct Stay {
    /// As `upstream/model`, which means the same after a reload.
    pub(crate) target: String,
    /// A session that left for want of room goes back once its prompt is smaller than this.
    pub(crate) least_tokens: u64,
    pub(crate) at: Time,
}

/// By a digest of the session and its route. Clones share them.
#[derive(Clone, Debug)]
pub(crate) struct Sessions(Locked<BoundedMap<u64, Stay>>);

impl Default for Sessions {
    fn default() -> Self {
        Self(Locked::new(BoundedMap::new(MAX_SESSIONS)))
    }
}

impl Sessions {
    pub(crate) fn get(&self, session: u64, tokens: impl Fn() -> u64, now: Time) -> Option<Stay> {
        let stay = self.0.lock().get(&session).cloned();
        stay.filter(|stay| now < stay.at + CACHED_FOR && tokens() >= stay.least_tokens)
    }

    pub(crate) fn set(&self, session: u64, stay: Option<Stay>) {
        match stay {
            Some(stay) => self.0.lock().insert(session, stay),
            None => drop(self.0.lock().remove(&session)),
        }
    }
}
