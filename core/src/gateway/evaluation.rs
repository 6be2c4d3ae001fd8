//! Runs an attempt of `toolgate eval` as a task, so that a host drives it like any other.

use super::Gateway;
use super::task::Task;
use super::task::job::{Input, Job, JobResult, JobStep, TaskScope};
use crate::eval::{Attempt, EvalOptions, Evaluation, Pending};
use crate::io::Wait;
use crate::upstreams::{Match, Target, catalog};
use crate::{Error, ErrorKind, Time};

/// The most names that an error lists.
const MAX_LISTED_NAMES: usize = 20;

/// An evaluation of the models that `names` lead to. Call it after [`Gateway::refresh_models`].
///
/// # Errors
/// When a name leads to no model, or `options` ask for what cannot be done.
pub fn start_evaluation(
    gateway: &Gateway,
    names: &[String],
    options: EvalOptions,
) -> Result<Evaluation, Error> {
    let state = gateway.state();
    let mut targets = Vec::new();
    for name in names {
        let target = state.targets(name)?.first;
        // A stand-in suits a client's name, but would turn a comparison into one model's scores.
        let is_stand_in = target.how == Match::StandIn && names.len() > 1;
        if is_stand_in || target.how == Match::Nothing && !target.server.catalog.is_empty() {
            return Err(not_listed(name, &target));
        }
        targets.push(target);
    }
    Evaluation::new(targets, &state.settings, options)
}

/// The task that makes the attempt `pending`, and adds its score to `evaluation`.
pub fn attempt(gateway: &Gateway, evaluation: &Evaluation, pending: Pending, now: Time) -> Task {
    Task::internal(gateway.state(), now, |cx| {
        let seed = cx.state.ids.lock().draw();
        let attempt = Attempt::start(evaluation, pending, seed, &mut cx.out)?;
        Ok(JobStep::Next(Box::new(attempt)))
    })
}

fn not_listed(name: &str, target: &Target) -> Error {
    let mut listed = catalog::chat_names(&target.server.catalog);
    if listed.len() > MAX_LISTED_NAMES {
        listed.truncate(MAX_LISTED_NAMES);
        listed.push("and more".into());
    }
    let listed = listed.join(", ");
    let message = format!("the server has no model {name:?}; it lists {listed}");
    Error::new(ErrorKind::NotFound, message)
}

impl Job for Attempt {
    fn advance(&mut self, input: Input<'_>, cx: &mut TaskScope) -> JobResult {
        let is_over = Attempt::advance(self, input.upstream(), &mut cx.out);
        Ok(if is_over {
            JobStep::Done
        } else {
            JobStep::Pending
        })
    }

    fn wait(&self, cx: &TaskScope) -> Wait {
        Wait::default().or_until(self.deadline(&cx.out))
    }
}
