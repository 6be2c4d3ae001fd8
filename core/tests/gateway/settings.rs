//! Reading settings.

use std::time::Duration;

use toolgate_core::gateway::{Gateway, SaveMode, Settings};
use toolgate_core::{Error, ParserOptions, ToolMode, cli};

use crate::support::Host;

fn read(pairs: &[(&str, &str)]) -> Result<Settings, Error> {
    Settings::from_pairs(&[&[("UPSTREAM_URL", "http://upstream.test")], pairs].concat())
}

#[test]
fn a_bad_value_names_its_variable_and_its_flag() {
    let table = [
        ("UPSTREAM_URL", "upstream.test/v1"),
        ("UPSTREAM_URL", "localhost:99999"),
        ("UPSTREAM_URL", "http://upstream.test:99999"),
        ("UPSTREAM_URL", "http://[::1"),
        ("UPSTREAM_URL", "http://a:b:80"),
        ("UPSTREAM_URL", "http://:80"),
        ("UPSTREAM_URL", "ftp://upstream.test"),
        ("UPSTREAM_URL", " "),
        ("UPSTREAM_DIALECT", "gemini"),
        ("LISTEN_ADDRESS", "0.0.0.0:3000"),
        ("LISTEN_ADDRESS", "nowhere"),
        ("API_KEY", ","),
        ("MODEL_MAP", "opus"),
        ("MODEL_MAP", "a=b,A=c"),
        ("TEXT_CALLS", "maybe"),
        ("AGENT_TURN_MAX_ATTEMPTS", "0"),
        ("AGENT_TURN_MAX_TOOL_CALLS", "many"),
        ("MAX_BODY_BYTES", "99999999999999GiB"),
        ("ROUND_TIMEOUT", "-1"),
        ("REDIS_URL", "localhost"),
    ];
    for (variable, value) in table {
        let flag = cli::OPTIONS
            .iter()
            .find(|option| option.variable == variable)
            .unwrap()
            .flag;
        let error = read(&[(variable, value)]).unwrap_err();
        assert!(
            error.message.starts_with(&format!("{variable} (--{flag})")),
            "{error}"
        );
    }
    assert!(
        read(&[("DATA_SAVE_MODE", "redis")])
            .unwrap_err()
            .message
            .contains("REDIS_URL")
    );
}

#[test]
fn a_bad_secret_is_not_repeated() {
    for pair in [
        ("API_KEY", "hunter2\u{7}"),
        ("REDIS_URL", "http://:hunter2@host"),
        ("UPSTREAM_URL", "http://u:hunter2@h"),
    ] {
        assert!(!read(&[pair]).unwrap_err().message.contains("hunter2"));
    }
}

#[test]
fn values_are_read_as_people_write_them() {
    let pairs = [
        ("UPSTREAM_DIALECT", " Qwen\r"),
        ("CLIENT_TIMEOUT", "2 min"),
        ("LISTEN_ADDRESS", "8080"),
        ("DATA_DIR", ""),
    ];
    let settings = read(&pairs).unwrap();
    assert_eq!(
        (settings.tool_mode(), settings.save_mode),
        (ToolMode::Prompt, SaveMode::None)
    );
    assert_eq!(settings.client_timeout, Duration::from_secs(120));
    assert_eq!(settings.listen.to_string(), "127.0.0.1:8080");
}

#[test]
fn a_pasted_endpoint_is_shortened_to_the_base_url() {
    let table = [
        (
            "openai",
            "HTTP://host.test:8080/",
            "http://host.test:8080/v1",
        ),
        (
            "openai",
            "https://host.test/api/v1/chat/completions",
            "https://host.test/api/v1",
        ),
        (
            "anthropic",
            "https://host.test/v1/messages",
            "https://host.test",
        ),
        (
            "openai",
            "http://my_host:80/a%20b//",
            "http://my_host:80/a%20b",
        ),
        ("qwen", "http://[::1]/", "http://[::1]"),
        ("openai", "localhost:8080", "http://localhost:8080/v1"),
        ("openai", "[::1]:8080/v1/", "http://[::1]:8080/v1"),
        ("openai", "box:443/api/v1", "https://box:443/api/v1"),
        ("anthropic", "10.0.0.2:8080", "http://10.0.0.2:8080"),
    ];
    for (dialect, given, expected) in table {
        assert_eq!(
            read(&[("UPSTREAM_DIALECT", dialect), ("UPSTREAM_URL", given)])
                .unwrap()
                .upstream_url(),
            expected
        );
    }
}

#[test]
fn the_manual_lists_every_setting_with_its_flag_and_default() {
    let manual =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/settings.md"))
            .unwrap();
    for option in cli::OPTIONS {
        let default = option
            .default
            .map(|value| format!(" `{value}` |"))
            .unwrap_or_default();
        let row = format!("| `{}` | `--{}` |{default}", option.variable, option.flag);
        assert!(manual.contains(&row), "{row}");
    }
}

