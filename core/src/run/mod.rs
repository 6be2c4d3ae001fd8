//! An agent loop for a host that runs tools itself.
//!
//! ```text
//!              ┌───────────── every call has its result ─────────────┐
//!              ▼                                                     │
//! History ─► asking: one turn, with its retries and its pauses ─► dispatching
//!              │
//!              └─ an answer, a failure, the round limit ─► Done, and a History to store
//! ```
//!
//! Each turn is an `exchange::TurnRunner`. This module may use every other but `gateway` and
//! `agents`.

mod action;
mod history;
mod request;
mod transcript;

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;

pub use action::{Action, Dispatch, Outcome, RunOptions};
pub use history::History;
use request::RequestMembers;
use transcript::Transcript;

use crate::base::ids::Ids;
use crate::config::Settings;
use crate::conversation::{
    ContentBlock, EscapedText, Message, MessageContent, Role, ToolResult, add_notes,
};
use crate::exchange::{self, Entry, EntryKind, RunState, TurnRunner, Wait};
use crate::http::Headers;
use crate::io::{UpstreamInput, upstream_handlers};
use crate::report::note_line;
use crate::turn::{Turn, add_usage, run_id};
use crate::{Api, Error, ErrorKind, Stop, Time, Usage};

/// Asks the model, has the host run its calls, and asks again until there is an answer.
///
/// It is driven like an [`Exchange`](exchange::Exchange): after [`new`](Self::new) and after each `handle_*`
/// call, drain [`poll_action`](Self::poll_action), then wait for what [`poll_wait`](Self::poll_wait) names and
/// for the calls that are running.
///
/// ```
/// use toolgate_core::gateway::Settings;
/// use toolgate_core::run::{Action, History, Outcome, Run, RunOptions};
/// use toolgate_core::{Time, http::Headers};
///
/// let settings = Settings::from_pairs(&[("UPSTREAM_URL", "http://127.0.0.1:8080/v1")])?;
/// let request = r#"{"model": "m", "tools": [{"name": "clock", "input_schema": {"type": "object"}}]}"#;
/// let mut history = History::default();
/// history.push_user("What time is it?");
/// let (seed, now) = (7, Time::default());
/// let mut run = Run::new(request, history, &settings, RunOptions::default(), seed, now)?;
///
/// let mut replies = [r#"<tool_call>{"name": "clock", "arguments": {}}</tool_call>"#, "It is noon."].iter();
/// while let Some(action) = run.poll_action() {
///     match action {
///         Action::Send(_) => {
///             let choice = serde_json::json!({"delta": {"content": replies.next()}, "finish_reason": "stop"});
///             run.handle_upstream_head(200, &Headers::default(), now);
///             run.handle_upstream_bytes(format!("data: {{\"choices\": [{choice}]}}\n\n").as_bytes(), now);
///             run.handle_upstream_end(now);
///         }
///         Action::Dispatch(call) => run.handle_result(&call.id, Ok("12:00"), now)?,
///         Action::Done(outcome) => {
///             assert!(matches!(outcome, Outcome::Answered { text, .. } if text == "It is noon."));
///         }
///         _ => {}
///     }
/// }
/// assert!(run.history().to_json().contains("12:00"));
/// # Ok::<(), toolgate_core::Error>(())
/// ```
#[derive(Debug)]
pub struct Run {
    template: RequestMembers,
    /// The conversation up to the last step whose calls all have results.
    history: History,
    phase: RunPhase,
    actions: VecDeque<Action>,
    settings: Arc<Settings>,
    options: RunOptions,
    rounds: usize,
    usage: Usage,
    ids: Ids,
    /// The time of the latest input.
    now: Time,
}

#[derive(Debug)]
enum RunPhase {
    Asking(Box<TurnRunner<Transcript>>),
    Dispatching {
        said: Message,
        results: Vec<ToolResult>,
        note: Option<Arc<str>>,
    },
    Over(RunState),
}

impl Run {
    /// Starts a run. `request` is an Anthropic Messages request without its `messages`, whatever the
    /// upstream speaks: `model`, and any of `system`, `tools`, `max_tokens` and the rest. A `tool_choice`
    /// that demands a call holds for the first turn only.
    ///
    /// Ids are drawn from `seed`, so give each run a fresh random one.
    ///
    /// # Errors
    /// When `request` is not such an object. A fault in one of its members ends the run as
    /// [`Outcome::Failed`] before anything is sent.
    pub fn new(
        request: &str,
        mut history: History,
        settings: &Settings,
        mut options: RunOptions,
        seed: u64,
        now: Time,
    ) -> Result<Self, Error> {
        let mut ids = Ids::new(seed);
        // All turns of the run share one session id, which their log lines show.
        options
            .headers
            .push("x-session-id", run_id(&options.headers, &mut ids, settings));
        let repairs: Vec<&str> = mem::take(&mut history.repairs)
            .into_iter()
            .map(|it| it.as_str())
            .collect();
        let mut run = Self {
            template: RequestMembers::parse(request)?,
            phase: RunPhase::Over(RunState::Failed),
            actions: VecDeque::new(),
            settings: Arc::new(settings.clone()),
            rounds: 0,
            usage: Usage::default(),
            history,
            options,
            ids,
            now,
        };
        if !repairs.is_empty() {
            run.note(EntryKind::Repair, format!("history: {}", repairs.join(",")));
        }
        run.ask();
        Ok(run)
    }

