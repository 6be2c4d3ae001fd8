//! Each fault of a history, and its repair.

use super::HistoryRepair::*;
use super::*;

fn to_anthropic(messages: &[Value]) -> (Value, Vec<HistoryRepair>) {
    let sent = send(
        Api::Messages,
        json!({"messages": messages}),
        &target(Dialect::Anthropic),
    );
    (sent.body["messages"].clone(), sent.repairs)
}

fn asks(ids: &[&str]) -> Value {
    assistant(ids.iter().map(|id| call(id)).collect::<Vec<_>>())
}

#[test]
fn a_call_with_no_result_gets_an_error_result() {
    for rest in [vec![], vec![user("Stop")], vec![assistant("So")]] {
        let (sent, repairs) = to_anthropic(&[vec![user("Hi"), asks(&["a"])], rest].concat());
        assert_eq!(sent[1], asks(&["a"]));
        let added = &sent[2]["content"][0];
        assert_eq!(
            (&added["tool_use_id"], &added["is_error"]),
            (&json!("a"), &json!(true))
        );
        assert_eq!(repairs, [MissingResult]);
    }
}

#[test]
fn a_result_with_no_call_becomes_user_text() {
    let kept = json!([text("[Result of an earlier tool call]"), text("42")]);
    assert_eq!(
        to_anthropic(&[user(json!([result("a", "42")]))]),
        (json!([user(kept)]), vec![OrphanResult])
    );
}

#[test]
fn results_move_ahead_of_text_and_into_one_message() {
    let (a, b) = (result("a", "1"), result("b", "2"));
    let (sent, repairs) = to_anthropic(&[
        asks(&["a", "b"]),
        user(json!([text("See"), b])),
        user(json!([a])),
    ]);
    assert_eq!(
        sent,
        json!([asks(&["a", "b"]), user(json!([b, a, text("See")]))])
    );
    assert_eq!(repairs, [MovedResult]);
}

#[test]
fn a_result_after_the_next_assistant_turn_stays_where_it_is() {
    let (sent, repairs) = to_anthropic(&[
        asks(&["a"]),
        user("Well?"),
        assistant("Waiting"),
        user(json!([result("a", "late")])),
    ]);
    assert_eq!(sent[1]["content"][0]["is_error"], true);
    assert_eq!(sent[3]["content"][1], text("late"));
    assert_eq!(repairs, [MissingResult, OrphanResult]);
}

#[test]
fn a_turn_stored_as_several_messages_keeps_its_results() {
    let results = user(json!([result("a", "1"), result("b", "2")]));
    assert_eq!(
        to_anthropic(&[asks(&["a"]), asks(&["b"]), results.clone()]).0,
        json!([asks(&["a", "b"]), results])
    );
}

#[test]
fn results_follow_the_order_of_their_calls_for_another_protocol() {
    let messages = [
        asks(&["a", "b"]),
        user(json!([result("b", "2"), result("a", "1")])),
    ];
    let sent = send(
        Api::Messages,
        json!({"messages": messages}),
        &target(Dialect::OpenAi),
    )
    .body;
    assert_eq!(
        sent["messages"].as_array().unwrap()[1..],
        [chat_result("a", "1"), chat_result("b", "2")]
    );
}

#[test]
fn repeated_and_refused_ids_are_renamed_with_their_results() {
    let answers = |ids: &[&str]| {
        user(
            ids.iter()
                .zip(["1", "2"])
                .map(|(id, out)| result(id, out))
                .collect::<Vec<_>>(),
        )
    };
    let (first, second) = (["call_0", "call_0"], ["functions.Bash:0", ""]);
    let (sent, repairs) = to_anthropic(&[
        asks(&first),
        answers(&first),
        asks(&second),
        answers(&second),
    ]);
    let ids = |at: usize| [0, 1].map(|block| sent[at]["content"][block]["id"].as_str().unwrap());
    assert_eq!((&sent[1], &sent[3]), (&answers(&ids(0)), &answers(&ids(2))));
    assert_eq!(ids(0)[0], "call_0");
    assert!(ids(0)[1].starts_with("call_0_") && ids(2)[0].starts_with("functions_Bash_0_"));
    assert_eq!(repairs, [RenamedId]);
}

