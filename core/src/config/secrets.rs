//! The clients' keys, and the redaction of every key in what is logged, recorded or shown.

use std::sync::Arc;

use aho_corasick::{AhoCorasick, MatchKind};

use crate::upstreams::ModelServer;

/// A shorter key is a placeholder such as `EMPTY` or `x`, and hiding it would mangle ordinary words.
const SHORTEST_SECRET: usize = 6;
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
#[derive(Clone, Default)]
pub(super) struct Redactor(Option<AhoCorasick>);

impl Redactor {
    pub(super) fn new<'a>(
        client_secrets: impl Iterator<Item = &'a str>,
        upstreams: &'a [Arc<ModelServer>],
    ) -> Self {
        let mut secrets: Vec<&str> = client_secrets.collect();
        for upstream in upstreams {
            secrets.extend(secrets_of(upstream));
        }
        secrets.retain(|secret| secret.len() >= SHORTEST_SECRET);
        if secrets.is_empty() {
            return Self(None);
        }
        // The longest match counts, since one key may be the start of another. Building fails only
        // past two billion bytes of patterns, which no config file or environment can hold.
        let finder = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostLongest)
            .build(secrets);
        Self(finder.ok())
    }

    pub(super) fn redact(&self, text: &str) -> String {
        let Some(finder) = &self.0 else {
            return text.to_owned();
        };
        let mut redacted = String::with_capacity(text.len());
        finder.replace_all_with(text, &mut redacted, |_, _, out| {
            out.push_str(REDACTED);
            true
        });
        redacted
    }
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
