//! Serves OpenAI's `/v1/completions` through Ollama's `/api/generate`.
//!
//! Ollama makes the same translation itself, but then cuts a long prompt without an error, and loads the model with its
//! default window.

use toolgate_parser::json::walk;

use super::members;
use super::relayed::Endpoint;
use crate::base::write::{ToJson, object, one_line, put};
use crate::http::Request;
use crate::json::Object;
use crate::protocol::failure;
use crate::upstreams::ModelServer;
use crate::{Error, ErrorKind, Time};

/// Translates one request, and then its answer.
#[derive(Debug)]
pub(crate) struct Completion {
    /// The members that the reply, or each of its chunks, starts with.
    head: Object,
    is_streamed: bool,
    wants_usage_chunk: bool,
    /// The part of the answer that has not been translated: the start of a line, or all of one that is not streamed.
    unread: Vec<u8>,
    is_done: bool,
}

impl Completion {
    /// `request` is the client's JSON object. Returns the request for Ollama too.
    pub(crate) fn start(
        request: &str,
        model: &str,
        upstream: &ModelServer,
        id: &str,
        now: Time,
    ) -> (Self, Request) {
        let mut body = Object::parse(request).unwrap_or_default();
        let stream_options = body.get("stream_options").unwrap_or_default();
        let completion = Self {
            head: Object::of(object! {
                "id": id,
                "object": "text_completion",
                "created": now.unix_millis() / 1000,
                "model": model,
            }),
            is_streamed: body.get("stream") == Some("true"),
            wants_usage_chunk: walk::get(stream_options, "include_usage") == Some("true"),
            unread: Vec::new(),
            is_done: false,
        };
        members::place(&mut body);
        // These are the defaults of the client's API. Without them Ollama's would apply.
        members::fill_option(&mut body, "temperature", 1);
        members::fill_option(&mut body, "top_p", 1);
        body.set("stream", completion.is_streamed);
        // Here `logprobs` is the number of alternatives, and at Ollama it is a switch.
        if let Some(count) = body.get("logprobs").and_then(|it| it.parse::<u64>().ok()) {
            body.set("logprobs", true);
            body.set("top_logprobs", count);
        }
        let request = Endpoint::Generate.for_ollama(&body.to_json(), model, upstream);
        (completion, request)
    }

    pub(crate) fn content_type(&self) -> &'static str {
        if self.is_streamed {
            "text/event-stream"
        } else {
            "application/json"
        }
    }

    pub(crate) fn held_bytes(&self) -> usize {
        self.unread.len()
    }

    /// Takes a piece of the answer, and returns what the client can be given by now.
    pub(crate) fn push(&mut self, bytes: &[u8]) -> Result<Vec<u8>, Error> {
        let mut out = Vec::new();
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.unread.extend_from_slice(piece);
            if self.is_streamed && piece.ends_with(b"\n") {
                self.translate_unread(&mut out)?;
            }
        }
        Ok(out)
    }

    /// Returns the rest of the reply, once the answer has ended.
    pub(crate) fn finish(&mut self) -> Result<Vec<u8>, Error> {
        let mut out = Vec::new();
        self.translate_unread(&mut out)?;
        if !self.is_done {
            let message = "the upstream's answer ended with no finish reason";
            return Err(Error::new(ErrorKind::Upstream, message));
        }
        if self.is_streamed {
            out.extend_from_slice(b"data: [DONE]\n\n");
        }
        Ok(out)
    }

    fn translate_unread(&mut self, out: &mut Vec<u8>) -> Result<(), Error> {
        let unread = std::mem::take(&mut self.unread);
        let json = String::from_utf8_lossy(&unread);
        let json = json.trim();
        if json.is_empty() {
            return Ok(());
        }
        let is_json = serde_json::from_str::<serde::de::IgnoredAny>(json).is_ok();
        let line = Object::parse(json).unwrap_or_default();
        if !is_json || line.get("done").is_none() {
            return Err(failure::from_frame(json));
        }
        let text = line.string("response").unwrap_or_default();
        self.is_done = line.get("done") == Some("true");
        let reason = match line.string("done_reason").as_deref() {
            _ if !self.is_done => "null",
            Some("length") => "\"length\"",
            _ => "\"stop\"",
        };
        let logprobs = line.get("logprobs").map(str::as_bytes);
        let choice = object! {
            "text": &text,
            "index": 0,
            "logprobs": logprobs.map(|content| object! { "content": content }),
            "finish_reason": reason.as_bytes(),
        };
        let mut reply = self.head.clone();
        reply.set("choices", (b"[", (choice, b"]")));
        if self.is_done {
            if self.is_streamed && self.wants_usage_chunk {
                self.write(&reply, out);
                reply.set("choices", b"[]");
            }
            reply.set("usage", usage(&line));
        }
        self.write(&reply, out);
        Ok(())
    }

    fn write(&self, reply: &Object, out: &mut Vec<u8>) {
        if self.is_streamed {
            put!(out, b"data: ", one_line(reply), b"\n\n");
        } else {
            put!(out, reply);
        }
    }
}

/// Ollama leaves out a count of zero.
fn usage(line: &Object) -> impl ToJson + use<> {
    let count = |key| line.get(key).and_then(|it| it.parse().ok()).unwrap_or(0);
    let input: u64 = count("prompt_eval_count");
    let output: u64 = count("eval_count");
    let total = input.saturating_add(output);
    object! { "prompt_tokens": input, "completion_tokens": output, "total_tokens": total }
}
