//! Fetches the upstreams' model lists into their caches, and then the facts about the listed models.

use std::ops::ControlFlow::{Break, Continue};
use std::time::Duration;

use crate::config::Level;
use crate::gateway::task::job::{Input, JobResult, JobStep, TaskScope, Then, Waiting, wait_for};
use crate::io::{Progress, UpstreamCall, UpstreamInput};
use crate::protocol::facts::FactsRoute;
use crate::protocol::models::{self, ModelList};
use crate::protocol::request;
use crate::upstreams::ModelServer;
use crate::{Error, ErrorKind, Time};

/// The longest that a request waits for a list.
const SHORT_LIMIT: Duration = Duration::from_secs(2);
/// The longest that a fetch takes when no request waits for it.
pub(in crate::gateway) const LONG_LIMIT: Duration = Duration::from_secs(15);

/// The longest that a request waits for facts once the list has come. A turn can do without them.
const FACTS_WAIT: Duration = Duration::from_millis(300);
/// The most models that one fetch asks about. The next fetch goes on with the others.
const MAX_QUESTIONS: usize = 32;

/// One fetch of a list. The context windows follow if the server keeps those apart, and then each model's facts if it
/// publishes them. The list is stored before the facts are asked for, so it never depends on them.
#[derive(Debug)]
pub(in crate::gateway) struct Refresh {
    upstream: ModelServer,
    call: UpstreamCall,
    /// The list, while the server's own API is asked for what it lacks.
    listed: Option<ModelList>,
    questions: Option<Questions>,
    /// The request that makes this fetch waits for its end.
    is_awaited: bool,
}

/// The models whose facts are still to be fetched. The last is being asked about.
#[derive(Debug)]
struct Questions {
    route: &'static FactsRoute,
    models: Vec<String>,
    ends_by: Time,
}

impl Refresh {
    pub(in crate::gateway) fn start(
        upstream: &ModelServer,
        limit: Duration,
        cx: &mut TaskScope,
    ) -> Self {
        let mut call =
            UpstreamCall::new(upstream, &cx.state.settings, cx.now).with_time_limit(limit);
        let mut cache = upstream.list_cache.lock();
        cache.begin_fetch(cx.now, call.ends_by());
        call.fetch(request::list_models(upstream), &mut cx.out);
        Self {
            upstream: upstream.clone(),
            call,
            listed: None,
            questions: None,
            is_awaited: false,
        }
    }

    pub(in crate::gateway) fn deadline(&self, cx: &TaskScope) -> Time {
        self.call.deadline(&cx.out)
    }

    /// Returns the outcome once the fetch is over and the cache is updated.
    pub(in crate::gateway) fn advance(
        &mut self,
        input: Option<UpstreamInput<'_>>,
        cx: &mut TaskScope,
    ) -> Option<Result<(), Error>> {
        let body = self.read_body(input, cx).transpose()?;
        cx.out.close_upstream();
        if let Some(questions) = self.questions.take() {
            return self.take_answer(questions, body, cx);
        }
        let list = match self.listed.take() {
            Some(mut list) => {
                // The list is of use even if this answer could not be had.
                list.add_answer(body);
                Ok(list)
            }
            None => body.and_then(|body| models::parse(&body)),
        };
        if let Ok(ModelList {
            next_path: Some(path),
            ..
        }) = list
            && cx.now < self.call.ends_by()
        {
            let request = request::get_beside_v1(&self.upstream, path);
            self.call.fetch(request, &mut cx.out);
            self.listed = list.ok();
            return None;
        }
        self.take_list(list, cx)
    }

