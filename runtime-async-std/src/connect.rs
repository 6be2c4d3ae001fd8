//! Opens connections to the model server: TCP, a proxy's tunnel or SOCKS, TLS.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use async_std::future::timeout;
use async_std::net::{TcpStream, ToSocketAddrs};
use futures_rustls::TlsConnector;
use futures_rustls::rustls::{self, ClientConfig};
use hyper::Uri;
use hyper::rt::{Read, Write};
use hyper_util::client::legacy::connect::proxy::{SocksV4, SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connected, Connection};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use rustls_platform_verifier::ConfigVerifierExt;
use smol_hyper::rt::FuturesIo;
use toolgate_host::bypasses_proxy;
use tower::util::BoxCloneSyncService;
use tower::{ServiceExt, service_fn};

use crate::BoxError;

pub(crate) type Connector = BoxCloneSyncService<Uri, Socket, BoxError>;

/// Read at first use: a small container often has no root certificates, and plain HTTP needs none.
type LazyTls = LazyLock<Result<TlsConnector, rustls::Error>>;

/// Each connection's own URL decides on its proxy and TLS. If `upstream_url` is https, the root
/// certificates are read now, so that their absence stops the start.
pub(crate) fn connector(upstream_url: &str) -> Result<Connector, BoxError> {
    let tls: Arc<LazyTls> = Arc::new(LazyLock::new(|| {
        Ok(Arc::new(ClientConfig::with_platform_verifier()?).into())
    }));
    if is_secure(&upstream_url.parse()?) {
        LazyLock::force(&tls).clone()?;
    }
    let proxies = Arc::new(Matcher::from_env());
    Ok(Connector::new(service_fn(move |url| {
        open(url, proxies.clone(), tls.clone())
    })))
}

/// A connector that gives up after `limit`.
pub(crate) fn with_timeout(connector: Connector, limit: Duration) -> Connector {
    Connector::new(service_fn(move |url| {
        let opening = timeout(limit, connector.clone().oneshot(url));
        async move { opening.await.map_err(|_| "connecting timed out")? }
    }))
}

async fn open(url: Uri, proxies: Arc<Matcher>, tls: Arc<LazyTls>) -> Result<Socket, BoxError> {
    let socket = match proxies.intercept(&url) {
        Some(proxy) if !bypasses_proxy(&url.to_string()) => through(&proxy, url.clone()).await?,
        _ => dial(url.clone()).await?,
    };
    if !is_secure(&url) {
        return Ok(Box::new(socket));
    }
    let tls = LazyLock::force(&tls).clone()?;
    let name = host(&url).to_owned().try_into()?;
    Ok(Box::new(FuturesIo::new(
        tls.connect(name, socket.into_inner()).await?,
    )))
}

async fn through(proxy: &Intercept, url: Uri) -> Result<FuturesIo<TcpStream>, BoxError> {
    let at = proxy.uri().clone();
    let dialer = BoxCloneSyncService::new(service_fn(dial));
    let scheme = proxy.uri().scheme_str().unwrap_or_default();
    // These two protocols need an address, not a name. It is resolved here because hyper's own
    // lookup would block.
    let url = if matches!(scheme, "socks4" | "socks5") {
        resolved(&url).await?
    } else {
        url
    };
    Ok(match scheme {
        "socks4" | "socks4a" => SocksV4::new(at, dialer).oneshot(url).await?,
        "socks5" | "socks5h" => {
            let mut socks = SocksV5::new(at, dialer);
            if let Some((user, password)) = proxy.raw_auth() {
                socks = socks.with_auth(user.into(), password.into());
            }
            socks.oneshot(url).await?
        }
        _ => {
            let mut tunnel = Tunnel::new(at, dialer);
            if let Some(credentials) = proxy.basic_auth() {
                tunnel = tunnel.with_auth(credentials.clone());
            }
            tunnel.oneshot(url).await?
        }
    })
}

/// IPv4 comes first, since SOCKS 4 knows no other.
async fn resolved(url: &Uri) -> Result<Uri, BoxError> {
    let addresses = (host(url), port(url)).to_socket_addrs().await?;
    let address = addresses
        .min_by_key(SocketAddr::is_ipv6)
        .ok_or("the upstream's name has no address")?;
    Ok(format!("http://{address}").parse()?)
}

async fn dial(url: Uri) -> io::Result<FuturesIo<TcpStream>> {
    let socket = TcpStream::connect((host(&url), port(&url))).await?;
    socket.set_nodelay(true)?;
    Ok(FuturesIo::new(socket))
}

fn port(url: &Uri) -> u16 {
    url.port_u16().unwrap_or(match url.scheme_str() {
        Some("http") => 80,
        Some(scheme) if scheme.starts_with("socks") => 1080,
        _ => 443,
    })
}

fn is_secure(url: &Uri) -> bool {
    url.scheme_str() != Some("http")
}

fn host(url: &Uri) -> &str {
    url.host().unwrap_or_default().trim_matches(['[', ']'])
}

pub(crate) trait Duplex: Read + Write + Send + Unpin {}

impl<T: Read + Write + Send + Unpin> Duplex for T {}

/// A plain or TLS connection, in the shape that hyper's pool asks for.
type Socket = Box<dyn Duplex>;

impl Connection for Socket {
    fn connected(&self) -> Connected {
        Connected::new()
    }
}
