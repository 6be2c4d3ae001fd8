//! The forms that servers give the ids of calls. It uses only the parser's `CallKey`.

use std::borrow::Cow;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use toolgate_parser::CallKey;

use super::{MessageContent, PastCall};

const KIMI_PREFIX: &str = "functions.";
const COUNTED_KEY_PREFIX: &str = "counted ";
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
    let hash = hash((id, CallKey::new(name, arguments)));
    format!("{COUNTED_KEY_PREFIX}{hash:016x}").into()
}

/// A digest of all that the user and the tools have said up to a point in a history.
///
/// A gateway finds what it remembers of a call by the call's id. For a client that drops ids, the id is therefore made
/// from this digest and the call, once for the reply and again whenever the call comes back. The system prompt is left
/// out, since it may hold the time.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct HistoryDigest(u64);

impl HistoryDigest {
    pub(crate) fn add(&mut self, said: &MessageContent) {
        for text in said.texts() {
            self.0 = hash((self.0, text.escaped()));
        }
    }

    /// The id of a call that is made at this point.
    pub(crate) fn call_id(self, name: &str, arguments: &str) -> String {
        let hash = hash((self.0, CallKey::new(name, arguments)));
        format!("call_{hash:016x}")
    }

    /// The ids to remember a call by that has this [`memory_key`] and is made at this point, the surest first.
    /// A key that other conversations may have too is narrowed to this one. The plain key still finds the
    /// call if the client edits its history.
    pub(crate) fn record_ids(self, key: &str) -> Vec<String> {
        if key.starts_with(COUNTED_KEY_PREFIX) {
            vec![format!("{key} {:016x}", self.0), key.into()]
        } else {
            vec![key.into()]
        }
    }
}

fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

impl PastCall {
    pub(crate) fn memory_key(&self) -> Cow<'_, str> {
        memory_key(&self.id, &self.name, self.arguments.as_str())
    }
}
