//! The binary under test.

use std::io::{BufRead, BufReader, Lines};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Child, ChildStderr, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;

use serde_json::json;
use tempfile::TempDir;

use super::{PATIENCE, Wire};

type Log = Lines<BufReader<ChildStderr>>;

pub(crate) struct GatewayProcess {
    pub(crate) address: String,
    pub(crate) process: Child,
    log: Receiver<String>,
    /// `DATA_DIR`, which is in `_scratch` unless a flag names another.
    data_dir: PathBuf,
    _scratch: TempDir,
}

impl GatewayProcess {
    pub(crate) fn start(upstream: &str, flags: &[&str]) -> Self {
        let (gateway, log) = Self::unread(upstream, flags);
        gateway.reading(log)
    }

    /// Once it listens, its log is left to the test.
    pub(crate) fn unread(upstream: &str, flags: &[&str]) -> (Self, Log) {
        let (mut gateway, mut log) = Self::spawn(upstream, flags);
        let mut lines = log
            .by_ref()
            .map(Result::unwrap)
            .inspect(|line| eprintln!("{line}"));
        let line = lines
            .find(|line| line.contains("listening on"))
            .expect("a start");
        gateway.address = line
            .split_once("http://")
            .unwrap()
            .1
            .split(' ')
            .next()
            .unwrap()
            .to_owned();
        (gateway, log)
    }

    fn reading(mut self, log: Log) -> Self {
        let (lines, received) = mpsc::channel();
        self.log = received;
        thread::spawn(move || {
            log.map_while(Result::ok)
                .try_for_each(|line| lines.send(line))
        });
        self
    }

    fn spawn(upstream: &str, flags: &[&str]) -> (Self, Log) {
        let data = TempDir::new().unwrap();
        let mut command = Command::new(crate::BINARY);
        for setting in toolgate_core::cli::OPTIONS {
            command
                .env_remove(setting.variable)
                .env_remove(setting.own_variable());
        }
        command
            .env("DATA_DIR", data.path())
            .env("UPSTREAM_URL", upstream);
        command
            .args(["serve", "--listen", "127.0.0.1:0"])
            .args(flags);
        let data_dir = match flags.iter().position(|flag| *flag == "--data-dir") {
            Some(at) => flags[at + 1].into(),
            None => data.path().to_owned(),
        };
        let mut process = command.stderr(Stdio::piped()).spawn().unwrap();
        let log = BufReader::new(process.stderr.take().unwrap()).lines();
        (
            Self {
                address: String::new(),
                process,
                log: mpsc::channel().1,
                data_dir,
                _scratch: data,
            },
            log,
        )
    }

    /// Waits for a log line that holds `words`.
    pub(crate) fn logged(&self, words: &str) -> String {
        let mut lines = std::iter::from_fn(|| self.log.recv_timeout(PATIENCE).ok());
        let found = lines.find(|line| {
            eprintln!("{line}");
            line.contains(words)
        });
        found.unwrap_or_else(|| panic!("no log line holds {words:?}"))
    }

    #[cfg(unix)]
    pub(crate) fn signal(&self, name: &str) {
        let command = format!("kill -{name} {}", self.process.id());
        assert!(
            Command::new("sh")
                .args(["-c", &command])
                .status()
                .unwrap()
                .success()
        );
    }

    pub(crate) fn connect(&self) -> Wire {
        Wire::new(TcpStream::connect(&self.address).unwrap())
    }

    pub(crate) fn request(&self, method_and_path: &str, body: &str) -> Wire {
        let mut client = self.connect();
        client.send(&(self.head(method_and_path, body.len()) + body));
        client
    }

    /// A request with the token from the gateway's data folder.
    pub(crate) fn admin_request(&self, method_and_path: &str, body: &str) -> Wire {
        let token = std::fs::read_to_string(self.data_dir.join("admin-token")).unwrap();
        let field = format!("authorization: Bearer {}\r\nhost:", token.trim());
        let head = self
            .head(method_and_path, body.len())
            .replace("host:", &field);
        let mut client = self.connect();
        client.send(&(head + body));
        client
    }

    pub(crate) fn head(&self, method_and_path: &str, length: usize) -> String {
        let fields = format!(
            "host: {}\r\ncontent-type: application/json\r\ncontent-length: {length}",
            self.address
        );
        format!("{method_and_path} HTTP/1.1\r\n{fields}\r\n\r\n")
    }

    /// Starts a streaming turn with one tool.
    pub(crate) fn turn(&self) -> Wire {
        self.request("POST /v1/messages", &Self::turn_body(true))
    }

    pub(crate) fn turn_body(stream: bool) -> String {
        let schema = json!({"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]});
        let tools = json!([{"name": "Bash", "input_schema": schema}]);
        let messages = json!([{"role": "user", "content": "Go on."}]);
        json!({"model": "small", "max_tokens": 99, "stream": stream, "tools": tools, "messages": messages})
            .to_string()
    }
}

impl Drop for GatewayProcess {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// The message with which `serve` refuses to start, given `flags`.
pub(crate) fn refusal(flags: &[&str]) -> String {
    let model = super::ModelServer::start();
    let (gateway, log) = GatewayProcess::spawn(&model.url(), flags);
    let mut gateway = gateway.reading(log);
    let message = gateway.logged("error: ");
    assert!(!gateway.process.wait().unwrap().success());
    message
}
