//! Writes a schema out in the keywords that a server reads. Calls are still checked against the
//! client's own schema.
//!
//! References are written out and `oneOf` becomes `anyOf` for every server, because some drop both
//! without a word.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use memchr::memmem;

use super::index::Index;
use super::references::References;
use crate::json::string;

/// Deeper schemas go out as they are, which bounds the stack.
const MAX_DEPTH: usize = 32;
/// References can multiply a schema, so writing them out stops at this many times its size.
const MAX_GROWTH: usize = 16;
/// For a large schema, it stops at this many bytes more than its size.
const MAX_ADDED_BYTES: usize = 4 << 20;

const DEFINITIONS: &[&str] = &["$defs", "definitions"];
/// Keywords whose value maps names to schemas.
const HOLD_NAMED: &[&str] = &["properties", "patternProperties", "$defs", "definitions"];
/// Keywords whose value is a schema or a list of schemas.
const HOLD_SCHEMAS: &[&str] = &[
    "items",
    "prefixItems",
    "additionalProperties",
    "anyOf",
    "oneOf",
    "allOf",
    "not",
];
/// The keywords that every server reads.
const BASIC: &[&str] = &[
    "type",
    "description",
    "properties",
    "required",
    "items",
    "enum",
    "anyOf",
];
/// A model learns nothing from these, so they are not moved to the description when they are dropped.
const NOT_DESCRIBED: &[&str] = &[
    "$schema",
    "$id",
    "$comment",
    "title",
    "additionalProperties",
    "$defs",
    "definitions",
];

/// What a server needs of a schema.
#[derive(Clone, Copy, Debug, Default)]
pub struct Rewrite {
    /// It reads only the most basic keywords. The others are moved to the description.
    pub basic_keywords: bool,
    /// It refuses an object schema that has no `properties`.
    pub needs_properties: bool,
    /// It refuses `pattern`.
    pub no_patterns: bool,
    /// It refuses `$ref`, so even one that cannot be written out must go.
    pub no_references: bool,
}

impl Rewrite {
    /// The JSON text `schema` as the server needs it.
    pub fn apply(self, schema: &str) -> Cow<'_, str> {
        let holds = |keyword: &str| memmem::find(schema.as_bytes(), keyword.as_bytes()).is_some();
        let is_needed = self.basic_keywords
            || self.needs_properties
            || self.no_patterns && holds("\"pattern\"")
            || holds("\"$ref\"")
            || holds("\"oneOf\"");
        if !is_needed {
            return schema.into();
        }
        let index = Index::new(schema);
        let most_growth = schema.len().saturating_mul(MAX_GROWTH);
        let mut writer = Writer {
            rewrite: self,
            index: &index,
            references: References::new(&index),
            inlines: true,
            room: most_growth.min(schema.len().saturating_add(MAX_ADDED_BYTES)),
            open: vec![0],
            has_lost_reference: false,
            out: String::with_capacity(schema.len()),
        };
        writer.schema(&[index.root()], 0);
        if writer.has_lost_reference && !self.basic_keywords && !self.no_references {
            writer.inlines = false;
            writer.out.clear();
            writer.schema(&[index.root()], 0);
        }
        writer.out.into()
    }
}

/// Names in the order first seen, each with its values. A name has several values where a `$ref` and
/// its target both have it, and the referring schema's comes first.
#[derive(Default)]
pub(crate) struct Merged<'a> {
    entries: Vec<(Cow<'a, str>, Vec<&'a str>)>,
    places: BTreeMap<Cow<'a, str>, usize>,
}

impl<'a> Merged<'a> {
    pub(crate) fn add(&mut self, name: Cow<'a, str>, value: &'a str) {
        match self.places.get(&name) {
            Some(&at) => self.entries[at].1.push(value),
            None => {
                self.places.insert(name.clone(), self.entries.len());
                self.entries.push((name, vec![value]));
            }
        }
    }

    fn add_members(&mut self, index: &Index<'a>, object: &'a str) {
        for member in index.members(object) {
            self.add(member.key, member.value);
        }
    }

    fn get(&self, name: &str) -> Option<&'a str> {
        self.entries[*self.places.get(name)?].1.first().copied()
    }

    /// Removes the name, and returns its first value.
    fn take(&mut self, name: &str) -> Option<&'a str> {
        let values = std::mem::take(&mut self.entries[self.places.remove(name)?].1);
        values.first().copied()
    }

    pub(crate) fn into_entries(mut self) -> Vec<(Cow<'a, str>, Vec<&'a str>)> {
        self.entries.retain(|(_, values)| !values.is_empty());
        self.entries
    }
}

struct Writer<'i, 'a> {
    rewrite: Rewrite,
    index: &'i Index<'a>,
    references: References<'i, 'a>,
    inlines: bool,
    /// The bytes that references may still add.
    room: usize,
    /// The offsets of the targets that are being written out, so that one inside itself is noticed.
    open: Vec<usize>,
    has_lost_reference: bool,
    out: String,
}

