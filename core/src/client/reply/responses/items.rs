//! The output items of a response. Each streams its own events and ends as its whole JSON.

use super::stream::{Stage, Stream, place};
use crate::Call;
use crate::client::reply::UNSIGNED;
use crate::client::reply::blocks::is_signed;
use crate::client::reply::citations::Citations;
use crate::client::reply::object::Object;
use crate::client::reply::write::{FreeText, List, Member, OneLine, Piece, pieces, put};
use crate::ids::Ids;
use crate::tool::{Tool, ToolKind};

/// Starts an `encrypted_content` that holds an Anthropic block. The number is the format's version.
const SEAL: &str = "toolgate:1:";

/// The signed thinking block that a Responses client echoed as `encrypted_content`, if it is one of ours.
pub(crate) fn unseal_thinking(encrypted_content: &str) -> Option<&str> {
    encrypted_content.strip_prefix(SEAL)
}

#[derive(Debug)]
pub(super) struct Message {
    id: String,
    index: u64,
    place: Vec<u8>,
    /// `place`, and the `logprobs` that text events must have.
    text_place: Vec<u8>,
    text: String,
    pub(super) citations: Citations,
    annotations: Vec<Vec<u8>>,
}

impl Message {
    pub(super) fn open(stream: &mut Stream, ids: &mut Ids, index: u64) -> Self {
        let id = ids.mint("msg_");
        let place = pieces!(place(&id, index), br#","content_index":0"#);
        let text_place = pieces!(place, br#","logprobs":[]"#);
        let (text, citations, annotations) = Default::default();
        let message = Self { id, index, place, text_place, text, citations, annotations };
        stream.item(Stage::Added, index, message.item("in_progress", b""));
        stream.event("content_part.added", &message.place, "part", message.part());
        message
    }

    pub(super) fn text(&mut self, stream: &mut Stream, text: &str) {
        self.text.push_str(text);
        self.citations.text(text);
        stream.event("output_text.delta", &self.text_place, "delta", text);
    }

    pub(super) fn end_block(&mut self, stream: &mut Stream) {
        for members in self.citations.end_block() {
            let annotation = pieces!(br#"{"type":"url_citation","#, members, b"}");
            let place = pieces!(self.place, br#","annotation_index":"#, self.annotations.len() as u64);
            stream.event("output_text.annotation.added", &place, "annotation", &annotation);
            self.annotations.push(annotation);
        }
    }

    pub(super) fn close(self, stream: &mut Stream, status: &str) -> Vec<u8> {
        let part = self.part();
        stream.event("output_text.done", &self.text_place, "text", &self.text);
        stream.event("content_part.done", &self.place, "part", &part);
        let item = self.item(status, &part);
        stream.item(Stage::Done, self.index, &item);
        item
    }

    fn part(&self) -> Vec<u8> {
        let annotations = List(self.annotations.iter());
        pieces!(br#"{"type":"output_text","text":"#, self.text, br#","annotations":"#, annotations, b"}")
    }

    fn item(&self, status: &str, part: &[u8]) -> Vec<u8> {
        let mut item = pieces!(br#"{"id":"#, self.id, br#","type":"message","status":"#, status);
        put!(&mut item, br#","role":"assistant","content":["#, part, b"]}");
        item
    }
}

/// Reasoning goes out as a summary, which is the part that Codex and opencode show.
#[derive(Debug)]
pub(super) struct Reasoning {
    id: String,
    index: u64,
    place: Vec<u8>,
    text: String,
    /// The Anthropic block that it stands for.
    pub(super) block: Object,
}

impl Reasoning {
    pub(super) fn open(stream: &mut Stream, ids: &mut Ids, index: u64, block: Object) -> Self {
        let id = ids.mint("rs_");
        let place = pieces!(place(&id, index), br#","summary_index":0"#);
        let reasoning = Self { id, index, place, text: String::new(), block };
        stream.item(Stage::Added, index, reasoning.item(b"", None));
        reasoning
    }

    pub(super) fn text(&mut self, stream: &mut Stream, text: &str) {
        if self.text.is_empty() {
            stream.event("reasoning_summary_part.added", &self.place, "part", self.part());
        }
        self.text.push_str(text);
        stream.event("reasoning_summary_text.delta", &self.place, "delta", text);
    }

    pub(super) fn close(mut self, stream: &mut Stream) -> Vec<u8> {
        let mut part = Vec::new();
        if !self.text.is_empty() {
            part = self.part();
            stream.event("reasoning_summary_text.done", &self.place, "text", &self.text);
            stream.event("reasoning_summary_part.done", &self.place, "part", &part);
            self.block.set("thinking", &self.text);
        }
        // Anthropic wants a signed block back unchanged, and this is the one member that clients echo unread.
        let sealed = match is_signed(&self.block) || self.block.is("redacted_thinking") {
            true => String::from_utf8_lossy(&pieces!(SEAL.as_bytes(), self.block)).into_owned(),
            false => UNSIGNED.to_owned(),
        };
        let item = self.item(&part, Some(sealed));
        stream.item(Stage::Done, self.index, &item);
        item
    }

    fn part(&self) -> Vec<u8> {
        pieces!(br#"{"type":"summary_text","text":"#, self.text, b"}")
    }

    fn item(&self, part: &[u8], sealed: Option<String>) -> Vec<u8> {
        let sealed = Member("encrypted_content", sealed);
        pieces!(br#"{"id":"#, self.id, br#","type":"reasoning","summary":["#, part, b"]", sealed, b"}")
    }
}

/// A whole call, as the kind of item that its tool was declared for.
pub(super) struct CallItem<'a> {
    pub(super) call: &'a Call,
    pub(super) call_id: &'a str,
    pub(super) tool: Option<&'a Tool>,
    pub(super) index: u64,
}

impl CallItem<'_> {
    pub(super) fn write(&self, stream: &mut Stream, ids: &mut Ids) -> Vec<u8> {
        let arguments = self.call.arguments.as_str();
        match self.tool.map(|tool| tool.kind) {
            Some(ToolKind::Search) => self.search(stream, &ids.mint("tsc_")),
            Some(ToolKind::Freeform) => {
                self.named(stream, &ids.mint("ctc_"), "custom_tool_call", "input", FreeText(arguments))
            }
            _ => self.named(stream, &ids.mint("fc_"), "function_call", "arguments", arguments),
        }
    }

    fn named(&self, stream: &mut Stream, id: &str, kind: &str, key: &str, value: impl Piece) -> Vec<u8> {
        let (namespace, name) = match self.tool.and_then(|tool| tool.namespace.as_ref()) {
            Some((namespace, name)) => (Some(namespace), name),
            None => (None, &self.call.name),
        };
        let head =
            pieces!(self.head(id, kind), br#","name":"#, name, Member("namespace", namespace), b",", key);
        let (value, place) = (pieces!(value), place(id, self.index));
        stream.item(Stage::Added, self.index, pieces!(head, br#":"","status":"in_progress"}"#));
        stream.event(&format!("{kind}_{key}.delta"), &place, "delta", &value);
        stream.event(&format!("{kind}_{key}.done"), &pieces!(place, br#","name":"#, name), key, &value);
        let item = pieces!(head, b":", value, br#","status":"completed"}"#);
        stream.item(Stage::Done, self.index, &item);
        item
    }

    fn search(&self, stream: &mut Stream, id: &str) -> Vec<u8> {
        let mut item = self.head(id, "tool_search_call");
        put!(&mut item, br#","execution":"client","status":"completed","arguments":"#);
        put!(&mut item, OneLine(self.call.arguments.as_bytes()), b"}");
        stream.item(Stage::Added, self.index, &item);
        stream.item(Stage::Done, self.index, &item);
        item
    }

    fn head(&self, id: &str, kind: &str) -> Vec<u8> {
        pieces!(br#"{"id":"#, id, br#","type":"#, kind, br#","call_id":"#, self.call_id)
    }
}
