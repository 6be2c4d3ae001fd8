//! One task on one model in one way, as a state machine that is driven like a turn.

use super::direct::DirectLoop;
use super::score::{Ending, Scorer};
use super::through_gateway::GatewayLoop;
use super::way::Way;
use super::{Evaluation, Pending};
use crate::io::{Outbox, UpstreamInput};
use crate::{Error, Time};

#[derive(Debug)]
pub(crate) struct Attempt {
    evaluation: Evaluation,
    pending: Pending,
    agent: AgentLoop,
    scorer: Scorer,
    started_at: Time,
}

#[derive(Debug)]
enum AgentLoop {
    Direct(Box<DirectLoop>),
    Gateway(Box<GatewayLoop>),
}

impl Attempt {
    /// Ids are drawn from `seed`. Call [`advance`](Self::advance) next.
    pub(crate) fn start(
        evaluation: &Evaluation,
        pending: Pending,
        seed: u64,
        out: &mut Outbox,
    ) -> Result<Self, Error> {
        let state = evaluation.0.lock();
        let scorer = Scorer::new(state.tasks[pending.task].clone());
        let contender = &state.models[pending.model].contenders[pending.contender];
        let agent = match contender.way {
            Way::Direct => AgentLoop::Direct(DirectLoop::start(contender, &scorer, out).into()),
            Way::Gateway | Way::Tuned(_) => {
                AgentLoop::Gateway(GatewayLoop::start(contender, &scorer, seed, out.now)?.into())
            }
        };
        Ok(Self {
            evaluation: evaluation.clone(),
            pending,
            agent,
            scorer,
            started_at: out.now,
        })
    }

    /// Returns whether the attempt is over. Its score is then in the evaluation.
    pub(crate) fn advance(&mut self, input: Option<UpstreamInput<'_>>, out: &mut Outbox) -> bool {
        let ending = match &mut self.agent {
            AgentLoop::Direct(direct) => direct.advance(input, &mut self.scorer, out),
            AgentLoop::Gateway(gateway) => gateway.advance(input, &mut self.scorer, out),
        };
        let Some(mut ending) = ending else {
            return false;
        };
        let mut state = self.evaluation.0.lock();
        if let Ending::Failed(error) = &mut ending {
            error.message = out.settings().redact(&error.message);
            if says_nothing_of_the_model(error) {
                state.abandon_model(self.pending.model, error.clone());
                return true;
            }
        }
        let mut score = self.scorer.finish(&ending);
        score.seconds = out.now.since(self.started_at).as_secs_f64();
        state.add_score(self.pending, score);
        true
    }

    pub(crate) fn deadline(&self, out: &Outbox) -> Option<Time> {
        match &self.agent {
            AgentLoop::Direct(direct) => Some(direct.deadline(out)),
            AgentLoop::Gateway(gateway) => gateway.deadline(),
        }
    }
}

/// Counting such an error as a failed task would blame the model for its server or the network.
fn says_nothing_of_the_model(error: &Error) -> bool {
    use crate::ErrorKind::*;
    matches!(
        error.kind,
        Authentication | Permission | NotFound | RateLimited | Overloaded | Disconnected | Timeout
    )
}
