//! What sets one model server apart from another, as data.

use crate::{Api, Dialect};

/// A server's quirks. Code asks for the quirk, and never for the dialect that has it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Profile {
    /// The client API that is the server's own protocol.
    pub(crate) api: Option<Api>,
    /// The base path of a URL that has none.
    pub(super) usual_path: &'static str,
    /// What is taken off the end of a pasted endpoint, in order.
    pub(super) endpoint_paths: &'static [&'static str],
    pub(crate) models_path: &'static str,
    /// The field that carries the key, and what goes before the key.
    pub(crate) key_field: (&'static str, &'static str),
    /// The `anthropic-version` to send when the client names none.
    pub(crate) version: Option<&'static str>,
    /// It answers only in a chat, and in none that is still generating.
    pub(crate) opens_chat: bool,
    /// Any name will do while it lists no model, and its first model for a name that it lacks.
    pub(crate) takes_any_model: bool,
    pub(crate) takes_tools: bool,
    /// It runs tools of its own, and may pause for them.
    pub(crate) runs_tools: bool,
    /// Even with native tools, a call may be left in the text.
    pub(crate) leaks_calls: bool,
    /// Its models end a turn with nothing on purpose, and would again.
    pub(crate) means_silence: bool,
    pub(crate) signs_thinking: bool,
    pub(crate) plain_ids: bool,
    pub(crate) short_ids: bool,
    pub(crate) takes_images: bool,
    pub(crate) takes_documents: bool,
    pub(crate) enforces_schema: bool,
    pub(crate) enforces_json: bool,
    /// The parser enforces the stop sequences of a request that has more.
    pub(crate) max_stops: usize,
    pub(crate) takes_top_k: bool,
    /// It knows the limit on a reply only as `max_completion_tokens`.
    pub(crate) says_completion_tokens: bool,
}

const OPENAI: Profile = Profile {
    api: Some(Api::Chat),
    usual_path: "/v1",
    endpoint_paths: &["/chat/completions"],
    models_path: "/models",
    key_field: ("authorization", "Bearer "),
    version: None,
    opens_chat: false,
    takes_any_model: false,
    takes_tools: true,
    runs_tools: false,
    leaks_calls: true,
    means_silence: false,
    signs_thinking: false,
    plain_ids: false,
    short_ids: true,
    takes_images: true,
    // Few take a file, and one that is refused would fail every later turn.
    takes_documents: false,
    enforces_schema: true,
    enforces_json: true,
    max_stops: 4,
    takes_top_k: true,
    says_completion_tokens: false,
};

const QWEN: Profile = Profile {
    api: None,
    usual_path: "",
    endpoint_paths: &[],
    models_path: "/api/models",
    opens_chat: true,
    takes_any_model: true,
    takes_tools: false,
    takes_images: false,
    enforces_schema: false,
    enforces_json: false,
    max_stops: 0,
    ..OPENAI
};

const ANTHROPIC: Profile = Profile {
    api: Some(Api::Messages),
    usual_path: "",
    endpoint_paths: &["/v1/messages", "/v1"],
    models_path: "/v1/models?limit=1000",
    key_field: ("x-api-key", ""),
    version: Some("2023-06-01"),
    runs_tools: true,
    leaks_calls: false,
    means_silence: true,
    signs_thinking: true,
    plain_ids: true,
    short_ids: false,
    takes_documents: true,
    enforces_json: false,
    max_stops: usize::MAX,
    ..OPENAI
};

impl Profile {
    pub(crate) fn of(dialect: Dialect, url: &str) -> Self {
        match dialect {
            Dialect::Qwen => QWEN,
            Dialect::Anthropic => ANTHROPIC,
            _ if url.starts_with("https://api.openai.com/") => {
                Self { takes_top_k: false, says_completion_tokens: true, ..OPENAI }
            }
            _ => OPENAI,
        }
    }
}
