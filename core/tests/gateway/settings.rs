//! Reading settings.

use std::time::Duration;

use toolgate_core::gateway::{SaveMode, Settings};
use toolgate_core::{Error, ToolMode};

fn read(pairs: &[(&str, &str)]) -> Result<Settings, Error> {
    Settings::from_pairs(&[&[("UPSTREAM_URL", "http://upstream.test")], pairs].concat())
}

#[test]
fn a_bad_value_names_its_variable_and_its_flag() {
    let table = [
        ("UPSTREAM_URL", "localhost:8080"),
        ("UPSTREAM_URL", "http://upstream.test:99999"),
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
        let flag = Settings::OPTIONS.iter().find(|option| option.variable == variable).unwrap().flag;
        let error = read(&[(variable, value)]).unwrap_err();
        assert!(error.message.starts_with(&format!("{variable} (--{flag})")), "{error}");
    }
    assert!(read(&[("DATA_SAVE_MODE", "redis")]).unwrap_err().message.contains("REDIS_URL"));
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
    assert_eq!((settings.tool_mode, settings.save_mode), (ToolMode::Prompt, SaveMode::None));
    assert_eq!(settings.client_timeout, Duration::from_secs(120));
    assert_eq!(settings.listen.to_string(), "127.0.0.1:8080");
}

#[test]
fn a_pasted_endpoint_is_cut_back_to_the_base_url() {
    let table = [
        ("openai", "HTTP://host.test:8080/", "http://host.test:8080/v1"),
        ("openai", "https://host.test/api/v1/chat/completions", "https://host.test/api/v1"),
        ("anthropic", "https://host.test/v1/messages", "https://host.test"),
        ("qwen", "http://[::1]/", "http://[::1]"),
    ];
    for (dialect, given, expected) in table {
        assert_eq!(
            read(&[("UPSTREAM_DIALECT", dialect), ("UPSTREAM_URL", given)]).unwrap().upstream_url,
            expected
        );
    }
}

#[test]
fn the_manual_lists_every_setting_with_its_flag_and_default() {
    let manual =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/settings.md")).unwrap();
    for option in Settings::OPTIONS {
        let default = option.default.map(|value| format!(" `{value}` |")).unwrap_or_default();
        let row = format!("| `{}` | `--{}` |{default}", option.variable, option.flag);
        assert!(manual.contains(&row), "{row}");
    }
}
