//! What a request asks of the reply.

use crate::json::{EscapedText, Json, Object};
use toolgate_parser::named_enum;

#[derive(Clone, Debug, Default)]
pub(crate) struct ReplyOptions {
    pub(crate) max_tokens: Option<u64>,
    pub(crate) temperature: Option<Json>,
    pub(crate) top_p: Option<Json>,
    pub(crate) top_k: Option<Json>,
    pub(crate) stop: Vec<String>,
    pub(crate) format: Option<OutputFormat>,
    pub(crate) effort: Option<Effort>,
    /// The client turned thinking off.
    pub(crate) thinking_off: bool,
    /// A Responses client wants log probabilities, with this many alternatives.
    pub(crate) logprobs: Option<u64>,
    /// The client turned thinking on in so many words.
    pub(crate) thinking: bool,
    /// An Anthropic client's manual `thinking`, which must fit within `max_tokens`.
    pub(crate) budget: Option<Budget>,
    /// The request's other members. With the client's own protocol upstream, `format` and `effort`
    /// travel in here.
    pub(crate) extra: Object,
    /// The `anthropic-version` header.
    pub(crate) version: Option<String>,
    /// The `anthropic-beta` headers, joined.
    pub(crate) betas: Option<String>,
}

impl ReplyOptions {
    /// Whether the client has asked vLLM or SGLang to leave the stop sequence in the answer.
    pub(super) fn wants_stop_in_output(&self) -> bool {
        ["include_stop_str_in_output", "no_stop_trim"]
            .iter()
            .any(|key| self.extra.get(key) == Some("true"))
    }
}

#[derive(Clone, Debug)]
pub(crate) enum OutputFormat {
    AnyObject,
    Schema {
        name: Option<EscapedText>,
        schema: Json,
        strict: Option<bool>,
    },
}

named_enum! {
    /// How hard the model is to think.
    pub(crate) enum Effort {
        /// Only OpenAI has this one.
        Minimal = "minimal",
        /// The least of the three that every server with such a setting knows.
        Low = "low",
        /// The second.
        Medium = "medium",
        /// The third.
        High = "high",
        /// More, on some models.
        ExtraHigh = "xhigh",
        /// The most, on some models.
        Max = "max",
    }
}

impl Effort {
    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::ALL
            .iter()
            .copied()
            .find(|effort| effort.as_str() == name)
    }

    pub(crate) fn plain(self) -> Self {
        self.clamp(Self::Low, Self::High)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Budget {
    pub(crate) tokens: u64,
    /// The other members of `thinking`.
    pub(crate) extra: Object,
}
