//! A gateway and its listening socket.

use std::net::SocketAddr;

use futures_util::{StreamExt, stream};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use toolgate_core::gateway::Settings;
use toolgate_host::{Error, Host};

use crate::Tokio;

/// A gateway that is ready to serve. Clients that connect before [`serve`](Self::serve) wait.
#[derive(Debug)]
pub struct Server {
    host: Host<Tokio>,
    listener: TcpListener,
    address: SocketAddr,
}

impl Server {
    /// Loads the saved settings and binds [`Settings::listen`].
    ///
    /// # Errors
    /// When the saved settings are damaged or the address cannot be had.
    pub async fn bind(settings: Settings) -> Result<Self, Error> {
        let runtime = Tokio::new(&settings)?;
        let host = Host::start(settings, runtime).await?;
        let (listener, address) = toolgate_host::listen(host.gateway().settings())?;
        let listener = TcpListener::from_std(listener)
            .map_err(|error| Error::caused("cannot listen", &error))?;
        Ok(Self {
            host,
            listener,
            address,
        })
    }

    /// The bound address, with the port that the system chose if 0 was asked for.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The gateway behind the socket.
    pub fn host(&self) -> &Host<Tokio> {
        &self.host
    }

    /// Serves until `stop` completes, then closes the socket and lets the turns in flight finish.
    pub async fn serve(self, stop: impl Future<Output = ()>) {
        let Self { host, listener, .. } = self;
        let connections =
            stream::poll_fn(move |cx| listener.poll_accept(cx).map(Some)).map(|accepted| {
                let (socket, _) = accepted?;
                socket.set_nodelay(true)?;
                Ok(TokioIo::new(socket))
            });
        host.serve_connections(connections.take_until(stop)).await;
    }
}
