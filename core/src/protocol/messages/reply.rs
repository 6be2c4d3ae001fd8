//! Writes a Messages reply, streamed or whole.

use super::frame::MessageWrapper;
use crate::base::ids::Ids;
use crate::base::write::{ToJson, list, members, object, one_line, put};
use crate::json::Object;
use crate::protocol::reply::blocks::{BlockKind, Sink, is_signed, tool_use};
use crate::protocol::reply::content::Fold;
use crate::protocol::reply::{ApiWriter, ReplyEnd, ReplySpec, UNSIGNED, errors};
use crate::{Call, Error, ErrorKind, Part, Usage};
use toolgate_parser::json::walk;

const BLOCK_DELTA: &[u8] =
    b"event: content_block_delta\ndata: {\"type\":\"content_block_delta\",\"index\":";

#[derive(Debug)]
pub(crate) struct Messages {
    out: Vec<u8>,
    frame: MessageWrapper,
    /// Takes the blocks in place of `out`, when the reply does not stream.
    fold: Option<Fold>,
    opened: bool,
    /// Counted here, since the upstream's indexes restart with each round and skip dropped blocks.
    index: u64,
    /// The open block, while text may still be added to it: thinking ends with its signature.
    growing: Option<BlockKind>,
    /// The block at `index` only carries a count of tokens, and will never be stopped.
    is_counting: bool,
    /// The upstream speaks this protocol, so its thinking stays as it came, signed or not.
    is_forwarding: bool,
}

impl Messages {
    pub(crate) fn new(shape: ReplySpec, mut ids: Ids) -> Self {
        let frame = MessageWrapper::new(&ids.mint("msg_"), &shape.model, shape.input_estimate);
        let fold = if shape.stream {
            None
        } else {
            Some(Fold::default())
        };
        Self {
            out: Vec::new(),
            frame,
            fold,
            opened: false,
            index: 0,
            growing: None,
            is_counting: false,
            is_forwarding: false,
        }
    }

    /// The SDKs dispatch on the `event:` line and read the JSON's `type`, so both are written.
    fn event(&mut self, name: &str, json: impl ToJson) {
        self.open();
        put!(
            &mut self.out,
            b"event: ",
            name.as_bytes(),
            b"\ndata: ",
            one_line(json),
            b"\n\n"
        );
    }

    fn typed_event(&mut self, name: &str, members: impl ToJson) {
        self.event(name, object! { "type": name, ..members });
    }

    fn block_delta(&mut self, delta: impl ToJson) {
        put!(
            &mut self.out,
            BLOCK_DELTA,
            self.index,
            br#","delta":"#,
            delta,
            b"}\n\n"
        );
    }
}

impl Sink for Messages {
    fn start(&mut self, kind: BlockKind, block: Object) {
        if std::mem::take(&mut self.is_counting) {
            self.index += 1;
        }
        let is_complete = kind == BlockKind::Other || is_signed(&block);
        self.growing = if is_complete { None } else { Some(kind) };
        if let Some(fold) = &mut self.fold {
            return fold.start(kind, block);
        }
        self.typed_event(
            "content_block_start",
            members! { "index": self.index, "content_block": block },
        );
    }

    fn text(&mut self, kind: BlockKind, text: &str) {
        if let Some(fold) = &mut self.fold {
            return fold.text(kind, text);
        }
        let delta: &[u8] = match kind {
            BlockKind::Thinking => br#"{"type":"thinking_delta","thinking":"#,
            _ => br#"{"type":"text_delta","text":"#,
        };
        self.block_delta((delta, (text, b"}")));
    }

    fn signature(&mut self, signature: &str) {
        self.growing = None;
        if let Some(fold) = &mut self.fold {
            return fold.signature(signature);
        }
        self.block_delta(object! { "type": "signature_delta", "signature": signature });
    }

    fn delta(&mut self, delta: &Object) {
        if let Some(fold) = &mut self.fold {
            return fold.delta(delta);
        }
        self.block_delta(one_line(delta));
    }

