//! Resolves `$ref` within one schema: JSON pointers, `$anchor` and `$id`. Nothing is fetched.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::index::Index;
use crate::json::string;

/// Their values are data, so an `$id` inside them names nothing.
const DATA_KEYWORDS: &[&str] = &["const", "default", "enum", "examples"];

pub(super) struct References<'i, 'a> {
    index: &'i Index<'a>,
    /// Each `$id`, and each anchor with a `#` before it. `None` if two schemas have that name.
    named: BTreeMap<String, Option<&'a str>>,
    /// By the offset of a `$ref`'s value: the innermost schema around it that has an `$id`.
    bases: BTreeMap<usize, &'a str>,
    /// By the offset of an object or array that a pointer has passed through: its children.
    children: BTreeMap<usize, BTreeMap<Cow<'a, str>, &'a str>>,
}

impl<'i, 'a> References<'i, 'a> {
    pub(super) fn new(index: &'i Index<'a>) -> Self {
        let mut references = Self {
            index,
            named: BTreeMap::new(),
            bases: BTreeMap::new(),
            children: BTreeMap::new(),
        };
        let text = index.root();
        if text.contains("\"$ref\"") && (text.contains("\"$id\"") || text.contains("\"$anchor\"")) {
            references.find_names();
        }
        references
    }

    /// The schema that a `$ref` points to. `reference` is its value, as a slice of the schema's text.
    pub(super) fn resolve(&mut self, reference: &'a str) -> Option<&'a str> {
        let text = string::decode(reference)?;
        let (id, fragment) = text.split_once('#').unwrap_or((&text, ""));
        if !fragment.is_empty() && !fragment.starts_with('/') {
            if !id.is_empty() && !self.named.contains_key(id) {
                return None;
            }
            return *self.named.get(&format!("#{fragment}"))?;
        }
        if !id.is_empty() {
            let base = (*self.named.get(id)?)?;
            return self.follow(base, fragment);
        }
        // Some generators put an `$id` on every subschema, and still point from the root.
        let base = self.bases.get(&self.index.offset(reference)).copied();
        base.and_then(|base| self.follow(base, fragment))
            .or_else(|| self.follow(self.index.root(), fragment))
    }

    fn follow(&mut self, base: &'a str, pointer: &str) -> Option<&'a str> {
        let index = self.index;
        let mut value = base;
        for step in pointer.split('/').skip(1) {
            let children = self.children.entry(index.offset(value)).or_insert_with(|| {
                let members = index.members(value).map(|it| (it.key, it.value));
                let items = index.items(value).enumerate();
                members
                    .chain(items.map(|(at, item)| (at.to_string().into(), item)))
                    .collect()
            });
            let child = |step: &str| children.get(&*step.replace("~1", "/").replace("~0", "~"));
            // The pointer should be percent-encoded, but many generators do not encode it.
            value = percent_decoded(step)
                .and_then(|step| child(&step))
                .or_else(|| child(step))?;
        }
        Some(value)
    }

    fn find_names(&mut self) {
        let index = self.index;
        let mut pending = vec![(index.root(), index.root())];
        while let Some((value, mut base)) = pending.pop() {
            for member in index.members(value) {
                let name = match (&*member.key, string::decode(member.value)) {
                    ("$id", Some(id)) => id.trim_end_matches('#').to_owned(),
                    ("$anchor", Some(anchor)) => format!("#{anchor}"),
                    _ => continue,
                };
                if !name.is_empty() && !name.starts_with('#') {
                    base = value;
                }
                self.named
                    .entry(name)
                    .and_modify(|schema| *schema = None)
                    .or_insert(Some(value));
            }
            for member in index.members(value) {
                if member.key == "$ref" {
                    self.bases.insert(index.offset(member.value), base);
                }
                if !DATA_KEYWORDS.contains(&&*member.key) {
                    pending.push((member.value, base));
                }
            }
            let objects = index.items(value).filter(|item| item.starts_with('{'));
            pending.extend(objects.map(|item| (item, base)));
        }
    }
}

fn percent_decoded(text: &str) -> Option<String> {
    let mut pieces = text.split('%');
    let mut bytes = pieces.next()?.as_bytes().to_vec();
    for piece in pieces {
        let (digits, rest) = piece.split_at_checked(2)?;
        bytes.push(u8::from_str_radix(digits, 16).ok()?);
        bytes.extend_from_slice(rest.as_bytes());
    }
    String::from_utf8(bytes).ok()
}
