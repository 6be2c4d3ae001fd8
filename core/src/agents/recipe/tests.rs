use serde_json::{Value, json};

use super::known::{self, BUILT_IN};
use super::*;
use crate::config::read_agents;

const ROOT: &str = "http://127.0.0.1:3000";

fn agent(name: &str) -> Agent {
    known::find(&[], name).unwrap()
}

fn recipe<'a>(agent: &'a Agent, id: &str, context_window: Option<u64>) -> Recipe<'a> {
    let model = Model {
        context_window,
        ..Model::named(id)
    };
    Recipe::new(agent, ROOT, &model)
}

fn variable<'a>(launch: &'a Launch, name: &str) -> Option<&'a str> {
    let (_, value) = launch.env.iter().find(|(key, _)| key == name)?;
    Some(value)
}

fn words(line: &str) -> Vec<String> {
    line.split(' ').map(Into::into).collect()
}

#[test]
fn the_built_in_recipes_are_read() {
    read_agents(include_str!("built_in.toml")).unwrap();
    let names: Vec<&str> = BUILT_IN.iter().map(|agent| &*agent.name).collect();
    assert_eq!(
        names,
        words("claude codex opencode qwen cline copilot pi crush aider")
    );
}

#[test]
fn every_agent_learns_the_address_the_model_and_the_window() {
    for agent in BUILT_IN.iter().chain([&Agent::any_program("mine")]) {
        let snippet = recipe(agent, "coder", Some(65_536)).snippet(false);
        // Copilot CLI takes the window as two parts.
        let window = if agent.name == "copilot" {
            "49152"
        } else {
            "65536"
        };
        for fact in [ROOT, "coder", window] {
            assert!(snippet.contains(fact), "{fact} is not in {snippet}");
        }
    }
}

#[test]
fn the_key_reaches_every_agent_and_is_never_in_an_argument() {
    for agent in BUILT_IN.iter() {
        let launch = recipe(agent, "coder", Some(65_536)).launch(Some("secret"), "/files");
        let mut given = launch.env.iter().chain(&launch.files);
        assert!(given.any(|(_, text)| text.contains("secret")), "{agent:?}");
        assert!(!format!("{launch:?}").contains("secret"), "{agent:?}");
    }
}

#[test]
fn settings_stay_json_whatever_is_known_and_whatever_the_models_name() {
    let id = "it's $(odd) \\ \"{file:a}\"\n";
    let lean = BUILT_IN.iter().filter_map(Agent::made_lean);
    for agent in BUILT_IN.iter().cloned().chain(lean) {
        for window in [None, Some(65_536)] {
            let launch = recipe(&agent, id, window).launch(None, r"C:\files");
            for (name, text) in launch.env.iter().chain(&launch.files) {
                if name.ends_with(".json") || name == "OPENCODE_CONFIG_CONTENT" {
                    let read = serde_json::from_str::<Value>(text);
                    assert!(read.is_ok(), "{}: {text}", agent.name);
                }
            }
        }
    }
}

#[test]
fn the_answer_gets_at_most_a_quarter_of_the_window() {
    for (window, expected) in [
        (Some(32_768), Some("8192")),
        (Some(1_000_000), Some("32000")),
        (None, None),
    ] {
        let launch = recipe(&agent("claude"), "coder", window).launch(None, "/files");
        assert_eq!(variable(&launch, "CLAUDE_CODE_MAX_OUTPUT_TOKENS"), expected);
    }
}

#[test]
fn claude_gets_its_variables_as_settings_too() {
    let launch = recipe(&agent("Claude"), "coder", None).launch(None, "/files");
    let settings: Value = serde_json::from_str(&launch.files[0].1).unwrap();
    assert_eq!(settings["env"]["ANTHROPIC_BASE_URL"], ROOT);
    assert_eq!(settings["env"]["ANTHROPIC_API_KEY"], "");
    assert_eq!(
        launch.args,
        words("--permission-mode default --settings /files/settings.json")
    );
}

#[test]
fn the_users_own_flags_win() {
    let own = words("--permission-mode=plan --settings mine.json --tools Read");
    let launch = recipe(&agent("claude").made_lean().unwrap(), "coder", None)
        .with_args(own.clone())
        .launch(None, "/files");
    assert_eq!(launch.args, own);
}

