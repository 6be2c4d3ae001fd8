//! The ways in which a server wants a request changed. `protocol::refusal` says which refusal calls for each.

use std::fmt;
use std::ops::{BitAnd, BitOr, BitOrAssign, Sub};

use toolgate_parser::named_enum;

named_enum! {
    /// One change to the requests for a server and model.
    pub(crate) enum Quirk {
        /// Call ids are nine letters or digits.
        NineCharIds = "nine_char_ids",
        /// Call ids have at most 40 characters.
        ShortIds = "short_ids",
        /// Call ids keep the characters that the protocol does not allow, since the server writes such ids itself.
        AnyIds = "any_ids",
        /// A tool whose name is not 1 to 64 letters, digits, `_` or `-` gets an alias.
        PlainNames = "plain_names",
        /// Messages are rewritten in the simplest form: one system prompt, text as strings, nothing blank.
        PlainMessages = "plain_messages",
        /// User and assistant take turns, and the assistant speaks after a tool.
        StrictRoles = "strict_roles",
        /// A note follows a last message of the assistant's, and asks the model to go on.
        NoPrefill = "no_prefill",
        /// An assistant message with calls and no words has `null` as its content.
        NullContent = "null_content",
        /// The system prompt opens the first user message.
        NoSystemRole = "no_system_role",
        /// A note stands in for each image.
        NoImages = "no_images",
        /// A note stands in for each image that is not JPEG, PNG or WebP.
        CommonImages = "common_images",
        /// A text file is sent as text, and a note stands in for any other file.
        NoFiles = "no_files",
        /// Past reasoning goes as `reasoning`, not `reasoning_content`.
        ReasoningField = "reasoning_field",
        /// Past reasoning is left out.
        NoReasoning = "no_reasoning",
        /// Every assistant message has a `reasoning_content`.
        PaddedReasoning = "padded_reasoning",
        /// A call whose signature is lost gets Gemini's stand-in.
        SignedCalls = "signed_calls",
        /// Signatures and `reasoning_details` are left out.
        NoSignatures = "no_signatures",
        /// Past thinking goes up without a signature, since the server writes none itself.
        UnsignedThinking = "unsigned_thinking",
        /// Tools are taught by prompt.
        NoTools = "no_tools",
        /// The prompt teaches `[TOOL CALL]`, which no server takes for its own markup.
        BracketCalls = "bracket_calls",
        /// Past calls and results are written into the messages, since the chat template drops them.
        CallsAsText = "calls_as_text",
        /// Only a reply's first call is delivered, and the model is told which others did not run.
        OneCall = "one_call",
        /// The legacy `functions` and `function_call` are sent as `tools` and `tool_calls`.
        NoLegacyFunctions = "no_legacy_functions",
        /// A chat client's `custom` tools and their calls are sent as functions of one string.
        NoCustomTools = "no_custom_tools",
        /// A request with no tool has no `tools`, `tool_choice` or `parallel_tool_calls`.
        NoEmptyTools = "no_empty_tools",
        /// A named tool choice becomes that one tool and `required`.
        NoNamedChoice = "no_named_choice",
        /// A demand for a call is made in words.
        NoToolChoice = "no_tool_choice",
        /// `parallel_tool_calls` is left out. The gate still keeps to it.
        NoParallelFlag = "no_parallel_flag",
        /// A tool's `strict` is left out.
        NoStrict = "no_strict",
        /// A schema's `pattern` moves to its description.
        NoPatterns = "no_patterns",
        /// Every object schema has `properties`.
        NeedsProperties = "needs_properties",
        /// Each `$ref` is written out where that is possible, and `oneOf` becomes `anyOf`.
        InlineRefs = "inline_refs",
        /// Even a `$ref` that cannot be written out is left out.
        NoRefs = "no_refs",
        /// All but a schema's basic keywords move to its description.
        PlainSchemas = "plain_schemas",
        /// Beside tools, an output format is asked for in words, since the server would rule out calls.
        NoFormatBesideTools = "no_format_beside_tools",
        /// An output format goes beside tools even from another protocol. It overrides `NoFormatBesideTools`.
        FormatBesideTools = "format_beside_tools",
        /// An output schema is asked for in words.
        NoJsonSchema = "no_json_schema",
        /// JSON output with no schema is asked for in words.
        NoJsonObject = "no_json_object",
        /// The limit on a reply goes as `max_completion_tokens`.
        MaxCompletionTokens = "max_completion_tokens",
        /// The limit on a reply goes as `max_tokens`.
        MaxTokens = "max_tokens",
        /// `stream_options` is left out.
        NoStreamOptions = "no_stream_options",
        /// An effort becomes the nearest of low, medium and high.
        PlainEfforts = "plain_efforts",
        /// The effort is left out.
        NoEffort = "no_effort",
        /// The effort also goes in `chat_template_kwargs`.
        TemplateEffort = "template_effort",
        /// "Thinking off" is not said as an effort, or as Anthropic's `thinking`.
        NoThinkingOff = "no_thinking_off",
        /// `chat_template_kwargs` is left out.
        NoTemplateKwargs = "no_template_kwargs",
        /// Adaptive thinking becomes a budget.
        NoAdaptiveThinking = "no_adaptive_thinking",
        /// A thinking budget becomes adaptive thinking.
        NoThinkingBudget = "no_thinking_budget",
        /// `top_p` is left out beside `temperature`.
        OneSampler = "one_sampler",
        /// `temperature` is left out.
        NoTemperature = "no_temperature",
        /// `top_p` is left out.
        NoTopP = "no_top_p",
        /// `top_k` is left out.
        NoTopK = "no_top_k",
        /// `stop` is left out. The parser still enforces it.
        NoStop = "no_stop",
        /// Prompt caching is not turned on for OpenAI clients.
        NoCacheControl = "no_cache_control",
        /// The key does not go as `Authorization: Bearer`.
        NoBearer = "no_bearer",
        /// The key also goes as `api-key`.
        ApiKeyHeader = "api_key_header",
        /// The server cuts a prompt that is too long, so the gateway reports the overflow.
        SilentOverflow = "silent_overflow",
        /// Ollama is asked at its `/v1`, and not through its own API.
        NoNativeApi = "no_native_api",
    }
}

