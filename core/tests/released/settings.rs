//! The variables, their flags and their defaults.

use toolgate_core::cli;
use toolgate_core::gateway::Settings;

use self::Given::{Default, Example};

enum Given {
    Default(&'static str),
    /// The setting has no fixed default, and takes this.
    Example(&'static str),
}

const RELEASED: &[(&str, &str, Given)] = &[
    ("UPSTREAM_URL", "upstream", Example("https://127.0.0.1/v1")),
    (
        "UPSTREAM_API_KEY",
        "upstream-api-key",
        Example("upstream-key"),
    ),
    ("UPSTREAM_DIALECT", "dialect", Default("openai")),
    ("LISTEN_ADDRESS", "listen", Default("127.0.0.1:3000")),
    ("API_KEY", "api-key", Example("first-key,second-key")),
    ("MODEL_MAP", "model-map", Example("opus=large,*=small")),
    ("CONTEXT_WINDOW", "context-window", Example("65536")),
    ("MAX_OUTPUT_TOKENS", "max-output-tokens", Example("4096")),
    ("TOOL_MODE", "tools", Example("prompt")),
    ("TEXT_CALLS", "text-calls", Example("off")),
    ("TOOL_SCOPE", "tool-scope", Example("direct")),
    (
        "PARALLEL_TOOL_CALLS",
        "parallel-tool-calls",
        Default("true"),
    ),
    (
        "AGENT_TURN_MAX_TOOL_CALLS",
        "agent-turn-max-tool-calls",
        Default("24"),
    ),
    (
        "AGENT_TURN_MAX_ATTEMPTS",
        "agent-turn-max-attempts",
        Default("3"),
    ),
    (
        "AGENT_TURN_ALLOW_PROSE_WITH_TOOLS",
        "agent-turn-allow-prose-with-tools",
        Default("false"),
    ),
    ("RUN_NARRATION", "run-narration", Default("true")),
    ("DATA_SAVE_MODE", "data-save-mode", Example("redis")),
    ("DATA_DIR", "data-dir", Example("data")),
    ("REDIS_URL", "redis-url", Example("redis://127.0.0.1:6379")),
    ("RECORD_DIR", "record", Example("recordings")),
    ("LOG_LEVEL", "log-level", Default("info")),
    ("MAX_BODY_BYTES", "max-body-bytes", Default("32MiB")),
    ("MAX_FRAME_BYTES", "max-frame-bytes", Default("16MiB")),
    ("MAX_JSON_DEPTH", "max-json-depth", Default("128")),
    (
        "MAX_CONCURRENT_TURNS",
        "max-concurrent-turns",
        Default("1024"),
    ),
    ("MAX_HELD_BYTES", "max-held-bytes", Default("1GiB")),
    (
        "UPSTREAM_IDLE_TIMEOUT",
        "upstream-idle-timeout",
        Default("10m"),
    ),
    ("ROUND_TIMEOUT", "round-timeout", Default("60m")),
    ("CLIENT_TIMEOUT", "client-timeout", Default("30s")),
    ("CLIENT_READ_TIMEOUT", "client-read-timeout", Default("2m")),
    ("KEEP_ALIVE_INTERVAL", "keep-alive-interval", Default("5s")),
    ("SHUTDOWN_TIMEOUT", "shutdown-timeout", Default("2m")),
];

#[test]
fn each_variable_keeps_its_flag_and_its_default() {
    for (variable, flag, given) in RELEASED {
        let setting = cli::OPTIONS
            .iter()
            .find(|setting| setting.variable == *variable)
            .expect(variable);
        let default = if let Default(value) = given {
            Some(*value)
        } else {
            None
        };
        assert_eq!(
            (setting.flag, setting.default),
            (*flag, default),
            "{variable}"
        );
    }
}

#[test]
fn all_of_them_can_be_given_at_once() {
    let pairs = RELEASED
        .iter()
        .map(|(variable, _, Default(value) | Example(value))| (*variable, *value));
    let settings = Settings::from_pairs(&pairs.collect::<Vec<_>>()).unwrap();
    assert_eq!(
        (cli::admin_key(&settings), settings.max_turns),
        (Some("first-key"), 1024)
    );
}
