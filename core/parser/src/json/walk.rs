//! Reads valid JSON in place, so that what is not changed keeps its exact bytes.
//!
//! It does not validate, and uses only `string`.

use std::borrow::Cow;

use super::{is_space, skip_space, span_in, string};

/// The tokens of a JSON text: each string, number, literal and punctuation mark.
#[derive(Clone, Debug)]
pub struct Tokens<'a> {
    json: &'a str,
    at: usize,
}

/// The tokens of `json`. The contents of strings are not validated, which is fast on long ones.
pub fn tokens(json: &str) -> Tokens<'_> {
    Tokens { json, at: 0 }
}

impl<'a> Iterator for Tokens<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        let is_mark = |byte: u8| matches!(byte, b'{' | b'}' | b'[' | b']' | b',' | b':');
        let start = skip_space(self.json, self.at);
        let (&first, rest) = self.json.as_bytes().get(start..)?.split_first()?;
        let more = match first {
            b'"' => string::trusted_len(rest)? + 1,
            _ if is_mark(first) => 0,
            _ => rest
                .iter()
                .take_while(|&&byte| !is_mark(byte) && !is_space(byte))
                .count(),
        };
        self.at = start + 1 + more;
        self.json.get(start..self.at)
    }
}

impl<'a> Tokens<'a> {
    /// The next whole value or key, past any separator. `None` at a closing bracket.
    fn next_value(&mut self) -> Option<&'a str> {
        let first = self.find(|token| !matches!(*token, "," | ":"))?;
        let mut token = first;
        let mut depth = 0usize;
        loop {
            match token {
                "{" | "[" => depth += 1,
                "}" | "]" => depth = depth.checked_sub(1)?,
                _ => {}
            }
            if depth == 0 {
                return self.json.get(span_in(self.json, first).start..self.at);
            }
            token = self.next()?;
        }
    }
}

/// One member of an object.
#[derive(Clone, Debug)]
pub struct Member<'a> {
    /// Decoded.
    pub key: Cow<'a, str>,
    /// As written.
    pub value: &'a str,
    /// The key as written, quotes included.
    pub raw_key: &'a str,
}

/// The members of `json` in order; none if it is not an object.
pub fn members(json: &str) -> impl Iterator<Item = Member<'_>> {
    let mut values = children(json, "{");
    std::iter::from_fn(move || {
        let raw_key = values.next()?;
        Some(Member {
            key: string::decode(raw_key)?,
            value: values.next()?,
            raw_key,
        })
    })
}

/// The value of `key` in the object `json`. Of several, the last counts, as it does for clients.
pub fn get<'a>(json: &'a str, key: &str) -> Option<&'a str> {
    members(json)
        .filter(|member| member.key == key)
        .last()
        .map(|member| member.value)
}

/// The text of `key` in the object `json`, if it is a string.
pub fn text<'a>(json: &'a str, key: &str) -> Option<Cow<'a, str>> {
    string::decode(get(json, key)?)
}

/// The items of `json` in order; none if it is not an array.
pub fn items(json: &str) -> impl Iterator<Item = &str> {
    children(json, "[")
}

/// Whether `text` is `{}`, with any whitespace.
pub fn is_empty_object(text: &str) -> bool {
    let inside = super::trim(text)
        .strip_prefix('{')
        .and_then(|rest| rest.strip_suffix('}'));
    inside.is_some_and(|inside| inside.bytes().all(is_space))
}

fn children<'a>(json: &'a str, bracket: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    let mut tokens = tokens(json);
    let is_container = tokens.next() == Some(bracket);
    let next = move || {
        if is_container {
            tokens.next_value()
        } else {
            None
        }
    };
    std::iter::from_fn(next).fuse()
}
