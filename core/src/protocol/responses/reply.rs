//! Writes a Responses reply, streamed or whole.

use super::items::{MessageItem, Reasoning, call_item, refusal_item};
use super::stream::NumberedEvents;
use crate::base::ids::Ids;
use crate::base::write::{NULL, ToJson, list, members, object};
use crate::json::Object;
use crate::protocol::reply::blocks::{BlockKind, Sink};
use crate::protocol::reply::logprobs::Logprobs;
use crate::protocol::reply::{ApiWriter, ReplyEnd, ReplySpec, errors};
use crate::{Call, Error, Stop, Tools, Usage};

#[derive(Debug)]
pub(crate) struct Responses {
    stream: NumberedEvents,
    ids: Ids,
    tools: Tools,
    /// The members that every copy of the response object starts with.
    head: Vec<u8>,
    /// The finished items. The last event repeats them all, so even a stream keeps them.
    output: Vec<Vec<u8>>,
    stores_items: bool,
    open: Option<Item>,
    kept: usize,
    logprobs: Logprobs,
}

#[derive(Debug)]
enum Item {
    /// It outlasts a block, since Anthropic starts a new one at every citation, even in mid-sentence.
    Message(MessageItem),
    Reasoning(Reasoning),
}

impl Responses {
    pub(crate) fn new(shape: ReplySpec, mut ids: Ids) -> Self {
        let id = ids.mint("resp_");
        let created = shape.now.unix_seconds();
        let own = members! { "id": id, "object": "response", "created_at": created, "model": &shape.model };
        // Typed clients require these members. They do not echo the request, which every keep-alive would repeat.
        let required =
            br#","store":false,"parallel_tool_calls":true,"tool_choice":"auto","tools":[]"#;
        let head = (b"{", (own, required)).to_bytes();
        let stream = NumberedEvents::new(shape.stream);
        Self {
            stream,
            ids,
            tools: shape.tools,
            stores_items: shape.stores_items,
            head,
            output: Vec::new(),
            open: None,
            kept: 0,
            logprobs: Logprobs::default(),
        }
    }

    /// Closes the open item and gives the next one's index.
    fn next_index(&mut self) -> u64 {
        self.close("completed");
        self.output.len() as u64
    }

    fn close(&mut self, status: &str) {
        self.open();
        match self.open.take() {
            Some(Item::Message(message)) => {
                self.output.push(message.close(&mut self.stream, status))
            }
            Some(Item::Reasoning(reasoning)) => self.output.push(reasoning.close(&mut self.stream)),
            None => {}
        }
    }

    fn progress(&mut self, name: &str) {
        let rest =
            br#","status":"in_progress","error":null,"incomplete_details":null,"output":[],"usage":null}"#;
        self.stream
            .event(name, members! { "response": (&self.head, rest) });
    }

    /// Writes the final response. `members` are the rest of it, and `beside` follows its type in the event.
    fn end(&mut self, status: &str, members: impl ToJson, beside: impl ToJson) {
        let output = std::mem::take(&mut self.output);
        let response = (
            &self.head,
            (
                members! { "status": status, "output": list(output.iter()), ..members },
                b"}",
            ),
        )
            .to_bytes();
        self.kept = 0;
        if self.stream.enabled {
            self.stream
                .event(status, members! { ..beside, "response": response });
        } else {
            self.stream.out = response;
        }
        if self.stores_items {
            self.output = output;
        }
    }
}

impl Sink for Responses {
    fn start(&mut self, kind: BlockKind, block: Object) {
        if kind == BlockKind::Text && !matches!(self.open, Some(Item::Message(_))) {
            let index = self.next_index();
            self.open = Some(Item::Message(MessageItem::open(
                &mut self.stream,
                &mut self.ids,
                index,
            )));
        } else if kind == BlockKind::Thinking || block.is("redacted_thinking") {
            let index = self.next_index();
            self.kept += block.bytes();
            self.open = Some(Item::Reasoning(Reasoning::open(
                &mut self.stream,
                &mut self.ids,
                index,
                block,
            )));
        } else if kind == BlockKind::Other && self.open.is_some() {
            self.close("completed");
        }
    }

    fn text(&mut self, _: BlockKind, text: &str) {
        self.kept += text.len();
        match &mut self.open {
            Some(Item::Message(message)) => {
                message.text(&mut self.stream, text, std::mem::take(&mut self.logprobs))
            }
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
        let item = call_item(
            &mut self.stream,
            &mut self.ids,
            index,
            (call, call_id),
            self.tools.spec(&call.name),
        );
        self.kept += item.len();
        self.output.push(item);
    }
}

impl ApiWriter for Responses {
    fn out(&mut self) -> &mut Vec<u8> {
        &mut self.stream.out
    }

    fn held_bytes(&self) -> usize {
        self.stream.out.len() + self.kept
    }

    fn logprobs(&mut self, list: &str) {
        self.kept += list.len();
        self.logprobs.add(list);
    }

    fn refusal(&mut self, text: &str) -> bool {
        let index = self.next_index();
        self.output
            .push(refusal_item(&mut self.stream, &mut self.ids, index, text));
        true
    }

    fn take_items(&mut self) -> Vec<Vec<u8>> {
        std::mem::take(&mut self.output)
    }

    fn next_round(&mut self) {
        if self.open.is_some() {
            self.close("completed");
        }
    }

    fn finish(&mut self, ending: ReplyEnd<'_>) {
        let reason = match ending.stop {
            Stop::Refusal => Some("content_filter"),
            _ if ending.is_unfinished() => Some("max_output_tokens"),
            _ => None,
        };
        let status = if reason.is_some() {
            "incomplete"
        } else {
            "completed"
        };
        self.close(status);
        let details = reason.map_or(NULL.into(), |reason| {
            object! { "reason": reason }.to_bytes()
        });
        let usage = tokens(ending.usage);
        let envelope = members! { "toolgate": ending.envelope };
        let members =
            members! { "error": NULL, "incomplete_details": details, "usage": usage, ..&envelope };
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
        let error =
            object! { "code": errors::failed_response_code(error), "message": &error.message };
        self.end(
            "failed",
            members! { "error": error, "incomplete_details": NULL, "usage": NULL },
            b"",
        );
    }
}

fn tokens(usage: Usage) -> impl ToJson {
    let read = usage.cache_read_tokens;
    let written = usage.cache_write_tokens;
    object! {
        "input_tokens": usage.input_tokens,
        "input_tokens_details": object! { "cached_tokens": read, "cache_write_tokens": written },
        "output_tokens": usage.output_tokens,
        "output_tokens_details": object! { "reasoning_tokens": usage.reasoning_tokens },
        "total_tokens": usage.input_tokens.saturating_add(usage.output_tokens),
    }
}
