//! The one table of settings, from which flags, variables and help are all made.

use toolgate_parser::internal::default_limit;

use crate::Error;

/// How one setting is named and explained.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Setting {
    /// The plain environment variable, which is also the name given to the lookup.
    pub variable: &'static str,
    /// The long flag, without its dashes.
    pub flag: &'static str,
    /// A word for the value, for usage lines.
    pub value_name: &'static str,
    /// One line of help.
    pub help: &'static str,
    /// The value used when none is given, unless that depends on another setting.
    pub default: Option<&'static str>,
    /// Whether the value must never be shown.
    pub secret: bool,
}

/// Finds the text that the user gave for a variable.
pub(super) struct Lookup<'a>(pub(super) &'a dyn Fn(&str) -> Option<String>);

/// A value that is wrong or missing.
pub(super) struct BadValue {
    pub(super) setting: &'static Setting,
    text: Option<String>,
    pub(super) advice: String,
}

impl Lookup<'_> {
    /// The value that the user gave, trimmed. A blank one counts as none.
    pub(super) fn text(&self, setting: &Setting) -> Option<String> {
        match (self.0)(setting.variable)?.trim() {
            "" => None,
            text => Some(text.to_owned()),
        }
    }

    pub(super) fn optional<T>(
        &self,
        setting: &'static Setting,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Result<Option<T>, BadValue> {
        let Some(text) = self.text(setting).or(setting.default.map(Into::into)) else {
            return Ok(None);
        };
        parse(&text).map(Some).map_err(|advice| BadValue {
            setting,
            text: Some(text),
            advice,
        })
    }

    pub(super) fn required<T>(
        &self,
        setting: &'static Setting,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Result<T, BadValue> {
        self.optional(setting, parse)?
            .ok_or_else(|| BadValue::missing(setting))
    }
}

impl BadValue {
    pub(super) fn missing(setting: &'static Setting) -> Self {
        Self {
            setting,
            text: None,
            advice: setting.help.into(),
        }
    }

    /// The error message. `variable` is the one of the setting's two that the user set.
    pub(super) fn message(&self, variable: &str) -> String {
        let Self {
            setting,
            text,
            advice,
        } = self;
        let fault = match text {
            None => "is not set.".into(),
            // A URL is no secret, but its user or query may be.
            Some(text) if setting.secret || text.contains(['@', '?', '#']) => {
                "cannot be this value:".into()
            }
            Some(text) => format!("cannot be {text:?}:"),
        };
        format!("{variable} (--{}) {fault} {advice}", setting.flag)
    }
}

impl From<BadValue> for Error {
    fn from(bad: BadValue) -> Self {
        Self::invalid_request(bad.message(bad.setting.variable))
    }
}

/// The setting whose plain variable is `variable`.
pub(super) fn find(variable: &str) -> Option<&'static Setting> {
    OPTIONS.iter().find(|setting| setting.variable == variable)
}

macro_rules! options {
    ($($variable:ident $flag:literal $value_name:literal, $default:expr, $secret:literal, $help:literal;)*) => {
        $(pub(crate) const $variable: &Setting = &Setting {
            variable: stringify!($variable),
            flag: $flag,
            value_name: $value_name,
            help: $help,
            default: $default,
            secret: $secret,
        };)*

        /// Every setting, in the order that help should list them.
        pub const OPTIONS: &[Setting] = &[$(*$variable),*];
    };
}

