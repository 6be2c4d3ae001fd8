//! Rounds, retries and failures, as a client sees them.

use serde_json::{Value, json};
use toolgate_core::Api;

use crate::support::{ADMIN, APIS, Answer, Host, MODEL, bash, path, request, written};

fn host(rounds: Value) -> Host {
    let mut host = Host::new(&[]);
    host.upstream.script(rounds);
    host
}

fn usage(input: u64, output: u64) -> Value {
    let choice = json!({ "delta": {}, "finish_reason": "stop" });
    json!({ "data": { "choices": [choice], "usage": { "prompt_tokens": input, "completion_tokens": output } } })
}

#[test]
fn a_retrys_prose_is_shown_only_without_a_call() {
    let stray = json!([{ "text": "Done. {}[END TOOL CALL]" }]);
    let answer =
        host(json!([stray, [{ "text": format!("Sorry.\n{}", bash("ls")) }]])).turn(Api::Chat, true);
    assert_eq!(
        (answer.text.as_str(), answer.commands()),
        ("Done. {}", vec!["ls"])
    );

    let answer = host(json!([stray, [{ "text": "It is all done." }]])).turn(Api::Chat, true);
    assert_eq!(
        (answer.text.as_str(), answer.stop),
        ("Done. {}\n\nIt is all done.", "end")
    );
}

#[test]
fn a_retry_after_no_prose_shows_its_own() {
    let rounds = json!([[{ "text": written("Deploy", &json!({})) }], [{ "text": format!("Listing.\n{}", bash("ls")) }]]);
    let mut host = host(rounds);
    assert_eq!(host.turn(Api::Messages, true).text.trim(), "Listing.");
    let retry = host.upstream.body(1)["messages"].to_string();
    assert!(
        retry.contains("Deploy") && retry.contains("Bash"),
        "{retry}"
    );
}

#[test]
fn strict_prose_shows_nothing_of_a_round_that_is_retried() {
    let (stray, narrated) = (
        json!([{ "text": "Done.[END TOOL CALL]" }]),
        json!([{ "text": format!("So.\n{}", bash("ls")) }]),
    );
    let table = [
        (json!([stray, [{ "text": bash("ls") }]]), "", vec!["ls"], 2),
        (json!([stray]), "Done.", vec![], 2),
        (json!([narrated]), "", vec!["ls"], 3),
    ];
    for (rounds, text, commands, requests) in table {
        let mut host = Host::new(&[
            ("TOOL_MODE", "prompt"),
            ("AGENT_TURN_ALLOW_PROSE_WITH_TOOLS", "false"),
        ]);
        host.upstream.script(rounds);
        let answer = host.turn(Api::Chat, true);
        assert_eq!(
            (
                &*answer.text,
                answer.commands(),
                host.upstream.requests.len()
            ),
            (text, commands, requests)
        );
    }
}

#[test]
fn running_out_of_attempts_names_the_reason_and_forbids_a_retry() {
    for (api, stream) in APIS.into_iter().flat_map(|api| [(api, true), (api, false)]) {
        let mut host = Host::new(&[("HAND_OVER", "false")]);
        host.upstream
            .script(json!([[{ "text": written("Deploy", &json!({})) }]]));
        let session = host.send(path(api), &[ADMIN], &request(api, stream, None));
        session.assert_refused(if api == Api::Responses { 400 } else { 422 }, "tool_error");
        assert_eq!(session.headers.get("x-should-retry"), Some("false"));
        assert!(session.headers.get("x-toolgate-run").is_some());
        assert_eq!(host.upstream.requests.len(), 3);
    }
}

#[test]
fn a_retry_adds_its_output_but_not_its_prompt() {
    let mut host = host(json!([[usage(100, 5)], [{ "text": "Hi." }, usage(120, 7)]]));
    assert_eq!(host.turn(Api::Messages, false).tokens, (120, 12));
}

#[test]
fn an_error_before_any_output_keeps_its_status_in_a_stream() {
    let overflow = json!({ "error": { "message": "This model's maximum context length is 4096 tokens. \
        However, you requested 5000 tokens." } });
    for rounds in [
        json!([[{ "http": { "status": 400, "body": overflow } }]]),
        json!([[{ "data": overflow }]]),
    ] {
        let answer = host(rounds).turn(Api::Messages, true);
        assert_eq!(answer.status, 400);
        assert!(answer.error.unwrap().starts_with("prompt is too long"));
    }
}

#[test]
fn an_unreachable_upstream_is_tried_thrice_and_named() {
    let mut host = host(json!([[{ "refuse": true }]]));
    let session = host.send(path(Api::Chat), &[ADMIN], &request(Api::Chat, true, None));
    session.assert_refused(502, "http://upstream.test/v1: connection reset");
    session.assert_refused(502, "UPSTREAM_URL");
    let on_new_connections: Vec<_> = host
        .upstream
        .requests
        .iter()
        .map(|it| it.needs_new_connection)
        .collect();
    assert_eq!(on_new_connections, [false, true, true, true]);
}