    upstream_handlers!(advance);

    /// [`Wait::deadline`] has come.
    pub fn handle_timeout(&mut self, now: Time) {
        self.advance(None, now);
    }

    /// The call `id` has run. The model is shown the text of an `Err` as a failure.
    ///
    /// # Errors
    /// When no call with this id waits for a result. The run is unchanged.
    pub fn handle_result(
        &mut self,
        id: &str,
        result: Result<&str, &str>,
        now: Time,
    ) -> Result<(), Error> {
        let unexpected =
            || Error::invalid_request(format!("no call with the id {id:?} waits for a result"));
        let RunPhase::Dispatching { said, results, .. } = &mut self.phase else {
            return Err(unexpected());
        };
        if said.calls().all(|call| call.id != id)
            || results.iter().any(|result| result.call_id == id)
        {
            return Err(unexpected());
        }
        let (Ok(text) | Err(text)) = result;
        let is_error = if result.is_err() { Some(true) } else { None };
        results.push(ToolResult {
            is_error,
            ..ToolResult::new(id.into(), MessageContent::of(EscapedText::new(text)))
        });
        self.now = now;
        if results.len() == said.calls().count() {
            let (history, note) = self.history_and_note();
            self.history = history;
            if let Some(note) = note {
                self.note(EntryKind::Repair, note_line(&note));
            }
            self.ask();
        }
        Ok(())
    }

    /// Ends the run at once. A call that has no result yet is stored with an error result.
    pub fn cancel(&mut self, now: Time) {
        if !matches!(self.phase, RunPhase::Over(_)) {
            self.now = now;
            self.actions
                .retain(|action| !matches!(action, Action::Dispatch(_)));
            self.history = self.history();
            self.note(EntryKind::Error, "the run was cancelled".into());
            self.end(Outcome::Cancelled);
        }
    }

    /// The next thing to do.
    pub fn poll_action(&mut self) -> Option<Action> {
        while self.actions.is_empty() {
            self.step()?;
        }
        self.actions.pop_front()
    }

    /// What to wait for once there is no action. While calls run, it names nothing.
    pub fn poll_wait(&self) -> Wait {
        match &self.phase {
            RunPhase::Asking(asking) => asking.wait(),
            _ => Wait::default(),
        }
    }

    /// The conversation so far, valid to store at any moment. A turn that is under way is not in it,
    /// and a call that is still running has an error result, so that a crash cannot make it run twice.
    pub fn history(&self) -> History {
        self.history_and_note().0
    }

    /// How far the run is.
    pub fn state(&self) -> RunState {
        match self.phase {
            RunPhase::Asking(_) => RunState::Running,
            RunPhase::Dispatching { .. } => RunState::WaitingForTools,
            RunPhase::Over(state) => state,
        }
    }

    /// The tokens of every turn that is over, failed ones included.
    pub fn usage(&self) -> Usage {
        self.usage
    }

    /// The blocks of the reply whose calls are running, or of the answer once the run is over.
    pub(crate) fn last_reply(&self) -> &[ContentBlock] {
        match (&self.phase, self.history.messages.last()) {
            (RunPhase::Dispatching { said, .. }, _) => &said.content.blocks,
            (_, Some(last)) if last.role == Role::Assistant => &last.content.blocks,
            _ => &[],
        }
    }

    /// The history with the current step, and any note about calls that did not run which that step
    /// adds.
    fn history_and_note(&self) -> (History, Option<Arc<str>>) {
        let mut history = self.history.clone();
        let mut added = None;
        if let RunPhase::Dispatching {
            said,
            results,
            note,
        } = &self.phase
        {
            let results = results.iter().cloned().map(ContentBlock::Result).collect();
            history.extend([said.clone(), Message::new(Role::User, results)]);
            added = add_notes(&mut history.messages, |key| {
                let is_latest = said.calls().any(|call| call.memory_key() == key);
                if is_latest { note.clone() } else { None }
            });
        }
        history.repairs.clear();
        (history, added)
    }

