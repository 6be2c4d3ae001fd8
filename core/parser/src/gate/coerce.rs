//! Gives values the types that the schema asks for, and checks that required keys are there.
//!
//! Changes are spliced into the text, so every other byte stays as the model wrote it.

use std::collections::BTreeSet;
use std::ops::Range;

use super::schema::{Schema, Type};
use super::{Objection, rivals};
use crate::json::repair::{self, MissingBraces, Repaired};
use crate::json::walk::{self, Member};
use crate::json::{self, is_number, string};
use crate::types::event::{Repair, Verdict};

struct Coercion<'a> {
    json: &'a str,
    edits: Vec<(Range<usize>, String)>,
    repairs: &'a mut Vec<Repair>,
}

pub(super) fn apply(
    json: String,
    schema: &Schema<'_>,
    max_depth: usize,
    repairs: &mut Vec<Repair>,
) -> Result<String, Objection> {
    let mut coercion = Coercion {
        json: &json,
        edits: Vec::new(),
        repairs,
    };
    coercion.value(&json, schema, max_depth)?;
    let mut edits = coercion.edits;
    edits.sort_unstable_by_key(|(span, _)| span.start);
    Ok(json::splice(json, edits))
}

/// The value other than a string that `text` spells, if the schema allows its type.
pub(super) fn from_text(text: &str, schema: &Schema<'_>, depth_left: usize) -> Option<Repaired> {
    let text = text.trim();
    let plain = |json: &str| Repaired {
        json: json.to_owned(),
        repairs: Vec::new(),
    };
    if let Some(boolean) = ["true", "false"]
        .into_iter()
        .find(|word| word.eq_ignore_ascii_case(text))
    {
        return schema.allows(Type::Boolean).then(|| plain(boolean));
    }
    match text.bytes().next()? {
        b'[' if schema.allows(Type::Array) => {
            repair::read(text, MissingBraces::Refuse, depth_left).ok()
        }
        b'{' if schema.allows(Type::Object) => {
            repair::read(text, MissingBraces::Refuse, depth_left).ok()
        }
        _ if !is_number(text.as_bytes()) => None,
        _ if schema.allows(Type::Number) => Some(plain(text)),
        _ => whole_number(text)
            .filter(|_| schema.allows(Type::Integer))
            .map(plain),
    }
}

/// `5000` for `5000` and `5000.0`.
fn whole_number(number: &str) -> Option<&str> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    (!whole.contains(['e', 'E']) && fraction.bytes().all(|digit| digit == b'0')).then_some(whole)
}

impl Coercion<'_> {
    fn value(
        &mut self,
        value: &str,
        schema: &Schema<'_>,
        depth_left: usize,
    ) -> Result<(), Objection> {
        let inner_depth = depth_left.saturating_sub(1);
        match value.bytes().next() {
            _ if schema.is_silent() => {}
            Some(b'{') => self.object(value, schema, inner_depth)?,
            Some(b'[') => {
                let items = schema.items();
                walk::items(value).try_for_each(|item| self.value(item, &items, inner_depth))?;
            }
            Some(b'"') if !schema.allows(Type::String) => {
                if let Some(typed) =
                    string::decode(value).and_then(|text| from_text(&text, schema, depth_left))
                {
                    typed
                        .repairs
                        .into_iter()
                        .for_each(|repair| self.note(repair));
                    let typed = apply(typed.json, schema, depth_left, self.repairs)?;
                    self.replace(json::span_in(self.json, value), typed, Repair::CoercedType);
                }
            }
            Some(b'-' | b'0'..=b'9')
                if schema.allows(Type::Integer) && !schema.allows(Type::Number) =>
            {
                if let Some(whole) = whole_number(value).filter(|whole| *whole != value) {
                    self.replace(
                        json::span_in(self.json, value),
                        whole.to_owned(),
                        Repair::CoercedType,
                    );
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn object(
        &mut self,
        object: &str,
        schema: &Schema<'_>,
        depth_left: usize,
    ) -> Result<(), Objection> {
        let members: Vec<Member> = walk::members(object).collect();
        let schema = schema.narrowed_to(&members);
        rivals::refuse_phantom_keys(&members, &schema, self.repairs)?;
        let mut kept = BTreeSet::new();
        for (index, member) in members.iter().enumerate() {
            let property = schema.property(&member.key);
            // In a map, a null may mean "delete this entry", so only a declared key's is dropped.
            if member.value == "null" && !property.allows(Type::Null) && schema.names(&member.key) {
                self.drop_member(&members, index, kept.is_empty());
            } else {
                self.value(member.value, &property, depth_left)?;
                kept.insert(&*member.key);
            }
        }
        let missing = schema.missing(|key| kept.contains(key));
        if missing.is_empty() || !schema.allows(Type::Object) {
            return Ok(());
        }
        Err((
            Verdict::SchemaMismatch,
            format!("required keys are missing or null: {}", missing.join(", ")),
        ))
    }

    /// Removes a member with the comma before it or, if no member is kept before it, the one after.
    fn drop_member(&mut self, members: &[Member<'_>], index: usize, is_first: bool) {
        let start = |member: &Member| json::span_in(self.json, member.raw_key).start;
        let end = |member: &Member| json::span_in(self.json, member.value).end;
        let member = &members[index];
        let span = match is_first {
            true => start(member)..members.get(index + 1).map_or(end(member), start),
            false => end(&members[index - 1])..end(member),
        };
        self.replace(span, String::new(), Repair::DroppedNull);
    }

    fn replace(&mut self, span: Range<usize>, json: String, repair: Repair) {
        self.edits.push((span, json));
        self.note(repair);
    }

    fn note(&mut self, repair: Repair) {
        if !self.repairs.contains(&repair) {
            self.repairs.push(repair);
        }
    }
}
