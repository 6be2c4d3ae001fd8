use serde_json::{Value, json};

use super::*;

const ROOT: &str = "http://127.0.0.1:3000";

fn recipe(agent: Agent, id: &str, context_window: Option<u64>) -> Recipe {
    let model = Model {
        id: id.into(),
        context_window,
        max_output_tokens: None,
        chat: true,
        thinking: false,
        quirks: Default::default(),
        facts: Default::default(),
    };
    Recipe::new(agent, ROOT, &model)
}

fn variable<'a>(launch: &'a Launch, name: &str) -> Option<&'a str> {
    launch
        .env
        .iter()
        .find(|(key, _)| *key == name)
        .map(|(_, value)| value.as_str())
}

#[test]
fn every_agent_learns_the_address_the_model_and_the_window() {
    for &agent in Agent::ALL {
        let snippet = recipe(agent, "coder", Some(65_536)).snippet(false);
        for fact in [ROOT, "coder", "65536"] {
            assert!(snippet.contains(fact), "{fact} is not in {snippet}");
        }
    }
}

#[test]
fn the_key_is_in_the_environment_and_never_in_an_argument() {
    for &agent in Agent::ALL {
        let launch = recipe(agent, "coder", Some(65_536)).launch(Some("secret"), "settings.json");
        assert_eq!(
            launch
                .env
                .iter()
                .filter(|(_, value)| value == "secret")
                .count(),
            1,
            "{agent}"
        );
        assert!(!format!("{launch:?}").contains("secret"), "{agent}");
    }
}

#[test]
fn the_answer_gets_at_most_a_quarter_of_the_window() {
    for (window, expected) in [
        (Some(32_768), Some("8192")),
        (Some(1_000_000), Some("32000")),
        (None, None),
    ] {
        let launch = recipe(Agent::Claude, "coder", window).launch(None, "settings.json");
        assert_eq!(variable(&launch, "CLAUDE_CODE_MAX_OUTPUT_TOKENS"), expected);
    }
}

#[test]
fn claude_gets_its_variables_as_settings_too() {
    let launch = recipe(Agent::Claude, "coder", None).launch(None, "settings.json");
    let settings: Value = serde_json::from_str(&launch.settings.unwrap()).unwrap();
    assert_eq!(settings["env"]["ANTHROPIC_BASE_URL"], ROOT);
    assert_eq!(
        launch.args,
        [
            "--permission-mode",
            "default",
            "--settings",
            "settings.json"
        ]
    );
}

#[test]
fn the_users_own_flags_win() {
    let own = ["--permission-mode=plan", "--settings", "mine.json"]
        .map(String::from)
        .to_vec();
    let launch = recipe(Agent::Claude, "coder", None)
        .with_args(own.clone())
        .launch(None, "settings.json");
    assert_eq!((launch.args, launch.settings), (own, None));
}

#[test]
fn a_models_name_stays_text() {
    let id = "it's $(odd) \"{file:a}\"";
    assert!(
        recipe(Agent::Qwen, id, None)
            .snippet(true)
            .contains(r#"MODEL='it'\''s $(odd) "{file:a}"'"#)
    );
    let codex = recipe(Agent::Codex, id, None).launch(None, "");
    assert_eq!(codex.args[1], r#"model="it's $(odd) \"{file:a}\"""#);
    let opencode = recipe(Agent::OpenCode, id, None).launch(None, "");
    let config = variable(&opencode, "OPENCODE_CONFIG_CONTENT").unwrap();
    assert!(!config.contains("{file:"));
    let config: Value = serde_json::from_str(config).unwrap();
    assert_eq!(config["provider"]["toolgate"]["models"], json!({id: {}}));
}

#[test]
fn an_unknown_or_small_window_gets_a_warning() {
    let warning = |window| recipe(Agent::Codex, "coder", window).warning();
    assert!(warning(None).unwrap().contains("--context-window"));
    assert!(warning(Some(4096)).unwrap().contains("4096"));
    assert_eq!(warning(Some(32_768)), None);
    assert!(
        recipe(Agent::Claude, "coder", Some(32_768))
            .warning()
            .is_some()
    );
}