#[test]
fn stored_arguments_become_an_object() {
    for (stored, expected) in [
        (
            r#"{"command": "echo "hi" there"}"#,
            json!({"command": "echo \"hi\" there"}),
        ),
        ("{'a': True,}", json!({"a": true})),
        (r#""{\"a\": 1}""#, json!({"a": 1})),
        (r#"{"a": "\ud83d"}"#, json!({"a": "\u{fffd}"})),
        (r#"{"command": "rm -rf /tmp/bu"#, json!({})),
        ("[1]", json!({})),
        ("null", json!({})),
        ("", json!({})),
    ] {
        let request = json!({"messages": [chat_call("a", "Bash", stored), chat_result("a", "ok")]});
        let sent = send(Api::Chat, request, &target(Dialect::Anthropic));
        assert_eq!(
            sent.body["messages"][0]["content"][0]["input"], expected,
            "{stored}"
        );
        assert_eq!(sent.repairs.len(), 1);
    }
}

#[test]
fn blank_text_and_empty_messages_go_and_an_empty_result_gets_a_placeholder() {
    let (sent, repairs) = to_anthropic(&[
        user(json!([text(" \n\u{a0}"), text("Hi")])),
        assistant(json!([])),
        user(Value::Null),
        assistant(json!([text(""), call("a")])),
        user(json!([result("a", json!([text(" ")]))])),
    ]);
    assert_eq!(
        sent,
        json!([
            user(json!([text("Hi")])),
            asks(&["a"]),
            user(json!([result("a", json!([text("(no output)")]))]))
        ])
    );
    assert_eq!(repairs, [EmptyContent, EmptyResult]);
}

#[test]
fn an_empty_last_message_does_not_turn_the_answer_before_it_into_a_prefill() {
    assert_eq!(
        to_anthropic(&[user("Hi"), assistant("Hello"), user(" ")]).0[2],
        user("(empty message)")
    );
}

#[test]
fn broken_escapes_and_bytes_are_mended_in_a_large_request() {
    let filler = "é\\n".repeat(87_000);
    for (broken, mended) in [
        (&br"\ud83d"[..], "\u{fffd}"),
        (br"\ude00\ud83d\ude00", "\u{fffd}😀"),
        (br"\ud83d\ud83d\ude00", "\u{fffd}😀"),
        (br"\\ud83d \x", r"\ud83d \x"),
        (br"C:\Users \u12", r"C:\Users \u12"),
        ("\\é".as_bytes(), "\\é"),
        (b"\xff", "\u{fffd}"),
    ] {
        let start = format!(r#"{{"model":"m","messages":[{{"role":"user","content":"{filler}"#);
        let body = [start.as_bytes(), broken, br#""}]}"#].concat();
        let sent = try_send(Api::Messages, body, &target(Dialect::OpenAi)).unwrap();
        assert!(
            sent.body["messages"][0]["content"] == "é\n".repeat(87_000) + mended,
            "{mended}"
        );
        assert_eq!(sent.repairs, [BrokenText]);
    }
}

#[test]
fn only_signed_thinking_reaches_anthropic_and_byte_for_byte() {
    let signed = r#"{ "signature":"c2ln", "thinking":"\u00e9 ", "type":"thinking" },{"type":"redacted_thinking","data":"x"}"#;
    let unsigned = [
        r#","signature":"""#,
        r#","signature":"toolgate-unsigned""#,
        "",
    ]
    .map(|signature| format!(r#"{{"type":"thinking","thinking":"mine"{signature}}}"#))
    .join(",");
    let body = format!(
        r#"{{"model":"m","messages":[{{"role":"assistant","content":[{unsigned},{signed}]}}]}}"#
    );
    let sent = try_send(Api::Messages, body, &target(Dialect::Anthropic)).unwrap();
    assert!(sent.text().contains(signed) && !sent.text().contains("mine"));
    assert_eq!(sent.repairs, [UnsignedThinking]);
}

#[test]
fn system_turns_fold_in_place() {
    let messages = [
        system("Lead"),
        user("A"),
        system("B"),
        assistant("C"),
        system("D"),
        user("E"),
        assistant("F"),
        system("G"),
    ];
    let sent = send(
        Api::Chat,
        json!({"messages": messages}),
        &plain(Dialect::OpenAi),
    );
    let expected = [
        system("Lead"),
        user("A\n\nB"),
        assistant("C"),
        user("D\n\nE"),
        assistant("F"),
        user("G"),
    ];
    assert_eq!(
        (&sent.body["messages"], sent.repairs),
        (&json!(expected), vec![FoldedSystem])
    );
}

#[test]
fn a_refused_name_has_one_alias_in_tools_choice_and_history() {
    let long = "mcp__".to_owned() + &"x".repeat(70);
    for name in ["mcp__tracker__create.item", "поиск", &long] {
        let request = json!({
            "tools": [function(name), function(&format!("{name}!"))],
            "tool_choice": {"type": "function", "function": {"name": name}},
            "messages": [chat_call("a", name, "{}"), chat_result("a", "ok")],
        });
        let sent = send(Api::Chat, request, &target(Dialect::Anthropic));
        let [alias, other] = tool_names(&sent)[..] else {
            panic!("two tools")
        };
        assert!(alias != other && alias.len() <= 64 && crate::conversation::names::is_plain(alias));
        assert_eq!(sent.body["tool_choice"]["name"], alias);
        assert_eq!(sent.body["messages"][0]["content"][0]["name"], alias);
        assert_eq!(
            sent.conversation
                .tools()
                .spec(name)
                .unwrap()
                .upstream_name(),
            alias
        );
    }
}

#[test]
fn a_server_call_may_wait_but_a_server_result_needs_its_call() {
    let search =
        json!({"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}});
    let found = json!({"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": [{"url": "u"}]});
    let clean = [
        assistant(json!([search, call("a")])),
        user(json!([result("a", "1")])),
        assistant(json!([found])),
    ];
    assert_eq!(to_anthropic(&clean[..2]), (json!(clean[..2]), vec![]));
    assert_eq!(to_anthropic(&clean), (json!(clean), vec![]));
    assert_eq!(
        to_anthropic(&clean[2..]),
        (json!([assistant(json!([text("u")]))]), vec![OrphanResult])
    );
}

#[test]
fn the_latest_results_are_named_by_their_calls() {
    let mut failed = result("b", "boom");
    failed["is_error"] = true.into();
    let messages = [
        asks(&["a"]),
        user(json!([result("a", "old")])),
        asks(&["b"]),
        user(json!([failed])),
    ];
    let sent = send(
        Api::Messages,
        json!({"messages": messages}),
        &by_prompt(Dialect::OpenAi),
    );
    assert_eq!(
        sent.conversation.latest_results().collect::<Vec<_>>(),
        [("Bash", true, "boom".into())]
    );
}

/// Quadratic work anywhere on the path would keep this running for many minutes.
#[test]
fn a_long_history_with_one_id_throughout_is_repaired() {
    const STEPS: usize = 30_000;
    let step = format!("{},{},", asks(&["a"]), user(json!([result("a", "ok")])));
    let body = format!(
        r#"{{"model":"m","messages":[{}{}]}}"#,
        step.repeat(STEPS),
        user("So?")
    );
    let conversation = decode(Api::Messages, &Headers::default(), body.into(), 128).unwrap();
    let conversation = conversation.prepared(&target(Dialect::OpenAi)).unwrap();
    assert_eq!(conversation.repairs, [RenamedId].into());
    assert_eq!(conversation.messages.len(), 2 * STEPS + 1);
}
