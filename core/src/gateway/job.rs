//! The steps that a task goes through, and the plain ones that many routes share.
//!
//! A route is a chain of jobs. Each waits for one thing and then hands over to a closure, which
//! answers the client or names the next job.

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use super::state::State;
use super::{StoreReply, StoreRequest};
use crate::Time;
use crate::error::{Error, ErrorKind};
use crate::exchange::{Action, Outbox, Upstream, Wait, limits};
use crate::http::Headers;

pub(super) const STORE_TIMEOUT: Duration = Duration::from_secs(3);
/// How often a task looks whether another has finished, since none can wake another.
pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(5);
/// A whole body may take this many times `CLIENT_TIMEOUT`, so a trickle cannot keep its place for ever.
const STALLS_PER_BODY: u32 = 20;

pub(super) enum Input<'a> {
    /// Nothing came, but time may have passed.
    Tick,
    RequestBytes(&'a [u8]),
    RequestEnd,
    Upstream(Upstream<'a>),
    Store(StoreReply),
}

impl<'a> Input<'a> {
    pub(super) fn upstream(&self) -> Option<Upstream<'a>> {
        if let Self::Upstream(input) = self { Some(*input) } else { None }
    }
}

pub(super) struct Context {
    pub(super) state: Arc<State>,
    pub(super) out: Outbox,
    pub(super) now: Time,
    /// When the task must end, once the host is shutting down.
    pub(super) stop_by: Option<Time>,
}

impl Context {
    pub(super) fn respond_json(&mut self, status: u16, body: &impl Serialize) -> Outcome {
        self.respond(status, "application/json", serde_json::to_vec(body).unwrap_or_default())
    }

    pub(super) fn respond(&mut self, status: u16, content_type: &str, body: Vec<u8>) -> Outcome {
        let fields = [
            ("content-type", content_type),
            ("cache-control", "no-store"),
            ("x-content-type-options", "nosniff"),
        ];
        self.out.respond_whole(status, Headers::from_iter(fields), body);
        Ok(Step::Done)
    }
}

pub(super) enum Step {
    Stay,
    Next(Box<dyn Job>),
    Done,
}

/// An error ends the task, and is the client's answer.
pub(super) type Outcome = Result<Step, Error>;

pub(super) trait Job: Send {
    /// Called with [`Input::Tick`] first, and then after every input to the task.
    fn advance(&mut self, input: Input<'_>, cx: &mut Context) -> Outcome;

    fn wait(&self, cx: &Context) -> Wait;

    /// The task must end with this error.
    fn abort(&mut self, error: Error, _: &mut Context) -> Outcome {
        Err(error)
    }

    fn held_bytes(&self) -> usize {
        0
    }
}

pub(super) fn until(deadline: Time) -> Wait {
    Wait::default().or_until(Some(deadline))
}

/// What a job hands over to, once.
pub(super) struct Then<T>(Option<Continuation<T>>);
type Continuation<T> = Box<dyn FnOnce(T, &mut Context) -> Outcome + Send>;

impl<T> Then<T> {
    pub(super) fn new(then: impl FnOnce(T, &mut Context) -> Outcome + Send + 'static) -> Self {
        Self(Some(Box::new(then)))
    }

