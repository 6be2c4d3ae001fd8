//! What `launch` gives an agent, and what it keeps from it. The agent is a shell script.
#![cfg(unix)]

#[allow(
    dead_code,
    unused_imports,
    reason = "these tests need only a part of it"
)]
#[path = "suite/support/mod.rs"]
mod support;

use std::fs;
use std::io::{BufRead, BufReader};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use serde_json::json;
use support::{ModelServer, Wire};
use tempfile::TempDir;

const BINARY: &str = env!("CARGO_BIN_EXE_toolgate");

/// A home folder, which is also the project's, with a `claude` that runs `script`.
fn home_with_agent(script: &str) -> TempDir {
    let home = TempDir::new().unwrap();
    fs::create_dir(home.path().join(".claude")).unwrap();
    // The script is written by another process. A file that this one has open for writing cannot
    // be run, and a test that forks at that moment would keep it open.
    let written = Command::new("sh")
        .args(["-c", r#"printf '#!/bin/sh\n%s\n' "$0" > claude"#, script])
        .current_dir(&home)
        .status();
    assert!(written.unwrap().success());
    let runnable = fs::Permissions::from_mode(0o755);
    fs::set_permissions(home.path().join("claude"), runnable).unwrap();
    home
}

fn launch(home: &TempDir, upstream: &str, arguments: &[&str]) -> Command {
    let mut command = Command::new(BINARY);
    command
        .args(["launch", "claude"])
        .args(arguments)
        .current_dir(home)
        .env_clear()
        .env("PATH", format!("{}:/usr/bin:/bin", home.path().display()))
        .env("HOME", home.path())
        .env("DATA_DIR", home.path())
        .env("UPSTREAM_URL", upstream);
    command
}

fn output(mut command: Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn the_gateway_serves_only_its_agent_and_on_the_model_that_was_typed() {
    let home = home_with_agent("echo $ANTHROPIC_BASE_URL $ANTHROPIC_AUTH_TOKEN; read -r _; true");
    let saved = json!({"version": 1, "modelMap": "small=large,*=large"});
    fs::write(home.path().join("settings.json"), saved.to_string()).unwrap();
    let model = ModelServer::start();
    let mut agent = launch(&home, &model.url(), &["--model", "small"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(agent.stdout.take().unwrap()).lines();
    let line = lines.next().unwrap().unwrap();
    let (url, key) = line.split_once(' ').unwrap();
    let address = url.trim_start_matches("http://");
    let ask = |route: &str, key: &str| {
        let body = r#"{"model": "small", "messages": [{"role": "user", "content": "Hi."}]}"#;
        let fields = format!(
            "host: {address}\r\nx-api-key: {key}\r\ncontent-length: {}",
            body.len()
        );
        let mut client = Wire::new(TcpStream::connect(address).unwrap());
        client.send(&format!("POST {route} HTTP/1.1\r\n{fields}\r\n\r\n{body}"));
        client
    };

    assert!(
        ask("/v1/messages", "toolgate")
            .head()
            .starts_with("http/1.1 401")
    );
    assert!(
        ask("/api/setModelMap", key)
            .head()
            .starts_with("http/1.1 403")
    );
    let mut client = ask("/v1/messages", key);
    let mut round = model.stream();
    assert!(round.body.contains(r#""model":"small""#), "{}", round.body);
    round.say("Hello.");
    round.finish();
    assert!(client.message().1.contains("Hello."));
    drop(agent.stdin.take());
    agent.wait().unwrap();
}

#[test]
fn the_upstreams_query_stays_out_of_the_agents_environment() {
    let home = home_with_agent("env");
    let model = ModelServer::start();
    let url = format!("{}?key=query-secret", model.url());
    let mut command = launch(&home, &url, &[]);
    command.env("TOOLGATE_UPSTREAM_URL", &url);
    let environment = output(command);
    assert!(environment.contains(&model.url()), "{environment}");
    assert!(!environment.contains("query-secret"), "{environment}");
}

#[test]
fn a_permission_mode_in_the_users_settings_is_not_replaced() {
    let home = home_with_agent(r#"echo "$@""#);
    let model = ModelServer::start();
    let sets_mode = |arguments: &[&str]| {
        output(launch(&home, &model.url(), arguments)).contains("--permission-mode")
    };
    let plan = json!({"permissions": {"defaultMode": "plan"}}).to_string();
    assert!(sets_mode(&[]));
    assert!(!sets_mode(&["--", "--settings", &plan]));
    for name in ["settings.json", "settings.local.json"] {
        let file = home.path().join(".claude").join(name);
        fs::write(&file, r#"{"permissions": {"allow": []}}"#).unwrap();
        assert!(sets_mode(&[]));
        fs::write(&file, format!("\u{feff}{plan}")).unwrap();
        assert!(!sets_mode(&[]) && !sets_mode(&["--print"]));
        fs::remove_file(file).unwrap();
    }
}

#[test]
fn none_of_the_users_secrets_reaches_the_agent() {
    let home = home_with_agent(r#"env; echo "$@"; cat "$4""#);
    let model = ModelServer::start();
    for prefix in ["", "TOOLGATE_"] {
        let mut command = launch(&home, &model.url(), &[]);
        command
            .env(format!("{prefix}API_KEY"), "admin-secret,other-secret")
            .env(format!("{prefix}REDIS_URL"), "redis://:a-secret@127.0.0.1");
        let seen = output(command);
        assert!(seen.contains(r#""ANTHROPIC_AUTH_TOKEN":"#), "{seen}");
        assert!(!seen.contains("-secret"), "{seen}");
    }
}

#[test]
fn the_last_sessions_logs_are_kept_for_the_user_alone() {
    let home = home_with_agent("true");
    let folder = home.path().join("sessions");
    fs::create_dir(&folder).unwrap();
    let old = |number: u32| folder.join(format!("1000000{number}-1.log"));
    for path in (100..120).map(old).chain([folder.join("mine.log")]) {
        fs::write(path, "").unwrap();
    }
    let running = fs::File::create(old(100).with_extension("link")).unwrap();
    running.lock_shared().unwrap();
    output(launch(&home, &ModelServer::start().url(), &[]));

    let entries = fs::read_dir(&folder).unwrap();
    let mut kept = Vec::from_iter(entries.map(|entry| entry.unwrap().path()));
    kept.sort();
    assert_eq!(kept.pop().unwrap(), folder.join("mine.log"));
    let new = kept.pop().unwrap();
    let still_running = [old(100).with_extension("link"), old(100)];
    assert_eq!(
        kept,
        Vec::from_iter(still_running.into_iter().chain((111..120).map(old)))
    );
    assert!(fs::read_to_string(&new).unwrap().contains("listening"));
    let mode = |path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!([mode(&folder), mode(&new)], [0o700, 0o600]);
}

#[test]
fn the_dashboards_link_can_be_had_while_the_agent_runs() {
    let home = home_with_agent(&format!("'{BINARY}' dashboard"));
    let done = launch(&home, &ModelServer::start().url(), &[])
        .output()
        .unwrap();
    let shown = String::from_utf8(done.stdout).unwrap();
    let (link, what) = shown.split_once("  ").unwrap();
    assert!(link.contains("/#token=") && String::from_utf8_lossy(&done.stderr).contains(link));
    assert_eq!(what, "Claude Code on small\n");
    let mut later = Command::new(BINARY);
    later.arg("dashboard").arg("--data-dir").arg(home.path());
    assert!(!later.output().unwrap().status.success());
}
