//! One turn: a client's request in, the rounds it takes upstream, and the reply out.
//!
//! ```text
//!            ┌──────── retry with a hint, resend, or resume a pause ────────┐
//!            ▼                                                              │
//! request ─► round: [open a chat] ─► ask ─► stream through the Parser ─► decide ─► reply ─► Done
//!                         └───────────┴──────────┴── error, timeout ──────────────► error ─► Done
//! ```
//!
//! An [`Exchange`] is one turn on its own. A [`Gateway`](crate::gateway::Gateway) runs the same
//! turn behind routes, keys and limits.

mod action;
mod decision;
mod delivery;
mod fetch;
mod holdback;
pub(crate) mod limits;
mod missed;
mod narration;
mod outbox;
mod plan;
mod recording;
mod report;
mod round;
mod timeline;
mod turn;

use std::sync::Arc;

pub(crate) use action::Upstream;
pub use action::{Action, Level, Wait};
pub(crate) use fetch::Fetch;
pub(crate) use missed::{Notebook, told};
pub(crate) use outbox::Outbox;
pub(crate) use plan::Plan;
pub(crate) use recording::Recorder;
pub use recording::{Replay, ReplayedRound, replay};
pub(crate) use report::Tally;
pub use timeline::{Entry, EntryKind, RunState};
pub(crate) use timeline::{excerpt, run_id};
pub(crate) use turn::Turn;

use crate::client::request::decode;
use crate::gateway::Settings;
use crate::http::Headers;
use crate::ids::Ids;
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
pub struct Exchange {
    /// The error, if the request was refused before any round.
    turn: Result<Turn, Error>,
    out: Outbox,
}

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
        let mut out = Outbox::new(Arc::new(settings.clone()), now);
        let turn = Self::start(api, headers, body, seed, &out, now);
        if let Err(error) = &turn {
            out.refuse(api, error, None);
        }
        let mut exchange = Self { turn, out };
        exchange.advance(None, now);
        exchange
    }

    /// The upstream's status and header fields have come.
    pub fn handle_upstream_head(&mut self, status: u16, headers: &Headers, now: Time) {
        self.advance(Some(Upstream::Head(status, headers)), now);
    }

    /// A piece of the upstream's body has come, cut anywhere.
    pub fn handle_upstream_bytes(&mut self, bytes: &[u8], now: Time) {
        self.advance(Some(Upstream::Bytes(bytes)), now);
    }

    /// The upstream's body ended cleanly.
    pub fn handle_upstream_end(&mut self, now: Time) {
        self.advance(Some(Upstream::End), now);
    }

    /// The upstream could not be reached, or its connection broke. `cause` is shown to the client.
    pub fn handle_upstream_failure(&mut self, cause: &str, now: Time) {
        self.advance(Some(Upstream::Failure(cause)), now);
    }

    /// The client has taken the last [`Action::Write`].
    pub fn handle_written(&mut self, now: Time) {
        self.out.handle_written(now);
        self.advance(None, now);
    }

    /// The client hung up. It is harmless after the last write.
    pub fn handle_client_gone(&mut self, now: Time) {
        self.out.handle_client_gone();
        self.advance(None, now);
    }

    /// [`Wait::deadline`] has come.
    pub fn handle_timeout(&mut self, now: Time) {
        self.advance(None, now);
    }

    /// The next thing to do.
    pub fn poll_action(&mut self) -> Option<Action> {
        self.out.poll()
    }

    /// What to wait for once there is no action.
    pub fn poll_wait(&self) -> Wait {
        self.out.wait().or_until(self.turn.as_ref().ok().and_then(|turn| turn.deadline(&self.out)))
    }

    /// The next line of the turn's timeline, for a host that keeps a ledger. Others may ignore them.
    pub fn poll_entry(&mut self) -> Option<Entry> {
        self.turn.as_mut().ok()?.poll_entry()
    }

    /// How far the turn is.
    pub fn state(&self) -> RunState {
        self.turn.as_ref().map_or(RunState::Failed, Turn::state)
    }

    /// Why the turn failed, if it has.
    pub fn failure(&self) -> Option<&Error> {
        self.turn.as_ref().map_or_else(Some, Turn::failure)
    }

    pub(crate) fn missed_calls_note(&self) -> Option<Arc<str>> {
        Some(self.turn.as_ref().ok()?.missed_calls_note()?.1)
    }

    fn start(
        api: Api,
        headers: &Headers,
        body: Vec<u8>,
        seed: u64,
        out: &Outbox,
        now: Time,
    ) -> Result<Turn, Error> {
        let settings = out.settings();
        limits::check_body(body.len(), settings)?;
        let recorder = Recorder::if_wanted(api, &body, settings);
        let conversation = decode(api, headers, body, settings.max_depth)?;
        let (id, _) = settings.model_map.resolve(&conversation.model, &[], settings.dialect);
        let plan = Plan::new(conversation, settings.model(id, &[]), settings.clone())?;
        let mut ids = Ids::new(seed);
        Ok(Turn::new(plan, run_id(headers, &mut ids, settings), recorder, ids.draw(), now))
    }

    fn advance(&mut self, input: Option<Upstream<'_>>, now: Time) {
        let input = input.filter(|input| self.out.admit(input));
        self.out.check_timers(now);
        if let Ok(turn) = &mut self.turn {
            turn.advance(input, &mut self.out, now);
            if let Err(error) = limits::check_held(turn.held_bytes(), self.out.settings()) {
                turn.abort(error, &mut self.out, now);
            }
        }
        self.out.flush(self.state() != RunState::Running, now);
    }
}
