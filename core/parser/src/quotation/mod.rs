//! Finds out whether a call that the model wrote as text also appears in what the model was given.
//!
//! The comparison is by words, so it does not depend on escaping, spacing, the order of keys or the
//! family's markup. Each line of a value is looked for by itself, so line numbers and other line
//! prefixes do not matter either. It may use `json`.

mod unescape;
mod words;

use std::fmt;
use std::sync::{Arc, LazyLock};

use memchr::memmem::Finder;

use self::words::{Gap, Words};
use crate::json::DEEPEST_JSON;
use crate::json::{self, string, walk};

/// A large call is compared by this many samples of its values, which keeps the time linear.
const MAX_SAMPLES: usize = 64;
const MAX_SAMPLE_BYTES: usize = 128;
const MAX_KEYS: usize = 16;
/// Room for a family's markup between a name and its values, in bytes of words.
const MARKUP_ROOM: usize = 160;
/// How often a value that is itself JSON is opened.
const MAX_NESTED_DOCUMENTS: usize = 2;

type Loader = Box<dyn FnOnce() -> Vec<Text> + Send>;

struct Text {
    original: String,
    words: Words,
}

/// Texts of the request that the model may quote. Cloning is cheap.
#[derive(Clone, Default)]
pub struct QuotableTexts(Option<Arc<LazyLock<Vec<Text>, Loader>>>);

impl QuotableTexts {
    /// Texts that `load` gives. It runs at most once, when the first call written as text turns up,
    /// so most turns never pay for it.
    pub fn lazy(load: impl FnOnce() -> Vec<String> + Send + 'static) -> Self {
        let read = |original: String| Text {
            words: Words::of(&original),
            original,
        };
        let load: Loader = Box::new(move || load().into_iter().map(read).collect());
        Self(Some(Arc::new(LazyLock::new(load))))
    }

    pub(crate) fn is_unset(&self) -> bool {
        self.0.is_none()
    }

    /// The closest that any one text comes to `call`.
    pub(crate) fn likeness(&self, call: &CallWords) -> Likeness {
        let mut closest = Likeness::None;
        for text in self.texts() {
            closest = closest.max(call.likeness_in(&text.words));
            if closest == Likeness::InMarkup {
                break;
            }
        }
        closest
    }

    /// Whether one of the texts has `part`, exactly as it is.
    pub(crate) fn contain(&self, part: &str) -> bool {
        self.texts().iter().any(|text| text.original.contains(part))
    }

    /// The size of all the texts as they were given, in bytes.
    pub(crate) fn size(&self) -> usize {
        self.texts().iter().map(|text| text.original.len()).sum()
    }

    /// The texts as they were given.
    pub(crate) fn originals(&self) -> impl Iterator<Item = &str> {
        self.texts().iter().map(|text| text.original.as_str())
    }

    fn texts(&self) -> &[Text] {
        self.0.as_ref().map_or(&[], |texts| texts)
    }
}

impl fmt::Debug for QuotableTexts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("QuotableTexts").finish_non_exhaustive()
    }
}

/// How a call's name and all its values appear in one text, from the least to the most like a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Likeness {
    /// One of them is missing.
    None,
    /// Anywhere, as in "use Bash to run ls".
    Scattered,
    /// Close together, with one of the keys written as a key, as in `Bash, command: ls`.
    WithKeys,
    /// Close together, with markup right after the name, as in `Bash(command="ls")`.
    InMarkup,
}

/// What is looked for of one call.
#[derive(Debug, Default)]
pub(crate) struct CallWords {
    /// The name as the model wrote it and as it is declared.
    names: Vec<String>,
    keys: Vec<String>,
    /// Parts of the values, none of which spans two lines.
    samples: Vec<Vec<u8>>,
    /// The size of all keys and values, which says how far apart a quotation's words can be.
    size: usize,
}

impl CallWords {
    pub(crate) fn add_name(&mut self, name: &str) {
        let name = Words::of(name).text;
        if !name.trim().is_empty() && !self.names.contains(&name) {
            self.names.push(name);
        }
    }

    /// Adds the keys and values of valid JSON.
    pub(crate) fn add_arguments(&mut self, json: &str) {
        self.add_json(json, 0);
    }

    /// Adds one value as it was written.
    pub(crate) fn add_text(&mut self, text: &str) {
        self.add_value(text, 0);
    }

