//! The part of a turn's state that belongs to one model at one upstream.

use super::learning::Learner;
use super::plan::TurnPlan;
use super::policy::Budget;
use crate::conversation::Changes;

#[derive(Debug)]
pub(super) struct TargetState {
    /// What the next round asks.
    pub(super) plan: TurnPlan,
    pub(super) budget: Budget,
    pub(super) learner: Learner,
    /// The tool that the last round's failed call was meant for, if that is clear.
    pub(super) meant_tool: Option<String>,
    /// The model has produced output in this turn.
    pub(super) has_responded: bool,
    /// The last difference from the client's request that was reported. A retry with the same one does not repeat it.
    pub(super) reported_changes: Changes,
}

impl TargetState {
    pub(super) fn new(plan: TurnPlan, max_attempts: usize) -> Self {
        Self {
            plan,
            budget: Budget::new(max_attempts),
            learner: Learner::default(),
            meant_tool: None,
            has_responded: false,
            reported_changes: Changes::default(),
        }
    }

    /// The tool whose schema a constrained round would enforce.
    pub(super) fn tool_to_constrain(&self) -> Option<String> {
        self.meant_tool
            .clone()
            .or_else(|| self.plan.demanded_tool())
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.plan.held_bytes + self.plan.earlier.sequel.held_bytes
    }
}
