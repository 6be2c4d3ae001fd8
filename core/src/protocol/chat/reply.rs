//! Writes a chat completions reply, streamed or whole.
//!
//! Text, reasoning and calls come as events, since the parser may have changed them. From a chat
//! server, everything else is [forwarded](super::forwarded). It may use the shared reply code.

use std::mem;

use toolgate_parser::ToolKind;
use toolgate_parser::json::walk;

use super::forwarded::{CallMembers, Forwarded, ReasoningForm};
use crate::base::ids::Ids;
use crate::base::write::{NULL, ToJson, escaped, list, members, object, one_line, put};
use crate::conversation::seal::{CALL_SIGNATURE, DETAILS, Seal};
use crate::json::Object;
use crate::protocol::reply::blocks::{BlockKind, Sink, free_text};
use crate::protocol::reply::chunk::{Chunk, says_something};
use crate::protocol::reply::citations::Citations;
use crate::protocol::reply::{ApiWriter, ReplyEnd, ReplySpec, errors};
use crate::{Call, Error, Part, Stop, Usage};

#[derive(Debug)]
pub(crate) struct Chat {
    spec: ReplySpec,
    out: Vec<u8>,
    /// The members that every chunk starts with.
    head: Vec<u8>,
    /// The head is final: a chunk has been written, or the server's own id has been taken.
    is_head_fixed: bool,
    opened: bool,
    is_first_round: bool,
    calls: u64,
    /// Every call so far came natively from a chat server.
    has_only_forwarded_calls: bool,
    has_chat_upstream: bool,
    citations: Citations,
    annotations: Vec<Vec<u8>>,
    forwarded: Forwarded,
    /// The signatures for coming calls, and the `reasoning_details` of a reply that does not stream.
    seal: Seal,
    /// The reply's own members so far, when they are not streamed.
    message: Object,
    /// Its content so far, when that is a list of parts.
    parts: Vec<ContentPart>,
    /// The size of what waits for the reply's end.
    kept: usize,
}

#[derive(Debug)]
enum ContentPart {
    Text(BlockKind, String),
    Other(String),
}

impl Chat {
    pub(crate) fn new(spec: ReplySpec, mut ids: Ids) -> Self {
        Self {
            head: head(&spec, ids.mint("chatcmpl-"), spec.now.unix_seconds()),
            spec,
            out: Vec::new(),
            is_head_fixed: false,
            opened: false,
            is_first_round: true,
            calls: 0,
            has_only_forwarded_calls: true,
            has_chat_upstream: false,
            citations: Citations::default(),
            annotations: Vec::new(),
            forwarded: Forwarded::default(),
            seal: Seal::default(),
            message: Object::of(object! { "role": "assistant", "content": NULL, "refusal": NULL }),
            parts: Vec::new(),
            kept: 0,
        }
    }

    /// Streams a delta of one member, or adds it to the message.
    fn add(&mut self, key: &str, value: impl ToJson) {
        if self.spec.stream {
            self.chunk((escaped([key]), (b":", value)), NULL, b"");
        } else {
            self.message.append(key, value);
        }
    }

