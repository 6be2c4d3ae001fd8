//! The clients' keys, and the redaction of every key in what is logged, recorded or shown.

use std::sync::Arc;

use aho_corasick::{AhoCorasick, MatchKind};

use crate::upstreams::ModelServer;

/// A shorter key is a placeholder such as `EMPTY` or `x`, and hiding it would mangle ordinary words.
const SHORTEST_SECRET: usize = 6;
/// So many characters from the start or the end of a key are enough to recognise it by.
const FRAGMENT_CHARS: usize = 12;
/// A shorter secret may be ordinary words, whose start or end could occur in any text.
const SHORTEST_RANDOM_KEY: usize = 20;
const REDACTED: &str = "[redacted]";

#[derive(Clone)]
pub(crate) struct ClientKey {
    pub(crate) name: String,
    pub(crate) secret: String,
    pub(crate) is_admin: bool,
}

impl ClientKey {
    /// The keys of `API_KEY`, which are named `key1`, `key2` and so on. The first is the admin's.
    pub(super) fn numbered(secrets: Vec<String>) -> Vec<Self> {
        let key = |(at, secret)| Self {
            name: format!("key{}", at + 1),
            secret,
            is_admin: at == 0,
        };
        secrets.into_iter().enumerate().map(key).collect()
    }
}

/// Finds all secrets in one pass over a text, however many there are.
///
/// Text is shortened in many places, and the parser does so without knowing the keys. So the
/// redactor also finds the start or the end of a key that such a cut has left.
#[derive(Clone, Default)]
pub(super) struct Redactor {
    finder: Option<AhoCorasick>,
    /// What each of the finder's patterns is.
    parts: Arc<[Part]>,
}

#[derive(Clone, Copy)]
enum Part {
    Whole,
    Start,
    End,
}

impl Redactor {
    pub(super) fn new<'a>(
        client_secrets: impl Iterator<Item = &'a str>,
        upstreams: &'a [Arc<ModelServer>],
    ) -> Self {
        let mut secrets: Vec<&str> = client_secrets.collect();
        for upstream in upstreams {
            secrets.extend(secrets_of(upstream));
        }
        let mut patterns = Vec::new();
        for secret in secrets {
            let length = secret.len();
            if length >= SHORTEST_SECRET {
                patterns.push((secret, Part::Whole));
            }
            if length >= SHORTEST_RANDOM_KEY && secret.chars().all(is_key_character) {
                patterns.push((&secret[..FRAGMENT_CHARS], Part::Start));
                patterns.push((&secret[length - FRAGMENT_CHARS..], Part::End));
            }
        }
        if patterns.is_empty() {
            return Self::default();
        }
        // The longest match counts, since one key may be the start of another. Building fails only
        // past two billion bytes of patterns, which no config file or environment can hold.
        let finder = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostLongest)
            .build(patterns.iter().map(|(text, _)| text));
        Self {
            finder: finder.ok(),
            parts: patterns.iter().map(|(_, part)| *part).collect(),
        }
    }

    pub(super) fn redact(&self, text: &str) -> String {
        let Some(finder) = &self.finder else {
            return text.to_owned();
        };
        let mut redacted = String::with_capacity(text.len());
        // How much of `text` has been copied or replaced.
        let mut done = 0;
        for found in finder.find_iter(text) {
            if found.end() <= done {
                continue;
            }
            let mut before = text.get(done..found.start()).unwrap_or_default();
            let mut after = &text[found.end()..];
            match self.parts[found.pattern()] {
                Part::Whole => {}
                Part::Start => after = after.trim_start_matches(is_key_character),
                Part::End => before = before.trim_end_matches(is_key_character),
            }
            redacted.push_str(before);
            redacted.push_str(REDACTED);
            done = text.len() - after.len();
        }
        redacted.push_str(&text[done..]);
        redacted
    }
}

/// The characters of hexadecimal, Base64 and JWT keys, and of their prefixes.
fn is_key_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || "-_.+/=%".contains(c)
}

/// An upstream's key, and every value in its extra header fields and query, since any may be a key.
fn secrets_of(upstream: &ModelServer) -> Vec<&str> {
    let mut secrets = Vec::from_iter(upstream.key.as_deref());
    for (_, value) in upstream.headers.iter() {
        secrets.push(value);
        // The same without a scheme such as `Bearer`.
        secrets.extend(value.rsplit(' ').next());
    }
    for pair in upstream.query.as_deref().unwrap_or_default().split('&') {
        if let Some((name, value)) = pair.split_once('=')
            && name != "api-version"
        {
            secrets.push(value);
        }
    }
    secrets
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_hidden_whole_and_when_a_cut_has_left_a_part_of_it() {
        let key = "sk-0123456789abcdefghijklmnopqrstuvwxyz";
        let redactor = Redactor::new([key, "short-key", "short-key-2", "tiny"].into_iter(), &[]);
        for (text, expected) in [
            (format!("é{key}é{key}"), "é[redacted]é[redacted]"),
            (
                format!("KEY: {}… more", &key[..30]),
                "KEY: [redacted]… more",
            ),
            (format!("…{} more", &key[7..]), "…[redacted] more"),
            (format!("{}{key} x", &key[..15]), "[redacted] x"),
            (
                "short-key-2 short-ke tiny".into(),
                "[redacted] short-ke tiny",
            ),
        ] {
            assert_eq!(redactor.redact(&text), expected);
        }
    }
}
