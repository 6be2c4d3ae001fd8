//! Builds what the protocols' upstream requests share: URLs, header fields and the text of a tool's result.

use std::collections::BTreeSet;

use toolgate_parser::hints;

use crate::base::write::{ToJson, escaped, object, written};
use crate::conversation::{Sequel, ToolResult};
use crate::http::{Headers, Request};
use crate::protocol::facts::FactsRoute;
use crate::upstreams::{ModelServer, Quirk};

/// What the earlier rounds of a turn add to its next request.
#[derive(Clone, Debug, Default)]
pub(crate) struct Carryover {
    pub(crate) sequel: Sequel,
    /// The blocks that an Anthropic upstream sent before it paused, each a JSON object.
    pub(crate) blocks: Vec<String>,
    pub(crate) container_id: Option<String>,
    /// The tokens that the prompt leaves for the reply, by the counts in a refusal.
    pub(crate) room: Option<u64>,
    /// A refusal showed that the client's limit does not fit, but not what would. With none, the server takes the room left.
    pub(crate) omits_limit: bool,
    /// The client's extension members that this upstream has refused by name.
    pub(crate) refused_members: BTreeSet<String>,
}

/// For a tool with no schema: servers refuse a declaration that lacks one.
pub(crate) const NO_ARGUMENTS: &str = r#"{"type":"object","properties":{}}"#;

pub(crate) fn list_models(upstream: &ModelServer) -> Request {
    get(upstream, &upstream.url, upstream.profile.models_path)
}

/// `path` belongs to the server's own API, which stands beside `/v1`.
pub(crate) fn get_beside_v1(upstream: &ModelServer, path: &str) -> Request {
    get(upstream, root(upstream), path)
}

/// The same for [`post`].
pub(crate) fn post_beside_v1(
    upstream: &ModelServer,
    path: &str,
    json: impl ToJson,
    size: usize,
) -> Request {
    Request {
        url: url(upstream, root(upstream), path),
        ..post(upstream, path, None, json, size)
    }
}

fn root(upstream: &ModelServer) -> &str {
    upstream.url.strip_suffix("/v1").unwrap_or(&upstream.url)
}

/// Asks the server's own API about `model`. It loads no model and generates nothing.
pub(crate) fn describe_model(upstream: &ModelServer, route: &FactsRoute, model: &str) -> Request {
    let mut request = get_beside_v1(upstream, route.path);
    if route.names_model {
        request.method = "POST";
        request.headers.push("content-type", "application/json");
        request.body = object! { "model": model }.to_bytes();
    }
    request
}

fn get(upstream: &ModelServer, base: &str, path: &str) -> Request {
    Request {
        method: "GET",
        url: url(upstream, base, path),
        headers: headers(upstream, None),
        body: Vec::new(),
        // A list is seldom fetched, so a pooled connection may be stale, and its failure would count against the server.
        needs_new_connection: true,
        connect_timeout: None,
    }
}

fn url(upstream: &ModelServer, base: &str, path: &str) -> String {
    match &upstream.query {
        Some(query) => format!(
            "{base}{path}{}{query}",
            if path.contains('?') { '&' } else { '?' }
        ),
        None => format!("{base}{path}"),
    }
}

/// `size` is about that of the body, which is then written without being moved.
pub(crate) fn post(
    upstream: &ModelServer,
    path: &str,
    version: Option<&str>,
    json: impl ToJson,
    size: usize,
) -> Request {
    let mut body = Vec::with_capacity(size);
    json.put(&mut body);
    let mut headers = headers(upstream, version);
    headers.push("content-type", "application/json");
    Request {
        method: "POST",
        url: url(upstream, &upstream.url, path),
        headers,
        body,
        needs_new_connection: false,
        connect_timeout: upstream.connect_timeout,
    }
}

/// `version` is the client's `anthropic-version`. Anthropic-style hosts differ on where they look for the key,
/// so they find it in both places. The user's own fields replace any of these.
fn headers(
    ModelServer {
        key,
        profile,
        headers: extra,
        ..
    }: &ModelServer,
    version: Option<&str>,
) -> Headers {
    let mut fields = vec![(
        "user-agent",
        concat!("toolgate/", env!("CARGO_PKG_VERSION")).to_owned(),
    )];
    fields.extend(
        profile
            .version
            .map(|usual| ("anthropic-version", version.unwrap_or(usual).into())),
    );
    if let Some(key) = key {
        if let Some(field) = profile.key_field {
            fields.push((field, key.clone()));
        }
        if profile.has(Quirk::ApiKeyHeader) {
            fields.push(("api-key", key.clone()));
        }
        if !profile.has(Quirk::NoBearer) {
            fields.push(("authorization", format!("Bearer {key}")));
        }
    }
    fields.retain(|(name, _)| extra.get(name).is_none());
    fields
        .into_iter()
        .chain(extra.iter().map(|(name, value)| (name, value.into())))
        .collect()
}

/// A result as one JSON string, for a protocol whose tool messages hold only text and have no flag for an error.
pub(in crate::protocol) fn result_text(result: &ToolResult) -> impl ToJson {
    written(move |out| {
        let joined = result.content.joined();
        let has_attachment = result.content.texts().count() < result.content.blocks.len();
        let text = if joined.is_blank() && has_attachment {
            hints::ATTACHMENT_FOLLOWS
        } else {
            joined.escaped()
        };
        escaped([if result.failed() { hints::FAILED } else { "" }, text]).put(out);
    })
}
