//! The interface between the check and a regex engine, which this crate has only as a feature.

#[cfg(feature = "regex")]
mod regex;

#[cfg(feature = "regex")]
pub use self::regex::{BASE_WORK, Patterns};

/// The engine that this build has, for a call of so many bytes.
#[cfg(feature = "regex")]
pub(crate) fn built_in_engine(call_bytes: usize) -> impl PatternEngine {
    Patterns::for_call(call_bytes)
}

#[cfg(not(feature = "regex"))]
pub(crate) fn built_in_engine(_: usize) -> impl PatternEngine {
    NoPatterns
}

/// Matches `pattern` and `patternProperties`.
pub trait PatternEngine {
    /// Whether `pattern` matches anywhere in `text`.
    fn find(&mut self, pattern: &str, text: &str) -> PatternMatch;
}

/// The answer of a [`PatternEngine`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PatternMatch {
    /// It matches.
    Yes,
    /// It does not match.
    No,
    /// The engine cannot read the pattern, or regex dialects disagree on it.
    Unknown,
    /// Matching would take too much time or memory.
    TooCostly,
}

pub(super) struct NoPatterns;

impl PatternEngine for NoPatterns {
    fn find(&mut self, _: &str, _: &str) -> PatternMatch {
        PatternMatch::Unknown
    }
}
