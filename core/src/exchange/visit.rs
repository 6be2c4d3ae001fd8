//! One request's time at one upstream: what it cost, and what it showed of the upstream's health.

use std::sync::Arc;

use super::itinerary::Why;
use super::outbox::Outbox;
use crate::settings::{Level, ModelServer, is_outage};
use crate::{Error, ErrorKind, Usage};

#[derive(Clone, Debug)]
pub(crate) struct Visit {
    pub(crate) upstream: Arc<str>,
    pub(crate) why: Why,
    pub(crate) usage: Usage,
    pub(crate) outage: Option<ErrorKind>,
}

impl Visit {
    pub(crate) fn new(upstream: &ModelServer, why: Why) -> Self {
        Self { upstream: upstream.name.clone(), why, usage: Usage::default(), outage: None }
    }

    pub(crate) fn answered(&self, upstream: &ModelServer, out: &mut Outbox) {
        if upstream.health.note_answer() && out.settings().has_routes() {
            out.log(Level::Info, &format!("upstream {} answers again", self.upstream));
        }
    }

    pub(crate) fn failed(&mut self, error: &Error, upstream: &ModelServer, out: &mut Outbox) {
        // A server whose parser fails on one reply is well enough.
        if !is_outage(error) || error.unparsed_reply().is_some() {
            return;
        }
        self.outage = Some(error.kind);
        let (is_news, cause) = (upstream.health.outage().is_none(), out.settings().redact(&error.message));
        if is_news && out.settings().has_routes() {
            out.log(Level::Warn, &format!("upstream {} is rested: {cause}", self.upstream));
        }
        upstream.health.note_failure(cause, error.retry_after, out.now);
    }
}
