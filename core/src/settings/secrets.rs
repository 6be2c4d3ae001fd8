//! The clients' keys, and keeping every key out of whatever is logged, recorded or shown.

use super::{ModelServer, Settings};

/// A shorter key is a stand-in such as `EMPTY` or `x`, and hiding it would mangle ordinary words.
const SHORTEST_SECRET: usize = 6;

#[derive(Clone)]
pub(crate) struct ClientKey {
    pub(crate) name: String,
    pub(crate) secret: String,
    pub(crate) is_admin: bool,
}

impl ClientKey {
    /// Those of `API_KEY`, which go by their places.
    pub(super) fn numbered(secrets: Vec<String>) -> Vec<Self> {
        let key = |(at, secret)| Self {
            name: format!("key{}", at + 1),
            secret,
            is_admin: at == 0,
        };
        secrets.into_iter().enumerate().map(key).collect()
    }
}

impl Settings {
    /// The admin's key, or the first of the clients' keys if the config file names no admin.
    pub fn admin_key(&self) -> Option<&str> {
        self.client_keys()
            .min_by_key(|key| !key.is_admin)
            .map(|key| key.secret.as_str())
    }

    /// The environment variables that may hold a secret which no client should see.
    pub fn secret_variables(&self) -> impl Iterator<Item = &str> {
        let named = self.config.variables.iter().map(String::as_str);
        named.chain([
            "UPSTREAM_API_KEY",
            "TOOLGATE_UPSTREAM_API_KEY",
            "UPSTREAM_HEADERS",
            "TOOLGATE_UPSTREAM_HEADERS",
        ])
    }

    pub(crate) fn client_keys(&self) -> impl Iterator<Item = &ClientKey> {
        self.api_keys.iter().chain(&self.config.keys)
    }

    /// `text` without any key. Servers quote a wrong key back, and agents print their environment.
    pub(crate) fn redact(&self, text: &str) -> String {
        let upstreams = self
            .config
            .upstreams
            .iter()
            .chain([&self.flags])
            .flat_map(secrets_of);
        let secrets = self
            .client_keys()
            .map(|key| key.secret.as_str())
            .chain(upstreams);
        let mut keys: Vec<&str> = secrets
            .filter(|key| key.len() >= SHORTEST_SECRET && text.contains(key))
            .collect();
        // Longest first, since one key may be the start of another.
        keys.sort_by_key(|key| std::cmp::Reverse(key.len()));
        keys.into_iter()
            .fold(text.to_owned(), |text, key| text.replace(key, "[redacted]"))
    }
}

/// Any value in the extra fields or the query may be a key, with or without a scheme before it.
fn secrets_of(
    ModelServer {
        key,
        headers,
        query,
        ..
    }: &ModelServer,
) -> impl Iterator<Item = &str> {
    let fields = headers
        .iter()
        .flat_map(|(_, value)| [value, value.rsplit(' ').next().unwrap_or(value)]);
    let pairs = query
        .iter()
        .flat_map(|query| query.split('&'))
        .filter_map(|it| it.split_once('='));
    let query = pairs
        .filter(|(name, _)| *name != "api-version")
        .map(|(_, value)| value);
    key.as_deref().into_iter().chain(fields).chain(query)
}
