//! Fetches the upstreams' model lists.

use std::ops::ControlFlow::{Break, Continue};
use std::time::Duration;

use super::job::{Input, JobResult, JobStep, TaskScope, Then, soon, until, wait_for};
use crate::io::{Fetch, UpstreamInput};
use crate::protocol::request;
use crate::settings::Level;
use crate::settings::ModelServer;
use crate::upstream::models::{self, ModelList};
use crate::{Error, ErrorKind, Time};

/// The longest that a request waits for the list.
const BRIEFLY: Duration = Duration::from_secs(2);
/// The longest that a fetch takes when no request waits for it.
pub(super) const PATIENTLY: Duration = Duration::from_secs(15);

/// One fetch of the list, and of the windows where the server keeps them apart.
#[derive(Debug)]
pub(super) struct Refresh {
    upstream: ModelServer,
    fetch: Fetch,
    /// The list, while its windows are asked for.
    listed: Option<ModelList>,
    pub(super) deadline: Time,
}

impl Refresh {
    pub(super) fn start(at: usize, patience: Duration, cx: &mut TaskScope) -> Self {
        let (upstream, deadline) = (cx.state.upstream(at), cx.now + patience);
        cx.state.catalog(at).lock().fetching = Some((cx.now, deadline));
        cx.out.send(request::list_models(&upstream));
        Self {
            upstream,
            fetch: Fetch::default(),
            listed: None,
            deadline,
        }
    }

    /// How it went, once it is over and the catalog is updated.
    pub(super) fn advance(
        &mut self,
        input: Option<UpstreamInput<'_>>,
        cx: &mut TaskScope,
    ) -> Option<Result<(), Error>> {
        let settings = &cx.state.settings;
        let fetched = match input.and_then(|input| {
            self.fetch
                .handle(input, &self.upstream, settings)
                .transpose()
        }) {
            Some(body) => body,
            None if cx.now < self.deadline => return None,
            None => Err(Error::new(
                ErrorKind::Timeout,
                "the upstream did not list its models in time",
            )),
        };
        cx.out.close_upstream();
        let fetched = match self.listed.take() {
            // A list with no windows is still a list.
            Some(mut list) => {
                list.add_windows(&fetched.unwrap_or_default());
                Ok(list)
            }
            None => match fetched.and_then(|body| models::parse(&body)) {
                Ok(
                    list @ ModelList {
                        windows_path: Some(path),
                        ..
                    },
                ) if cx.now < self.deadline => {
                    cx.out.send(request::list_windows(&self.upstream, path));
                    (self.fetch, self.listed) = (Fetch::default(), Some(list));
                    return None;
                }
                fetched => fetched,
            },
        };
        let catalog = cx.state.catalog(self.upstream.place);
        let mut catalog = catalog.lock();
        let outcome = fetched.map(|list| catalog.set(list));
        let failed_before =
            std::mem::replace(&mut catalog.failure, outcome.clone().err()).is_some();
        (catalog.tried_at, catalog.fetching, catalog.used) = (Some(cx.now), None, false);
        drop(catalog);
        if let Some(error) = outcome.as_ref().err().filter(|_| !failed_before) {
            let from = if cx.state.settings.has_routes() {
                format!(" from {}", self.upstream.name)
            } else {
                String::new()
            };
            cx.out.log(
                Level::Warn,
                &format!("no model list{from}, but turns go on: {error}"),
            );
        }
        Some(outcome)
    }
}

/// Fetches every list, and fails if none can be had. Among several, one that hangs holds nothing up for long.
pub(super) fn refresh(cx: &mut TaskScope) -> JobResult {
    let (mut places, mut under_way, mut outcome) = (cx.state.places(), None::<Refresh>, None);
    let patience = if places.len() > 1 { BRIEFLY } else { PATIENTLY };
    let poll = move |input: Input<'_>, cx: &mut TaskScope| {
        if let Some(refresh) = &mut under_way {
            let Some(ended) = refresh.advance(input.upstream(), cx) else {
                return Continue((until(refresh.deadline), 0));
            };
            outcome = outcome.take().filter(|_| ended.is_err()).or(Some(ended));
        }
        let Some(at) = places.next() else {
            return Break(outcome.take().unwrap_or(Ok(())));
        };
        Continue((
            until(under_way.insert(Refresh::start(at, patience, cx)).deadline),
            0,
        ))
    };
    wait_for(poll, |outcome, _| outcome.map(|()| JobStep::Done))
}

/// Goes on after a brief wait for new lists of the upstreams at `places`, whether or not they come.
pub(super) fn with_models(
    places: Vec<usize>,
    cx: &mut TaskScope,
    then: impl Then<()>,
) -> JobResult {
    if places.is_empty() {
        return then((), cx);
    }
    let (mut places, starts_by) = (places.into_iter(), cx.now + BRIEFLY);
    let (mut own, mut others) = (None::<Refresh>, None::<(usize, Time)>);
    let poll = move |input: Input<'_>, cx: &mut TaskScope| {
        own.take_if(|refresh| refresh.advance(input.upstream(), cx).is_some());
        loop {
            let fetching_since = |at| cx.state.catalog(at).lock().fetching_since(cx.now);
            if let Some(refresh) = &own {
                return Continue((until(refresh.deadline), 0));
            }
            if others.is_some_and(|(at, since)| {
                cx.now < since + BRIEFLY && fetching_since(at) == Some(since)
            }) {
                return Continue(soon(cx));
            }
            let Some(at) = places.next().filter(|_| cx.now < starts_by) else {
                return Break(());
            };
            others = fetching_since(at).map(|since| (at, since));
            own = others.is_none().then(|| Refresh::start(at, BRIEFLY, cx));
        }
    };
    wait_for(poll, then)
}

/// The places of the lists that are worth waiting for.
pub(super) fn stale(cx: &TaskScope) -> Vec<usize> {
    cx.state
        .places()
        .filter(|&at| cx.state.catalog(at).lock().is_worth_waiting(cx.now))
        .collect()
}

/// Goes on with lists that are fresh, if they can be had soon.
pub(super) fn with_fresh_models(cx: &mut TaskScope, then: impl Then<()>) -> JobResult {
    with_models(stale(cx), cx, then)
}
