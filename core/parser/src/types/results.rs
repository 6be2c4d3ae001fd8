//! The request's tool results, which are searched only when a text call turns up.

use std::fmt::Debug;
use std::sync::atomic::{AtomicUsize, Ordering};

use memchr::memmem::Finder;

/// It is no part of UTF-8, so no match runs from one result into the next.
const SEPARATOR: u8 = 0xff;

/// What a request's tools have returned.
pub trait ToolResults: Debug + Send + Sync {
    /// Whether `payload` stands in one result.
    fn contain(&self, payload: &str) -> bool;
}

/// Results that are decoded already.
#[derive(Debug, Default)]
pub struct ResultTexts {
    joined: Vec<u8>,
    /// A model that copies a result quotes its blocks in order, so the next search starts here.
    last_found: AtomicUsize,
}

impl<T: AsRef<str>> FromIterator<T> for ResultTexts {
    fn from_iter<I: IntoIterator<Item = T>>(texts: I) -> Self {
        let mut joined = Vec::new();
        for text in texts {
            joined.extend_from_slice(text.as_ref().as_bytes());
            joined.push(SEPARATOR);
        }
        Self {
            joined,
            ..Self::default()
        }
    }
}

impl ToolResults for ResultTexts {
    fn contain(&self, payload: &str) -> bool {
        let (finder, start) = (
            Finder::new(payload),
            self.last_found.load(Ordering::Relaxed),
        );
        let onwards = finder.find(&self.joined[start..]).map(|at| start + at);
        let found = onwards.or_else(|| finder.find(&self.joined));
        found
            .inspect(|&at| self.last_found.store(at, Ordering::Relaxed))
            .is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_payload_is_found_in_any_order_but_not_across_results() {
        let results = ResultTexts::from_iter(["one two", "three"]);
        for (payload, found) in [
            ("three", true),
            ("two", true),
            ("one two", true),
            ("twothree", false),
            ("ree", true),
            ("thr", true),
        ] {
            assert_eq!(results.contain(payload), found, "{payload}");
        }
    }
}
