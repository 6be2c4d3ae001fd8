//! What the requests of all dialects have alike.

use crate::conversation::Conversation;
use crate::http::{Headers, Request};
use crate::settings::ModelServer;
use crate::write::ToJson;

/// What the earlier rounds of a turn add to its next request.
#[derive(Debug, Default)]
pub(crate) struct Carryover {
    /// What the model is told about the last round's fault.
    pub(crate) hint: Option<String>,
    /// The blocks that an Anthropic upstream sent before it paused, each a JSON object.
    pub(crate) blocks: Vec<String>,
    pub(crate) container_id: Option<String>,
}

/// For a tool with no schema: servers refuse a declaration that lacks one.
pub(super) const NO_ARGUMENTS: &str = r#"{"type":"object","properties":{}}"#;

pub(crate) fn list_models(upstream: &ModelServer) -> Request {
    let url = format!("{}{}", upstream.url, upstream.profile.models_path);
    Request { method: "GET", url, headers: headers(upstream, None), body: Vec::new() }
}

/// `size` is about that of the body, which is then written without being moved.
pub(super) fn post(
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
    Request { method: "POST", url: format!("{}{path}", upstream.url), headers, body }
}

/// `version` is the client's `anthropic-version`.
fn headers(ModelServer { key, profile, .. }: &ModelServer, version: Option<&str>) -> Headers {
    let agent = ("user-agent", concat!("toolgate/", env!("CARGO_PKG_VERSION")).to_owned());
    let version = profile.version.map(|usual| ("anthropic-version", version.unwrap_or(usual).into()));
    let (field, scheme) = profile.key_field;
    [agent]
        .into_iter()
        .chain(version)
        .chain(key.as_ref().map(|key| (field, format!("{scheme}{key}"))))
        .collect()
}

/// The client's limit on the reply, lowered to the most that the model writes.
pub(super) fn output_limit(conversation: &Conversation, upstream: &ModelServer) -> Option<u64> {
    let most = upstream.model(&conversation.model).max_output_tokens;
    conversation.options.max_tokens.map(|asked| asked.min(most.unwrap_or(u64::MAX)))
}
