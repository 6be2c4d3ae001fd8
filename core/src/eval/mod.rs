//! The rules of `toolgate eval`: which tasks a model gets, how they are scored, and what the scores show.
//!
//! | Module | Job |
//! | --- | --- |
//! | `tasks`, `folder` | The tasks, and the tools that they are done with |
//! | `way` | The ways to reach a model: directly, through the gateway, and in the styles of `--tune` |
//! | `attempt` | One task in one way, by the agent loop in `direct` or `through_gateway` |
//! | `score` | Judges one attempt |
//! | `comparison` | Tells a real difference between two ways from chance |
//! | `summary`, `tuning` | The table and the JSON; the best style and its settings |
//!
//! It may use `run` and everything below it. The gateway wraps each attempt in a task for the host.

mod attempt;
mod comparison;
mod direct;
mod folder;
mod score;
mod summary;
mod tasks;
mod through_gateway;
mod tuning;
mod way;

use std::collections::VecDeque;
use std::mem;

pub(crate) use attempt::Attempt;
pub use tasks::TaskSet;

use self::score::Score;
use self::tasks::FileTask;
use self::way::{Contender, Style, Way};
use crate::base::Locked;
use crate::config::Settings;
use crate::upstreams::Target;
use crate::{Dialect, Error};

/// The default number of tasks, which takes a few minutes on a small machine.
const QUICK_TASKS: usize = 8;

/// What the user has asked an evaluation to do.
#[derive(Clone, Copy, Debug, Default)]
pub struct EvalOptions {
    /// `None` is the report set, or the tuning set with `tunes`.
    pub set: Option<TaskSet>,
    /// How many tasks, from the start of the set. `None` is a quick sample, or all with `tunes`.
    pub tasks: Option<usize>,
    /// Leaves out the runs on the server alone.
    pub skips_direct: bool,
    /// Leaves out the runs through the gateway.
    pub skips_gateway: bool,
    /// Also tries the other styles of driving each model.
    pub tunes: bool,
    /// Leaves thinking as the server has it, in place of turning it off.
    pub thinks: bool,
}

/// The attempts that are still to be made, and the scores so far. Clones share them.
#[derive(Clone, Debug)]
pub struct Evaluation(Locked<State>);

/// An attempt that has not been made yet, as positions in its [`Evaluation`].
#[derive(Clone, Copy, Debug)]
pub struct Pending {
    model: usize,
    contender: usize,
    task: usize,
}

#[derive(Debug)]
struct State {
    options: EvalOptions,
    set: TaskSet,
    set_size: usize,
    tasks: Vec<FileTask>,
    models: Vec<ModelResults>,
    queue: VecDeque<Pending>,
    /// The lines of progress that the host has not taken yet.
    progress: Vec<String>,
}

#[derive(Debug)]
struct ModelResults {
    /// The name that the server is asked for, after that of the upstream if there are routes.
    name: String,
    contenders: Vec<Contender>,
    /// Why its remaining attempts were abandoned.
    error: Option<Error>,
}

impl ModelResults {
    /// The contender for `way`, if it has a score.
    fn scored_in(&self, way: Way) -> Option<&Contender> {
        let mut contenders = self.contenders.iter();
        contenders.find(|it| it.way == way && it.scored().next().is_some())
    }
}

impl Evaluation {
    pub(crate) fn new(
        targets: Vec<Target>,
        settings: &Settings,
        options: EvalOptions,
    ) -> Result<Self, Error> {
        let set = match options.set {
            Some(set) => set,
            None if options.tunes => TaskSet::Tuning,
            None => TaskSet::Report,
        };
        let mut tasks = set.tasks()?;
        let set_size = tasks.len();
        let count = match options.tasks {
            Some(count) => count,
            None if options.tunes => set_size,
            None => QUICK_TASKS,
        };
        if !(1..=set_size).contains(&count) {
            return Err(Error::invalid_request(format!(
                "--tasks cannot be {count}: use a number from 1 to {set_size}"
            )));
        }
        tasks.truncate(count);
        let mut state = State {
            options,
            set,
            set_size,
            tasks,
            models: Vec::new(),
            queue: VecDeque::new(),
            progress: Vec::new(),
        };
        for target in targets {
            state.add_model(&target, settings)?;
        }
        let plan = format!(
            "running {count} of the {set_size} {set} tasks; Ctrl-C prints the scores so far"
        );
        state.progress.push(plan);
        Ok(Self(Locked::new(state)))
    }