/// A set of quirks. It is shown as the list that `UPSTREAM_QUIRKS` takes.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Quirks(u64);

const _: () = assert!(Quirk::ALL.len() <= u64::BITS as usize);

impl Quirks {
    pub(crate) const fn of(mut quirks: &[Quirk]) -> Self {
        let mut bits = 0;
        while let [first, rest @ ..] = quirks {
            bits |= 1 << *first as u32;
            quirks = rest;
        }
        Self(bits)
    }

    /// Reads the list that `Display` writes. A name from another release is skipped.
    pub(crate) fn named(names: &str) -> Self {
        let known = names
            .split(',')
            .filter_map(|name| Quirk::from_name(name).ok());
        known.fold(Self::default(), BitOr::bitor)
    }

    pub(crate) fn has(self, quirk: Quirk) -> bool {
        self.0 & Self::from(quirk).0 != 0
    }

    pub(crate) fn is_empty(self) -> bool {
        self.0 == 0
    }
}

/// The quirks that take something from what the client asked. When learnt, they expire.
pub(crate) const LOSSY: Quirks = {
    use Quirk::*;
    Quirks::of(&[
        NoImages,
        NoFiles,
        NoTools,
        NoToolChoice,
        NoStrict,
        NoPatterns,
        NoRefs,
        PlainSchemas,
        NoJsonSchema,
        NoJsonObject,
        NoFormatBesideTools,
        NoReasoning,
        NoEffort,
        NoThinkingOff,
        NoTemplateKwargs,
        NoTemperature,
        NoTopP,
        NoTopK,
        NoNativeApi,
    ])
};

impl From<Quirk> for Quirks {
    fn from(quirk: Quirk) -> Self {
        Self::of(&[quirk])
    }
}

impl<T: Into<Self>> BitOr<T> for Quirks {
    type Output = Self;

    fn bitor(self, more: T) -> Self {
        Self(self.0 | more.into().0)
    }
}

impl<T: Into<Self>> BitOrAssign<T> for Quirks {
    fn bitor_assign(&mut self, more: T) {
        *self = *self | more;
    }
}

impl BitAnd for Quirks {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl<T: Into<Self>> Sub<T> for Quirks {
    type Output = Self;

    fn sub(self, less: T) -> Self {
        Self(self.0 & !less.into().0)
    }
}

impl fmt::Display for Quirks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = Quirk::ALL
            .iter()
            .filter(|quirk| self.has(**quirk))
            .map(|quirk| quirk.as_str());
        f.write_str(&names.collect::<Vec<_>>().join(","))
    }
}

impl fmt::Debug for Quirks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{self}]")
    }
}

/// The quirks that the user has turned on or off, which are never learnt.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Pins {
    pub(crate) on: Quirks,
    pub(crate) off: Quirks,
}
