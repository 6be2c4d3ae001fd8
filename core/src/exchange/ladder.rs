//! The retry policy: whether a round stands, or the turn takes another.

#[cfg(test)]
mod tests;

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::RetryReason::*;
use crate::settings::{Profile, Quirk};
use crate::{End, Error, ErrorKind, Fault, RetryReason, Stop};

const RESEND_DELAY: Duration = Duration::from_millis(250);

/// A round that meets no trigger, or whose allowance is spent, keeps its own outcome.
const LADDER: &[(Trigger, Allowance, Remedy)] = &[
    (Trigger::Pause, Allowance::Resumes(8), Remedy::Resume),
    (Trigger::ConnectionLost, Allowance::Attempts, Remedy::Resend),
    (Trigger::Fault(Required), Allowance::Attempts, Remedy::Insist),
    (Trigger::Fault(ToolError), Allowance::Attempts, Remedy::Insist),
    (Trigger::Fault(ProseWithTools), Allowance::Attempts, Remedy::Hint),
    (Trigger::Fault(Empty), Allowance::Attempts, Remedy::Hint),
    (Trigger::Fault(Intercepted), Allowance::OneShared, Remedy::Hint),
    (Trigger::Fault(MalformedProtocol), Allowance::OneShared, Remedy::Hint),
    (Trigger::Fault(ThoughtToolCall), Allowance::OneShared, Remedy::Hint),
    (Trigger::Fault(UnknownFormat), Allowance::OneShared, Remedy::Hint),
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Trigger {
    Pause,
    /// Before any content, so that nothing can be doubled.
    ConnectionLost,
    Fault(RetryReason),
}

#[derive(Clone, Copy)]
enum Allowance {
    /// The turn's attempts.
    Attempts,
    /// One of them for all such rows together.
    OneShared,
    /// This many, which cost no attempt.
    Resumes(usize),
}

#[derive(Clone, Copy)]
enum Remedy {
    /// Send the paused content back and go on.
    Resume,
    Resend,
    /// Ask again, and name the fault.
    Hint,
    /// As `Hint`, but the turn fails once the allowance is spent.
    Insist,
}

#[derive(Debug)]
pub(super) enum Decision {
    Accept(Stop),
    Resume,
    Retry(Fault),
    Resend(Error, Duration),
    /// The request has been changed to suit the upstream, for this reason. It costs no attempt.
    Adapt(Quirk, String),
    GiveUp(Error),
}

/// Which faults of the coming round would get a retry. Recordings store it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum RetriesLeft {
    #[default]
    All,
    /// The one retry that some reasons share has been used.
    NotShared,
    None,
}

impl RetriesLeft {
    /// The faults that the coming round will not survive, which a parser that holds prose back must know.
    pub(super) fn fatal_faults(self) -> Vec<RetryReason> {
        let is_fatal = |allowance, remedy| matches!(remedy, Remedy::Insist) || self.cover(allowance);
        let fatal = LADDER.iter().filter_map(|&(trigger, allowance, remedy)| match trigger {
            Trigger::Fault(reason) if is_fatal(allowance, remedy) => Some(reason),
            _ => None,
        });
        fatal.collect()
    }

    fn cover(self, allowance: Allowance) -> bool {
        matches!((allowance, self), (Allowance::Attempts, Self::NotShared) | (_, Self::All))
    }
}

/// What a turn has used of its allowances.
#[derive(Debug, Default)]
pub(super) struct Attempts {
    limit: usize,
    retries: usize,
    resumes: usize,
    resent: bool,
    shared_retry_used: bool,
}

impl Attempts {
    pub(super) fn new(limit: usize) -> Self {
        Self { limit, ..Self::default() }
    }

    pub(super) fn retries_left(&self) -> RetriesLeft {
        match self.shared_retry_used {
            _ if self.retries + 1 >= self.limit => RetriesLeft::None,
            true => RetriesLeft::NotShared,
            false => RetriesLeft::All,
        }
    }

    pub(super) fn decide(
        &mut self,
        round: Result<End, Error>,
        had_content: bool,
        profile: &Profile,
    ) -> Decision {
        let trigger = match &round {
            Err(error) => {
                (error.kind == ErrorKind::Disconnected && !had_content).then_some(Trigger::ConnectionLost)
            }
            Ok(end) => match (&end.stop, end.fault.as_ref().map(|fault| fault.reason)) {
                (Stop::Pause, _) => Some(Trigger::Pause),
                (Stop::ToolUse | Stop::MaxTokens | Stop::Refusal, _) => None,
                (_, Some(Empty)) if profile.means_silence => None,
                (_, reason) => reason.map(Trigger::Fault),
            },
        };
        let row = LADDER.iter().find(|row| Some(row.0) == trigger);
        match (row.map(|&(_, allowance, remedy)| (remedy, self.spend(allowance))), round) {
            (Some((Remedy::Resume, true)), _) => Decision::Resume,
            (Some((Remedy::Resend, true)), Err(error)) => {
                // The first loss is most often a pooled connection that the server had already closed.
                let again = std::mem::replace(&mut self.resent, true);
                Decision::Resend(error, if again { RESEND_DELAY } else { Duration::ZERO })
            }
            (Some((_, true)), Ok(End { fault: Some(fault), .. })) => Decision::Retry(fault),
            (Some((Remedy::Insist, _)), Ok(End { fault: Some(Fault { reason, detail, .. }), .. })) => {
                let lack = format!("no usable tool call within AGENT_TURN_MAX_ATTEMPTS ({})", self.limit);
                let message = format!("the model made {lack}; {reason}: {detail}");
                Decision::GiveUp(Error::new(ErrorKind::AttemptsExhausted, message))
            }
            (_, round) => round.map_or_else(Decision::GiveUp, |end| Decision::Accept(end.stop)),
        }
    }

    fn spend(&mut self, allowance: Allowance) -> bool {
        match allowance {
            Allowance::Resumes(most) if self.resumes < most => self.resumes += 1,
            Allowance::Attempts | Allowance::OneShared if self.retries_left().cover(allowance) => {
                self.retries += 1;
                self.shared_retry_used |= matches!(allowance, Allowance::OneShared);
            }
            _ => return false,
        }
        true
    }
}
