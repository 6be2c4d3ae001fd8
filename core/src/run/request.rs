//! The request of each turn of a run. It is written out, so that it is limited and recorded as any other.

use super::history::{History, MAX_DEPTH};
use crate::Error;
use crate::conversation::{EscapedText, Extra, Json};
use crate::json::IndexedJson;
use crate::write::{ToJson, object};
use toolgate_parser::internal::json::string;

/// The members that every turn's request has beside the history.
#[derive(Debug)]
pub(super) struct RequestMembers(Extra);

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
        object! { ..&self.0, "messages": history.list() }.to_bytes()
    }

    /// Carries the container over, and lifts a demand for a call, which would let no turn answer.
    pub(super) fn follow(&mut self, container_id: Option<String>) {
        if let Some(id) = container_id {
            self.set("container", Json::new(string::encode(&id)));
        }
        let choice = self
            .0
            .get("tool_choice")
            .and_then(|it| serde_json::from_str(it.as_str()).ok());
        if let Some(serde_json::Value::Object(mut choice)) = choice {
            choice.remove("name");
            choice.insert("type".into(), "auto".into());
            self.set(
                "tool_choice",
                Json::new(serde_json::Value::Object(choice).to_string()),
            );
        }
    }

    fn set(&mut self, key: &str, value: Json) {
        self.0.retain(|other| other != key);
        self.0.0.push((EscapedText::new(key), value));
    }
}
