//! Writes `/v1/responses`.

mod items;
mod stream;

pub(crate) use items::unseal_thinking;

use self::items::{CallItem, Message, Reasoning};
use self::stream::Stream;
use super::blocks::{Kind, Sink};
use super::object::Object;
use super::write::{List, Member, Piece, pieces, put};
use super::{Ending, Shape, Writer, errors};
use crate::ids::Ids;
use crate::{Call, Error, Stop, Tools, Usage};

#[derive(Debug)]
pub(super) struct Responses {
    stream: Stream,
    ids: Ids,
    tools: Tools,
    /// The members that every copy of the response object starts with.
    head: Vec<u8>,
    /// The finished items. The last event repeats them all, so even a stream keeps them.
    output: Vec<Vec<u8>>,
    open: Option<Item>,
    kept: usize,
}

#[derive(Debug)]
enum Item {
    /// It outlasts a block, since Anthropic starts a new one at every citation, even in mid-sentence.
    Message(Message),
    Reasoning(Reasoning),
}

impl Responses {
    pub(super) fn new(shape: Shape, mut ids: Ids) -> Self {
        let mut head = pieces!(br#"{"id":"#, ids.mint("resp_"), br#","object":"response","created_at":"#);
        put!(&mut head, shape.now.unix_seconds(), br#","model":"#, shape.model);
        // Typed clients require these members. They do not echo the request, which every keep-alive would repeat.
        put!(&mut head, br#","store":false,"parallel_tool_calls":true,"tool_choice":"auto","tools":[]"#);
        let stream = Stream::new(shape.stream);
        Self { stream, ids, tools: shape.tools, head, output: Vec::new(), open: None, kept: 0 }
    }

    /// Closes the open item and gives the next one's index.
    fn next_index(&mut self) -> u64 {
        self.close("completed");
        self.output.len() as u64
    }

    fn close(&mut self, status: &str) {
        self.open();
        match self.open.take() {
            Some(Item::Message(message)) => self.output.push(message.close(&mut self.stream, status)),
            Some(Item::Reasoning(reasoning)) => self.output.push(reasoning.close(&mut self.stream)),
            None => {}
        }
    }

    fn progress(&mut self, name: &str) {
        let rest =
            br#","status":"in_progress","error":null,"incomplete_details":null,"output":[],"usage":null}"#;
        self.stream.event(name, b"", "response", pieces!(self.head, rest));
    }

    /// Writes the final response. `members` are the rest of it, and `place` stands beside it in the event.
    fn end(&mut self, status: &str, members: &[u8], place: &[u8]) {
        let output = std::mem::take(&mut self.output);
        let response = pieces!(
            self.head,
            br#","status":"#,
            status,
            br#","output":"#,
            List(output.iter()),
            members,
            b"}"
        );
        self.kept = 0;
        match self.stream.enabled {
            true => self.stream.event(status, place, "response", response),
            false => self.stream.out = response,
        }
    }
}

impl Sink for Responses {
    fn start(&mut self, kind: Kind, block: Object) {
        if kind == Kind::Text && !matches!(self.open, Some(Item::Message(_))) {
            let index = self.next_index();
            self.open = Some(Item::Message(Message::open(&mut self.stream, &mut self.ids, index)));
        } else if kind == Kind::Thinking || block.is("redacted_thinking") {
            let index = self.next_index();
            self.kept += block.bytes();
            self.open = Some(Item::Reasoning(Reasoning::open(&mut self.stream, &mut self.ids, index, block)));
        } else if kind == Kind::Other && self.open.is_some() {
            self.close("completed");
        }
    }

    fn text(&mut self, _: Kind, text: &str) {
        self.kept += text.len();
        match &mut self.open {
            Some(Item::Message(message)) => message.text(&mut self.stream, text),
            Some(Item::Reasoning(reasoning)) => reasoning.text(&mut self.stream, text),
            None => {}
        }
    }

    fn signature(&mut self, signature: &str) {
        if let Some(Item::Reasoning(reasoning)) = &mut self.open {
            self.kept += signature.len();
            reasoning.block.set("signature", signature);
        }
    }

    fn delta(&mut self, delta: &Object) {
        if let Some(Item::Message(message)) = &mut self.open {
            self.kept += delta.bytes();
            message.citations.delta(delta);
        }
    }

    fn stop(&mut self) {
        match &mut self.open {
            Some(Item::Message(message)) => message.end_block(&mut self.stream),
            Some(Item::Reasoning(_)) => self.close("completed"),
            None => {}
        }
    }

    fn call(&mut self, call: &Call, call_id: &str) {
        let index = self.next_index();
        let item = CallItem { call, call_id, tool: self.tools.get(&call.name), index };
        let item = item.write(&mut self.stream, &mut self.ids);
        self.kept += item.len();
        self.output.push(item);
    }
}

impl Writer for Responses {
    fn out(&mut self) -> &mut Vec<u8> {
        &mut self.stream.out
    }

    fn pending(&self) -> usize {
        self.stream.out.len()
    }

    fn kept(&self) -> usize {
        self.kept
    }

    fn next_round(&mut self) {
        if self.open.is_some() {
            self.close("completed");
        }
    }

    fn finish(&mut self, ending: Ending<'_>) {
        let reason = match ending.stop {
            Stop::Refusal => Some("content_filter"),
            _ => ending.is_unfinished().then_some("max_output_tokens"),
        };
        let status = if reason.is_some() { "incomplete" } else { "completed" };
        self.close(status);
        let details = reason.map(|reason| pieces!(br#"{"reason":"#, reason, b"}"));
        let envelope = pieces!(Member("toolgate", ending.envelope));
        let usage = Tokens(ending.usage);
        let members =
            pieces!(br#","error":null,"incomplete_details":"#, details, br#","usage":"#, usage, envelope);
        self.end(status, &members, &envelope);
    }

    fn open(&mut self) {
        if !self.stream.has_begun() {
            self.progress("created");
            self.progress("in_progress");
        }
    }

    fn keep_alive(&mut self) {
        self.open();
        self.progress("in_progress");
    }

    /// The open item is never marked done, since Codex would keep half an answer in its history.
    fn fail(&mut self, error: &Error) {
        self.open();
        let mut members = pieces!(br#","error":{"code":"#, errors::failed_response_code(error));
        put!(&mut members, br#","message":"#, error.message, br#"},"incomplete_details":null,"usage":null"#);
        self.end("failed", &members, b"");
    }
}

struct Tokens(Usage);

impl Piece for Tokens {
    fn put(&self, out: &mut Vec<u8>) {
        let Usage { input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, .. } = self.0;
        put!(out, br#"{"input_tokens":"#, input_tokens, br#","input_tokens_details":{"cached_tokens":"#);
        put!(out, cache_read_tokens, br#","cache_write_tokens":"#, cache_write_tokens);
        put!(
            out,
            br#"},"output_tokens":"#,
            output_tokens,
            br#","output_tokens_details":{"reasoning_tokens":"#
        );
        put!(
            out,
            self.0.reasoning_tokens,
            br#"},"total_tokens":"#,
            input_tokens.saturating_add(output_tokens),
            b"}"
        );
    }
}