#[test]
fn a_models_name_stays_text() {
    let id = "it's $(odd) \"{file:a}\"";
    assert!(
        recipe(&agent("qwen"), id, None)
            .snippet(true)
            .contains(r#"MODEL='it'\''s $(odd) "{file:a}"'"#)
    );
    let codex = recipe(&agent("codex"), id, None).launch(None, "");
    let value = codex.args[1].strip_prefix("model=").unwrap();
    assert_eq!(serde_json::from_str::<String>(value).unwrap(), id);
    let opencode = recipe(&agent("opencode"), id, None).launch(None, "");
    let config = variable(&opencode, "OPENCODE_CONFIG_CONTENT").unwrap();
    assert!(!config.contains("{file:"));
    let config: Value = serde_json::from_str(config).unwrap();
    assert_eq!(config["provider"]["toolgate"]["models"], json!({id: {}}));
}

#[test]
fn a_users_recipe_is_filled_by_the_same_rules() {
    let file = "[agents.Claude]\r\n\
        command = 'my claude'\r\n\
        args = ['run', '--window', '{window}', '--model={model}', '--port', 80]\r\n\
        env = { BASE = '{url}/v1', KEPT = '${home} {{name}}', LIMIT = '{window}', NONE = '' }\r\n\
        files.'a.yml' = '''\r\nkey: \"{key}\"\r\nwindow: {window}\r\n'''\r\n";
    let own = read_agents(file).unwrap();
    assert_eq!(known::all(&own).count(), BUILT_IN.len());
    let agent = known::find(&own, "claude").unwrap();
    let recipe = recipe(&agent, "coder", None);
    assert_eq!(
        recipe.launch(Some("a\"b"), "/files").files,
        [("a.yml".into(), "key: \"a\\\"b\"\n".into())]
    );
    let expected = r#"files=$(mktemp -d)
printf %s 'key: "'"${TOOLGATE_API_KEY:?set it to your key}"'"
' > "$files"/a.yml
BASE=http://127.0.0.1:3000/v1 \
KEPT='${home} {{name}}' \
NONE='' \
'my claude' \
  run \
  '--model=coder' \
  --port 80
"#;
    assert_eq!(recipe.snippet(true), expected);
}

#[test]
fn a_mistake_in_a_recipe_is_named() {
    for (line, expected) in [
        (
            "env.A = '{modle}'",
            "agents.a.env.A: there is no placeholder {modle}",
        ),
        ("args = ['--key', '{key}']", "agents.a.args[2]: other users"),
        ("env.'A B' = 'x'", "a variable's name"),
        ("files.'../a' = 'x'", "use a name of up to"),
        ("files.'..' = 'x'", "use a file's name"),
        ("min_window = -1", "a number of tokens"),
        ("lean.nothing = 1", "there is no such key"),
        ("[agents.A]", "the name is there twice"),
    ] {
        let error = read_agents(&format!("[agents.a]\n{line}")).unwrap_err();
        assert!(error.message.starts_with("line 2, "), "{error}");
        assert!(error.message.contains(expected), "{error}");
    }
}

#[test]
fn an_unknown_name_points_to_the_way_for_any_program() {
    let error = known::find(&[], "goose").unwrap_err();
    assert!(
        error.message.contains("toolgate launch -- goose"),
        "{error}"
    );
    assert!(error.message.contains("claude, codex"), "{error}");
}

#[test]
fn a_session_is_resumed_by_its_id_or_else_as_the_latest() {
    let typed = CommandLine {
        agent: Some("claude".into()),
        options: vec![("--lean".into(), None)],
        args: words("-p hello"),
    };
    let claude = agent("claude");
    let resumed = |id| recipe(&claude, "coder", None).resumed(&typed, id).unwrap();
    let start = "toolgate launch claude --lean --model coder --";
    assert_eq!(
        resumed(Some("a;b")).to_string(),
        format!("{start} --resume 'a;b'")
    );
    assert_eq!(resumed(None).to_string(), format!("{start} --continue"));
    let other = Agent::any_program("mine");
    assert!(
        recipe(&other, "coder", None)
            .resumed(&typed, None)
            .is_none()
    );
}
