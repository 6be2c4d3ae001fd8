//! Folds a stream into Anthropic content blocks, as the API's own SDKs do.

use serde::de::IgnoredAny;

use super::blocks::{BlockKind, Blocks, Sink, tool_use};
use crate::base::write::{ToJson, list};
use crate::json::Object;
use crate::{Call, Event, Part};
use toolgate_parser::json::walk;

/// Folds events into Anthropic content blocks.
#[derive(Clone, Debug, Default)]
pub(crate) struct AnthropicBlocks {
    blocks: Blocks,
    fold: Fold,
}

impl AnthropicBlocks {
    /// Takes text, reasoning, signatures and opaque parts.
    pub(crate) fn event(&mut self, event: &Event<'_>) {
        self.blocks.event(event, &mut self.fold);
    }

    pub(crate) fn call(&mut self, call: &Call, id: &str) {
        self.blocks.call(call, id, &mut self.fold);
    }

    /// Closes the open block.
    pub(crate) fn close(&mut self) {
        self.blocks.close(&mut self.fold);
    }

    /// The blocks, each a JSON object, and the id of the latest container.
    pub(crate) fn finish(mut self) -> (Vec<String>, Option<String>) {
        self.close();
        (self.fold.closed, self.fold.container_id)
    }

    pub(crate) fn held_bytes(&self) -> usize {
        self.fold.bytes
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Fold {
    pub(crate) closed: Vec<String>,
    pub(crate) bytes: usize,
    open: Object,
    /// The pieces of a server tool's input. They are decoded together, since one may end inside a character.
    input: Object,
    container_id: Option<String>,
}

impl Sink for Fold {
    fn start(&mut self, _: BlockKind, block: Object) {
        self.bytes += block.bytes();
        self.open = block;
    }

    fn text(&mut self, kind: BlockKind, text: &str) {
        self.bytes += text.len();
        self.open.append(kind.key(), text);
    }

    fn signature(&mut self, signature: &str) {
        self.bytes += signature.len();
        self.open.set("signature", signature);
    }

    fn delta(&mut self, delta: &Object) {
        for (key, json) in delta
            .members()
            .filter(|&(key, json)| key != "type" && json != b"null")
        {
            self.bytes += json.len();
            match key {
                "partial_json" => self.input.append(key, json),
                "citation" => self.open.append("citations", list([json].into_iter())),
                _ => self.open.append(key, json),
            }
        }
    }

    fn stop(&mut self) {
        let mut block = std::mem::take(&mut self.open);
        let input = std::mem::take(&mut self.input).string("partial_json");
        if let Some(input) = input.filter(|input| serde_json::from_str::<IgnoredAny>(input).is_ok())
        {
            block.set("input", input.as_bytes());
        }
        self.closed.push(block.to_json());
    }

    fn call(&mut self, call: &Call, id: &str) {
        let block = tool_use(call, id, &call.arguments);
        self.bytes += block.bytes();
        self.closed.push(block.to_json());
    }

    fn part(&mut self, part: Part, json: &str) {
        let holder = match part {
            Part::MessageStart => Some(json),
            Part::MessageDelta => walk::get(json, "delta"),
            _ => None,
        };
        if let Some(id) =
            holder.and_then(|holder| walk::text(walk::get(holder, "container")?, "id"))
        {
            self.container_id = Some(id.into());
        }
    }
}
