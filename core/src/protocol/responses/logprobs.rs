//! Log probabilities that wait for the text that they belong to.

use crate::base::write::{ToJson, list, one_line, to_json};
use crate::json::Object;
use toolgate_parser::json::walk;

/// The items of a list, which is written with its brackets.
#[derive(Debug, Default)]
pub(crate) struct Logprobs(Vec<u8>);

impl Logprobs {
    /// Takes a chat server's list. This API allows no null and no absent member in it.
    pub(crate) fn add(&mut self, json: &str) {
        for item in walk::items(json) {
            let mut token = complete(item);
            let others = walk::items(token.get("top_logprobs").unwrap_or_default());
            let others: Vec<_> = others.map(complete).collect();
            token.set("top_logprobs", list(others.iter()));
            self.push(one_line(token));
        }
    }

    pub(crate) fn append(&mut self, more: Self) {
        if !more.0.is_empty() {
            self.push(more.0);
        }
    }

    fn push(&mut self, items: impl ToJson) {
        if !self.0.is_empty() {
            self.0.push(b',');
        }
        items.put(&mut self.0);
    }
}

fn complete(item: &str) -> Object {
    let mut item = Object::parse(item).unwrap_or_default();
    let token = item.string("token").unwrap_or_default();
    item.fill("token", "");
    item.fill("bytes", list(token.bytes().map(u64::from)));
    item
}

to_json! {
    [] Logprobs: |items, out| (b"[", (&items.0, b"]")).put(out);
}
