//! The interface through which a caller supplies a regex engine for the check.

/// Matches `pattern` and `patternProperties`. This crate has no regex engine of its own.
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
