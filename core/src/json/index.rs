//! A request's body, read leniently, with errors that say where a value is.
//!
//! serde_json checks the grammar. An index of the tokens then lets a decoder reach any value without
//! reading the large strings around it again, which nested raw values would do once for each level.

use std::borrow::Cow;
use std::sync::Arc;

use serde::de::IgnoredAny;

use super::{EscapedText, Json, Object, escapes};
use crate::{Error, ErrorKind};
use toolgate_parser::json::{span_in, string, walk};

pub(crate) struct IndexedJson {
    pub(crate) text: Arc<String>,
    /// Every key and value, in the order they start.
    extents: Vec<Extent>,
    /// What errors call the whole, such as "the request".
    name: &'static str,
    /// Invalid UTF-8, a lone surrogate or an invalid escape had to be replaced.
    pub(crate) has_broken_text: bool,
}

#[derive(Clone, Copy, Default)]
struct Extent {
    start: u32,
    end: u32,
    /// The first extent that is not inside this one.
    next: u32,
}

impl IndexedJson {
    pub(crate) fn parse(
        name: &'static str,
        body: Vec<u8>,
        max_depth: usize,
    ) -> Result<Self, Error> {
        let mut has_broken_text = false;
        let mut text = match String::from_utf8(body) {
            Ok(text) => text,
            Err(error) => {
                has_broken_text = true;
                String::from_utf8_lossy(error.as_bytes()).into_owned()
            }
        };
        if let Some(rest) = text.strip_prefix('\u{feff}') {
            text = rest.to_owned();
        }
        let mut checked = serde_json::from_str::<IgnoredAny>(&text);
        if (checked.is_err() || escapes::has_surrogate(&text))
            && let Some(better) = escapes::mend(&text)
        {
            checked = serde_json::from_str(&better);
            text = better;
            has_broken_text = true;
        }
        let extents = index(&text, max_depth)?;
        checked.map_err(|error| {
            Error::invalid_request(format!("{name} is not valid JSON: {error}"))
        })?;

        Ok(Self {
            text: Arc::new(text),
            extents,
            name,
            has_broken_text,
        })
    }

    pub(crate) fn root(&self) -> Node<'_> {
        Node {
            document: self,
            at: 0,
        }
    }
}

fn index(text: &str, max_depth: usize) -> Result<Vec<Extent>, Error> {
    if u32::try_from(text.len()).is_err() {
        return Err(Error::new(
            ErrorKind::TooLarge,
            "the request body is larger than 4 GiB",
        ));
    }
    let mut extents = Vec::<Extent>::new();
    let mut open = Vec::<usize>::new();
    for token in walk::tokens(text) {
        let span = span_in(text, token);
        let next = extents.len() as u32;
        match token {
            "," | ":" => {}
            "}" | "]" => {
                if let Some(extent) = open.pop().and_then(|at| extents.get_mut(at)) {
                    extent.end = span.end as u32;
                    extent.next = next;
                }
            }
            "{" | "[" if open.len() == max_depth => {
                let message =
                    format!("the JSON nests deeper than {max_depth} levels (MAX_JSON_DEPTH)");
                return Err(Error::invalid_request(message));
            }
            _ => {
                if matches!(token, "{" | "[") {
                    open.push(extents.len());
                }
                extents.push(Extent {
                    start: span.start as u32,
                    end: span.end as u32,
                    next: next + 1,
                });
            }
        }
    }
    Ok(extents)
}

/// One value of an [`IndexedJson`].
#[derive(Clone, Copy)]
pub(crate) struct Node<'a> {
    document: &'a IndexedJson,
    at: u32,
}

impl<'a> Node<'a> {
    fn extent(self) -> Extent {
        self.document
            .extents
            .get(self.at as usize)
            .copied()
            .unwrap_or_default()
    }

    fn range(self) -> std::ops::Range<usize> {
        self.extent().start as usize..self.extent().end as usize
    }

