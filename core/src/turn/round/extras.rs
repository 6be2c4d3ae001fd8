//! The members of a chat server's chunks that the turn itself acts on: signatures, which must come
//! back in the next request on every client API, and the words of a refusal. The reply's writer
//! forwards the others. It may use `conversation` and the shared reply code.

use std::mem;

use serde_json::Value;
use toolgate_parser::json::{string, walk};

use crate::Event;
use crate::conversation::seal::{CALL_SIGNATURE, DETAILS, Seal};
use crate::protocol::reply::chunk::{Chunk, says_something};

/// More different members than this are not named in the report.
const MAX_NAMED: usize = 8;

#[derive(Debug, Default)]
pub(in crate::turn) struct RoundExtras {
    /// What no signature has carried to the client yet.
    unsent: Seal,
    sent: Seal,
    /// The signatures whose calls have not passed the gate, each with its call's name if that is known.
    unclaimed: Vec<(String, Value)>,
    first_call: Option<String>,
    has_prose: bool,
    /// The members that have been reported as left out.
    left_out: Vec<String>,
    pub(in crate::turn) refusal: String,
    pub(in crate::turn) held_bytes: usize,
}

impl RoundExtras {
    pub(super) fn collect(&mut self, chunk: Chunk<'_>) {
        for member in walk::members(chunk.delta) {
            let json = member.value;
            match &*member.key {
                DETAILS => {
                    self.held_bytes += json.len();
                    self.unsent
                        .add_details(serde_json::from_str(json).unwrap_or_default());
                }
                "tool_calls" => walk::items(json).for_each(|call| self.collect_signature(call)),
                "refusal" => {
                    let words = string::decode(json).unwrap_or_default();
                    self.held_bytes += words.len();
                    self.refusal.push_str(&words);
                }
                _ => {}
            }
        }
    }

    /// The lists and objects in a chunk's delta that are not among the members which the client's API
    /// `carries`. Each is named only once.
    pub(super) fn newly_left_out(&mut self, chunk: Chunk<'_>, carries: &[&str]) -> Vec<String> {
        let known = self.left_out.len();
        for member in walk::members(chunk.delta) {
            let key = &*member.key;
            let is_content = member.value.starts_with(['[', '{']) && says_something(member.value);
            let is_read = ["content", "tool_calls", "function_call", DETAILS].contains(&key);
            if is_content
                && !is_read
                && !carries.contains(&key)
                && self.left_out.len() < MAX_NAMED
                && !self.left_out.iter().any(|named| named == key)
            {
                self.left_out.push(key.to_owned());
            }
        }
        self.left_out[known..].to_vec()
    }

    fn collect_signature(&mut self, call: &str) {
        let Some(json) = walk::get(call, CALL_SIGNATURE).filter(|json| json.starts_with('{'))
        else {
            return;
        };
        let name = walk::get(call, "function").and_then(|function| walk::text(function, "name"));
        let name = name.unwrap_or_default();
        if let Ok(signature) = serde_json::from_str(json) {
            self.held_bytes += name.len() + json.len();
            self.unclaimed.push((name.into(), signature));
        }
    }

    /// This and the next two give the signature to send, if there is one. It goes before the prose and
    /// never inside or behind it, since agents show only a reply's last block.
    pub(in crate::turn) fn before_prose(&mut self) -> Option<Event<'static>> {
        if mem::replace(&mut self.has_prose, true) {
            None
        } else {
            self.seal()
        }
    }

    /// `name` is what the upstream knows the call's tool by.
    pub(in crate::turn) fn before_call(&mut self, id: &str, name: &str) -> Option<Event<'static>> {
        self.first_call.get_or_insert_with(|| id.into());
        let own = self
            .unclaimed
            .iter()
            .position(|(other, _)| other.is_empty() || other.eq_ignore_ascii_case(name));
        self.unsent
            .calls
            .extend(own.map(|at| (id.into(), self.unclaimed.remove(at).1)));
        self.seal()
    }

    /// `is_unseen` says that the client's API shows no block for a signature.
    pub(in crate::turn) fn at_end(&mut self, is_unseen: bool) -> Option<Event<'static>> {
        // The round's first call must have one, though it came late or on a call that was refused.
        if let Some(first) = &self.first_call
            && !self.sent.calls.contains_key(first)
            && let Some((_, signature)) = self.unclaimed.drain(..).next()
        {
            self.unsent.calls.insert(first.clone(), signature);
        }
        if self.first_call.is_some() || is_unseen {
            self.seal()
        } else {
            None
        }
    }

    /// The whole round's signature, for a client that drops it.
    pub(in crate::turn) fn signature(&self) -> Option<String> {
        self.sent.signature()
    }

    fn seal(&mut self) -> Option<Event<'static>> {
        let signature = self.unsent.signature()?;
        self.sent.extend(mem::take(&mut self.unsent));
        Some(Event::Signature(signature.into()))
    }
}
