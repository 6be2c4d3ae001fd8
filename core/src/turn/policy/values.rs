//! The values of a failed call, kept to tell whether a retry has changed what the call does or only its form.

use toolgate_parser::Attempt;
use toolgate_parser::json::{string, walk};

use crate::Call;

#[derive(Debug)]
pub(super) enum CallValues {
    /// Every string, number and literal that is not a key, sorted.
    Read(Vec<String>),
    /// The letters and digits of a call that could not be read.
    Unreadable(String),
}

impl CallValues {
    pub(super) fn of_call(call: &Call) -> Self {
        Self::Read(values(&call.arguments))
    }

    pub(super) fn of_attempt(attempt: &Attempt) -> Self {
        match &attempt.call {
            Some(call) => Self::of_call(call),
            None => Self::Unreadable(letters(&attempt.text)),
        }
    }

    /// Whether `call` has these values. Its name, its keys and the values' types do not count.
    pub(super) fn are_those_of(&self, call: &Call) -> bool {
        let new = values(&call.arguments);
        match self {
            Self::Read(old) => *old == new,
            Self::Unreadable(text) => {
                // Only the longest are searched for, so that the time stays linear.
                let mut new = new;
                new.sort_by_key(|value| std::cmp::Reverse(value.len()));
                new.iter()
                    .take(MAX_SEARCHED)
                    .all(|value| text.contains(&letters(value)))
            }
        }
    }
}

const MAX_SEARCHED: usize = 16;

fn values(json: &str) -> Vec<String> {
    let mut values = Vec::new();
    for token in walk::tokens(json) {
        match token {
            // The token before it was a key.
            ":" => drop(values.pop()),
            "{" | "}" | "[" | "]" | "," => {}
            _ => values.push(string::decode(token).unwrap_or(token.into()).into_owned()),
        }
    }
    values.sort_unstable();
    values
}

fn letters(text: &str) -> String {
    text.replace("\\n", "")
        .replace("\\t", "")
        .chars()
        .filter(|c| c.is_alphanumeric())
        .collect()
}
