//! Fetches the model list.

use std::ops::ControlFlow::{Break, Continue};
use std::time::Duration;

use super::job::{JobResult, JobStep, TaskScope, Then, until, wait_for, when};
use crate::exchange::{Fetch, Level, UpstreamInput};
use crate::upstream::models::{self, ModelList};
use crate::upstream::request;
use crate::{Error, ErrorKind, Time};

/// The longest that a request waits for the list.
const BRIEFLY: Duration = Duration::from_secs(2);
/// The longest that a fetch takes when no request waits for it.
pub(super) const PATIENTLY: Duration = Duration::from_secs(15);

/// One fetch of the list, and of the windows where the server keeps them apart.
#[derive(Debug)]
pub(super) struct Refresh {
    fetch: Fetch,
    /// The list, while its windows are asked for.
    listed: Option<ModelList>,
    pub(super) deadline: Time,
}

impl Refresh {
    pub(super) fn start(patience: Duration, cx: &mut TaskScope) -> Self {
        let deadline = cx.now + patience;
        cx.state.catalog.lock().fetching = Some((cx.now, deadline));
        cx.out.send(request::list_models(&cx.state.upstream()));
        Self { fetch: Fetch::default(), listed: None, deadline }
    }

    /// How it went, once it is over and the catalog is updated.
    pub(super) fn advance(
        &mut self,
        input: Option<UpstreamInput<'_>>,
        cx: &mut TaskScope,
    ) -> Option<Result<(), Error>> {
        let settings = &cx.state.settings;
        let fetched = match input
            .and_then(|input| self.fetch.handle(input, &settings.upstream_url, settings).transpose())
        {
            Some(body) => body,
            None if cx.now < self.deadline => return None,
            None => Err(Error::new(ErrorKind::Timeout, "the upstream did not list its models in time")),
        };
        cx.out.close_upstream();
        let fetched = match self.listed.take() {
            // A list with no windows is still a list.
            Some(mut list) => {
                list.add_windows(&fetched.unwrap_or_default());
                Ok(list)
            }
            None => match fetched.and_then(|body| models::parse(&body)) {
                Ok(list @ ModelList { windows_path: Some(path), .. }) if cx.now < self.deadline => {
                    cx.out.send(request::list_windows(&cx.state.upstream(), path));
                    (self.fetch, self.listed) = (Fetch::default(), Some(list));
                    return None;
                }
                fetched => fetched,
            },
        };
        let mut catalog = cx.state.catalog.lock();
        let outcome = fetched.map(|list| catalog.set(list));
        let failed_before = std::mem::replace(&mut catalog.failure, outcome.clone().err()).is_some();
        (catalog.tried_at, catalog.fetching, catalog.used) = (Some(cx.now), None, false);
        drop(catalog);
        if let Some(error) = outcome.as_ref().err().filter(|_| !failed_before) {
            cx.out.log(Level::Warn, &format!("no model list, but turns go on: {error}"));
        }
        Some(outcome)
    }

    fn then(mut self, then: impl Then<Result<(), Error>>) -> JobResult {
        let waiting = (until(self.deadline), 0);
        wait_for(move |input, cx| self.advance(input.upstream(), cx).map_or(Continue(waiting), Break), then)
    }
}

/// Fetches the list, and fails if it cannot be had.
pub(super) fn refresh(cx: &mut TaskScope) -> JobResult {
    Refresh::start(PATIENTLY, cx).then(|outcome, _| outcome.map(|()| JobStep::Done))
}

/// Goes on, if `refresh` then after a brief wait for a new list, whether or not one comes.
pub(super) fn with_models(refresh: bool, cx: &mut TaskScope, then: impl Then<()>) -> JobResult {
    if !refresh {
        return then((), cx);
    }
    let under_way = cx.state.catalog.lock().fetching_since(cx.now);
    let Some(since) = under_way else {
        return Refresh::start(BRIEFLY, cx).then(|_, cx| then((), cx));
    };
    let over = move |cx: &TaskScope| {
        cx.now >= since + BRIEFLY || cx.state.catalog.lock().fetching_since(cx.now) != Some(since)
    };
    when(over, then)
}

/// Goes on with a list that is fresh, if one can be had soon.
pub(super) fn with_fresh_models(cx: &mut TaskScope, then: impl Then<()>) -> JobResult {
    let stale = cx.state.catalog.lock().is_worth_waiting(cx.now);
    with_models(stale, cx, then)
}
