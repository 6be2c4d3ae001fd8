//! Recording a turn, and replaying it.

use serde_json::json;
use toolgate_core::exchange::{Replay, replay};
use toolgate_core::{Api, Dialect, Event, Tools};

use crate::support::{ADMIN, Host, WireStep, bash, fixture, written};

/// Each round as one line of its events' kinds, with calls' arguments and texts joined.
fn outline(replay: &Replay) -> Vec<String> {
    let word = |event: &Event<'_>| match event {
        Event::Text(text) => text.to_string(),
        Event::Call(call) => format!("<{}>", call.arguments),
        Event::Rejected(rejection) => format!("<{}>", rejection.verdict),
        Event::Cut(cut) => format!("<cut {cut}>"),
        Event::End(end) => format!("<{:?}>", end.stop),
        Event::Failed(error) => format!("<{} {}>", error.status, error.kind),
        _ => String::new(),
    };
    replay
        .rounds
        .iter()
        .map(|round| round.events.iter().map(word).collect())
        .collect()
}

fn recording(settings: &[(&str, &str)], rounds: serde_json::Value) -> Vec<u8> {
    let mut host = Host::new(&[&[("RECORD_DIR", "recordings")], settings].concat());
    host.upstream.script(rounds);
    host.turn(Api::Messages, true);
    assert_eq!(host.recordings.len(), 1);
    host.recordings.remove(0)
}

#[test]
fn every_round_replays_as_it_happened() {
    let rounds = json!([[{ "drop": true }], [{ "text": written("Deploy", &json!({})) }], [{ "text": bash("ls") + " So" }]]);
    for dialect in [Dialect::OpenAi, Dialect::Qwen] {
        let replayed = replay(
            &recording(&[("UPSTREAM_DIALECT", dialect.as_str())], rounds.clone()),
            None,
            None,
        )
        .unwrap();
        let expected = [
            "<502 disconnected>",
            "<unknown_tool><cut rejected><EndTurn>",
            r#"<{"command":"ls"}><cut prose><ToolUse>"#,
        ];
        assert_eq!(
            (replayed.dialect, outline(&replayed)),
            (dialect, expected.map(String::from).into())
        );
    }
}

#[test]
fn a_replay_has_only_documented_events() {
    let drifted = "<function=Bash> command=\"ls\" </function>";
    let file = recording(
        &[],
        json!([[{ "text": drifted }], [{ "text": bash("ls") }]]),
    );
    let events = &replay(&file, None, None).unwrap().rounds[0].events;
    assert!(
        matches!(events[..], [Event::Text(_), Event::End(_)]),
        "{events:?}"
    );
}

#[test]
fn a_replay_keeps_the_settings_and_the_upstreams_refusal() {
    let file = recording(
        &[("TEXT_CALLS", "false")],
        json!([[{ "text": bash("ls") }]]),
    );
    assert_eq!(
        outline(&replay(&file, None, None).unwrap()),
        [bash("ls") + "<EndTurn>"]
    );
    let file = recording(
        &[],
        json!([[{ "http": { "status": 429, "body": "slow down" } }]]),
    );
    assert_eq!(
        outline(&replay(&file, None, None).unwrap()),
        ["<429 rate_limited>"]
    );
}

#[test]
fn bytes_that_are_not_utf8_are_kept() {
    let mut host = Host::new(&[("RECORD_DIR", "recordings")]);
    host.upstream.script(json!([[{ "mute": true }]]));
    let mut session = host.open_turn(Api::Chat, false, &[ADMIN]);
    session.download = [
        WireStep::Head(200),
        WireStep::Bytes(b": \xff\n\n: \xe6\x97".into()),
        WireStep::Hang,
    ]
    .into();
    host.finish(&mut session);
    let file: serde_json::Value = serde_json::from_slice(&host.recordings[0]).unwrap();
    assert_eq!(
        file["rounds"][0]["body"],
        json!([": ", 255, "\n\n", ": ", 230, 151])
    );
}

#[test]
fn a_bare_stream_replays_however_it_was_saved() {
    let stream = fixture("captures/04-native-simple.sse");
    let tools = Tools::from_json(&fixture("captures/04-native-simple.req.json")).unwrap();
    let outline_of =
        |file: &str| outline(&replay(file.as_bytes(), Some(tools.clone()), None).unwrap());
    assert!(outline_of(&stream)[0].ends_with("}><ToolUse>"));
    assert_eq!(
        outline_of(&format!(
            "\u{feff}\n{}",
            stream.trim_end().replace('\n', "\r\n")
        )),
        outline_of(&stream)
    );

    let dialect_of = |frame: &str| {
        replay(format!("data: {frame}").as_bytes(), None, None)
            .unwrap()
            .dialect
    };
    assert_eq!(
        dialect_of(r#"{"type": "message_start", "message": {}}"#),
        Dialect::Anthropic
    );
    assert_eq!(
        dialect_of(r#"{"choices": [{"delta": {"phase": "answer"}}]}"#),
        Dialect::Qwen
    );
}

#[test]
fn other_files_are_refused_with_their_cause() {
    let file = recording(&[], json!([[{ "text": "Hi." }]]));
    let table: [(&[u8], &str); 4] = [
        (b"", "neither"),
        (b"{\"messages\": []}", "neither"),
        (&file[..file.len() / 2], "damaged"),
        (b"{\"toolgate_recording\": 2}", "version 2"),
    ];
    for (file, cause) in table {
        let error = replay(file, None, None).unwrap_err();
        assert!(error.message.contains(cause), "{error}");
    }
}

#[test]
fn a_body_that_is_mostly_not_utf8_takes_at_most_twice_its_size_and_replays() {
    let mut host = Host::new(&[("RECORD_DIR", "recordings")]);
    host.upstream.script(json!([[{ "mute": true }]]));
    let mut session = host.open_turn(Api::Chat, false, &[ADMIN]);
    let comment = [
        &b": upstream-secret "[..],
        &b"a\xe9\xff".repeat(30_000),
        b"\n\n",
    ]
    .concat();
    let frame = r#"data: {"choices": [{"delta": {"content": "Olé"}, "finish_reason": "stop"}]}"#;
    let body = [&comment, frame.as_bytes(), b"\n\n"].concat();
    let size = body.len();
    session.download = [WireStep::Head(200), WireStep::Bytes(body), WireStep::End].into();
    host.finish(&mut session);
    let file = &host.recordings[0];
    assert!(file.len() < 2 * size && !String::from_utf8_lossy(file).contains("upstream-secret"));
    assert_eq!(
        outline(&replay(file, None, None).unwrap()),
        ["Olé<EndTurn>"]
    );
}
