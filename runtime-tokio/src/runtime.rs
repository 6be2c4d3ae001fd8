//! Tasks, timers, the upstream client and the stores, on tokio.

use futures_util::{StreamExt, TryFutureExt, TryStreamExt, stream};
use hyper_util::rt::TokioTimer;
use reqwest::{Client, redirect};
use toolgate_core::gateway::{SaveMode, Settings, StoreReply, StoreRequest};
use toolgate_core::http::Request;
use toolgate_host::{
    Error, POOL_IDLE_TIME, POOL_SIZE, Runtime, Upstream, UpstreamEvent, bypasses_proxy, files,
};

use crate::redis::Redis;

/// The tokio [`Runtime`]. Use it from within a tokio runtime that has IO and timers enabled.
#[derive(Debug)]
pub struct Tokio {
    client: Client,
    redis: Option<Redis>,
}

impl Tokio {
    /// Prepares the clients that `settings` call for, without connecting.
    ///
    /// # Errors
    /// When the system's root certificates or the Redis URL cannot be read.
    pub fn new(settings: &Settings) -> Result<Self, Error> {
        let redis_url = settings.redis_url.as_deref().filter(|_| settings.save_mode == SaveMode::Redis);
        Ok(Self { client: client(&settings.upstream_url)?, redis: redis_url.map(Redis::new).transpose()? })
    }
}

fn client(upstream_url: &str) -> Result<Client, Error> {
    let mut builder = Client::builder()
        .redirect(redirect::Policy::none())
        .pool_idle_timeout(POOL_IDLE_TIME)
        .pool_max_idle_per_host(POOL_SIZE);
    if bypasses_proxy(upstream_url) {
        builder = builder.no_proxy();
    }
    // A small container often has no root certificates, and plain HTTP needs none.
    if upstream_url.starts_with("http:") {
        builder = builder.tls_certs_only([]);
    }
    builder.build().map_err(|error| Error::caused("cannot set up the upstream client", &error))
}

impl Runtime for Tokio {
    type Timer = TokioTimer;

    fn spawn(&self, future: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(future);
    }

    fn spawn_blocking(&self, work: impl FnOnce() + Send + 'static) {
        tokio::task::spawn_blocking(work);
    }

    fn send(&self, request: Request) -> Upstream {
        let builder = match request.method {
            "GET" => self.client.get(request.url),
            _ => self.client.post(request.url).body(request.body),
        };
        let builder =
            request.headers.iter().fold(builder, |builder, (name, value)| builder.header(name, value));
        let parts = builder.send().map_ok(|response| {
            let head = UpstreamEvent::head(response.status(), response.headers());
            stream::iter([Ok(head)]).chain(response.bytes_stream().map_ok(UpstreamEvent::Body))
        });
        parts.try_flatten_stream().map_err(|error| error.without_url().into()).boxed()
    }

    fn store(&self, request: StoreRequest) -> impl Future<Output = StoreReply> + Send + 'static {
        let redis = self.redis.clone();
        async move {
            let outcome = match (request, redis) {
                (StoreRequest::Redis(commands), Some(redis)) => {
                    redis.run(commands).await.map(StoreReply::Redis).map_err(|error| error.to_string())
                }
                (request, _) => {
                    let reply = tokio::task::spawn_blocking(move || files::store(&request));
                    reply.await.map_err(|error| error.to_string())
                }
            };
            outcome.unwrap_or_else(StoreReply::Failed)
        }
    }
}