    pub(crate) fn advance(&mut self, input: Option<UpstreamInput<'_>>, now: Time) {
        self.now = now;
        if let RunPhase::Asking(asking) = &mut self.phase {
            asking.advance(input, now);
        }
    }

    fn ask(&mut self) {
        let body = self.template.request(&self.history);
        let settings = self.settings.clone();
        let asking = TurnRunner::new(
            Api::Messages,
            &self.options.headers,
            body,
            settings,
            self.ids.draw(),
            self.now,
        );
        self.phase = RunPhase::Asking(Box::new(asking));
        self.advance(None, self.now);
    }

    /// Handles one output of the turn, or returns `None` if it has none. Timeline entries go first,
    /// so that a round beyond the limit is stopped before its request is sent.
    fn step(&mut self) -> Option<()> {
        let RunPhase::Asking(asking) = &mut self.phase else {
            return None;
        };
        if let Some(entry) = asking.report.timeline.entries.pop_front() {
            self.pass_on(entry);
            return Some(());
        }
        match asking.out.poll()? {
            exchange::Action::Send(request) => self.actions.push_back(Action::Send(request)),
            exchange::Action::CloseUpstream => self.actions.push_back(Action::CloseUpstream),
            exchange::Action::Log(level, line) => self.actions.push_back(Action::Log(level, line)),
            exchange::Action::Record { name, bytes } => {
                self.actions.push_back(Action::Record { name, bytes })
            }
            exchange::Action::Done => {
                if let Err(error) = self
                    .leave(RunState::Failed)?
                    .and_then(|turn| self.take(turn))
                {
                    self.end(Outcome::Failed(error));
                }
            }
            _ => {}
        }
        Some(())
    }

    /// Ends the current phase. If that was a turn, adds its tokens to the run's usage and returns
    /// it.
    fn leave(&mut self, state: RunState) -> Option<Result<Turn<Transcript>, Error>> {
        let RunPhase::Asking(asking) = mem::replace(&mut self.phase, RunPhase::Over(state)) else {
            return None;
        };
        if let Ok(turn) = &asking.turn {
            add_usage(&mut self.usage, &turn.tokens_spent());
        }
        Some(asking.turn)
    }

    fn pass_on(&mut self, entry: Entry) {
        self.rounds += usize::from(entry.kind == EntryKind::Round);
        if self.rounds <= self.options.max_rounds {
            return self.actions.push_back(Action::Entry(entry));
        }
        self.note(
            EntryKind::Error,
            format!("stopped at the limit of {} rounds", self.options.max_rounds),
        );
        self.end(Outcome::RoundLimit);
    }

    fn take(&mut self, turn: Turn<Transcript>) -> Result<(), Error> {
        let (_, note) = turn.missed_calls_note();
        let stop = turn.result.clone().unwrap_or(Ok(Stop::EndTurn))?;
        let (said, container_id) = turn.into_recipient().finish()?;
        match stop {
            Stop::ToolUse if said.calls().next().is_some() => {
                self.template.follow(container_id);
                self.actions.extend(said.calls().map(|call| {
                    let arguments = call.arguments.as_str().into();
                    Action::Dispatch(Dispatch {
                        id: call.id.clone(),
                        name: call.name.clone(),
                        arguments,
                    })
                }));
                self.phase = RunPhase::Dispatching {
                    said,
                    results: Vec::new(),
                    note,
                };
            }
            Stop::Pause => {
                let message =
                    "the upstream kept pausing its turn (pause_turn), and never finished it";
                self.note(EntryKind::Error, message.into());
                return Err(Error::new(ErrorKind::Upstream, message));
            }
            Stop::Refusal => self.end(Outcome::Answered {
                text: String::new(),
                stop,
            }),
            _ => {
                // Citations split one sentence into several blocks, so nothing goes between them.
                let text = said.content.texts().map(EscapedText::decode).collect();
                self.history.extend([said]);
                self.end(Outcome::Answered { text, stop });
            }
        }
        Ok(())
    }

    fn note(&mut self, kind: EntryKind, text: String) {
        self.actions.push_back(Action::Entry(Entry {
            at: self.now,
            kind,
            text,
            details: Vec::new(),
            difference: Vec::new(),
        }));
    }

    fn end(&mut self, outcome: Outcome) {
        let answered = matches!(outcome, Outcome::Answered { .. });
        self.leave(if answered {
            RunState::Done
        } else {
            RunState::Failed
        });
        if matches!(outcome, Outcome::RoundLimit | Outcome::Cancelled) {
            self.actions.push_back(Action::CloseUpstream);
        }
        self.actions.push_back(Action::Done(outcome));
    }
}
