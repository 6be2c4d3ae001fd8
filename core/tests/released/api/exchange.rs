use std::fmt::Debug;

use toolgate_core::exchange::{
    Action, Entry, EntryKind, Exchange, Level, Replay, ReplayedRound, RunState, Wait, replay,
};
use toolgate_core::gateway::{Settings, StoreRequest};
use toolgate_core::http::{Headers, Request};
use toolgate_core::{Api, Dialect, Error, Event, Time, Tools};

use super::Plain;

implements!(Action: Plain + Debug);
variants!(Action {
    Send(Request), CloseUpstream, Store(StoreRequest), Write(Vec<u8>), EndResponse, Disconnect,
    Log(Level, String), Done,
});
const _: fn(String, Vec<u8>) -> Action = |name, bytes| Action::Record { name, bytes };
const _: fn(u16, Headers) -> Action = |status, headers| Action::Respond { status, headers };

named!(Level { Error = "error", Warn = "warn", Info = "info" });

implements!(Wait: Plain + Copy + Debug + Default + Eq);
fields!(Wait { request: bool, upstream: bool, deadline: Option<Time> });

implements!(Replay: Plain + Debug);
fields!(Replay { dialect: Dialect, rounds: Vec<ReplayedRound> });

implements!(ReplayedRound: Plain + Debug);
fields!(ReplayedRound { events: Vec<Event<'static>> });

const _: fn(&[u8], Option<Tools>, Option<Dialect>) -> Result<Replay, Error> = replay;

implements!(Entry: Plain + Clone + Debug + Eq);
fields!(Entry {
    at: Time,
    kind: EntryKind,
    text: String
});

named!(EntryKind {
    Round = "round", Narration = "narration", Call = "call", Result = "result", Repair = "repair",
    Retry = "retry", Cut = "cut", Pause = "pause", Error = "error",
});

named!(RunState {
    Running = "running", WaitingForTools = "waiting_for_tools", Done = "done", Failed = "failed",
});

implements!(Exchange: Send + Sync + Unpin + Debug);
const _: fn(Api, &Headers, Vec<u8>, &Settings, u64, Time) -> Exchange = Exchange::new;
const _: fn(&mut Exchange, u16, &Headers, Time) = Exchange::handle_upstream_head;
const _: fn(&mut Exchange, &[u8], Time) = Exchange::handle_upstream_bytes;
const _: fn(&mut Exchange, Time) = Exchange::handle_upstream_end;
const _: fn(&mut Exchange, &str, Time) = Exchange::handle_upstream_failure;
const _: fn(&mut Exchange, Time) = Exchange::handle_written;
const _: fn(&mut Exchange, Time) = Exchange::handle_client_gone;
const _: fn(&mut Exchange, Time) = Exchange::handle_timeout;
const _: fn(&mut Exchange) -> Option<Action> = Exchange::poll_action;
const _: fn(&Exchange) -> Wait = Exchange::poll_wait;
const _: fn(&mut Exchange) -> Option<Entry> = Exchange::poll_entry;
const _: fn(&Exchange) -> RunState = Exchange::state;
const _: fn(&Exchange) -> Option<&Error> = Exchange::failure;
