//! Tasks, timers, the upstream client and the stores, on tokio.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use futures_util::{StreamExt, TryFutureExt, TryStreamExt, future, stream};
use hyper_util::rt::TokioTimer;
use reqwest::{Client, RequestBuilder, redirect};
use toolgate_core::gateway::{SaveMode, Settings, StoreReply, StoreRequest};
use toolgate_core::http::Request;
use toolgate_host::{
    Error, POOL_IDLE_TIME, POOL_SIZE, Runtime, Upstream, UpstreamEvent, bypasses_proxy, files,
};

use crate::redis::Redis;

/// The tokio [`Runtime`]. Use it from within a tokio runtime that has IO and timers enabled.
#[derive(Debug)]
pub struct Tokio {
    clients: Mutex<BTreeMap<ClientKind, Client>>,
    redis: Option<Redis>,
}

/// The options that reqwest sets for a whole client and not for one request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct ClientKind {
    is_local: bool,
    is_plain: bool,
    is_pooled: bool,
    connect_timeout: Option<Duration>,
}

impl Tokio {
    /// Prepares the clients that `settings` call for, without connecting.
    ///
    /// # Errors
    /// When the system's root certificates or the Redis URL cannot be read.
    pub fn new(settings: &Settings) -> Result<Self, Error> {
        let redis = match (settings.save_mode, &settings.redis_url) {
            (SaveMode::Redis, Some(url)) => Some(Redis::new(url)?),
            _ => None,
        };
        let runtime = Self {
            clients: Mutex::default(),
            redis,
        };
        // A missing root certificate should stop the start, and not fail the first turn.
        runtime
            .client(ClientKind::for_url(settings.upstream_url()))
            .map_err(|error| Error::caused("cannot set up the upstream client", &error))?;
        Ok(runtime)
    }

    fn client(&self, kind: ClientKind) -> reqwest::Result<Client> {
        let mut clients = self.clients.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(client) = clients.get(&kind) {
            return Ok(client.clone());
        }
        let client = kind.build()?;
        clients.insert(kind, client.clone());
        Ok(client)
    }

    fn prepare(&self, request: Request) -> reqwest::Result<RequestBuilder> {
        let client = self.client(ClientKind {
            is_pooled: !request.needs_new_connection,
            connect_timeout: request.connect_timeout,
            ..ClientKind::for_url(&request.url)
        })?;
        let mut builder = match request.method {
            "GET" => client.get(request.url),
            _ => client.post(request.url).body(request.body),
        };
        for (name, value) in request.headers.iter() {
            builder = builder.header(name, value);
        }
        Ok(builder)
    }
}

impl ClientKind {
    fn for_url(url: &str) -> Self {
        Self {
            is_local: bypasses_proxy(url),
            is_plain: url.starts_with("http:"),
            is_pooled: true,
            connect_timeout: None,
        }
    }

    fn build(self) -> reqwest::Result<Client> {
        let mut builder = Client::builder()
            .redirect(redirect::Policy::none())
            .pool_idle_timeout(POOL_IDLE_TIME)
            .pool_max_idle_per_host(if self.is_pooled { POOL_SIZE } else { 0 });
        // By default reqwest drops a connection whose data is not taken for 30 s. A busy server may
        // leave a large request unread for longer, and UPSTREAM_IDLE_TIMEOUT is the limit on that.
        #[cfg(any(target_os = "android", target_os = "fuchsia", target_os = "linux"))]
        {
            builder = builder.tcp_user_timeout(None);
        }
        if let Some(limit) = self.connect_timeout {
            builder = builder.connect_timeout(limit);
        }
        if self.is_local {
            builder = builder.no_proxy();
        }
        // A small container often has no root certificates, and plain HTTP needs none.
        if self.is_plain {
            builder = builder.tls_certs_only([]);
        }
        builder.build()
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
        let sending = self.prepare(request).map(RequestBuilder::send);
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
