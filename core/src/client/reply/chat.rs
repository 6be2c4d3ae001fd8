//! Writes `/v1/chat/completions`.

use super::blocks::{Kind, Sink};
use super::citations::Citations;
use super::object::Object;
use super::write::{FreeText, List, Member, Piece, pieces, put};
use super::{Ending, Shape, Writer, errors};
use crate::ids::Ids;
use crate::tool::ToolKind;
use crate::{Api, Call, Error, Stop, Usage};

#[derive(Debug)]
pub(super) struct Chat {
    shape: Shape,
    out: Vec<u8>,
    /// Everything before `choices`, which is the same in every chunk.
    head: Vec<u8>,
    opened: bool,
    calls: u64,
    citations: Citations,
    annotations: Vec<Vec<u8>>,
    /// The sum of the deltas, when they are not streamed.
    message: Object,
    kept: usize,
}

impl Chat {
    pub(super) fn new(shape: Shape, mut ids: Ids) -> Self {
        let (prefix, object) = match shape.stream {
            true => ("data: ", "chat.completion.chunk"),
            false => ("", "chat.completion"),
        };
        let mut head =
            pieces!(prefix.as_bytes(), br#"{"id":"#, ids.mint("chatcmpl-"), br#","object":"#, object);
        put!(&mut head, br#","created":"#, shape.now.unix_seconds(), br#","model":"#, shape.model);
        let mut message = Object::default();
        message.set("role", "assistant");
        message.set("content", b"null");
        message.set("refusal", b"null");
        let (out, citations, annotations) = Default::default();
        Self { shape, out, head, opened: false, calls: 0, citations, annotations, message, kept: 0 }
    }

    /// Streams a delta of one member, or adds it to the message.
    fn add(&mut self, key: &str, value: impl Piece) {
        if !self.shape.stream {
            return self.message.append(key, value);
        }
        self.open();
        put!(
            &mut self.out,
            self.head,
            br#","choices":[{"index":0,"delta":{""#,
            key.as_bytes(),
            b"\":",
            value
        );
        put!(&mut self.out, b"},\"finish_reason\":null}]}\n\n");
    }

    fn end_stream(&mut self, reason: &str, ending: Ending<'_>) {
        self.open();
        // Only a client that asked for it expects a chunk with no choices.
        let (own_chunk, usage) = (self.shape.include_usage, Tokens(ending.usage));
        put!(
            &mut self.out,
            self.head,
            br#","choices":[{"index":0,"delta":{},"finish_reason":"#,
            reason,
            b"}]"
        );
        put!(&mut self.out, Member("usage", (!own_chunk).then_some(&usage)));
        put!(&mut self.out, Member("toolgate", ending.envelope), b"}\n\n");
        if own_chunk {
            put!(&mut self.out, self.head, br#","choices":[],"usage":"#, usage, b"}\n\n");
        }
        put!(&mut self.out, b"data: [DONE]\n\n");
    }

    fn write_whole(&mut self, reason: &str, ending: Ending<'_>) {
        let mut message = std::mem::take(&mut self.message);
        if self.calls == 0 {
            // Content may be null only beside calls.
            message.append("content", "");
        }
        self.kept = 0;
        put!(&mut self.out, self.head, br#","choices":[{"index":0,"message":"#, message);
        put!(&mut self.out, br#","logprobs":null,"finish_reason":"#, reason, br#"}],"usage":"#);
        put!(&mut self.out, Tokens(ending.usage), Member("toolgate", ending.envelope), b"}");
    }

    fn keep(&mut self, bytes: usize) {
        self.kept += if self.shape.stream { 0 } else { bytes };
    }
}

impl Sink for Chat {
    fn start(&mut self, _: Kind, _: Object) {}

    fn text(&mut self, kind: Kind, text: &str) {
        self.keep(text.len());
        if kind == Kind::Thinking {
            return self.add("reasoning_content", text);
        }
        self.citations.text(text);
        self.add("content", text);
    }

    fn signature(&mut self, _: &str) {}

    fn delta(&mut self, delta: &Object) {
        self.citations.delta(delta);
    }

    fn stop(&mut self) {
        for members in self.citations.end_block() {
            self.kept += members.len();
            self.annotations.push(pieces!(br#"{"type":"url_citation","url_citation":{"#, members, b"}}"));
        }
    }

    fn call(&mut self, call: &Call, id: &str) {
        let index = self.shape.stream.then_some(self.calls);
        let mut item = pieces!(br#"[{"id":"#, id, Member("index", index));
        if self.shape.tools.get(&call.name).is_some_and(|tool| tool.kind == ToolKind::Freeform) {
            put!(&mut item, br#","type":"custom","custom":{"name":"#, call.name);
            put!(&mut item, br#","input":"#, FreeText(&call.arguments), b"}}]");
        } else {
            put!(&mut item, br#","type":"function","function":{"name":"#, call.name);
            put!(&mut item, br#","arguments":"#, call.arguments, b"}}]");
        }
        self.calls += 1;
        self.keep(item.len());
        self.add("tool_calls", item);
    }
}

impl Writer for Chat {
    fn out(&mut self) -> &mut Vec<u8> {
        &mut self.out
    }

    fn pending(&self) -> usize {
        self.out.len()
    }

    fn kept(&self) -> usize {
        self.kept
    }

    fn finish(&mut self, ending: Ending<'_>) {
        // All in one delta: the SDK cannot join lists whose items have no index.
        let annotations = std::mem::take(&mut self.annotations);
        if !annotations.is_empty() {
            self.add("annotations", List(annotations.iter()));
        }
        let reason = match ending.stop {
            Stop::ToolUse => "tool_calls",
            Stop::Refusal => "content_filter",
            _ if ending.is_unfinished() => "length",
            _ => "stop",
        };
        match self.shape.stream {
            true => self.end_stream(reason, ending),
            false => self.write_whole(reason, ending),
        }
    }

    fn open(&mut self) {
        if !std::mem::replace(&mut self.opened, true) {
            put!(
                &mut self.out,
                self.head,
                br#","choices":[{"index":0,"delta":{"role":"assistant","content":""}"#
            );
            put!(&mut self.out, b",\"finish_reason\":null}]}\n\n");
        }
    }

    fn keep_alive(&mut self) {
        self.open();
        put!(
            &mut self.out,
            self.head,
            b",\"choices\":[{\"index\":0,\"delta\":{},\"finish_reason\":null}]}\n\n"
        );
    }

    /// No `[DONE]` follows, so that a client that skips the error still sees no normal end.
    fn fail(&mut self, error: &Error) {
        put!(&mut self.out, b"data: ");
        errors::write_body(&mut self.out, Api::Chat, error);
        put!(&mut self.out, b"\n\n");
    }
}

struct Tokens(Usage);

impl Piece for Tokens {
    fn put(&self, out: &mut Vec<u8>) {
        let Usage { input_tokens, output_tokens, cache_read_tokens, reasoning_tokens, .. } = self.0;
        put!(out, br#"{"prompt_tokens":"#, input_tokens, br#","completion_tokens":"#, output_tokens);
        put!(out, br#","total_tokens":"#, input_tokens.saturating_add(output_tokens));
        put!(out, br#","prompt_tokens_details":{"cached_tokens":"#, cache_read_tokens);
        put!(out, br#"},"completion_tokens_details":{"reasoning_tokens":"#, reasoning_tokens, b"}}");
    }
}
