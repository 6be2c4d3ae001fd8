//! An HTTP client for surf, built on hyper.
//!
//! surf's own client puts a half-read connection back in its pool, so a cut would not reach the
//! model server. It also fails on status 529, and reads a body that ends with its connection as
//! empty.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use futures_util::TryStreamExt;
use http_body_util::{BodyExt, Full};
use hyper::body::Bytes;
use hyper::rt::Executor;
use hyper_util::client::legacy::Client;
use smol_hyper::rt::SmolTimer;
use surf::http::{Body, Request, Response, StatusCode};
use toolgate_core::gateway::Settings;
use toolgate_host::{Error, POOL_IDLE_TIME, POOL_SIZE, UpstreamEvent};

use crate::connect::{self, Connector};

type HyperClient = Client<Connector, Full<Bytes>>;

#[derive(Debug)]
pub(crate) struct Backend {
    connector: Connector,
    clients: Mutex<BTreeMap<ConnectionOptions, HyperClient>>,
}

/// How a request wants its connection. It travels through surf as an extension of the request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ConnectionOptions {
    pub(crate) must_be_new: bool,
    pub(crate) timeout: Option<Duration>,
}

impl Backend {
    pub(crate) fn new(settings: &Settings) -> Result<Self, Error> {
        let connector = connect::connector(settings.upstream_url())
            .map_err(|error| Error::caused("cannot set up the upstream client", &*error))?;
        Ok(Self {
            connector,
            clients: Mutex::default(),
        })
    }

    /// hyper sets these options for a whole client, so there is one client for each combination.
    fn client(&self, options: ConnectionOptions) -> HyperClient {
        let mut clients = self.clients.lock().unwrap_or_else(PoisonError::into_inner);
        let client = clients.entry(options).or_insert_with(|| {
            let connector = match options.timeout {
                Some(limit) => connect::with_timeout(self.connector.clone(), limit),
                None => self.connector.clone(),
            };
            Client::builder(Spawner)
                .pool_timer(SmolTimer::new())
                .pool_idle_timeout(POOL_IDLE_TIME)
                .pool_max_idle_per_host(if options.must_be_new { 0 } else { POOL_SIZE })
                .build(connector)
        });
        client.clone()
    }
}

#[surf::utils::async_trait]
impl surf::HttpClient for Backend {
    async fn send(&self, mut request: Request) -> surf::Result<Response> {
        let mut outgoing = hyper::Request::builder()
            .method(request.method().as_ref())
            .uri(request.url().as_str());
        for (name, values) in request.iter() {
            for value in values {
                outgoing = outgoing.header(name.as_str(), value.as_str());
            }
        }
        let outgoing = outgoing.body(request.body_bytes().await?.into())?;
        let client = self.client(request.ext().get().copied().unwrap_or_default());
        let (head, body) = client.request(outgoing).await?.into_parts();
        // surf cannot represent every status, so the real head is attached as an extension.
        let mut response = Response::new(
            head.status
                .as_u16()
                .try_into()
                .unwrap_or(StatusCode::BadGateway),
        );
        response
            .ext_mut()
            .insert(UpstreamEvent::head(head.status, &head.headers));
        let reader = body
            .into_data_stream()
            .map_err(io::Error::other)
            .into_async_read();
        response.set_body(Body::from_reader(reader, None));
        Ok(response)
    }
}

#[derive(Clone)]
struct Spawner;

impl<F: Future<Output: Send> + Send + 'static> Executor<F> for Spawner {
    fn execute(&self, future: F) {
        async_std::task::spawn(future);
    }
}
