//! A gateway and its listening socket.

use std::net::SocketAddr;

use async_std::net::TcpListener;
use futures_util::{StreamExt, stream};
use smol_hyper::rt::FuturesIo;
use toolgate_core::gateway::Settings;
use toolgate_host::{Error, Host};

use crate::AsyncStd;

/// A gateway that is ready to serve. Clients that connect before [`serve`](Self::serve) wait.
#[derive(Debug)]
pub struct Server {
    host: Host<AsyncStd>,
    listener: TcpListener,
    address: SocketAddr,
}

impl Server {
    /// Loads the saved settings and binds [`Settings::listen`].
    ///
    /// # Errors
    /// When the saved settings are damaged or in Redis, or the address cannot be had.
    pub async fn bind(settings: Settings) -> Result<Self, Error> {
        let runtime = AsyncStd::new(&settings)?;
        let host = Host::start(settings, runtime).await?;
        let (listener, address) = toolgate_host::listen(host.gateway().settings())?;
        Ok(Self {
            host,
            listener: listener.into(),
            address,
        })
    }

    /// The bound address, with the port that the system chose if 0 was asked for.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The gateway behind the socket.
    pub fn host(&self) -> &Host<AsyncStd> {
        &self.host
    }

    /// Serves until `stop` completes, then closes the socket and lets the turns in flight finish.
    pub async fn serve(self, stop: impl Future<Output = ()>) {
        let accept =
            |listener: TcpListener| async move { Some((listener.accept().await, listener)) };
        let connections = stream::unfold(self.listener, accept).map(|accepted| {
            let (socket, _) = accepted?;
            socket.set_nodelay(true)?;
            Ok(FuturesIo::new(socket))
        });
        self.host
            .serve_connections(connections.take_until(stop))
            .await;
    }
}
