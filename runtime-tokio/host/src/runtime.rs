//! What an async runtime must supply.

use std::net::IpAddr;
use std::time::Duration;

use futures_util::stream::BoxStream;
use hyper::Uri;
use hyper::body::Bytes;
use toolgate_core::gateway::{StoreReply, StoreRequest};
use toolgate_core::http::{Headers, Request};

/// How long to keep an idle upstream connection. llama.cpp and vLLM close theirs after five seconds,
/// and a request that is sent just then is lost.
pub const POOL_IDLE_TIME: Duration = Duration::from_secs(4);
/// How many idle upstream connections to keep.
pub const POOL_SIZE: usize = 32;

/// Tasks, timers, an HTTP client and a store.
pub trait Runtime: Send + Sync + 'static {
    /// The runtime's timers.
    type Timer: hyper::rt::Timer + Default + Send + Sync;

    /// Runs `future` to its end in the background.
    fn spawn(&self, future: impl Future<Output = ()> + Send + 'static);

    /// Runs `work` on a thread that may block. It goes on even if nothing waits for it.
    fn spawn_blocking(&self, work: impl FnOnce() + Send + 'static);

    /// Sends `request`, following no redirect and setting no timeout but [`Request::connect_timeout`].
    /// It should heed [`Request::needs_new_connection`].
    fn send(&self, request: Request) -> Upstream;

    /// Carries out `request`. [`files::store`](crate::files::store) does so for the file store.
    fn store(&self, request: StoreRequest) -> impl Future<Output = StoreReply> + Send + 'static;
}

/// One response: its head, then its body. Dropping it before the end must close the connection.
pub type Upstream = BoxStream<'static, Result<UpstreamEvent, SendFailure>>;

pub(crate) type SendFailure = Box<dyn std::error::Error + Send + Sync>;

/// A part of an upstream's response.
#[derive(Debug)]
#[non_exhaustive]
pub enum UpstreamEvent {
    /// The status and the fields.
    Head(u16, Headers),
    /// A piece of the body.
    Body(Bytes),
}

impl UpstreamEvent {
    /// The head of a response as the `http` crate holds it.
    pub fn head(status: hyper::StatusCode, fields: &hyper::HeaderMap) -> Self {
        Self::Head(status.as_u16(), headers(fields))
    }
}

pub(crate) fn headers(fields: &hyper::HeaderMap) -> Headers {
    fields
        .iter()
        .map(|(name, value)| (name, String::from_utf8_lossy(value.as_bytes())))
        .collect()
}

/// Whether `url` is plain HTTP to this machine, which a proxy elsewhere could not reach.
pub fn bypasses_proxy(url: &str) -> bool {
    let Ok(url) = url.parse::<Uri>() else {
        return false;
    };
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    let local = host.eq_ignore_ascii_case("localhost")
        || host
            .parse::<IpAddr>()
            .is_ok_and(|address| address.is_loopback() || address.is_unspecified());
    local && url.scheme_str() == Some("http")
}
