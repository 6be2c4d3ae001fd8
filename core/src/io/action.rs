//! What a state machine asks of its host.

use crate::Time;
use crate::config::Level;
use crate::http::{Headers, Request};
use crate::store::StoreRequest;

/// One thing for the host to do. None of them blocks the drive loop: the host starts it and polls on.
///
/// A kind added later is asked for only under a setting added with it, so a host may ignore it.
#[derive(Debug)]
#[non_exhaustive]
pub enum Action {
    /// Send this upstream, in place of any earlier request. Follow no redirect, and set no timeout but the request's own.
    Send(Request),
    /// Drop the upstream request and close its connection, which must not be used again.
    CloseUpstream,
    /// Run this against the store, in place of any earlier request. An `Exchange` never asks for it.
    Store(StoreRequest),
    /// Send the response's head to the client. It comes once, before any `Write`.
    Respond {
        /// The HTTP status.
        status: u16,
        /// The fields, with `content-length` unless the body is a stream.
        headers: Headers,
    },
    /// Send these bytes to the client, and call `handle_written` when it has taken them.
    /// No `Write` or `EndResponse` comes before then.
    Write(Vec<u8>),
    /// The response's body is complete. There may be work left that the client does not wait for.
    EndResponse,
    /// Break the client's connection: it stopped reading.
    Disconnect,
    /// Log one line. It holds no key and no control character.
    Log(Level, String),
    /// Save a turn's recording as a new file in [`Settings::record_dir`](crate::gateway::Settings).
    Record {
        /// A file name that is unique and safe on every platform.
        name: String,
        /// The file's contents.
        bytes: Vec<u8>,
    },
    /// Nothing follows; drop everything.
    Done,
}

/// What to wait for once the actions are drained.
///
/// A `Write` or a `Store` under way, the client's hang-up and a shutdown are always waited for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Wait {
    /// Read the next piece of the request's body.
    pub request: bool,
    /// Read the upstream's head, or the next piece of its body. False while the client lags.
    pub upstream: bool,
    /// Call `handle_timeout` at this time. An earlier call does no harm, so a timer that is
    /// already set need only be moved when the deadline comes closer.
    pub deadline: Option<Time>,
}

impl Wait {
    pub(crate) fn or_until(self, deadline: Option<Time>) -> Self {
        Self {
            deadline: self.deadline.into_iter().chain(deadline).min(),
            ..self
        }
    }
}

/// What the host saw of the upstream request.
#[derive(Clone, Copy, Debug)]
pub(crate) enum UpstreamInput<'a> {
    Head(u16, &'a Headers),
    Bytes(&'a [u8]),
    End,
    Failure(&'a str),
}

/// The public methods for those inputs, which hand each to `$method`.
macro_rules! upstream_handlers {
    ($($method:tt).+) => {
        /// The upstream's status and header fields have come.
        pub fn handle_upstream_head(&mut self, status: u16, headers: &Headers, now: Time) {
            self.$($method).+(Some(UpstreamInput::Head(status, headers)), now);
        }

        /// A piece of the upstream's body has come, split anywhere.
        pub fn handle_upstream_bytes(&mut self, bytes: &[u8], now: Time) {
            self.$($method).+(Some(UpstreamInput::Bytes(bytes)), now);
        }

        /// The upstream's body ended cleanly.
        pub fn handle_upstream_end(&mut self, now: Time) {
            self.$($method).+(Some(UpstreamInput::End), now);
        }

        /// The upstream could not be reached, or its connection broke. `cause` goes into the turn's error.
        pub fn handle_upstream_failure(&mut self, cause: &str, now: Time) {
            self.$($method).+(Some(UpstreamInput::Failure(cause)), now);
        }
    };
}
pub(crate) use upstream_handlers;
