//! The retry policy: whether a round stands, or the turn takes another.

#[cfg(test)]
mod tests;

use std::time::Duration;

use serde::{Deserialize, Serialize};

use self::Rung::{ByPrompt, Constrain, Correct};
use crate::RetryReason::*;
use crate::settings::Quirk;
use crate::{End, Error, ErrorKind, Fault, RetryReason, Stop};
use toolgate_parser::internal::named_enum;

const RESEND_DELAY: Duration = Duration::from_millis(250);

/// A round that meets no trigger, or whose allowance is spent, keeps its own outcome.
const LADDER: &[(Trigger, Allowance, Remedy)] = &[
    (Trigger::Pause, Allowance::Resumes(8), Remedy::Resume),
    (Trigger::ConnectionLost, Allowance::Attempts, Remedy::Resend),
    (
        Trigger::Fault(Required),
        Allowance::Attempts,
        Remedy::Insist(&[Correct, Constrain]),
    ),
    (
        Trigger::Fault(ToolError),
        Allowance::Attempts,
        Remedy::Insist(&[Correct, Constrain]),
    ),
    (
        Trigger::Fault(ProseWithTools),
        Allowance::Attempts,
        Remedy::Hint,
    ),
    (Trigger::Fault(Empty), Allowance::Attempts, Remedy::Hint),
    (
        Trigger::Fault(Intercepted),
        Allowance::OneShared,
        Remedy::Hint,
    ),
    (
        Trigger::Fault(MalformedProtocol),
        Allowance::OneShared,
        Remedy::Hint,
    ),
    (
        Trigger::Fault(ThoughtToolCall),
        Allowance::OneShared,
        Remedy::Hint,
    ),
    (
        Trigger::Fault(UnknownFormat),
        Allowance::OneShared,
        Remedy::Doubt(Correct),
    ),
    // A value that is forced into an enum or a range would be a guess.
    (
        Trigger::Sign(Sign::Misfit),
        Allowance::Attempts,
        Remedy::Hint,
    ),
    (Trigger::Sign(Sign::Loop), Allowance::Attempts, Remedy::Hint),
    (
        Trigger::Sign(Sign::ServerParser),
        Allowance::One,
        Remedy::Doubt(ByPrompt),
    ),
    (
        Trigger::Sign(Sign::Swallowed),
        Allowance::One,
        Remedy::Doubt(ByPrompt),
    ),
    (
        Trigger::Sign(Sign::CutCall),
        Allowance::One,
        Remedy::Doubt(Correct),
    ),
    (
        Trigger::Sign(Sign::FailedBlock),
        Allowance::OneShared,
        Remedy::Doubt(Correct),
    ),
    (
        Trigger::Sign(Sign::LostCall),
        Allowance::OneShared,
        Remedy::Doubt(Correct),
    ),
    (
        Trigger::Sign(Sign::LeadIn),
        Allowance::OneShared,
        Remedy::Doubt(Correct),
    ),
    (
        Trigger::Sign(Sign::OnlyReasoning),
        Allowance::OneShared,
        Remedy::Doubt(Correct),
    ),
];

named_enum! {
    /// The ways to get a usable call, in the order that they are tried.
    pub(crate) enum Rung {
        /// The call had one reading.
        Repair = "repair",
        /// The model is shown its reply, and what was wrong with it.
        Correct = "correct",
        /// As `Correct`, and the reply is held to the meant tool's schema.
        Constrain = "constrain",
        /// As `Correct`, and the server's own call parser is left out.
        ByPrompt = "by_prompt",
        /// The turn goes to its route's `escalate_to`.
        Escalate = "escalate",
        /// The client gets what the model wrote.
        HandOver = "hand_over",
    }
}

