//! Rewrites a tool's schema so that XGrammar generates only arguments that the gate accepts.
//!
//! XGrammar ignores `allOf`, the keywords beside an `anyOf`, and a required key that `properties`
//! lacks. So this merges the first, copies the second into each branch, and declares the third. The
//! order of the properties is kept, since the model must write them in it. It uses `json` and `schema`.

use std::borrow::Cow;
use std::collections::BTreeSet;

use serde_json::value::RawValue;

use crate::json::string;
use crate::json::walk::{self, Member};
use crate::schema::{Merged, Rewrite};
use crate::{Error, ToolSpec};

/// Deeper schemas are left as they are, which bounds the stack.
const MAX_DEPTH: usize = 32;
/// Nested unions multiply a schema. The rewrite may read this many times its size, and a little more.
const MAX_GROWTH: usize = 64;
const BASE_BYTES: usize = 64 << 10;
/// Keywords that are left out. The first four constrain nothing. Under the last two, XGrammar allows
/// no escape in a string, so the model could not write a quote or a newline.
const DROPPED: &[&str] = &[
    "description",
    "title",
    "default",
    "examples",
    "minLength",
    "maxLength",
];

/// A keyword and its value as written.
type Keyword<'a> = (Cow<'a, str>, &'a str);

pub(super) fn for_xgrammar(tool: &ToolSpec) -> Result<Box<RawValue>, Error> {
    let written = tool.schema.as_ref().map_or("{}", |schema| schema.get());
    let schema = Rewrite::default().apply(written);
    let mut writer = Writer {
        bytes_left: schema.len().saturating_mul(MAX_GROWTH) + BASE_BYTES,
    };
    let rewritten = writer.all_of(&[r#"{"type":"object"}"#, &schema], 0);
    rewritten
        .and_then(|json| RawValue::from_string(json).ok())
        .ok_or_else(|| {
            Error::invalid_request(format!(
                "the schema of tool {:?} has too many nested unions for a grammar",
                tool.name
            ))
        })
}

/// Each method gives `None` once it has read too much.
struct Writer {
    bytes_left: usize,
}

impl Writer {
    /// One schema for the values that fit all of `schemas`. If two have a keyword, the first counts.
    fn all_of(&mut self, schemas: &[&str], depth: usize) -> Option<String> {
        let first = *schemas.first()?;
        if depth > MAX_DEPTH || schemas.len() == 1 && !first.starts_with('{') {
            self.spend(first.len())?;
            return Some(first.into());
        }
        let mut keywords = Vec::new();
        for schema in schemas {
            self.add_keywords(schema, &mut keywords, depth)?;
        }
        self.write(keywords, depth)
    }

    /// Adds the keywords of `schema` and of the schemas in its `allOf`.
    fn add_keywords<'a>(
        &mut self,
        schema: &'a str,
        keywords: &mut Vec<Keyword<'a>>,
        depth: usize,
    ) -> Option<()> {
        self.spend(schema.len())?;
        for Member { key, value, .. } in walk::members(schema) {
            if key == "allOf" && depth < MAX_DEPTH {
                for part in walk::items(value) {
                    self.add_keywords(part, keywords, depth + 1)?;
                }
            } else if !DROPPED.contains(&&*key) {
                keywords.push((key, value));
            }
        }
        Some(())
    }

    fn write(&mut self, mut keywords: Vec<Keyword<'_>>, depth: usize) -> Option<String> {
        // A reference that is left points to these, so they stay where they are.
        let is_definitions = |(key, _): &mut Keyword<'_>| key == "$defs" || key == "definitions";
        let definitions: Vec<_> = keywords.extract_if(.., is_definitions).collect();
        let mut members = Vec::new();
        for (key, named) in definitions {
            let named = self.named(merge([named]), depth)?;
            members.push(format!(r#""{key}":{named}"#));
        }
        match keywords.iter().position(|(key, _)| key == "anyOf") {
            Some(at) if depth < MAX_DEPTH => {
                let (_, union) = keywords.remove(at);
                let branches = self.branches(union, &keywords, depth)?;
                members.push(format!(r#""anyOf":[{}]"#, branches.join(",")));
            }
            _ => members.extend(self.members(&keywords, depth)?),
        }
        Some(format!("{{{}}}", members.join(",")))
    }

    /// Each branch of `union`, with the keywords that stood `beside` the union.
    fn branches<'a>(
        &mut self,
        union: &'a str,
        beside: &[Keyword<'a>],
        depth: usize,
    ) -> Option<Vec<String>> {
        let mut branches = Vec::new();
        for branch in walk::items(union) {
            self.spend(beside.iter().map(|(key, it)| key.len() + it.len()).sum())?;
            let mut keywords = beside.to_vec();
            self.add_keywords(branch, &mut keywords, depth)?;
            // A branch may narrow a list of types to one of them.
            if let Some(kind) = walk::get(branch, "type") {
                keywords.retain(|(key, types)| key != "type" || !types.starts_with('['));
                keywords.push(("type".into(), kind));
            }
            branches.push(self.write(keywords, depth + 1)?);
        }
        Some(branches)
    }

    /// The members of a schema that is no union.
    fn members(&mut self, keywords: &[Keyword<'_>], depth: usize) -> Option<Vec<String>> {
        let values = |name: &'static str| {
            let named = keywords.iter().filter(move |(key, _)| key == name);
            named.map(|&(_, value)| value)
        };
        let mut properties = merge(values("properties"));
        let required: BTreeSet<_> = values("required")
            .flat_map(walk::items)
            .filter_map(string::decode)
            .collect();
        let declares_keys = values("properties").next().is_some();
        let mut members = Vec::new();
        if !required.is_empty() {
            let names: Vec<_> = required.iter().map(|name| string::encode(name)).collect();
            members.push(format!(r#""required":[{}]"#, names.join(",")));
            // Declaring the required keys must not forbid all others.
            if !declares_keys && values("additionalProperties").next().is_none() {
                members.push(r#""additionalProperties":true"#.into());
            }
        }
        if declares_keys || !required.is_empty() {
            for name in required {
                properties.add(name, "{}");
            }
            members.push(format!(
                r#""properties":{}"#,
                self.named(properties, depth)?
            ));
        }
        let mut written = BTreeSet::from(["properties", "required"]);
        for (key, value) in keywords {
            if !written.insert(key) {
                continue;
            }
            let value = match &**key {
                "items" | "additionalProperties" => self.all_of(&[value], depth + 1)?,
                _ => (*value).to_owned(),
            };
            members.push(format!("{}:{value}", string::encode(key)));
        }
        Some(members)
    }

    fn named(&mut self, named: Merged<'_>, depth: usize) -> Option<String> {
        let mut members = Vec::new();
        for (name, schemas) in named.into_entries() {
            let schema = self.all_of(&schemas, depth + 1)?;
            members.push(format!("{}:{schema}", string::encode(&name)));
        }
        Some(format!("{{{}}}", members.join(",")))
    }

    fn spend(&mut self, bytes: usize) -> Option<()> {
        self.bytes_left = self.bytes_left.checked_sub(bytes)?;
        Some(())
    }
}

/// The members of all `objects`, each name with its schemas.
fn merge<'a>(objects: impl IntoIterator<Item = &'a str>) -> Merged<'a> {
    let mut merged = Merged::default();
    for member in objects.into_iter().flat_map(walk::members) {
        merged.add(member.key, member.value);
    }
    merged
}
