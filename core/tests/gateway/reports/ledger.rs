//! Runs and their timelines.

use std::time::Duration;

use serde_json::{Value, json};
use toolgate_core::Api;

use crate::support::{ADMIN, Host, USER, bash, path, request, written};

pub(crate) const RUN: (&str, &str) = ("x-session-id", "run/1 a");
pub(crate) const PROGRESS: &str = "/api/run-progress/run%2F1%20a";

/// One field of each of a run's entries.
pub(crate) fn column(run: &Value, field: &str) -> Value {
    run["entries"]
        .as_array()
        .unwrap()
        .iter()
        .map(|entry| entry[field].clone())
        .collect()
}

#[test]
fn a_run_is_told_live_and_across_turns() {
    let mut host = Host::new(&[]);
    let repaired =
        "[TOOL CALL]{\"name\": \"bash\", \"arguments\": {\"command\": \"ls\"}}[END TOOL CALL] And";
    let unknown = written("Deploy", &json!({}));
    host.upstream.script(
        json!([[{ "text": unknown }], [{ "text": "Listing.\n" }, { "sleep": 9 }, { "text": repaired }]]),
    );
    let mut turn = host.open_turn(Api::Chat, true, &[USER, RUN]);
    assert_eq!(turn.headers.get("x-toolgate-run"), Some(RUN.1));
    host.run_for(&mut turn, Duration::from_secs(1));
    let live = host.get(PROGRESS, USER).json();
    assert_eq!(
        (&live["id"], &live["state"]),
        (&json!(RUN.1), &json!("running"))
    );
    assert_eq!(
        column(&live, "kind"),
        json!(["round", "error", "cut", "retry", "round", "narration"])
    );

    host.finish(&mut turn);
    let paused = host.get(&format!("{PROGRESS}?after=6"), USER).json();
    assert_eq!(paused["state"], "waiting_for_tools");
    assert_eq!(
        column(&paused, "text"),
        json!(["Bash {\"command\": \"ls\"}", "Bash: name_case", "prose"])
    );
    assert_eq!(column(&paused, "seq"), json!([7, 8, 9]));

    host.upstream.script(json!([[{ "text": "One file." }]]));
    let mut next = request(Api::Chat, false, None);
    let call = json!({ "id": "c1", "type": "function", "function": { "name": "Bash", "arguments": "{}" } });
    next["messages"].as_array_mut().unwrap().extend([
        json!({ "role": "assistant", "tool_calls": [call] }),
        json!({ "role": "tool", "tool_call_id": "c1", "content": "a.txt" }),
    ]);
    host.send(path(Api::Chat), &[USER, ("session-id", RUN.1)], &next);
    let done = host.get(&format!("{PROGRESS}?after=9"), USER).json();
    assert_eq!(
        column(&done, "text"),
        json!(["Bash: a.txt", "round 1 on mock-model", "One file."])
    );
    let listed = &host.get("/api/runs", USER).json()["runs"][0];
    assert_eq!(
        [&listed["state"], &listed["turns"], &listed["calls"]],
        [&json!("done"), &json!(2), &json!(1)]
    );
    host.get(&format!("{PROGRESS}?after=soon"), USER)
        .assert_refused(400, "`after`");
}

#[test]
fn a_run_is_private_to_its_key_and_the_admin() {
    let mut host = Host::new(&[("API_KEY", "admin-secret,user-secret,other-secret")]);
    let other = ("x-api-key", "other-secret");
    host.upstream
        .script(json!([[{ "text": "Mine." }], [{ "text": bash("ls") }]]));
    host.open_turn(Api::Messages, false, &[USER, RUN]);
    let owner = host.get(PROGRESS, ADMIN).json()["owner"]
        .as_str()
        .unwrap()
        .to_owned();
    assert_eq!(
        host.get(&format!("{PROGRESS}?owner={owner}"), other).status,
        Some(404)
    );
    assert_eq!(host.get("/api/runs", other).json()["runs"], json!([]));

    host.open_turn(Api::Messages, false, &[other, RUN]);
    assert_eq!(host.get(PROGRESS, USER).json()["state"], "done");
    assert_eq!(
        host.get(PROGRESS, other).json()["state"],
        "waiting_for_tools"
    );
    assert_eq!(
        host.get(&format!("{PROGRESS}?owner={owner}"), ADMIN).json()["state"],
        "done"
    );
    assert_eq!(
        host.get("/api/runs", ADMIN).json()["runs"]
            .as_array()
            .unwrap()
            .len(),
        2
    );
}

#[test]
fn a_run_is_running_while_any_of_its_turns_is() {
    let mut host = Host::new(&[]);
    host.upstream
        .script(json!([[{ "hang": true }], [{ "text": "Quick." }]]));
    let slow = host.open_turn(Api::Chat, true, &[USER, RUN]);
    assert!(host.open_turn(Api::Chat, true, &[USER, RUN]).done);
    assert_eq!(host.get(PROGRESS, USER).json()["state"], "running");
    drop(slow);
    assert_eq!(host.get(PROGRESS, USER).json()["state"], "failed");
}

#[test]
fn an_id_that_no_header_can_carry_still_names_one_run() {
    let mut host = Host::new(&[]);
    let mut run_of = |id: &str| {
        let turn = host.open_turn(Api::Chat, false, &[USER, ("x-claude-code-session-id", id)]);
        turn.headers.get("x-toolgate-run").unwrap().to_owned()
    };
    let long = "x".repeat(5000);
    assert_eq!(run_of(&long), run_of(&long));
    assert!(run_of("сеанс").is_ascii() && run_of(&long).len() < 30);
    assert_ne!(run_of(""), run_of(""));
}

#[test]
fn the_ledger_is_bounded_in_runs_entries_and_text_but_keeps_a_running_run() {
    let mut host = Host::new(&[]);
    let body = request(Api::Chat, false, Some(&vec![json!("Bash")]));
    host.upstream
        .script(json!([[{ "hang": true }], [{ "text": bash(&"x".repeat(1000)) }]]));
    let _running = host.open(path(Api::Chat), &[USER, ("session-id", "running")], &body);
    host.open(path(Api::Chat), &[USER, ("session-id", "first")], &body);
    (0..1000).for_each(|_| drop(host.open(path(Api::Chat), &[USER], &body)));
    assert_eq!(host.get("/api/run-progress/first", USER).status, Some(404));
    assert_eq!(
        host.get("/api/run-progress/running", USER).json()["state"],
        "running"
    );
    assert_eq!(
        host.get("/api/runs", USER).json()["runs"]
            .as_array()
            .unwrap()
            .len(),
        100
    );

    (0..200).for_each(|_| drop(host.open(path(Api::Chat), &[USER, RUN], &body)));
    let run = host.get(PROGRESS, USER).json();
    assert_eq!(column(&run, "seq"), (101..=600).collect::<Value>());
    assert_eq!(
        run["entries"][498]["text"]
            .as_str()
            .unwrap()
            .chars()
            .count(),
        500
    );
}