named_enum! {
    /// What a turn can see wrong with a round, beyond the parser's [`Fault`].
    pub(super) enum Sign {
        /// A call passed the gate, but not its whole schema.
        Misfit = "schema_mismatch",
        /// The prose or the reasoning repeats without end.
        Loop = "loop",
        /// The server's own call parser failed.
        ServerParser = "server_parser",
        /// The server counts the tokens of a reply, and has sent none of it.
        Swallowed = "swallowed",
        /// The token limit cut a call.
        CutCall = "cut_call",
        /// A block that failed after prose ends the round.
        FailedBlock = "failed_block",
        /// The finish reason speaks of calls, and none came.
        LostCall = "lost_call",
        /// The answer stops at a colon.
        LeadIn = "lead_in",
        /// Reasoning alone followed a result, from a model that may otherwise stay silent.
        OnlyReasoning = "only_reasoning",
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Trigger {
    Pause,
    /// Before any content, so that nothing can be doubled.
    ConnectionLost,
    Fault(RetryReason),
    Sign(Sign),
}

impl Trigger {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Pause => "pause",
            Self::ConnectionLost => "connection_lost",
            Self::Fault(reason) => reason.as_str(),
            Self::Sign(sign) => sign.as_str(),
        }
    }
}

#[derive(Clone, Copy)]
enum Allowance {
    /// The turn's attempts.
    Attempts,
    /// One of them.
    One,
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
    /// Ask again by `Correct`.
    Hint,
    /// Ask again by these rungs in turn, with `Correct` for one that does not apply. Once the allowance
    /// is spent an agent is handed the call, and for any other client the turn fails.
    Insist(&'static [Rung]),
    /// Ask again, but the answer stands unless a call comes.
    Doubt(Rung),
}

/// Why a round should not stand.
#[derive(Debug)]
pub(super) struct Complaint {
    pub(super) trigger: Trigger,
    /// For a person.
    pub(super) detail: String,
    /// For the model, where no call of its own tells more.
    pub(super) hint: String,
}

impl Complaint {
    pub(super) fn of_sign(sign: Sign, detail: &str, hint: &str) -> Self {
        Self {
            trigger: Trigger::Sign(sign),
            detail: detail.into(),
            hint: hint.into(),
        }
    }

    pub(super) fn is_mere_sign(&self) -> bool {
        LADDER
            .iter()
            .any(|row| row.0 == self.trigger && matches!(row.2, Remedy::Doubt(_)))
    }
}

/// What the policy needs to know beside how the round ended.
pub(super) struct Situation<'a> {
    pub(super) had_content: bool,
    /// The model ends a turn with nothing on purpose.
    pub(super) means_silence: bool,
    /// An earlier round's answer stands unless a call comes.
    pub(super) has_answer: bool,
    /// A swallowed reply has turned out to want a tool that there is not. Pressed, a model calls any that there is.
    pub(super) lacks_tool: bool,
    pub(super) sign: Option<Complaint>,
    pub(super) can_take: &'a dyn Fn(Rung) -> bool,
}

#[derive(Debug)]
pub(super) enum Decision {
    Accept(Stop),
    Resume,
    Retry(Complaint, Rung),
    Resend(Error, Duration),
    /// The request has been changed to suit the upstream, for this reason. It costs no attempt.
    Adapt(Quirk, String),
    /// The attempts are spent, and this is how the turn would end without another model.
    Spent(Complaint, Result<Stop, Error>),
    /// The turn has gone to another target.
    Move(Option<Rung>),
    GiveUp(Error),
}

impl From<Result<Stop, Error>> for Decision {
    fn from(ending: Result<Stop, Error>) -> Self {
        ending.map_or_else(Self::GiveUp, Self::Accept)
    }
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
        let is_fatal = |allowance, remedy| match remedy {
            Remedy::Insist(_) => true,
            Remedy::Doubt(_) => false,
            _ => self.cover(allowance),
        };
        let fatal = LADDER
            .iter()
            .filter_map(|&(trigger, allowance, remedy)| match trigger {
                Trigger::Fault(reason) if is_fatal(allowance, remedy) => Some(reason),
                _ => None,
            });
        fatal.collect()
    }

    fn cover(self, allowance: Allowance) -> bool {
        matches!(
            (allowance, self),
            (Allowance::Attempts | Allowance::One, Self::NotShared) | (_, Self::All)
        )
    }
}

/// What a turn has used of its allowances.
#[derive(Debug, Default)]
pub(super) struct Attempts {
    limit: usize,
    retries: usize,
    /// How often each row has been used.
    uses: [usize; LADDER.len()],
    shared_retry_used: bool,
}

