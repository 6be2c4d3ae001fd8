//! Decides whether a call that lacks required keys still holds their values under other keys.
//!
//! If it does not, a retry under a grammar would force the model to invent them.

use std::collections::BTreeSet;

use super::schema::{Schema, Type};
use crate::json::walk::{self, Member};

const MAX_KEYS: usize = 64;
/// The share of letter pairs, in percent, that makes two names alike.
const LEAST_LIKENESS: usize = 35;

/// Whether some object in `json` lacks a required key and has no other key that could hold its value.
pub(super) fn lacks_values(json: &str, schema: &Schema<'_>) -> bool {
    if schema.is_silent() {
        return false;
    }
    if json.starts_with('[') {
        let items = schema.items();
        return walk::items(json).any(|item| lacks_values(item, &items));
    }
    if !json.starts_with('{') || !schema.allows(Type::Object) {
        return false;
    }
    let members: Vec<Member> = walk::members(json).collect();
    let schema = schema.narrowed_to(&members);
    let given: Vec<&Member> = members
        .iter()
        .filter(|member| member.value != "null" || schema.property(&member.key).allows(Type::Null))
        .collect();
    let keys: BTreeSet<&str> = given.iter().map(|member| &*member.key).collect();
    let mut strays: Vec<&str> = Vec::new();
    let inner: Vec<Member> = given
        .iter()
        .filter(|member| !schema.names(&member.key))
        .flat_map(|member| std::iter::once((*member).clone()).chain(walk::members(member.value)))
        .take(MAX_KEYS)
        .collect();
    strays.extend(inner.iter().map(|member| &*member.key));
    for key in schema.missing(|key| keys.contains(key)) {
        match strays.iter().position(|stray| is_near(stray, key)) {
            Some(at) => strays.swap_remove(at),
            None => return true,
        };
    }
    given
        .iter()
        .any(|member| lacks_values(member.value, &schema.property(&member.key)))
}

/// The same question for arguments that are not JSON: whether they do not even name a required key.
pub(super) fn text_lacks_values(text: &str, schema: &Schema<'_>) -> bool {
    let words: BTreeSet<&str> = text
        .split(|c: char| !c.is_alphanumeric() && !matches!(c, '_' | '-'))
        .collect();
    !schema.missing(|key| words.contains(key)).is_empty()
}

fn is_near(given: &str, wanted: &str) -> bool {
    let (given, wanted) = (letters(given), letters(wanted));
    let pairs = |name: &[char]| -> BTreeSet<(char, char)> {
        let padded: Vec<char> = [&[' '], name, &[' ']].concat();
        padded.windows(2).map(|pair| (pair[0], pair[1])).collect()
    };
    let (one, other) = (pairs(&given), pairs(&wanted));
    let likeness = 200 * one.intersection(&other).count() / (one.len() + other.len());
    let mut rest = wanted.iter();
    let is_abbreviation =
        given.first() == wanted.first() && given.iter().all(|letter| rest.any(|own| own == letter));
    likeness >= LEAST_LIKENESS || is_abbreviation
}

fn letters(name: &str) -> Vec<char> {
    name.chars()
        .take(80)
        .filter(|c| c.is_alphanumeric())
        .flat_map(char::to_lowercase)
        .collect()
}
