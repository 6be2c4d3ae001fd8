//! A tool's schema in the keywords that a server reads. The gate still checks the client's own.

use std::borrow::Cow;
use std::collections::BTreeMap;

use memchr::memmem;

use crate::settings::{Quirk, Quirks};
use crate::write::{ToJson, member, put, separated};
use toolgate_parser::internal::json::{string, walk};

/// Deeper schemas go as they are: each level reads those below it once more.
const MAX_DEPTH: usize = 32;
/// References may multiply a schema, so writing them out stops at this many times its size.
const MAX_GROWTH: usize = 16;
/// Each pointer to something other than a definition takes a search.
const MAX_SEARCHES: usize = 32;

const DEFINITIONS: &[&str] = &["$defs", "definitions"];
const HOLD_NAMED: &[&str] = &["properties", "patternProperties", "$defs", "definitions"];
const HOLD_SCHEMAS: &[&str] = &[
    "items",
    "prefixItems",
    "additionalProperties",
    "anyOf",
    "oneOf",
    "allOf",
    "not",
];
const BASIC: &[&str] = &[
    "type",
    "description",
    "properties",
    "required",
    "items",
    "enum",
    "anyOf",
];
/// A model learns nothing from these.
const UNTOLD: &[&str] = &[
    "$schema",
    "$id",
    "$comment",
    "title",
    "additionalProperties",
    "$defs",
    "definitions",
];

type Keywords<'a> = Vec<(Cow<'a, str>, &'a str)>;

/// References are written out and `oneOf` becomes `anyOf` for every server: some drop both in silence.
pub(super) fn fitted(schema: &str, quirks: Quirks) -> Cow<'_, [u8]> {
    let holds = |keyword: &str| memmem::find(schema.as_bytes(), keyword.as_bytes()).is_some();
    let plain = quirks.has(Quirk::PlainSchemas);
    let is_asked = plain
        || quirks.has(Quirk::NeedsProperties)
        || quirks.has(Quirk::NoPatterns) && holds("\"pattern\"");
    if !is_asked && !holds("\"$ref\"") && !holds("\"oneOf\"") {
        return schema.as_bytes().into();
    }
    let mut rewriter = SchemaRewriter::new(schema, quirks);
    let mut out = Vec::with_capacity(schema.len());
    rewriter.schema(&mut out, schema, 0);
    if rewriter.lost_reference && !plain && !quirks.has(Quirk::NoRefs) {
        rewriter.inlines = false;
        out.clear();
        rewriter.schema(&mut out, schema, 0);
    }
    out.into()
}

struct SchemaRewriter<'a> {
    root: &'a str,
    quirks: Quirks,
    inlines: bool,
    targets: BTreeMap<String, Option<&'a str>>,
    searches: usize,
    /// The bytes that references may still bring.
    room: usize,
    /// The references being written out, so that one inside itself is seen.
    open: Vec<String>,
    lost_reference: bool,
}

impl<'a> SchemaRewriter<'a> {
    fn new(root: &'a str, quirks: Quirks) -> Self {
        let mut targets = BTreeMap::new();
        for group in walk::members(root).filter(|group| DEFINITIONS.contains(&&*group.key)) {
            let entry =
                |it: walk::Member<'a>| (format!("#/{}/{}", group.key, it.key), Some(it.value));
            targets.extend(walk::members(group.value).map(entry));
        }
        let (room, open) = (root.len().saturating_mul(MAX_GROWTH), vec!["#".into()]);
        Self {
            root,
            quirks,
            inlines: true,
            targets,
            searches: 0,
            room,
            open,
            lost_reference: false,
        }
    }

    fn schema(&mut self, out: &mut Vec<u8>, json: &'a str, depth: usize) {
        let plain = self.quirks.has(Quirk::PlainSchemas);
        if depth > MAX_DEPTH || !json.starts_with('{') {
            self.lost_reference |= json.contains("\"$ref\"");
            return out.extend(if plain && json == "true" { "{}" } else { json }.bytes());
        }
        let (outer, mut notes) = (self.open.len(), Vec::new());
        let mut keywords: Keywords = walk::members(json).map(|it| (it.key, it.value)).collect();
        while self.inlines && self.inline(&mut keywords, &mut notes) {}
        if find(&keywords, "anyOf").is_none() {
            keywords
                .iter_mut()
                .filter(|(key, _)| key == "oneOf")
                .for_each(|(key, _)| *key = "anyOf".into());
        }
        if self.quirks.has(Quirk::NeedsProperties)
            && (depth == 0 || find(&keywords, "type") == Some("\"object\""))
        {
            add_missing(
                &mut keywords,
                [("type".into(), "\"object\""), ("properties".into(), "{}")],
            );
        }
        keywords.retain(|(key, value)| {
            let is_refused = plain && !BASIC.contains(&&**key)
                || key == "pattern" && self.quirks.has(Quirk::NoPatterns);
            if is_refused && !UNTOLD.contains(&&**key) {
                notes.push(format!(
                    "({key}: {})",
                    string::decode(value).unwrap_or((*value).into())
                ));
            }
            !(is_refused || self.inlines && DEFINITIONS.contains(&&**key))
        });
        out.push(b'{');
        if !notes.is_empty() {
            let said = take(&mut keywords, "description")
                .and_then(string::decode)
                .map(String::from);
            member(
                "description",
                said.into_iter().chain(notes).collect::<Vec<_>>().join(" "),
            )
            .put(out);
        }
        for (key, value) in keywords {
            separated(&*key, b":").put(out);
            self.value(out, &key, value, depth + 1);
        }
        out.push(b'}');
        self.open.truncate(outer);
    }

