//! One request, or one piece of the gateway's own work, as a state machine.
//!
//! A task runs a chain of jobs, and applies what holds for all of them: the memory limit, the
//! shutdown, and the reading of a request body that nobody wants.
//!
//! It may use `io`, `store` and the rest of `gateway`.

pub(super) mod capacity;
pub(super) mod job;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use self::capacity::Share;
use self::job::{Input, Job, JobResult, JobStep, TaskScope};
use crate::config::Level;
use crate::gateway::routes::{self, Head};
use crate::gateway::state::Shared;
use crate::http::Headers;
use crate::io::{Action, Outbox, UpstreamInput, Wait, limits, upstream_handlers};
use crate::store::StoreReply;
use crate::{Api, Error, ErrorKind, Time};

/// How long a client has to take the error that a shutdown ended its turn with.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(1);
/// A task may grow by this much without a check, which is enough for a turn to stream. So when
/// memory is short, new requests are refused and turns under way go on.
const UNCHECKED_GROWTH: usize = 128 << 10;

/// Work for a host to drive, like an [`Exchange`](crate::exchange::Exchange) with a request body
/// and a store.
///
/// When it is made and after each `handle_*` call, drain [`poll_action`](Self::poll_action), then
/// wait for what [`poll_wait`](Self::poll_wait) names. Go on until [`Action::Done`], also after the
/// response has ended. An input that comes when it is not wanted is ignored.
pub struct Task {
    cx: TaskScope,
    job: Option<Box<dyn Job>>,
    client: Option<Requester>,
    held: Share,
    failure: Option<Error>,
}

struct Requester {
    /// The format of its errors.
    api: Api,
    /// Its method and path, for the log.
    label: String,
    is_agent: bool,
    body: RequestBody,
    request: Share,
    /// What it held when that was last checked against the limit.
    approved_bytes: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum RequestBody {
    Coming,
    /// It was refused, and is thrown away until then. Many clients read no reply before they have
    /// sent all of a request, and would see a broken pipe in place of the 413.
    Unwanted(Time),
    Over,
}

impl Task {
    pub(super) fn internal(
        state: Arc<Shared>,
        now: Time,
        start: impl FnOnce(&mut TaskScope) -> JobResult,
    ) -> Self {
        Self::new(state, None, now, start)
    }

    pub(super) fn request(state: Arc<Shared>, head: Head, now: Time) -> Self {
        let mut request = state.capacity.requests.share();
        request.set(1);
        let body = if head.has_body() {
            RequestBody::Coming
        } else {
            RequestBody::Over
        };
        let client = Requester {
            api: head.api(),
            label: head.to_string(),
            is_agent: head.is_from_agent(),
            body,
            request,
            approved_bytes: 0,
        };
        Self::new(state, Some(client), now, |cx| {
            cx.out.set_topic(format_args!("request=\"{head}\""));
            cx.out.debug(format_args!("received"));
            routes::answer(head, cx)
        })
    }

    /// A piece of the request's body has come.
    pub fn handle_request_bytes(&mut self, bytes: &[u8], now: Time) {
        self.advance(Input::RequestBytes(bytes), now);
    }

    /// The request's body is complete.
    pub fn handle_request_end(&mut self, now: Time) {
        self.end_body();
        self.advance(Input::RequestEnd, now);
    }

    /// Reading the request's body failed.
    pub fn handle_request_failure(&mut self, now: Time) {
        let reading = self
            .job
            .as_ref()
            .is_some_and(|job| job.wait(&self.cx).request);
        self.end_body();
        if reading {
            self.abort(Error::invalid_request(
                "the request body broke off before its end",
            ));
        }
        self.advance(Input::Tick, now);
    }

    upstream_handlers!(handle_upstream);

    /// The last [`Action::Store`] has its outcome.
    pub fn handle_store_reply(&mut self, reply: StoreReply, now: Time) {
        self.advance(Input::Store(reply), now);
    }

