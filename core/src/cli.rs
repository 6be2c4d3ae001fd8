//! What toolgate's own commands need of the core: the table of settings, the launch recipes and
//! the doctor. None of it is promised to other programs, and it may change in any release.

use std::sync::Arc;

pub use crate::agents::doctor::{Doctor, Step};
pub use crate::agents::recipe::{Agent, Launch, Recipe};
pub use crate::config::{OPTIONS, Setting, read_environment};
use crate::config::{SaveMode, Settings};
pub use crate::eval::{EvalOptions, Evaluation, Pending, TaskSet};
use crate::gateway::Gateway;
pub use crate::gateway::evaluation::{attempt, start_evaluation};
pub use crate::turn::replay_file;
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
pub fn secret_variables(settings: &Settings) -> impl Iterator<Item = &str> {
    let named_in_file = settings.secret_variables.iter().map(String::as_str);
    named_in_file.chain([
        "UPSTREAM_API_KEY",
        "TOOLGATE_UPSTREAM_API_KEY",
        "UPSTREAM_HEADERS",
        "TOOLGATE_UPSTREAM_HEADERS",
        "TOOLGATE_REDIS_URL",
    ])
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
