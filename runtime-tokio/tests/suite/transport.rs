//! A library's `send` takes TLS and the proxy from each request's URL, whatever URL it was made for.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::Command;
use std::sync::Arc;
use std::{env, fs, thread};

use futures_util::TryStreamExt;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use toolgate_core::Time;
use toolgate_core::gateway::{Action, Gateway, Settings};
use toolgate_core::http::Request;
use toolgate_host::{Runtime, UpstreamEvent};

use super::support::ModelRequest;

/// The proxy and the roots come from variables, so the sender is this test again, in a process of its own.
const TEST: &str = "suite::transport::tls_and_the_proxy_follow_each_request";
const IDENTITY: &[u8] = include_bytes!("support/loopback.pem");
const TLS_HANDSHAKE: u8 = 0x16;
const SOCKS_5: u8 = 5;

#[test]
fn tls_and_the_proxy_follow_each_request() {
    if let Ok(urls) = env::var("SEND_TO") {
        return println!("<{}>", crate::block_on(send_to_each(&urls)).join(", "));
    }
    let roots = tempfile::NamedTempFile::new().unwrap();
    fs::write(&roots, IDENTITY).unwrap();
    let chain = vec![CertificateDer::from_pem_slice(IDENTITY).unwrap()];
    let key = PrivateKeyDer::from_pem_slice(IDENTITY).unwrap();
    let tls =
        ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let tls = tls
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(chain, key);
    let tls = Arc::new(tls.unwrap());
    let (model, proxy) = (serve("model", tls.clone()), serve("proxy", tls));

    let table = [
        (
            None,
            "http https http",
            "<model plain, model tls, model plain>",
        ),
        (
            None,
            "https http https",
            "<model tls, model plain, model tls>",
        ),
        (
            Some("http://"),
            "http https http",
            "<model plain, proxy tls, model plain>",
        ),
        (
            Some("http://"),
            "https http https",
            "<proxy tls, model plain, proxy tls>",
        ),
        (
            Some("socks5://ann:pass@"),
            "https http",
            "<proxy for ann:pass tls, model plain>",
        ),
        (
            Some("socks5h://bob:word@"),
            "https",
            "<proxy for bob:word tls>",
        ),
    ];
    for (proxy_start, schemes, expected) in table {
        let urls: Vec<_> = schemes
            .split(' ')
            .map(|scheme| format!("{scheme}://{model}"))
            .collect();
        let mut sender = Command::new(env::current_exe().unwrap());
        sender.args([TEST, "--exact", "--nocapture"]).env_clear();
        sender
            .env("SEND_TO", urls.join(" "))
            .env("SSL_CERT_FILE", roots.path());
        for variable in ["HTTP_PROXY", "HTTPS_PROXY"] {
            sender.envs(proxy_start.map(|start| (variable, format!("{start}{proxy}"))));
        }
        let output = sender.output().unwrap();
        let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(
            printed.contains(expected),
            "{schemes} should give {expected}:\n{printed}"
        );
    }
}

/// Each URL's answer, through one runtime that was made for the first.
async fn send_to_each(urls: &str) -> Vec<String> {
    let runtime = crate::Library::new(&settings(urls.split(' ').next().unwrap())).unwrap();
    let mut answers = Vec::new();
    for url in urls.split(' ') {
        let events: Vec<_> = runtime.send(list_models(url)).try_collect().await.unwrap();
        let pieces = events.iter().filter_map(|event| match event {
            UpstreamEvent::Body(bytes) => Some(String::from_utf8_lossy(bytes)),
            _ => None,
        });
        answers.push(pieces.collect());
    }
    answers
}

fn settings(url: &str) -> Settings {
    Settings::from_pairs(&[
        ("UPSTREAM_URL", url),
        ("UPSTREAM_API_KEY", "upstream-secret"),
    ])
    .unwrap()
}

fn list_models(url: &str) -> Request {
    match Gateway::new(settings(url), 1, Time::default())
        .refresh_models(Time::default())
        .poll_action()
    {
        Some(Action::Send(request)) => request,
        other => panic!("{other:?}"),
    }
}

/// A server that answers with its name and whether the request was encrypted. It ends a tunnel itself.
fn serve(name: &'static str, tls: Arc<ServerConfig>) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        listener
            .incoming()
            .for_each(|socket| answer(&socket.unwrap(), name, &tls))
    });
    address
}

fn answer(mut socket: &TcpStream, name: &str, tls: &Arc<ServerConfig>) {
    let mut first = [0];
    socket.peek(&mut first).unwrap();
    if first == [TLS_HANDSHAKE] {
        let mut secured = StreamOwned::new(ServerConnection::new(tls.clone()).unwrap(), socket);
        read_head(&mut secured);
        let _ = secured.write_all(ModelRequest::whole("200 OK", &format!("{name} tls")).as_bytes());
    } else if first == [SOCKS_5] {
        answer(socket, &format!("{name} for {}", socks_login(socket)), tls);
    } else if read_head(socket).starts_with("CONNECT") {
        socket.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        answer(socket, name, tls);
    } else {
        socket
            .write_all(ModelRequest::whole("200 OK", &format!("{name} plain")).as_bytes())
            .unwrap();
    }
}

/// Takes a SOCKS 5 client through its login and its request for an IPv4 address.
fn socks_login(mut socket: &TcpStream) -> String {
    let read = move |len: u8| {
        let (mut reader, mut bytes) = (socket, vec![0; len.into()]);
        reader.read_exact(&mut bytes).unwrap();
        bytes
    };
    read(read(2)[1]);
    socket.write_all(&[SOCKS_5, 2]).unwrap();
    let login = [read(read(2)[1]), b":".into(), read(read(1)[0])].concat();
    socket.write_all(&[1, 0]).unwrap();
    assert_eq!(read(10)[..8], [SOCKS_5, 1, 0, 1, 127, 0, 0, 1]);
    socket
        .write_all(&[SOCKS_5, 0, 0, 1, 0, 0, 0, 0, 0, 0])
        .unwrap();
    String::from_utf8(login).unwrap()
}

fn read_head(socket: impl Read) -> String {
    BufReader::new(socket)
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .collect()
}