    /// The client has taken the last [`Action::Write`].
    pub fn handle_written(&mut self, now: Time) {
        self.cx.out.handle_written(now);
        self.advance(Input::Tick, now);
    }

    /// The client hung up. It is harmless after the last write.
    pub fn handle_client_gone(&mut self, now: Time) {
        self.cx.out.handle_client_gone();
        self.advance(Input::Tick, now);
    }

    /// [`Wait::deadline`] has come.
    pub fn handle_timeout(&mut self, now: Time) {
        self.advance(Input::Tick, now);
    }

    /// The process is stopping. A turn gets `SHUTDOWN_TIMEOUT` to finish, and then ends with an error.
    pub fn handle_shutdown(&mut self, now: Time) {
        self.cx
            .stop_by
            .get_or_insert(now + self.cx.state.settings.shutdown_timeout);
        self.advance(Input::Tick, now);
    }

    /// The next thing to do.
    pub fn poll_action(&mut self) -> Option<Action> {
        self.cx.out.poll()
    }

    /// What to wait for once there is no action.
    pub fn poll_wait(&self) -> Wait {
        let job = self
            .job
            .as_ref()
            .map(|job| job.wait(&self.cx))
            .unwrap_or_default();
        let discard_until = match self.client.as_ref().map(|client| client.body) {
            Some(RequestBody::Unwanted(until)) => Some(until),
            _ => None,
        };
        let stops = self
            .cx
            .stop_by
            .into_iter()
            .flat_map(|at| [at, at + SHUTDOWN_GRACE]);
        Wait {
            request: job.request || discard_until.is_some(),
            ..self.cx.out.wait()
        }
        .or_until(job.deadline)
        .or_until(discard_until)
        .or_until(stops.into_iter().find(|&at| at > self.cx.now))
    }

    /// Whether the next input, which brings so many bytes from the upstream, may take milliseconds
    /// to handle. It then completes a large call to a tool with a complex schema, or the request
    /// continues a large stored conversation. A host that serves other tasks on this thread should
    /// pass that input on another thread.
    pub fn may_take_long(&self, answer_bytes: usize) -> bool {
        let job = self.job.as_ref();
        self.cx.is_heavy || job.is_some_and(|job| job.may_take_long(answer_bytes))
    }

    /// Why the gateway's own task failed, or why a request was refused before it became a turn.
    pub fn failure(&self) -> Option<&Error> {
        self.failure.as_ref()
    }

    /// The events of the task's turn since the last call. They are kept only from the first call on.
    /// This is for the project's own tests, and may change in any release.
    #[doc(hidden)]
    pub fn take_turn_events(&mut self) -> Vec<crate::turn::TurnEvent> {
        self.cx.turn_events.replace(Vec::new()).unwrap_or_default()
    }

    fn new(
        state: Arc<Shared>,
        client: Option<Requester>,
        now: Time,
        start: impl FnOnce(&mut TaskScope) -> JobResult,
    ) -> Self {
        let out = Outbox::new(state.settings.clone(), now);
        let held = state.capacity.held_bytes.share();
        let mut task = Self {
            cx: TaskScope {
                state,
                out,
                now,
                stop_by: None,
                is_heavy: false,
                turn_events: None,
            },
            job: None,
            client,
            held,
            failure: None,
        };
        let outcome = start(&mut task.cx);
        task.follow(outcome);
        task.settle();
        task
    }

    fn handle_upstream(&mut self, input: Option<UpstreamInput<'_>>, now: Time) {
        let input = input.filter(|input| self.cx.out.admit(input));
        self.advance(input.map_or(Input::Tick, Input::Upstream), now);
    }

    fn advance(&mut self, input: Input<'_>, now: Time) {
        self.cx.now = now;
        self.cx.out.set_time(now);
        if let Some(job) = &mut self.job {
            let outcome = job.advance(input, &mut self.cx);
            self.follow(outcome);
        }
        self.settle();
    }

