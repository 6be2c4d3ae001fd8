//! One request's time at one upstream: what it cost, and what it showed of the upstream's health.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::itinerary::Why;
use super::outbox::Outbox;
use super::score::Mark;
use crate::settings::{Level, ModelServer, is_outage};
use crate::{Error, ErrorKind, Usage};

#[derive(Clone, Debug)]
pub(crate) struct Visit {
    pub(crate) upstream: Arc<str>,
    /// As a scorecard names it. A relayed request has no score.
    pub(crate) model: String,
    pub(crate) marks: BTreeMap<Mark, u64>,
    pub(crate) first_output: Option<Duration>,
    pub(crate) why: Why,
    pub(crate) usage: Usage,
    pub(crate) outage: Option<ErrorKind>,
}

impl Visit {
    pub(crate) fn new(upstream: &ModelServer, why: Why) -> Self {
        let (model, marks, first_output, usage) = Default::default();
        Self {
            upstream: upstream.name.clone(),
            model,
            marks,
            first_output,
            why,
            usage,
            outage: None,
        }
    }

    pub(crate) fn answered(&self, upstream: &ModelServer, out: &mut Outbox) {
        if upstream.health.note_answer() && out.settings().has_routes() {
            out.log(
                Level::Info,
                &format!("upstream {} answers again", self.upstream),
            );
        }
    }

    pub(crate) fn failed(&mut self, error: &Error, upstream: &ModelServer, out: &mut Outbox) {
        // A server whose parser fails on one reply is well enough.
        if !is_outage(error) || error.unparsed_reply().is_some() {
            return;
        }
        self.outage = Some(error.kind);
        if upstream.health.outage().is_none() && out.settings().has_routes() {
            out.log(
                Level::Warn,
                &format!("upstream {} is rested: {error}", self.upstream),
            );
        }
        upstream.health.note_failure(error, out.now);
    }
}