// Variable, flag, value name, default, secret, help.
options! {
    UPSTREAM_URL "upstream" "URL", None, false,
        "The model server, such as localhost:8080 or https://example.com/v1; without one, toolgate looks on this machine";
    UPSTREAM_API_KEY "upstream-api-key" "KEY", None, true,
        "The key sent to the model server";
    UPSTREAM_DIALECT "dialect" "DIALECT", Some("openai"), false,
        "The model server's protocol: openai, qwen, anthropic or ollama";
    UPSTREAM_HEADERS "upstream-headers" "FIELDS", None, true,
        "Extra headers for the model server, as name: value, name: value";
    UPSTREAM_QUIRKS "upstream-quirks" "NAMES", None, false,
        "Quirks to apply from the start, separated by commas; -name turns one off";
    TOOLGATE_CONFIG "config" "FILE", None, false,
        "A TOML file of upstreams, routes, named keys and agents, in place of --upstream or beside it";
    LISTEN_ADDRESS "listen" "ADDR", Some("127.0.0.1:3000"), false,
        "The address to serve on; an address other than loopback requires API_KEY";
    API_KEY "api-key" "KEYS", None, true,
        "The keys that clients may use, separated by commas; the first is the admin key";
    ALLOW_ORIGIN "allow-origin" "ORIGINS", None, false,
        "The origins whose web pages may use the model routes, separated by commas; * is any, and needs API_KEY";
    MODEL_MAP "model-map" "MAP", None, false,
        "Model names to replace, as alias=target,...,*=target";
    CONTEXT_WINDOW "context-window" "TOKENS", None, false,
        "The model's context window, in place of what the model server says. Ollama is asked to load the model with it";
    MAX_OUTPUT_TOKENS "max-output-tokens" "TOKENS", None, false,
        "The most tokens to ask for in a reply; a client's higher limit is lowered to this";
    TOOL_MODE "tools" "MODE", None, false,
        "Send the tools in the tools field or in the prompt: native or prompt (default: native if the server supports it)";
    TEXT_CALLS "text-calls" "BOOL", None, false,
        "Whether calls written as text are recovered (default: true, except with native tools on anthropic)";
    FAMILIES_FILE "families" "FILE", None, false,
        "A JSON file of more model families, whose calls are read beside the built-in ones";
    MODEL_FAMILY "family" "NAME", None, false,
        "The model's family, such as hermes, so that other families' markup stays text (default: all families)";
    STARTS_IN_REASONING "starts-in-reasoning" "BOOL", None, false,
        "Whether replies start inside reasoning that the chat template opens (default: detected from the template)";
    TOOL_SCOPE "tool-scope" "SCOPE", None, false,
        "Which server tools reach an anthropic upstream: direct or all (default: all for Anthropic clients)";
    PARALLEL_TOOL_CALLS "parallel-tool-calls" "BOOL", Some("true"), false,
        "Whether a reply may contain more than one call";
    AGENT_TURN_MAX_TOOL_CALLS "agent-turn-max-tool-calls" "N", Some(concat!(default_limit!(calls))), false,
        "The most calls in one reply of the model, clamped to 4..256";
    AGENT_TURN_MAX_ATTEMPTS "agent-turn-max-attempts" "N", Some("3"), false,
        "How many times the model may be asked for one client request, retries included";
    HAND_OVER "hand-over" "BOOL", None, false,
        "What a client gets if a call is still invalid after the retries: with true, the call, even one written as text; with false, a 422 (default: what the model wrote)";
    AGENT_TURN_ALLOW_PROSE_WITH_TOOLS "agent-turn-allow-prose-with-tools" "BOOL", Some("false"), false,
        "Whether prose may accompany text calls on /v1/chat/completions with --tools prompt";
    AGENT_PROGRESS "agent-progress" "BOOL", Some("true"), false,
        "Whether the terminal interfaces of Claude Code and Codex are shown how far a slow call has come";
    RUN_NARRATION "run-narration" "BOOL", Some("true"), false,
        "Whether a reply with calls includes its run's id and a line of narration";
    RUN_DETAILS "run-details" "BOOL", Some("true"), false,
        "Whether runs keep what the model wrote and the hints it got, and recordings of the last failed turns";
    DATA_SAVE_MODE "data-save-mode" "MODE", None, false,
        "Where to save the model map and what the gateway learns: none, file or redis (default: file)";
    DATA_DIR "data-dir" "DIR", None, false,
        "The folder for toolgate's files (default: toolgate in your data folder)";
    REDIS_URL "redis-url" "URL", None, true,
        "The Redis server that replicas share, such as redis://127.0.0.1:6379";
    RECORD_DIR "record" "DIR", None, false,
        "Save each turn's request and raw upstream bytes in this folder, without keys";
    LOG_LEVEL "log-level" "LEVEL", Some("info"), false,
        "How much to log: error, warn, info or debug";
    TOOLGATE_LOG_FORMAT "log-format" "FORMAT", Some("text"), false,
        "How a log line is written: text or json";
    MAX_BODY_BYTES "max-body-bytes" "SIZE", Some("32MiB"), false,
        "The largest request body";
    MAX_FRAME_BYTES "max-frame-bytes" "SIZE", Some(concat!(default_limit!(held_mib), "MiB")), false,
        "The largest stream event from the model server, and the largest buffered call";
    MAX_JSON_DEPTH "max-json-depth" "N", Some(concat!(default_limit!(depth))), false,
        "The deepest nesting of JSON";
    MAX_CONCURRENT_TURNS "max-concurrent-turns" "N", Some("1024"), false,
        "The most turns at once";
    MAX_HELD_BYTES "max-held-bytes" "SIZE", Some("1GiB"), false,
        "The most that all turns together may hold in memory";
    UPSTREAM_IDLE_TIMEOUT "upstream-idle-timeout" "TIME", Some("10m"), false,
        "The longest that the model server may stay silent";
    ROUND_TIMEOUT "round-timeout" "TIME", Some("60m"), false,
        "The longest that one request to the model may take";
    CLIENT_TIMEOUT "client-timeout" "TIME", Some("30s"), false,
        "The longest that a client may stall while it sends a request";
    CLIENT_READ_TIMEOUT "client-read-timeout" "TIME", Some("2m"), false,
        "The longest that a client may leave its reply unread";
    KEEP_ALIVE_INTERVAL "keep-alive-interval" "TIME", Some("5s"), false,
        "How long a stream may be quiet before a keep-alive event is sent";
    SHUTDOWN_TIMEOUT "shutdown-timeout" "TIME", Some("2m"), false,
        "How long turns in flight may go on after a signal to stop";
}