    /// Writes a chunk, with whatever is waiting to be forwarded.
    fn chunk(&mut self, delta: impl ToJson, reason: impl ToJson, beside: impl ToJson) {
        self.open();
        let (out, forwarded) = (&mut self.out, &mut self.forwarded);
        put!(
            out,
            self.head,
            br#","choices":[{"index":0,"delta":{"#,
            delta
        );
        if !forwarded.delta.is_empty() {
            put!(out, one_line(mem::take(&mut forwarded.delta).spread()));
        }
        put!(out, b"}");
        if !forwarded.choice.is_empty() {
            put!(out, one_line(mem::take(&mut forwarded.choice).spread()));
        }
        put!(out, br#","finish_reason":"#, reason, b"}]");
        if mem::take(&mut forwarded.has_new_top) {
            put!(out, one_line(forwarded.top.spread()));
        }
        put!(out, beside, b"}\n\n");
        forwarded.has_news = false;
    }

    fn read_chunk(&mut self, json: &str) {
        // Write the last chunk's members first. Merging two deltas would need to know what their
        // members mean.
        self.flush();
        self.has_chat_upstream = true;
        let id = walk::get(json, "id").filter(|id| id.starts_with('"') && says_something(id));
        if let Some(id) = id
            && !self.is_head_fixed
        {
            let created = walk::get(json, "created").and_then(|time| time.parse().ok());
            let created = created.unwrap_or(self.spec.now.unix_seconds());
            self.head = head(&self.spec, id.as_bytes(), created);
            self.is_head_fixed = true;
        }
        self.forwarded.read(Chunk::read(json));
        for part in mem::take(&mut self.forwarded.parts) {
            if self.spec.stream {
                self.add("content", (b"[", (one_line(part.as_bytes()), b"]")));
            } else {
                self.kept += part.len();
                self.parts.push(ContentPart::Other(part));
            }
        }
    }

    /// The round has an answer, so its `reasoning_details` are those that the client must send back.
    #[inline]
    fn release_details(&mut self) {
        if self.forwarded.details.is_empty() {
            return;
        }
        for details in self.forwarded.take_details() {
            if self.spec.stream {
                // The waiting choice members, such as log probabilities, belong to the next text,
                // so this chunk must not take them.
                let choice = mem::take(&mut self.forwarded.choice);
                self.add(DETAILS, one_line(details.as_bytes()));
                self.forwarded.choice = choice;
            } else {
                self.kept += details.len();
                self.seal
                    .add_details(serde_json::from_str(&details).unwrap_or_default());
            }
        }
    }

    /// Adds to the content of a reply that does not stream.
    fn add_to_content(&mut self, kind: BlockKind, text: &str) {
        match self.parts.last_mut() {
            Some(ContentPart::Text(last_kind, last)) if *last_kind == kind => last.push_str(text),
            _ => self.parts.push(ContentPart::Text(kind, text.to_owned())),
        }
    }

    fn finish_reason<'a>(&'a self, ending: ReplyEnd<'_>) -> &'a str {
        let own = match ending.stop {
            Stop::ToolUse if self.spec.legacy_functions => "function_call",
            Stop::ToolUse => "tool_calls",
            Stop::Refusal => "content_filter",
            _ if ending.is_unfinished() => "length",
            _ => "stop",
        };
        let Some(theirs) = self.forwarded.finish_reason.as_deref() else {
            return own;
        };
        let is_kept = match theirs {
            // OpenAI ends a call that the client has forced in this way. Anywhere else it is a server's
            // mistake, after which some agents do not run the calls.
            "stop" => self.spec.forces_call && self.calls > 0 && self.has_only_forwarded_calls,
            "tool_calls" | "function_call" | "length" => false,
            _ => own == "stop",
        };
        if is_kept && self.is_first_round {
            theirs
        } else {
            own
        }
    }

    /// The server's own usage, with toolgate's counts where the server's are missing or are not the whole turn's.
    fn usage(&self, counted: Usage) -> Option<Object> {
        let mut usage = self.forwarded.usage.total();
        let has_ended_by_itself = self.is_first_round && self.forwarded.finish_reason.is_some();
        let has_counts = usage.get("prompt_tokens").is_some_and(|count| count != "0");
        if has_ended_by_itself && has_counts {
            return Some(usage);
        }
        let is_asked_for = self.spec.include_usage || !self.spec.stream;
        if self.has_chat_upstream && usage.is_empty() && !is_asked_for {
            return None;
        }
        usage.overlay(&Object::of(tokens(counted)));
        Some(usage)
    }

    fn end_stream(&mut self, reason: &str, ending: ReplyEnd<'_>) {
        let mut usage = self.usage(ending.usage);
        // Only a client that asked for it expects a chunk with no choices.
        let own_chunk = if self.spec.include_usage {
            usage.take()
        } else {
            None
        };
        // Clients take these members from the last chunk.
        self.forwarded.has_new_top = true;
        let beside = members! { "usage": usage.map(one_line), "toolgate": ending.envelope };
        self.chunk(b"", reason, beside);
        if let Some(usage) = own_chunk {
            let rest = members! { "choices": b"[]", "usage": usage, ..self.forwarded.top.spread() };
            put!(&mut self.out, self.head, one_line(rest), b"}\n\n");
        }
        put!(&mut self.out, b"data: [DONE]\n\n");
    }

    fn write_whole(&mut self, reason: &str, ending: ReplyEnd<'_>) {
        let mut message = mem::take(&mut self.message);
        let forwarded = Object::of(object! { ..self.forwarded.delta.spread() });
        let has_media = ["audio", "images"]
            .iter()
            .any(|key| forwarded.get(key).is_some());
        match &self.parts[..] {
            // Content may be null only beside something else.
            [] if self.calls > 0 || has_media || message.get("refusal").is_some() => {}
            [] => message.set("content", ""),
            [ContentPart::Text(BlockKind::Text, text)] => message.set("content", text),
            parts => message.set("content", list(parts.iter())),
        }
        if !self.seal.details.is_empty() {
            let details = serde_json::to_vec(&self.seal.details).unwrap_or_default();
            message.set(DETAILS, details);
        }
        message.merge(&forwarded, &[]);
        let members = &self.forwarded.choice;
        let logprobs = if members.has("logprobs") {
            None
        } else {
            Some(NULL)
        };
        let choice = object! {
            "index": 0, "message": message, "logprobs": logprobs, ..members.spread(), "finish_reason": reason
        };
        let rest = members! {
            "usage": self.usage(ending.usage), ..self.forwarded.top.spread(), "toolgate": ending.envelope
        };
        put!(
            &mut self.out,
            self.head,
            br#","choices":["#,
            choice,
            b"]",
            rest,
            b"}"
        );
        self.parts.clear();
        self.kept = 0;
    }

    /// Counts bytes that a whole reply holds until its end.
    fn keep(&mut self, bytes: usize) {
        if !self.spec.stream {
            self.kept += bytes;
        }
    }

    fn tool_call(&mut self, call: &Call, id: &str) -> Vec<u8> {
        let tool = self.spec.tools.spec(&call.name);
        let (kind, payload) = if tool.is_some_and(|tool| tool.kind == ToolKind::Freeform) {
            ("custom", members! { "input": free_text(call) }.to_bytes())
        } else {
            (
                "function",
                members! { "arguments": &call.arguments }.to_bytes(),
            )
        };
        let index = if self.spec.stream {
            Some(self.calls)
        } else {
            None
        };
        let signature = self.seal.calls.remove(id);
        let signature = signature.map(|json| json.to_string().into_bytes());
        let others = match &call.id {
            Some(server_id) => self.forwarded.take_call(server_id),
            None => CallMembers::default(),
        };
        let inner = object! { "name": &call.name, ..payload, ..others.in_function.spread() };
        let item = object! {
            "id": id, "index": index, "type": kind, kind: inner, CALL_SIGNATURE: signature, ..others.beside_function.spread()
        };
        (b"[", (one_line(item), b"]")).to_bytes()
    }
}

impl Sink for Chat {
    fn start(&mut self, _: BlockKind, _: Object) {}

