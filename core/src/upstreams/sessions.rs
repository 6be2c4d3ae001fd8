//! The sessions that have left their route's first target.
//!
//! Such a session has its prompt cached at another target, so it stays there for a short while
//! instead of probing the first one in every turn.

use std::time::Duration;

use crate::Time;
use crate::base::{Locked, PerClientMap};

const MAX_SESSIONS_PER_KEY: usize = 2048;
const MAX_SESSIONS: usize = 4096;
/// After this, a session tries its first target again, however many turns it has made meanwhile.
const LONGEST_DETOUR: Duration = Duration::from_secs(180);

/// Where a session is, in place of its route's first target.
#[derive(Clone, Debug)]
pub(crate) struct Detour {
    /// As `upstream/model`, which means the same after a reload.
    pub(crate) target: String,
    pub(crate) since: Time,
    /// Set if the session left because its prompt did not fit. It goes back once the prompt has
    /// fewer tokens than this.
    pub(crate) overflow_tokens: Option<u64>,
}

/// Detours by the key's owner and a digest of the session and its route. Clones share them.
#[derive(Clone, Debug)]
pub(crate) struct Sessions(Locked<PerClientMap<u64, Detour>>);

impl Default for Sessions {
    fn default() -> Self {
        let map = PerClientMap::new(MAX_SESSIONS_PER_KEY, MAX_SESSIONS);
        Self(Locked::new(map))
    }
}

impl Sessions {
    pub(crate) fn detour(&self, owner: &str, session: u64, now: Time) -> Option<Detour> {
        let detour = self.0.lock().get(owner, &session).cloned();
        detour.filter(|detour| now < detour.since + LONGEST_DETOUR)
    }

    pub(crate) fn begin_detour(&self, owner: &str, session: u64, detour: Detour) {
        self.0.lock().insert(owner, session, detour);
    }

    pub(crate) fn end_detour(&self, owner: &str, session: u64) {
        self.0.lock().remove(owner, &session);
    }
}
