//! Writes a Responses reply, streamed or whole.

use toolgate_parser::json::walk;

use super::echo;
use super::items::{MessageItem, Reasoning, call_item, refusal_item};
use super::logprobs::Logprobs;
use super::status::StatusItem;
use super::stream::NumberedEvents;
use crate::base::ids::Ids;
use crate::base::write::{NULL, ToJson, list, members, object};
use crate::json::Object;
use crate::protocol::reply::blocks::{BlockKind, Sink};
use crate::protocol::reply::chunk::Chunk;
use crate::protocol::reply::{ApiWriter, ReplyEnd, ReplySpec, errors};
use crate::{Call, Error, Part, Stop, Tools, Usage};

#[derive(Debug)]
pub(crate) struct Responses {
    stream: NumberedEvents,
    ids: Ids,
    tools: Tools,
    /// The members that every copy of the response object starts with.
    head: Vec<u8>,
    /// The members that repeat the prompt, which keep-alives leave out.
    prompt: Vec<u8>,
    /// The finished items. The last event repeats them all, so even a stream keeps them.
    output: Vec<Vec<u8>>,
    stores_items: bool,
    /// The final response, if it is to be stored.
    stored: Option<Vec<u8>>,
    open: Option<Item>,
    status: Option<StatusItem>,
    kept: usize,
    logprobs: Logprobs,
    /// A chat server's citations, which may come before their text.
    citations: Vec<Vec<u8>>,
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
        let head = (
            b"{",
            (own, echo::settings(&shape.request, shape.stores_items)),
        )
            .to_bytes();
        let stream = NumberedEvents::new(shape.stream);
        Self {
            stream,
            ids,
            tools: shape.tools,
            stores_items: shape.stores_items,
            stored: None,
            head,
            prompt: echo::prompt(&shape.request),
            output: Vec::new(),
            open: None,
            status: None,
            kept: 0,
            logprobs: Logprobs::default(),
            citations: Vec::new(),
        }
    }

    /// Closes the open item and gives the next one's index.
    fn next_index(&mut self) -> u64 {
        self.close("completed");
        self.output.len() as u64
    }

    fn close(&mut self, status: &str) {
        self.open();
        if let Some(status) = self.status.take() {
            status.abandon(&mut self.stream);
        }
        match self.open.take() {
            Some(Item::Message(mut message)) => {
                for citation in self.citations.drain(..) {
                    message.annotate(&mut self.stream, citation);
                }
                self.output.push(message.close(&mut self.stream, status))
            }
            Some(Item::Reasoning(reasoning)) => self.output.push(reasoning.close(&mut self.stream)),
            None => {}
        }
    }

    fn progress(&mut self, name: &str, has_prompt: bool) {
        let prompt = if has_prompt {
            &self.prompt
        } else {
            echo::NO_PROMPT
        };
        let rest = br#","status":"in_progress","completed_at":null,"error":null,"incomplete_details":null,"output":[],"usage":null}"#;
        self.stream
            .event(name, members! { "response": (&self.head, (prompt, rest)) });
    }

    /// Writes the final response. `members` are the rest of it, and `beside` follows its type in the event.
    fn end(&mut self, status: &str, members: impl ToJson, beside: impl ToJson) {
        let output = std::mem::take(&mut self.output);
        let response = (
            (&self.head, &self.prompt),
            (
                members! { "status": status, "output": list(output.iter()), ..members },
                b"}",
            ),
        )
            .to_bytes();
        self.kept = 0;
        if self.stores_items {
            self.stored = Some(response.clone());
        }
        if self.stream.enabled {
            self.stream
                .event(status, members! { ..beside, "response": response });
        } else {
            self.stream.out = response;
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

    fn part(&mut self, part: Part, json: &str) {
        if part != Part::Chunk {
            return;
        }
        let chunk = Chunk::read(json);
        let logprobs = walk::get(chunk.choice, "logprobs").and_then(|it| walk::get(it, "content"));
        if let Some(list) = logprobs {
            self.kept += list.len();
            self.logprobs.add(list);
        }
        for citation in chunk.items("annotations").filter_map(url_citation) {
            self.kept += citation.len();
            self.citations.push(citation);
        }
    }
}

impl ApiWriter for Responses {
    fn out(&mut self) -> &mut Vec<u8> {
        &mut self.stream.out
    }

    fn held_bytes(&self) -> usize {
        self.stream.out.len() + self.kept + self.prompt.len()
    }

    fn refusal(&mut self, text: &str) -> bool {
        let index = self.next_index();
        self.output
            .push(refusal_item(&mut self.stream, &mut self.ids, index, text));
        true
    }

    fn take_response(&mut self) -> Option<Vec<u8>> {
        self.stored.take()
    }

    fn next_round(&mut self) {
        if self.open.is_some() || self.status.is_some() {
            self.close("completed");
        }
    }

    fn shows_blocks(&self) -> bool {
        true
    }

    fn end_prose(&mut self) {
        if matches!(self.open, Some(Item::Message(_))) {
            self.close("completed");
        }
    }

    fn call_progress(&mut self, tool: &str, bytes: usize, _: usize) {
        let mut status = match self.status.take() {
            Some(status) => status,
            None => {
                let index = self.next_index();
                StatusItem::open(&mut self.stream, &mut self.ids, index)
            }
        };
        status.show_call(&mut self.stream, tool, bytes);
        self.status = Some(status);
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
        let completed_at = match reason {
            None => ending.now.unix_seconds().to_bytes(),
            Some(_) => NULL.into(),
        };
        let members = members! { "completed_at": completed_at, "error": NULL, "incomplete_details": details, "usage": usage, ..&envelope };
        self.end(status, &members, &envelope);
    }

    fn open(&mut self) {
        if !self.stream.has_begun() {
            self.progress("created", true);
            self.progress("in_progress", true);
        }
    }

    fn keep_alive(&mut self) {
        self.open();
        self.progress("in_progress", false);
    }

    /// The open item is never marked done, since Codex would keep half an answer in its history.
    fn fail(&mut self, error: &Error) {
        self.open();
        let error =
            object! { "code": errors::failed_response_code(error), "message": &error.message };
        self.end(
            "failed",
            members! { "completed_at": NULL, "error": error, "incomplete_details": NULL, "usage": NULL },
            b"",
        );
    }
}

/// A chat server's annotation in this API's form, which has no inner object.
fn url_citation(annotation: &str) -> Option<Vec<u8>> {
    let citation = Object::parse(walk::get(annotation, "url_citation")?)?;
    let index = |key| citation.get(key).and_then(|json| json.parse::<u64>().ok());
    let flat = object! {
        "type": "url_citation",
        "url": citation.string("url")?,
        "title": citation.string("title").unwrap_or_default(),
        "start_index": index("start_index").unwrap_or(0),
        "end_index": index("end_index").unwrap_or(0),
    };
    Some(flat.to_bytes())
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
