//! The sessions whose prompt is cached at another target than their route's first.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use crate::Time;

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
#[derive(Clone, Debug, Default)]
pub(crate) struct Sessions(Arc<Mutex<BTreeMap<u64, Stay>>>);

impl Sessions {
    pub(crate) fn get(&self, session: u64, tokens: impl Fn() -> u64, now: Time) -> Option<Stay> {
        let stay = self
            .0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .get(&session)
            .cloned();
        stay.filter(|stay| now < stay.at + CACHED_FOR && tokens() >= stay.least_tokens)
    }

    pub(crate) fn set(&self, session: u64, stay: Option<Stay>) {
        let mut stays = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        stays.remove(&session);
        let Some(stay) = stay else { return };
        if stays.len() == MAX_SESSIONS
            && let Some((&oldest, _)) = stays.iter().min_by_key(|(_, stay)| stay.at)
        {
            stays.remove(&oldest);
        }
        stays.insert(session, stay);
    }
}
