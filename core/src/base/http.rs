//! HTTP messages as plain data, so that any HTTP library can carry them.

use std::fmt;
use std::time::Duration;

pub use http::Uri;
use http::uri::Authority;

/// Header fields in order. Names are kept in lower case.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Headers(Vec<(String, String)>);

impl Headers {
    /// Appends a field.
    pub fn push(&mut self, name: &str, value: impl Into<String>) {
        self.0.push((name.to_ascii_lowercase(), value.into()));
    }

    /// The first value of a field.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.iter()
            .find(|(key, _)| key.eq_ignore_ascii_case(name))
            .map(|(_, value)| value)
    }

    /// Every field, as name and value.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_str()))
    }
}

impl<N: AsRef<str>, V: Into<String>> FromIterator<(N, V)> for Headers {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(fields: I) -> Self {
        let mut headers = Self::default();
        for (name, value) in fields {
            headers.push(name.as_ref(), value);
        }
        headers
    }
}

/// Shows names only, since a value may be a key.
impl fmt::Debug for Headers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list()
            .entries(self.iter().map(|(name, _)| name))
            .finish()
    }
}

/// A request for the host to send upstream.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Request {
    /// `GET` or `POST`.
    pub method: &'static str,
    /// The absolute URL.
    pub url: String,
    /// Every field but `host` and `content-length`.
    pub headers: Headers,
    /// The body; empty for `GET`.
    pub body: Vec<u8>,
    /// A host that keeps connections alive should use none of them for this, since the server may have closed it.
    pub needs_new_connection: bool,
    /// How long to try to connect. It is set only while another upstream could answer instead.
    pub connect_timeout: Option<Duration>,
}

/// Splits an authority into its host and port. Returns `None` if it also has a user name or a
/// port that is not a number, both of which the `http` crate accepts.
pub(crate) fn host_and_port(authority: &Authority) -> Option<(&str, Option<u16>)> {
    let host = authority.host();
    let port = authority.port_u16();
    let after_host = authority.as_str().strip_prefix(host)?;
    let is_port = after_host.starts_with(':') && port.is_some() && !after_host.contains('@');
    if host.is_empty() || !(after_host.is_empty() || is_port) {
        return None;
    }
    Some((host, port))
}
