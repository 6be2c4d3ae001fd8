//! Finds the valid JSON objects at the start of a native call's arguments. Some servers concatenate
//! several.

use std::ops::Range;

use smallvec::SmallVec;

use crate::json::{ScanStatus, Scanner, is_space};

/// Reads a text that only grows, each byte once.
#[derive(Clone, Debug)]
pub(super) struct Objects {
    whole: SmallVec<[Range<usize>; 1]>,
    /// Where the next object starts, or is looked for.
    at: usize,
    /// The end of the last object and of the stray brackets after it.
    end: usize,
    state: Reading,
    max_depth: usize,
}

#[derive(Clone, Debug)]
enum Reading {
    Gap,
    Object(Scanner),
    /// What comes next is no valid object.
    Failed,
    TooDeep,
}

impl Objects {
    pub(super) fn new(max_depth: usize) -> Self {
        Self {
            whole: SmallVec::new(),
            at: 0,
            end: 0,
            state: Reading::Gap,
            max_depth,
        }
    }

    /// Reads on in `text`, which must start with what earlier calls were given.
    #[inline]
    pub(super) fn read(&mut self, text: &str) {
        loop {
            self.state = match &mut self.state {
                Reading::Object(scanner) => match scanner.scan(&text[self.at..]) {
                    ScanStatus::Unfinished => return,
                    ScanStatus::Complete(len) => {
                        self.whole.push(self.at..self.at + len);
                        self.at += len;
                        self.end = self.at;
                        Reading::Gap
                    }
                    ScanStatus::Invalid => Reading::Failed,
                    ScanStatus::TooDeep => Reading::TooDeep,
                },
                Reading::Gap => match text.as_bytes().get(self.at) {
                    None => return,
                    Some(b'{') => Reading::Object(Scanner::new(self.max_depth)),
                    Some(&byte)
                        if is_space(byte) || b"}],".contains(&byte) && !self.whole.is_empty() =>
                    {
                        self.at += 1;
                        self.end = if matches!(byte, b'}' | b']') {
                            self.at
                        } else {
                            self.end
                        };
                        Reading::Gap
                    }
                    Some(_) => Reading::Failed,
                },
                Reading::Failed | Reading::TooDeep => return,
            };
        }
    }

    #[inline]
    pub(super) fn count(&self) -> usize {
        self.whole.len()
    }

    /// Whether an object has begun, and is valid so far.
    #[inline]
    pub(super) fn is_amid_one(&self) -> bool {
        matches!(self.state, Reading::Object(_))
    }

    #[inline]
    pub(super) fn is_too_deep(&self) -> bool {
        matches!(self.state, Reading::TooDeep)
    }

    pub(super) fn has_failed(&self) -> bool {
        matches!(self.state, Reading::Failed)
    }

    /// Where the last object ends, with the stray brackets after it.
    #[inline]
    pub(super) fn end(&self) -> usize {
        self.end
    }

    pub(super) fn first_end(&self) -> usize {
        self.whole.first().map_or(0, |first| first.end)
    }

    pub(super) fn last<'a>(&self, text: &'a str) -> Option<&'a str> {
        text.get(self.whole.last()?.clone())
    }

    /// `None` if there is no object.
    pub(super) fn whole<'a>(&self, text: &'a str) -> Option<Vec<&'a str>> {
        if self.count() == 0 {
            return None;
        }
        Some(self.whole.iter().map(|span| &text[span.clone()]).collect())
    }

    pub(super) fn rest<'a>(&self, text: &'a str) -> &'a str {
        &text[self.end..]
    }

    pub(super) fn has_debris(&self, text: &str) -> bool {
        self.whole
            .last()
            .is_some_and(|last| !text[last.end..].trim().is_empty())
    }
}
