//! The output items of a response. Each streams its own events and ends as its whole JSON.

use super::logprobs::Logprobs;
use super::stream::NumberedEvents;
use crate::Call;
use crate::base::ids::Ids;
use crate::base::write::{ToJson, list, members, object, one_line};
use crate::json::Object;
use crate::protocol::reply::UNSIGNED;
use crate::protocol::reply::blocks::{free_text, is_signed};
use crate::protocol::reply::citations::Citations;
use toolgate_parser::ToolKind;
use toolgate_parser::ToolSpec;

/// Starts an `encrypted_content` that holds an Anthropic block. The number is the format's version.
const SEAL: &str = "toolgate:1:";

/// The signed thinking block that a Responses client echoed as `encrypted_content`, if it is one of ours.
pub(crate) fn unseal_thinking(encrypted_content: &str) -> Option<&str> {
    encrypted_content.strip_prefix(SEAL)
}

#[derive(Debug)]
pub(super) struct MessageItem {
    id: String,
    index: u64,
    /// The members that identify the item in each of its events.
    place: Vec<u8>,
    text: String,
    pub(super) citations: Citations,
    annotations: Vec<Vec<u8>>,
    logprobs: Logprobs,
}

impl MessageItem {
    pub(super) fn open(stream: &mut NumberedEvents, ids: &mut Ids, index: u64) -> Self {
        let id = ids.mint("msg_");
        let place =
            members! { "item_id": &id, "output_index": index, "content_index": 0 }.to_bytes();
        let message = Self {
            id,
            index,
            place,
            text: String::new(),
            citations: Citations::default(),
            annotations: Vec::new(),
            logprobs: Logprobs::default(),
        };
        stream.item("added", index, message.item("in_progress", None));
        stream.event(
            "content_part.added",
            members! { ..&message.place, "part": message.part() },
        );
        message
    }

