//! Tasks, timers, the upstream client and the stores, on tokio.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use futures_util::{StreamExt, TryFutureExt, TryStreamExt, future, stream};
use hyper_util::rt::TokioTimer;
use reqwest::{Client, ClientBuilder, redirect};
use toolgate_core::gateway::{SaveMode, Settings, StoreReply, StoreRequest};
use toolgate_core::http::Request;
use toolgate_host::{
    Error, POOL_IDLE_TIME, POOL_SIZE, Runtime, Upstream, UpstreamEvent, bypasses_proxy,
    connect_timeout, files,
};

use crate::redis::Redis;

/// The tokio [`Runtime`]. Use it from within a tokio runtime that has IO and timers enabled.
#[derive(Debug)]
pub struct Tokio {
    clients: Mutex<BTreeMap<ClientKind, Client>>,
    connect_timeout: Option<Duration>,
    redis: Option<Redis>,
}

/// What reqwest fixes for a client.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct ClientKind {
    is_local: bool,
    is_plain: bool,
    is_pooled: bool,
}

impl Tokio {
    /// Prepares the clients that `settings` call for, without connecting.
    ///
    /// # Errors
    /// When the system's root certificates or the Redis URL cannot be read.
    pub fn new(settings: &Settings) -> Result<Self, Error> {
        let redis_url = settings
            .redis_url
            .as_deref()
            .filter(|_| settings.save_mode == SaveMode::Redis);
        let runtime = Self {
            clients: Mutex::default(),
            connect_timeout: connect_timeout(settings),
            redis: redis_url.map(Redis::new).transpose()?,
        };
        let failed = |error| Error::caused("cannot set up the upstream client", &error);
        runtime
            .client_for(settings.upstream_url(), true)
            .map_err(failed)?;
        Ok(runtime)
    }

    fn client_for(&self, url: &str, is_pooled: bool) -> reqwest::Result<Client> {
        let kind = ClientKind {
            is_local: bypasses_proxy(url),
            is_plain: url.starts_with("http:"),
            is_pooled,
        };
        let mut clients = self.clients.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(client) = clients.get(&kind) {
            return Ok(client.clone());
        }
        let idle = if is_pooled { POOL_SIZE } else { 0 };
        let builder = Client::builder()
            .pool_idle_timeout(POOL_IDLE_TIME)
            .pool_max_idle_per_host(idle);
        let builder = self
            .connect_timeout
            .into_iter()
            .fold(builder, ClientBuilder::connect_timeout);
        let builder = if kind.is_local {
            builder.no_proxy()
        } else {
            builder
        };
        // A small container often has no root certificates, and plain HTTP needs none.
        let builder = if kind.is_plain {
            builder.tls_certs_only([])
        } else {
            builder
        };
        Ok(clients
            .entry(kind)
            .or_insert(builder.redirect(redirect::Policy::none()).build()?)
            .clone())
    }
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
        let sending = self
            .client_for(&request.url, !request.needs_new_connection)
            .map(|client| {
                let builder = match request.method {
                    "GET" => client.get(request.url),
                    _ => client.post(request.url).body(request.body),
                };
                request
                    .headers
                    .iter()
                    .fold(builder, |builder, (name, value)| {
                        builder.header(name, value)
                    })
                    .send()
            });
        let parts = future::ready(sending).try_flatten().map_ok(|response| {
            let head = UpstreamEvent::head(response.status(), response.headers());
            stream::iter([Ok(head)]).chain(response.bytes_stream().map_ok(UpstreamEvent::Body))
        });
        parts
            .try_flatten_stream()
            .map_err(|error| error.without_url().into())
            .boxed()
    }

    fn store(&self, request: StoreRequest) -> impl Future<Output = StoreReply> + Send + 'static {
        let redis = self.redis.clone();
        async move {
            let outcome = match (request, redis) {
                (StoreRequest::Redis(commands), Some(redis)) => redis
                    .run(commands)
                    .await
                    .map(StoreReply::Redis)
                    .map_err(|error| error.to_string()),
                (request, _) => {
                    let reply = tokio::task::spawn_blocking(move || files::store(&request));
                    reply.await.map_err(|error| error.to_string())
                }
            };
            outcome.unwrap_or_else(StoreReply::Failed)
        }
    }
}
