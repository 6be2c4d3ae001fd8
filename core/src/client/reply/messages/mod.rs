//! Writes `/v1/messages`.

mod frame;

use self::frame::Frame;
use super::blocks::{Kind, Sink, is_signed, tool_use};
use super::content::Fold;
use super::object::Object;
use super::write::{List, OneLine, Piece, pieces, put};
use super::{Ending, Shape, UNSIGNED, Writer, errors};
use crate::ids::Ids;
use crate::{Api, Call, Error, Part};

const BLOCK_DELTA: &[u8] = b"event: content_block_delta\ndata: {\"type\":\"content_block_delta\",\"index\":";

#[derive(Debug)]
pub(super) struct Messages {
    out: Vec<u8>,
    frame: Frame,
    /// Takes the blocks in place of `out`, when the reply does not stream.
    fold: Option<Fold>,
    opened: bool,
    /// Counted here, since the upstream's indexes restart with each round and skip dropped blocks.
    index: u64,
    /// The open block, while text may still be added to it: thinking ends with its signature.
    growing: Option<Kind>,
}

impl Messages {
    pub(super) fn new(shape: Shape, mut ids: Ids) -> Self {
        let frame = Frame::new(&ids.mint("msg_"), &shape.model, shape.input_estimate);
        let fold = (!shape.stream).then(Fold::default);
        Self { out: Vec::new(), frame, fold, opened: false, index: 0, growing: None }
    }

    /// The SDKs dispatch on the `event:` line and read the JSON's `type`, so both are written.
    fn event(&mut self, name: &str, members: impl Piece) {
        self.open();
        put!(
            &mut self.out,
            b"event: ",
            name.as_bytes(),
            b"\ndata: {\"type\":",
            name,
            OneLine(members),
            b"}\n\n"
        );
    }

    fn pass_unknown(&mut self, json: &str) {
        let name = Object::parse(json).and_then(|event| event.string("type"));
        if let Some(name) = name.filter(|name| !name.contains(char::is_control)) {
            self.open();
            put!(&mut self.out, b"event: ", name.as_bytes(), b"\ndata: ", OneLine(json.as_bytes()), b"\n\n");
        }
    }
}

impl Sink for Messages {
    fn start(&mut self, kind: Kind, block: Object) {
        self.growing = (kind != Kind::Other && !is_signed(&block)).then_some(kind);
        if let Some(fold) = &mut self.fold {
            return fold.start(kind, block);
        }
        self.event(
            "content_block_start",
            pieces!(br#","index":"#, self.index, br#","content_block":"#, block),
        );
    }

    fn text(&mut self, kind: Kind, text: &str) {
        if let Some(fold) = &mut self.fold {
            return fold.text(kind, text);
        }
        let delta: &[u8] = match kind {
            Kind::Thinking => br#","delta":{"type":"thinking_delta","thinking":"#,
            _ => br#","delta":{"type":"text_delta","text":"#,
        };
        put!(&mut self.out, BLOCK_DELTA, self.index, delta, text, b"}}\n\n");
    }

    fn signature(&mut self, signature: &str) {
        self.growing = None;
        if let Some(fold) = &mut self.fold {
            return fold.signature(signature);
        }
        put!(&mut self.out, BLOCK_DELTA, self.index, br#","delta":{"type":"signature_delta","signature":"#);
        put!(&mut self.out, signature, b"}}\n\n");
    }

    fn delta(&mut self, delta: &Object) {
        if let Some(fold) = &mut self.fold {
            return fold.delta(delta);
        }
        put!(&mut self.out, BLOCK_DELTA, self.index, br#","delta":"#, OneLine(delta), b"}\n\n");
    }

    fn stop(&mut self) {
        if self.growing.take() == Some(Kind::Thinking) {
            self.signature(UNSIGNED);
        }
        if let Some(fold) = &mut self.fold {
            return fold.stop();
        }
        self.event("content_block_stop", pieces!(br#","index":"#, self.index));
        self.index += 1;
    }

    fn call(&mut self, call: &Call, id: &str) {
        if let Some(fold) = &mut self.fold {
            return fold.call(call, id);
        }
        self.start(Kind::Other, tool_use(call, id, "{}"));
        put!(
            &mut self.out,
            BLOCK_DELTA,
            self.index,
            br#","delta":{"type":"input_json_delta","partial_json":"#
        );
        put!(&mut self.out, call.arguments, b"}}\n\n");
        self.stop();
    }

    fn part(&mut self, part: Part, json: &str) {
        match part {
            Part::MessageStart => self.frame.read_start(json),
            Part::MessageDelta => self.frame.read_delta(json),
            _ if self.fold.is_none() => self.pass_unknown(json),
            _ => {}
        }
    }
}

impl Writer for Messages {
    fn out(&mut self) -> &mut Vec<u8> {
        &mut self.out
    }

    fn pending(&self) -> usize {
        self.out.len()
    }

    fn kept(&self) -> usize {
        self.fold.as_ref().map_or(0, |fold| fold.bytes)
    }

    fn next_round(&mut self) {
        self.frame.next_round();
    }

    fn finish(&mut self, ending: Ending<'_>) {
        if let Some(fold) = self.fold.take() {
            let content = List(fold.closed.iter().map(String::as_bytes));
            return put!(&mut self.out, self.frame.whole(content, ending));
        }
        self.open();
        put!(&mut self.out, b"event: message_delta\ndata: ", OneLine(self.frame.last_delta(ending)), b"\n\n");
        self.event("message_stop", b"");
    }

    fn open(&mut self) {
        if !std::mem::replace(&mut self.opened, true) {
            self.event("message_start", pieces!(br#","message":"#, self.frame.first()));
        }
    }

    /// Claude Code counts a ping as life for ten minutes only, and an empty delta for ever.
    fn keep_alive(&mut self) {
        self.event("ping", b"");
        if let Some(kind) = self.growing {
            self.text(kind, "");
        }
    }

    /// The open block stays open, as it does when the real API fails.
    fn fail(&mut self, error: &Error) {
        self.open();
        put!(&mut self.out, b"event: error\ndata: ");
        errors::write_body(&mut self.out, Api::Messages, error);
        put!(&mut self.out, b"\n\n");
    }
}