    fn abort(&mut self, error: Error) {
        if let Some(job) = &mut self.job {
            let outcome = job.abort(error, &mut self.cx);
            self.follow(outcome);
        }
    }

    /// Goes from job to job until one waits.
    fn follow(&mut self, mut outcome: JobResult) {
        while let Ok(JobStep::Next(job)) = outcome {
            outcome = self.job.insert(job).advance(Input::Tick, &mut self.cx);
        }
        if !matches!(outcome, Ok(JobStep::Pending)) {
            self.job = None;
        }
        if let Err(error) = outcome {
            self.refuse(error);
        }
    }

    fn refuse(&mut self, mut error: Error) {
        error.message = self.cx.state.settings.redact(&error.message);
        if let Some(client) = &self.client {
            let mut metrics = self.cx.state.metrics.lock();
            metrics.add_refusal(error.kind);
            if client.is_agent {
                metrics.add_agent_refusal(&error, self.cx.now);
            }
            drop(metrics);
            // A GET for an unknown path is not logged, because browsers and pollers send many.
            if error.kind != ErrorKind::NotFound || client.label.starts_with("POST") {
                self.cx.out.log(
                    Level::Warn,
                    &format!("refused {} with {}: {error}", client.label, error.status),
                );
            }
            self.cx.out.refuse(client.api, &error, &[]);
        }
        if error.kind == ErrorKind::Timeout {
            self.end_body();
        }
        self.failure = Some(error);
    }

    /// Applies what holds for every job: the memory limit, the shutdown, and the end.
    fn settle(&mut self) {
        let now = self.cx.now;
        if let Err(error) = self.charge() {
            self.abort(error);
        }
        if let Some(stop_by) = self.cx.stop_by
            && now >= stop_by
            && self.client.is_some()
        {
            let message =
                "the gateway is shutting down, and the request outlasted SHUTDOWN_TIMEOUT";
            self.abort(Error::new(ErrorKind::Overloaded, message));
            if now >= stop_by + SHUTDOWN_GRACE {
                self.cx.out.disconnect("the gateway shut down");
            }
        }
        let finished = self.job.is_none() && !self.discards_body();
        self.cx.out.flush(finished);
        if let Some(client) = &mut self.client
            && self.cx.out.is_done()
        {
            client.request.set(0);
        }
        if self.job.is_none() {
            self.held.set(self.cx.out.held_bytes());
        }
    }

    /// Counts the task's memory toward `MAX_HELD_BYTES`. Only a task that grows can be refused, so
    /// that the others can finish and free theirs.
    fn charge(&mut self) -> Result<(), Error> {
        let held = self.job.as_ref().map_or(0, |job| job.held_bytes()) + self.cx.out.held_bytes();
        let Some((total, client)) = self.held.set(held).zip(self.client.as_mut()) else {
            return Ok(());
        };
        if client.body == RequestBody::Coming || held > client.approved_bytes + UNCHECKED_GROWTH {
            client.approved_bytes = held;
            return limits::check_held(total, &self.cx.state.settings);
        }
        Ok(())
    }

    /// Whether the rest of a refused request's body must still be read and thrown away.
    fn discards_body(&mut self) -> bool {
        let Some(client) = &mut self.client else {
            return false;
        };
        let TaskScope {
            state,
            out,
            now,
            stop_by,
            ..
        } = &self.cx;
        client.body = match client.body {
            _ if out.lost().is_some() || stop_by.is_some() => RequestBody::Over,
            RequestBody::Coming => RequestBody::Unwanted(*now + state.settings.client_timeout),
            RequestBody::Unwanted(until) if *now >= until => RequestBody::Over,
            same => same,
        };
        client.body != RequestBody::Over
    }

    fn end_body(&mut self) {
        if let Some(client) = &mut self.client {
            client.body = RequestBody::Over;
        }
    }
}

impl fmt::Debug for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Task")
            .field("wait", &self.poll_wait())
            .finish_non_exhaustive()
    }
}
