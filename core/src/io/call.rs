//! One HTTP request to an upstream. Turns, relayed requests and model-list fetches all use it, so
//! they share the time limits, the reading of error bodies and the rule for stale connections.

use std::mem;
use std::time::Duration;

use super::action::UpstreamInput;
use super::outbox::Outbox;
use crate::config::Settings;
use crate::http::{Headers, Request};
use crate::protocol::failure;
use crate::upstreams::ModelServer;
use crate::{Error, ErrorKind, Time};

/// How long to wait for the rest of a body whose outcome is known: the usage, or an error's text.
const TRAILER_TIME: Duration = Duration::from_secs(2);
/// A kept-alive connection that the server has closed fails within this time of being used.
const STALE_TIME: Duration = Duration::from_secs(3);
/// More of an error's body is not read.
const MAX_ERROR_BYTES: usize = 64 << 10;

#[derive(Debug)]
pub(crate) struct UpstreamCall {
    stage: Stage,
    /// The body of a refusal, or of an answer that is wanted whole.
    body: Vec<u8>,
    is_wanted_whole: bool,
    /// The size of the request's body, which the host holds until it is answered.
    request_bytes: usize,
    needs_new_connection: bool,
    starts_at: Time,
    /// When the request was sent, or the upstream last sent something.
    heard_at: Time,
    idle_limit: Duration,
    total_limit: Duration,
}

#[derive(Debug)]
enum Stage {
    AwaitingHead,
    Accepted,
    /// The status is an error's, and the body that explains it is being read.
    Refused(u16, Headers),
}