#[test]
fn a_kept_alive_connection_that_was_closed_costs_no_attempt_and_shows_nowhere() {
    for dialect in ["openai", "anthropic", "qwen"] {
        let mut host = Host::new(&[
            ("AGENT_TURN_MAX_ATTEMPTS", "1"),
            ("UPSTREAM_DIALECT", dialect),
        ]);
        host.upstream
            .script(json!([[{ "refuse": true }], [{ "text": "Hello." }]]));
        assert_eq!(host.turn(Api::Chat, true).text, "Hello.");
        assert!(host.retries().is_empty());
    }
}

#[test]
fn a_call_that_went_out_before_a_failure_is_not_asked_for_again() {
    let function = json!({ "name": "Bash", "arguments": "{\"command\": \"ls\"}" });
    let calls = json!([{ "index": 0, "function": function }, { "index": 1, "function": { "name": "Bash" } }]);
    let mut host = host(json!([[{ "delta": { "tool_calls": calls } }, { "drop": true }]]));
    let answer = host.turn(Api::Messages, true);
    assert_eq!(
        (answer.commands(), answer.error.is_some()),
        (vec!["ls"], true)
    );
    assert_eq!(host.upstream.requests.len(), 1);
}

#[test]
fn a_finished_upstream_is_left_open_for_the_next_turn() {
    let mut host = Host::new(&[]);
    let session = host.send(path(Api::Chat), &[ADMIN], &request(Api::Chat, true, None));
    assert_eq!(
        (
            Answer::read(Api::Chat, &session).text.as_str(),
            session.closes
        ),
        ("Hello.", 0)
    );
}

#[test]
fn a_bad_body_is_refused_in_the_clients_format() {
    for api in APIS {
        let mut host = Host::new(&[]);
        let mut session = host.accept(path(api), &[ADMIN], b"{\"model\": ");
        host.finish(&mut session);
        session.assert_refused(400, "invalid_request_error");
        assert_eq!(session.json()["type"] == "error", api == Api::Messages);
        assert!(host.upstream.requests.is_empty());
    }
}

#[test]
fn a_turn_logs_one_line() {
    let text = "[TOOL CALL]{\"name\": \"Bash\", \"arguments\": {\"command\": \"echo \"a\" b\"}}[END TOOL CALL] More";
    let mut host = host(json!([[{ "text": text }]]));
    host.turn(Api::Chat, false);
    let expected = format!(
        "info turn model={MODEL} api=chat rounds=1 calls=1 repairs=inner_quotes cut=prose "
    );
    assert!(
        host.log.len() == 1 && host.log[0].starts_with(&expected),
        "{:?}",
        host.log
    );
}

#[test]
fn narration_is_the_models_last_words_or_else_made_from_the_calls() {
    let narration = |text: String| {
        host(json!([[{ "text": text }]]))
            .turn(Api::Chat, true)
            .narration
    };
    assert_eq!(
        narration(format!("I will\nlist them.\n{}", bash("ls"))).unwrap(),
        "I will list them."
    );
    assert_eq!(
        narration(bash("ls") + &bash("pwd")).unwrap(),
        "Calling Bash (ls), Bash (pwd)"
    );
    let long = narration(format!(
        "{}. Now the tests.\n{}",
        "é".repeat(5000),
        bash("ls")
    ));
    assert_eq!(long.unwrap(), "Now the tests.");
    assert_eq!(narration("No call.".into()), None);

    let mut host = Host::new(&[("RUN_NARRATION", "false")]);
    host.upstream.script(json!([[{ "text": bash("ls") }]]));
    assert_eq!(host.turn(Api::Messages, false).narration, None);
}

#[test]
fn count_tokens_counts_tools_and_says_that_it_is_an_estimate() {
    let mut host = Host::new(&[]);
    let mut count = |only: Option<&Vec<Value>>| {
        host.send(
            "POST /v1/messages/count_tokens?beta=true",
            &[ADMIN],
            &request(Api::Messages, false, only),
        )
        .json()
    };
    let (with, without) = (count(None), count(Some(&vec![])));
    assert!(with["input_tokens"].as_u64() > without["input_tokens"].as_u64());
    assert_eq!(with["estimated"], true);
}

#[test]
fn the_estimate_stands_in_for_a_missing_prompt_count() {
    let mut host = host(json!([[{ "text": "Hi." }, usage(0, 3), { "eof": true }]]));
    let counted = host.send(
        "POST /v1/messages/count_tokens",
        &[ADMIN],
        &request(Api::Messages, false, None),
    );
    let estimate = counted.json()["input_tokens"].as_u64().unwrap();
    for api in APIS {
        assert_eq!(host.turn(api, false).tokens, (estimate, 3), "{api}");
    }
}
