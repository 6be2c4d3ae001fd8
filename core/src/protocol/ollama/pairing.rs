//! Gives ids to the calls of an Ollama client's history, and finds the call that each result answers.
//!
//! Ids are optional in this API, and its Python client drops them. A result then names its tool, or says nothing, and
//! answers the first call that still waits.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::conversation::call_id::HistoryDigest;

/// The calls of the assistant's latest turn.
#[derive(Debug, Default)]
pub(super) struct OpenCalls {
    /// The ids of all of them, in order.
    in_order: VecDeque<String>,
    by_name: BTreeMap<String, VecDeque<String>>,
    /// The ids of those that have no result yet.
    waiting: BTreeSet<String>,
    /// The client has kept the id of at least one.
    has_given_ids: bool,
}

impl OpenCalls {
    /// Adds a call, and returns its id: the `given` one, or else the one that a reply at `digest` gives such a call.
    pub(super) fn add(
        &mut self,
        given: String,
        name: &str,
        arguments: &str,
        digest: HistoryDigest,
    ) -> String {
        self.has_given_ids |= !given.is_empty();
        let mut id = given;
        if id.is_empty() {
            id = digest.call_id(name, arguments);
            if self.waiting.contains(&id) {
                id = format!("{id}x{}", self.in_order.len());
            }
        }
        self.in_order.push_back(id.clone());
        self.by_name
            .entry(name.into())
            .or_default()
            .push_back(id.clone());
        self.waiting.insert(id.clone());
        id
    }

    /// The id of the call that a result answers. If none fits, history repair deals with the result.
    pub(super) fn answer(&mut self, given: String, name: &str) -> String {
        if self.waiting.remove(&given) || self.has_given_ids && !given.is_empty() {
            return given;
        }
        let candidates = if name.is_empty() {
            Some(&mut self.in_order)
        } else {
            self.by_name.get_mut(name)
        };
        if let Some(candidates) = candidates {
            while let Some(id) = candidates.pop_front() {
                if self.waiting.remove(&id) {
                    return id;
                }
            }
        }
        given
    }
}
