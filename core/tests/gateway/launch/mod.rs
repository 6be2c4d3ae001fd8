//! The rules behind `toolgate launch`: which server, which model, which window, and what is said at the end.

mod models;
mod search;

use serde_json::json;
use toolgate_core::Api;
use toolgate_core::cli::{self, CommandLine, Recipe};

use crate::support::{ADMIN, Host, MODEL, path, request};

fn typed(agent: &str) -> CommandLine {
    CommandLine {
        agent: Some(agent.into()),
        ..CommandLine::default()
    }
}

#[test]
fn the_summary_counts_the_session_and_names_the_command_that_resumes_it() {
    let mut host = Host::new(&[]);
    let claude = cli::find_agent(None, "claude").unwrap();
    let recipe = Recipe::new(&claude, "http://x", &host.gateway.resolve_model(MODEL));
    let resume = |host: &Host| {
        cli::resume_command(&host.gateway, &recipe, &typed("claude")).map(|it| it.to_string())
    };
    assert_eq!(
        cli::summary(&host.gateway),
        ["the agent sent no request to the model"]
    );
    assert_eq!(resume(&host), None);

    let call = r#"<tool_call>{"name": "Bash", "arguments": {"command": "ls",}}</tool_call>"#;
    let details = json!({ "cached_tokens": 1500 });
    let usage =
        json!({ "prompt_tokens": 2000, "completion_tokens": 30, "prompt_tokens_details": details });
    let used = json!({ "data": { "choices": [], "usage": usage } });
    host.upstream.script(json!([[{ "text": call }, used]]));
    host.turn(Api::Messages, true);
    assert!(resume(&host).unwrap().ends_with(" -- --continue"));
    let fields = [ADMIN, ("x-claude-code-session-id", "abc")];
    host.send(
        path(Api::Messages),
        &fields,
        &request(Api::Messages, true, None),
    );
    assert_eq!(
        cli::summary(&host.gateway),
        [
            "2 turns: 0 retries, 0 cut, 0 failed",
            "2 tool calls: 2 recovered from text, 2 repaired",
            "4,000 tokens in (75% cached), 60 out",
        ]
    );
    assert_eq!(
        resume(&host).unwrap(),
        "toolgate launch claude --model mock-model -- --resume abc"
    );
}

#[test]
fn a_config_file_adds_an_agent() {
    let file = r#"version = 1
        upstreams.box.url = "box.test:8080"
        routes = [{ match = "*", use = "box" }]
        agents.goose.env.OPENAI_HOST = "{url}""#;
    let host = Host::with_config(file, &[]);
    let goose = cli::find_agent(Some(host.gateway.settings()), "Goose").unwrap();
    let recipe = Recipe::new(&goose, "http://x/", &host.gateway.resolve_model(MODEL));
    assert_eq!(recipe.snippet(false), "OPENAI_HOST=http://x \\\ngoose\n");
    assert!(cli::find_agent(None, "goose").is_err());
}
