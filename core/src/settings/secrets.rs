//! Keeps keys out of whatever is logged, recorded or shown.

use super::Settings;

/// A shorter key is a stand-in such as `EMPTY` or `x`, and hiding it would mangle ordinary words.
const SHORTEST_SECRET: usize = 6;

impl Settings {
    /// `text` without any key. Servers quote a wrong key back, and agents print their environment.
    pub(crate) fn redact(&self, text: &str) -> String {
        let mut keys: Vec<&str> =
            self.secrets().filter(|key| key.len() >= SHORTEST_SECRET && text.contains(key)).collect();
        // Longest first, since one key may be the start of another.
        keys.sort_by_key(|key| std::cmp::Reverse(key.len()));
        keys.into_iter().fold(text.to_owned(), |text, key| text.replace(key, "[redacted]"))
    }

    /// Any value in the extra fields or the query may be a key, with or without a scheme before it.
    fn secrets(&self) -> impl Iterator<Item = &str> {
        let fields = self
            .upstream_headers
            .iter()
            .flat_map(|(_, value)| [value, value.rsplit(' ').next().unwrap_or(value)]);
        let pairs =
            self.upstream_query.iter().flat_map(|query| query.split('&')).filter_map(|it| it.split_once('='));
        let query = pairs.filter(|(name, _)| *name != "api-version").map(|(_, value)| value);
        self.api_keys.iter().chain(&self.upstream_api_key).map(String::as_str).chain(fields).chain(query)
    }
}
