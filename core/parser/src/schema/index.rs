//! Lists the members and items of nested JSON without reading each level's text again.

use crate::json::walk::{self, Member};
use crate::json::{self, string};

/// A shorter value is cheap to read again, so its end is not stored.
const LONG_VALUE_BYTES: usize = 64;

/// Valid JSON, and where each long value in it ends. Every value passed in is a slice of that text.
pub(crate) struct Index<'a> {
    json: &'a str,
    /// The start and end of each long string, array and object, sorted.
    long_values: Vec<(usize, usize)>,
}

impl<'a> Index<'a> {
    pub(crate) fn new(json: &'a str) -> Self {
        let json = json::trim(json);
        let mut long_values = Vec::new();
        let mut open = Vec::new();
        for token in walk::tokens(json) {
            let span = json::span_in(json, token);
            let start = match token {
                "{" | "[" => {
                    open.push(span.start);
                    continue;
                }
                "}" | "]" => open.pop().unwrap_or(span.start),
                _ => span.start,
            };
            if span.end - start >= LONG_VALUE_BYTES {
                long_values.push((start, span.end));
            }
        }
        long_values.sort_unstable();
        Self { json, long_values }
    }

    pub(crate) fn root(&self) -> &'a str {
        self.json
    }

    /// Where `value` starts, which identifies it within the text.
    pub(super) fn offset(&self, value: &str) -> usize {
        json::span_in(self.json, value).start
    }

    /// The members of `value` in order; none if it is not an object.
    pub(crate) fn members(&self, value: &'a str) -> impl Iterator<Item = Member<'a>> {
        let mut children = self.children(value, '{');
        std::iter::from_fn(move || {
            let raw_key = children.next()?;
            Some(Member {
                key: string::decode(raw_key)?,
                value: children.next()?,
                raw_key,
            })
        })
    }

    /// The items of `value` in order; none if it is not an array.
    pub(crate) fn items(&self, value: &'a str) -> impl Iterator<Item = &'a str> {
        self.children(value, '[')
    }

    fn children(&self, value: &'a str, bracket: char) -> impl Iterator<Item = &'a str> {
        let mut rest = value.strip_prefix(bracket).unwrap_or_default();
        std::iter::from_fn(move || {
            let is_gap = |byte: &u8| json::is_space(*byte) || matches!(byte, b',' | b':');
            rest = rest.get(rest.bytes().take_while(is_gap).count()..)?;
            let (child, after) = rest.split_at_checked(self.first_value_len(rest)?)?;
            rest = after;
            Some(child)
        })
    }

    /// `None` at a closing bracket, and at the end.
    fn first_value_len(&self, text: &str) -> Option<usize> {
        if text.len() >= LONG_VALUE_BYTES {
            let start = self.offset(text);
            if let Ok(at) = self.long_values.binary_search_by_key(&start, |span| span.0) {
                return Some(self.long_values[at].1 - start);
            }
        }
        let mut depth = 0usize;
        for token in walk::tokens(text) {
            match token {
                "{" | "[" => depth += 1,
                "}" | "]" => depth = depth.checked_sub(1)?,
                _ => {}
            }
            if depth == 0 {
                return Some(json::span_in(text, token).end);
            }
        }
        None
    }
}
