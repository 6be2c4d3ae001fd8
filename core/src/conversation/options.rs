//! The options of a request that shape its reply: limits, sampling, output format and thinking.

use crate::json::{EscapedText, Json, Object};
use toolgate_parser::named_enum;

#[derive(Clone, Debug, Default)]
pub(crate) struct ReplyOptions {
    pub(crate) max_tokens: Option<u64>,
    pub(crate) temperature: Option<Json>,
    pub(crate) top_p: Option<Json>,
    pub(crate) top_k: Option<Json>,
    /// The sampling settings that only some servers have, such as `seed`, under their names in chat completions.
    pub(crate) more_sampling: Object,
    pub(crate) stop: Vec<String>,
    pub(crate) format: Option<OutputFormat>,
    pub(crate) effort: Option<Effort>,
    /// The client turned thinking off.
    pub(crate) thinking_off: bool,
    /// A Responses client wants log probabilities, with this many alternatives.
    pub(crate) logprobs: Option<u64>,
    /// The client turned thinking on explicitly.
    pub(crate) thinking: bool,
    /// An Anthropic client's `thinking.budget_tokens`, which must remain below `max_tokens`.
    pub(crate) budget: Option<u64>,
    /// Every top-level member of the request, as written. An upstream of the client's own protocol gets these, with
    /// only the edits that it needs. The fields above are what an upstream of another protocol gets.
    pub(crate) members: Object,
    /// The `anthropic-version` header.
    pub(crate) version: Option<String>,
    /// The `anthropic-beta` headers, joined.
    pub(crate) betas: Option<String>,
}

impl ReplyOptions {
    /// Whether the client has asked vLLM or SGLang to leave the stop sequence in the answer.
    pub(crate) fn wants_stop_in_output(&self) -> bool {
        ["include_stop_str_in_output", "no_stop_trim"]
            .iter()
            .any(|key| self.members.get(key) == Some("true"))
    }
    /// The sampling settings that the client gave, by the names that all protocols have for them.
    pub(crate) fn sampling(&self) -> impl Iterator<Item = (&'static str, &Json)> {
        let settings = [
            ("temperature", &self.temperature),
            ("top_p", &self.top_p),
            ("top_k", &self.top_k),
        ];
        settings
            .into_iter()
            .filter_map(|(key, value)| Some((key, value.as_ref()?)))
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
        /// Known to all such servers.
        Medium = "medium",
        /// The most that all such servers know.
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

    /// The nearest of the three efforts that all servers know.
    pub(crate) fn plain(self) -> Self {
        self.clamp(Self::Low, Self::High)
    }
}
