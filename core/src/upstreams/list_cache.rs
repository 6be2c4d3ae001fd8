//! An upstream's cached model list, and the rules for when to fetch it again.
//!
//! The gateway does the fetching, and reports its start and its outcome here.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::catalog::{self, Model};
use super::facts::Published;
use crate::{Error, ErrorKind, Time};

const FRESH_FOR: Duration = Duration::from_secs(60);
/// A server that is down or still loading is often up a moment later.
const RETRY_DOWN_AFTER: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(crate) struct ListCache {
    /// The list from the last fetch that succeeded.
    pub(crate) models: Arc<[Model]>,
    /// When the last fetch ended.
    pub(crate) tried_at: Option<Time>,
    /// Why the last fetch failed.
    pub(crate) failure: Option<Error>,
    /// When a fetch last succeeded after one had failed.
    pub(crate) recovered_at: Option<Time>,
    /// The start and the deadline of the fetch under way.
    fetching: Option<(Time, Time)>,
    /// Whether a request has used the list since the last fetch. An idle gateway fetches nothing.
    is_used: bool,
    /// The dashboard waits to learn whether a server that timed out is back.
    is_check_wanted: bool,
    /// The server reports a model's context window only while that model is loaded.
    loads_models: bool,
    /// Models that a turn has loaded and whose window is still unknown. Each causes one early
    /// fetch, and is remembered here so that it does not cause another after every turn.
    awaiting_window: BTreeSet<String>,
    /// The list has come, and requests wait until this time for the first facts about its models.
    facts_due: Option<Time>,
    /// The route for facts has given no answer in time, so no request waits for it again until it has.
    pub(crate) has_slow_facts: bool,
}

impl ListCache {
    pub(crate) fn begin_fetch(&mut self, now: Time, deadline: Time) {
        self.fetching = Some((now, deadline));
    }

    /// Stores the list that a fetch brought. A model keeps its facts until new ones come.
    pub(crate) fn set_models(&mut self, mut models: Vec<Model>, loads_models: bool) {
        for earlier in self.models.iter() {
            if let Some(answer) = earlier.facts.asked
                && let Some(model) = models.iter_mut().find(|model| model.id == earlier.id)
            {
                model.add_answer(answer);
                model.facts.answered_version = earlier.facts.answered_version;
            }
        }
        self.awaiting_window = models
            .iter()
            .filter(|model| model.context_window.is_none())
            .filter_map(|model| self.awaiting_window.take(&model.id))
            .collect();
        self.models = models.into();
        self.loads_models = loads_models;
    }

    /// Stores what the server's own route says of the model `id`.
    pub(crate) fn set_facts(&mut self, id: &str, answer: Published) {
        let mut models = self.models.to_vec();
        if let Some(model) = models.iter_mut().find(|model| model.id == id) {
            model.add_answer(answer);
            model.facts.answered_version = model.facts.version;
        }
        self.models = models.into();
        self.has_slow_facts = false;
    }

    /// Makes requests wait for facts until `time`, or with `None` no longer.
    pub(crate) fn expect_facts_by(&mut self, time: Option<Time>) {
        self.facts_due = time;
    }

    pub(crate) fn awaits_facts(&self, now: Time) -> bool {
        self.facts_due.is_some_and(|due| now < due)
    }

    pub(crate) fn end_fetch(&mut self, failure: Option<Error>, now: Time) {
        if self.failure.is_some() && failure.is_none() {
            self.recovered_at = Some(now);
        }
        self.failure = failure;
        self.tried_at = Some(now);
        self.fetching = None;
        self.is_used = false;
        self.is_check_wanted = false;
    }

    /// Whether any fetch has begun.
    pub(crate) fn has_been_asked(&self) -> bool {
        self.tried_at.is_some() || self.fetching.is_some()
    }

    /// When the fetch that is under way began, if there is one.
    pub(crate) fn fetching_since(&self, now: Time) -> Option<Time> {
        match self.fetching {
            Some((since, deadline)) if now < deadline => Some(since),
            _ => None,
        }
    }

    /// Whether a new list may bring the window of the model `id`.
    pub(crate) fn lacks_window(&self, id: &str) -> bool {
        self.loads_models
            && catalog::find(&self.models, id).is_some_and(|model| model.context_window.is_none())
    }

    /// A turn has made the server load the model `id`, so its window can now be fetched.
    pub(crate) fn note_loaded(&mut self, id: &str) {
        if self.lacks_window(id) && self.awaiting_window.insert(id.into()) {
            self.tried_at = None;
        }
    }

    /// Notes that a request depends on the list, and says whether it should wait for a new one.
    pub(crate) fn is_worth_waiting(&mut self, now: Time) -> bool {
        self.is_used = true;
        self.awaits_facts(now) || (self.is_stale(now) && !self.has_timed_out())
    }

    /// The same for the dashboard's view of the upstream's health, which needs a list that is
    /// younger than `max_age`. A server that hangs is left to the background task, which then tries
    /// it as often as that.
    pub(crate) fn is_worth_checking(&mut self, max_age: Duration, now: Time) -> bool {
        let is_old = self.is_older_than(max_age, now);
        if is_old && self.has_timed_out() {
            self.is_check_wanted = true;
            return false;
        }
        self.is_worth_waiting(now) || is_old
    }

    /// Whether the background task should fetch the list now.
    pub(crate) fn is_due(&self, now: Time) -> bool {
        let is_needed = (self.is_used || self.tried_at.is_none()) && self.is_stale(now);
        (is_needed || self.is_check_wanted) && self.fetching_since(now).is_none()
    }

    fn is_stale(&self, now: Time) -> bool {
        match &self.failure {
            Some(error) if error.kind == ErrorKind::Disconnected || error.status == 503 => {
                self.is_older_than(RETRY_DOWN_AFTER, now)
            }
            // The user is about to pull a first model, and its turns must know their server.
            None if self.loads_models && self.models.is_empty() => {
                self.is_older_than(RETRY_DOWN_AFTER, now)
            }
            _ => self.is_older_than(FRESH_FOR, now),
        }
    }

    fn is_older_than(&self, age: Duration, now: Time) -> bool {
        self.tried_at.is_none_or(|at| now >= at + age)
    }

    /// No request waits for a server that let the last fetch time out.
    fn has_timed_out(&self) -> bool {
        self.failure
            .as_ref()
            .is_some_and(|error| error.kind == ErrorKind::Timeout)
    }
}