    /// Stores the list, and begins to ask for facts if there are any to be had.
    fn take_list(
        &mut self,
        list: Result<ModelList, Error>,
        cx: &mut TaskScope,
    ) -> Option<Result<(), Error>> {
        let route = list.as_ref().ok().and_then(|list| list.facts_route);
        let outcome = self.store_list(list, cx);
        let mut cache = self.upstream.list_cache.lock();
        let Some(route) = route else {
            return Some(outcome);
        };
        if self.is_awaited && cache.has_slow_facts {
            return Some(outcome);
        }
        // A server with one model may have been restarted with another template, so it is asked each time.
        let mut unknown = Vec::from_iter(cache.models.iter().filter(|model| {
            let facts = &model.facts;
            let is_current = facts.asked.is_some() && facts.answered_version == facts.version;
            model.chat && !(route.names_model && is_current)
        }));
        // Loaded models, which have a window, come first.
        unknown.sort_by_key(|model| model.context_window.is_none());
        unknown.truncate(MAX_QUESTIONS);
        let is_first_time = unknown.iter().any(|model| model.facts.asked.is_none());
        let models = unknown.iter().rev().map(|model| model.id.clone()).collect();
        if is_first_time && !cache.has_slow_facts {
            cache.expect_facts_by(Some(cx.now + FACTS_WAIT));
        }
        drop(cache);
        let ends_by = cx.now
            + if self.is_awaited {
                FACTS_WAIT
            } else {
                SHORT_LIMIT
            };
        self.ask_next(
            Questions {
                route,
                models,
                ends_by,
            },
            cx,
        )
    }

    fn take_answer(
        &mut self,
        mut questions: Questions,
        body: Result<Vec<u8>, Error>,
        cx: &mut TaskScope,
    ) -> Option<Result<(), Error>> {
        let mut cache = self.upstream.list_cache.lock();
        let model = questions.models.pop().unwrap_or_default();
        match body {
            Err(error) if matches!(error.kind, ErrorKind::Timeout | ErrorKind::Disconnected) => {
                cache.has_slow_facts |= error.kind == ErrorKind::Timeout;
                questions.models.clear();
            }
            // The facts that are known stay until the server is well again.
            Err(error) if error.status >= 500 && !questions.route.names_model => {}
            body => {
                cache.set_facts(&model, questions.route.parse(&body.unwrap_or_default()));
                let mut answers = cache.models.iter().filter_map(|model| model.facts.asked);
                if answers.all(|answer| answer.is_empty()) {
                    // The server seems not to have the route.
                    questions.models.clear();
                }
            }
        }
        drop(cache);
        self.ask_next(questions, cx)
    }

    fn ask_next(&mut self, questions: Questions, cx: &mut TaskScope) -> Option<Result<(), Error>> {
        let time_left = questions.ends_by.since(cx.now);
        match questions.models.last() {
            Some(model) if !time_left.is_zero() => {
                let request = request::describe_model(&self.upstream, questions.route, model);
                self.call = UpstreamCall::new(&self.upstream, &cx.state.settings, cx.now)
                    .with_time_limit(time_left);
                self.call.fetch(request, &mut cx.out);
                self.questions = Some(questions);
                None
            }
            _ => {
                self.upstream.list_cache.lock().expect_facts_by(None);
                Some(Ok(()))
            }
        }
    }

    /// The body, once it is whole.
    fn read_body(
        &mut self,
        input: Option<UpstreamInput<'_>>,
        cx: &TaskScope,
    ) -> Result<Option<Vec<u8>>, Error> {
        // These requests use new connections, so none is ever stale.
        if let Some(input) = input
            && let Progress::End(body) = self.call.receive(input, &self.upstream, &cx.out)?
        {
            return Ok(Some(body));
        }
        match self.call.check_time(&cx.out) {
            Ok(()) => Ok(None),
            Err(error) if error.kind == ErrorKind::Timeout => Err(Error::new(
                ErrorKind::Timeout,
                "the upstream did not list its models in time",
            )),
            Err(refusal) => Err(refusal),
        }
    }

    fn store_list(&self, list: Result<ModelList, Error>, cx: &mut TaskScope) -> Result<(), Error> {
        let mut cache = self.upstream.list_cache.lock();
        let error = match list {
            Ok(list) => {
                cache.set_models(list.models, list.loads_models);
                cache.end_fetch(None, cx.now);
                return Ok(());
            }
            Err(error) => error,
        };
        // Only the first of a series of failures is logged.
        if cache.failure.is_none() {
            let mut from = String::new();
            if cx.state.settings.has_routes() {
                from = format!(" from {}", self.upstream.name);
            }
            let line = format!("no model list{from}, but turns go on: {error}");
            cx.out.log(Level::Warn, &line);
        }
        cache.end_fetch(Some(error.clone()), cx.now);
        Err(error)
    }
}

