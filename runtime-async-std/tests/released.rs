//! The library of release 0.1.0.

use std::fmt::Debug;
use std::net::SocketAddr;

use async_std::task;
use toolgate_async_std::{AsyncStd, Error, Host, Server, Settings};

const _: fn(&Settings) -> Result<AsyncStd, Error> = AsyncStd::new;
const _: fn(&Server) -> SocketAddr = Server::address;
const _: fn(&Server) -> &Host<AsyncStd> = Server::host;
const _: fn(Settings, Error, Host<AsyncStd>) -> Originals =
    |settings, error, host| (settings, error, host);

type Originals = (
    toolgate_core::gateway::Settings,
    toolgate_host::Error,
    toolgate_host::Host<AsyncStd>,
);

fn shared<T: Send + Sync + Unpin + Debug + 'static>(value: T) -> T {
    value
}

#[test]
fn a_server_binds_in_a_task_of_its_own() {
    let pairs = [
        ("UPSTREAM_URL", "http://127.0.0.1:8080/v1"),
        ("LISTEN_ADDRESS", "127.0.0.1:0"),
    ];
    let settings = Settings::from_pairs(&pairs).unwrap();
    shared(AsyncStd::new(&settings).unwrap());
    let bound: Result<Server, Error> = task::block_on(task::spawn(Server::bind(settings)));
    let server = shared(bound.unwrap());
    assert_ne!(server.address().port(), 0);
    let _spawnable: Box<dyn Future<Output = ()> + Send> = Box::new(server.serve(async {}));
}
