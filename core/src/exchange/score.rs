//! How a model did in a turn, and how the turn ended.

use super::ladder::Rung;
use super::timeline::RunState;
use toolgate_parser::internal::named_enum;

named_enum! {
    /// What a scorecard counts. Each delivered call has one of the first five, unless it was handed over.
    pub(crate) enum Mark {
        /// A call that needed nothing.
        FirstTime = "first_time",
        /// A call that needed only a repair.
        Repaired = "repaired",
        /// A call that came after the rung of this name, as did the next two.
        Correct = "correct",
        /// See above.
        Constrain = "constrain",
        /// See above.
        ByPrompt = "by_prompt",
        /// A turn that the model was asked for.
        Turns = "turns",
        /// One that went on to a stronger model.
        Escalated = "escalated",
        /// One whose client got what the model wrote, since no retry mended it.
        HandedOver = "handed_over",
        /// One that ended in an error at this model, even if another then answered.
        Failed = "failed",
    }
}

impl Mark {
    /// For a call from a round that `rung` brought about. An escalation is the other model's first try.
    pub(super) fn of_call(rung: Option<Rung>, is_repaired: bool) -> Self {
        match rung {
            Some(Rung::Correct) => Self::Correct,
            Some(Rung::Constrain) => Self::Constrain,
            Some(Rung::ByPrompt) => Self::ByPrompt,
            _ if is_repaired => Self::Repaired,
            _ => Self::FirstTime,
        }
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