    fn text(&mut self, kind: BlockKind, text: &str) {
        self.keep(text.len());
        if kind != BlockKind::Thinking {
            self.release_details();
            self.citations.text(text);
        }
        match (kind, self.forwarded.reasoning_form) {
            (BlockKind::Thinking, ReasoningForm::ReasoningContent) => {
                self.add("reasoning_content", text)
            }
            (BlockKind::Thinking, ReasoningForm::Reasoning) => self.add("reasoning", text),
            _ if !self.spec.stream => self.add_to_content(kind, text),
            (BlockKind::Thinking, _) => self.add("content", (b"[", (thinking_part(text), b"]"))),
            _ => self.add("content", text),
        }
    }

    fn signature(&mut self, signature: &str) {
        // The details in it have been forwarded as they came.
        if let Some(seal) = Seal::read(signature) {
            self.kept += signature.len();
            self.seal.calls.extend(seal.calls);
        }
    }

    fn delta(&mut self, delta: &Object) {
        self.citations.delta(delta);
    }

    fn stop(&mut self) {
        for members in self.citations.end_block() {
            let annotation =
                object! { "type": "url_citation", "url_citation": object! { ..members } };
            self.kept += self.annotations.push_mut(annotation.to_bytes()).len();
        }
    }

    fn call(&mut self, call: &Call, id: &str) {
        self.release_details();
        self.has_only_forwarded_calls &= call.id.is_some();
        self.keep(call.arguments.len());
        if self.spec.legacy_functions {
            let function = object! { "name": &call.name, "arguments": &call.arguments };
            self.add("function_call", function);
        } else {
            let item = self.tool_call(call, id);
            self.add("tool_calls", item);
        }
        self.calls += 1;
    }

