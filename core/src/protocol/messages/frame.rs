//! Builds the message around a Messages reply's content: its id, stop reason and usage, and any
//! members that an Anthropic upstream adds.

use crate::base::write::{NULL, ToJson, members, object};
use crate::json::Object;
use crate::protocol::reply::usage::ServerUsage;
use crate::protocol::reply::{ReplyEnd, stop_name};
use crate::{Stop, Usage};

/// Members that belong to the reply as a whole, so that no single round may set them.
const OWN: &[&str] = &[
    "id",
    "type",
    "role",
    "model",
    "content",
    "stop_reason",
    "stop_sequence",
    "usage",
    "delta",
    "toolgate",
];

#[derive(Debug)]
pub(super) struct MessageWrapper {
    message: Object,
    /// What the upstream put in `message_delta.delta`, such as the container.
    delta: Object,
    /// What it put beside that.
    beside_delta: Object,
    usage: ServerUsage,
    input_estimate: u64,
}

impl MessageWrapper {
    pub(super) fn new(id: &str, model: &str, input_estimate: u64) -> Self {
        let own = members! { "id": id, "type": "message", "role": "assistant", "model": model };
        let no_stop = members! { "stop_reason": NULL, "stop_sequence": NULL };
        let message = Object::of(object! { ..own, "content": b"[]", ..&no_stop });
        let delta = Object::of(object! { ..no_stop });
        Self {
            message,
            delta,
            beside_delta: Object::default(),
            usage: ServerUsage::default(),
            input_estimate,
        }
    }

    pub(super) fn read_start(&mut self, json: &str) {
        let Some(message) = Object::parse(json) else {
            return;
        };
        self.message.merge(&message, OWN);
        // The client may have been sent its `message_start` in an earlier round, so the container goes in the last delta too.
        if let Some(container) = message.get("container") {
            self.delta.set("container", container.as_bytes());
        }
        self.read_usage(&message);
    }

    pub(super) fn read_delta(&mut self, json: &str) {
        let Some(event) = Object::parse(json) else {
            return;
        };
        self.beside_delta.merge(&event, OWN);
        self.delta.merge(
            &event
                .get("delta")
                .and_then(Object::parse)
                .unwrap_or_default(),
            OWN,
        );
        self.read_usage(&event);
    }

    pub(super) fn next_round(&mut self) {
        self.usage.next_round();
    }

    /// The `message` of `message_start`.
    pub(super) fn first(&self) -> Object {
        let mut usage = self.usage.of_this_round().clone();
        usage.fill("input_tokens", self.input_estimate);
        usage.fill("output_tokens", 0);
        let mut message = self.message.clone();
        message.set("usage", usage);
        message
    }

    /// The whole `message_delta` event.
    pub(super) fn last_delta(&mut self, ending: ReplyEnd<'_>) -> Object {
        self.delta.set("stop_reason", stop_name(ending.stop));
        if let Stop::Sequence(sequence) = ending.stop {
            self.delta.set("stop_sequence", sequence);
        }
        let usage = self.total_usage(ending.usage);
        let mut event =
            Object::of(object! { "type": "message_delta", "delta": &self.delta, "usage": usage });
        event.merge(&self.beside_delta, &[]);
        if let Some(envelope) = ending.envelope {
            event.set("toolgate", envelope);
        }
        event
    }

    /// The message that a client would build from the stream.
    pub(super) fn whole(&mut self, content: impl ToJson, ending: ReplyEnd<'_>) -> Object {
        let event = self.last_delta(ending);
        let mut message = std::mem::take(&mut self.message);
        message.set("content", content);
        message.merge(&self.delta, &[]);
        message.merge(&event, &["type", "delta"]);
        message
    }

    fn read_usage(&mut self, holder: &Object) {
        self.usage.read(holder.get("usage").unwrap_or_default());
    }

    fn total_usage(&self, usage: Usage) -> Object {
        let cached = usage
            .cache_read_tokens
            .saturating_add(usage.cache_write_tokens);
        let mut total = self.usage.total();
        total.set("input_tokens", usage.input_tokens.saturating_sub(cached));
        total.set("cache_creation_input_tokens", usage.cache_write_tokens);
        total.set("cache_read_input_tokens", usage.cache_read_tokens);
        total.set("output_tokens", usage.output_tokens);
        total
    }
}
