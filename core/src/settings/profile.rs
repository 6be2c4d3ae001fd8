//! What sets one model server apart from another, as data.

use super::quirk::Quirk::{self, *};
use super::quirk::Quirks;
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
    /// The field that carries the key beside `Authorization`.
    pub(crate) key_field: Option<&'static str>,
    /// The `anthropic-version` to send when the client names none.
    pub(crate) version: Option<&'static str>,
    /// It answers only in a chat, and in none that is still generating.
    pub(crate) opens_chat: bool,
    /// Any name will do while it lists no model, and its first model for a name that it lacks.
    pub(crate) takes_any_model: bool,
    /// It runs tools of its own, and may pause for them.
    pub(crate) runs_tools: bool,
    /// Even with native tools, a call may be left in the text.
    pub(crate) leaks_calls: bool,
    /// Its models end a turn with nothing on purpose, and would again.
    pub(crate) means_silence: bool,
    pub(crate) signs_thinking: bool,
    pub(crate) plain_ids: bool,
    pub(crate) short_ids: bool,
    pub(crate) takes_documents: bool,
    /// The parser enforces the stop sequences of a request that has more.
    pub(crate) max_stops: usize,
    /// What can differ within a dialect, and so be learnt or pinned.
    pub(crate) quirks: Quirks,
}

const OPENAI: Profile = Profile {
    api: Some(Api::Chat),
    usual_path: "/v1",
    endpoint_paths: &["/chat/completions"],
    models_path: "/models",
    key_field: None,
    version: None,
    opens_chat: false,
    takes_any_model: false,
    runs_tools: false,
    leaks_calls: true,
    means_silence: false,
    signs_thinking: false,
    plain_ids: false,
    short_ids: true,
    // Few take a file, and one that is refused would fail every later turn.
    takes_documents: false,
    max_stops: 4,
    quirks: Quirks::of(&[]),
};

const QWEN: Profile = Profile {
    api: None,
    usual_path: "",
    endpoint_paths: &[],
    models_path: "/api/models",
    opens_chat: true,
    takes_any_model: true,
    max_stops: 0,
    quirks: Quirks::of(&[NoTools, BracketCalls, NoImages, NoJsonSchema, NoJsonObject]),
    ..OPENAI
};

const ANTHROPIC: Profile = Profile {
    api: Some(Api::Messages),
    usual_path: "",
    endpoint_paths: &["/v1/messages", "/v1"],
    models_path: "/v1/models?limit=1000",
    key_field: Some("x-api-key"),
    version: Some("2023-06-01"),
    runs_tools: true,
    leaks_calls: false,
    means_silence: true,
    signs_thinking: true,
    plain_ids: true,
    short_ids: false,
    takes_documents: true,
    max_stops: usize::MAX,
    quirks: Quirks::of(&[NoJsonObject, FormatBesideTools]),
    ..OPENAI
};

/// What a part of the URL tells, where no refusal would.
const KNOWN_URLS: &[(&str, &[Quirk])] = &[
    (
        "://api.openai.com/",
        &[
            NoTopK,
            MaxCompletionTokens,
            NoTemplateKwargs,
            FormatBesideTools,
        ],
    ),
    (
        ".openai.azure.com/",
        &[NoTopK, NoTemplateKwargs, FormatBesideTools],
    ),
    ("api-version=", &[ApiKeyHeader]),
    ("://api.anthropic.com/", &[NoBearer]),
];

impl Profile {
    pub(crate) fn of(dialect: Dialect, url: &str) -> Self {
        let mut profile = match dialect {
            Dialect::Qwen => QWEN,
            Dialect::Anthropic => ANTHROPIC,
            _ => OPENAI,
        };
        for (_, quirks) in KNOWN_URLS.iter().filter(|(part, _)| url.contains(part)) {
            profile.quirks |= Quirks::of(quirks);
        }
        profile
    }

    pub(crate) fn has(&self, quirk: Quirk) -> bool {
        self.quirks.has(quirk)
    }
}
