//! Collects the members of a chat server's chunks other than text and calls, to forward them to a
//! chat client.
//!
//! Every member is forwarded unless the reply writes it itself, so there is no list of known
//! members here. The lists name only what is *not* forwarded. It may use `json`, `fold` and the
//! shared reply code.

use std::mem;

use toolgate_parser::json::walk;

use super::fold::Fold;
use crate::conversation::seal::{CALL_SIGNATURE, DETAILS};
use crate::json::Object;
use crate::protocol::reply::chunk::{Chunk, says_something};
use crate::protocol::reply::usage::ServerUsage;

const OWN_AT_TOP: &[&str] = &[
    "id", "object", "created", "model", "choices", "usage", "error", "toolgate", "ollama",
];
const OWN_IN_CHOICE: &[&str] = &["index", "delta", "message", "finish_reason", "error"];
const OWN_IN_DELTA: &[&str] = &["role", "content", "refusal", "tool_calls", "function_call"];
const OWN_IN_CALL: &[&str] = &["index", "id", "type", "function", "custom", CALL_SIGNATURE];

/// Where a server puts its reasoning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum ReasoningForm {
    #[default]
    ReasoningContent,
    Reasoning,
    /// In `thinking` parts of the content, as Mistral does.
    Parts,
}

#[derive(Debug, Default)]
pub(super) struct Forwarded {
    /// The members beside `choices`. The last value of each counts.
    pub(super) top: Object,
    /// The members beside the delta that have not been written yet.
    pub(super) choice: Fold,
    /// The delta's members that have not been written yet.
    pub(super) delta: Fold,
    /// Parts of the content that are neither text nor thinking, and have not been written yet.
    pub(super) parts: Vec<String>,
    /// Each chunk's `reasoning_details`. They are signed, so those of a round that is asked again must
    /// not reach the client. They wait until the round has text or a call, or stands.
    pub(super) details: Vec<String>,
    /// `top` has changed since it was last written.
    pub(super) has_new_top: bool,
    /// `delta` or `parts` has something that a client may be waiting for.
    pub(super) has_news: bool,
    pub(super) reasoning_form: ReasoningForm,
    pub(super) usage: ServerUsage,
    pub(super) finish_reason: Option<String>,
    /// The server's id for each of this round's calls, and the call's other members.
    calls: Vec<ServerCall>,
    /// The size of what `details` and `calls` have been given.
    bytes: usize,
}

#[derive(Debug)]
struct ServerCall {
    index: Option<String>,
    id: String,
    members: CallMembers,
}

/// The members of a server's call that the reply does not write itself.
#[derive(Debug, Default)]
pub(super) struct CallMembers {
    pub(super) beside_function: Fold,
    pub(super) in_function: Fold,
}

impl Forwarded {
    pub(super) fn read(&mut self, chunk: Chunk<'_>) {
        for member in walk::members(chunk.whole) {
            let is_new = match self.top.get(&member.key) {
                Some(old) => member.value != "null" && member.value != old,
                None => true,
            };
            if member.key == "usage" {
                self.usage.read(member.value);
            } else if is_new && !OWN_AT_TOP.contains(&&*member.key) {
                self.top.set(&member.key, member.value.as_bytes());
                self.has_new_top = true;
            }
        }
        for member in walk::members(chunk.choice) {
            if member.key == "finish_reason" && says_something(member.value) {
                self.finish_reason = walk::text(chunk.choice, "finish_reason").map(String::from);
            } else if !OWN_IN_CHOICE.contains(&&*member.key) {
                self.choice.add(&member.key, member.value);
            }
        }
        self.read_delta(chunk);
    }

    /// The other members of the server's call with this id.
    pub(super) fn take_call(&mut self, id: &str) -> CallMembers {
        match self.calls.iter().position(|call| call.id == id) {
            Some(at) => self.calls.remove(at).members,
            None => CallMembers::default(),
        }
    }

    /// Drops what the last round has not written yet, because it is retried or has paused.
    pub(super) fn next_round(&mut self) {
        self.usage.next_round();
        self.details.clear();
        self.calls.clear();
        self.finish_reason = None;
        self.bytes = 0;
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.top.bytes() + self.choice.bytes() + self.delta.bytes() + self.bytes
    }

    fn read_delta(&mut self, chunk: Chunk<'_>) {
        let has_text =
            |key| walk::get(chunk.delta, key).is_some_and(|it| it.len() > 2 && it.starts_with('"'));
        // The parser has read the first of these, and its text comes back as events.
        let mut read_key = None;
        if has_text("reasoning_content") {
            self.reasoning_form = ReasoningForm::ReasoningContent;
            read_key = Some("reasoning_content");
        } else if has_text("reasoning") {
            self.reasoning_form = ReasoningForm::Reasoning;
            read_key = Some("reasoning");
        }
        for member in walk::members(chunk.delta) {
            let (key, json) = (&*member.key, member.value);
            let is_blank_reasoning =
                matches!(key, "reasoning_content" | "reasoning") && !says_something(json);
            match key {
                "content" => {
                    for part in walk::items(json) {
                        self.read_part(part);
                    }
                }
                "tool_calls" => {
                    for call in walk::items(json) {
                        self.read_call(call);
                    }
                }
                DETAILS if says_something(json) => {
                    self.bytes += json.len();
                    self.details.push(json.to_owned());
                }
                DETAILS => {}
                _ if OWN_IN_DELTA.contains(&key) || read_key == Some(key) || is_blank_reasoning => {
                }
                _ => {
                    self.has_news |= says_something(json);
                    self.delta.add(key, json);
                }
            }
        }
    }

    fn read_part(&mut self, part: &str) {
        if walk::get(part, "thinking").is_some() {
            self.reasoning_form = ReasoningForm::Parts;
        } else if walk::get(part, "text").is_none() {
            self.bytes += part.len();
            self.parts.push(part.to_owned());
            self.has_news = true;
        }
    }

    fn read_call(&mut self, item: &str) {
        /// How far back the call that a fragment belongs to is looked for.
        const RECENT_CALLS: usize = 64;
        let index = walk::get(item, "index").map(str::to_owned);
        let id = walk::text(item, "id").unwrap_or_default();
        let is_its_call = |call: &ServerCall| {
            (index.is_none() || call.index == index) && (id.is_empty() || call.id == id)
        };
        let mut recent = self.calls.iter().rev().take(RECENT_CALLS);
        let at = match recent.position(is_its_call) {
            Some(from_end) => self.calls.len() - 1 - from_end,
            None => {
                self.bytes += size_of::<ServerCall>() + id.len();
                self.calls.push(ServerCall {
                    index,
                    id: id.into(),
                    members: CallMembers::default(),
                });
                self.calls.len() - 1
            }
        };
        for member in walk::members(item) {
            if !OWN_IN_CALL.contains(&&*member.key) {
                self.bytes += member.key.len() + member.value.len();
                self.calls[at]
                    .members
                    .beside_function
                    .add(&member.key, member.value);
            }
        }
        for member in walk::members(walk::get(item, "function").unwrap_or_default()) {
            if !matches!(&*member.key, "name" | "arguments") {
                self.bytes += member.key.len() + member.value.len();
                self.calls[at]
                    .members
                    .in_function
                    .add(&member.key, member.value);
            }
        }
    }

    pub(super) fn take_details(&mut self) -> Vec<String> {
        mem::take(&mut self.details)
    }
}
