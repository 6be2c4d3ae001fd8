//! Counts the rounds that a turn takes at one target, and says whether it may take another.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::detect::Problem;
use super::reasons::{FAULTS, Limit, Reason, Rung, Severity};
use crate::{Error, ErrorKind, RetryReason};

/// The wait before every resend but the first.
const RESEND_DELAY: Duration = Duration::from_millis(250);
/// How often a paused round is resumed. That costs no attempt.
const MAX_RESUMES: usize = 8;

#[derive(Debug)]
pub(in crate::turn) struct Budget {
    max_attempts: usize,
    /// The reason of each retry so far.
    retries: Vec<Reason>,
    resends: usize,
    resumes: usize,
}

/// Which faults of the coming round would get a retry. Recordings store it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::turn) enum RetriesLeft {
    #[default]
    All,
    /// The one retry that some reasons share has been used.
    NotShared,
    None,
}

impl Budget {
    pub(in crate::turn) fn new(max_attempts: usize) -> Self {
        Self {
            max_attempts,
            retries: Vec::new(),
            resends: 0,
            resumes: 0,
        }
    }

    pub(in crate::turn) fn retries_left(&self) -> RetriesLeft {
        let attempts = 1 + self.retries.len() + self.resends;
        if attempts >= self.max_attempts {
            RetriesLeft::None
        } else if self
            .retries
            .iter()
            .any(|reason| reason.rule().limit == Limit::SharedOnce)
        {
            RetriesLeft::NotShared
        } else {
            RetriesLeft::All
        }
    }

    /// Counts a retry for `reason` if its rule allows one, and gives the rung to take.
    pub(super) fn spend_retry(&mut self, reason: Reason) -> Option<Rung> {
        let rule = reason.rule();
        let earlier = self
            .retries
            .iter()
            .filter(|other| **other == reason)
            .count();
        let is_used_up = match rule.limit {
            Limit::AllAttempts | Limit::SharedOnce => false,
            Limit::Once => earlier > 0,
            // The retry of a swallowed reply is the only one that gives the model no note.
            Limit::BeforeAnyNote => self.retries.iter().any(|other| *other != Reason::Swallowed),
        };
        if is_used_up || !self.retries_left().allows(rule.limit) {
            return None;
        }
        self.retries.push(reason);
        rule.rungs.iter().copied().cycle().nth(earlier)
    }

    /// Counts a resend if an attempt is left, and gives the time to wait before it.
    pub(super) fn spend_resend(&mut self) -> Option<Duration> {
        if self.retries_left() == RetriesLeft::None {
            return None;
        }
        self.resends += 1;
        Some(if self.resends == 1 {
            Duration::ZERO
        } else {
            RESEND_DELAY
        })
    }

    /// Counts the resuming of a paused round, and says whether it is allowed.
    pub(super) fn spend_resume(&mut self) -> bool {
        self.resumes += 1;
        self.resumes <= MAX_RESUMES
    }

    /// The error of a turn whose attempts are spent on `problem`.
    pub(super) fn exhausted(&self, Problem { reason, detail, .. }: &Problem) -> Error {
        let limit = self.max_attempts;
        let message = format!(
            "the model made no usable tool call within AGENT_TURN_MAX_ATTEMPTS ({limit}); {reason}: {detail}"
        );
        Error::new(ErrorKind::AttemptsExhausted, message)
    }
}

impl RetriesLeft {
    /// The faults with which the coming round will not stand. A parser that holds prose back must
    /// know them, so that it does not release the prose of such a round.
    pub(in crate::turn) fn fatal_faults(self) -> Vec<RetryReason> {
        let is_fatal = |reason: Reason| match reason.rule().severity {
            Severity::Unusable => true,
            Severity::Flawed => self.allows(reason.rule().limit),
            Severity::Guess => false,
        };
        FAULTS
            .into_iter()
            .filter(|(_, reason)| is_fatal(*reason))
            .map(|(fault, _)| fault)
            .collect()
    }

    fn allows(self, limit: Limit) -> bool {
        match self {
            Self::All => true,
            Self::NotShared => limit != Limit::SharedOnce,
            Self::None => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Reason::*;
    use super::Rung::{ByPrompt, Constrain, Correct};
    use super::*;

    #[test]
    fn each_reason_gets_its_retries() {
        type Row = (usize, &'static [Reason], &'static [Option<Rung>]);
        let table: &[Row] = &[
            (3, &[ToolError; 3], &[Some(Correct), Some(Constrain), None]),
            (2, &[Required; 2], &[Some(Correct), None]),
            (1, &[ToolError], &[None]),
            (
                3,
                &[SchemaMismatch; 3],
                &[Some(Correct), Some(Correct), None],
            ),
            (9, &[Empty; 2], &[Some(Correct), None]),
            (9, &[ToolError, Empty], &[Some(Correct), None]),
            (9, &[Swallowed, Empty], &[Some(ByPrompt), Some(Correct)]),
            (9, &[Swallowed; 2], &[Some(ByPrompt), None]),
            (9, &[Intercepted, MalformedProtocol], &[Some(Correct), None]),
            (
                9,
                &[ThoughtToolCall, ToolError, LeadIn],
                &[Some(Correct), Some(Correct), None],
            ),
            (2, &[ToolError, MalformedProtocol], &[Some(Correct), None]),
        ];
        for (limit, reasons, expected) in table {
            let mut budget = Budget::new(*limit);
            let rungs: Vec<_> = reasons
                .iter()
                .map(|reason| budget.spend_retry(*reason))
                .collect();
            assert_eq!(rungs, *expected, "{limit} {reasons:?}");
        }
    }

    #[test]
    fn a_pause_is_resumed_eight_times_and_costs_no_attempt() {
        let mut budget = Budget::new(2);
        assert!((0..8).all(|_| budget.spend_resume()));
        assert!(!budget.spend_resume());
        assert_eq!(budget.spend_retry(ToolError), Some(Correct));
    }

    #[test]
    fn the_retries_left_are_known_before_each_round() {
        let mut budget = Budget::new(3);
        assert_eq!(budget.retries_left(), RetriesLeft::All);
        budget.spend_retry(Intercepted);
        assert_eq!(budget.retries_left(), RetriesLeft::NotShared);
        budget.spend_retry(ToolError);
        assert_eq!(budget.retries_left(), RetriesLeft::None);
    }

    #[test]
    fn a_resend_costs_an_attempt_and_only_the_first_is_at_once() {
        let mut budget = Budget::new(3);
        let delays = [(); 3].map(|()| budget.spend_resend());
        assert_eq!(delays, [Some(Duration::ZERO), Some(RESEND_DELAY), None]);
        assert_eq!(budget.spend_retry(ToolError), None);
    }

    #[test]
    fn giving_up_names_the_reason_and_is_final() {
        let problem = Problem {
            reason: ToolError,
            detail: "the detail".into(),
            hint: String::new(),
        };
        let error = Budget::new(1).exhausted(&problem);
        assert!(
            error.message.ends_with("(1); tool_error: the detail"),
            "{error}"
        );
        assert!(error.permanent);
    }
}
