//! Which model an agent is given, and the doctor's check of it.

use super::{Doctor, Gateway, Model};
use crate::{Error, ErrorKind, Time};

/// What Claude Code's names for its background model hold.
const SMALL_TIER: &str = "haiku";

impl Gateway {
    /// The model to start an agent on: the limits that a turn would have, under the name to ask for.
    ///
    /// `name` is the user's choice, and `listed` is the result of [`refresh_models`](Self::refresh_models).
    ///
    /// # Errors
    /// When the upstream is out of reach or refuses the key, or there is no model to choose.
    pub fn model_for_agent(
        &self,
        name: Option<&str>,
        listed: Result<(), Error>,
    ) -> Result<Model, Error> {
        use ErrorKind::{Authentication, Disconnected, Timeout};

        let name = name.map(str::trim).filter(|name| !name.is_empty());
        let named = name.map(|name| self.state().offer(name.into()));
        match (listed, named.or_else(|| self.default_model())) {
            (Err(error), _) if matches!(error.kind, Authentication | Disconnected | Timeout) => {
                Err(error)
            }
            // Some servers chat but keep no list.
            (_, Some(model)) => Ok(model),
            (Err(error), None) => {
                Err(error
                    .with(|error| error.message += "; if it keeps no model list, pass --model"))
            }
            (Ok(()), None) => Err(Error::invalid_request(
                "the upstream lists no chat model: load one, or pass --model",
            )),
        }
    }

    /// The model for an agent's background work: the first on offer whose name or route is of the small tier.
    pub fn background_model(&self) -> Option<Model> {
        let state = self.state();
        let is_small = |name: &String| {
            state
                .settings
                .route(name)
                .map_or(name, |route| &route.pattern)
                .to_lowercase()
                .contains(SMALL_TIER)
        };
        state
            .names()
            .into_iter()
            .find(is_small)
            .map(|name| state.offer(name))
    }
}

impl Doctor {
    /// Starts after [`Gateway::refresh_models`], whose result is `listed`. `name` is the user's choice of model.
    pub fn new(
        gateway: &Gateway,
        name: Option<&str>,
        listed: Result<(), Error>,
        now: Time,
    ) -> Self {
        let chosen = gateway.model_for_agent(name, listed.clone());
        let state = gateway.state();
        let subject = chosen.and_then(|Model { id, .. }| Ok((state.targets(&id)?.first, id)));
        let upstream = subject
            .as_ref()
            .map_or_else(|_| state.upstream(0), |(target, _)| target.server.clone());
        let subject = subject.map(|(target, name)| (name, target.facts()));
        Self::start(state.settings.clone(), upstream, listed, subject, now)
    }
}
