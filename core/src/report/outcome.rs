//! How a turn or a run stands.

use toolgate_parser::named_enum;

named_enum! {
    /// How far a run or a turn is.
    pub enum RunState {
        /// The model is being asked.
        Running = "running",
        /// The reply held calls, and their results have not come.
        WaitingForTools = "waiting_for_tools",
        /// The reply was an answer.
        Done = "done",
        /// The client got an error, or left.
        Failed = "failed",
    }
}

named_enum! {
    /// How a turn or a run stands, more exactly than its [`RunState`].
    pub(crate) enum Outcome {
        /// The model is being asked.
        Running = "running",
        /// The reply held calls.
        WaitingForTools = "waiting_for_tools",
        /// The reply was an answer.
        Done = "done",
        /// As `Done`, in a run with an earlier turn that failed or was given up.
        DoneWithFailures = "done_with_failures",
        /// The attempts were spent, and the client got what the model wrote.
        GaveUp = "gave_up",
        /// The client hung up.
        Cancelled = "cancelled",
        /// The client got an error.
        Failed = "failed",
    }
}

impl Outcome {
    pub(crate) fn is_failure(self) -> bool {
        matches!(self, Self::GaveUp | Self::Failed)
    }
}

impl From<RunState> for Outcome {
    fn from(state: RunState) -> Self {
        match state {
            RunState::Running => Self::Running,
            RunState::WaitingForTools => Self::WaitingForTools,
            RunState::Done => Self::Done,
            RunState::Failed => Self::Failed,
        }
    }
}

impl RunState {
    /// The state of a turn with this result, which is `None` while it runs.
    pub(crate) fn of(result: Option<&Result<crate::Stop, crate::Error>>) -> Self {
        match result {
            None => Self::Running,
            Some(Ok(crate::Stop::ToolUse)) => Self::WaitingForTools,
            Some(Ok(_)) => Self::Done,
            Some(Err(_)) => Self::Failed,
        }
    }
}
