//! What sets one model server apart from another, as data.

use super::quirk::Quirk::{self, *};
use super::quirk::Quirks;
use crate::{Api, Dialect};

/// The properties of a server. Each protocol's folder has the row that its servers start from, and code asks for a
/// property, never for the dialect that has it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Profile {
    pub(crate) dialect: Dialect,
    /// The client API that is the server's own protocol.
    pub(crate) api: Option<Api>,
    /// Another client API whose histories it takes with the same roles in the same order, so that only their spelling
    /// has to be translated.
    pub(crate) similar_api: Option<Api>,
    /// The base path of a URL that has none.
    pub(crate) usual_path: &'static str,
    /// What is taken off the end of a pasted endpoint, in order.
    pub(crate) endpoint_paths: &'static [&'static str],
    pub(crate) models_path: &'static str,
    /// The field that carries the key beside `Authorization`.
    pub(crate) key_field: Option<&'static str>,
    /// The `anthropic-version` to send when the client names none.
    pub(crate) version: Option<&'static str>,
    /// It answers only inside a chat, and refuses one that is still generating. So each round opens
    /// a new chat.
    pub(crate) opens_chat: bool,
    /// Any name is accepted while it lists no model. A name that it does not list gets its first
    /// model.
    pub(crate) takes_any_model: bool,
    /// It runs tools of its own, and may pause for them.
    pub(crate) runs_tools: bool,
    /// Even with native tools, a call may be left in the text.
    pub(crate) leaks_calls: bool,
    /// Its models give empty answers on purpose, so a retry would get another.
    pub(crate) means_silence: bool,
    /// It takes past thinking back only with the signature that it gave.
    pub(crate) signs_thinking: bool,
    /// It wants back the signatures that a `Seal` holds.
    pub(crate) reads_seals: bool,
    /// Claude Code's billing line in the system prompt is meant for it.
    pub(crate) reads_billing_line: bool,
    /// It holds a reply to a JSON schema by a grammar, so a retry can force a call's arguments that way.
    pub(crate) constrains_replies: bool,

    /// It has `/embeddings`, `/completions` and `/rerank`.
    pub(crate) has_relayed_endpoints: bool,
    /// What stands between the base URL and those three paths.
    pub(crate) relayed_prefix: &'static str,
    /// Call ids may hold only letters, digits, `_` and `-`.
    pub(crate) plain_ids: bool,
    /// It downloads a file that is given by its URL.
    pub(crate) fetches_files: bool,
    /// It takes images and audio alike, and both only as base64 data.
    pub(crate) embeds_media: bool,
    /// It has a seed, penalties and log probabilities.
    pub(crate) takes_more_sampling: bool,
    /// It takes blank text, so on its own protocol that is no fault to repair.
    pub(crate) takes_blank_text: bool,
    /// The parser enforces the stop sequences of a request that has more.
    pub(crate) max_stops: usize,
    /// Its servers are known to honour stop sequences, so toolgate does not look for them itself.
    pub(crate) keeps_stops: bool,
    /// What can differ within a dialect, and so be learnt or pinned.
    pub(crate) quirks: Quirks,
    /// These apply too when the request comes from another protocol. It has to be rewritten then anyway, so it gets
    /// the form that most servers take.
    pub(crate) translation_quirks: Quirks,
}

/// Quirks that a part of the URL reveals: those for every request, and those for translated ones.
const KNOWN_URLS: &[(&str, &[Quirk], &[Quirk])] = &[
    (
        "://api.openai.com/",
        &[
            NoTopK,
            ShortIds,
            PlainNames,
            NoTemplateKwargs,
            FormatBesideTools,
        ],
        &[MaxCompletionTokens],
    ),
    (
        ".openai.azure.com/",
        &[
            NoTopK,
            ShortIds,
            PlainNames,
            NoTemplateKwargs,
            FormatBesideTools,
        ],
        &[],
    ),
    ("api-version=", &[ApiKeyHeader], &[]),
    ("://api.anthropic.com/", &[NoBearer], &[]),
];

impl Profile {
    /// Adds the quirks that the server's URL reveals.
    pub(crate) fn at_url(mut self, url: &str) -> Self {
        for (_, always, translated) in KNOWN_URLS.iter().filter(|(part, ..)| url.contains(part)) {
            self.quirks |= Quirks::of(always);
            self.translation_quirks |= Quirks::of(translated);
        }
        self
    }

    pub(crate) fn has(&self, quirk: Quirk) -> bool {
        self.quirks.has(quirk)
    }
}
