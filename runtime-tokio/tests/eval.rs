//! `toolgate eval` as a user runs it. The core's tests cover the scoring.
#![cfg(unix)]

#[allow(
    dead_code,
    unused_imports,
    reason = "these tests need only a part of it"
)]
#[path = "suite/support/mod.rs"]
mod support;

use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use support::{ModelRequest, ModelServer};
use tempfile::TempDir;

const BINARY: &str = env!("CARGO_BIN_EXE_toolgate");

fn eval(home: &TempDir, server: &ModelServer, arguments: &str) -> Child {
    Command::new(BINARY)
        .args(["eval", "--set", "tuning", "--upstream", &server.url()])
        .args(arguments.split(' '))
        .env_clear()
        .env("HOME", home.path())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap()
}

/// The exit status, the standard output and the standard error.
fn output(process: Child) -> (Option<i32>, String, String) {
    let output = process.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (
        output.status.code(),
        text(output.stdout),
        text(output.stderr),
    )
}

/// Answers as a model that does the first task with a call in its text, where a server leaves it.
fn answer(mut request: ModelRequest) {
    let call = r#"<tool_call>{"name": "write_file", "arguments": {"path": "b.txt", "content": "blue heron"}}</tool_call>"#;
    let text = if request.body.contains("Written.") {
        "Done."
    } else {
        call
    };
    let body = if request.body.contains(r#""stream":true"#) {
        ModelRequest::text_frame(text) + &ModelRequest::last_frames()
    } else {
        json!({"choices": [{"message": {"content": text}}]}).to_string()
    };
    request.wire.send(&ModelRequest::whole("200 OK", &body));
}

#[test]
fn each_model_is_scored_in_both_ways() {
    let (home, server) = (TempDir::new().unwrap(), ModelServer::start());
    let process = eval(
        &home,
        &server,
        "-m small -m large --tasks 1 --jobs 4 --json",
    );
    // All four attempts have asked before any is answered.
    for request in [(); 4].map(|()| server.request()) {
        answer(request);
    }
    answer(server.request());
    answer(server.request());
    let (status, json, progress) = output(process);
    assert_eq!(status, Some(0), "{progress}");
    assert!(
        progress.contains("large, gateway, copy_text: clean"),
        "{progress}"
    );
    let report: Value = serde_json::from_str(&json).unwrap();
    for (position, name) in ["small", "large"].into_iter().enumerate() {
        let model = &report["models"][position];
        assert_eq!(model["model"], name);
        assert_eq!(model["ways"][0]["tasks"][0]["cause"], "call_as_text");
        assert_eq!(
            model["gateway_against_direct"],
            json!({"won": 1, "lost": 0})
        );
    }
}

#[test]
fn ctrl_c_prints_the_scores_so_far() {
    let (home, server) = (TempDir::new().unwrap(), ModelServer::start());
    let process = eval(&home, &server, "--model small --only gateway");
    answer(server.request());
    answer(server.request());
    let _unanswered = server.request();
    let kill = format!("kill -INT {}", process.id());
    assert!(
        Command::new("sh")
            .args(["-c", &kill])
            .status()
            .unwrap()
            .success()
    );
    let (status, table, _) = output(process);
    assert_eq!(status, Some(130));
    assert!(table.contains("small  gateway       1/1    1/1"), "{table}");
    assert!(table.contains("after 1 of 8 attempts"), "{table}");
}

#[test]
fn a_servers_error_fails_the_command_and_cannot_steer_the_terminal() {
    let (home, server) = (TempDir::new().unwrap(), ModelServer::start());
    let process = eval(&home, &server, "--model small");
    let body = json!({"error": {"message": "wrong key \u{1b}[2J"}}).to_string();
    let refusal = ModelRequest::whole("401 Unauthorized", &body);
    server.request().wire.send(&refusal);
    let (status, table, progress) = output(process);
    assert_eq!((status, table.trim()), (Some(1), "No task was scored."));
    assert!(
        progress.contains("wrong key") && !progress.contains('\u{1b}'),
        "{progress}"
    );
}
