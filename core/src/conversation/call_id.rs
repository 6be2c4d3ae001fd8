//! The forms that servers give the ids of calls. It uses only the parser's `CallKey`.

use std::borrow::Cow;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use toolgate_parser::CallKey;

use super::PastCall;

const KIMI_PREFIX: &str = "functions.";
const MAX_COUNTER_DIGITS: usize = 4;

/// Kimi K2's template writes a call's id in place of its tool's name, so the model stops calling
/// tools unless each id has this form.
pub(crate) fn kimi_id(name: &str, number: usize) -> String {
    format!("{KIMI_PREFIX}{name}:{number}")
}

pub(crate) fn is_kimi_id(id: &str) -> bool {
    id.starts_with(KIMI_PREFIX) && counter_prefix(id).is_some_and(|prefix| prefix.ends_with(':'))
}

/// What stands before the number in an id that only counts calls, such as `call_0`.
pub(crate) fn counter_prefix(id: &str) -> Option<&str> {
    let prefix = id.trim_end_matches(|it: char| it.is_ascii_digit());
    let is_number = (1..=MAX_COUNTER_DIGITS).contains(&(id.len() - prefix.len()));
    let is_apart = prefix == "call" || !prefix.ends_with(|it: char| it.is_ascii_alphanumeric());
    if is_number && is_apart {
        Some(prefix)
    } else {
        None
    }
}

/// The key under which a gateway remembers things about a call until it comes back in a history.
/// Every conversation has the same counted ids, so for those the call itself is part of the key.
pub(crate) fn memory_key<'a>(id: &'a str, name: &str, arguments: &str) -> Cow<'a, str> {
    if counter_prefix(id).is_none() {
        return id.into();
    }
    let hasher = BuildHasherDefault::<DefaultHasher>::default();
    let hash = hasher.hash_one((id, CallKey::new(name, arguments)));
    format!("counted {hash:016x}").into()
}

impl PastCall {
    pub(crate) fn memory_key(&self) -> Cow<'_, str> {
        memory_key(&self.id, &self.name, self.arguments.as_str())
    }
}