    pub(crate) fn raw(self) -> &'a str {
        self.document.text.get(self.range()).unwrap_or_default()
    }

    pub(crate) fn json(self) -> Json {
        Json::within(&self.document.text, self.range())
    }

    pub(crate) fn is_object(self) -> bool {
        self.raw().starts_with('{')
    }

    pub(crate) fn is_list(self) -> bool {
        self.raw().starts_with('[')
    }

    pub(crate) fn as_text(self) -> Option<EscapedText> {
        if !self.raw().starts_with('"') {
            return None;
        }
        Some(EscapedText::inside(self.json()))
    }

    pub(crate) fn as_str(self) -> Option<Cow<'a, str>> {
        string::decode(self.raw())
    }

    pub(crate) fn as_list(self) -> Option<impl Iterator<Item = Self>> {
        if self.is_list() {
            Some(self.children())
        } else {
            None
        }
    }

    pub(crate) fn text(self) -> Result<EscapedText, Error> {
        self.as_text().ok_or_else(|| self.error("must be a string"))
    }

    pub(crate) fn string(self) -> Result<String, Error> {
        self.as_str()
            .map(Cow::into_owned)
            .ok_or_else(|| self.error("must be a string"))
    }

    pub(crate) fn boolean(self) -> Result<bool, Error> {
        self.raw()
            .parse()
            .map_err(|_| self.error("must be true or false"))
    }

    /// A number, as written.
    pub(crate) fn number(self) -> Result<Json, Error> {
        self.raw()
            .parse::<f64>()
            .map(|_| self.json())
            .map_err(|_| self.error("must be a number"))
    }

    pub(crate) fn whole_number(self) -> Result<i64, Error> {
        let number = self
            .raw()
            .parse::<f64>()
            .ok()
            .filter(|number| number.fract() == 0.0);
        number
            .map(|number| number as i64)
            .ok_or_else(|| self.error("must be a whole number"))
    }

    pub(crate) fn object(self) -> Result<Self, Error> {
        if self.is_object() {
            Ok(self)
        } else {
            Err(self.error("must be an object"))
        }
    }

    pub(crate) fn list(self) -> Result<impl Iterator<Item = Self>, Error> {
        self.as_list().ok_or_else(|| self.error("must be a list"))
    }

    fn children(self) -> impl Iterator<Item = Self> {
        let inside = move |at: u32| {
            if at < self.extent().next {
                Some(Self { at, ..self })
            } else {
                None
            }
        };
        std::iter::successors(inside(self.at + 1), move |child| {
            inside(child.extent().next)
        })
    }

    fn members(self) -> impl Iterator<Item = (Self, Self)> {
        let limit = if self.is_object() { usize::MAX } else { 0 };
        let mut children = self.children().take(limit);
        std::iter::from_fn(move || Some((children.next()?, children.next()?)))
    }

    /// A member's value. Null counts as absent, and of a repeated key the last counts.
    pub(crate) fn get(self, key: &str) -> Option<Self> {
        let member = self
            .members()
            .filter(|(name, _)| name.as_str().is_some_and(|name| name == key))
            .last();
        member
            .map(|(_, value)| value)
            .filter(|value| value.raw() != "null")
    }

    pub(crate) fn require(self, key: &str) -> Result<Self, Error> {
        self.object()?
            .get(key)
            .ok_or_else(|| self.error(&format!("has no \"{key}\"")))
    }

    /// Reads a member that may be absent.
    pub(crate) fn read<T>(
        self,
        key: &str,
        read: impl FnOnce(Self) -> Result<T, Error>,
    ) -> Result<Option<T>, Error> {
        self.get(key).map(read).transpose()
    }

    /// The items of a list that may be absent.
    pub(crate) fn items(self, key: &str) -> Result<impl Iterator<Item = Self> + use<'a>, Error> {
        Ok(self.read(key, Self::list)?.into_iter().flatten())
    }

    /// A member's string; empty if it is absent or no string.
    pub(crate) fn word(self, key: &str) -> Cow<'a, str> {
        self.get(key).and_then(Self::as_str).unwrap_or_default()
    }

    /// Every member but the `known` ones.
    pub(crate) fn extra(self, known: &[&str]) -> Object {
        self.members()
            .filter_map(|(key, value)| Some((key.as_str()?, value)))
            .filter(|(key, _)| !known.contains(&&**key))
            .map(|(key, value)| (key.into_owned(), value.json()))
            .collect()
    }

    /// Finding the path walks the document, so to test a type use the `as_` methods, not an error.
    pub(crate) fn error(self, problem: &str) -> Error {
        Error::invalid_request(format!("{} {problem}", self.path()))
    }

    /// Such as `messages[3].content`.
    fn path(self) -> String {
        let holds_self = |node: &Self| (node.at..node.extent().next).contains(&self.at);
        let mut path = String::new();
        let mut node = self.document.root();
        while node.at != self.at {
            let member = node.members().find(|(_, value)| holds_self(value));
            let member = member
                .map(|(key, value)| (format!(".{}", key.as_str().unwrap_or_default()), value));
            let item = || {
                node.children()
                    .enumerate()
                    .find(|(_, item)| holds_self(item))
            };
            let Some((step, inner)) =
                member.or_else(|| item().map(|(at, item)| (format!("[{at}]"), item)))
            else {
                break;
            };
            path.push_str(&step);
            node = inner;
        }
        if path.is_empty() {
            self.document.name.into()
        } else {
            path.trim_start_matches('.').into()
        }
    }
}
