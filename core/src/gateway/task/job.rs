//! The steps that a task goes through, and the plain ones that many routes share.
//!
//! A route is a chain of jobs. Each waits for one thing and then hands over to a closure, which
//! answers the client or names the next job.

use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use crate::gateway::state::Shared;
use crate::http::Headers;
use crate::io::{Action, Outbox, UpstreamInput, Wait, limits};
use crate::store::{StoreReply, StoreRequest};
use crate::{Error, ErrorKind, Time};

pub(in crate::gateway) const STORE_TIMEOUT: Duration = Duration::from_secs(3);
/// How often a task looks whether another has finished.
const POLL_INTERVAL: Duration = Duration::from_millis(5);
/// A whole body may take this many times `CLIENT_TIMEOUT`, so a trickle cannot keep its place for ever.
const STALLS_PER_BODY: u32 = 20;
/// Decoding more than this takes long enough for other streams to notice.
const HEAVY_BYTES: usize = 1 << 20;

pub(in crate::gateway) enum Input<'a> {
    /// Nothing came, but time may have passed.
    Tick,
    RequestBytes(&'a [u8]),
    RequestEnd,
    Upstream(UpstreamInput<'a>),
    Store(StoreReply),
}

impl<'a> Input<'a> {
    pub(in crate::gateway) fn upstream(&self) -> Option<UpstreamInput<'a>> {
        if let Self::Upstream(input) = self {
            Some(*input)
        } else {
            None
        }
    }
}

/// What every job of a task works with.
pub(in crate::gateway) struct TaskScope {
    pub(in crate::gateway) state: Arc<Shared>,
    pub(in crate::gateway) out: Outbox,
    pub(in crate::gateway) now: Time,
    /// When the task must end, once the host is shutting down.
    pub(in crate::gateway) stop_by: Option<Time>,
    /// The request is far larger than its body shows, so any input may take long to handle.
    pub(in crate::gateway) is_heavy: bool,
    /// The events of the task's turn, if the host has asked for them.
    pub(in crate::gateway) turn_events: Option<Vec<crate::turn::TurnEvent>>,
}

impl TaskScope {
    pub(in crate::gateway) fn respond_json(
        &mut self,
        status: u16,
        body: &impl Serialize,
    ) -> JobResult {
        self.respond(
            status,
            "application/json",
            serde_json::to_vec(body).unwrap_or_default(),
        )
    }

    pub(in crate::gateway) fn respond(
        &mut self,
        status: u16,
        content_type: &str,
        body: Vec<u8>,
    ) -> JobResult {
        let fields = [
            ("content-type", content_type),
            ("cache-control", "no-store"),
            ("x-content-type-options", "nosniff"),
        ];
        self.out
            .respond_whole(status, Headers::from_iter(fields), body);
        Ok(JobStep::Done)
    }
}

pub(in crate::gateway) enum JobStep {
    /// The job waits for more input.
    Pending,
    Next(Box<dyn Job>),
    Done,
}

/// An error ends the task, and is the client's answer.
pub(in crate::gateway) type JobResult = Result<JobStep, Error>;

pub(in crate::gateway) trait Job: Send {
    /// Called with [`Input::Tick`] first, and then after every input to the task.
    fn advance(&mut self, input: Input<'_>, cx: &mut TaskScope) -> JobResult;

    fn wait(&self, cx: &TaskScope) -> Wait;

    /// The task must end with this error.
    fn abort(&mut self, error: Error, _: &mut TaskScope) -> JobResult {
        Err(error)
    }

    fn held_bytes(&self) -> usize {
        0
    }

    /// See [`Task::may_take_long`](super::Task::may_take_long).
    fn may_take_long(&self, _answer_bytes: usize) -> bool {
        false
    }
}

pub(in crate::gateway) fn until(deadline: Time) -> Wait {
    Wait::default().or_until(Some(deadline))
}

/// What a job that is not finished waits for, and the memory that it holds meanwhile.
#[derive(Clone, Copy, Default)]
pub(in crate::gateway) struct Waiting {
    wait: Wait,
    held_bytes: usize,
}

impl Waiting {
    pub(in crate::gateway) fn until(deadline: Time) -> Self {
        Self {
            wait: until(deadline),
            held_bytes: 0,
        }
    }

    pub(in crate::gateway) fn holding(self, held_bytes: usize) -> Self {
        Self { held_bytes, ..self }
    }

