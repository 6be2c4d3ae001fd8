//! A text reduced to its words, with a note of the punctuation that stood between them.

use super::unescape::unescape;

/// What stood between two words, as a set of flags.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Gap(u8);

impl Gap {
    const ENDS_LINE: Self = Self(1);
    /// Punctuation that follows a key, as in `"key"`, `key:`, `key=` and `key>`.
    pub(super) const ENDS_KEY: Self = Self(2);
    /// Punctuation that follows a call's name, as in `name(`, `name>` and `name", "`.
    pub(super) const OPENS_ARGUMENTS: Self = Self(4);

    fn of(marks: &str) -> Self {
        let mut gap = Self::default();
        if marks == " " {
            return gap;
        }
        if marks.contains('\n') {
            gap.0 |= Self::ENDS_LINE.0;
        }
        if marks.starts_with(['"', '\'', '<', '>']) || marks.trim_start().starts_with([':', '=']) {
            gap.0 |= Self::ENDS_KEY.0;
        }
        // One quote only closes a name that a sentence mentions. A second starts the next key.
        let closes_string = marks.starts_with(['"', '\''])
            && (marks[1..].contains(['"', '\'', '}']) || marks.contains('\n'));
        if closes_string || marks.starts_with(['(', '[']) || marks.contains(['<', '>', '{']) {
            gap.0 |= Self::OPENS_ARGUMENTS.0;
        }
        gap
    }

    pub(super) fn has(self, flag: Self) -> bool {
        self.0 & flag.0 != 0
    }
}

#[derive(Debug)]
pub(super) struct Words {
    /// Each word with one space before and after it, so that a search matches whole words only.
    pub(super) text: String,
    /// One for each byte of `text`. Only those at a space say anything.
    gaps: Vec<Gap>,
}

impl Words {
    pub(super) fn of(original: &str) -> Self {
        let is_in_word = |character: char| {
            // An escaped character beyond this range is two halves, which `unescape` does not join.
            character == '_' || character.is_alphanumeric() && character <= '\u{ffff}'
        };
        let plain = unescape(original);
        let mut words = Self {
            text: String::with_capacity(plain.len() + 2),
            gaps: Vec::with_capacity(plain.len() + 2),
        };
        let mut rest = &*plain;
        loop {
            let (marks, from_word) = rest.split_at(rest.find(is_in_word).unwrap_or(rest.len()));
            words.text.push(' ');
            words.gaps.push(Gap::of(marks));
            if from_word.is_empty() {
                return words;
            }
            let len = from_word.find(|it| !is_in_word(it));
            let (word, after) = from_word.split_at(len.unwrap_or(from_word.len()));
            words.text.push_str(word);
            words.gaps.resize(words.text.len(), Gap::default());
            rest = after;
        }
    }

    /// The gap for which the space at `at` stands.
    pub(super) fn gap_at(&self, at: usize) -> Gap {
        self.gaps.get(at).copied().unwrap_or_default()
    }

    /// The words of each line that has any, with the spaces around them.
    pub(super) fn lines(&self) -> Vec<&str> {
        let mut lines = Vec::new();
        let mut start = 0;
        for (at, gap) in self.gaps.iter().enumerate().skip(1) {
            if gap.has(Gap::ENDS_LINE) || at + 1 == self.text.len() {
                lines.push(&self.text[start..=at]);
                start = at;
            }
        }
        lines
    }
}
