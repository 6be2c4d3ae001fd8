//! Collects the model's reply in one turn of a run, as a message for the history.

use super::history::MAX_DEPTH;
use crate::base::write::{ToJson, list, object};
use crate::conversation::Message;
use crate::json::IndexedJson;
use crate::protocol::decode::anthropic_message;
use crate::protocol::reply::AnthropicBlocks;
use crate::turn::{Recipient, TurnPlan};
use crate::{Call, Error, Event, Time};

#[derive(Debug, Default)]
pub(super) struct Transcript(AnthropicBlocks);

impl Transcript {
    /// Returns the message to store, and the id of the container that it ran in. The blocks are
    /// decoded like a stored history, since the upstream may send blocks of any type.
    pub(super) fn finish(self) -> Result<(Message, Option<String>), Error> {
        let (blocks, container_id) = self.0.finish();
        let message =
            object! { "role": "assistant", "content": list(blocks.iter().map(String::as_bytes)) };
        Ok((
            anthropic_message(
                IndexedJson::parse("the reply", message.to_bytes(), MAX_DEPTH)?.root(),
            )?,
            container_id,
        ))
    }
}

impl Recipient for Transcript {
    fn new(_: &TurnPlan, _: &str, _: u64, _: Time) -> Self {
        Self::default()
    }

    fn event(&mut self, event: &Event<'_>) {
        self.0.event(event);
    }

    fn call(&mut self, call: &Call, id: &str) {
        self.0.call(call, id);
    }

    fn held_bytes(&self) -> usize {
        self.0.held_bytes()
    }

    fn next_round(&mut self) {
        self.0.close();
    }
}
