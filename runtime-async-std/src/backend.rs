//! The backend under surf.
//!
//! surf's own puts a half-read connection back in its pool, so a cut would not reach the model
//! server. It also fails on status 529, and reads a body that ends with its connection as empty.

use std::io;

use futures_util::TryStreamExt;
use http_body_util::{BodyExt, Full};
use hyper::body::Bytes;
use hyper::rt::Executor;
use hyper_util::client::legacy::Client;
use smol_hyper::rt::SmolTimer;
use surf::http::{Body, Request, Response, StatusCode};
use toolgate_core::gateway::Settings;
use toolgate_host::{Error, POOL_IDLE_TIME, POOL_SIZE, UpstreamEvent, connect_timeout};

use crate::connect::{self, Connector};

#[derive(Debug)]
pub(crate) struct Backend {
    pooled: Client<Connector, Full<Bytes>>,
    unpooled: Client<Connector, Full<Bytes>>,
}

/// Marks a request that must use no kept-alive connection.
#[derive(Clone, Copy)]
pub(crate) struct NewConnection;

impl Backend {
    pub(crate) fn new(settings: &Settings) -> Result<Self, Error> {
        let connector = connect::connector(settings.upstream_url(), connect_timeout(settings))
            .map_err(|error| Error::caused("cannot set up the upstream client", &*error))?;
        let mut builder = Client::builder(Spawner);
        builder
            .pool_timer(SmolTimer::new())
            .pool_idle_timeout(POOL_IDLE_TIME);
        let mut keeping = |idle| {
            builder
                .pool_max_idle_per_host(idle)
                .build(connector.clone())
        };
        Ok(Self {
            pooled: keeping(POOL_SIZE),
            unpooled: keeping(0),
        })
    }
}

#[surf::utils::async_trait]
impl surf::HttpClient for Backend {
    async fn send(&self, mut request: Request) -> surf::Result<Response> {
        let mut outgoing = hyper::Request::builder()
            .method(request.method().as_ref())
            .uri(request.url().as_str());
        for (name, values) in request.iter() {
            outgoing = values.iter().fold(outgoing, |outgoing, value| {
                outgoing.header(name.as_str(), value.as_str())
            });
        }
        let outgoing = outgoing.body(request.body_bytes().await?.into())?;
        let client = if request.ext().get::<NewConnection>().is_some() {
            &self.unpooled
        } else {
            &self.pooled
        };
        let (head, body) = client.request(outgoing).await?.into_parts();
        // surf's status is a closed list, so the head as it came travels beside it.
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
