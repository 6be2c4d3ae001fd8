//! What the model wrote and was told, in a run's timeline and in the recordings of failed turns.

use serde_json::{Value, json};
use toolgate_core::exchange::replay;
use toolgate_core::gateway::Settings;
use toolgate_core::{Api, Event};

use crate::reports::ledger::{PROGRESS, RUN};
use crate::support::{ADMIN, Host, USER, bash, native, written};

fn play(host: &mut Host, rounds: Value) -> Value {
    host.upstream.script(rounds);
    host.open_turn(Api::Chat, true, &[USER, RUN]);
    host.get(PROGRESS, USER).json()
}

fn of_kind<'a>(run: &'a Value, kind: &str) -> Vec<&'a Value> {
    run["entries"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|entry| entry["kind"] == kind)
        .collect()
}

fn detail<'a>(entry: &'a Value, part: &str) -> &'a str {
    let mut details = entry["details"].as_array().into_iter().flatten();
    details
        .find(|it| it["part"] == part)
        .unwrap_or_else(|| panic!("no {part} in {entry}"))["text"]
        .as_str()
        .unwrap()
}

#[test]
fn a_refused_call_is_one_entry_with_what_was_written_and_what_the_model_was_told() {
    let misfit = r#"{"city": "Cork", "unit": "k"}"#;
    for (failure, text) in [
        (native(0, "Bash", r#"{"cmd": "ls"}"#), r#"{"cmd": "ls"}"#),
        (
            json!({ "text": written("Deploy", &json!({ "to": "prod" })) }),
            r#""to":"prod""#,
        ),
        (native(0, "get_weather", misfit), misfit),
    ] {
        let mut host = Host::new(&[]);
        let run = play(&mut host, json!([[failure], [{ "text": bash("ls") }]]));
        let [refusal] = of_kind(&run, "error")[..] else {
            panic!("{run}")
        };
        assert!(detail(refusal, "written").contains(text), "{refusal}");
        let sent = host.upstream.body(1);
        let retry_note = sent["messages"].as_array().unwrap().last().unwrap()["content"]
            .as_str()
            .unwrap();
        assert!(retry_note.contains(detail(refusal, "hint")), "{retry_note}");
        let fault = refusal["text"]
            .as_str()
            .unwrap()
            .split_once("): ")
            .unwrap()
            .1;
        assert!(
            !of_kind(&run, "retry")[0].to_string().contains(fault),
            "{run}"
        );
    }
}

#[test]
fn a_repair_has_both_texts_and_a_cut_what_it_dropped() {
    let call = r#"<tool_call>{"name": "Bash", "arguments": {"command": "grep "a" b"}}</tool_call>"#;
    let run = play(
        &mut Host::new(&[]),
        json!([[{ "text": format!("{call}Found 3") }]]),
    );
    let repair = of_kind(&run, "repair")[0];
    assert!(detail(repair, "written").contains(r#""grep "a" b""#));
    assert_eq!(
        detail(repair, "delivered"),
        r#"Bash {"command": "grep \"a\" b"}"#
    );
    assert!("Found 3".starts_with(detail(of_kind(&run, "cut")[0], "dropped")));
}

#[test]
fn a_detail_has_no_key_and_counts_the_bytes_past_its_bound() {
    let arguments = format!(r#"{{"cmd": "user-secret {}"}}"#, "é".repeat(5000));
    let run = play(
        &mut Host::new(&[]),
        json!([[native(0, "Bash", &arguments)]]),
    );
    let written = &of_kind(&run, "error")[0]["details"][0];
    let text = written["text"].as_str().unwrap();
    assert!(text.contains("[redacted]") && !run.to_string().contains("user-secret"));
    assert!(
        (8191..=8192).contains(&text.len()) && written["trimmed"].as_u64().unwrap() > 1800,
        "{}",
        text.len()
    );
}

#[test]
fn one_setting_turns_details_and_recordings_off() {
    let run = play(
        &mut Host::new(&[("HAND_OVER", "false"), ("RUN_DETAILS", "false")]),
        json!([[native(0, "Bash", r#"{"cmd": "pwd"}"#)]]),
    );
    assert_eq!(
        (&run["state"], &run["recordings"]),
        (&json!("failed"), &json!([]))
    );
    assert!(
        !run.to_string().contains("pwd") && !run.to_string().contains("details"),
        "{run}"
    );
}

#[test]
fn the_last_failed_turns_replay_for_their_own_key_and_the_admin() {
    let mut host = Host::new(&[("API_KEY", "admin-secret,user-secret,other-secret")]);
    assert_eq!(
        play(&mut host, json!([[{ "text": "Fine." }]]))["recordings"],
        json!([])
    );
    let failing = json!([[native(0, "Deploy", "{}")]]);
    let run = play(&mut host, failing.clone());
    let target = format!("/api/recording/{}", run["recordings"][0].as_str().unwrap());
    assert_eq!(
        host.get(&target, ("x-api-key", "other-secret")).status,
        Some(404)
    );
    let recording = host.get(&target, USER).body.clone();
    assert_eq!(recording, host.get(&target, ADMIN).body);
    let replayed = replay(&recording, None, None).unwrap();
    assert!(
        replayed.rounds[0]
            .events
            .iter()
            .any(|it| matches!(it, Event::Rejected(call) if call.name == "Deploy"))
    );
    assert!(host.recordings.is_empty());

    (0..8).for_each(|_| drop(play(&mut host, failing.clone())));
    host.get(&target, USER).assert_refused(404, "last few");
    host.assert_nothing_is_held();
}

#[test]
fn a_repair_past_the_bound_of_a_detail_is_marked_and_shows_no_key() {
    let arguments = format!(r#"{{"command": "{} user-secret",}}"#, "x".repeat(20_000));
    let call = format!(r#"<tool_call>{{"name": "Bash", "arguments": {arguments}}}</tool_call>"#);
    for step in [json!({ "text": call }), native(0, "Bash", &arguments)] {
        let run = play(&mut Host::new(&[]), json!([[step]]));
        let context = format!(r#"{} [redacted]""#, "x".repeat(28));
        assert_eq!(
            of_kind(&run, "repair")[0]["difference"],
            json!([{ "skipped": 19_985 }, { "same": context }, { "removed": "," }, { "same": "}" }])
        );
    }
}

#[test]
fn a_loop_has_dropped_nothing_and_a_cap_names_its_limit() {
    let endless = "I will try again now. ".repeat(1000);
    let run = play(&mut Host::new(&[]), json!([[{ "text": endless }]]));
    let cut = of_kind(&run, "cut")[0];
    assert!(detail(cut, "written").contains("try again"));
    assert!(!cut.to_string().contains("dropped"), "{cut}");

    let call = |at| native(at, "Bash", &format!(r#"{{"command": "step {at}"}}"#));
    let mut host = Host::new(&[("AGENT_TURN_MAX_TOOL_CALLS", "4")]);
    let run = play(&mut host, json!([Vec::from_iter((0..6).map(call))]));
    let [cap, left_out] = of_kind(&run, "cut")[..] else {
        panic!("{run}")
    };
    assert_eq!(
        cap["text"],
        "cap: AGENT_TURN_MAX_TOOL_CALLS allows 4 calls in a reply"
    );
    assert_eq!(
        left_out["text"],
        r#"left out calls: "Bash" (cap), any that followed"#
    );
}

#[test]
fn without_the_admin_token_a_run_shows_its_progress_and_no_argument() {
    let url = [("UPSTREAM_URL", "http://127.0.0.1:8080/v1")];
    let mut settings = Settings::from_pairs(&url).unwrap();
    settings.set_admin_token("admin-secret");
    let mut host = Host::of(settings, &Default::default(), 1);
    for step in [
        native(0, "get_weather", r#"{"city": "Cork", "unit": "swordfish"}"#),
        native(0, "Bash", r#"{"swordfish": 1}"#),
        native(0, "Bash", r#"{"command": "echo swordfish",}"#),
    ] {
        let open = play(&mut host, json!([[step]]));
        assert!(!open.to_string().contains("swordfish"), "{open}");
    }
    let open = host.get(PROGRESS, USER).json();
    assert_eq!(
        json!([
            open["state"],
            open["narration"],
            of_kind(&open, "call")[2]["text"]
        ]),
        json!(["waiting_for_tools", "Calling Bash", "Bash"])
    );
    assert!(host.get(PROGRESS, ADMIN).text().contains("echo swordfish"));
}
