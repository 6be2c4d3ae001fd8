//! Runs a single turn, for a host that has its own server: a client's request in, the rounds it
//! takes upstream, and the reply out.
//!
//! A [`Gateway`](crate::gateway::Gateway) runs the same turn behind routes, keys and limits. This
//! module only connects `turn` to `report` and `io`, and has no rules of its own.

mod runner;

use std::sync::Arc;

pub(crate) use runner::TurnRunner;

pub use crate::config::Level;
use crate::config::Settings;
use crate::http::Headers;
pub use crate::io::{Action, Wait};
use crate::io::{UpstreamInput, upstream_handlers};
pub use crate::report::{Entry, EntryKind, RunState};
use crate::turn::Responder;
#[doc(hidden)]
pub use crate::turn::{
    CallProgress, ClientPresence, HandOver, Hints, LeftOut, Reason, Rung, TurnEvent, Why,
};
pub use crate::turn::{Replay, ReplayedRound, replay};
use crate::{Api, Error, Time};

/// One turn, as a state machine.
///
/// After [`new`](Self::new) and after each `handle_*` call, drain [`poll_action`](Self::poll_action),
/// then wait for what [`poll_wait`](Self::poll_wait) names. An input that comes when it is not
/// wanted is ignored.
///
/// ```
/// use toolgate_core::exchange::{Action, Exchange};
/// use toolgate_core::gateway::Settings;
/// use toolgate_core::{Api, Time, http::Headers};
///
/// let settings = Settings::from_pairs(&[("UPSTREAM_URL", "http://127.0.0.1:8080/v1")])?;
/// let request = r#"{"model": "m", "messages": [{"role": "user", "content": "List the files."}],
///     "tools": [{"name": "Bash", "input_schema": {"type": "object"}}]}"#;
/// let (now, seed, none) = (Time::default(), 7, Headers::default());
/// let mut exchange = Exchange::new(Api::Messages, &none, request.into(), &settings, seed, now);
///
/// // The model writes its call as text, and with a trailing comma.
/// let text = r#"<tool_call>{"name": "Bash", "arguments": {"command": "ls",}}</tool_call>"#;
/// let frame = serde_json::json!({"choices": [{"delta": {"content": text}, "finish_reason": "stop"}]});
///
/// let mut reply = Vec::new();
/// while let Some(action) = exchange.poll_action() {
///     match action {
///         Action::Send(request) => {
///             assert_eq!(request.url, "http://127.0.0.1:8080/v1/chat/completions");
///             exchange.handle_upstream_head(200, &none, now);
///             exchange.handle_upstream_bytes(format!("data: {frame}\n\n").as_bytes(), now);
///             exchange.handle_upstream_end(now);
///         }
///         Action::Write(bytes) => {
///             reply.extend(bytes);
///             exchange.handle_written(now);
///         }
///         Action::Done => break,
///         _ => {}
///     }
/// }
/// let reply: serde_json::Value = serde_json::from_slice(&reply).unwrap();
/// assert_eq!(reply["content"][0]["input"]["command"], "ls");
/// # Ok::<(), toolgate_core::Error>(())
/// ```
#[derive(Debug)]
pub struct Exchange(TurnRunner<Responder>);

impl Exchange {
    /// Starts a turn. A bad request is answered like any other, with an error in the client's format.
    ///
    /// Ids are drawn from `seed`, so give each turn a fresh random one.
    pub fn new(
        api: Api,
        headers: &Headers,
        body: Vec<u8>,
        settings: &Settings,
        seed: u64,
        now: Time,
    ) -> Self {
        let mut runner = TurnRunner::new(api, headers, body, Arc::new(settings.clone()), seed, now);
        if let Err(error) = &runner.turn {
            runner.out.refuse(api, error, &[]);
        }
        runner.advance(None, now);
        Self(runner)
    }

    upstream_handlers!(0.advance);

    /// The client has taken the last [`Action::Write`].
    pub fn handle_written(&mut self, now: Time) {
        self.0.out.handle_written(now);
        self.0.advance(None, now);
    }

    /// The client hung up. It is harmless after the last write.
    pub fn handle_client_gone(&mut self, now: Time) {
        self.0.out.handle_client_gone();
        self.0.advance(None, now);
    }

    /// [`Wait::deadline`] has come.
    pub fn handle_timeout(&mut self, now: Time) {
        self.0.advance(None, now);
    }

    /// The next thing to do.
    pub fn poll_action(&mut self) -> Option<Action> {
        self.0.out.poll()
    }

    /// What to wait for once there is no action.
    pub fn poll_wait(&self) -> Wait {
        self.0.wait()
    }

    /// The next line of the turn's timeline, for a host that keeps a ledger. Others may ignore them.
    pub fn poll_entry(&mut self) -> Option<Entry> {
        self.0.report.timeline.entries.pop_front()
    }

    /// The turn's current state.
    pub fn state(&self) -> RunState {
        self.0
            .turn
            .as_ref()
            .map_or(RunState::Failed, |turn| RunState::of(turn.result.as_ref()))
    }

    /// Why the turn failed, if it has.
    pub fn failure(&self) -> Option<&Error> {
        self.0
            .turn
            .as_ref()
            .map_or_else(Some, |turn| turn.result.as_ref()?.as_ref().err())
    }
}
