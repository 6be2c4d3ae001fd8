//! Gives events the block structure that every API needs.

use crate::base::write::{ToJson, object, written};
use crate::json::Object;
use crate::{Call, Event, Part};
use toolgate_parser::FREEFORM_KEY;
use toolgate_parser::json::walk;

/// More whitespace than this is not held back.
const MAX_HELD_BLANK: usize = 4 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BlockKind {
    Text,
    Thinking,
    /// An Anthropic block that only passes through.
    Other,
}

impl BlockKind {
    /// The member of an Anthropic block that holds its text, which is also the block's type.
    pub(crate) fn key(self) -> &'static str {
        if self == Self::Thinking {
            "thinking"
        } else {
            "text"
        }
    }
}

/// Takes blocks that never overlap: `start`, then its pieces, then `stop`. A call stands between blocks.
pub(crate) trait Sink {
    /// `block` is the Anthropic `content_block`, with no text yet.
    fn start(&mut self, kind: BlockKind, block: Object);
    fn text(&mut self, kind: BlockKind, text: &str);
    fn signature(&mut self, signature: &str);
    /// Any other Anthropic `delta` of the open block.
    fn delta(&mut self, delta: &Object);
    fn stop(&mut self);
    fn call(&mut self, call: &Call, id: &str);
    /// A part of an Anthropic stream that stands outside the blocks.
    fn part(&mut self, _part: Part, _json: &str) {}
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Blocks {
    open: Option<BlockKind>,
    /// The upstream's text block, which starts only once it has content: it may turn out to hold
    /// nothing but a call, and the API refuses an empty one in the next request.
    announced: Option<Object>,
    /// Set after a block was stopped for a call that has only begun. Some servers send whitespace among a
    /// call's fragments, and the API refuses a block of that alone in the next request. So it waits for words.
    blank_after_pause: Option<String>,
}

impl Blocks {
    pub(crate) fn event<S: Sink + ?Sized>(&mut self, event: &Event<'_>, sink: &mut S) {
        match event {
            Event::Text(text) => self.text(BlockKind::Text, text, sink),
            Event::Reasoning(text) => self.text(BlockKind::Thinking, text, sink),
            Event::Signature(signature) => {
                self.ensure(BlockKind::Thinking, sink);
                sink.signature(signature);
            }
            Event::Opaque {
                part: Part::BlockStart,
                json,
                ..
            } => self.start(json, sink),
            Event::Opaque {
                part: Part::BlockDelta,
                json,
                ..
            } => self.delta(json, sink),
            Event::Opaque {
                part: Part::BlockStop,
                ..
            } => self.close(sink),
            Event::Opaque { part, json, .. } => sink.part(*part, json),
            _ => {}
        }
    }

    pub(crate) fn call<S: Sink + ?Sized>(&mut self, call: &Call, id: &str, sink: &mut S) {
        self.blank_after_pause = None;
        self.stop(sink);
        sink.call(call, id);
    }

    pub(crate) fn close<S: Sink + ?Sized>(&mut self, sink: &mut S) {
        self.announced = None;
        self.blank_after_pause = None;
        self.stop(sink);
    }

    pub(crate) fn is_in_text(&self) -> bool {
        self.open == Some(BlockKind::Text)
    }

    /// Stops the open block, because a call has begun.
    pub(crate) fn pause<S: Sink + ?Sized>(&mut self, sink: &mut S) {
        self.stop(sink);
        self.blank_after_pause.get_or_insert_default();
    }

    /// Opens a text block unless some block is open.
    pub(crate) fn open_any<S: Sink + ?Sized>(&mut self, sink: &mut S) {
        if self.open.is_none() {
            self.ensure(BlockKind::Text, sink);
        }
    }

    fn text<S: Sink + ?Sized>(&mut self, kind: BlockKind, text: &str, sink: &mut S) {
        if text.is_empty() {
            return;
        }
        if kind == BlockKind::Text
            && let Some(mut held) = self.blank_after_pause.take()
        {
            held.push_str(text);
            if text.trim().is_empty() && held.len() <= MAX_HELD_BLANK {
                self.blank_after_pause = Some(held);
                return;
            }
            return self.text(kind, &held, sink);
        }
        self.ensure(kind, sink);
        sink.text(kind, text);
    }

    fn start<S: Sink + ?Sized>(&mut self, json: &str, sink: &mut S) {
        self.close(sink);
        let Some(mut block) = Object::parse(json) else {
            return;
        };
        let kind = [BlockKind::Text, BlockKind::Thinking]
            .into_iter()
            .find(|kind| block.is(kind.key()));
        if let Some(kind) = kind {
            // Any text that it came with follows as an event.
            block.set(kind.key(), "");
        }
        match kind.unwrap_or(BlockKind::Other) {
            BlockKind::Text => self.announced = Some(block),
            kind => self.begin(kind, block, sink),
        }
    }

    fn delta<S: Sink + ?Sized>(&mut self, json: &str, sink: &mut S) {
        let Some(delta) = Object::parse(json) else {
            return;
        };
        if self.announced.is_some() {
            self.ensure(BlockKind::Text, sink);
        }
        if self.open.is_some() {
            sink.delta(&delta);
        }
    }

    fn ensure<S: Sink + ?Sized>(&mut self, kind: BlockKind, sink: &mut S) {
        if self.open == Some(kind) {
            return;
        }
        self.stop(sink);
        let key = kind.key();
        let empty = || Object::of(object! { "type": key, key: "" });
        let block = self
            .announced
            .take_if(|_| kind == BlockKind::Text)
            .unwrap_or_else(empty);
        self.begin(kind, block, sink);
    }

    fn begin<S: Sink + ?Sized>(&mut self, kind: BlockKind, mut block: Object, sink: &mut S) {
        // The SDKs require the member.
        if kind == BlockKind::Thinking && block.get("signature").is_none() {
            block.set("signature", "");
        }
        self.open = Some(kind);
        sink.start(kind, block);
    }

    fn stop<S: Sink + ?Sized>(&mut self, sink: &mut S) {
        if self.open.take().is_some() {
            sink.stop();
        }
    }
}

pub(crate) fn is_signed(block: &Object) -> bool {
    block
        .get("signature")
        .is_some_and(|signature| signature != "\"\"")
}

/// The Anthropic block of a call, with whatever else the upstream put in it.
pub(crate) fn tool_use(call: &Call, id: &str, input: &str) -> Object {
    let upstream = call.block.as_deref().and_then(Object::parse);
    let mut block = upstream.unwrap_or_else(|| Object::of(object! { "type": "tool_use" }));
    block.set("id", id);
    // The gate knows a toolset's call only by the set.
    if block.get("toolset_name").is_none() {
        block.set("name", &call.name);
    }
    block.set("input", input.as_bytes());
    block
}

/// The text of a free-text tool's call, as a JSON string, with its escapes as the model wrote them.
pub(crate) fn free_text(call: &Call) -> impl ToJson {
    written(move |out| {
        match walk::get(&call.arguments, FREEFORM_KEY).filter(|json| *json != "null") {
            Some(string) if string.starts_with('"') => string.as_bytes().put(out),
            // A call that is handed over may lack the key. The client then gets the arguments as written.
            other => other.unwrap_or(&call.arguments).put(out),
        }
    })
}
