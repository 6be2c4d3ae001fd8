//! Tasks, timers, the upstream client and the file store, on async-std.

use async_std::task;
use futures_util::{AsyncBufReadExt, Stream, StreamExt, TryFutureExt, stream};
use smol_hyper::rt::SmolTimer;
use surf::http::headers::{HeaderName, HeaderValue};
use toolgate_core::gateway::{SaveMode, Settings, StoreReply, StoreRequest};
use toolgate_core::http::Request;
use toolgate_host::{Error, Runtime, Upstream, UpstreamEvent, files};

use crate::BoxError;
use crate::backend::{Backend, ConnectionOptions};

/// The async-std [`Runtime`].
#[derive(Debug)]
pub struct AsyncStd {
    client: surf::Client,
}

impl AsyncStd {
    /// Prepares the upstream client, without connecting.
    ///
    /// # Errors
    /// When `settings` ask for Redis, or the system's root certificates cannot be read.
    pub fn new(settings: &Settings) -> Result<Self, Error> {
        if settings.save_mode == SaveMode::Redis {
            return Err(Error::new(
                "DATA_SAVE_MODE (--data-save-mode) cannot be redis on async-std: use file or none, or run toolgate",
            ));
        }
        Ok(Self {
            client: surf::Client::with_http_client(Backend::new(settings)?),
        })
    }
}

impl Runtime for AsyncStd {
    type Timer = SmolTimer;

    fn spawn(&self, future: impl Future<Output = ()> + Send + 'static) {
        task::spawn(future);
    }

    fn spawn_blocking(&self, work: impl FnOnce() + Send + 'static) {
        task::spawn_blocking(work);
    }

    fn send(&self, request: Request) -> Upstream {
        exchange(self.client.clone(), request)
            .map_err(BoxError::from)
            .try_flatten_stream()
            .boxed()
    }

    fn store(&self, request: StoreRequest) -> impl Future<Output = StoreReply> + Send + 'static {
        task::spawn_blocking(move || files::store(&request))
    }
}

async fn exchange(
    client: surf::Client,
    request: Request,
) -> surf::Result<impl Stream<Item = Result<UpstreamEvent, BoxError>>> {
    let mut outgoing = surf::Request::new(request.method.parse()?, request.url.parse()?);
    for (name, value) in request.headers.iter() {
        outgoing.append_header(name.parse::<HeaderName>()?, value.parse::<HeaderValue>()?);
    }
    outgoing.set_ext(ConnectionOptions {
        must_be_new: request.needs_new_connection,
        timeout: request.connect_timeout,
    });
    outgoing.set_body(request.body);
    let mut response: surf::http::Response = client.send(outgoing).await?.into();
    let head = response.ext_mut().remove::<UpstreamEvent>();
    let pieces = stream::try_unfold(response.take_body(), |mut body| async move {
        let piece = body.fill_buf().await?.to_vec();
        if piece.is_empty() {
            return Ok(None);
        }
        body.consume_unpin(piece.len());
        Ok(Some((UpstreamEvent::Body(piece.into()), body)))
    });
    Ok(stream::iter(head.map(Ok)).chain(pieces))
}
