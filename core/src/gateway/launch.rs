//! Which model an agent is given, and the doctor's check of it.

use super::{Doctor, Gateway, Model};
use crate::{Error, ErrorKind, Time};

impl Gateway {
    /// The model to start an agent on: the limits that a turn would have, under the name to ask for.
    ///
    /// `name` is the user's choice, and `listed` is the result of [`refresh_models`](Self::refresh_models).
    ///
    /// # Errors
    /// When the upstream is out of reach or refuses the key, or there is no model to choose.
    pub fn model_for_agent(&self, name: Option<&str>, listed: Result<(), Error>) -> Result<Model, Error> {
        use ErrorKind::{Authentication, Disconnected, Timeout};

        let name = name.map(str::trim).filter(|name| !name.is_empty());
        let named = name.map(|name| Model { id: name.to_owned(), ..self.resolve_model(name) });
        match (listed, named.or_else(|| self.default_model())) {
            (Err(error), _) if matches!(error.kind, Authentication | Disconnected | Timeout) => Err(error),
            // Some servers chat but keep no list.
            (_, Some(model)) => Ok(model),
            (Err(error), None) => {
                Err(error.with(|error| error.message += "; if it keeps no model list, pass --model"))
            }
            (Ok(()), None) => {
                Err(Error::invalid_request("the upstream lists no chat model: load one, or pass --model"))
            }
        }
    }
}

impl Doctor {
    /// Starts after [`Gateway::refresh_models`], whose result is `listed`. `name` is the user's choice of model.
    pub fn new(gateway: &Gateway, name: Option<&str>, listed: Result<(), Error>, now: Time) -> Self {
        let chosen = gateway.model_for_agent(name, listed.clone());
        let subject = chosen.map(|Model { id, .. }| (id.clone(), gateway.resolve_model(&id)));
        Self::start(gateway.settings().clone(), gateway.0.upstream(), listed, subject, now)
    }
}