    /// Polls again after a short time, since no task can wake another.
    pub(in crate::gateway) fn for_another_task(cx: &TaskScope) -> Self {
        Self::until(cx.now + POLL_INTERVAL)
    }
}

/// The closure that a job calls with its result. It answers the client or starts the next job.
pub(in crate::gateway) trait Then<T>:
    FnOnce(T, &mut TaskScope) -> JobResult + Send + 'static
{
}
impl<T, F: FnOnce(T, &mut TaskScope) -> JobResult + Send + 'static> Then<T> for F {}

/// Goes on with `then` once `poll` has a value. Until then, `poll` says what to wait for.
pub(in crate::gateway) fn wait_for<T>(
    poll: impl FnMut(Input<'_>, &mut TaskScope) -> ControlFlow<T, Waiting> + Send + 'static,
    then: impl Then<T>,
) -> JobResult {
    Ok(JobStep::Next(Box::new(Polling {
        poll,
        then: Some(then),
        waiting: Default::default(),
    })))
}

struct Polling<P, F> {
    poll: P,
    then: Option<F>,
    waiting: Waiting,
}

impl<T, P, F: Then<T>> Job for Polling<P, F>
where
    P: FnMut(Input<'_>, &mut TaskScope) -> ControlFlow<T, Waiting> + Send,
{
    fn advance(&mut self, input: Input<'_>, cx: &mut TaskScope) -> JobResult {
        match (self.poll)(input, cx) {
            Break(value) => {
                return self
                    .then
                    .take()
                    .map_or(Ok(JobStep::Done), |then| then(value, cx));
            }
            Continue(waiting) => self.waiting = waiting,
        }
        Ok(JobStep::Pending)
    }

    fn wait(&self, _: &TaskScope) -> Wait {
        self.waiting.wait
    }

    fn held_bytes(&self) -> usize {
        self.waiting.held_bytes
    }
}

/// Reads the request's body, within its limits.
pub(in crate::gateway) fn read_body(
    headers: &Headers,
    cx: &TaskScope,
    then: impl Then<Vec<u8>>,
) -> JobResult {
    if let Some(coding) = headers
        .get("content-encoding")
        .filter(|name| !name.eq_ignore_ascii_case("identity"))
    {
        let message =
            format!("the request body has Content-Encoding {coding:?}; send it uncompressed");
        return Err(Error::invalid_request(message).with_status(415));
    }
    let declared = headers
        .get("content-length")
        .and_then(|length| length.parse().ok())
        .unwrap_or(0);
    limits::check_body(declared, &cx.state.settings)?;
    let limit = cx.state.settings.client_timeout;
    let ends_by = cx.now + limit.saturating_mul(STALLS_PER_BODY);
    let mut heard_at = cx.now;
    let mut body = Vec::new();
    let poll = move |input: Input<'_>, cx: &mut TaskScope| {
        match input {
            Input::RequestEnd => return Break(Ok(std::mem::take(&mut body))),
            Input::RequestBytes(bytes) => {
                if let Err(error) = limits::check_body(body.len() + bytes.len(), &cx.state.settings)
                {
                    return Break(Err(error));
                }
                // Content-Length is trusted for only so much memory ahead of the bytes themselves.
                body.reserve(declared.min(1 << 20).saturating_sub(body.len()));
                body.extend_from_slice(bytes);
                heard_at = cx.now;
            }
            _ => {}
        }
        let deadline = ends_by.min(heard_at + limit);
        match cx.out.lost() {
            Some(why) => Break(Err(Error::new(ErrorKind::Disconnected, why))),
            None if cx.now < deadline => Continue(Waiting {
                wait: Wait {
                    request: true,
                    ..until(deadline)
                },
                held_bytes: body.len(),
            }),
            None => {
                let message =
                    format!("the request body came too slowly for CLIENT_TIMEOUT ({limit:?})");
                Break(Err(Error::new(ErrorKind::Timeout, message).with_status(408)))
            }
        }
    };
    wait_for(poll, |body, cx| then(body?, cx))
}

/// One request to the store, with its time limit.
#[derive(Debug)]
pub(in crate::gateway) struct StoreCall {
    pub(in crate::gateway) deadline: Time,
    limit: Duration,
}

impl StoreCall {
    pub(in crate::gateway) fn start(request: StoreRequest, cx: &mut TaskScope) -> Self {
        Self::within(STORE_TIMEOUT, request, cx)
    }

    pub(in crate::gateway) fn within(
        limit: Duration,
        request: StoreRequest,
        cx: &mut TaskScope,
    ) -> Self {
        cx.out.push(Action::Store(request));
        Self {
            deadline: cx.now + limit,
            limit,
        }
    }

    pub(in crate::gateway) fn reply(&self, input: Input<'_>, now: Time) -> Option<StoreReply> {
        if let Input::Store(reply) = input {
            return Some(reply);
        }
        if now < self.deadline {
            return None;
        }
        Some(StoreReply::Failed(format!("no answer in {:?}", self.limit)))
    }
}

pub(in crate::gateway) fn ask_store(
    request: StoreRequest,
    cx: &mut TaskScope,
    then: impl Then<StoreReply>,
) -> JobResult {
    let call = StoreCall::start(request, cx);
    wait_for(
        move |input, cx| match call.reply(input, cx.now) {
            Some(reply) => Break(reply),
            None => Continue(Waiting::until(call.deadline)),
        },
        then,
    )
}

/// Goes on with `then`, which handles `stored_bytes` that the request only refers to. A host moves a
/// large request off its shared threads by the size of the body. So if these bytes are many, the task
/// says that it [may take long](super::Task::may_take_long), and waits once for the host to see that.
pub(in crate::gateway) fn with_stored_bytes(
    stored_bytes: usize,
    body_bytes: usize,
    cx: &mut TaskScope,
    then: impl Then<()>,
) -> JobResult {
    if stored_bytes <= HEAVY_BYTES {
        return then((), cx);
    }
    cx.is_heavy = true;
    let resume_at = cx.now + Duration::from_millis(1);
    let poll = move |_: Input<'_>, cx: &mut TaskScope| {
        if cx.now >= resume_at {
            return Break(());
        }
        Continue(Waiting::until(resume_at).holding(body_bytes))
    };
    wait_for(poll, then)
}

/// Waits until another task has made `ready` true. It must become true by the clock at the latest.
pub(in crate::gateway) fn when(
    ready: impl Fn(&TaskScope) -> bool + Send + 'static,
    then: impl Then<()>,
) -> JobResult {
    wait_for(
        move |_, cx| {
            if ready(cx) {
                Break(())
            } else {
                Continue(Waiting::for_another_task(cx))
            }
        },
        then,
    )
}