impl<'a> Writer<'_, 'a> {
    /// Writes one schema that has the keywords of all `layers`. The first layer's win.
    fn schema(&mut self, layers: &[&'a str], depth: usize) {
        let first = layers.first().copied().unwrap_or("{}");
        if first == "true" && self.rewrite.basic_keywords {
            return self.out.push_str("{}");
        }
        if depth > MAX_DEPTH || !first.starts_with('{') {
            return self.copy(first);
        }
        let outer = self.open.len();
        let mut notes = Vec::new();
        let mut keywords = Merged::default();
        for layer in layers {
            keywords.add_members(self.index, layer);
        }
        while self.inlines && self.inline(&mut keywords, &mut notes) {}
        let is_object = depth == 0 || keywords.get("type") == Some("\"object\"");
        if self.rewrite.needs_properties && is_object {
            for (keyword, value) in [("type", "\"object\""), ("properties", "{}")] {
                if keywords.get(keyword).is_none() {
                    keywords.add(keyword.into(), value);
                }
            }
        }
        let has_any_of = keywords.get("anyOf").is_some();
        let description = keywords.get("description").and_then(string::decode);

        let mut kept = Vec::new();
        for (mut keyword, values) in keywords.into_entries() {
            if keyword == "oneOf" && !has_any_of {
                keyword = "anyOf".into();
            }
            let is_refused = self.rewrite.basic_keywords && !BASIC.contains(&&*keyword)
                || self.rewrite.no_patterns && keyword == "pattern";
            if is_refused && !NOT_DESCRIBED.contains(&&*keyword) {
                let value = string::decode(values[0]).unwrap_or(values[0].into());
                notes.push(format!("({keyword}: {value})"));
            }
            let is_written_out = self.inlines && DEFINITIONS.contains(&&*keyword);
            if !is_refused && !is_written_out {
                kept.push((keyword, values));
            }
        }

        self.out.push('{');
        if !notes.is_empty() {
            kept.retain(|(keyword, _)| keyword != "description");
            notes.splice(..0, description.map(String::from));
            self.key("description");
            self.out.push_str(&string::encode(&notes.join(" ")));
        }
        for (keyword, values) in kept {
            self.key(&keyword);
            self.value(&keyword, &values, depth + 1);
        }
        self.out.push('}');
        self.open.truncate(outer);
    }

    fn value(&mut self, keyword: &str, values: &[&'a str], depth: usize) {
        let index = self.index;
        let first = values[0];
        if HOLD_NAMED.contains(&keyword) && first.starts_with('{') {
            let mut named = Merged::default();
            for value in values {
                named.add_members(index, value);
            }
            self.out.push('{');
            for (name, layers) in named.into_entries() {
                self.key(&name);
                self.schema(&layers, depth);
            }
            self.out.push('}');
        } else if keyword == "required" && values.len() > 1 {
            let mut seen = BTreeSet::new();
            let mut keys: Vec<&str> = values.iter().flat_map(|it| index.items(it)).collect();
            keys.retain(|key| seen.insert(string::decode(key)));
            self.out.push_str(&format!("[{}]", keys.join(",")));
        } else if !HOLD_SCHEMAS.contains(&keyword) {
            self.copy(first);
        } else if first.starts_with('[') {
            // Both lists of an `allOf` apply. Other lists cannot be joined.
            let lists = if keyword == "allOf" {
                values
            } else {
                &values[..1]
            };
            self.out.push('[');
            for item in lists.iter().flat_map(|list| index.items(list)) {
                self.separate();
                self.schema(&[item], depth);
            }
            self.out.push(']');
        } else if keyword == "items" {
            self.schema(values, depth);
        } else {
            self.schema(&[first], depth);
        }
    }

    /// Replaces a reference among `keywords` by its target's keywords. False when there is none left.
    fn inline(&mut self, keywords: &mut Merged<'a>, notes: &mut Vec<String>) -> bool {
        let Some(reference) = self.take_reference(keywords) else {
            return false;
        };
        if let Some(target) = self.references.resolve(reference)
            && target.starts_with('{')
            && target.len() <= self.room
            && self.open.len() <= MAX_DEPTH
            && !self.open.contains(&self.index.offset(target))
        {
            self.room -= target.len();
            self.open.push(self.index.offset(target));
            keywords.add_members(self.index, target);
            return true;
        }
        self.has_lost_reference = true;
        let pointer = string::decode(reference).unwrap_or_default();
        notes.push(format!("(has the form of {pointer})"));
        false
    }

    fn take_reference(&self, keywords: &mut Merged<'a>) -> Option<&'a str> {
        if let Some(reference) = keywords.take("$ref") {
            return Some(reference);
        }
        // Pydantic wraps a reference that has a description in an `allOf` of one.
        let mut parts = self.index.items(keywords.get("allOf")?);
        let mut members = self.index.members(parts.next()?);
        let only = members.next()?;
        if only.key != "$ref" || members.next().is_some() || parts.next().is_some() {
            return None;
        }
        keywords.take("allOf");
        Some(only.value)
    }

    /// Copies a value unread. A reference inside it would lose its target with the definitions.
    fn copy(&mut self, json: &str) {
        self.has_lost_reference |= json.contains("\"$ref\"");
        self.out.push_str(json);
    }

    fn key(&mut self, key: &str) {
        self.separate();
        self.out.push_str(&string::encode(key));
        self.out.push(':');
    }

    fn separate(&mut self) {
        if !self.out.ends_with(['{', '[']) {
            self.out.push(',');
        }
    }
}
