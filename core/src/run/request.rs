//! Builds the request for each turn of a run. It is written as JSON, so that the limits and
//! recordings apply to it as to a client's request.

use super::history::{History, MAX_DEPTH};
use crate::Error;

use crate::base::write::{ToJson, object};
use crate::json::{IndexedJson, Object};

/// The members that every turn's request has beside the history.
#[derive(Debug)]
pub(super) struct RequestMembers(Object);

impl RequestMembers {
    pub(super) fn parse(request: &str) -> Result<Self, Error> {
        let document = IndexedJson::parse("the request", request.into(), MAX_DEPTH)?;
        let request = document.root().object()?;
        request.require("model")?;
        match request.get("messages") {
            Some(messages) => {
                Err(messages.error("do not belong in a run's request: give them as its History"))
            }
            None => Ok(Self(request.extra(&["messages", "stream"]))),
        }
    }

    pub(super) fn request(&self, history: &History) -> Vec<u8> {
        object! { ..self.0.spread(), "messages": history.list() }.to_bytes()
    }

    /// Prepares the next turn's request: keeps the container, and resets a forced tool choice to
    /// `auto`, since the model could otherwise never answer.
    pub(super) fn follow(&mut self, container_id: Option<String>) {
        if let Some(id) = container_id {
            self.0.set("container", id);
        }
        if let Some(mut choice) = self.0.get("tool_choice").and_then(Object::parse) {
            choice.remove("name");
            choice.set("type", "auto");
            self.0.set("tool_choice", choice);
        }
    }
}