    fn value(&mut self, out: &mut Vec<u8>, key: &str, json: &'a str, depth: usize) {
        if HOLD_NAMED.contains(&key) && json.starts_with('{') {
            out.push(b'{');
            for named in walk::members(json) {
                separated(named.raw_key.as_bytes(), b":").put(out);
                self.schema(out, named.value, depth);
            }
            out.push(b'}');
        } else if !HOLD_SCHEMAS.contains(&key) {
            self.lost_reference |= json.contains("\"$ref\"");
            out.extend(json.bytes());
        } else if json.starts_with('[') {
            out.push(b'[');
            for (at, item) in walk::items(json).enumerate() {
                put!(out, (at > 0).then_some(b","));
                self.schema(out, item, depth);
            }
            out.push(b']');
        } else {
            self.schema(out, json, depth);
        }
    }

    /// Replaces a reference among `keywords` by those of its target. False when there is none.
    fn inline(&mut self, keywords: &mut Keywords<'a>, notes: &mut Vec<String>) -> bool {
        let Some(pointer) = take_reference(keywords) else {
            return false;
        };
        let is_free =
            self.open.len() <= MAX_DEPTH && !self.open.iter().any(|open| *open == pointer);
        let target = self
            .target(&pointer)
            .filter(|target| is_free && target.starts_with('{'));
        let Some(target) = target.filter(|target| target.len() + keywords.len() <= self.room)
        else {
            self.lost_reference = true;
            notes.push(format!("(has the form of {pointer})"));
            return false;
        };
        self.room -= target.len() + keywords.len();
        add_missing(keywords, walk::members(target).map(|it| (it.key, it.value)));
        self.open.push(pointer.into());
        true
    }

    fn target(&mut self, pointer: &str) -> Option<&'a str> {
        if !self.targets.contains_key(pointer) && self.searches < MAX_SEARCHES {
            self.searches += 1;
            let step = |json: &'a str, key: &str| {
                let key = key.replace("~1", "/").replace("~0", "~");
                walk::get(json, &key).or_else(|| walk::items(json).nth(key.parse().ok()?))
            };
            let path = pointer
                .strip_prefix("#/")
                .filter(|path| path.split('/').count() <= MAX_DEPTH);
            self.targets.insert(
                pointer.into(),
                path.and_then(|path| path.split('/').try_fold(self.root, step)),
            );
        }
        *self.targets.get(pointer)?
    }
}

/// Pydantic wraps a reference that has a description in an `allOf` of one.
fn take_reference<'a>(keywords: &mut Keywords<'a>) -> Option<Cow<'a, str>> {
    if let Some(pointer) = take(keywords, "$ref") {
        return string::decode(pointer);
    }
    let mut parts = walk::items(find(keywords, "allOf")?);
    let only = parts
        .next()
        .filter(|only| parts.next().is_none() && walk::members(only).count() == 1)?;
    walk::text(only, "$ref").inspect(|_| _ = take(keywords, "allOf"))
}

fn find<'a>(keywords: &Keywords<'a>, name: &str) -> Option<&'a str> {
    keywords
        .iter()
        .find(|(key, _)| key == name)
        .map(|(_, value)| *value)
}

fn take<'a>(keywords: &mut Keywords<'a>, name: &str) -> Option<&'a str> {
    find(keywords, name).inspect(|_| keywords.retain(|(key, _)| key != name))
}

fn add_missing<'a>(
    keywords: &mut Keywords<'a>,
    more: impl IntoIterator<Item = (Cow<'a, str>, &'a str)>,
) {
    let present: BTreeMap<_, _> = keywords.iter().cloned().collect();
    keywords.extend(
        more.into_iter()
            .filter(|(key, _)| !present.contains_key(key)),
    );
}
