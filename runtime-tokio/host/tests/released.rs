//! Every public path of release 0.1.0, as a third runtime would use it. Most of it is checked by compiling.
#![allow(clippy::type_complexity, reason = "signatures are spelt out")]

use std::fmt::Debug;
use std::io;
use std::marker::PhantomData;
use std::net::{SocketAddr, TcpListener};
use std::process::ExitCode;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt};
use hyper::body::Bytes;
use hyper::rt::{Read, Timer, Write};
use hyper::{HeaderMap, StatusCode};
use toolgate_core::Time;
use toolgate_core::gateway::{Gateway, Level, Settings, StoreReply, StoreRequest};
use toolgate_core::http::{Headers, Request};
use toolgate_host::{
    Error, Flags, Host, POOL_IDLE_TIME, POOL_SIZE, Runtime, Upstream, UpstreamEvent,
    bypasses_proxy, files, listen, log_to, until_signalled,
};

const _: (Duration, usize) = (POOL_IDLE_TIME, POOL_SIZE);
const _: fn(&str) -> bool = bypasses_proxy;
const _: fn(&StoreRequest) -> StoreReply = files::store;
const _: fn(&Settings) -> Result<(TcpListener, SocketAddr), Error> = listen;
const _: fn(fn() -> io::Stderr, Level) = log_to;
#[expect(deprecated)]
const _: fn() = toolgate_host::rest_in_burst;

const _: fn(String) -> Error = Error::new;
const _: fn(&'static str) -> Error = Error::new;
const _: fn(&'static str, &dyn std::error::Error) -> Error = Error::caused;
const _: fn(&Error) -> ExitCode = Error::report;
const _: fn(toolgate_core::Error) -> Error = Error::from;
const _: fn(Error) -> Box<dyn std::error::Error + Send + Sync> = Box::from;

const _: for<'a> fn(&'a Flags, &str) -> Option<&'a str> = Flags::get;
const _: fn(&mut Flags, &'static str, String) = Flags::set;
const _: fn(&mut Flags, &'static str, &'static str) = Flags::set;
const _: fn(&Flags) -> Result<Settings, Error> = Flags::settings;

const _: fn(u16, Headers) -> UpstreamEvent = UpstreamEvent::Head;
const _: fn(Bytes) -> UpstreamEvent = UpstreamEvent::Body;
const _: fn(StatusCode, &HeaderMap) -> UpstreamEvent = UpstreamEvent::head;
const _: fn(
    Upstream,
)
    -> BoxStream<'static, Result<UpstreamEvent, Box<dyn std::error::Error + Send + Sync>>> =
    |same| same;

const _: fn() = || {
    fn shared<T: Send + Sync + Unpin + Debug>() {}
    fn flattens<T: clap::Args + Clone + Default>() {}
    shared::<(Error, Flags, UpstreamEvent)>();
    flattens::<Flags>();
};

/// These five items are all that a runtime must supply.
struct Offline<T>(PhantomData<T>);

impl<T: Timer + Default + Send + Sync + 'static> Runtime for Offline<T> {
    type Timer = T;

    fn spawn(&self, future: impl Future<Output = ()> + Send + 'static) {
        future.now_or_never();
    }

    fn spawn_blocking(&self, work: impl FnOnce() + Send + 'static) {
        work();
    }

    fn send(&self, _: Request) -> Upstream {
        stream::iter([Err("offline".into())]).boxed()
    }

    fn store(&self, request: StoreRequest) -> impl Future<Output = StoreReply> + Send + 'static {
        std::future::ready(files::store(&request))
    }
}

#[expect(dead_code, reason = "it need only compile, for any timer and socket")]
fn a_host_can_be_spawned<T, S>(settings: Settings, socket: S) -> BoxFuture<'static, ()>
where
    T: Timer + Default + Send + Sync + 'static,
    S: Read + Write + Unpin + Send + 'static,
{
    Box::pin(async {
        let host: Result<Host<Offline<T>>, Error> =
            Host::start(settings, Offline(PhantomData)).await;
        let host = host.unwrap();
        let _: Box<dyn Debug + Send + Sync> = Box::new(host.clone());
        let _: (&Gateway, &Offline<T>, Time) = (host.gateway(), host.runtime(), host.now());
        let _: Result<(), toolgate_core::Error> = host.run(Gateway::refresh_models).await;
        let () = host
            .serve_connections(stream::iter([io::Result::Ok(socket)]))
            .await;
    })
}

#[test]
fn the_first_signal_asks_to_stop_and_the_second_gives_up() {
    let signals = |count| stream::repeat(()).take(count).chain(stream::pending());
    let mut polite = until_signalled(signals(1), |stop: BoxFuture<'static, ()>| stop).boxed();
    assert_eq!(
        (0..2).find_map(|_| (&mut polite).now_or_never()),
        Some(ExitCode::SUCCESS)
    );
    let deaf = until_signalled(signals(2), |_| std::future::pending());
    assert_eq!(deaf.now_or_never(), Some(ExitCode::from(130)));
}
