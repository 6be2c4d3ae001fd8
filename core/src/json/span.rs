//! Pieces of JSON that share the request's body, so that a history is passed on without being decoded.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use crate::base::write::{escaped, to_json};
use toolgate_parser::json::string;

/// One JSON value, as written.
#[derive(Clone)]
pub(crate) struct Json {
    source: Arc<String>,
    range: Range<usize>,
}

impl Json {
    pub(crate) fn new(json: impl Into<String>) -> Self {
        let source = json.into();
        Self {
            range: 0..source.len(),
            source: Arc::new(source),
        }
    }

    pub(crate) fn within(source: &Arc<String>, range: Range<usize>) -> Self {
        Self {
            source: Arc::clone(source),
            range,
        }
    }

    /// The part at `range`, which counts from this value's start.
    pub(crate) fn slice(&self, range: Range<usize>) -> Self {
        let start = self.range.start;
        Self::within(&self.source, start + range.start..start + range.end)
    }

    pub(crate) fn as_str(&self) -> &str {
        self.source.get(self.range.clone()).unwrap_or_default()
    }
}

impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str()
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// The inside of a JSON string, still escaped.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct EscapedText(Json);

impl EscapedText {
    pub(crate) fn new(text: &str) -> Self {
        Self::inside(Json::new(string::encode(text)))
    }

    /// The text of `string`, which has its quotes.
    pub(crate) fn inside(string: Json) -> Self {
        let range = string.range.start + 1..string.range.end.saturating_sub(1);
        Self(Json { range, ..string })
    }

    pub(crate) fn join<'a>(
        texts: impl IntoIterator<Item = &'a EscapedText>,
        separator: &str,
    ) -> Self {
        match texts.into_iter().collect::<Vec<_>>().as_slice() {
            [only] => (*only).clone(),
            texts => {
                let pieces: Vec<&str> = texts.iter().map(|text| text.escaped()).collect();
                Self(Json::new(pieces.join(Self::new(separator).escaped())))
            }
        }
    }

    pub(crate) fn escaped(&self) -> &str {
        self.0.as_str()
    }

    pub(crate) fn decode(&self) -> Cow<'_, str> {
        string::decode_inside(self.escaped())
    }

    /// Splits around the first `separator`, which must be a character that no escape holds.
    pub(crate) fn split_once(&self, separator: char) -> Option<(Self, Self)> {
        let Json { source, range } = &self.0;
        let at = range.start + self.escaped().find(separator)?;
        let piece = |range| Self(Json::within(source, range));
        Some((
            piece(range.start..at),
            piece(at + separator.len_utf8()..range.end),
        ))
    }

    pub(crate) fn is_blank(&self) -> bool {
        let mut chars = self.escaped().chars();
        while let Some(first) = chars.find(|char| !char.is_whitespace()) {
            match (first, chars.next()) {
                ('\\', Some('n' | 'r' | 't' | 'f')) => {}
                ('\\', Some('u')) => return self.decode().trim().is_empty(),
                _ => return false,
            }
        }
        true
    }
}

to_json! {
    [] Json: |json, out| json.as_str().as_bytes().put(out);
    [] EscapedText: |text, out| escaped([text.escaped()]).put(out);
}
