//! Carries the signatures that a chat server wants back in the next request: Gemini's signature of
//! a call, and OpenRouter's `reasoning_details`.
//!
//! A [`Seal`] packs them into the signature of a thinking block, which clients store without
//! reading it. So the history itself holds them, and a restart of the gateway loses nothing.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{ContentBlock, EscapedText, Json, Message, Role, Thinking};
use crate::base::write::{ToJson, object};
use toolgate_parser::json::walk;

/// The number is the format's version.
const PREFIX: &str = "toolgate-chat:1:";
pub(crate) const DETAILS: &str = "reasoning_details";
pub(crate) const CALL_SIGNATURE: &str = "extra_content";
/// The members of a detail that are streamed in pieces.
const GROWING: [&str; 2] = ["text", "summary"];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Seal {
    pub(crate) details: Vec<Map<String, Value>>,
    /// Each call's `extra_content`, by the id that the client has for it.
    pub(crate) calls: BTreeMap<String, Value>,
}

impl Seal {
    pub(crate) fn read(signature: &str) -> Option<Self> {
        serde_json::from_str(signature.strip_prefix(PREFIX)?).ok()
    }

    pub(crate) fn signature(&self) -> Option<String> {
        let is_empty = self.details.is_empty() && self.calls.is_empty();
        if is_empty {
            return None;
        }
        Some(format!(
            "{PREFIX}{}",
            serde_json::to_string(self).unwrap_or_default()
        ))
    }

    pub(crate) fn extend(&mut self, more: Self) {
        self.add_details(more.details);
        self.calls.extend(more.calls);
    }

    /// Adds the items of one delta. Only the first can be a further piece of an earlier one.
    pub(crate) fn add_details(&mut self, pieces: Vec<Map<String, Value>>) {
        let mut pieces = pieces.into_iter();
        if let Some(first) = pieces.next() {
            self.add_detail(first);
        }
        self.details.extend(pieces);
    }

    /// A signature covers a whole block, so its pieces are joined. Indexes alone do not tell blocks
    /// apart: some providers give 0 to all.
    fn add_detail(&mut self, piece: Map<String, Value>) {
        let is_given = |value: &Value| !value.is_null() && value != "";
        let goes_on = |last: &&mut Map<String, Value>| {
            let agree = |key| {
                last.get(key)
                    .zip(piece.get(key))
                    .is_none_or(|(a, b)| a == b || !is_given(a) || !is_given(b))
            };
            let is_whole = piece.contains_key("data")
                || ["data", "signature"]
                    .iter()
                    .any(|key| last.get(*key).is_some_and(is_given));
            !is_whole && ["type", "index", "id"].into_iter().all(agree)
        };
        let Some(last) = self.details.last_mut().filter(goes_on) else {
            return self.details.push(piece);
        };
        for (key, value) in piece {
            match (last.get_mut(&key), value) {
                (Some(Value::String(text)), Value::String(more)) if GROWING.contains(&&*key) => {
                    text.push_str(&more)
                }
                (Some(_), value) if !is_given(&value) => {}
                (_, value) => {
                    last.insert(key, value);
                }
            }
        }
    }
}

fn signature_of(block: &ContentBlock) -> Option<String> {
    let ContentBlock::Thinking(Thinking {
        signed: Some(json), ..
    }) = block
    else {
        return None;
    };
    walk::text(json.as_str(), "signature")
        .filter(|it| it.starts_with(PREFIX))
        .map(String::from)
}

fn assistant_turns(messages: &mut [Message]) -> impl Iterator<Item = &mut [Message]> {
    let turns = messages.chunk_by_mut(|one, next| one.role == next.role);
    turns.filter(|turn| {
        turn.first()
            .is_some_and(|first| first.role == Role::Assistant)
    })
}

/// Puts the seal back into each assistant turn whose client dropped it. `kept` finds a seal by a
/// call's memory key.
pub(crate) fn restore_seals(messages: &mut [Message], kept: impl Fn(&str) -> Option<Arc<str>>) {
    for turn in assistant_turns(messages) {
        let Some(signature) = turn
            .iter()
            .flat_map(Message::calls)
            .find_map(|call| kept(&call.memory_key()))
        else {
            continue;
        };
        let has_seal = turn
            .iter()
            .flat_map(|it| &it.content.blocks)
            .any(|it| signature_of(it).is_some());
        if !has_seal && let Some(last) = turn.last_mut() {
            let signed = Some(Json::new(object! { "signature": &*signature }.to_json()));
            last.content.blocks.push(ContentBlock::Thinking(Thinking {
                text: EscapedText::new(""),
                signed,
            }));
        }
    }
}

/// Removes the seals from the history. If `wanted`, it puts their content into the members that a
/// chat server reads, unless the client has sent those itself.
pub(super) fn unseal(messages: &mut [Message], wanted: bool) {
    for turn in assistant_turns(messages) {
        let mut seal = Seal::default();
        for message in turn.iter_mut() {
            message
                .content
                .blocks
                .retain_mut(|block| match (signature_of(block), block) {
                    (Some(signature), ContentBlock::Thinking(thinking)) => {
                        if wanted && let Some(more) = Seal::read(&signature) {
                            seal.extend(more);
                        }
                        thinking.signed = None;
                        !thinking.text.is_blank()
                    }
                    _ => true,
                });
        }
        for block in turn
            .iter_mut()
            .flat_map(|message| &mut message.content.blocks)
        {
            if let ContentBlock::Call(call) = block
                && let Some(signature) = seal.calls.remove(&call.id)
            {
                call.extra
                    .fill(CALL_SIGNATURE, signature.to_string().as_bytes());
            }
        }
        // History repair joins a split turn into its first message with a call.
        let at = turn
            .iter()
            .position(|it| it.calls().next().is_some())
            .unwrap_or(turn.len() - 1);
        if !seal.details.is_empty()
            && let Some(message) = turn.get_mut(at)
        {
            message
                .extra
                .fill(DETAILS, Value::from(seal.details).to_string().as_bytes());
        }
    }
}
