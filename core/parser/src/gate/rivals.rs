//! Arguments that are JSON by now, and may still not be the ones that were meant.

use std::collections::BTreeMap;

use super::schema::Schema;
use super::{Objection, shorten, two_readings};
use crate::json::canonical;
use crate::json::walk::{self, Member};
use crate::types::event::{Repair, Verdict};

/// Shows `check` each string value of `json`, and refuses a key that is repeated with another value,
/// since tools disagree on which counts.
pub(super) fn audit(
    json: &str,
    check: &impl Fn(&str) -> Result<(), Objection>,
) -> Result<(), Objection> {
    match json.bytes().next() {
        Some(b'"') => check(json),
        Some(b'[') => walk::items(json).try_for_each(|item| audit(item, check)),
        Some(b'{') => {
            let mut seen = BTreeMap::new();
            walk::members(json).try_for_each(|Member { key, value, .. }| {
                if seen
                    .insert(key.clone(), value)
                    .is_some_and(|earlier| canonical(earlier) != canonical(value))
                {
                    return Err(two_readings(&format!("{:?} is given twice", shorten(&key))));
                }
                audit(value, check)
            })
        }
        _ => Ok(()),
    }
}

/// Where a repair chose the end of a string, a key that the schema lacks may be part of that string.
pub(super) fn refuse_phantom_keys(
    members: &[Member<'_>],
    schema: &Schema<'_>,
    repairs: &[Repair],
) -> Result<(), Objection> {
    if !repairs.iter().any(|repair| repair.moves_string_ends()) {
        return Ok(());
    }
    members
        .iter()
        .find(|member| schema.lacks(&member.key))
        .map_or(Ok(()), |member| {
            let key = shorten(&member.key);
            let detail =
                format!("the JSON has two readings: an unescaped quote makes {key:?} a key");
            Err((Verdict::InvalidArguments, detail))
        })
}

impl Repair {
    pub(super) fn moves_string_ends(self) -> bool {
        matches!(self, Self::InnerQuotes | Self::LostOpeningQuote)
    }
}
