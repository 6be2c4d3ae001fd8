//! The events that a turn emits. The timeline, the log, the metrics, the scorecard and the ledgers
//! are all computed from them, in `report`.

use std::collections::VecDeque;
use std::sync::Arc;

use super::policy::{Reason, Rung};
use super::route::Why;
use crate::{Api, Call, Cut, Error, ErrorKind, Rejection, Stop, Time, Usage};

/// One thing that happened in a turn. Its texts are untrusted, and may hold keys.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's comment covers its fields")]
pub enum TurnEvent {
    /// The turn's first event.
    Started { api: Api, run: String },
    /// The request brings this result of a call. `text` is its start.
    ResultReceived {
        tool: String,
        failed: bool,
        text: String,
    },
    /// The request's history needed these repairs.
    HistoryRepaired(Vec<&'static str>),
    /// This note tells the model that its latest calls repeat to the same result.
    RepeatsPointedOut(String),
    /// This note tells the model which calls of the last turn did not run.
    MissedCallsPointedOut(String),
    /// Something else was changed about the request.
    RequestChanged(String),
    /// This round's request differs from the client's by these rewrites, and lacks the members that follow a minus.
    RequestRewritten(String),
    /// The turn asks this target from now on. `target` is `upstream/model`.
    TargetChosen {
        upstream: Arc<str>,
        model: String,
        target: String,
        why: Why,
    },
    /// A request goes to the target. `rung` is the way in which it tries to get a usable call.
    RoundStarted { rung: Option<Rung> },
    /// The target's model has produced its first output, shown or not.
    ModelResponded,
    /// The client has been given its first output.
    OutputBegan,
    /// The model's latest words, or a line that names its calls.
    Narration(String),
    /// The model is writing this call, which may yet be refused. It comes when the call begins, then at
    /// most twice a second. `None` says that the call has ended.
    CallProgress(Option<CallProgress>),
    /// A call went to the client.
    CallDelivered(Call),
    /// The upstream's stop reason did not announce its native calls, so the client gets the one that does.
    StopCorrected,
    /// The gate refused a call.
    CallRejected(Rejection),
    /// A call passed the gate, and waits for a retry because it does not fit its schema.
    CallHeldBack { call: Call, problem: String },
    /// The check of a call to this tool ran out of its budget, so the call counts as valid.
    CheckCutShort(String),
    /// These calls do not run though they may be valid. `has_more` says that there may be others.
    CallsLeftOut { calls: Vec<LeftOut>, has_more: bool },
    /// The upstream runs this tool itself.
    ServerToolCalled(String),
    /// The round was ended early. `dropped` is the start of what was left out. `repeated` is the end
    /// of a text that was looping, and was passed on as far as that. `max_calls` is the round's cap.
    RoundCut {
        cut: Cut,
        dropped: String,
        repeated: String,
        max_calls: usize,
    },
    /// A round cost these tokens.
    TokensSpent(Usage),
    /// The upstream paused its own tool loop, and is asked to go on.
    Paused,
    /// The reply had a problem, so this model or a stronger one is asked again.
    AskedAgain {
        reason: Reason,
        detail: String,
        hints: Hints,
    },
    /// The server refused the request, which is sent again in another form.
    QuirkTried { quirk: &'static str, cause: String },
    /// The server took the changed request, so later turns use these quirks at once.
    QuirksLearnt(String),
    /// The connection was lost before any output, and the same request is sent again.
    Resent { cause: String },
    /// The upstream is out of order.
    UpstreamFailed(ErrorKind),
    /// The target failed, and the route's next one is asked.
    FellBack { why: Why, cause: String },
    /// The reply so far had not been sent, and the next target starts it again.
    ReplyDiscarded,
    /// No retry and no other model is left for this problem.
    GaveUp { reason: Reason, detail: String },
    /// The client gets what the model wrote, though it is known to be faulty.
    HandedOver(HandOver),
    /// The turn's last event.
    Ended {
        result: Result<Stop, Error>,
        client: ClientPresence,
    },
}

impl TurnEvent {
    /// If the event starts another round because this one failed, the name of the reason.
    pub fn retry_reason(&self) -> Option<&'static str> {
        match self {
            Self::AskedAgain { reason, .. } => Some(reason.as_str()),
            Self::QuirkTried { .. } => Some("quirk"),
            Self::Resent { .. } => Some("connection_lost"),
            Self::FellBack { why, .. } => Some(why.as_str()),
            _ => None,
        }
    }
}

/// How far the model has come with a call.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct CallProgress {
    /// The name of one of the request's tools.
    pub tool: String,
    /// How much the model has written for the call.
    pub bytes: usize,
}

/// A call that was left out.
#[derive(Clone, Debug)]
pub struct LeftOut {
    /// Empty if the round was cut before the name.
    pub name: String,
    /// They may be incomplete.
    pub arguments: String,
    /// The name of the reason.
    pub reason: &'static str,
}

impl LeftOut {
    pub(super) fn of(call: &Call, reason: &'static str) -> Self {
        Self {
            name: call.name.clone(),
            arguments: call.arguments.clone(),
            reason,
        }
    }
}

/// What a retry tells the model.
#[derive(Clone, Debug, Default)]
pub struct Hints {
    /// The result that each failed call is given, by the name that the call gave.
    pub of_calls: Vec<(String, String)>,
    /// What is said of the reply as a whole.
    pub general: String,
}

/// What a client is handed.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "each variant's comment covers its fields")]
pub enum HandOver {
    /// The calls with these names, as written.
    Calls(Vec<String>),
    /// A call that does not fit its schema, as written.
    Mismatch { name: String, problem: String },
    /// Text, because no call can go out.
    Text,
}

/// Whether the client was still there when the turn ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClientPresence {
    /// The client was still connected.
    Present,
    /// The client had closed its connection.
    HungUp,
    /// The gateway had closed the connection.
    Disconnected,
}

/// The events that wait to be reported, each with its time.
#[derive(Debug)]
pub(crate) struct EventQueue {
    /// The time of the input that is being handled.
    pub(super) now: Time,
    queue: VecDeque<(Time, TurnEvent)>,
}

impl EventQueue {
    pub(super) fn new(now: Time) -> Self {
        Self {
            now,
            queue: VecDeque::new(),
        }
    }

    pub(crate) fn push(&mut self, event: TurnEvent) {
        self.queue.push_back((self.now, event));
    }

    pub(crate) fn pop(&mut self) -> Option<(Time, TurnEvent)> {
        self.queue.pop_front()
    }
}
