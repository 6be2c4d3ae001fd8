//! Decides which web pages may use the gateway, and gives browsers the CORS fields that say so.
//!
//! A page of another origin is served only if `ALLOW_ORIGIN` lists it, and only on the routes for
//! clients. It may use the settings and `io`.

use std::net::IpAddr;

use super::task::job::{JobResult, JobStep, TaskScope};
use crate::http::{Headers, host_and_port};
use crate::{Error, ErrorKind};

/// How long a browser may reuse the answer to a preflight.
const PREFLIGHT_SECONDS: &str = "600";

/// Refuses a request from a page that may not make it. If an allowed page has made it, whatever
/// reply it gets carries the fields that let the page read it.
pub(super) fn admit(
    method: &str,
    headers: &Headers,
    is_for_clients: bool,
    cx: &mut TaskScope,
) -> Result<(), Error> {
    let has_keys = cx.state.keys.required();
    let host = headers.get("host");
    let own_port = host.map(loopback_port);
    // A foreign name for a loopback address shows DNS rebinding.
    if !has_keys && own_port == Some(None) {
        return Err(forbidden(
            "the request's Host is not this gateway's; set API_KEY to serve other hosts",
        ));
    }
    let Some(origin) = headers.get("origin") else {
        return Ok(());
    };
    let allowed = &cx.state.settings.allowed_origins;
    let is_listed = allowed.iter().any(|it| it.eq_ignore_ascii_case(origin));
    if is_for_clients && (is_listed || cx.state.settings.allows_every_origin()) {
        cx.out.set_common_fields(Headers::from_iter([
            ("access-control-allow-origin", origin),
            ("access-control-expose-headers", "*"),
            ("vary", "origin"),
        ]));
        return Ok(());
    }
    let authority = origin.split_once("://").map(|(_, authority)| authority);
    let is_own = match authority.and_then(loopback_port) {
        Some(port) => own_port == Some(Some(port)),
        None => authority.is_some() && authority == host,
    };
    // Behind a reverse proxy the gateway cannot tell its own origin. With keys it need not: a
    // foreign page must pass a preflight before it can send one.
    let may_be_own = has_keys && !is_listed && !is_preflight(method, headers);
    if is_own || may_be_own {
        return Ok(());
    }
    if !is_for_clients {
        return Err(forbidden(
            "the request's Origin is not this gateway's, and this route is never open to another origin",
        ));
    }
    Err(forbidden(format!(
        "the request's Origin is not this gateway's; to serve its pages, add {origin:.200} to ALLOW_ORIGIN (--allow-origin)"
    )))
}

/// Whether a browser is asking if it may send a request. It sends no key with this question.
pub(super) fn is_preflight(method: &str, headers: &Headers) -> bool {
    method == "OPTIONS"
        && headers.get("origin").is_some()
        && headers.get("access-control-request-method").is_some()
}

/// Answers a preflight that [`admit`] has let through. Each SDK sends fields of its own, so any are allowed.
pub(super) fn answer_preflight(headers: &Headers, cx: &mut TaskScope) -> JobResult {
    let mut fields = Headers::from_iter([("access-control-max-age", PREFLIGHT_SECONDS)]);
    for (question, answer) in [
        (
            "access-control-request-method",
            "access-control-allow-methods",
        ),
        (
            "access-control-request-headers",
            "access-control-allow-headers",
        ),
        // Some versions of Chrome ask this before a public page may reach a local address.
        (
            "access-control-request-private-network",
            "access-control-allow-private-network",
        ),
    ] {
        if let Some(asked) = headers.get(question) {
            fields.push(answer, asked);
        }
    }
    cx.out.respond_whole(204, fields, Vec::new());
    Ok(JobStep::Done)
}

fn forbidden(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Permission, message)
}

/// `None` unless `authority` can only mean this machine. Otherwise its port, if it names one.
fn loopback_port(authority: &str) -> Option<Option<u16>> {
    let authority = authority.parse().ok()?;
    let (host, port) = host_and_port(&authority)?;
    let address = host
        .strip_prefix('[')
        .and_then(|host| host.strip_suffix(']'))
        .unwrap_or(host);
    let loopback = address
        .parse::<IpAddr>()
        .is_ok_and(|address| address.to_canonical().is_loopback());
    if !loopback && !host.eq_ignore_ascii_case("localhost") {
        return None;
    }
    Some(port)
}
