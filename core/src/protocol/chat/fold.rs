//! Adds up the members of a chat stream's deltas, as a client does, without knowing what they mean.
//! It uses only `write` and the JSON reader.
//!
//! Texts join, lists grow, objects merge, and otherwise the last value counts. The time is linear in
//! the size of the deltas.

use std::collections::BTreeMap;

use toolgate_parser::json::{string, walk};

use crate::base::write::{ToJson, list, member, written};
use crate::protocol::reply::chunk::says_something;

/// Anything that is nested deeper is kept as it was written.
const MAX_DEPTH: usize = 4;
/// A string is a piece of a longer text if its key ends in one of these. Other strings are labels
/// that every delta may repeat.
const TEXT_KEYS: &[&str] = &[
    "arguments",
    "content",
    "data",
    "reasoning",
    "refusal",
    "signature",
    "summary",
    "text",
    "thinking",
    "transcript",
];

#[derive(Debug, Default)]
pub(super) struct Fold {
    members: BTreeMap<String, Value>,
    bytes: usize,
}

#[derive(Debug)]
enum Value {
    Whole(String),
    /// The inside of a JSON string.
    Text(String),
    List(Vec<Value>),
    Object(Fold),
}

impl Fold {
    pub(super) fn add(&mut self, key: &str, json: &str) {
        self.bytes += key.len() + json.len();
        self.add_within(key, json, MAX_DEPTH);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    pub(super) fn has(&self, key: &str) -> bool {
        self.members.contains_key(key)
    }

    /// The size of all that was added, which is at least the size of what is kept.
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    /// The members without the braces, for `..` in `object!`.
    pub(super) fn spread(&self) -> impl ToJson {
        written(|out| {
            for (key, value) in &self.members {
                member(key, value).put(out);
            }
        })
    }

    fn add_within(&mut self, key: &str, json: &str, depth: usize) {
        let Some(old) = self.members.get_mut(key) else {
            self.members
                .insert(key.to_owned(), Value::new(key, json, depth));
            return;
        };
        if !says_something(json) {
            return;
        }
        match (old, string::inside(json)) {
            (Value::Text(text), Some(more)) => text.push_str(more),
            (Value::List(items), _) if json.starts_with('[') => extend(items, json, depth),
            (Value::Object(fold), _) if json.starts_with('{') => fold.add_all(json, depth - 1),
            (old, _) => *old = Value::new(key, json, depth),
        }
    }

    fn add_all(&mut self, object: &str, depth: usize) {
        for member in walk::members(object) {
            self.add_within(&member.key, member.value, depth);
        }
    }

    /// Whether `item` is a further piece of this item of a list.
    fn is_continued_by(&self, item: &str) -> bool {
        let same = |key| match (self.members.get(key), walk::get(item, key)) {
            (Some(Value::Whole(old)), Some(new)) => old == new,
            _ => false,
        };
        let differs = |key| self.has(key) && walk::get(item, key).is_some() && !same(key);
        same("index") && !differs("type") && !differs("id")
    }
}

/// Only the first item of a delta can continue an earlier one. The items beside it are items of their own.
fn extend(items: &mut Vec<Value>, list: &str, depth: usize) {
    for (at, item) in walk::items(list).enumerate() {
        match items.last_mut() {
            Some(Value::Object(last)) if at == 0 && last.is_continued_by(item) => {
                last.add_all(item, depth - 1)
            }
            _ if walk::get(item, "index").is_some() => items.push(Value::new("", item, depth)),
            _ => items.push(Value::Whole(item.to_owned())),
        }
    }
}

impl Value {
    fn new(key: &str, json: &str, depth: usize) -> Self {
        if let Some(inside) = string::inside(json)
            && TEXT_KEYS.iter().any(|end| key.ends_with(end))
        {
            return Self::Text(inside.to_owned());
        }
        match json.bytes().next() {
            Some(b'[') if depth > 0 => {
                let mut items = Vec::new();
                extend(&mut items, json, depth);
                Self::List(items)
            }
            Some(b'{') if depth > 0 => {
                let mut fold = Fold::default();
                fold.add_all(json, depth - 1);
                Self::Object(fold)
            }
            _ => Self::Whole(json.to_owned()),
        }
    }
}

impl ToJson for Value {
    fn put(&self, out: &mut Vec<u8>) {
        match self {
            Self::Whole(json) => json.as_bytes().put(out),
            Self::Text(inside) => (b"\"", (inside.as_bytes(), b"\"")).put(out),
            Self::List(items) => list(items.iter()).put(out),
            Self::Object(fold) => (b"{", (fold.spread(), b"}")).put(out),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::base::write::object;

    #[test]
    fn texts_join_lists_grow_and_labels_do_not_repeat() {
        let mut fold = Fold::default();
        for delta in [
            json!({"channel": "a", "audio": {"id": "x", "data": "AB"}, "ids": [1], "n": 1, "steps": [{"index": 0, "text": "a"}]}),
            json!({"channel": "a", "audio": {"id": "x", "data": "CD"}, "ids": [1], "n": 2, "steps": [{"index": 0, "text": "b"}, {"index": 0}]}),
            json!({"channel": "", "audio": null, "ids": [], "n": null, "steps": [{"index": 1}]}),
        ] {
            fold.add_all(&delta.to_string(), MAX_DEPTH);
        }
        let folded: serde_json::Value = object! { ..fold.spread() }.to_json().parse().unwrap();
        let steps = json!([{"index": 0, "text": "ab"}, {"index": 0}, {"index": 1}]);
        assert_eq!(
            folded,
            json!({"channel": "a", "audio": {"id": "x", "data": "ABCD"}, "ids": [1, 1], "n": 2, "steps": steps})
        );
    }
}
