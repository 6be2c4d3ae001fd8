//! A JSON object whose members keep their order and their bytes.

use std::collections::BTreeMap;

use crate::write::{ToJson, member, put, written};
use toolgate_parser::internal::json::{string, walk};

/// Lets a few members be changed while those that this crate does not know pass through. Each has its
/// position and its JSON.
#[derive(Clone, Debug, Default)]
pub(crate) struct Object(BTreeMap<String, (usize, Vec<u8>)>);

impl Object {
    /// `json` must be valid.
    pub(crate) fn parse(json: &str) -> Option<Self> {
        let mut object = Self::default();
        walk::members(json).for_each(|member| object.set(&member.key, member.value.as_bytes()));
        json.trim_start().starts_with('{').then_some(object)
    }

    pub(crate) fn of(object: impl ToJson) -> Self {
        Self::parse(&object.to_json()).unwrap_or_default()
    }

    /// A member's JSON, unless it is absent or null.
    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        str::from_utf8(&self.0.get(key)?.1)
            .ok()
            .filter(|json| *json != "null")
    }

    pub(crate) fn string(&self, key: &str) -> Option<String> {
        string::decode(self.get(key)?).map(String::from)
    }

    pub(crate) fn is(&self, kind: &str) -> bool {
        self.string("type").is_some_and(|found| found == kind)
    }

    /// Replaces a member in its place, or adds it last.
    pub(crate) fn set(&mut self, key: &str, value: impl ToJson) {
        let position = self
            .0
            .get(key)
            .map_or(self.0.len(), |(position, _)| *position);
        self.0.insert(key.to_owned(), (position, value.to_bytes()));
    }

    /// Continues a string or an array with another. Any other value replaces the member.
    pub(crate) fn append(&mut self, key: &str, value: impl ToJson) {
        let Some((_, json)) = self.0.get_mut(key) else {
            return self.set(key, value);
        };
        let seam = json.len();
        value.put(json);
        let has_items = |array: &[u8]| {
            array
                .iter()
                .filter(|byte| !byte.is_ascii_whitespace())
                .nth(2)
                .is_some()
        };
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
    pub(crate) fn merge(&mut self, other: &Self, except: &[&str]) {
        for (key, json) in other.members().filter(|(key, _)| !except.contains(key)) {
            if json != b"null" || !self.0.contains_key(key) {
                self.set(key, json);
            }
        }
    }

    pub(crate) fn members(&self) -> impl Iterator<Item = (&str, &[u8])> {
        let mut members: Vec<_> = self.0.iter().collect();
        members.sort_by_key(|(_, (position, _))| position);
        members
            .into_iter()
            .map(|(key, (_, json))| (key.as_str(), json.as_slice()))
    }

    pub(crate) fn bytes(&self) -> usize {
        self.0
            .iter()
            .map(|(key, (_, json))| key.len() + json.len())
            .sum()
    }
}

impl ToJson for Object {
    fn put(&self, out: &mut Vec<u8>) {
        put!(
            out,
            b"{",
            written(|out| self
                .members()
                .for_each(|(key, json)| member(key, json).put(out))),
            b"}"
        );
    }
}
