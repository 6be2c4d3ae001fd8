//! The message around the content: id, stop reason, usage and whatever an Anthropic upstream adds.

use serde_json::{Map, Value};

use crate::base::write::{NULL, ToJson, members, object};
use crate::json::Object;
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
    /// The upstream's own usage objects, kept for the members that [`Usage`] lacks.
    earlier_usage: Map<String, Value>,
    round_usage: Map<String, Value>,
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
            earlier_usage: Map::new(),
            round_usage: Map::new(),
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
        add(
            &mut self.earlier_usage,
            std::mem::take(&mut self.round_usage),
        );
    }

    /// The `message` of `message_start`.
    pub(super) fn first(&self) -> Object {
        let mut usage = self.round_usage.clone();
        usage
            .entry("input_tokens")
            .or_insert(self.input_estimate.into());
        usage.entry("output_tokens").or_insert(0.into());
        let mut message = self.message.clone();
        message.set("usage", Value::Object(usage).to_string().as_bytes());
        message
    }

    /// The whole `message_delta` event.
    pub(super) fn last_delta(&mut self, ending: ReplyEnd<'_>) -> Object {
        self.delta.set("stop_reason", stop_name(ending.stop));
        if let Stop::Sequence(sequence) = ending.stop {
            self.delta.set("stop_sequence", sequence);
        }
        let usage = self.total_usage(ending.usage).to_string().into_bytes();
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

    /// Within a round the counts are cumulative, so later ones replace earlier ones.
    fn read_usage(&mut self, holder: &Object) {
        let usage: Map<String, Value> = holder
            .get("usage")
            .and_then(|json| json.parse().ok())
            .unwrap_or_default();
        self.round_usage
            .extend(usage.into_iter().filter(|(_, value)| !value.is_null()));
    }

    fn total_usage(&mut self, usage: Usage) -> Value {
        self.next_round();
        let cached = usage
            .cache_read_tokens
            .saturating_add(usage.cache_write_tokens);
        let counts = [
            ("input_tokens", usage.input_tokens.saturating_sub(cached)),
            ("cache_creation_input_tokens", usage.cache_write_tokens),
            ("cache_read_input_tokens", usage.cache_read_tokens),
            ("output_tokens", usage.output_tokens),
        ];
        let mut total = std::mem::take(&mut self.earlier_usage);
        total.extend(counts.map(|(key, count)| (key.to_owned(), count.into())));
        Value::Object(total)
    }
}

/// Adds one round's usage to the total. serde_json's limit on nesting bounds the recursion.
fn add(total: &mut Map<String, Value>, round: Map<String, Value>) {
    for (key, value) in round {
        match (total.entry(key).or_insert(Value::Null), value) {
            (Value::Object(total), Value::Object(round)) => add(total, round),
            (Value::Array(total), Value::Array(round)) => total.extend(round),
            (total, value) => {
                let sum = total
                    .as_u64()
                    .zip(value.as_u64())
                    .map(|(total, more)| total.saturating_add(more));
                *total = sum.map_or(value, Value::from);
            }
        }
    }
}
