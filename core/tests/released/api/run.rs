use std::fmt::Debug;

use toolgate_core::exchange::{Entry, Level, RunState, Wait};
use toolgate_core::gateway::Settings;
use toolgate_core::http::{Headers, Request};
use toolgate_core::run::{Action, Dispatch, History, Outcome, Run, RunOptions};
use toolgate_core::{Error, Stop, Time, Usage};

use super::Plain;

implements!(Action: Plain + Debug);
variants!(Action {
    Send(Request), CloseUpstream, Dispatch(Dispatch), Entry(Entry), Log(Level, String), Done(Outcome),
});
const _: fn(Action) -> Option<(String, Vec<u8>)> = |value| match value {
    Action::Record { name, bytes, .. } => Some((name, bytes)),
    _ => None,
};

implements!(Dispatch: Plain + Clone + Debug + Eq);
fields!(Dispatch {
    id: String,
    name: String,
    arguments: String
});

implements!(Outcome: Plain + Clone + Debug + Eq);
variants!(Outcome { RoundLimit, Cancelled, Failed(Error) });
const _: fn(Outcome) -> Option<(String, Stop)> = |value| match value {
    Outcome::Answered { text, stop, .. } => Some((text, stop)),
    _ => None,
};

implements!(RunOptions: Plain + Clone + Debug + Default);
fields!(RunOptions {
    max_rounds: usize,
    headers: Headers
});

implements!(History: Plain + Clone + Debug + Default);
const _: fn(&str) -> Result<History, Error> = History::from_json;
const _: fn(&History) -> String = History::to_json;
const _: fn(&mut History, &str) = History::push_user;

implements!(Run: Send + Sync + Unpin + Debug);
const _: fn(&str, History, &Settings, RunOptions, u64, Time) -> Result<Run, Error> = Run::new;
const _: fn(&mut Run, u16, &Headers, Time) = Run::handle_upstream_head;
const _: fn(&mut Run, &[u8], Time) = Run::handle_upstream_bytes;
const _: fn(&mut Run, Time) = Run::handle_upstream_end;
const _: fn(&mut Run, &str, Time) = Run::handle_upstream_failure;
const _: fn(&mut Run, Time) = Run::handle_timeout;
const _: fn(&mut Run, &str, Result<&str, &str>, Time) -> Result<(), Error> = Run::handle_result;
const _: fn(&mut Run, Time) = Run::cancel;
const _: fn(&mut Run) -> Option<Action> = Run::poll_action;
const _: fn(&Run) -> Wait = Run::poll_wait;
const _: fn(&Run) -> History = Run::history;
const _: fn(&Run) -> RunState = Run::state;
const _: fn(&Run) -> Usage = Run::usage;
