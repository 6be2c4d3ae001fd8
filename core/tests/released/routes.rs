//! The routes, the keys that they ask for, and the members and metrics that programs read from them.

use crate::host::{ADMIN, USER, ask, start};

const TURN: &str =
    r#"{"model": "small", "max_tokens": 9, "messages": [{"role": "user", "content": "Hi."}]}"#;

#[test]
fn each_route_answers_the_least_key_that_it_did_and_no_lesser() {
    let input = r#"{"model": "small", "input": "Hi."}"#;
    let table = [
        ("GET /", "", "", "<html"),
        ("GET /health", "", "", r#""status":"ok""#),
        ("POST /v1/messages", USER, TURN, r#""text":"Hello.""#),
        ("POST /messages", USER, TURN, r#""text":"Hello.""#),
        (
            "POST /v1/v1/messages?beta=true",
            USER,
            TURN,
            r#""text":"Hello.""#,
        ),
        (
            "POST /v1/chat/completions",
            USER,
            TURN,
            r#""content":"Hello.""#,
        ),
        ("POST /v1/responses", USER, input, r#""text":"Hello.""#),
        (
            "POST /v1/messages/count_tokens",
            USER,
            TURN,
            r#""input_tokens":"#,
        ),
        ("GET /v1/models", USER, "", r#""id":"large""#),
        ("GET /v1/models/small", USER, "", r#""id":"small""#),
        ("GET /api/runs", USER, "", r#""runs":["#),
        ("GET /metrics", USER, "", "toolgate_turns_total"),
        ("GET /api/overview", ADMIN, "", "ANTHROPIC_BASE_URL"),
        ("GET /api/settings", ADMIN, "", r#""modelMap":"#),
        (
            "POST /api/setModelMap",
            ADMIN,
            r#"{"reset": true}"#,
            r#""status":true"#,
        ),
    ];
    let mut host = start(&[]);
    for (line, key, body, expected) in table {
        let served = ask(&mut host, line, key, body);
        assert!(
            served.status == Some(200) && served.text().contains(expected),
            "{line}: {}",
            served.text()
        );
        assert_eq!(
            ask(&mut host, line, "", body).status.unwrap(),
            if key.is_empty() { 200 } else { 401 },
            "{line}"
        );
        assert_eq!(
            ask(&mut host, line, USER, body).status.unwrap(),
            if key == ADMIN { 403 } else { 200 },
            "{line}"
        );
    }
}

#[test]
fn the_settings_route_keeps_its_members() {
    let settings = ask(&mut start(&[]), "GET /api/settings", ADMIN, "").json();
    for member in
        "modelMap modelMapEnv modelMapSaved unmappedModels modelMapTargets dataSaveMode".split(' ')
    {
        assert!(settings.get(member).is_some(), "{member}");
    }
}

#[test]
fn the_metrics_keep_their_names() {
    let names = "turns_total rounds_total calls_total repairs_total history_repairs_total cuts_total retries_total \
        pauses_total tokens_total refused_requests_total turns_in_flight held_bytes start_time_seconds \
        turn_duration_seconds first_output_seconds";
    let page = ask(&mut start(&[]), "GET /metrics", USER, "")
        .text()
        .to_owned();
    for name in names.split(' ') {
        assert!(page.contains(&format!("# TYPE toolgate_{name} ")), "{name}");
    }
}
