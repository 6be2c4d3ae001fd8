//! The members of a chat server's chunks that the turn itself acts on: signatures, which must come
//! back in the next request on every client API, and the words of a refusal. The reply's writer
//! forwards the others. It may use `conversation` and the shared reply code.

use std::mem;

use serde_json::Value;
use toolgate_parser::json::{string, walk};

use crate::Event;
use crate::conversation::seal::{CALL_SIGNATURE, DETAILS, Seal};
use crate::protocol::reply::chunk::{Chunk, says_something};

/// The most members that one round reports as left out.
const MAX_NAMED: usize = 8;

#[derive(Debug, Default)]
pub(in crate::turn) struct RoundExtras {
    /// The signatures that have not been sent to the client yet.
    unsent: Seal,
    sent: Seal,
    /// Signatures that are not yet matched to a delivered call, each with its call's name if that
    /// is known.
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
                "tool_calls" => {
                    for call in walk::items(json) {
                        self.collect_signature(call);
                    }
                }
                "refusal" => {
                    let words = string::decode(json).unwrap_or_default();
                    self.held_bytes += words.len();
                    self.refusal.push_str(&words);
                }
                _ => {}
            }
        }
    }

    /// Returns the names of the lists and objects in a chunk's delta that the client's API cannot
    /// carry. `carries` are the members that it can. Each name is returned only once.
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

    /// Returns the signature event to send before the round's first prose, if there is one. It must
    /// not come inside or after the prose, since agents show only a reply's last block.
    pub(in crate::turn) fn before_prose(&mut self) -> Option<Event<'static>> {
        if mem::replace(&mut self.has_prose, true) {
            None
        } else {
            self.seal()
        }
    }

    /// Returns the signature event to send before the call `id`, if there is one. `name` is the
    /// upstream's name for the call's tool.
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

    /// Returns the signature event to send at the reply's end, if there is one. After prose it is
    /// sent only if it `is_unseen`, that is, if the client's API shows no block for a signature.
    pub(in crate::turn) fn at_end(&mut self, is_unseen: bool) -> Option<Event<'static>> {
        // Gemini requires a signature on the round's first call. If that has none, it gets one that
        // came late or on a call that was refused.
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

    /// All signatures of the round as one. The gateway stores it, in case the client does not send
    /// it back.
    pub(in crate::turn) fn signature(&self) -> Option<String> {
        self.sent.signature()
    }

    fn seal(&mut self) -> Option<Event<'static>> {
        let signature = self.unsent.signature()?;
        self.sent.extend(mem::take(&mut self.unsent));
        Some(Event::Signature(signature.into()))
    }
}
