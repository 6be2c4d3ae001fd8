//! Writes a reply to an Ollama client: lines of JSON, or one object. It may use the shared reply code.

use std::mem;
use std::time::{Duration, UNIX_EPOCH};

use toolgate_parser::json::walk;

use super::decode::is_generate;
use crate::base::write::{ToJson, members, object, one_line, put};
use crate::conversation::is_void;
use crate::json::Object;
use crate::protocol::reply::blocks::{BlockKind, Sink};
use crate::protocol::reply::chunk::Chunk;
use crate::protocol::reply::{ApiWriter, ReplyEnd, ReplySpec};
use crate::{Call, Error, Part, Time};

/// The members of a line that the reply writes itself. Any other of an Ollama upstream's is forwarded.
const OWN_MEMBERS: &[&str] = &[
    "model",
    "created_at",
    "message",
    "logprobs",
    "done",
    "done_reason",
    "prompt_eval_count",
    "eval_count",
    "toolgate",
];
/// The same for the members of a line's message.
const OWN_IN_MESSAGE: [&str; 4] = ["role", "content", "thinking", "tool_calls"];
/// The end of the year 9999, after which RFC 3339 has no dates.
const LAST_MILLIS: u64 = 253_402_300_799_999;

#[derive(Debug)]
pub(super) struct Ollama {
    spec: ReplySpec,
    /// The client reads `response`, as from `/api/generate`, and not `message`.
    is_generate: bool,
    out: Vec<u8>,
    /// The members of the message that have not been written yet: all of them, if the reply does not stream.
    kept: Object,
    /// The same for the members beside the message, such as `logprobs`.
    beside: Object,
    /// The time of an Ollama upstream's latest line, or else of the turn's start.
    created_at: String,
    /// What else its last line had, such as the durations. The reply's last line gets it.
    forwarded: Object,
    calls: u64,
}

impl Ollama {
    pub(super) fn new(spec: ReplySpec) -> Self {
        Self {
            is_generate: is_generate(&spec.request),
            out: Vec::new(),
            kept: Object::default(),
            beside: Object::default(),
            created_at: timestamp(spec.now),
            forwarded: Object::default(),
            calls: 0,
            spec,
        }
    }

    fn text_key(&self) -> &'static str {
        if self.is_generate {
            "response"
        } else {
            "content"
        }
    }

    /// Streams a line with one member of the message, or adds it to the whole reply.
    fn add(&mut self, key: &str, value: impl ToJson) {
        if !self.spec.stream {
            return self.kept.append(key, value);
        }
        // Clients expect the text in every line.
        let text_key = self.text_key();
        let no_text = if key == text_key { None } else { Some("") };
        let more = mem::take(&mut self.kept);
        self.line(
            members! { text_key: no_text, key: value, ..one_line(more.spread()) },
            members! { "done": false },
        );
    }

    /// `said` are the members of the message, and `state` those that tell whether and how the reply has ended.
    fn line(&mut self, said: impl ToJson, state: impl ToJson) {
        let out = &mut self.out;
        let head = members! { "model": &self.spec.model, "created_at": &self.created_at };
        put!(out, b"{", head);
        if self.is_generate {
            put!(out, said);
        } else {
            put!(
                out,
                members! { "message": object! { "role": "assistant", ..said } }
            );
        }
        let beside = mem::take(&mut self.beside);
        put!(out, state, one_line(beside.spread()), b"}\n");
    }
}

impl Sink for Ollama {
    fn start(&mut self, _: BlockKind, _: Object) {}

    fn text(&mut self, kind: BlockKind, text: &str) {
        if kind == BlockKind::Thinking {
            self.add("thinking", text);
        } else {
            self.add(self.text_key(), text);
        }
    }

    fn signature(&mut self, _: &str) {}

    fn delta(&mut self, _: &Object) {}

    fn stop(&mut self) {}

    fn call(&mut self, call: &Call, id: &str) {
        let arguments = one_line(call.arguments.as_bytes());
        let function = object! { "index": self.calls, "name": &call.name, "arguments": arguments };
        let item = object! { "id": id, "function": function };
        self.add("tool_calls", (b"[", (item, b"]")));
        self.calls += 1;
    }

    fn part(&mut self, part: Part, json: &str) {
        if part != Part::Chunk {
            return;
        }
        let logprobs = walk::get(Chunk::read(json).choice, "logprobs").unwrap_or_default();
        if let Some(list) = walk::get(logprobs, "content").filter(|it| it.starts_with('[')) {
            self.beside.append("logprobs", list.as_bytes());
        }
        if let Some(line) = walk::get(json, "ollama").and_then(Object::parse) {
            if let Some(time) = line.string("created_at") {
                self.created_at = time;
            }
            if line.get("done") == Some("true") {
                self.forwarded.clear();
                self.forwarded.merge(&line, OWN_MEMBERS);
            } else {
                self.beside.merge(&line, OWN_MEMBERS);
            }
            for member in walk::members(line.get("message").unwrap_or_default()) {
                if !OWN_IN_MESSAGE.contains(&&*member.key) && !is_void(member.value.as_bytes()) {
                    self.kept.append(&member.key, member.value.as_bytes());
                }
            }
        }
    }
}

impl ApiWriter for Ollama {
    fn out(&mut self) -> &mut Vec<u8> {
        &mut self.out
    }

    fn held_bytes(&self) -> usize {
        self.out.len() + self.kept.bytes() + self.beside.bytes()
    }

    fn finish(&mut self, ending: ReplyEnd<'_>) {
        // Clients divide the count by a duration. Another server gives none, so the turn's own stands in.
        let nanos = ending.now.since(self.spec.now).as_nanos();
        for key in ["total_duration", "eval_duration"] {
            self.forwarded
                .fill(key, u64::try_from(nanos).unwrap_or(u64::MAX).max(1));
        }
        let mut said = mem::take(&mut self.kept);
        said.fill(self.text_key(), "");
        self.beside.merge(&self.forwarded, &[]);
        let state = members! {
            "done": true,
            "done_reason": if ending.is_unfinished() { "length" } else { "stop" },
            "prompt_eval_count": ending.usage.input_tokens,
            "eval_count": ending.usage.output_tokens,
            "toolgate": ending.envelope,
        };
        self.line(one_line(said.spread()), state);
    }

    fn open(&mut self) {}

    fn keep_alive(&mut self) {
        self.add(self.text_key(), "");
    }

    fn fail(&mut self, error: &Error) {
        put!(&mut self.out, error_body(error), b"\n");
    }
}

pub(super) fn error_body(error: &Error) -> Vec<u8> {
    object! { "error": &error.message }.to_bytes()
}

/// A time as this API writes it.
pub(super) fn timestamp(time: Time) -> String {
    let since_epoch = Duration::from_millis(time.unix_millis().min(LAST_MILLIS));
    humantime::format_rfc3339_millis(UNIX_EPOCH + since_epoch).to_string()
}
