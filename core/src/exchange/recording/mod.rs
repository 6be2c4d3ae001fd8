//! Recordings.
use crate::{Dialect, Error, Event, Tools};

#[derive(Debug)]
#[non_exhaustive]
pub struct Replay {
    pub dialect: Dialect,
    pub rounds: Vec<ReplayedRound>,
}

#[derive(Debug)]
#[non_exhaustive]
pub struct ReplayedRound {
    pub events: Vec<Event<'static>>,
}

/// `file` is a recording or bare SSE. `tools` and `dialect` override the recording's; bare SSE's dialect is detected.
pub fn replay(file: &[u8], tools: Option<Tools>, dialect: Option<Dialect>) -> Result<Replay, Error> {
    unimplemented!()
}