/// What one input has brought.
#[derive(Debug)]
pub(crate) enum Progress<'a> {
    /// Nothing for the caller to act on.
    Waiting,
    /// The connection may have been closed before the request was sent. That says nothing about
    /// the server, so send the request again. It will get a new connection.
    Stale,
    /// The upstream has answered with this success status.
    Accepted(u16, &'a Headers),
    /// A piece of the body, unless it is wanted whole.
    Bytes(&'a [u8]),
    /// The body has ended. This is all of it if it was wanted whole, and is empty otherwise.
    End(Vec<u8>),
}

impl UpstreamCall {
    /// A call whose time limit runs from `starts_at`. Nothing is sent yet.
    pub(crate) fn new(upstream: &ModelServer, settings: &Settings, starts_at: Time) -> Self {
        Self {
            stage: Stage::AwaitingHead,
            body: Vec::new(),
            is_wanted_whole: false,
            request_bytes: 0,
            needs_new_connection: false,
            starts_at,
            heard_at: starts_at,
            idle_limit: upstream.idle_timeout,
            total_limit: settings.round_timeout,
        }
    }

    /// Replaces `ROUND_TIMEOUT` as the limit on the whole call.
    pub(crate) fn with_time_limit(mut self, limit: Duration) -> Self {
        self.total_limit = limit;
        self
    }

    pub(crate) fn avoid_kept_connections(&mut self) {
        self.needs_new_connection = true;
    }

    /// Sends a request whose answer is passed on piece by piece. It replaces any earlier request
    /// of this call, and shares its time limit.
    pub(crate) fn stream(&mut self, request: Request, out: &mut Outbox) {
        self.is_wanted_whole = false;
        self.send(request, out);
    }

    /// The same for an answer that is collected, up to `MAX_FRAME_BYTES`.
    pub(crate) fn fetch(&mut self, request: Request, out: &mut Outbox) {
        self.is_wanted_whole = true;
        self.send(request, out);
    }

    /// Takes one input. An error is the upstream's refusal, or a lost connection.
    pub(crate) fn receive<'a>(
        &mut self,
        input: UpstreamInput<'a>,
        upstream: &ModelServer,
        out: &Outbox,
    ) -> Result<Progress<'a>, Error> {
        let silence = out.now.since(self.heard_at);
        self.heard_at = out.now;
        match (&self.stage, input) {
            (Stage::AwaitingHead, UpstreamInput::Head(status, headers)) => {
                if is_success(status) {
                    self.stage = Stage::Accepted;
                    self.request_bytes = 0;
                    return Ok(Progress::Accepted(status, headers));
                }
                self.stage = Stage::Refused(status, headers.clone());
            }
            (Stage::AwaitingHead, UpstreamInput::Failure(_))
                if !self.needs_new_connection && silence < STALE_TIME =>
            {
                self.needs_new_connection = true;
                return Ok(Progress::Stale);
            }
            (Stage::AwaitingHead, UpstreamInput::End) => {
                let message = "the upstream closed without an answer";
                return Err(Error::new(ErrorKind::Disconnected, message));
            }
            (Stage::AwaitingHead | Stage::Accepted, UpstreamInput::Failure(cause)) => {
                return Err(unreachable_upstream(cause, upstream));
            }
            (Stage::Accepted, UpstreamInput::Bytes(bytes)) => {
                if !self.is_wanted_whole {
                    return Ok(Progress::Bytes(bytes));
                }
                self.body.extend_from_slice(bytes);
                check_size(self.body.len(), out.settings())?;
            }
            (Stage::Accepted, UpstreamInput::End) => {
                return Ok(Progress::End(mem::take(&mut self.body)));
            }
            (Stage::Refused(status, headers), UpstreamInput::Bytes(bytes)) => {
                self.body.extend_from_slice(bytes);
                if self.body.len() > MAX_ERROR_BYTES {
                    return Err(failure::from_response(*status, headers, &self.body));
                }
            }
            (Stage::Refused(status, headers), UpstreamInput::End | UpstreamInput::Failure(_)) => {
                return Err(failure::from_response(*status, headers, &self.body));
            }
            // A host that gives inputs out of order is ignored.
            (Stage::AwaitingHead, UpstreamInput::Bytes(_)) | (_, UpstreamInput::Head(..)) => {}
        }
        Ok(Progress::Waiting)
    }

    /// Fails if the [`deadline`](Self::deadline) has come.
    pub(crate) fn check_time(&self, out: &Outbox) -> Result<(), Error> {
        if out.now < self.deadline(out) {
            return Ok(());
        }
        if let Stage::Refused(status, headers) = &self.stage {
            return Err(failure::from_response(*status, headers, &self.body));
        }
        let message = if out.now >= self.ends_by() {
            let limit = self.total_limit;
            format!("the round took longer than ROUND_TIMEOUT ({limit:?})")
        } else {
            let limit = self.idle_limit;
            format!("the upstream was silent for longer than UPSTREAM_IDLE_TIMEOUT ({limit:?})")
        };
        Err(Error::new(ErrorKind::Timeout, message))
    }

    /// When the call times out if nothing more comes.
    pub(crate) fn deadline(&self, out: &Outbox) -> Time {
        match self.stage {
            Stage::Refused(..) => self.trailer_deadline(out),
            _ => self.deadline_after(self.idle_limit, out),
        }
    }

    /// The earlier deadline for a caller that already has the answer, and only waits for its end.
    pub(crate) fn trailer_deadline(&self, out: &Outbox) -> Time {
        self.deadline_after(TRAILER_TIME.min(self.idle_limit), out)
    }

    pub(crate) fn starts_at(&self) -> Time {
        self.starts_at
    }

    pub(crate) fn ends_by(&self) -> Time {
        self.starts_at + self.total_limit
    }

    pub(crate) fn held_bytes(&self) -> usize {
        self.request_bytes + self.body.len()
    }

    fn send(&mut self, mut request: Request, out: &mut Outbox) {
        self.needs_new_connection |= request.needs_new_connection;
        request.needs_new_connection = self.needs_new_connection;
        self.stage = Stage::AwaitingHead;
        self.body.clear();
        self.request_bytes = request.body.len();
        self.heard_at = out.now;
        out.send(request);
    }

    /// Time in which the upstream is not read, because the client lags, does not count as silence.
    fn deadline_after(&self, silence: Duration, out: &Outbox) -> Time {
        match out.listening_since() {
            Some(since) => self.ends_by().min(since.max(self.heard_at) + silence),
            None => self.ends_by(),
        }
    }
}

pub(crate) fn is_success(status: u16) -> bool {
    (200..300).contains(&status)
}

pub(crate) fn check_size(bytes: usize, settings: &Settings) -> Result<(), Error> {
    let limit = settings.max_frame_bytes;
    if bytes <= limit {
        return Ok(());
    }
    let message = format!("the upstream's answer is larger than MAX_FRAME_BYTES ({limit} bytes)");
    Err(Error::new(ErrorKind::Upstream, message))
}

fn unreachable_upstream(cause: &str, upstream: &ModelServer) -> Error {
    let message = format!(
        "cannot reach the upstream at {}: {cause}. \
         Check that the model server is running and that {} points to it",
        upstream.url,
        upstream.url_setting()
    );
    Error::new(ErrorKind::Disconnected, message)
}
