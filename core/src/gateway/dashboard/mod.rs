//! The dashboard's files, embedded as they are written.

use crate::http::Headers;

/// Only the page's own files run, no string can become markup, and no other site can frame the page.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

/// The file served at `path`, and its header fields. None holds a secret, so none needs a key.
pub(crate) fn asset(path: &str) -> Option<(Headers, &'static [u8])> {
    let body = (path == "/").then_some(include_bytes!("assets/index.html"))?;
    let headers = [("content-type", "text/html; charset=utf-8"), ("content-security-policy", POLICY)];
    Some((headers.into_iter().collect(), body))
}
