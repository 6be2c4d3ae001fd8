//! What the release wrote opens whole.

use serde_json::{Value, json};
use toolgate_core::exchange::replay;
use toolgate_core::gateway::Settings;
use toolgate_core::run::{Action, History, Run, RunOptions};
use toolgate_core::{Dialect, Event, Time};

use crate::host::{ADMIN, SETTINGS_FILE, USER, ask, start};

const FILE: [(&str, &str); 2] = [("DATA_SAVE_MODE", "file"), ("DATA_DIR", "data")];
const REDIS: [(&str, &str); 2] = [
    ("DATA_SAVE_MODE", "redis"),
    ("REDIS_URL", "redis://127.0.0.1"),
];
const HISTORY: &str = include_str!("../../../fixtures/released/history.json");
const PROGRESS: &str = include_str!("../../../fixtures/released/run-progress.json");
const RECORDING: &[u8] = include_bytes!("../../../fixtures/released/recording.json");

fn parse(json: impl AsRef<[u8]>) -> Value {
    serde_json::from_slice(json.as_ref()).unwrap()
}

/// A later release may add members to an object.
fn assert_holds(now: &Value, released: &Value) {
    match (now, released) {
        (_, Value::Object(members)) => members
            .iter()
            .for_each(|(name, then)| assert_holds(&now[name], then)),
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
            now.iter()
                .zip(then)
                .for_each(|(now, then)| assert_holds(now, then));
        }
        _ => assert_eq!(now, released),
    }
}

#[test]
fn the_saved_map_is_in_force_from_either_store() {
    for store in [FILE, REDIS] {
        let mut host = start(&store);
        let expected = json!({"modelMap": "opus=large,haiku=small,*=large", "modelMapSaved": true});
        assert_holds(
            &ask(&mut host, "GET /api/settings", ADMIN, "").json(),
            &expected,
        );
        let targets = ["opus", "haiku", "other"].map(|name| host.gateway.resolve_model(name).id);
        assert_eq!(targets, ["large", "small", "large"]);
    }
}

#[test]
fn the_settings_file_takes_a_save() {
    let map = r#"{"entries": [{"alias": "opus", "target": "large"}, {"alias": "haiku", "target": "small"}],
        "fallback": "large"}"#;
    let mut host = start(&FILE);
    ask(
        &mut host,
        "POST /api/setModelMap",
        ADMIN,
        r#"{"reset": true}"#,
    );
    let served = ask(&mut host, "POST /api/setModelMap", ADMIN, map);
    assert_eq!(served.json()["persisted"], true);
    let store = host.store.take();
    assert!(store.path.ends_with("data/settings.json"));
    assert_holds(&parse(store.file.unwrap()), &parse(SETTINGS_FILE));
}

#[test]
fn the_runs_in_redis_are_whole_and_still_their_owners() {
    let mut host = start(&REDIS);
    assert_holds(
        &ask(&mut host, "GET /api/run-progress/build-42", USER, "").json(),
        &parse(PROGRESS),
    );
    assert_eq!(
        ask(&mut host, "GET /api/run-progress/review", USER, "")
            .status
            .unwrap(),
        404
    );
    let mut runs = |key| ask(&mut host, "GET /api/runs", key, "").json()["runs"].take();
    assert_holds(&runs(USER), &json!([{"id": "build-42"}]));
    assert_holds(&runs(ADMIN), &json!([{"id": "review"}, {"id": "build-42"}]));
}

#[test]
fn the_recording_replays_both_its_rounds() {
    let replayed = replay(RECORDING, None, None).unwrap();
    assert_eq!(replayed.dialect, Dialect::OpenAi);
    let (mut reasoning, mut text, mut rest) = (String::new(), String::new(), Vec::new());
    for event in replayed.rounds.iter().flat_map(|round| &round.events) {
        match event {
            Event::Reasoning(piece) => reasoning.push_str(piece),
            Event::Text(piece) => text.push_str(piece),
            other => rest.push(serde_json::to_value(other).unwrap()),
        }
    }
    assert_eq!(
        (reasoning.as_str(), text.as_str()),
        ("Search first.", "Busco la señal.\n")
    );
    let arguments = r#"{"command": "grep \"TODO\" notes.md"}"#;
    let expected = json!([
        {"event": "rejected", "data": {"verdict": "unknown_tool", "name": "Shell", "hard": true}},
        {"event": "cut", "data": "rejected"},
        {"event": "end", "data": {"stop": "end_turn", "fault": {"reason": "tool_error"}}},
        {"event": "call", "data": {
            "name": "Bash", "arguments": arguments, "channel": {"text": "hermes"}, "repairs": ["inner_quotes"],
        }},
        {"event": "end", "data": {"stop": "tool_use", "usage": {"input_tokens": 100, "output_tokens": 20}}},
    ]);
    assert_holds(&rest.into(), &expected);
}

#[test]
fn the_history_loses_nothing_and_a_run_goes_on_from_it() {
    let mut history = History::from_json(HISTORY).unwrap();
    assert_holds(&parse(history.to_json()), &parse(HISTORY));

    history.push_user("Go on.");
    let pairs = [
        ("UPSTREAM_URL", "http://127.0.0.1:8080"),
        ("UPSTREAM_DIALECT", "anthropic"),
    ];
    let settings = Settings::from_pairs(&pairs).unwrap();
    let request =
        r#"{"model": "large", "tools": [{"name": "read", "input_schema": {"type": "object"}}]}"#;
    let mut run = Run::new(
        request,
        history,
        &settings,
        RunOptions::default(),
        1,
        Time::default(),
    )
    .unwrap();
    let sent = std::iter::from_fn(|| run.poll_action()).find_map(|action| match action {
        Action::Send(request) => Some(parse(request.body)),
        _ => None,
    });
    let mut expected = parse(HISTORY)["messages"].take();
    expected
        .as_array_mut()
        .unwrap()
        .push(json!({"role": "user", "content": "Go on."}));
    assert_holds(&sent.unwrap()["messages"], &expected);
}
