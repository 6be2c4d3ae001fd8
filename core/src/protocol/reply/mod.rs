//! Writes the reply to a client, by its protocol's writer. The other files here hold what the writers share.
//!
//! ```text
//! Event -> Blocks -> Sink: messages | chat | responses -> bytes
//!                          Fold (content for a stored history)
//! ```
//!
//! [`Blocks`] turns events into well-nested blocks, and each API writes those. A reply that does not
//! stream sees the very same calls, and only writes later.
//!
//! It may use `conversation`, `json` and the protocols' folders.

pub(super) mod blocks;
mod call_ids;
pub(crate) mod chunk;
pub(super) mod citations;
pub(super) mod content;
pub(super) mod errors;
#[cfg(test)]
mod tests;
pub(super) mod usage;

use std::fmt::Debug;

pub(crate) use call_ids::CallIds;
pub(crate) use content::AnthropicBlocks;
pub(crate) use errors::error_response;

use self::blocks::{Blocks, Sink};
use crate::base::ids::Ids;
use crate::base::write::{object, to_json};
use crate::json::Object;
use crate::{Api, Call, Error, Event, Part, Stop, Time, Tools, Usage};

/// Room for one delta, so that a buffer that was just taken grows in one step. The binaries' allocator
/// caches blocks up to this size for each thread.
const FIRST_CAPACITY: usize = 256;

/// Stands for the signature of reasoning that has none, which some clients would not send back.
/// History repair knows it, and keeps it from an Anthropic upstream.
pub(crate) const UNSIGNED: &str = "toolgate-unsigned";

/// What the client asked for.
#[derive(Clone, Debug)]
pub(crate) struct ReplySpec {
    pub(crate) api: Api,
    pub(crate) stream: bool,
    /// As the client named it.
    pub(crate) model: String,
    pub(crate) include_usage: bool,
    pub(crate) stores_items: bool,
    pub(crate) tools: Tools,
    /// The client sent `functions`, and reads a call from `function_call`.
    pub(crate) legacy_functions: bool,
    /// The client's tool choice demands a call.
    pub(crate) forces_call: bool,
    /// The request's members as the client wrote them, for a protocol whose replies repeat them.
    pub(crate) request: Object,
    /// Stands in for the prompt's size until the upstream gives one.
    pub(crate) input_estimate: u64,
    pub(crate) seed: u64,
    pub(crate) now: Time,
}

/// The `toolgate` member of a reply that pauses for tools.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RunNotice<'a> {
    pub(crate) run: &'a str,
    pub(crate) narration: &'a str,
}

to_json! {
    [] RunNotice<'_>: |it, out| object! { "run": it.run, "narration": it.narration }.put(out);
}

/// How a reply ends.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ReplyEnd<'a> {
    pub(crate) stop: &'a Stop,
    pub(crate) usage: Usage,
    pub(crate) envelope: Option<RunNotice<'a>>,
    pub(crate) now: Time,
}

impl ReplyEnd<'_> {
    /// Whether the answer stops short for want of room. The OpenAI APIs have one word for all of these.
    pub(crate) fn is_unfinished(&self) -> bool {
        match self.stop {
            Stop::MaxTokens | Stop::Pause => true,
            Stop::Other(reason) => reason == "model_context_window_exceeded",
            _ => false,
        }
    }
}

/// One API's way to write a reply. A stream opens itself before the first thing it writes.
pub(crate) trait ApiWriter: Sink + Debug + Send + Sync {
    fn out(&mut self) -> &mut Vec<u8>;
    /// The bytes not yet taken, and those kept for the reply's end.
    fn held_bytes(&self) -> usize;
    fn next_round(&mut self) {}
    /// Writes what was waiting for more text, if the client should not wait for that.
    fn flush(&mut self) {}
    /// Whether its clients may wait for the end of a block before they show it.
    fn shows_blocks(&self) -> bool {
        false
    }
    /// The prose so far is complete. Its block has been stopped.
    fn end_prose(&mut self) {}
    /// Shows that a call to `tool` has grown by `new_bytes` to `bytes`, in a form that the API's own agent
    /// displays and does not store. No block is open.
    fn call_progress(&mut self, _tool: &str, _bytes: usize, _new_bytes: usize) {}
    /// False if the API has no place for a refusal but the text.
    fn refusal(&mut self, _text: &str) -> bool {
        false
    }
    fn take_response(&mut self) -> Option<Vec<u8>> {
        None
    }
    fn finish(&mut self, ending: ReplyEnd<'_>);
    /// Streams only, like the two below.
    fn open(&mut self);
    fn keep_alive(&mut self);
    fn fail(&mut self, error: &Error);
}

/// One reply, in the client's API. After [`finish`](Self::finish) or [`fail`](Self::fail) it writes no more.
#[derive(Debug)]
pub(crate) struct Reply {
    pub(crate) api: Api,
    pub(crate) stream: bool,
    blocks: Blocks,
    writer: Box<dyn ApiWriter>,
    /// Keep-alives since the last content.
    idle: u32,
    /// The reply has a refusal in a member of its own.
    has_refusal: bool,
    ended: bool,
}

impl Reply {
    /// Five minutes at the default interval. Claude Code gives up after ten minutes of pings alone.
    const IDLE_BEFORE_EMPTY_BLOCK: u32 = 60;