impl Attempts {
    pub(super) fn new(limit: usize) -> Self {
        Self {
            limit,
            ..Self::default()
        }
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
        situation: Situation<'_>,
    ) -> Decision {
        let Situation {
            had_content,
            means_silence,
            has_answer,
            lacks_tool,
            sign,
            can_take,
        } = situation;
        let complaint = sign.or_else(|| {
            let End { stop, fault, .. } = round.as_ref().ok()?;
            let Fault {
                reason,
                detail,
                hint,
                ..
            } = fault.clone()?;
            let stands = matches!(stop, Stop::ToolUse | Stop::MaxTokens | Stop::Refusal)
                || reason == Empty && means_silence;
            (!stands).then_some(Complaint {
                trigger: Trigger::Fault(reason),
                detail,
                hint,
            })
        });
        let trigger = match &round {
            Ok(End {
                stop: Stop::Pause, ..
            }) => Some(Trigger::Pause),
            Err(Error {
                kind: ErrorKind::Disconnected,
                ..
            }) if !had_content => Some(Trigger::ConnectionLost),
            _ => complaint.as_ref().map(|complaint| complaint.trigger),
        };
        // A sign has had its one retry, which brought no attempt at a call.
        let is_settled = has_answer
            && matches!(
                trigger,
                Some(Trigger::Fault(Empty) | Trigger::Sign(Sign::Loop))
            )
            || lacks_tool && trigger == Some(Trigger::Fault(ToolError));
        let row = LADDER
            .iter()
            .position(|row| Some(row.0) == trigger && !is_settled);
        let retry = |complaint, rung| {
            Decision::Retry(complaint, if can_take(rung) { rung } else { Correct })
        };
        match (
            row.map(|row| (LADDER[row].2, self.spend(row))),
            complaint,
            round,
        ) {
            (Some((Remedy::Resume, Some(_))), ..) => Decision::Resume,
            (Some((Remedy::Resend, Some(uses))), _, Err(error)) => Decision::Resend(
                error,
                if uses > 0 {
                    RESEND_DELAY
                } else {
                    Duration::ZERO
                },
            ),
            (Some((Remedy::Hint, Some(_))), Some(complaint), _) => retry(complaint, Correct),
            (Some((Remedy::Doubt(rung), Some(_))), Some(complaint), _) => retry(complaint, rung),
            (Some((Remedy::Insist(rungs), Some(uses))), Some(complaint), _) => {
                retry(complaint, rungs[uses % rungs.len()])
            }
            (Some((remedy, None)), Some(complaint), round) => {
                let ending = match remedy {
                    Remedy::Insist(_) => Err(self.exhausted(&complaint)),
                    _ => round.map(|end| end.stop),
                };
                // An answer that is only doubted is no failure to pay for.
                let has_failed = ending.is_err() || matches!(remedy, Remedy::Hint);
                if has_failed {
                    Decision::Spent(complaint, ending)
                } else {
                    ending.into()
                }
            }
            (.., round) => round.map(|end| end.stop).into(),
        }
    }

    fn exhausted(
        &self,
        Complaint {
            trigger, detail, ..
        }: &Complaint,
    ) -> Error {
        let lack = format!(
            "no usable tool call within AGENT_TURN_MAX_ATTEMPTS ({})",
            self.limit
        );
        Error::new(
            ErrorKind::AttemptsExhausted,
            format!("the model made {lack}; {}: {detail}", trigger.name()),
        )
    }

    /// Uses a row if its allowance has room, and says how often it was used before.
    fn spend(&mut self, row: usize) -> Option<usize> {
        let (allowance, uses) = (LADDER[row].1, self.uses[row]);
        match allowance {
            Allowance::Resumes(most) if uses < most => {}
            Allowance::Resumes(_) => return None,
            Allowance::One if uses > 0 => return None,
            _ if !self.retries_left().cover(allowance) => return None,
            _ => self.retries += 1,
        }
        self.shared_retry_used |= matches!(allowance, Allowance::OneShared);
        self.uses[row] += 1;
        Some(uses)
    }
}
