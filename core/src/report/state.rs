//! The state of a turn or a run.

use toolgate_parser::named_enum;

use crate::{Error, Stop};

named_enum! {
    /// The state of a turn or a run.
    #[derive(Default)]
    pub enum RunState {
        /// The model is being asked.
        #[default]
        Running = "running",
        /// The reply held calls, and their results have not come.
        WaitingForTools = "waiting_for_tools",
        /// The reply was an answer.
        Done = "done",
        /// As `Done`, in a run with an earlier turn that failed or was given up.
        DoneWithFailures = "done_with_failures",
        /// The attempts were spent, and the client got the text that the model wrote.
        GaveUp = "gave_up",
        /// The attempts were spent, and the client got the calls that the model wrote.
        GaveUpWithCalls = "gave_up_with_calls",
        /// The client hung up.
        Cancelled = "cancelled",
        /// The client got an error.
        Failed = "failed",
    }
}

impl RunState {
    /// The simplified state of a turn with this result, which is `None` while it runs.
    pub(crate) fn of(result: Option<&Result<Stop, Error>>) -> Self {
        match result {
            None => Self::Running,
            Some(Ok(Stop::ToolUse)) => Self::WaitingForTools,
            Some(Ok(_)) => Self::Done,
            Some(Err(_)) => Self::Failed,
        }
    }

    /// The state that was stored as the members `state` and `outcome`.
    pub(crate) fn from_names(state: &str, outcome: &str) -> Self {
        let states = Self::ALL.iter().copied();
        let mut alike = states.filter(|it| it.simplified().as_str() == state);
        // Older records have no outcome.
        let plain = alike.clone().next().map(Self::simplified);
        let exact = alike.find(|it| it.outcome() == outcome);
        exact.or(plain).unwrap_or(Self::Failed)
    }

    /// One of `Running`, `WaitingForTools`, `Done` and `Failed`. The HTTP API calls it `state`.
    pub(crate) fn simplified(self) -> Self {
        match self {
            Self::Running => Self::Running,
            Self::WaitingForTools | Self::GaveUpWithCalls => Self::WaitingForTools,
            Self::Done | Self::DoneWithFailures | Self::GaveUp => Self::Done,
            Self::Cancelled | Self::Failed => Self::Failed,
        }
    }

    /// What the HTTP API calls `outcome`.
    pub(crate) fn outcome(self) -> &'static str {
        match self {
            Self::GaveUpWithCalls => Self::GaveUp.as_str(),
            _ => self.as_str(),
        }
    }

    pub(crate) fn is_failure(self) -> bool {
        matches!(self, Self::GaveUp | Self::GaveUpWithCalls | Self::Failed)
    }
}