    pub(crate) fn new(shape: ReplySpec) -> Self {
        let ReplySpec { api, stream, .. } = shape;
        let ids = Ids::new(shape.seed);
        let writer = (api.protocol().new_writer)(shape, ids);
        Self {
            api,
            stream,
            blocks: Blocks::default(),
            writer,
            idle: 0,
            has_refusal: false,
            ended: false,
        }
    }

    /// Takes text, reasoning, signatures and opaque parts. Calls go through [`call`](Self::call).
    pub(crate) fn event(&mut self, event: &Event<'_>) {
        if self.ended {
            return;
        }
        if self.stream {
            self.writer.out().reserve(FIRST_CAPACITY);
        }
        if !matches!(
            event,
            Event::Opaque {
                part: Part::Chunk,
                ..
            }
        ) {
            self.idle = 0;
        }
        self.blocks.event(event, self.writer.as_mut());
    }

    pub(crate) fn call(&mut self, call: &Call, id: &str) {
        self.idle = 0;
        if !self.ended {
            self.blocks.call(call, id, self.writer.as_mut());
        }
    }

    /// The model has begun a call, which may take minutes. Ends the prose before it, so that a client shows that.
    /// Thinking stays open, since its signature may come with the call.
    pub(crate) fn call_started(&mut self) {
        if !self.streams_blocks() {
            return;
        }
        if self.blocks.is_in_text() {
            self.blocks.pause(self.writer.as_mut());
        }
        self.writer.end_prose();
    }

    /// Shows how far a call has come. What this writes breaks the API's rules for blocks, so it is only for
    /// an agent that is known to take it.
    pub(crate) fn call_progress(&mut self, tool: &str, bytes: usize, new_bytes: usize) {
        if self.streams_blocks() {
            self.idle = 0;
            self.blocks.pause(self.writer.as_mut());
            self.writer.call_progress(tool, bytes, new_bytes);
        }
    }

    fn streams_blocks(&self) -> bool {
        self.stream && !self.ended && self.writer.shows_blocks()
    }

    /// Writes anything that was waiting for more text. Called after each read from the upstream.
    pub(crate) fn flush(&mut self) {
        if !self.ended {
            self.writer.flush();
        }
    }

    pub(crate) fn refusal(&mut self, text: &str) {
        self.blocks.close(self.writer.as_mut());
        self.has_refusal = !self.ended && self.writer.refusal(text);
        if !self.has_refusal {
            self.event(&Event::Text(text.into()));
        }
    }

    /// Closes the open block, because the next events come from another upstream request.
    pub(crate) fn next_round(&mut self) {
        if !self.ended {
            self.blocks.close(self.writer.as_mut());
            self.writer.next_round();
        }
    }

    /// Writes an event that changes nothing, and that resets the idle timer of the API's clients.
    pub(crate) fn keep_alive(&mut self) {
        if !self.stream || self.ended {
            return;
        }
        self.idle = self.idle.saturating_add(1);
        if self.api.protocol().needs_open_block_when_idle
            && self.idle > Self::IDLE_BEFORE_EMPTY_BLOCK
        {
            self.blocks.open_any(self.writer.as_mut());
        }
        self.writer.keep_alive();
    }

    pub(crate) fn finish(
        &mut self,
        stop: &Stop,
        usage: &Usage,
        envelope: Option<RunNotice<'_>>,
        now: Time,
    ) {
        if std::mem::replace(&mut self.ended, true) {
            return;
        }
        self.blocks.close(self.writer.as_mut());
        // OpenAI's SDK raises an error for a filtered reply, which would hide the refusal's text
        // from its caller. So the reply ends normally.
        let stop = if self.has_refusal && *stop == Stop::Refusal {
            &Stop::EndTurn
        } else {
            stop
        };
        self.writer.finish(ReplyEnd {
            stop,
            usage: *usage,
            envelope,
            now,
        });
    }

    /// Ends a stream with the API's error event. A reply that does not stream is left alone, since
    /// the caller sends an error response in its place.
    pub(crate) fn fail(&mut self, error: &Error) {
        if self.stream && !std::mem::replace(&mut self.ended, true) {
            self.writer.fail(error);
        }
    }

    pub(crate) fn has_output(&mut self) -> bool {
        !self.writer.out().is_empty()
    }

    pub(crate) fn take(&mut self) -> Vec<u8> {
        std::mem::take(self.writer.out())
    }

    pub(crate) fn take_response(&mut self) -> Option<Vec<u8>> {
        self.writer.take_response()
    }

    pub(crate) fn content_type(&self) -> &'static str {
        if self.stream {
            self.api.protocol().stream_type
        } else {
            "application/json"
        }
    }

    pub(crate) fn held_bytes(&self) -> usize {
        self.writer.held_bytes()
    }
}

/// The name that Anthropic's API has for `stop`.
pub(crate) fn stop_name(stop: &Stop) -> &str {
    match stop {
        Stop::ToolUse => "tool_use",
        Stop::MaxTokens => "max_tokens",
        Stop::Sequence(_) => "stop_sequence",
        Stop::Refusal => "refusal",
        Stop::Pause => "pause_turn",
        Stop::Other(name) => name,
        _ => "end_turn",
    }
}
