//! What a request asks of the reply.

use super::span::{EscapedText, Extra, Json};

#[derive(Clone, Debug, Default)]
pub(crate) struct ReplyOptions {
    pub(crate) max_tokens: Option<u64>,
    /// The client called its limit `max_completion_tokens`, as OpenAI's reasoning models demand.
    pub(crate) says_completion_tokens: bool,
    pub(crate) temperature: Option<Json>,
    pub(crate) top_p: Option<Json>,
    pub(crate) top_k: Option<Json>,
    pub(crate) stop: Vec<String>,
    pub(crate) format: Option<OutputFormat>,
    /// The reasoning effort that an OpenAI client asked for.
    pub(crate) effort: Option<&'static str>,
    /// The client turned thinking on in so many words.
    pub(crate) thinking: bool,
    /// An Anthropic client's manual `thinking`, which must fit within `max_tokens`.
    pub(crate) budget: Option<Budget>,
    /// The request's other members. With the client's own protocol upstream, `format` and `effort`
    /// travel in here.
    pub(crate) extra: Extra,
    /// The `anthropic-version` header.
    pub(crate) version: Option<String>,
    /// The `anthropic-beta` headers, joined.
    pub(crate) betas: Option<String>,
}

#[derive(Clone, Debug)]
pub(crate) enum OutputFormat {
    AnyObject,
    Schema { name: Option<EscapedText>, schema: Json, strict: Option<bool> },
}

/// The nearest of the three levels that every server with such a setting knows.
pub(crate) fn nearest_effort(name: &str) -> Option<&'static str> {
    match name {
        "minimal" | "low" => Some("low"),
        "medium" => Some("medium"),
        "high" | "xhigh" | "max" => Some("high"),
        _ => None,
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Budget {
    pub(crate) tokens: u64,
    /// The other members of `thinking`.
    pub(crate) extra: Extra,
}
