//! What toolgate's own commands need of the core: the table of settings, the steps of `launch`
//! and the doctor. None of it is promised to other programs, and it may change in any release.

use std::sync::Arc;

pub use crate::agents::choice::{Candidate, table as model_table};
pub use crate::agents::command_line::CommandLine;
pub use crate::agents::discovery::{Answer, Found, Search};
pub use crate::agents::doctor::{Doctor, Step};
use crate::agents::recipe::known;
pub use crate::agents::recipe::{Launch, Recipe};
pub use crate::agents::remembered::Remembered;
pub use crate::agents::window::{Shortfall, WindowPlan};
use crate::agents::{summary, window};
pub use crate::config::{Agent, OPTIONS, Setting, read_environment};
use crate::config::{SaveMode, Settings};
pub use crate::eval::{EvalOptions, Evaluation, Pending, TaskSet};
use crate::gateway::Gateway;
pub use crate::gateway::evaluation::{attempt, start_evaluation};
use crate::turn::session_of;
pub use crate::turn::{ReplayOptions, replay_file};
use crate::upstreams::model_map::ModelMap;
use crate::upstreams::{Model, ModelChoice, Route};
use crate::{Error, ErrorKind, Time};

/// The admin's key, or the first of the clients' keys if the config file names no admin.
pub fn admin_key(settings: &Settings) -> Option<&str> {
    let keys = &settings.client_keys;
    let key = keys.iter().find(|key| key.is_admin).or(keys.first())?;
    Some(&key.secret)
}

/// The token that [`Settings::set_admin_token`] has set.
pub fn admin_token(settings: &Settings) -> Option<&str> {
    settings.admin_token.as_deref()
}

/// Notes that the user named this model on the command line, so that a saved map does not replace it.
pub fn note_typed_model(settings: &mut Settings, name: &str) {
    settings.typed_models.push(name.into());
}

/// The environment variables that may hold a secret which no client should see.
pub fn secret_variables(settings: &Settings) -> Vec<String> {
    let mut names = settings.secret_variables.clone();
    for setting in OPTIONS.iter().filter(|setting| setting.secret) {
        names.extend([setting.variable.into(), setting.own_variable()]);
    }
    names
}

/// Lets a launched agent use the gateway with `secret`, which is not the admin's key.
pub fn add_agent_key(settings: &mut Settings, secret: String) {
    settings.add_client_key("agent", secret);
}

/// The agents that have a recipe with no config file.
pub fn built_in_agents() -> &'static [Agent] {
    &known::BUILT_IN
}

/// The agent called `name`, of the config file that `settings` have read or else built in.
///
/// # Errors
/// When there is none. The message lists the names, and says how to run another program.
pub fn find_agent(settings: Option<&Settings>, name: &str) -> Result<Agent, Error> {
    known::find(settings.map_or(&[], |it| &it.agents), name)
}

/// Whether the config file has upstreams of its own, beside that of the flags.
pub fn has_several_upstreams(settings: &Settings) -> bool {
    settings.router.upstreams.len() > 1
}

/// The models that the user may choose among, best first for an agent that needs `min_window`.
/// There are none if the model map or a route has made the choice.
pub fn candidates(gateway: &Gateway, min_window: u64) -> Vec<Candidate> {
    gateway.state().candidates(min_window)
}

/// The first name that the upstream lists.
pub fn first_listed(gateway: &Gateway) -> Option<String> {
    gateway.settings().router.offered_names().into_iter().next()
}

/// What to do about the window of `model` before `agent` starts on it.
pub fn plan_window(gateway: &Gateway, agent: &Agent, model: &Model) -> WindowPlan {
    match gateway.state().targets(&model.id) {
        Ok(targets) => window::plan(agent, model, targets.first),
        Err(error) => WindowPlan::Warn(error.message),
    }
}

/// Carries out [`WindowPlan::Set`], for a gateway that is yet to be made from `settings`.
pub fn set_window(settings: &mut Settings, gateway: &Gateway, model: &mut Model, tokens: u64) {
    if let Ok(targets) = gateway.state().targets(&model.id) {
        settings.set_context_window(&targets.first.server.name, tokens);
        model.context_window = Some(tokens);
    }
}

