//! Writes a chat completions reply, streamed or whole.

use crate::base::ids::Ids;
use crate::base::write::{NULL, ToJson, escaped, list, members, object, put};
use crate::conversation::seal::{CALL_SIGNATURE, DETAILS, Seal};
use crate::json::Object;
use crate::protocol::reply::blocks::{BlockKind, Sink, free_text};
use crate::protocol::reply::citations::Citations;
use crate::protocol::reply::logprobs::Logprobs;
use crate::protocol::reply::{ApiWriter, ReplyEnd, ReplySpec, errors};
use crate::{Call, Error, Stop, Usage};
use toolgate_parser::ToolKind;

#[derive(Debug)]
pub(crate) struct Chat {
    shape: ReplySpec,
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
    logprobs: Logprobs,
    /// The signatures for coming calls, and the `reasoning_details`, which are written at the end, once they are whole.
    seal: Seal,
}

impl Chat {
    pub(crate) fn new(shape: ReplySpec, mut ids: Ids) -> Self {
        let (prefix, object) = if shape.stream {
            ("data: ", "chat.completion.chunk")
        } else {
            ("", "chat.completion")
        };
        let id = ids.mint("chatcmpl-");
        let created = shape.now.unix_seconds();
        let head =
            members! { "id": id, "object": object, "created": created, "model": &shape.model };
        let head = ((prefix.as_bytes(), b"{"), head).to_bytes();
        let message = Object::of(object! { "role": "assistant", "content": NULL, "refusal": NULL });
        Self {
            shape,
            out: Vec::new(),
            head,
            opened: false,
            calls: 0,
            citations: Citations::default(),
            annotations: Vec::new(),
            message,
            kept: 0,
            logprobs: Logprobs::default(),
            seal: Seal::default(),
        }
    }

    /// Streams a delta of one member, or adds it to the message.
    fn add(&mut self, key: &str, value: impl ToJson) {
        if !self.shape.stream {
            return self.message.append(key, value);
        }
        self.chunk((escaped([key]), (b":", value)), NULL, b"");
    }

    fn chunk(&mut self, delta: impl ToJson, reason: impl ToJson, beside: impl ToJson) {
        self.open();
        put!(
            &mut self.out,
            self.head,
            br#","choices":[{"index":0,"delta":{"#,
            delta
        );
        put!(&mut self.out, b"}");
        if let Some(logprobs) = self.logprobs.take() {
            put!(
                &mut self.out,
                members! { "logprobs": object! { "content": logprobs, "refusal": NULL } }
            );
        }
        put!(
            &mut self.out,
            br#","finish_reason":"#,
            reason,
            b"}]",
            beside,
            b"}\n\n"
        );
    }

    fn end_stream(&mut self, reason: &str, ending: ReplyEnd<'_>) {
        // Only a client that asked for it expects a chunk with no choices.
        let own_chunk = self.shape.include_usage;
        let usage = tokens(ending.usage);
        let beside =
            members! { "usage": (!own_chunk).then_some(&usage), "toolgate": ending.envelope };
        self.chunk(b"", reason, beside);
        if own_chunk {
            put!(
                &mut self.out,
                self.head,
                members! { "choices": b"[]", "usage": usage },
                b"}\n\n"
            );
        }
        put!(&mut self.out, b"data: [DONE]\n\n");
    }

    fn write_whole(&mut self, reason: &str, ending: ReplyEnd<'_>) {
        let mut message = std::mem::take(&mut self.message);
        if self.calls == 0 && message.get("refusal").is_none() {
            // Content may be null only beside calls or a refusal.
            message.append("content", "");
        }
        self.kept = 0;
        let logprobs = self
            .logprobs
            .take()
            .map(|list| object! { "content": list, "refusal": NULL }.to_bytes());
        let logprobs = logprobs.unwrap_or(NULL.into());
        let choice = object! { "index": 0, "message": message, "logprobs": logprobs, "finish_reason": reason };
        let rest = members! { "usage": tokens(ending.usage), "toolgate": ending.envelope };
        put!(
            &mut self.out,
            self.head,
            br#","choices":["#,
            choice,
            b"]",
            rest,
            b"}"
        );
    }

    /// Counts bytes that a whole reply holds until its end.
    fn keep(&mut self, bytes: usize) {
        if !self.shape.stream {
            self.kept += bytes;
        }
    }
}

impl Sink for Chat {
    fn start(&mut self, _: BlockKind, _: Object) {}

    fn text(&mut self, kind: BlockKind, text: &str) {
        self.keep(text.len());
        if kind == BlockKind::Thinking {
            return self.add("reasoning_content", text);
        }
        self.citations.text(text);
        self.add("content", text);
    }

    fn signature(&mut self, signature: &str) {
        if let Some(seal) = Seal::read(signature) {
            self.kept += signature.len();
            self.seal.extend(seal);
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
        let index = self.shape.stream.then_some(self.calls);
        let is_free = self
            .shape
            .tools
            .spec(&call.name)
            .is_some_and(|tool| tool.kind == ToolKind::Freeform);
        let (kind, payload) = if is_free {
            ("custom", members! { "input": free_text(call) }.to_bytes())
        } else {
            (
                "function",
                members! { "arguments": &call.arguments }.to_bytes(),
            )
        };
        let inner = object! { "name": &call.name, ..payload };
        let signature = self
            .seal
            .calls
            .remove(id)
            .map(|json| json.to_string().into_bytes());
        let item = object! { "id": id, "index": index, "type": kind, kind: inner, CALL_SIGNATURE: signature };
        let item = (b"[", (item, b"]")).to_bytes();
        self.calls += 1;
        self.keep(item.len());
        self.add("tool_calls", item);
    }
}

impl ApiWriter for Chat {
    fn out(&mut self) -> &mut Vec<u8> {
        &mut self.out
    }

    fn held_bytes(&self) -> usize {
        self.out.len() + self.kept + self.logprobs.bytes()
    }

    fn logprobs(&mut self, list: &str) {
        self.logprobs.add(list);
    }

    fn refusal(&mut self, text: &str) -> bool {
        self.add("refusal", text);
        true
    }

    fn finish(&mut self, ending: ReplyEnd<'_>) {
        // All in one delta: the SDK cannot join lists whose items have no index.
        let annotations = std::mem::take(&mut self.annotations);
        if !annotations.is_empty() {
            self.add("annotations", list(annotations.iter()));
        }
        let details = std::mem::take(&mut self.seal.details);
        if !details.is_empty() {
            self.add(
                DETAILS,
                serde_json::Value::from(details).to_string().as_bytes(),
            );
        }
        let reason = match ending.stop {
            Stop::ToolUse => "tool_calls",
            Stop::Refusal => "content_filter",
            _ if ending.is_unfinished() => "length",
            _ => "stop",
        };
        if self.shape.stream {
            self.end_stream(reason, ending);
        } else {
            self.write_whole(reason, ending);
        }
    }

    fn open(&mut self) {
        if !std::mem::replace(&mut self.opened, true) {
            let waiting = std::mem::take(&mut self.logprobs);
            self.chunk(members! { "role": "assistant", "content": "" }, NULL, b"");
            self.logprobs = waiting;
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
            errors::openai_body(error),
            b"\n\n"
        );
    }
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
