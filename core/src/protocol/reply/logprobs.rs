//! Log probabilities that wait for the text that they belong to.

use crate::base::write::{ToJson, one_line, to_json};
use toolgate_parser::json::walk;

/// The items of a list, which is written with its brackets.
#[derive(Debug, Default)]
pub(crate) struct Logprobs(Vec<u8>);

impl Logprobs {
    pub(crate) fn add(&mut self, list: &str) {
        for item in walk::items(list) {
            self.push(one_line(item.as_bytes()));
        }
    }

    pub(crate) fn append(&mut self, more: Self) {
        if !more.0.is_empty() {
            self.push(more.0);
        }
    }

    /// All so far, if there are any.
    pub(crate) fn take(&mut self) -> Option<Self> {
        if self.0.is_empty() {
            None
        } else {
            Some(std::mem::take(self))
        }
    }

    pub(crate) fn bytes(&self) -> usize {
        self.0.len()
    }

    fn push(&mut self, items: impl ToJson) {
        if !self.0.is_empty() {
            self.0.push(b',');
        }
        items.put(&mut self.0);
    }
}

to_json! {
    [] Logprobs: |items, out| (b"[", (&items.0, b"]")).put(out);
}
