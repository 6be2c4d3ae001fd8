//! How turns and runs ended, how they are found, and each model's score.

use serde_json::{Value, json};
use toolgate_core::Api;

use crate::reports::ledger::{PROGRESS, RUN};
use crate::support::{ADMIN, Host, USER, bash, config, native, path, refusal, request, written};

const AGENT: (&str, &str) = ("user-agent", "claude-cli/2.1.358 (external, cli)");

fn wrong_key() -> Value {
    json!([native(0, "Bash", r#"{"cmd": "ls"}"#)])
}

fn standing(host: &mut Host) -> Value {
    let run = host.get(PROGRESS, USER).json();
    json!([run["state"], run["outcome"], run["failed_turns"]])
}

#[test]
fn the_outcome_says_more_than_the_released_state() {
    let mut host = Host::new(&[]);
    host.upstream.script(json!([[{ "hang": true }]]));
    let mut turn = host.open_turn(Api::Chat, true, &[USER, RUN]);
    turn.task.handle_client_gone(host.now);
    assert_eq!(standing(&mut host), json!(["failed", "cancelled", 0]));

    for (round, expected) in [
        (wrong_key(), json!(["waiting_for_tools", "gave_up", 1])),
        (
            refusal(500, "out of memory"),
            json!(["failed", "failed", 2]),
        ),
        (
            json!([{ "text": "Done." }]),
            json!(["done", "done_with_failures", 2]),
        ),
    ] {
        host.upstream.script(json!([round]));
        host.open_turn(Api::Chat, true, &[USER, RUN, AGENT]);
        assert_eq!(standing(&mut host), expected);
    }
    assert!(
        host.get("/api/runs", USER).json()["runs"][0]["error"]
            .as_str()
            .unwrap()
            .contains("out of memory")
    );
    assert_eq!(
        host.get("/api/overview", ADMIN).json()["totals"]["failed"],
        2
    );
}

#[test]
fn runs_are_filtered_searched_and_paged() {
    let mut host = Host::new(&[("HAND_OVER", "false")]);
    host.upstream.script(json!([[native(0, "Deploy", "{}")]]));
    host.open_turn(Api::Chat, true, &[USER, RUN]);
    host.upstream.script(json!([[{ "text": "Fine." }]]));
    (0..120).for_each(|_| drop(host.open_turn(Api::Chat, true, &[USER])));
    for (query, total) in [
        ("outcome=failures", 1),
        ("outcome=failed", 1),
        ("q=RUN%2F1", 1),
        ("q=depl", 1),
        ("q=mock&offset=120", 121),
    ] {
        let found = host.get(&format!("/api/runs?{query}"), USER).json();
        let ids: Vec<_> = found["runs"]
            .as_array()
            .unwrap()
            .iter()
            .map(|run| &run["id"])
            .collect();
        assert_eq!(
            (ids, &found["total"]),
            (vec![&json!(RUN.1)], &json!(total)),
            "{query}"
        );
    }
    host.get("/api/runs?outcome=bad", USER)
        .assert_refused(400, "gave_up");
    host.get("/api/runs?limit=-1", USER)
        .assert_refused(400, "`limit`");
}

#[test]
fn each_model_is_scored_for_its_own_part_of_a_turn() {
    let route = r#"{ match = "*", use = ["box/small"], escalate_to = "cloud/big" }"#;
    let mut host = Host::with_config(&config(route), &[]);
    let good = json!([native(0, "Bash", r#"{"command": "ls"}"#)]);
    let repaired = json!([native(0, "bash", r#"{"command": "ls"}"#)]);
    for (local, strong) in [
        (json!([good]), &good),
        (json!([repaired]), &good),
        (json!([wrong_key(), good]), &good),
        (
            json!([wrong_key(), wrong_key(), [{ "text": r#"{"command": "ls"}"# }]]),
            &good,
        ),
        (json!([wrong_key()]), &good),
        (json!([refusal(500, "down")]), &good),
    ] {
        host.peer("box").script(local);
        host.peer("cloud").script(json!([strong]));
        host.open_turn(Api::Chat, true, &[ADMIN]);
    }
    let scores = host.get("/api/overview", ADMIN).json()["scores"].clone();
    let marks = json!({
        "turns": 6, "first_time": 1, "repaired": 1, "correct": 1, "constrain": 1, "by_prompt": 0,
        "escalated": 1, "handed_over": 0, "failed": 1, "delivered": 4, "recovered": 1, "retries": 6, "cut": 0,
    });
    assert_eq!(
        (&scores[0]["model"], &scores[0]["marks"]),
        (&json!("box/small"), &marks)
    );
    assert_eq!(
        [
            &scores[1]["marks"]["turns"],
            &scores[1]["marks"]["first_time"]
        ],
        [1, 1]
    );
    assert_eq!(
        host.get("/api/runs?mark=escalated:box/small", ADMIN).json()["total"],
        1
    );
}

#[test]
fn the_totals_and_the_scorecard_agree_and_each_count_finds_its_runs() {
    let mut host = Host::new(&[]);
    let misfit = native(0, "get_weather", r#"{"city": "Cork", "unit": "k"}"#);
    for (run, round) in [
        ("native", json!([native(0, "Bash", r#"{"command": "ls"}"#)])),
        ("text", json!([{ "text": bash("ls") }])),
        (
            "refused",
            json!([{ "text": written("Bash", &json!({ "cmd": "ls" })) }]),
        ),
        ("misfit", json!([misfit])),
    ] {
        host.upstream.script(json!([round]));
        host.open_turn(Api::Chat, true, &[USER, ("x-session-id", run)]);
    }
    let overview = host.get("/api/overview", ADMIN).json();
    for (measure, runs) in [
        ("delivered", &["text", "native"][..]),
        ("first_time", &["native"]),
        ("recovered", &["text"]),
        ("repaired", &[]),
        ("handed_over", &["misfit", "refused"]),
        ("failed", &["misfit", "refused"]),
    ] {
        assert_eq!(overview["totals"][measure], runs.len(), "{measure}");
        let found = host.get(&format!("/api/runs?mark={measure}"), ADMIN).json();
        let found = found["runs"].as_array().unwrap().iter();
        assert_eq!(
            Vec::from_iter(found.map(|run| &run["id"])),
            runs,
            "{measure}"
        );
    }
    for (measure, count) in overview["scores"][0]["marks"].as_object().unwrap() {
        assert_eq!(&overview["totals"][measure], count, "{measure}");
    }
}

#[test]
fn a_failure_outlives_its_entries_and_is_found_by_its_error() {
    let mut host = Host::new(&[("MODEL_MAP", "claude-opus-5=mock-model")]);
    let mut body = request(Api::Chat, true, None);
    body["model"] = "claude-opus-5".into();
    for number in 1..=200 {
        host.upstream.script(match number {
            11 => json!([refusal(400, "out of memory")]),
            200 => json!([refusal(400, "another cause")]),
            _ => json!([[{ "text": bash("ls") }]]),
        });
        host.send(path(Api::Chat), &[USER, RUN], &body);
    }
    let run = host.get(PROGRESS, USER).json();
    assert!(!run["entries"].to_string().contains("out of memory"));
    let failure = &run["failures"][0];
    assert_eq!(
        (&failure["number"], &failure["turn"]),
        (&json!(11), &run["recordings"][0])
    );
    for text in ["OUT+of+mem", "opus", "mock"] {
        let found = host.get(&format!("/api/runs?q={text}"), USER).json();
        assert_eq!(found["total"], 1, "{text}");
    }
    let latest = &host.get("/api/overview", ADMIN).json()["latestFailure"];
    assert_eq!(latest["turn"], run["failures"][1]["turn"]);
}
