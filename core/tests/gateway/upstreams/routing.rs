//! Fallback: when a turn goes to its route's next target, and where the next turn begins.

use std::time::Duration;

use serde_json::{Value, json};
use toolgate_core::Api;
use toolgate_core::exchange::replay;
use toolgate_core::gateway::Gateway;

use crate::support::{
    ADMIN, APIS, Answer, Host, USER, WireStep, config, native, path, refusal, request,
};

const OVERFLOW: &str = "request (9000 tokens) exceeds the available context size (8192 tokens)";

fn host(targets: &str) -> Host {
    Host::with_config(
        &config(&format!(r#"{{ match = "*", use = [{targets}] }}"#)),
        &[("RECORD_DIR", "r")],
    )
}

fn pair() -> Host {
    host(r#""box/a", "cloud/b""#)
}

fn call() -> Value {
    native(0, "Bash", r#"{"command":"ls"}"#)
}

/// Who answers a turn of `session`, and why.
fn answerer(host: &mut Host, session: &str) -> String {
    let fields = [ADMIN, ("x-session-id", session)];
    host.send(path(Api::Chat), &fields, &request(Api::Chat, true, None))
        .answered_by()
        .replace("; reason=", " ")
}

fn wait(host: &mut Host, seconds: u64) {
    host.now = host.now + Duration::from_secs(seconds);
}

#[test]
fn an_outage_goes_to_the_next_target_in_any_dialect() {
    let outages = [
        json!([{ "refuse": true }]),
        json!([{ "drop": true }]),
        json!([{ "mute": true }]),
        json!([{ "hang": true }]),
        json!([{ "text": "\n" }, { "drop": true }]),
        json!([{ "text": "<tool_call>{\"name\": \"Bash\", \"argu" }, { "drop": true }]),
        refusal(429, "slow down"),
        refusal(500, "boom"),
        refusal(529, "busy"),
    ];
    for outage in outages {
        for (api, stream) in APIS.into_iter().flat_map(|api| [(api, true), (api, false)]) {
            let mut host = host(r#""box/a", "claude/b""#);
            host.peer("box").script(json!([outage]));
            host.peer("claude").script(json!([[call()]]));
            assert_eq!(host.turn(api, stream).commands(), ["ls"], "{outage}");
            assert!(host.asked()[0] <= 2 && host.asked()[2] == 1, "{outage}");
            assert_eq!(host.peer("claude").body(0)["model"], "b");
            assert_eq!(host.logged("upstream=claude reason=fallback"), 1);
            host.assert_nothing_is_held();
        }
    }
}

#[test]
fn a_stream_that_has_only_opened_falls_back_too() {
    for api in APIS {
        let mut host = host(r#""claude/a", "cloud/b""#);
        let error = json!({ "type": "error", "error": { "type": "overloaded_error", "message": "Overloaded" } });
        host.peer("claude")
            .script(json!([[{ "sleep": 7 }, { "text": "" }, { "data": error }]]));
        assert_eq!(
            (host.turn(api, true).text, host.asked()),
            ("Hello.".into(), [0, 1, 1])
        );
    }
}

#[test]
fn a_refusal_of_the_request_itself_is_the_answer() {
    for status in [400, 401, 404] {
        let mut host = pair();
        host.peer("box").script(json!([refusal(status, "no")]));
        assert_eq!(
            (host.turn(Api::Chat, true).status, host.asked()),
            (status, [1, 0, 0])
        );
        assert_eq!(answerer(&mut host, "s"), "box/a first_choice");
    }
}

#[test]
fn what_has_reached_the_client_is_never_doubled() {
    let text_call = json!({ "text": "<tool_call>{\"name\": \"Bash\", \"arguments\": {\"command\": \"id\"}}</tool_call>\n" });
    for begun in [
        json!({ "text": "First words." }),
        json!({ "think": "Hm." }),
        text_call,
    ] {
        for api in APIS {
            let mut host = pair();
            host.peer("box")
                .script(json!([[{ "text": "So: \n" }, begun, { "drop": true }]]));
            host.peer("cloud")
                .script(json!([[{ "text": "Anew." }, call()]]));
            assert!(host.turn(api, true).error.is_some());
            assert_eq!(host.asked(), [1, 0, 0]);
            // A reply that is not streamed has reached nobody.
            wait(&mut host, 60);
            let answer = host.turn(api, false);
            assert_eq!(
                (&*answer.text, &*answer.thinking, answer.commands()),
                ("Anew.", "", vec!["ls"])
            );
        }
    }
}

#[test]
fn a_turn_that_has_paused_or_shown_a_signature_stays() {
    let block = json!({ "type": "content_block_start", "index": 0, "content_block": { "type": "thinking", "thinking": "" } });
    let signature = json!({ "type": "content_block_delta", "index": 0, "delta": { "type": "signature_delta", "signature": "s" } });
    let signed = [
        block,
        signature,
        json!({ "type": "content_block_stop", "index": 0 }),
    ]
    .map(|it| json!({ "data": it }));
    let wrong = native(1, "Nothing", "{}");
    let paused = [
        json!({ "type": "message_delta", "delta": { "stop_reason": "pause_turn" } }),
        json!({ "type": "message_stop" }),
    ];
    let rounds = [
        (
            json!([{ "sleep": 0 }, signed[0], signed[1], signed[2], { "text": "" }, wrong]),
            true,
        ),
        (
            json!([{ "text": "Searching." }, { "data": paused[0] }, { "data": paused[1] }, { "eof": true }]),
            false,
        ),
    ];
    for (first, stream) in rounds {
        let mut host = host(r#""claude/a", "cloud/b""#);
        host.peer("claude")
            .script(json!([first, refusal(529, "busy")]));
        // It ends in the error, or in the hand-over of the first round's call.
        let answer = host.turn(Api::Messages, stream);
        assert!(
            answer.error.is_some() != (answer.calls.len() == 1),
            "{answer:?}"
        );
        assert_eq!(host.asked(), [0, 0, 2]);
    }
}

#[test]
fn a_history_whose_signatures_are_refused_goes_again_without() {
    let thoughts = [
        (
            json!({ "type": "thinking", "thinking": "Hm.", "signature": "foreign" }),
            "Invalid `signature` in `thinking` block",
        ),
        (
            json!({ "type": "redacted_thinking", "data": "foreign" }),
            "Invalid `data` in `redacted_thinking` block",
        ),
    ];
    for (thought, words) in thoughts {
        let mut host = host(r#""claude/a""#);
        host.peer("claude").script(json!([
            refusal(400, &format!("messages.1.content.0: {words}")),
            [call()]
        ]));
        let mut body = request(Api::Messages, true, None);
        let said = json!({ "role": "assistant", "content": [thought, { "type": "text", "text": "Earlier." }] });
        body["messages"]
            .as_array_mut()
            .unwrap()
            .extend([said, json!({ "role": "user", "content": "Go on." })]);
        let session = host.send(path(Api::Messages), &[ADMIN], &body);
        assert_eq!(Answer::read(Api::Messages, &session).commands(), ["ls"]);
        let sent = [0, 1].map(|round| host.peer("claude").body(round).to_string());
        assert!(
            sent[0].contains("foreign")
                && !sent[1].contains("foreign")
                && sent[1].contains("Earlier.")
        );
    }
}

#[test]
fn an_overflow_goes_only_to_a_larger_window() {
    let mut host = host(r#""box/a", "box/same-size", "cloud/b""#);
    host.peer("box").script(json!([refusal(400, OVERFLOW)]));
    assert_eq!(
        (answerer(&mut host, "s"), host.asked()),
        ("cloud/b overflow".into(), [1, 1, 0])
    );
    assert_eq!(answerer(&mut host, "s"), "cloud/b session");
    // Once compacted, the session is back.
    let small = request(Api::Chat, true, Some(&vec![]));
    host.peer("box").script(json!([[{ "text": "Here." }]]));
    let session = host.send(path(Api::Chat), &[ADMIN, ("x-session-id", "s")], &small);
    assert_eq!(session.answered_by(), "box/a; reason=first_choice");

    host.peer("box").script(json!([refusal(400, OVERFLOW)]));
    host.peer("cloud").script(json!([refusal(503, "busy")]));
    assert!(
        host.turn(Api::Messages, true)
            .error
            .unwrap()
            .contains("prompt is too long")
    );

    let mut host = self::host(r#""cloud/b", "box/a""#);
    host.peer("cloud").script(json!([refusal(400, OVERFLOW)]));
    assert_eq!(
        (host.turn(Api::Chat, true).status, host.asked()),
        (400, [0, 1, 0])
    );
}

#[test]
fn a_failing_upstream_is_rested_and_then_probed_by_one_turn() {
    let mut host = pair();
    host.peer("box").script(json!([refusal(503, "loading")]));
    assert_eq!(
        ["1", "2"].map(|id| answerer(&mut host, id)),
        ["cloud/b fallback", "cloud/b resting"]
    );
    wait(&mut host, 5);
    assert_eq!(answerer(&mut host, "3"), "cloud/b fallback");
    wait(&mut host, 9);
    assert_eq!(answerer(&mut host, "4"), "cloud/b resting");
    assert_eq!(
        host.get("/api/overview", ADMIN).json()["upstreams"][0]["resting"],
        true
    );

    wait(&mut host, 1);
    host.peer("box")
        .script(json!([[{ "sleep": 1 }, { "text": "Back." }]]));
    let mut probe = host.open_turn(Api::Chat, true, &[ADMIN]);
    assert_eq!(answerer(&mut host, "5"), "cloud/b resting");
    host.finish(&mut probe);
    assert_eq!(answerer(&mut host, "6"), "box/a first_choice");
    assert_eq!(
        (
            host.logged("upstream box cools down"),
            host.logged("upstream box answers again")
        ),
        (1, 1)
    );
}

#[test]
fn a_second_model_of_the_same_upstream_is_asked_unless_that_is_out_of_reach() {
    for (failure, target) in [
        (refusal(500, "out of memory"), "box/b"),
        (json!([{ "mute": true }]), "cloud/c"),
    ] {
        let mut host = host(r#""box/a", "box/b", "cloud/c""#);
        host.peer("box")
            .script(json!([failure, [{ "text": "Hi." }]]));
        answerer(&mut host, "s");
        assert!(
            host.get("/api/run-progress/s", ADMIN)
                .text()
                .contains(&format!("round 2 on {target} (fallback)"))
        );
    }
}

#[test]
fn when_all_are_resting_each_is_still_tried() {
    let mut host = pair();
    ["box", "cloud"]
        .into_iter()
        .for_each(|name| host.peer(name).script(json!([refusal(503, name)])));
    assert!(host.turn(Api::Chat, true).error.unwrap().contains("cloud"));
    host.peer("cloud").script(json!([[{ "text": "Up." }]]));
    assert_eq!(
        (host.turn(Api::Chat, true).text, host.asked()),
        ("Up.".into(), [2, 1, 0])
    );
}

#[test]
fn a_session_stays_on_its_fallback_only_until_its_first_choice_has_answered_again() {
    let mut host = pair();
    host.peer("box")
        .script(json!([refusal(503, "loading"), [{ "text": "Back." }]]));
    assert_eq!(answerer(&mut host, "old"), "cloud/b fallback");
    let mut unnamed = request(Api::Chat, true, None);
    host.send(path(Api::Chat), &[ADMIN], &unnamed);
    wait(&mut host, 60);
    assert_eq!(answerer(&mut host, "old"), "cloud/b session");
    let more = [
        json!({ "role": "assistant", "content": "Hello." }),
        json!({ "role": "user", "content": "More." }),
    ];
    unnamed["messages"].as_array_mut().unwrap().extend(more);
    // Another key's conversation is another session, though it opens with the same message.
    let answerers = [ADMIN, USER, ADMIN].map(|key| {
        host.send(path(Api::Chat), &[key], &unnamed)
            .answered_by()
            .to_owned()
    });
    assert_eq!(
        answerers,
        [
            "cloud/b; reason=session",
            "box/a; reason=first_choice",
            "box/a; reason=first_choice"
        ]
    );
    assert_eq!(answerer(&mut host, "old"), "box/a first_choice");
    let timeline = host.get("/api/run-progress/old", ADMIN);
    for line in [
        "round 2 on cloud/b (fallback)",
        "fallback: box/a: the upstream answered 503",
    ] {
        assert!(timeline.text().contains(line), "{line}");
    }
}

#[test]
fn a_busy_session_tries_its_first_choice_again_after_three_minutes() {
    let mut host = pair();
    host.peer("box")
        .script(json!([refusal(503, "loading"), [{ "text": "Back." }]]));
    answerer(&mut host, "s");
    for expected in ["cloud/b session", "cloud/b session", "box/a first_choice"] {
        wait(&mut host, 60);
        assert_eq!(answerer(&mut host, "s"), expected);
    }
}

#[test]
fn a_session_goes_back_at_once_when_its_fallback_refuses_it() {
    for status in [400, 401, 402, 404, 500] {
        let mut host = pair();
        host.peer("box")
            .script(json!([refusal(503, "loading"), [{ "text": "Back." }]]));
        answerer(&mut host, "s");
        host.peer("cloud").script(json!([refusal(status, "no")]));
        let answerers = ["s", "s"].map(|id| answerer(&mut host, id));
        assert_eq!(answerers, ["box/a fallback", "box/a first_choice"]);
    }
}

#[test]
fn a_failure_of_one_endpoint_or_model_moves_no_other() {
    for status in [429, 500, 501, 503] {
        for (route, model) in [("POST /v1/embeddings", "a"), (path(Api::Chat), "big")] {
            let mut host = host(r#""box", "cloud""#);
            let mut body = request(Api::Chat, false, None);
            body["model"] = model.into();
            host.peer("box").script(json!([refusal(status, "no")]));
            for session in ["1", "2", "3", "4"] {
                host.send(route, &[USER, ("x-session-id", session)], &body);
            }
            host.peer("box").script(json!([[{ "text": "Hi." }]]));
            body["model"] = "a".into();
            let turn = host.send(path(Api::Chat), &[ADMIN], &body);
            assert_eq!(turn.answered_by(), "box/a; reason=first_choice");
        }
    }
}

#[test]
fn an_error_that_one_request_can_cause_rests_nothing_until_three_conversations_have_it() {
    let mut host = pair();
    host.peer("box").script(json!([refusal(500, "boom")]));
    for id in ["1", "1", "1", "1", "2", "3"] {
        assert_eq!(answerer(&mut host, id), "cloud/b fallback");
    }
    assert_eq!(answerer(&mut host, "4"), "cloud/b resting");
}

#[test]
fn spent_credit_and_a_rate_limit_under_another_status_fall_back() {
    let error = |status: u16, code: &str, message: &str| {
        let body = json!({ "error": { "message": message, "code": code } });
        json!([[{ "http": { "status": status, "body": body } }]])
    };
    let quoted = "Invalid input: \"Your credit balance is too low\"";
    for (script, expected) in [
        (error(402, "", "Pay up"), "cloud/b fallback"),
        (
            error(400, "", "Your credit balance is too low to access the API"),
            "cloud/b fallback",
        ),
        (error(403, "insufficient_quota", "No"), "cloud/b fallback"),
        (
            error(413, "rate_limit_exceeded", "Request too large"),
            "cloud/b fallback",
        ),
        (error(413, "", "Request too large"), "box/a first_choice"),
        (error(400, "", quoted), "box/a first_choice"),
    ] {
        let mut host = pair();
        host.peer("box").script(script.clone());
        assert_eq!(answerer(&mut host, "s"), expected, "{script}");
    }
}

#[test]
fn codex_is_told_of_spent_credit_by_its_code_and_gets_a_500s_words() {
    let mut host = host(r#""box/a""#);
    let body = json!({ "error": { "message": "Spent.", "code": "insufficient_quota" } });
    host.peer("box")
        .script(json!([[{ "http": { "status": 429, "body": body } }]]));
    let asked = request(Api::Responses, true, None);
    let spent = host.send(path(Api::Responses), &[ADMIN], &asked);
    assert_eq!(spent.json()["error"]["code"], "insufficient_quota");
    assert_eq!(spent.headers.get("retry-after"), None);
    assert_eq!(spent.headers.get("x-should-retry"), Some("false"));

    host.peer("box")
        .script(json!([refusal(500, "the template broke")]));
    host.send(path(Api::Responses), &[ADMIN], &asked)
        .assert_refused(502, "the template broke");
    assert_eq!(host.turn(Api::Chat, true).status, 500);
}

#[test]
fn a_cache_that_other_requests_have_filled_is_no_overflow() {
    for status in [400, 500] {
        let full = json!([refusal(status, "Context size has been exceeded.")]);
        let mut host = host(r#""box/a", "box/same-size""#);
        host.peer("box")
            .script(json!([full[0], [{ "text": "Hi." }]]));
        assert_eq!(answerer(&mut host, "s"), "box/same-size fallback");

        host.peer("box").script(full);
        let mut long = request(Api::Chat, true, None);
        long["messages"][0]["content"] = "word ".repeat(9000).into();
        host.send(path(Api::Chat), &[ADMIN], &long)
            .assert_refused(400, "prompt is too long");
    }
}

#[test]
fn connecting_has_a_time_limit_only_while_another_upstream_is_left() {
    let mut host = host(r#""box/a", "cloud/b", "cloud/c""#);
    host.peer("box").script(json!([refusal(503, "busy")]));
    host.turn(Api::Chat, true);
    let limits = ["box", "cloud"].map(|name| host.peer(name).requests[0].connect_timeout);
    assert_eq!(limits, [Some(Duration::from_secs(5)), None]);
}

#[test]
fn an_upstream_that_hangs_slows_no_other_route() {
    let routes =
        r#"{ match = "slow", use = "box/a" }, { match = "*", use = ["cloud/b", "box/a"] }"#;
    let mut host = Host::with_config(&config(routes), &[]);
    host.peer("box").models = vec![WireStep::Hang];
    let (_background, began) = (host.start(Gateway::background), host.now);
    assert_eq!(
        (host.turn(Api::Chat, true).text, host.now),
        ("Hello.".into(), began)
    );
    let mut listing = host.start(Gateway::refresh_models);
    host.finish(&mut listing);
    assert!(listing.task.failure().is_none() && host.now.since(began) <= Duration::from_secs(2));
}

#[test]
fn each_target_has_a_recording_in_its_own_dialect() {
    let mut host = host(r#""box/a", "claude/b""#);
    host.peer("box").script(json!([refusal(500, "boom")]));
    host.turn(Api::Chat, true);
    let dialects = host
        .recordings
        .iter()
        .map(|file| replay(file, None, None).unwrap().dialect.as_str());
    assert!(dialects.eq(["openai", "anthropic"]));
}

#[test]
fn a_clients_name_for_a_model_stays_text_in_the_header() {
    let (mut host, mut body) = (host(r#""box""#), request(Api::Chat, false, None));
    body["model"] = "é\r\nset-cookie: a; reason=x".into();
    let session = host.send(path(Api::Chat), &[ADMIN], &body);
    assert_eq!(
        session.answered_by(),
        "box/%C3%A9%0D%0Aset-cookie:%20a%3B%20reason=x; reason=first_choice"
    );
}
