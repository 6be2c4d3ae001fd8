//! A JSON object whose members keep their order and their bytes.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{DeserializeOwned, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::write::{Piece, pieces, put};

/// Lets a few members be changed while those that this crate does not know pass through.
#[derive(Clone, Debug, Default)]
pub(super) struct Object(BTreeMap<String, Slot>);

#[derive(Clone, Debug)]
struct Slot {
    position: usize,
    json: Vec<u8>,
}

impl Object {
    pub(super) fn parse(json: impl AsRef<[u8]>) -> Option<Self> {
        serde_json::Deserializer::from_slice(json.as_ref()).deserialize_map(Self::default()).ok()
    }

    pub(super) fn of_type(kind: &str) -> Self {
        let mut object = Self::default();
        object.set("type", kind);
        object
    }

    /// A member's JSON, unless it is absent or null.
    pub(super) fn get(&self, key: &str) -> Option<&[u8]> {
        self.0.get(key).map(|slot| slot.json.as_slice()).filter(|json| json != b"null")
    }

    pub(super) fn read<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        serde_json::from_slice(self.get(key)?).ok()
    }

    pub(super) fn string(&self, key: &str) -> Option<String> {
        self.read(key)
    }

    pub(super) fn object(&self, key: &str) -> Option<Self> {
        Self::parse(self.get(key)?)
    }

    pub(super) fn is(&self, kind: &str) -> bool {
        self.string("type").is_some_and(|found| found == kind)
    }

    /// Replaces a member in its place, or adds it last.
    pub(super) fn set(&mut self, key: &str, value: impl Piece) {
        let position = self.0.get(key).map_or(self.0.len(), |slot| slot.position);
        self.0.insert(key.to_owned(), Slot { position, json: pieces!(value) });
    }

    /// Continues a string or an array with another. Any other value replaces the member.
    pub(super) fn append(&mut self, key: &str, value: impl Piece) {
        let Some(Slot { json, .. }) = self.0.get_mut(key) else { return self.set(key, value) };
        let seam = json.len();
        value.put(json);
        let has_items =
            |array: &[u8]| array.iter().filter(|byte| !byte.is_ascii_whitespace()).nth(2).is_some();
        let (range, joint): (_, &[u8]) = match json.split_at(seam) {
            ([b'"', ..], [b'"', ..]) => (seam - 1..seam + 1, b""),
            (old @ [b'[', ..], new @ [b'[', ..]) if has_items(old) && has_items(new) => {
                (seam - 1..seam + 1, b",")
            }
            ([b'[', ..], [b'[', ..]) => (seam - 1..seam + 1, b""),
            _ => (0..seam, b""),
        };
        json.splice(range, joint.iter().copied());
    }

    /// Takes over `other`'s members but for those in `except`. A null only fills a gap.
    pub(super) fn merge(&mut self, other: &Self, except: &[&str]) {
        for (key, json) in other.members().filter(|(key, _)| !except.contains(key)) {
            if json != b"null" || !self.0.contains_key(key) {
                self.set(key, json);
            }
        }
    }

    pub(super) fn members(&self) -> impl Iterator<Item = (&str, &[u8])> {
        let mut members: Vec<_> = self.0.iter().collect();
        members.sort_by_key(|(_, slot)| slot.position);
        members.into_iter().map(|(key, slot)| (key.as_str(), slot.json.as_slice()))
    }

    pub(super) fn bytes(&self) -> usize {
        self.0.iter().map(|(key, slot)| key.len() + slot.json.len()).sum()
    }
}

impl Piece for Object {
    fn put(&self, out: &mut Vec<u8>) {
        out.push(b'{');
        for (at, (key, json)) in self.members().enumerate() {
            if at > 0 {
                out.push(b',');
            }
            put!(out, key, b":", json);
        }
        out.push(b'}');
    }
}

impl<'de> Visitor<'de> for Object {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = map.next_entry::<String, &RawValue>()? {
            self.set(&key, value.get().as_bytes());
        }
        Ok(self)
    }
}
