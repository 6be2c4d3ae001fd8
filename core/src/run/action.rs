//! The types of a [`Run`](super::Run)'s API: its options, the actions that it asks of its host, and
//! its outcome.

use crate::exchange::{Entry, Level};
use crate::http::{Headers, Request};
use crate::{Error, Stop};

/// Settings of one [`Run`](super::Run). Start from `default()` and change fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RunOptions {
    /// The most rounds, that is requests to the model, retries and resumed pauses included. Default: 50.
    pub max_rounds: usize,
    /// Header fields as a client would send them, such as `anthropic-beta`, or `x-session-id` to name the run.
    pub headers: Headers,
}

impl Default for RunOptions {
    fn default() -> Self {
        Self {
            max_rounds: 50,
            headers: Headers::default(),
        }
    }
}

/// One thing for the host to do. A host may skip those that it does not know.
#[derive(Debug)]
#[non_exhaustive]
pub enum Action {
    /// Send this upstream, in place of any earlier request. Follow no redirect.
    Send(Request),
    /// Drop the upstream request and close its connection.
    CloseUpstream,
    /// Run this call and answer with [`handle_result`](super::Run::handle_result). The calls of one
    /// reply come together, and may be answered in any order.
    Dispatch(Dispatch),
    /// A line for the run's ledger.
    Entry(Entry),
    /// Log one line. It holds no key and no control character.
    Log(Level, String),
    /// Save a turn's recording as a new file in [`Settings::record_dir`](crate::gateway::Settings).
    #[non_exhaustive]
    Record {
        /// A file name that is unique and safe on every platform.
        name: String,
        /// The file's contents.
        bytes: Vec<u8>,
    },
    /// Nothing follows. Store [`history`](super::Run::history), whatever the outcome.
    Done(Outcome),
}

/// A call that has passed the gate.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Dispatch {
    /// Names the call when it is answered.
    pub id: String,
    /// The tool's name, exactly as declared.
    pub name: String,
    /// A JSON object.
    pub arguments: String,
}

/// How a run ended.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// The model stopped with no call.
    #[non_exhaustive]
    Answered {
        /// The prose of its last reply. Empty after a refusal, whose partial output is not kept.
        text: String,
        /// Why it stopped.
        stop: Stop,
    },
    /// [`RunOptions::max_rounds`] was reached. A new run on the same history goes on from there.
    RoundLimit,
    /// The host called [`cancel`](super::Run::cancel).
    Cancelled,
    /// A turn failed. Nothing of it is in the history.
    Failed(Error),
}
