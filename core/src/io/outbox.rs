//! The [`Outbox`]: the queue of actions for the host. It also tracks the state of the upstream
//! connection and of the client's response, and applies backpressure between them.

use std::collections::VecDeque;
use std::fmt;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use super::action::{Action, UpstreamInput, Wait};
use super::excerpt;
use crate::config::{Level, Settings};
use crate::http::{Headers, Request};
use crate::protocol::reply::error_response;
use crate::{Api, Error, Time};

/// While this many bytes wait for the client, the upstream is not read.
const HIGH_WATER_BYTES: usize = 64 << 10;
/// How long a finished round's body may take to end, so that its connection can be used again.
const DRAIN_TIME: Duration = Duration::from_millis(200);
pub(crate) const HUNG_UP: &str = "the client hung up";
const MAX_LOG_CHARS: usize = 1000;

/// Queues actions in the order that [`Action`] promises, whatever order its methods are called in.
#[derive(Debug)]
pub(crate) struct Outbox {
    settings: Arc<Settings>,
    /// The time of the input being handled.
    pub(crate) now: Time,
    /// Appended to each debug line, to say which request or run it is about.
    topic: String,
    actions: VecDeque<Action>,
    link: UpstreamLink,
    response: Response,
    /// Added to the response's head, whatever the response is.
    common_fields: Headers,
    /// Bytes that wait until the current write has finished. They then go out in one write.
    pending: Vec<u8>,
    /// The size of the write that the host has not confirmed yet.
    writing: Option<usize>,
    /// When the last write began or ended.
    wrote_at: Time,
    /// When reading from the upstream was last resumed, after a slow client had paused it.
    resumed_at: Time,
    omits_body: bool,
    holds_writes: bool,
    done: bool,
}

