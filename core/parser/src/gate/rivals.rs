//! Checks valid JSON arguments for signs that they are not what the model meant: a key that is
//! given twice, or a string that the caller's check refuses.

use std::collections::BTreeMap;

use super::{Objection, shorten, two_readings};
use crate::json::canonical;
use crate::json::walk::Member;
use crate::schema::Index;

/// Passes each string value of `json` to `check`. Refuses a key that is repeated with another value,
/// since tools disagree on which of the two counts.
pub(super) fn audit(
    json: &str,
    check: &impl Fn(&str) -> Result<(), Objection>,
) -> Result<(), Objection> {
    let index = Index::new(json);
    audit_value(&index, index.root(), check)
}

fn audit_value<'a>(
    index: &Index<'a>,
    json: &'a str,
    check: &impl Fn(&str) -> Result<(), Objection>,
) -> Result<(), Objection> {
    match json.bytes().next() {
        Some(b'"') => check(json),
        Some(b'[') => index
            .items(json)
            .try_for_each(|item| audit_value(index, item, check)),
        Some(b'{') => {
            let mut seen = BTreeMap::new();
            for Member { key, value, .. } in index.members(json) {
                if let Some(earlier) = seen.insert(key.clone(), value)
                    && canonical(earlier) != canonical(value)
                {
                    return Err(two_readings(&format!("{:?} is given twice", shorten(&key))));
                }
                audit_value(index, value, check)?;
            }
            Ok(())
        }
        _ => Ok(()),
    }
}