    fn part(&mut self, part: Part, json: &str) {
        if part == Part::Chunk {
            self.read_chunk(json);
        }
    }
}

impl ApiWriter for Chat {
    fn out(&mut self) -> &mut Vec<u8> {
        &mut self.out
    }

    fn held_bytes(&self) -> usize {
        self.out.len() + self.kept + self.forwarded.held_bytes()
    }

    fn next_round(&mut self) {
        self.is_first_round = false;
        self.forwarded.next_round();
    }

    fn flush(&mut self) {
        if self.spec.stream && self.forwarded.has_news {
            self.chunk(b"", NULL, b"");
        }
    }

    fn refusal(&mut self, text: &str) -> bool {
        self.add("refusal", text);
        true
    }

    fn finish(&mut self, ending: ReplyEnd<'_>) {
        self.release_details();
        // All in one delta: the SDK cannot join lists whose items have no index.
        let annotations = mem::take(&mut self.annotations);
        if !annotations.is_empty() {
            self.add("annotations", list(annotations.iter()));
        }
        let reason = self.finish_reason(ending).to_owned();
        if self.spec.stream {
            self.end_stream(&reason, ending);
        } else {
            self.write_whole(&reason, ending);
        }
    }

    fn open(&mut self) {
        if !mem::replace(&mut self.opened, true) {
            self.is_head_fixed = true;
            let choice = br#","choices":[{"index":0,"delta":{"role":"assistant","content":""},"finish_reason":null}]"#;
            let top = one_line(self.forwarded.top.spread());
            put!(&mut self.out, self.head, choice, top, b"}\n\n");
        }
    }

    fn keep_alive(&mut self) {
        self.chunk(b"", NULL, b"");
    }

    /// No `[DONE]` follows, so that a client that skips the error still sees no normal end.
    fn fail(&mut self, error: &Error) {
        put!(
            &mut self.out,
            b"data: ",
            errors::openai_event(error),
            b"\n\n"
        );
    }
}

impl ToJson for ContentPart {
    fn put(&self, out: &mut Vec<u8>) {
        match self {
            Self::Text(BlockKind::Thinking, text) => thinking_part(text).put(out),
            Self::Text(_, text) => text_part(text).put(out),
            Self::Other(json) => json.as_bytes().put(out),
        }
    }
}

fn head(spec: &ReplySpec, id: impl ToJson, created: u64) -> Vec<u8> {
    let (prefix, object) = if spec.stream {
        ("data: ", "chat.completion.chunk")
    } else {
        ("", "chat.completion")
    };
    let members = members! { "id": id, "object": object, "created": created, "model": &spec.model };
    ((prefix.as_bytes(), b"{"), members).to_bytes()
}

fn text_part(text: &str) -> impl ToJson {
    object! { "type": "text", "text": text }
}

fn thinking_part(text: &str) -> impl ToJson {
    object! { "type": "thinking", "thinking": (b"[", (text_part(text), b"]")) }
}

fn tokens(usage: Usage) -> impl ToJson {
    object! {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.input_tokens.saturating_add(usage.output_tokens),
        "prompt_tokens_details": object! { "cached_tokens": usage.cache_read_tokens },
        "completion_tokens_details": object! { "reasoning_tokens": usage.reasoning_tokens },
    }
}
