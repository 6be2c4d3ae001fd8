//! A run's ledger, read through the gateway while its turn streams.

use std::collections::VecDeque;

use serde_json::Value;
use toolgate_core::Time;
use toolgate_core::gateway::{Action, Gateway, Task};
use toolgate_core::http::Headers;

use crate::server::{ScriptedRound::*, StrictServer, list};
use crate::support::*;

struct PollingClient {
    task: Task,
    /// What the upstream has yet to send.
    unsent: VecDeque<String>,
    status: u16,
    body: Vec<u8>,
}

impl PollingClient {
    fn new(gateway: &Gateway, method: &str, target: &str, key: &str, body: &str) -> Self {
        let headers = [
            ("host", "127.0.0.1"),
            ("x-api-key", key),
            ("x-session-id", "run-1"),
        ]
        .into_iter()
        .collect();
        let mut task = gateway.accept(method, target, headers, Time::default());
        task.handle_request_bytes(body.as_bytes(), Time::default());
        task.handle_request_end(Time::default());
        Self {
            task,
            unsent: VecDeque::new(),
            status: 0,
            body: Vec::new(),
        }
    }

    /// Does what the task asks, then gives it one more event. False once it is done.
    fn step(&mut self, server: &mut StrictServer) -> bool {
        let now = Time::default();
        while let Some(action) = self.task.poll_action() {
            match action {
                Action::Send(request) => {
                    let (status, pieces) = server.answer(&request);
                    self.unsent = pieces.into();
                    self.task
                        .handle_upstream_head(status, &Headers::default(), now);
                }
                Action::Respond { status, .. } => self.status = status,
                Action::Write(bytes) => {
                    self.body.extend(bytes);
                    self.task.handle_written(now);
                }
                Action::Done => return false,
                _ => {}
            }
        }
        assert!(self.task.poll_wait().upstream);
        match self.unsent.pop_front() {
            Some(piece) => self.task.handle_upstream_bytes(piece.as_bytes(), now),
            None => self.task.handle_upstream_end(now),
        }
        true
    }
}

fn progress(gateway: &Gateway, key: &str, after: &Value) -> (u16, Value) {
    let query = after
        .as_u64()
        .map(|seq| format!("?after={seq}"))
        .unwrap_or_default();
    let mut client = PollingClient::new(
        gateway,
        "GET",
        &format!("/api/run-progress/run-1{query}"),
        key,
        "",
    );
    assert!(!client.step(&mut StrictServer::new([])));
    (client.status, serde_json::from_slice(&client.body).unwrap())
}

#[test]
fn progress_is_live_while_the_turn_streams_and_private_to_its_key() {
    let gateway = Gateway::new(
        settings(&[("API_KEY", "admin-key,owner-key,other-key")]),
        1,
        Time::default(),
    );
    let mut server = StrictServer::new([
        Says(
            vec![text("Searching first."), search("srvtoolu_1")],
            "pause_turn",
        ),
        Says(
            vec![found("srvtoolu_1"), text("Now the shell."), call("toolu_1")],
            "tool_use",
        ),
    ]);
    let mut streamed = request(&[user("Hi")]);
    streamed["stream"] = true.into();
    let mut turn = PollingClient::new(
        &gateway,
        "POST",
        "/v1/messages",
        "owner-key",
        &streamed.to_string(),
    );

    let (mut seen_live, mut after) = (Vec::new(), Value::Null);
    while turn.step(&mut server) {
        let (_, run) = progress(&gateway, "owner-key", &after);
        for entry in list(&run["entries"])
            .iter()
            .filter(|_| run["state"] == "running")
        {
            seen_live.push(entry["kind"].as_str().unwrap().to_owned());
            after = entry["seq"].clone();
        }
    }
    assert_eq!(
        seen_live,
        ["round", "narration", "call", "pause", "round", "narration"]
    );
    assert_eq!(
        progress(&gateway, "admin-key", &Value::Null).1["state"],
        "waiting_for_tools"
    );
    assert_eq!(progress(&gateway, "other-key", &Value::Null).0, 404);
}
