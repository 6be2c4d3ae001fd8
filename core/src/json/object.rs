//! The JSON object editor: changes a few members, and keeps the order and the bytes of the others.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Json;
use crate::base::write::{ToJson, member, object, written};
use toolgate_parser::json::{span_in, string, walk};

/// Up to this many members are searched one by one. Larger objects get an index, so that no input makes
/// editing quadratic.
const MAX_UNINDEXED: usize = 16;

/// A JSON object. Keys are unique: if the source repeats one, its last value counts.
///
/// Most parts of a request have an empty one, and a turn holds several copies of each part. So an empty object allocates
/// nothing, and clones share their members until one is edited.
#[derive(Clone, Debug, Default)]
pub(crate) struct Object(Option<Arc<Members>>);

#[derive(Clone, Debug, Default)]
struct Members {
    list: Vec<(String, Value)>,
    /// The position of each key. It is empty while the object is small.
    index: BTreeMap<String, usize>,
}

/// The JSON text of a member's value.
#[derive(Clone, Debug)]
enum Value {
    /// A span of a request's body, which is not copied.
    Shared(Json),
    Owned(Vec<u8>),
}

impl Value {
    fn as_bytes(&self) -> &[u8] {
        match self {
            Self::Shared(json) => json.as_str().as_bytes(),
            Self::Owned(bytes) => bytes,
        }
    }

    fn as_str(&self) -> &str {
        match self {
            Self::Shared(json) => json.as_str(),
            Self::Owned(bytes) => str::from_utf8(bytes).unwrap_or_default(),
        }
    }
}

impl Object {
    /// Copies the members of `json`, which must be valid JSON. `None` if it is not an object.
    pub(crate) fn parse(json: &str) -> Option<Self> {
        if !json.trim_start().starts_with('{') {
            return None;
        }
        let mut object = Self::default();
        for member in walk::members(json) {
            object.set(&member.key, member.value.as_bytes());
        }
        Some(object)
    }

    /// Like [`parse`](Self::parse), but the values point into `json`. Empty if it is not an object.
    pub(crate) fn sharing(json: &Json) -> Self {
        let text = json.as_str();
        walk::members(text)
            .map(|member| (member.key.into(), json.slice(span_in(text, member.value))))
            .collect()
    }

    /// The object that an `object!` expression writes.
    pub(crate) fn of(object: impl ToJson) -> Self {
        Self::parse(&object.to_json()).unwrap_or_default()
    }

