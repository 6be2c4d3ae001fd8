//! What the model said in one turn of a run.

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
    /// The message to store, and the id of the container that it ran in. Its blocks are read as a
    /// stored history's are, since the upstream's own may be of any kind.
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
