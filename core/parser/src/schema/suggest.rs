//! Finds the key or name that a wrong one was most likely meant for. It is only ever a suggestion.

use std::fmt::Write;

const MAX_QUOTED_BYTES: usize = 80;
const MAX_KEYS: usize = 64;
const MAX_SUGGESTIONS: usize = 4;
/// The share of letter pairs, in percent, that makes two names alike.
const LEAST_LIKENESS: usize = 35;

/// The start of `text`, short enough to quote in a message.
pub(super) fn clip(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_QUOTED_BYTES)]
}

/// A name, prepared for being compared with others.
#[derive(Clone, Debug)]
pub(crate) struct Name {
    /// Its letters and digits in lower case.
    letters: Vec<char>,
    /// Each pair of neighbouring letters, sorted. The name's two ends count as letters.
    pairs: Vec<(char, char)>,
}

impl Name {
    /// Only the start of a very long name counts.
    pub(crate) fn new(name: &str) -> Self {
        let letters = clip(name).chars().filter(|c| c.is_alphanumeric());
        let letters: Vec<char> = letters.flat_map(char::to_lowercase).collect();
        let firsts = [' '].into_iter().chain(letters.iter().copied());
        let seconds = letters.iter().copied().chain([' ']);
        let mut pairs: Vec<_> = firsts.zip(seconds).collect();
        pairs.sort_unstable();
        pairs.dedup();
        Self { letters, pairs }
    }

    /// The share of letter pairs that the two have in common, in percent: Dice's coefficient.
    pub(crate) fn likeness(&self, other: &Self) -> usize {
        let pairs = self.pairs.iter();
        let common = pairs.filter(|pair| other.pairs.binary_search(pair).is_ok());
        200 * common.count() / (self.pairs.len() + other.pairs.len())
    }

    /// Whether `given` is like this name or abbreviates it, as `cmd` does `command`.
    pub(super) fn is_near(&self, given: &str) -> bool {
        let given = Self::new(given);
        let mut rest = self.letters.iter();
        let is_abbreviation = given.letters.first() == self.letters.first()
            && given.letters.iter().all(|it| rest.any(|own| own == it));
        is_abbreviation || self.likeness(&given) >= LEAST_LIKENESS
    }
}

/// Of names with their likeness, the first that has the highest, if that is high enough.
pub(crate) fn most_alike<'a>(scored: impl Iterator<Item = (usize, &'a str)>) -> Option<&'a str> {
    scored
        .filter(|(score, _)| *score >= LEAST_LIKENESS)
        .min_by_key(|(score, _)| std::cmp::Reverse(*score))
        .map(|(_, name)| name)
}

/// Names the `valid` keys for the model, and the nearest of them to each wrong one in `given`.
pub(super) fn key_advice<'a>(
    valid: impl IntoIterator<Item = &'a str>,
    given: impl IntoIterator<Item = &'a str>,
) -> String {
    let valid: Vec<&str> = valid.into_iter().take(MAX_KEYS).collect();
    if valid.is_empty() {
        return "valid keys: none".into();
    }
    let clipped: Vec<&str> = valid.iter().map(|key| clip(key)).collect();
    let mut advice = format!("valid keys: {}", clipped.join(", "));
    let wrong = given.into_iter().filter(|key| !valid.contains(key));
    for key in wrong.take(MAX_SUGGESTIONS) {
        let name = Name::new(key);
        let scored = clipped
            .iter()
            .map(|it| (name.likeness(&Name::new(it)), *it));
        if let Some(nearest) = most_alike(scored) {
            let _ = write!(advice, "; the nearest to {:?} is {nearest:?}", clip(key));
        }
    }
    advice
}