/// The state of the upstream request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum UpstreamLink {
    Closed,
    /// The host has not polled the `Send` yet, so any input still belongs to the request before it.
    Queued,
    Open,
    Draining(Time),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Response {
    NotBegun,
    Open,
    /// The body is complete. `EndResponse` follows once all of it is written.
    Complete,
    Ended,
    Lost(&'static str),
}

impl Outbox {
    pub(crate) fn new(settings: Arc<Settings>, now: Time) -> Self {
        Self {
            settings,
            now,
            topic: String::new(),
            actions: VecDeque::new(),
            link: UpstreamLink::Closed,
            response: Response::NotBegun,
            common_fields: Headers::default(),
            pending: Vec::new(),
            writing: None,
            wrote_at: now,
            resumed_at: now,
            omits_body: false,
            holds_writes: false,
            done: false,
        }
    }

    pub(crate) fn settings(&self) -> &Arc<Settings> {
        &self.settings
    }

    pub(crate) fn set_settings(&mut self, settings: Arc<Settings>) {
        self.settings = settings;
    }

    pub(crate) fn push(&mut self, action: Action) {
        if !self.done {
            self.actions.push_back(action);
        }
    }

    pub(crate) fn log(&mut self, level: Level, line: &str) {
        if level <= self.settings.log_level {
            self.push(Action::Log(
                level,
                excerpt(line, MAX_LOG_CHARS, &self.settings),
            ));
        }
    }

    pub(crate) fn set_topic(&mut self, topic: fmt::Arguments<'_>) {
        if self.settings.log_level == Level::Debug {
            self.topic = format!(" {topic}");
        }
    }

    pub(crate) fn debug(&mut self, line: fmt::Arguments<'_>) {
        if self.settings.log_level == Level::Debug {
            self.log(Level::Debug, &format!("{line}{}", self.topic));
        }
    }

    pub(crate) fn send(&mut self, request: Request) {
        let method = request.method;
        let bytes = request.body.len();
        // The query may hold a key.
        let url = request.url.split('?').next().unwrap_or_default();
        self.debug(format_args!("asking upstream {method} {url} bytes={bytes}"));
        self.close_upstream();
        self.link = UpstreamLink::Queued;
        self.push(Action::Send(request));
    }

    pub(crate) fn close_upstream(&mut self) {
        match mem::replace(&mut self.link, UpstreamLink::Closed) {
            UpstreamLink::Closed => {}
            UpstreamLink::Queued => self
                .actions
                .retain(|action| !matches!(action, Action::Send(_))),
            UpstreamLink::Open | UpstreamLink::Draining(_) => self.push(Action::CloseUpstream),
        }
    }

    /// Discards the rest of the upstream's body, and waits briefly for its end so that the
    /// connection can be reused.
    pub(crate) fn drain_upstream(&mut self) {
        if self.link == UpstreamLink::Open {
            self.link = UpstreamLink::Draining(self.now + DRAIN_TIME);
        }
    }

    /// Updates the connection's state for `input`. Returns false if the input belongs to a request
    /// that is no longer wanted.
    pub(crate) fn admit(&mut self, input: &UpstreamInput<'_>) -> bool {
        let wanted = self.link == UpstreamLink::Open;
        match input {
            UpstreamInput::Head(status, _) => {
                self.debug(format_args!("upstream answered status={status}"))
            }
            UpstreamInput::Failure(cause) => {
                self.debug(format_args!("upstream failed cause={cause:?}"))
            }
            _ => {}
        }
        if self.link != UpstreamLink::Queued
            && matches!(input, UpstreamInput::End | UpstreamInput::Failure(_))
        {
            self.link = UpstreamLink::Closed;
        }
        wanted
    }

    pub(crate) fn set_common_fields(&mut self, fields: Headers) {
        self.common_fields = fields;
    }

    pub(crate) fn respond(&mut self, status: u16, mut headers: Headers) {
        if self.response == Response::NotBegun {
            for (name, value) in self.common_fields.iter() {
                headers.push(name, value);
            }
            self.response = Response::Open;
            self.debug(format_args!("answering status={status}"));
            self.push(Action::Respond { status, headers });
        }
    }

    pub(crate) fn write(&mut self, bytes: Vec<u8>) {
        match self.response {
            _ if self.omits_body => {}
            Response::Open if self.pending.is_empty() => self.pending = bytes,
            Response::Open => self.pending.extend_from_slice(&bytes),
            _ => {}
        }
    }

    /// Sends no body, because the request is a `HEAD`.
    pub(crate) fn omit_body(&mut self) {
        self.omits_body = true;
    }

    pub(crate) fn hold_writes(&mut self, hold: bool) {
        self.holds_writes = hold;
    }

    pub(crate) fn end_response(&mut self) {
        if self.response == Response::Open {
            self.response = Response::Complete;
        }
    }

    pub(crate) fn respond_whole(&mut self, status: u16, mut headers: Headers, body: Vec<u8>) {
        if self.response != Response::NotBegun {
            return;
        }
        if headers.get("content-length").is_none() {
            headers.push("content-length", body.len().to_string());
        }
        self.respond(status, headers);
        self.write(body);
        self.end_response();
    }

    /// Answers with an error in the client's own format.
    pub(crate) fn refuse(&mut self, api: Api, error: &Error, fields: &[(&str, &str)]) {
        let (status, mut headers, body) = error_response(api, error);
        for &(name, value) in fields {
            headers.push(name, value);
        }
        self.respond_whole(status, headers, body);
    }

    pub(crate) fn handle_written(&mut self, now: Time) {
        if self.lagging() {
            self.resumed_at = now;
        }
        if self.writing.take().is_some() {
            self.wrote_at = now;
        }
    }

    pub(crate) fn handle_client_gone(&mut self) {
        self.lose(HUNG_UP);
    }

    pub(crate) fn disconnect(&mut self, why: &'static str) {
        if self.lose(why) {
            self.push(Action::Disconnect);
        }
    }

    pub(crate) fn set_time(&mut self, now: Time) {
        self.now = now;
        if self
            .write_deadline()
            .is_some_and(|deadline| now >= deadline)
        {
            self.disconnect("the client left its reply unread for longer than CLIENT_READ_TIMEOUT");
        }
        if matches!(self.link, UpstreamLink::Draining(deadline) if now >= deadline) {
            self.close_upstream();
        }
    }

    /// Starts the next write. Queues `Done` if the caller has `finished` and nothing is left to
    /// write or drain.
    pub(crate) fn flush(&mut self, finished: bool) {
        if self.holds_writes && !finished {
            return;
        }
        if self.writing.is_none() && !self.pending.is_empty() {
            self.writing = Some(self.pending.len());
            self.wrote_at = self.now;
            self.actions
                .push_back(Action::Write(mem::take(&mut self.pending)));
        }
        if self.writing.is_none() && self.response == Response::Complete {
            self.response = Response::Ended;
            self.push(Action::EndResponse);
        }
        if finished && self.writing.is_none() && !matches!(self.link, UpstreamLink::Draining(_)) {
            self.close_upstream();
            self.push(Action::Done);
            self.done = true;
        }
    }

    pub(crate) fn poll(&mut self) -> Option<Action> {
        let action = self.actions.pop_front()?;
        if matches!(action, Action::Send(_)) {
            self.link = UpstreamLink::Open;
        }
        Some(action)
    }

    pub(crate) fn wait(&self) -> Wait {
        let upstream = self.link != UpstreamLink::Closed && !self.lagging();
        let drained_by = if let UpstreamLink::Draining(deadline) = self.link {
            Some(deadline)
        } else {
            None
        };
        Wait {
            request: false,
            upstream,
            deadline: self.write_deadline(),
        }
        .or_until(drained_by)
    }

    pub(crate) fn is_done(&self) -> bool {
        self.done
    }

    pub(crate) fn has_begun(&self) -> bool {
        self.response != Response::NotBegun
    }

    /// Why the client will never get its reply, if it will not.
    pub(crate) fn lost(&self) -> Option<&'static str> {
        if let Response::Lost(why) = self.response {
            Some(why)
        } else {
            None
        }
    }

    /// The time of the last write. `None` while output is waiting or being written.
    pub(crate) fn quiet_since(&self) -> Option<Time> {
        if self.writing.is_some() || !self.pending.is_empty() {
            return None;
        }
        Some(self.wrote_at)
    }

    /// Since when the upstream has been read without a pause. `None` while a slow client pauses it,
    /// since that time must not count toward the upstream's idle timeout.
    pub(crate) fn listening_since(&self) -> Option<Time> {
        if self.lagging() {
            return None;
        }
        Some(self.resumed_at)
    }

    pub(crate) fn held_bytes(&self) -> usize {
        self.pending.len() + self.writing.unwrap_or(0)
    }

    fn lagging(&self) -> bool {
        self.held_bytes() >= HIGH_WATER_BYTES
    }

    fn write_deadline(&self) -> Option<Time> {
        self.writing
            .map(|_| self.wrote_at + self.settings.client_read_timeout)
    }

    fn lose(&mut self, why: &'static str) -> bool {
        let waiting = !matches!(self.response, Response::Ended | Response::Lost(_));
        if waiting {
            self.response = Response::Lost(why);
            self.pending = Vec::new();
            self.writing = None;
            // The job will close an open upstream request. It no longer looks at one that is
            // draining, so that is closed here.
            if matches!(self.link, UpstreamLink::Draining(_)) {
                self.close_upstream();
            }
        }
        waiting
    }
}