    fn stop(&mut self) {
        if self.growing.take() == Some(BlockKind::Thinking) && !self.is_forwarding {
            self.signature(UNSIGNED);
        }
        if let Some(fold) = &mut self.fold {
            return fold.stop();
        }
        self.typed_event("content_block_stop", members! { "index": self.index });
        self.index += 1;
    }

    fn call(&mut self, call: &Call, id: &str) {
        if let Some(fold) = &mut self.fold {
            return fold.call(call, id);
        }
        self.start(BlockKind::Other, tool_use(call, id, "{}"));
        self.block_delta(object! { "type": "input_json_delta", "partial_json": &call.arguments });
        self.stop();
    }

    fn part(&mut self, part: Part, json: &str) {
        match part {
            Part::MessageStart => {
                self.is_forwarding = true;
                self.frame.read_start(json);
            }
            Part::MessageDelta => self.frame.read_delta(json),
            Part::Chunk => {}
            _ => {
                let name = walk::text(json, "type").filter(|name| !name.contains(char::is_control));
                if let Some(name) = name
                    && self.fold.is_none()
                {
                    self.event(&name, json.as_bytes());
                }
            }
        }
    }
}

impl ApiWriter for Messages {
    fn out(&mut self) -> &mut Vec<u8> {
        &mut self.out
    }

    fn held_bytes(&self) -> usize {
        self.out.len() + self.fold.as_ref().map_or(0, |fold| fold.bytes)
    }

    fn next_round(&mut self) {
        self.is_forwarding = false;
        self.frame.next_round();
    }

    fn shows_blocks(&self) -> bool {
        true
    }

    /// Claude Code adds a thinking delta's `estimated_tokens` to its counter, and stores a block only when it
    /// is stopped. So the count goes in an empty thinking block that is started and never stopped.
    fn call_progress(&mut self, _: &str, _: usize, new_bytes: usize) {
        if !self.is_counting {
            let block = object! { "type": "thinking", "thinking": "", "signature": "" };
            self.start(BlockKind::Thinking, Object::of(block));
            self.is_counting = true;
        }
        let tokens = Usage::estimate_tokens(new_bytes);
        self.block_delta(
            object! { "type": "thinking_delta", "thinking": "", "estimated_tokens": tokens },
        );
    }

    fn finish(&mut self, ending: ReplyEnd<'_>) {
        if let Some(fold) = self.fold.take() {
            let content = list(fold.closed.iter().map(String::as_bytes));
            return put!(&mut self.out, self.frame.whole(content, ending));
        }
        self.open();
        let last = self.frame.last_delta(ending);
        self.event("message_delta", last);
        self.typed_event("message_stop", b"");
    }

    fn open(&mut self) {
        if !std::mem::replace(&mut self.opened, true) {
            self.typed_event("message_start", members! { "message": self.frame.first() });
        }
    }

    /// Claude Code gives up after ten minutes of pings alone, but an empty delta always resets its timer.
    fn keep_alive(&mut self) {
        self.typed_event("ping", b"");
        if let Some(kind) = self.growing {
            self.text(kind, "");
        }
    }

    /// The open block stays open, as it does when the real API fails.
    fn fail(&mut self, error: &Error) {
        self.event("error", error_body(error));
    }
}

/// The body of an error, which is also the error event of a stream. An Anthropic upstream's own error passes as it is.
pub(super) fn error_body(error: &Error) -> Vec<u8> {
    if let Some(original) = error.original.as_deref() {
        return one_line(original.as_bytes()).to_bytes();
    }
    let (kind, _) = errors::types(error);
    let mut inner = Object::of(object! { "type": kind, "message": &error.message });
    if error.kind == ErrorKind::ContextOverflow {
        // Anthropic has no codes, but opencode looks for this one on every API.
        inner.set("code", errors::code(error));
    }
    object! { "type": "error", "error": inner }.to_bytes()
}
