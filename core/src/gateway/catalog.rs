//! The cached model list, and when it is fetched.

use std::sync::Arc;
use std::time::Duration;

use super::job::{Context, Input, Job, Outcome, Step, Then, until, when};
use crate::Time;
use crate::error::{Error, ErrorKind};
use crate::exchange::{Fetch, Level, Upstream, Wait};
use crate::settings::Model;
use crate::upstream::{models, request};

const FRESH_FOR: Duration = Duration::from_secs(60);
/// A server that is down or still loading is often up a moment later.
const RETRY_DOWN_AFTER: Duration = Duration::from_secs(1);
/// The longest that a request waits for the list.
const BRIEFLY: Duration = Duration::from_secs(2);
/// The longest that a fetch takes when no request waits for it.
pub(super) const PATIENTLY: Duration = Duration::from_secs(15);

#[derive(Debug, Default)]
pub(super) struct Catalog {
    /// The last list that could be had.
    models: Arc<[Model]>,
    tried_at: Option<Time>,
    /// Why the last try failed.
    failure: Option<Error>,
    /// The start and the deadline of the fetch under way.
    fetching: Option<(Time, Time)>,
    /// Whether a request has used the list since the last try. An idle gateway asks for nothing.
    used: bool,
}

impl Catalog {
    pub(super) fn models(&self) -> Arc<[Model]> {
        self.models.clone()
    }

    /// Whether a request that depends on the list should wait for a new one.
    pub(super) fn is_worth_waiting(&mut self, now: Time) -> bool {
        self.used = true;
        self.is_stale(now) && self.failure.as_ref().is_none_or(|error| error.kind != ErrorKind::Timeout)
    }

    pub(super) fn is_due(&self, now: Time) -> bool {
        (self.used || self.tried_at.is_none()) && self.is_stale(now) && self.fetching_since(now).is_none()
    }

    fn is_stale(&self, now: Time) -> bool {
        let down = |error: &Error| error.kind == ErrorKind::Disconnected || error.status == 503;
        let fresh_for = if self.failure.as_ref().is_some_and(down) { RETRY_DOWN_AFTER } else { FRESH_FOR };
        self.tried_at.is_none_or(|at| now >= at + fresh_for)
    }

    fn fetching_since(&self, now: Time) -> Option<Time> {
        self.fetching.filter(|&(_, deadline)| now < deadline).map(|(since, _)| since)
    }
}

/// One fetch of the list.
#[derive(Debug)]
pub(super) struct Refresh {
    fetch: Fetch,
    pub(super) deadline: Time,
}

impl Refresh {
    pub(super) fn start(patience: Duration, cx: &mut Context) -> Self {
        let deadline = cx.now + patience;
        cx.state.catalog.lock().fetching = Some((cx.now, deadline));
        cx.out.send(request::list_models(&cx.state.upstream()));
        Self { fetch: Fetch::default(), deadline }
    }

    /// How it went, once it is over and the catalog is updated.
    pub(super) fn advance(
        &mut self,
        input: Option<Upstream<'_>>,
        cx: &mut Context,
    ) -> Option<Result<(), Error>> {
        let settings = &cx.state.settings;
        let fetched = match input
            .and_then(|input| self.fetch.handle(input, &settings.upstream_url, settings).transpose())
        {
            Some(body) => body.and_then(|body| models::parse(&body)),
            None if cx.now < self.deadline => return None,
            None => Err(Error::new(ErrorKind::Timeout, "the upstream did not list its models in time")),
        };
        cx.out.close_upstream();
        let mut catalog = cx.state.catalog.lock();
        let outcome = fetched.map(|models| catalog.models = models.into());
        let failed_before = std::mem::replace(&mut catalog.failure, outcome.clone().err()).is_some();
        (catalog.tried_at, catalog.fetching, catalog.used) = (Some(cx.now), None, false);
        drop(catalog);
        if let Some(error) = outcome.as_ref().err().filter(|_| !failed_before) {
            cx.out.log(Level::Warn, &format!("no model list, but turns go on: {error}"));
        }
        Some(outcome)
    }
}

/// Fetches the list, and fails if it cannot be had.
pub(super) fn refresh(cx: &mut Context) -> Outcome {
    let then = Then::new(|outcome: Result<(), Error>, _| outcome.map(|()| Step::Done));
    Ok(Step::Next(Box::new(Refreshing(Refresh::start(PATIENTLY, cx), then))))
}

/// Goes on, if `refresh` then after a brief wait for a new list, whether or not one comes.
pub(super) fn with_models(
    refresh: bool,
    cx: &mut Context,
    then: impl FnOnce(&mut Context) -> Outcome + Send + 'static,
) -> Outcome {
    if !refresh {
        return then(cx);
    }
    let under_way = cx.state.catalog.lock().fetching_since(cx.now);
    let Some(since) = under_way else {
        return Ok(Step::Next(Box::new(Refreshing(
            Refresh::start(BRIEFLY, cx),
            Then::new(|_, cx| then(cx)),
        ))));
    };
    let over = move |cx: &Context| {
        cx.now >= since + BRIEFLY || cx.state.catalog.lock().fetching_since(cx.now) != Some(since)
    };
    when(over, |(), cx| then(cx))
}

/// Goes on with a list that is fresh, if one can be had soon.
pub(super) fn with_fresh_models(
    cx: &mut Context,
    then: impl FnOnce(&mut Context) -> Outcome + Send + 'static,
) -> Outcome {
    let stale = cx.state.catalog.lock().is_worth_waiting(cx.now);
    with_models(stale, cx, then)
}

struct Refreshing(Refresh, Then<Result<(), Error>>);

impl Job for Refreshing {
    fn advance(&mut self, input: Input<'_>, cx: &mut Context) -> Outcome {
        self.0.advance(input.upstream(), cx).map_or(Ok(Step::Stay), |outcome| self.1.call(outcome, cx))
    }

    fn wait(&self, _: &Context) -> Wait {
        until(self.0.deadline)
    }
}