/// Fetches every list in turn. It fails, with the first error, only if none can be had.
pub(in crate::gateway) fn refresh_all(cx: &mut TaskScope) -> JobResult {
    let mut remaining = cx
        .state
        .upstreams()
        .cloned()
        .collect::<Vec<_>>()
        .into_iter();
    // One upstream that hangs must not hold up the others for long.
    let limit = if remaining.len() > 1 {
        SHORT_LIMIT
    } else {
        LONG_LIMIT
    };
    let mut under_way: Option<Refresh> = None;
    let mut best: Option<Result<(), Error>> = None;
    let poll = move |input: Input<'_>, cx: &mut TaskScope| {
        if let Some(refresh) = &mut under_way {
            let Some(outcome) = refresh.advance(input.upstream(), cx) else {
                return Continue(Waiting::until(refresh.deadline(cx)));
            };
            if best.is_none() || outcome.is_ok() {
                best = Some(outcome);
            }
        }
        let Some(upstream) = remaining.next() else {
            return Break(best.take().unwrap_or(Ok(())));
        };
        let refresh = under_way.insert(Refresh::start(&upstream, limit, cx));
        Continue(Waiting::until(refresh.deadline(cx)))
    };
    wait_for(poll, |outcome, _| outcome.map(|()| JobStep::Done))
}

/// A fetch that a request is waiting for.
enum Awaited {
    Own(Box<Refresh>),
    /// Another task has been fetching this upstream's list since this time. With `None`, only the facts are left.
    Others(Box<ModelServer>, Option<Time>),
}

/// Waits briefly for new lists from `upstreams`, and goes on with `then` whether or not they come.
pub(in crate::gateway) fn with_lists(
    upstreams: Vec<ModelServer>,
    cx: &mut TaskScope,
    then: impl Then<()>,
) -> JobResult {
    if upstreams.is_empty() {
        return then((), cx);
    }
    let mut remaining = upstreams.into_iter();
    let last_start = cx.now + SHORT_LIMIT;
    let mut awaited: Option<Awaited> = None;
    let poll = move |input: Input<'_>, cx: &mut TaskScope| {
        let mut input = input.upstream();
        loop {
            match &mut awaited {
                Some(Awaited::Own(refresh)) => {
                    let finished = refresh.advance(input.take(), cx).is_some();
                    if !finished {
                        return Continue(Waiting::until(refresh.deadline(cx)));
                    }
                }
                Some(Awaited::Others(upstream, since)) => {
                    let cache = upstream.list_cache.lock();
                    let awaits_list = since.is_some_and(|since| {
                        cache.fetching_since(cx.now) == Some(since) && cx.now < since + SHORT_LIMIT
                    });
                    if awaits_list || cache.awaits_facts(cx.now) {
                        return Continue(Waiting::for_another_task(cx));
                    }
                }
                None => {}
            }
            let upstream = match remaining.next() {
                Some(upstream) if cx.now < last_start => upstream,
                _ => return Break(()),
            };
            let (since, awaits_facts) = {
                let cache = upstream.list_cache.lock();
                (cache.fetching_since(cx.now), cache.awaits_facts(cx.now))
            };
            input = None;
            awaited = Some(if since.is_some() || awaits_facts {
                Awaited::Others(Box::new(upstream), since)
            } else {
                let mut refresh = Refresh::start(&upstream, SHORT_LIMIT, cx);
                refresh.is_awaited = true;
                Awaited::Own(Box::new(refresh))
            });
        }
    };
    wait_for(poll, then)
}

/// Notes that a request uses the lists, and returns the upstreams whose list is worth waiting for.
pub(in crate::gateway) fn stale_upstreams(cx: &TaskScope) -> Vec<ModelServer> {
    cx.state
        .upstreams()
        .filter(|upstream| upstream.list_cache.lock().is_worth_waiting(cx.now))
        .cloned()
        .collect()
}

/// Goes on with lists that are fresh, if they can be had soon.
pub(in crate::gateway) fn with_fresh_lists(cx: &mut TaskScope, then: impl Then<()>) -> JobResult {
    with_lists(stale_upstreams(cx), cx, then)
}