    pub(super) fn call(&mut self, value: T, cx: &mut Context) -> Outcome {
        self.0.take().map_or(Ok(Step::Done), |then| then(value, cx))
    }
}

/// Reads the request's body, within its limits.
pub(super) fn read_body(
    headers: &Headers,
    cx: &Context,
    then: impl FnOnce(Vec<u8>, &mut Context) -> Outcome + Send + 'static,
) -> Outcome {
    if let Some(coding) =
        headers.get("content-encoding").filter(|name| !name.eq_ignore_ascii_case("identity"))
    {
        let message = format!("the request body has Content-Encoding {coding:?}; send it uncompressed");
        return Err(Error { status: 415, ..Error::invalid_request(message) });
    }
    let declared = headers.get("content-length").and_then(|length| length.parse().ok()).unwrap_or(0);
    limits::check_body(declared, &cx.state.settings)?;
    let ends_by = cx.now + cx.state.settings.client_timeout.saturating_mul(STALLS_PER_BODY);
    Ok(Step::Next(Box::new(Upload {
        body: Vec::new(),
        declared,
        heard_at: cx.now,
        ends_by,
        then: Then::new(then),
    })))
}

struct Upload {
    body: Vec<u8>,
    declared: usize,
    heard_at: Time,
    ends_by: Time,
    then: Then<Vec<u8>>,
}

impl Upload {
    fn deadline(&self, cx: &Context) -> Time {
        self.ends_by.min(self.heard_at + cx.state.settings.client_timeout)
    }
}

impl Job for Upload {
    fn advance(&mut self, input: Input<'_>, cx: &mut Context) -> Outcome {
        match input {
            Input::RequestEnd => return self.then.call(std::mem::take(&mut self.body), cx),
            Input::RequestBytes(bytes) => {
                limits::check_body(self.body.len() + bytes.len(), &cx.state.settings)?;
                // A usual body gets its room at once. A huge one must arrive before it is believed.
                self.body.reserve(self.declared.min(1 << 20).saturating_sub(self.body.len()));
                self.body.extend_from_slice(bytes);
                self.heard_at = cx.now;
            }
            _ => {}
        }
        if let Some(why) = cx.out.lost() {
            return Err(Error::new(ErrorKind::Disconnected, why));
        }
        if cx.now >= self.deadline(cx) {
            let limit = cx.state.settings.client_timeout;
            let message = format!("the request body came too slowly for CLIENT_TIMEOUT ({limit:?})");
            return Err(Error { status: 408, ..Error::new(ErrorKind::Timeout, message) });
        }
        Ok(Step::Stay)
    }

    fn wait(&self, cx: &Context) -> Wait {
        Wait { request: true, ..until(self.deadline(cx)) }
    }

    fn held_bytes(&self) -> usize {
        self.body.len()
    }
}

/// One request to the store, with its time limit.
#[derive(Debug)]
pub(super) struct StoreCall {
    pub(super) deadline: Time,
}

impl StoreCall {
    pub(super) fn start(request: StoreRequest, cx: &mut Context) -> Self {
        cx.out.push(Action::Store(request));
        Self { deadline: cx.now + STORE_TIMEOUT }
    }

    pub(super) fn reply(&self, input: Input<'_>, now: Time) -> Option<StoreReply> {
        match input {
            Input::Store(reply) => Some(reply),
            _ => {
                (now >= self.deadline).then(|| StoreReply::Failed(format!("no answer in {STORE_TIMEOUT:?}")))
            }
        }
    }
}

pub(super) fn ask_store(
    request: StoreRequest,
    cx: &mut Context,
    then: impl FnOnce(StoreReply, &mut Context) -> Outcome + Send + 'static,
) -> Outcome {
    Ok(Step::Next(Box::new(AskStore(StoreCall::start(request, cx), Then::new(then)))))
}

struct AskStore(StoreCall, Then<StoreReply>);

impl Job for AskStore {
    fn advance(&mut self, input: Input<'_>, cx: &mut Context) -> Outcome {
        self.0.reply(input, cx.now).map_or(Ok(Step::Stay), |reply| self.1.call(reply, cx))
    }

    fn wait(&self, _: &Context) -> Wait {
        until(self.0.deadline)
    }
}

/// Waits until another task has made `ready` true. It must become true by the clock at the latest.
pub(super) fn when(
    ready: impl Fn(&Context) -> bool + Send + 'static,
    then: impl FnOnce((), &mut Context) -> Outcome + Send + 'static,
) -> Outcome {
    Ok(Step::Next(Box::new(When(ready, Then::new(then)))))
}

struct When<F>(F, Then<()>);

impl<F: Fn(&Context) -> bool + Send> Job for When<F> {
    fn advance(&mut self, _: Input<'_>, cx: &mut Context) -> Outcome {
        if (self.0)(cx) { self.1.call((), cx) } else { Ok(Step::Stay) }
    }

    fn wait(&self, cx: &Context) -> Wait {
        until(cx.now + POLL_INTERVAL)
    }
}