/// What the gateway has done since its start, in a few lines.
pub fn summary(gateway: &Gateway) -> Vec<String> {
    summary::lines(&gateway.state().counts())
}

/// The command that continues the agent's last session, which the user began with `typed`. `None`
/// if the agent has had no session, or its recipe does not say how to resume one.
pub fn resume_command(
    gateway: &Gateway,
    recipe: &Recipe<'_>,
    typed: &CommandLine,
) -> Option<CommandLine> {
    let run = gateway.state().latest_run()?;
    recipe.resumed(typed, session_of(&run))
}

/// The model to start an agent on: the limits that a turn would have, under the name to ask for.
///
/// `name` is the user's choice, and `listed` is the result of [`Gateway::refresh_models`].
///
/// # Errors
/// When the upstream is out of reach or refuses the key, or there is no model to choose.
pub fn model_for_agent(
    gateway: &Gateway,
    name: Option<&str>,
    listed: Result<(), Error>,
) -> Result<Model, Error> {
    use ErrorKind::{Authentication, Disconnected, Timeout};

    let model = match name.map(str::trim) {
        None | Some("") => gateway.default_model(),
        Some(name) => Some(gateway.state().offer(name.into())),
    };
    match (listed, model) {
        (Err(error), _) if matches!(error.kind, Authentication | Disconnected | Timeout) => {
            Err(error)
        }
        // Some servers have no model list, and still serve the model that the user named.
        (_, Some(model)) => Ok(model),
        (Err(mut error), None) => {
            error.message += "; if it keeps no model list, pass --model";
            Err(error)
        }
        (Ok(()), None) => Err(Error::invalid_request(
            "the upstream lists no chat model: load one, or pass --model",
        )),
    }
}

/// The model for an agent's background work, if the gateway offers one.
pub fn background_model(gateway: &Gateway) -> Option<Model> {
    gateway.state().background_model()
}

/// A doctor for the model `name`, or for the default model. Call it after
/// [`Gateway::refresh_models`], whose result is `listed`.
///
/// # Errors
/// When the gateway has no upstream, because its config file has not been read.
pub fn start_doctor(
    gateway: &Gateway,
    name: Option<&str>,
    listed: Result<(), Error>,
    now: Time,
) -> Result<Doctor, Error> {
    let state = gateway.state();
    let subject = model_for_agent(gateway, name, listed.clone())
        .and_then(|model| Ok((state.targets(&model.id)?.first, model.id)));
    let upstream = match (&subject, state.settings.router.main_upstream()) {
        (Ok((target, _)), _) => target.server.clone(),
        (Err(_), Some(main)) => main.snapshot(),
        (Err(error), None) => return Err(error.clone()),
    };
    let subject = subject.map(|(target, name)| (name, target.facts()));
    let settings = state.settings.clone();
    Ok(Doctor::start(settings, upstream, listed, subject, now))
}

/// For each target of each route, its name and settings that send every request to it alone.
pub fn split_by_target(settings: &Settings) -> Vec<(String, Settings)> {
    let mut split: Vec<(String, Settings)> = Vec::new();
    for route in &*settings.router.routes {
        for target in route.targets.iter().chain(&route.escalate_to) {
            let upstream = &target.upstream;
            let model = match &target.model {
                // Only one name can reach this target.
                ModelChoice::AsRequested if !route.pattern.contains('*') => {
                    ModelChoice::Named(route.pattern.clone())
                }
                other => other.clone(),
            };
            let name = match &model {
                ModelChoice::Named(model) => upstream.target(model),
                _ => upstream.name.to_string(),
            };
            if split.iter().any(|(other, _)| *other == name) {
                continue;
            }
            let mut alone = settings.clone();
            // The model map is applied before the file's routes and could send the request
            // elsewhere, so it is cleared.
            if model != ModelChoice::ListedOrStandIn {
                alone.model_map = ModelMap::default();
                alone.save_mode = SaveMode::None;
            }
            alone.router.upstreams = Arc::new([upstream.clone()]);
            alone.router.routes = Arc::new([Route {
                body: route.body.clone(),
                ..Route::for_every_name(upstream.clone(), model)
            }]);
            split.push((name, alone));
        }
    }
    split
}