    fn add_json(&mut self, json: &str, nesting: usize) {
        let mut tokens = walk::tokens(json).peekable();
        while let Some(token) = tokens.next() {
            match string::decode(token) {
                Some(key) if tokens.peek() == Some(&":") => self.add_key(&key),
                Some(value) => self.add_value(&value, nesting),
                None if token.starts_with(['{', '}', '[', ']', ',', ':']) => {}
                None => self.add_value(token, nesting),
            }
        }
    }

    pub(crate) fn add_key(&mut self, key: &str) {
        let key = Words::of(key).text;
        self.size += key.len();
        if self.keys.len() < MAX_KEYS && !key.trim().is_empty() && key.len() <= MAX_SAMPLE_BYTES {
            self.keys.push(key);
        }
    }

    fn add_value(&mut self, value: &str, nesting: usize) {
        let value = json::trim(value);
        // Families spell these differently.
        let is_literal = ["true", "false", "null", "none"]
            .iter()
            .any(|literal| value.eq_ignore_ascii_case(literal));
        if is_literal {
            return;
        }
        if nesting < MAX_NESTED_DOCUMENTS
            && value.starts_with(['{', '['])
            && json::is_valid(value, DEEPEST_JSON)
        {
            return self.add_json(value, nesting + 1);
        }
        let words = Words::of(value);
        self.size += words.text.len();
        for line in words.lines() {
            let parts = line.as_bytes().chunks(MAX_SAMPLE_BYTES);
            self.samples.extend(parts.map(<[u8]>::to_vec));
        }
    }

    fn likeness_in(&self, text: &Words) -> Likeness {
        let mut closest = Likeness::None;
        for name in &self.names {
            closest = closest.max(self.likeness_by_name(name, text));
            // A tool's name in lower case is often an ordinary word, so it counts only in a call.
            let lower_case = name.to_ascii_lowercase();
            if closest < Likeness::WithKeys && lower_case != *name {
                let found = self.likeness_by_name(&lower_case, text);
                if found > Likeness::Scattered {
                    closest = found;
                }
            }
        }
        closest
    }

    fn likeness_by_name(&self, name: &str, text: &Words) -> Likeness {
        let mut names = Search::new(name.as_bytes(), text);
        if names.from(0).is_none() {
            return Likeness::None;
        }
        let mut samples = Vec::new();
        let step = self.samples.len().div_ceil(MAX_SAMPLES).max(1);
        for sample in self.samples.iter().step_by(step) {
            let mut search = Search::new(sample, text);
            if search.from(0).is_none() {
                return Likeness::None;
            }
            samples.push(search);
        }
        let mut keys: Vec<_> = self
            .keys
            .iter()
            .map(|key| Search::new(key.as_bytes(), text))
            .collect();
        // With no values to compare, a name alone shows nothing.
        let mut closest = if samples.is_empty() {
            Likeness::None
        } else {
            Likeness::Scattered
        };
        // Line prefixes and the markup of each parameter make a quotation longer than its values.
        let reach = MARKUP_ROOM + 4 * self.size;
        let mut next = 0;
        while let Some(at) = names.from(next) {
            next = at + name.len() - 1;
            let near = at.saturating_sub(reach)..next + reach;
            let is_near = |found: Option<usize>| found.is_some_and(|at| near.contains(&at));
            if !samples.iter_mut().all(|it| is_near(it.from(near.start))) {
                continue;
            }
            if text.gap_at(next).has(Gap::OPENS_ARGUMENTS) {
                return Likeness::InMarkup;
            }
            if keys.iter_mut().any(|it| is_near(it.key_from(near.start))) {
                closest = Likeness::WithKeys;
            }
        }
        closest
    }
}

/// Finds the same words at positions that never go back, so it reads the text only once.
struct Search<'a> {
    finder: Finder<'a>,
    text: &'a Words,
    /// The last match, or `None` once there are no more.
    found: Option<usize>,
}

impl<'a> Search<'a> {
    fn new(words: &'a [u8], text: &'a Words) -> Self {
        let finder = Finder::new(words);
        Self {
            found: finder.find(text.text.as_bytes()),
            finder,
            text,
        }
    }

    /// The first match that starts at `start` or later.
    fn from(&mut self, start: usize) -> Option<usize> {
        if self.found? < start {
            let rest = self.text.text.as_bytes().get(start..).unwrap_or_default();
            self.found = self.finder.find(rest).map(|at| start + at);
        }
        self.found
    }

    /// The first such match that is followed by the punctuation of a key.
    fn key_from(&mut self, mut start: usize) -> Option<usize> {
        loop {
            let at = self.from(start)?;
            start = at + self.finder.needle().len() - 1;
            if self.text.gap_at(start).has(Gap::ENDS_KEY) {
                return Some(at);
            }
        }
    }
}