    /// A member's JSON, unless it is absent or null.
    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        let (_, value) = self.list().get(self.position(key)?)?;
        Some(value.as_str()).filter(|json| *json != "null")
    }

    /// A member's text, if it is a string.
    pub(crate) fn string(&self, key: &str) -> Option<String> {
        string::decode(self.get(key)?).map(String::from)
    }

    /// Whether the member `type` is `kind`.
    pub(crate) fn is(&self, kind: &str) -> bool {
        self.string("type").is_some_and(|found| found == kind)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.list().is_empty()
    }

    /// Each key with its value's JSON, in order.
    pub(crate) fn members(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.list()
            .iter()
            .map(|(key, value)| (key.as_str(), value.as_bytes()))
    }

    /// Replaces a member in its place, or adds it last.
    pub(crate) fn set(&mut self, key: &str, value: impl ToJson) {
        self.insert(key, Value::Owned(value.to_bytes()));
    }

    /// Sets a member only if it is absent or null.
    pub(crate) fn fill(&mut self, key: &str, value: impl ToJson) {
        if self.get(key).is_none() {
            self.set(key, value);
        }
    }

    pub(crate) fn remove(&mut self, key: &str) {
        self.retain(|other| other != key);
    }

    /// Gives a member another key, in place of any member that has that key already.
    pub(crate) fn rename(&mut self, from: &str, to: &str) {
        if self.position(from).is_none() || from == to {
            return;
        }
        self.remove(to);
        let members = self.edit();
        for (key, _) in members.list.iter_mut().filter(|(key, _)| key == from) {
            to.clone_into(key);
        }
        members.rebuild_index();
    }

    pub(crate) fn retain(&mut self, keep: impl Fn(&str) -> bool) {
        if self.list().iter().all(|(key, _)| keep(key)) {
            return;
        }
        let members = self.edit();
        members.list.retain(|(key, _)| keep(key));
        members.rebuild_index();
    }

    pub(crate) fn clear(&mut self) {
        *self = Self::default();
    }

    /// Sets the member `inner` of the object under `key`, which is created if need be.
    pub(crate) fn set_inner(&mut self, key: &str, inner: &str, value: impl ToJson) {
        let mut object = self.get(key).and_then(Self::parse).unwrap_or_default();
        object.set(inner, value);
        self.set(key, object);
    }

    /// Removes the member `inner` of the object under `key`, and that object too if nothing is left in it.
    pub(crate) fn remove_inner(&mut self, key: &str, inner: &str) {
        let Some(mut object) = self.get(key).and_then(Self::parse) else {
            return;
        };
        if object.position(inner).is_none() {
            return;
        }
        object.remove(inner);
        if object.is_empty() {
            self.remove(key);
        } else {
            self.set(key, object);
        }
    }

    /// Continues a string or an array with another, as a stream's deltas do. Any other value replaces the member.
    pub(crate) fn append(&mut self, key: &str, value: impl ToJson) {
        let Some(old) = self.value_mut(key) else {
            return self.set(key, value);
        };
        let mut json = match std::mem::replace(old, Value::Owned(Vec::new())) {
            Value::Owned(bytes) => bytes,
            shared => shared.as_bytes().to_vec(),
        };
        let seam = json.len();
        value.put(&mut json);
        join_at(&mut json, seam);
        *old = Value::Owned(json);
    }

    /// Takes over the members of `other`, but for those in `except`. A null never replaces a value.
    pub(crate) fn merge(&mut self, other: &Self, except: &[&str]) {
        for (key, value) in other.list() {
            let would_erase = value.as_bytes() == b"null" && self.position(key).is_some();
            if !would_erase && !except.contains(&key.as_str()) {
                self.insert(key, value.clone());
            }
        }
    }

    /// Takes over the members of `other`. Where both have an object under one key, those are overlaid in turn.
    pub(crate) fn overlay(&mut self, other: &Self) {
        for (key, value) in other.list() {
            let own = self.get(key).and_then(Self::parse);
            if let (Some(mut own), Some(inner)) = (own, Self::parse(value.as_str())) {
                own.overlay(&inner);
                self.set(key, own);
            } else {
                self.insert(key, value.clone());
            }
        }
    }

    /// The members without the braces, for `..` in `object!`.
    pub(crate) fn spread(&self) -> impl ToJson {
        written(|out| {
            for (key, json) in self.members() {
                member(key, json).put(out);
            }
        })
    }

    /// The object with `value` under `key`, which it must have already. A large value is so written only once.
    pub(crate) fn with(&self, key: &str, value: impl ToJson) -> impl ToJson {
        let members = written(move |out| {
            for (name, json) in self.members() {
                if name == key {
                    member(name, &value).put(out);
                } else {
                    member(name, json).put(out);
                }
            }
        });
        object! { ..members }
    }

    /// The length of all keys and values.
    pub(crate) fn bytes(&self) -> usize {
        self.members()
            .map(|(key, json)| key.len() + json.len())
            .sum()
    }

    /// This clone's share of the memory that the object takes, beside the body that it points into.
    pub(crate) fn footprint(&self) -> usize {
        let Some(members) = &self.0 else {
            return 0;
        };
        let owned = self.list().iter().map(|(key, value)| match value {
            Value::Shared(_) => key.len(),
            Value::Owned(bytes) => key.len() + bytes.len(),
        });
        // A tree's nodes are about half full.
        let index = members
            .index
            .keys()
            .map(|key| 2 * size_of::<(String, usize)>() + key.len());
        let list = members.list.capacity() * size_of::<(String, Value)>();
        (size_of::<Members>() + list + owned.chain(index).sum::<usize>())
            / Arc::strong_count(members)
    }

    fn list(&self) -> &[(String, Value)] {
        self.0.as_ref().map_or(&[], |members| &members.list)
    }

    fn edit(&mut self) -> &mut Members {
        Arc::make_mut(self.0.get_or_insert_default())
    }

    fn position(&self, key: &str) -> Option<usize> {
        let Members { list, index } = self.0.as_deref()?;
        if index.is_empty() {
            list.iter().position(|(name, _)| name == key)
        } else {
            index.get(key).copied()
        }
    }

    fn value_mut(&mut self, key: &str) -> Option<&mut Value> {
        let position = self.position(key)?;
        Some(&mut self.edit().list.get_mut(position)?.1)
    }

    fn insert(&mut self, key: &str, value: Value) {
        if let Some(old) = self.value_mut(key) {
            *old = value;
            return;
        }
        let members = self.edit();
        members.list.push((key.to_owned(), value));
        if members.index.is_empty() {
            members.rebuild_index();
        } else {
            members.index.insert(key.to_owned(), members.list.len() - 1);
        }
    }
}