    /// Takes the next attempt to make.
    pub fn next_attempt(&self) -> Option<Pending> {
        self.0.lock().queue.pop_front()
    }

    /// Takes the lines that say what has happened since the last call. They may quote the server.
    pub fn take_progress(&self) -> Vec<String> {
        mem::take(&mut self.0.lock().progress)
    }

    /// Whether every attempt has been scored.
    pub fn is_complete(&self) -> bool {
        self.0.lock().is_complete()
    }

    /// The table of the scores so far, and what they show. It may quote the server.
    pub fn to_text(&self) -> String {
        summary::text(&self.0.lock())
    }

    /// The same as one JSON object, with each task's score and transcript.
    pub fn to_json(&self) -> String {
        summary::json(&self.0.lock()).to_string()
    }
}

impl State {
    /// Queues the model's attempts. A task goes through all ways before the next task starts, so that
    /// the ways can be compared whenever the user stops.
    fn add_model(&mut self, target: &Target, settings: &Settings) -> Result<(), Error> {
        let name = if settings.has_routes() {
            target.to_string()
        } else {
            target.model.clone()
        };
        if self.models.iter().any(|model| model.name == name) {
            return Ok(());
        }
        let ways = self.ways(target)?;
        let quirks = target.server.quirks_for(&target.model);
        if !quirks.is_empty() && ways.contains(&Way::Gateway) {
            let line = format!("{name} starts with the quirks {quirks} in the gateway");
            self.progress.push(line);
        }
        let model = self.models.len();
        for task in 0..self.tasks.len() {
            // The ways take turns to go first, since a later one finds the prompt in the server's cache.
            self.queue.extend((0..ways.len()).map(|offset| Pending {
                model,
                contender: (task + offset) % ways.len(),
                task,
            }));
        }
        let thinks = self.options.thinks;
        let contender =
            |way| Contender::new(way, target.clone(), settings, thinks, self.tasks.len());
        let contenders = ways.into_iter().map(contender).collect();
        self.models.push(ModelResults {
            name,
            contenders,
            error: None,
        });
        Ok(())
    }

    fn ways(&mut self, target: &Target) -> Result<Vec<Way>, Error> {
        let mut ways = Vec::new();
        let dialect = target.server.dialect;
        if !self.options.skips_direct {
            if matches!(dialect, Dialect::Anthropic | Dialect::Qwen) {
                let obstacle = format!(
                    "{} cannot be run directly: that takes chat completions, and its server's dialect is {dialect}",
                    target.model
                );
                if self.options.skips_gateway {
                    return Err(Error::invalid_request(obstacle));
                }
                self.progress.push(obstacle);
            } else {
                ways.push(Way::Direct);
            }
        }
        if !self.options.skips_gateway {
            ways.push(Way::Gateway);
        }
        if self.options.tunes {
            ways.extend(Style::alternatives(target).into_iter().map(Way::Tuned));
        }
        Ok(ways)
    }

    /// How many attempts have been scored, and how many were planned.
    fn attempts(&self) -> (usize, usize) {
        let contenders = self.models.iter().flat_map(|model| &model.contenders);
        let scored = contenders.clone().flat_map(Contender::scored).count();
        (scored, contenders.count() * self.tasks.len())
    }

    fn is_complete(&self) -> bool {
        let (scored, planned) = self.attempts();
        scored == planned
    }

    fn add_score(&mut self, pending: Pending, score: Score) {
        let (scored, planned) = self.attempts();
        let model = &mut self.models[pending.model];
        let contender = &mut model.contenders[pending.contender];
        self.progress.push(format!(
            "[{}/{planned}] {}, {}, {}: {}",
            scored + 1,
            model.name,
            contender.way,
            score.task,
            summary::outcome(&score)
        ));
        contender.scores[pending.task] = Some(score);
    }

    fn abandon_model(&mut self, position: usize, error: Error) {
        self.queue.retain(|pending| pending.model != position);
        let model = &mut self.models[position];
        if model.error.is_none() {
            let line = format!("stopped evaluating {}: {error}", model.name);
            self.progress.push(line);
            model.error = Some(error);
        }
    }
}
