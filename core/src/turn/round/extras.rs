//! What a chat server sends beside the model's words in one round, on its way to the client.

use std::mem;

use serde_json::Value;
use toolgate_parser::internal::ChatExtras;

use crate::Event;
use crate::conversation::seal::Seal;

#[derive(Debug, Default)]
pub(in crate::turn) struct RoundExtras {
    /// What no signature has carried to the client yet.
    unsent: Seal,
    sent: Seal,
    /// The signatures whose calls have not passed the gate, each with its call's name if that is known.
    unclaimed: Vec<(String, Value)>,
    first_call: Option<String>,
    has_prose: bool,
    pub(in crate::turn) refusal: String,
    pub(in crate::turn) held_bytes: usize,
}

impl RoundExtras {
    /// Takes all but the log probabilities.
    pub(in crate::turn) fn collect(&mut self, new: &mut ChatExtras) {
        for list in mem::take(&mut new.reasoning_details) {
            self.held_bytes += list.len();
            let details = serde_json::from_str::<Vec<_>>(&list).unwrap_or_default();
            details
                .into_iter()
                .for_each(|detail| self.unsent.add_detail(detail));
        }
        for (name, json) in mem::take(&mut new.call_signatures) {
            self.held_bytes += name.len() + json.len();
            self.unclaimed.extend(
                serde_json::from_str(&json)
                    .ok()
                    .map(|signature| (name, signature)),
            );
        }
        self.held_bytes += new.refusal.len();
        self.refusal.extend(new.refusal.drain(..));
    }

    /// Each of these gives the signature to send, if there is one. It goes before the prose and never
    /// inside or behind it, since agents show only a reply's last block.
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
        let first = self
            .first_call
            .clone()
            .filter(|id| !self.sent.calls.contains_key(id));
        self.unsent.calls.extend(
            first.zip(
                self.unclaimed
                    .drain(..)
                    .next()
                    .map(|(_, signature)| signature),
            ),
        );
        if self.first_call.is_some() || is_unseen {
            self.seal()
        } else {
            None
        }
    }

    /// The first call's id and the whole round's signature, for a client that drops it.
    pub(in crate::turn) fn call_signature(&self) -> Option<(&str, String)> {
        self.first_call.as_deref().zip(self.sent.signature())
    }

    fn seal(&mut self) -> Option<Event<'static>> {
        let signature = self.unsent.signature()?;
        self.sent.extend(mem::take(&mut self.unsent));
        Some(Event::Signature(signature.into()))
    }
}