impl Members {
    fn rebuild_index(&mut self) {
        self.index.clear();
        if self.list.len() > MAX_UNINDEXED {
            let keys = self.list.iter().map(|(key, _)| key.clone());
            self.index.extend(keys.zip(0..));
        }
    }
}

/// Makes one value of the two that meet at `seam`.
fn join_at(json: &mut Vec<u8>, seam: usize) {
    let has_items = |array: &[u8]| {
        let mut significant = array.iter().filter(|byte| !byte.is_ascii_whitespace());
        significant.nth(2).is_some()
    };
    let (range, joint): (_, &[u8]) = match json.split_at(seam) {
        (old @ [b'[', ..], new @ [b'[', ..]) if has_items(old) && has_items(new) => {
            (seam - 1..seam + 1, b",")
        }
        ([b'"', ..], [b'"', ..]) | ([b'[', ..], [b'[', ..]) => (seam - 1..seam + 1, b""),
        _ => (0..seam, b""),
    };
    json.splice(range, joint.iter().copied());
}

impl FromIterator<(String, Json)> for Object {
    fn from_iter<I: IntoIterator<Item = (String, Json)>>(members: I) -> Self {
        let mut object = Self::default();
        for (key, json) in members {
            object.insert(&key, Value::Shared(json));
        }
        object
    }
}

/// Equal objects have the same bytes in the same order.
impl PartialEq for Object {
    fn eq(&self, other: &Self) -> bool {
        self.members().eq(other.members())
    }
}

impl ToJson for Object {
    fn put(&self, out: &mut Vec<u8>) {
        object! { ..self.spread() }.put(out);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(json: &str) -> Object {
        Object::sharing(&Json::new(json))
    }

    #[test]
    fn edits_keep_the_order_and_the_bytes_of_other_members() {
        let mut object = parsed(r#"{"z": 1e400, "a": null, "s": "x", "o": {"k": 1.0}, "gone": 0}"#);
        object.fill("a", 1);
        object.fill("z", 2);
        object.append("s", "y");
        object.set_inner("o", "n", true);
        object.remove("gone");
        assert_eq!(
            object.to_json(),
            r#"{"z":1e400,"a":1,"s":"xy","o":{"k":1.0,"n":true}}"#
        );
        object.overlay(&parsed(r#"{"o": {"k": []}, "z": {}}"#));
        object.remove_inner("o", "n");
        assert_eq!(object.to_json(), r#"{"z":{},"a":1,"s":"xy","o":{"k":[]}}"#);
        object.remove_inner("o", "k");
        assert_eq!(object.get("o"), None);
    }

    #[test]
    fn a_large_object_finds_its_members_after_a_removal() {
        let mut object = Object::default();
        for number in 0..100_u64 {
            object.set(&(number % 50).to_string(), number);
        }
        object.remove("3");
        assert_eq!(object.members().count(), 49);
        assert_eq!(
            [object.get("3"), object.get("4"), object.get("49")],
            [None, Some("54"), Some("99")]
        );
    }
}
