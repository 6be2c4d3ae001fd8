//! A model server that lists one model, and hands every other request to the test.

use std::io::Write;
use std::net::{SocketAddr, TcpListener};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use super::{PATIENCE, Wire};

const MODELS: &str = r#"{"data":[{"id":"small"},{"id":"large"}]}"#;
/// A write that makes no progress for this long has met back-pressure.
const STALL: Duration = Duration::from_secs(1);
/// Far more than the sockets on the way can hold.
const FLOOD_BYTES: usize = 256 << 20;

pub(crate) struct ModelServer {
    address: SocketAddr,
    rounds: Receiver<ModelRequest>,
}

/// One request, and the connection to answer it on.
pub(crate) struct ModelRequest {
    pub(crate) wire: Wire,
    pub(crate) head: String,
    pub(crate) body: String,
}

impl ModelServer {
    pub(crate) fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let (sender, rounds) = mpsc::channel();
        thread::spawn(move || {
            for socket in listener.incoming().map_while(Result::ok) {
                let sender = sender.clone();
                thread::spawn(move || route(Wire::new(socket), &sender));
            }
        });
        Self { address, rounds }
    }

    pub(crate) fn url(&self) -> String {
        format!("http://{}/v1", self.address)
    }

    /// Waits for a request on a new connection.
    pub(crate) fn request(&self) -> ModelRequest {
        self.rounds
            .recv_timeout(PATIENCE)
            .expect("a request to the model server")
    }

    /// Waits for a request on a new connection, and starts its stream.
    pub(crate) fn stream(&self) -> ModelRequest {
        let mut round = self.request();
        round
            .wire
            .send("HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n");
        round
    }
}

fn route(mut wire: Wire, rounds: &Sender<ModelRequest>) {
    let (head, body) = wire.message();
    if head.starts_with("post") {
        let _ = rounds.send(ModelRequest { wire, head, body });
    } else {
        let status = if head.starts_with("get /v1/models") {
            "200 OK"
        } else {
            "404 Not Found"
        };
        let _ = wire
            .socket()
            .write_all(ModelRequest::whole(status, MODELS).as_bytes());
    }
}

impl ModelRequest {
    pub(crate) fn whole(status: &str, body: &str) -> String {
        format!(
            "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        )
    }

    pub(crate) fn text_frame(text: &str) -> String {
        frame(&json!({"delta": {"content": text}}))
    }

    pub(crate) fn last_frames() -> String {
        frame(&json!({"delta": {}, "finish_reason": "stop"})) + "data: [DONE]\n\n"
    }

    pub(crate) fn say(&mut self, text: &str) {
        self.wire.send(&chunk(&Self::text_frame(text)));
    }

    pub(crate) fn finish(mut self) {
        self.wire.send(&(chunk(&Self::last_frames()) + &chunk("")));
    }

    /// Says `text` again and again until the gateway stops reading or hangs up. Gives how many
    /// times it began to, and the bytes of the last time that are still unsent.
    pub(crate) fn flood(&mut self, text: &str) -> (usize, String) {
        let piece = chunk(&Self::text_frame(text));
        let mut socket = self.wire.socket();
        socket.set_write_timeout(Some(STALL)).unwrap();
        for times in 1..FLOOD_BYTES / piece.len() {
            let sent = socket.write(piece.as_bytes()).unwrap_or(0);
            if sent < piece.len() {
                let _ = socket.set_write_timeout(Some(PATIENCE));
                return (times, piece[sent..].to_owned());
            }
        }
        panic!("the gateway kept reading for a client that did not");
    }
}

fn frame(choice: &Value) -> String {
    format!("data: {}\n\n", json!({"choices": [choice]}))
}

fn chunk(text: &str) -> String {
    format!("{:x}\r\n{text}\r\n", text.len())
}