    pub(super) fn text(&mut self, stream: &mut NumberedEvents, text: &str, logprobs: Logprobs) {
        self.text.push_str(text);
        self.citations.text(text);
        let delta = ((br#","logprobs":"#, &logprobs), (br#","delta":"#, text));
        stream.event("output_text.delta", (&self.place, delta));
        self.logprobs.append(logprobs);
    }

    pub(super) fn end_block(&mut self, stream: &mut NumberedEvents) {
        for members in self.citations.end_block() {
            self.annotate(
                stream,
                object! { "type": "url_citation", ..members }.to_bytes(),
            );
        }
    }

    pub(super) fn annotate(&mut self, stream: &mut NumberedEvents, annotation: Vec<u8>) {
        let place = members! { ..&self.place, "annotation_index": self.annotations.len() as u64 };
        stream.event(
            "output_text.annotation.added",
            members! { ..place, "annotation": &annotation },
        );
        self.annotations.push(annotation);
    }

    pub(super) fn close(self, stream: &mut NumberedEvents, status: &str) -> Vec<u8> {
        let part = self.part().to_bytes();
        stream.event(
            "output_text.done",
            members! { ..&self.place, "logprobs": &self.logprobs, "text": &self.text },
        );
        stream.event(
            "content_part.done",
            members! { ..&self.place, "part": &part },
        );
        stream.done(self.index, self.item(status, Some(&part)))
    }

    fn part(&self) -> impl ToJson {
        object! { "type": "output_text", "text": &self.text, "annotations": list(self.annotations.iter()), "logprobs": &self.logprobs }
    }

    fn item(&self, status: &str, part: Option<&[u8]>) -> impl ToJson {
        let parts = list(part.into_iter());
        object! { "id": &self.id, "type": "message", "status": status, "role": "assistant", "content": parts }
    }
}

/// Writes a whole message whose one part is a refusal.
pub(super) fn refusal_item(
    stream: &mut NumberedEvents,
    ids: &mut Ids,
    index: u64,
    text: &str,
) -> Vec<u8> {
    let id = ids.mint("msg_");
    let head = members! { "id": &id, "type": "message", "role": "assistant" };
    let place = members! { "item_id": &id, "output_index": index, "content_index": 0 };
    let part = |text| object! { "type": "refusal", "refusal": text };
    stream.item(
        "added",
        index,
        object! { ..&head, "status": "in_progress", "content": b"[]" },
    );
    stream.event(
        "content_part.added",
        members! { ..&place, "part": part("") },
    );
    stream.event("refusal.delta", members! { ..&place, "delta": text });
    stream.event("refusal.done", members! { ..&place, "refusal": text });
    stream.event(
        "content_part.done",
        members! { ..&place, "part": part(text) },
    );
    stream.done(
        index,
        object! { ..head, "status": "completed", "content": (b"[", (part(text), b"]")) },
    )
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
    pub(super) fn open(
        stream: &mut NumberedEvents,
        ids: &mut Ids,
        index: u64,
        block: Object,
    ) -> Self {
        let id = ids.mint("rs_");
        let place =
            members! { "item_id": &id, "output_index": index, "summary_index": 0 }.to_bytes();
        let reasoning = Self {
            id,
            index,
            place,
            text: String::new(),
            block,
        };
        stream.item("added", index, reasoning.item(None));
        reasoning
    }

    pub(super) fn text(&mut self, stream: &mut NumberedEvents, text: &str) {
        if self.text.is_empty() {
            stream.event(
                "reasoning_summary_part.added",
                members! { ..&self.place, "part": self.part() },
            );
        }
        self.text.push_str(text);
        stream.event(
            "reasoning_summary_text.delta",
            (&self.place, (br#","delta":"#, text)),
        );
    }

    pub(super) fn close(mut self, stream: &mut NumberedEvents) -> Vec<u8> {
        if !self.text.is_empty() {
            stream.event(
                "reasoning_summary_text.done",
                members! { ..&self.place, "text": &self.text },
            );
            stream.event(
                "reasoning_summary_part.done",
                members! { ..&self.place, "part": self.part() },
            );
            self.block.set("thinking", &self.text);
        }
        // Anthropic wants a signed block back unchanged, and this is the one member that clients echo unread.
        let is_sealed = is_signed(&self.block) || self.block.is("redacted_thinking");
        let sealed = if is_sealed {
            (SEAL.as_bytes(), &self.block).to_json()
        } else {
            UNSIGNED.into()
        };
        stream.done(self.index, self.item(Some(sealed)))
    }

    fn part(&self) -> impl ToJson {
        object! { "type": "summary_text", "text": &self.text }
    }

    fn item(&self, sealed: Option<String>) -> impl ToJson {
        let part = if self.text.is_empty() {
            None
        } else {
            Some(self.part())
        };
        let summary = (b"[", (part, b"]"));
        object! { "id": &self.id, "type": "reasoning", "summary": summary, "encrypted_content": sealed }
    }
}

/// Writes a whole call, as the kind of item that its tool was declared for.
pub(super) fn call_item(
    stream: &mut NumberedEvents,
    ids: &mut Ids,
    index: u64,
    (call, call_id): (&Call, &str),
    tool: Option<&ToolSpec>,
) -> Vec<u8> {
    let raw = call.arguments.as_bytes();
    let (prefix, kind, key, value) = match tool.map(|tool| tool.kind) {
        Some(ToolKind::Search) => (
            "tsc_",
            "tool_search_call",
            "arguments",
            one_line(raw).to_bytes(),
        ),
        Some(ToolKind::Freeform) => (
            "ctc_",
            "custom_tool_call",
            "input",
            free_text(call).to_bytes(),
        ),
        _ => (
            "fc_",
            "function_call",
            "arguments",
            call.arguments.to_bytes(),
        ),
    };
    let id = ids.mint(prefix);
    let head = members! { "id": &id, "type": kind, "call_id": call_id };
    if tool.is_some_and(|tool| tool.kind == ToolKind::Search) {
        let item = object! { ..head, "execution": "client", "status": "completed", key: value };
        stream.item("added", index, &item);
        return stream.done(index, item);
    }
    let (namespace, name) = tool.and_then(|tool| tool.namespace.clone()).unzip();
    let name = name.as_ref().unwrap_or(&call.name);
    let head = members! { ..head, "name": name, "namespace": namespace };
    let place = members! { "item_id": &id, "output_index": index };
    stream.item(
        "added",
        index,
        object! { ..&head, key: "", "status": "in_progress" },
    );
    stream.event(
        &format!("{kind}_{key}.delta"),
        members! { ..&place, "delta": &value },
    );
    stream.event(
        &format!("{kind}_{key}.done"),
        members! { ..&place, "name": name, key: &value },
    );
    stream.done(index, object! { ..head, key: value, "status": "completed" })
}