#[test]
fn an_address_made_public_by_a_write_still_needs_a_key() {
    for (keys, allowed) in [("", false), ("secret", true)] {
        let mut settings = read(&[("API_KEY", keys)]).unwrap();
        settings.listen = "0.0.0.0:0".parse().unwrap();
        assert_eq!(settings.check_listen().is_ok(), allowed);
    }
}

#[test]
fn the_limits_default_to_the_parsers_own() {
    let parser = ParserOptions::default();
    let table = [
        ("AGENT_TURN_MAX_TOOL_CALLS", parser.max_calls.to_string()),
        (
            "MAX_FRAME_BYTES",
            format!("{}MiB", parser.max_held_bytes >> 20),
        ),
        ("MAX_JSON_DEPTH", parser.max_depth.to_string()),
    ];
    for (variable, default) in table {
        let option = cli::OPTIONS
            .iter()
            .find(|option| option.variable == variable)
            .unwrap();
        assert_eq!(option.default, Some(default.as_str()));
    }
}

fn from_environment(flags: &[(&str, &str)], variables: &[(&str, &str)]) -> Result<Gateway, String> {
    let find = |pairs: &[(&str, &str)], name: &str| {
        pairs
            .iter()
            .find(|it| it.0 == name)
            .map(|it| it.1.to_owned())
    };
    let variables = [variables, &[("UPSTREAM_URL", "http://plain.test/v1")]].concat();
    let settings = cli::read_environment(|name| find(flags, name), |name| find(&variables, name));
    settings
        .map(|settings| Gateway::new(settings, 1, Default::default()))
        .map_err(|error| error.message)
}

#[test]
fn a_flag_wins_over_the_own_variable_and_that_over_the_plain_one() {
    let url = |flags, variables| {
        from_environment(flags, variables)
            .unwrap()
            .settings()
            .upstream_url()
            .to_owned()
    };
    let own = [("TOOLGATE_UPSTREAM_URL", "http://own.test/v1")];
    assert_eq!(
        url(&[], &[("TOOLGATE_UPSTREAM_URL", " ")]),
        "http://plain.test/v1"
    );
    assert_eq!(url(&[], &own), "http://own.test/v1");
    assert_eq!(
        url(&[("UPSTREAM_URL", "http://flag.test/v1")], &own),
        "http://flag.test/v1"
    );
    let hidden = from_environment(
        &[],
        &[
            ("MAX_BODY_BYTES", "lots"),
            ("TOOLGATE_MAX_BODY_BYTES", "1MB"),
        ],
    );
    assert_eq!(hidden.unwrap().warnings(), [""; 0]);
}

#[test]
fn a_clients_key_in_the_environment_does_not_replace_the_list_that_has_it() {
    for (own, admin) in [("second-key", "first-key"), ("third-key", "third-key")] {
        let gateway = from_environment(
            &[],
            &[
                ("API_KEY", "first-key, second-key"),
                ("TOOLGATE_API_KEY", own),
            ],
        );
        assert_eq!(cli::admin_key(gateway.unwrap().settings()), Some(admin));
    }
}

#[test]
fn a_bad_value_is_a_warning_only_in_a_generic_variable_that_is_not_needed() {
    let foreign = [("LOG_LEVEL", "trace"), ("REDIS_URL", "localhost:6379")];
    let warnings = from_environment(&[], &foreign)
        .unwrap()
        .warnings()
        .join("\n");
    assert!(
        warnings.contains("TOOLGATE_LOG_LEVEL") && warnings.contains("TOOLGATE_REDIS_URL"),
        "{warnings}"
    );
    assert!(!warnings.contains("localhost"));
    for (flags, variables, start) in [
        (
            &[("LOG_LEVEL", "trace")][..],
            &[][..],
            "LOG_LEVEL (--log-level) cannot be",
        ),
        (
            &[],
            &[("TOOLGATE_LOG_LEVEL", "trace")],
            "TOOLGATE_LOG_LEVEL (--log-level) cannot be",
        ),
        (
            &[("DATA_SAVE_MODE", "redis")],
            &foreign,
            "REDIS_URL (--redis-url) cannot be",
        ),
        (&[], &[("API_KEY", "ключ")], "API_KEY (--api-key) cannot be"),
    ] {
        let error = from_environment(flags, variables).unwrap_err();
        assert!(error.starts_with(start), "{error}");
    }
}

#[test]
fn debug_lines_follow_a_turn_and_show_none_of_its_text() {
    let mut host = Host::new(&[("LOG_LEVEL", "debug")]);
    host.upstream
        .script(serde_json::json!([[{ "text": "Private words." }]]));
    host.turn(toolgate_core::Api::Chat, true);
    for line in [
        "received",
        "asking upstream POST",
        "upstream answered status=200 run=",
        "answering status=200 run=",
    ] {
        assert!(host.logged(line) > 0, "{line} in {:?}", host.log);
    }
    assert_eq!(host.logged("Private"), 0);
}
