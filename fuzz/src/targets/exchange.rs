//! Fuzzes one turn through `Exchange`.
//!
//! Input: a byte for the API and the settings, one for the request, then steps. A step is a letter
//! and its data; see [`TurnHost::step`].

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Duration;

use serde_json::{Map, Value, json};
use toolgate_core::exchange::{Action, Exchange};
use toolgate_core::http::Headers;
use toolgate_core::{Api, Time};

use super::request::NEW_CHAT;
use super::seen::Seen;
use crate::checks::{calls, reply};
use crate::input::{GATEWAY_CAP, STEP, TOOLS_JSON, UPSTREAM_KEY, bit, pick, route};

/// Enough failed rounds to use up every attempt.
const MAX_CLOSING_STEPS: usize = 100;

/// Request bodies by API, by whether they stream and by whether a call is required. They are built once,
/// since building one takes longer than a turn.
pub static REQUESTS: LazyLock<BTreeMap<(Api, bool, bool), Vec<u8>>> = LazyLock::new(|| {
    let kinds = |api| [0, 1, 2, 3].map(|flags| (api, bit(flags, 0), bit(flags, 1)));
    let kinds = [Api::Messages, Api::Chat, Api::Responses]
        .into_iter()
        .flat_map(kinds);
    kinds
        .map(|kind| {
            (
                kind,
                request(kind.0, kind.1, kind.2).to_string().into_bytes(),
            )
        })
        .collect()
});

/// Whatever happens, in any order, the turn ends, and the client's reply is well formed and ends once.
pub fn exchange(input: &[u8]) {
    let [route_byte, flags, script @ ..] = input else {
        return;
    };
    let (api, settings) = route(*route_byte);
    let body = REQUESTS[&(api, !bit(*flags, 0), bit(*flags, 1))].clone();
    let exchange = Exchange::new(
        api,
        &Headers::default(),
        body,
        &settings,
        1,
        Time::default(),
    );
    let mut host = TurnHost {
        exchange,
        now: Time::default(),
        slow: false,
        seen: Seen::default(),
    };
    host.drain();
    for step in script.split(|&byte| byte == STEP) {
        host.step(step);
    }
    host.close();
    let streamed = host.seen.is_streamed();
    let Seen {
        status,
        body,
        disconnected: false,
        ..
    } = host.seen
    else {
        return;
    };
    let body = String::from_utf8(body).expect("the reply is UTF-8");
    let status = status.expect("the client gets an answer");
    let calls = if streamed {
        reply::read_stream(api, &body)
    } else {
        reply::read_whole(api, status, &body)
    };
    calls::check(&calls, if bit(*route_byte, 5) { 1 } else { GATEWAY_CAP });
    let echoed = String::from_utf8_lossy(script).contains("upstream-");
    assert!(
        echoed || !body.contains(UPSTREAM_KEY),
        "the key is in the reply"
    );
}

fn request(api: Api, stream: bool, required: bool) -> Value {
    let schemas: Map<String, Value> = serde_json::from_str(TOOLS_JSON).unwrap();
    let tool = |(name, schema)| match api {
        Api::Messages => json!({"name": name, "input_schema": schema}),
        Api::Chat => json!({"type": "function", "function": {"name": name, "parameters": schema}}),
        _ => json!({"type": "function", "name": name, "parameters": schema}),
    };
    let choice = match api {
        Api::Messages => json!({"type": if required { "any" } else { "auto" }}),
        _ => json!(if required { "required" } else { "auto" }),
    };
    let history = if api == Api::Responses {
        "input"
    } else {
        "messages"
    };
    json!({
        "model": "m", "max_tokens": 100, "stream": stream, "tool_choice": choice,
        "tools": schemas.into_iter().map(tool).collect::<Value>(), history: [{"role": "user", "content": "Go."}],
    })
}

struct TurnHost {
    exchange: Exchange,
    now: Time,
    /// The client takes a write only when a step says so.
    slow: bool,
    seen: Seen,
}

impl TurnHost {
    fn step(&mut self, step: &[u8]) {
        let [letter, data @ ..] = step else {
            return;
        };
        if self.seen.done {
            return;
        }
        self.now = self.now + Duration::from_millis(1);
        match letter {
            b'a' => self.accept(),
            b'h' => {
                let status = pick(
                    data.first().copied().unwrap_or(0),
                    &[200, 400, 401, 429, 500, 529, 302, 204],
                );
                let wait = String::from_utf8_lossy(data.get(1..).unwrap_or_default());
                self.exchange.handle_upstream_head(
                    status,
                    &[("retry-after", wait)].into_iter().collect(),
                    self.now,
                );
            }
            b'e' => {
                self.seen.upstream_url = None;
                self.exchange.handle_upstream_end(self.now);
            }
            b'f' => {
                self.seen.upstream_url = None;
                self.exchange
                    .handle_upstream_failure("connection reset", self.now);
            }
            b't' => {
                let late = Duration::from_secs(pick(
                    data.first().copied().unwrap_or(0),
                    &[0, 200, 700, 4000],
                ));
                self.now = self
                    .exchange
                    .poll_wait()
                    .deadline
                    .unwrap_or(self.now)
                    .max(self.now)
                    + late;
                self.exchange.handle_timeout(self.now);
            }
            b'g' if !self.seen.disconnected => {
                self.seen.disconnected = true;
                self.exchange.handle_client_gone(self.now);
            }
            b's' => self.slow = !self.slow,
            b'w' => self.take_write(),
            _ => self.exchange.handle_upstream_bytes(data, self.now),
        }
        self.drain();
    }

    /// Answers the open request with a 200, first giving Qwen its chat.
    fn accept(&mut self) {
        if self
            .seen
            .upstream_url
            .as_ref()
            .is_some_and(|url| url.ends_with("/chats/new"))
        {
            self.exchange
                .handle_upstream_head(200, &Headers::default(), self.now);
            self.exchange.handle_upstream_bytes(NEW_CHAT, self.now);
            self.step(b"e");
        }
        self.exchange
            .handle_upstream_head(200, &Headers::default(), self.now);
    }

    fn take_write(&mut self) {
        if std::mem::take(&mut self.seen.writing) && !self.seen.disconnected {
            self.exchange.handle_written(self.now);
        }
    }

    /// Fails every request from here on, which must end the turn.
    fn close(&mut self) {
        self.slow = false;
        for _ in 0..MAX_CLOSING_STEPS {
            self.step(b"w");
            self.step(if self.seen.upstream_url.is_some() {
                b"f"
            } else {
                b"t"
            });
        }
        assert!(self.seen.done, "the turn never ends");
        assert!(
            self.seen.ended || self.seen.disconnected,
            "the reply never ends"
        );
    }

    fn drain(&mut self) {
        while let Some(action) = self.exchange.poll_action() {
            if let Action::Log(_, line) = &action {
                assert!(!line.contains(UPSTREAM_KEY), "{line:?}");
            }
            self.seen.note(&action);
            if !self.slow {
                self.take_write();
            }
        }
        assert!(
            self.seen.done || self.exchange.poll_wait().deadline.is_some(),
            "it could wait for ever"
        );
        // After a whole reply the upstream's body gets a moment to end, so that its connection is kept.
        let abandoned = self.seen.disconnected && !self.seen.ended && !self.seen.done;
        assert!(
            !abandoned || self.seen.upstream_url.is_none(),
            "the upstream outlives the client"
        );
    }
}
