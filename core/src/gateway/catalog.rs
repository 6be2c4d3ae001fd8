//! The cached model list, and when it is stale.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use crate::settings::{Model, catalog};
use crate::upstream::models::ModelList;
use crate::{Error, ErrorKind, Time};

const FRESH_FOR: Duration = Duration::from_secs(60);
/// A server that is down or still loading is often up a moment later.
const RETRY_DOWN_AFTER: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(super) struct Catalog {
    /// The last list that could be had.
    pub(super) models: Arc<[Model]>,
    pub(super) tried_at: Option<Time>,
    /// Why the last try failed.
    pub(super) failure: Option<Error>,
    /// The start and the deadline of the fetch under way.
    pub(super) fetching: Option<(Time, Time)>,
    /// Whether a request has used the list since the last try. An idle gateway asks for nothing.
    pub(super) used: bool,
    /// The server tells a model's window only while it is loaded.
    loads_models: bool,
    /// The listed models whose window has been asked for after a turn, in vain so far.
    awaited: BTreeSet<String>,
}

impl Catalog {
    pub(super) fn set(&mut self, list: ModelList) {
        (self.models, self.loads_models) = (list.models.into(), list.windows_path.is_some());
        let windowless = self
            .models
            .iter()
            .filter(|model| model.context_window.is_none());
        self.awaited = windowless
            .filter_map(|model| self.awaited.take(&model.id))
            .collect();
    }

    /// Whether a new list may bring the window of the model `id`.
    pub(super) fn lacks_window(&self, id: &str) -> bool {
        self.loads_models
            && catalog::find(&self.models, id).is_some_and(|model| model.context_window.is_none())
    }

    /// A turn has loaded the model `id`, so the next should not go without its window.
    pub(super) fn note_loaded(&mut self, id: &str) {
        if self.lacks_window(id) && self.awaited.insert(id.into()) {
            self.tried_at = None;
        }
    }

    /// Whether a request that depends on the list should wait for a new one.
    pub(super) fn is_worth_waiting(&mut self, now: Time) -> bool {
        self.used = true;
        self.is_stale(now)
            && self
                .failure
                .as_ref()
                .is_none_or(|error| error.kind != ErrorKind::Timeout)
    }

    /// The same for a look at the upstream's health, which a list older than `age` does not show.
    pub(super) fn is_worth_checking(&mut self, age: Duration, now: Time) -> bool {
        let hangs = self
            .failure
            .as_ref()
            .is_some_and(|error| error.kind == ErrorKind::Timeout);
        self.is_worth_waiting(now) || !hangs && self.tried_at.is_none_or(|at| now >= at + age)
    }

    pub(super) fn is_due(&self, now: Time) -> bool {
        (self.used || self.tried_at.is_none())
            && self.is_stale(now)
            && self.fetching_since(now).is_none()
    }

    fn is_stale(&self, now: Time) -> bool {
        let down = |error: &Error| error.kind == ErrorKind::Disconnected || error.status == 503;
        let fresh_for = if self.failure.as_ref().is_some_and(down) {
            RETRY_DOWN_AFTER
        } else {
            FRESH_FOR
        };
        self.tried_at.is_none_or(|at| now >= at + fresh_for)
    }

    pub(super) fn fetching_since(&self, now: Time) -> Option<Time> {
        self.fetching
            .filter(|&(_, deadline)| now < deadline)
            .map(|(since, _)| since)
    }
}
