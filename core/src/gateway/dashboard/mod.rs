//! Serves the dashboard's files, which are embedded as they are written, with no build step. It
//! uses only `http`.

#[cfg(test)]
mod tests;

use crate::http::Headers;

/// The file served at `path`, and its header fields. None holds a secret, so none needs a key.
pub(crate) fn asset(path: &str) -> Option<(Headers, &'static [u8])> {
    let name = if path == "/" {
        "index.html"
    } else {
        path.strip_prefix("/dashboard/")?
    };
    let (_, body) = FILES.iter().find(|(file, _)| *file == name)?;
    let headers = [
        ("content-type", content_type(name)),
        ("content-security-policy", POLICY),
        ("x-content-type-options", "nosniff"),
        ("referrer-policy", "no-referrer"),
        // After an upgrade, the browser must not run a cached script with the newer page.
        ("cache-control", "no-cache"),
    ];
    Some((headers.into_iter().collect(), body.as_bytes()))
}

/// Only the page's own files run, no string can become markup, and no other site can frame the page.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! embed {
    ($($name:literal,)*) => { &[$(($name, include_str!(concat!("../../../dashboard/assets/", $name)))),*] };
}

const FILES: &[(&str, &str)] = embed![
    "index.html",
    "icon.svg",
    "api.js",
    "app.js",
    "dom.js",
    "i18n.js",
    "pulse.js",
    "storage.js",
    "theme.js",
    "locales/en.js",
    "locales/ru.js",
    "locales/zh.js",
    "pages/chart.js",
    "pages/entry.js",
    "pages/failures.js",
    "pages/map-draft.js",
    "pages/map-row.js",
    "pages/map.js",
    "pages/overview.js",
    "pages/run-list.js",
    "pages/runs.js",
    "pages/scorecard.js",
    "pages/timeline.js",
    "pages/upstreams.js",
    "styles/base.css",
    "styles/map.css",
    "styles/overview.css",
    "styles/runs.css",
    "styles/shell.css",
];

fn content_type(name: &str) -> &'static str {
    match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    }
}
