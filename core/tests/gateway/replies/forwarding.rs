//! On one protocol, a healthy reply comes through with every member.

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::{Map, Value, json};
use toolgate_core::Api;

use super::{ask, call, events};
use crate::support::{Answer, Host, MODEL};

/// Members that no API defines. Their keys are short, so that they recur within a stream.
fn unknown() -> impl Strategy<Value = Map<String, Value>> {
    let scalar = prop_oneof![
        any::<bool>().prop_map(Value::from),
        (1..1000u32).prop_map(|it| json!(f64::from(it) / 8.0)),
        "[a-zé\"\n]{1,6}".prop_map(Value::from),
    ];
    let member = prop_oneof![
        (select(&["x_a", "x_b"][..]), scalar.clone()),
        (
            Just("x_list"),
            vec(scalar.clone(), 1..3).prop_map(Value::from)
        ),
        (
            Just("x_object"),
            btree_map("[kl]", scalar, 1..3).prop_map(|it| json!(it))
        ),
        (Just("x_text"), "[a-c]".prop_map(Value::from)),
    ];
    vec(member, 0..3).prop_map(|all| all.into_iter().map(|(key, it)| (key.into(), it)).collect())
}

fn with(mut object: Value, more: &Map<String, Value>) -> Value {
    object.as_object_mut().unwrap().extend(more.clone());
    object
}

/// Adds a delta to what a client has so far.
fn add(total: &mut Value, key: &str, delta: &Value) {
    let is_text = ["content", "reasoning", "reasoning_content", "x_text"].contains(&key);
    match (&mut total[key], delta) {
        (_, Value::Null) => {}
        (Value::String(text), Value::String(more)) if is_text => text.push_str(more),
        (Value::Array(items), Value::Array(more)) => items.extend(more.iter().cloned()),
        (inner, Value::Object(members)) => {
            for (key, value) in members {
                add(inner, key, value);
            }
        }
        (old, new) => *old = new.clone(),
    }
}

/// The completion that a client makes of chunks, or of one whole reply, without what says nothing.
fn completion(chunks: &[Value]) -> Value {
    let mut reply = json!({});
    for chunk in chunks {
        for (key, value) in chunk.as_object().unwrap() {
            if !["choices", "object", "toolgate"].contains(&key.as_str()) {
                reply[key] = value.clone();
            }
        }
        for (key, value) in chunk["choices"][0].as_object().into_iter().flatten() {
            let key = if key == "delta" { "message" } else { key };
            add(&mut reply["choice"], key, value);
        }
    }
    for call in reply["choice"]["message"]["tool_calls"]
        .as_array_mut()
        .into_iter()
        .flatten()
    {
        call.as_object_mut().unwrap().remove("index");
    }
    without_blanks(&mut reply);
    reply
}

fn without_blanks(value: &mut Value) {
    if let Value::Object(members) = value {
        members.values_mut().for_each(without_blanks);
        members.retain(|_, it| !it.is_null() && *it != "");
    }
}

/// The message that a client makes of events.
fn message(events: &[Value]) -> Value {
    let mut message = events[0]["message"].clone();
    for event in events {
        let block = event["index"].as_u64().unwrap_or(0) as usize;
        let delta = &event["delta"];
        match event["type"].as_str().unwrap() {
            "content_block_start" => add(&mut message, "content", &json!([event["content_block"]])),
            "content_block_delta" => {
                let block = &mut message["content"][block];
                if let Some(json) = delta["partial_json"].as_str() {
                    block["input"] = json.parse().unwrap();
                }
                for key in ["text", "thinking"] {
                    if let Some(more) = delta[key].as_str() {
                        block[key] = (block[key].as_str().unwrap().to_owned() + more).into();
                    }
                }
            }
            "message_delta" => {
                message = with(message, delta.as_object().unwrap());
                message["usage"] =
                    with(message["usage"].take(), event["usage"].as_object().unwrap());
            }
            _ => {}
        }
    }
    message
}

fn as_round(events: &[Value], end: &str) -> Value {
    let data = events.iter().map(|event| json!({ "data": event }));
    json!([data
        .chain([json!({ "raw": end }), json!({ "eof": true })])
        .collect::<Vec<_>>()])
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 150, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_chat_reply_with_unknown_members_comes_through_equal(
        pieces in vec(("[a-c]{1,2}", unknown(), unknown(), unknown(), 1..4usize), 2..5),
        reasoning_key in select(&["reasoning", "reasoning_content"][..]),
        calls in vec(unknown(), 0..3),
        in_usage in unknown(),
        stream in any::<bool>(),
        read_size in select(&[0, 7, 9999][..]),
    ) {
        let head = json!({ "id": "gen-7", "object": "chat.completion.chunk", "created": 5, "model": MODEL });
        let chunk = |choice: Value| with(json!({ "choices": [choice] }), head.as_object().unwrap());
        let mut chunks = vec![chunk(json!({ "index": 0, "delta": { "role": "assistant" } }))];
        for (at, (text, in_delta, in_choice, at_top, times)) in pieces.iter().enumerate() {
            let key = if at == 0 { reasoning_key } else { "content" };
            let choice = with(json!({ "index": 0, "delta": with(json!({ key: text }), in_delta) }), in_choice);
            for time in 0..*times {
                // Equal chunks take the parser's fast path, where a running count must not be lost.
                let mut chunk = with(chunk(choice.clone()), at_top);
                chunk["timings"] = json!({ "predicted_n": at * 10 + time });
                chunks.push(chunk);
            }
        }
        for (at, members) in calls.iter().enumerate() {
            let mut step = call(at, &format!("call_{at}"), "ls");
            step["delta"]["tool_calls"][0] = with(step["delta"]["tool_calls"][0].take(), members);
            chunks.push(chunk(json!({ "index": 0, "delta": step["delta"] })));
        }
        let reason = if calls.is_empty() { "stop" } else { "tool_calls" };
        chunks.push(chunk(json!({ "index": 0, "delta": {}, "finish_reason": reason })));
        let usage = with(json!({ "prompt_tokens": 900, "completion_tokens": 3 }), &in_usage);
        chunks.push(with(json!({ "choices": [], "usage": usage }), head.as_object().unwrap()));

        let mut host = Host::new(&[]);
        host.upstream.read_size = read_size;
        let session = ask(&mut host, Api::Chat, stream, json!({}), as_round(&chunks, "data: [DONE]\n\n"));
        let got = if stream { events(&session) } else { vec![session.json()] };
        prop_assert_eq!(completion(&got), completion(&chunks));
        prop_assert_eq!(host.upstream.requests.len(), 1);
    }

    #[test]
    fn a_messages_reply_with_unknown_members_comes_through_equal(
        members in prop::array::uniform6(unknown()),
        text in select(&["Hello.", "\n\n"][..]),
        stream in any::<bool>(),
    ) {
        let [in_message, in_usage, in_thinking, in_text, in_call, in_delta] = &members;
        let usage = json!({ "input_tokens": 900, "cache_creation_input_tokens": 0, "cache_read_input_tokens": 4, "output_tokens": 1 });
        let start = json!({
            "type": "message", "role": "assistant", "model": MODEL, "content": [], "stop_sequence": null,
            "usage": with(usage, in_usage),
        });
        let mut sent = vec![json!({ "type": "message_start", "message": with(start, in_message) })];
        for (index, (block, more, delta)) in [
            (json!({ "type": "thinking", "thinking": "", "signature": "" }), in_thinking, json!({ "type": "thinking_delta", "thinking": "Hm." })),
            (json!({ "type": "text", "text": "" }), in_text, json!({ "type": "text_delta", "text": text })),
            (
                json!({ "type": "tool_use", "id": "call_0", "name": "Bash", "input": {} }),
                in_call,
                json!({ "type": "input_json_delta", "partial_json": r#"{"command": "ls"}"# }),
            ),
        ].into_iter().enumerate() {
            sent.extend([
                json!({ "type": "content_block_start", "index": index, "content_block": with(block, more) }),
                json!({ "type": "content_block_delta", "index": index, "delta": delta }),
                json!({ "type": "content_block_stop", "index": index }),
            ]);
        }
        let delta = with(json!({ "stop_reason": "tool_use" }), in_delta);
        sent.push(json!({ "type": "message_delta", "delta": delta, "usage": { "output_tokens": 9 } }));
        sent.push(json!({ "type": "message_stop" }));

        let mut host = Host::new(&[("UPSTREAM_DIALECT", "anthropic")]);
        let session = ask(&mut host, Api::Messages, stream, json!({}), as_round(&sent, ""));
        let mut got = if stream { message(&events(&session)) } else { session.json() };
        got.as_object_mut().unwrap().retain(|key, _| key != "id" && key != "toolgate");
        prop_assert_eq!(got, message(&sent));
    }
}

fn chat(more: Value, rounds: Value) -> [Value; 2] {
    let ask = |stream| {
        ask(
            &mut Host::new(&[]),
            Api::Chat,
            stream,
            more.clone(),
            rounds.clone(),
        )
    };
    [
        completion(&[ask(false).json()]),
        completion(&events(&ask(true))),
    ]
}

#[test]
fn images_or_audio_alone_are_an_answer() {
    let image = json!([{ "type": "image_url", "image_url": { "url": "data:," } }]);
    for (key, value) in [
        ("images", &image),
        ("audio", &json!({ "data": "AB" })),
        ("content", &image),
    ] {
        let rounds = json!([[{ "delta": { key: value } }], [{ "text": "Asked again." }]]);
        for reply in chat(json!({}), rounds) {
            assert_eq!(
                reply["choice"]["message"],
                json!({ "role": "assistant", key: value })
            );
        }
    }
}

#[test]
fn what_another_api_cannot_carry_shows_in_the_run() {
    let mut host = Host::new(&[]);
    let image = json!({ "delta": { "images": [{ "type": "image_url" }] } });
    let session = ask(
        &mut host,
        Api::Messages,
        false,
        json!({}),
        json!([[image, image]]),
    );
    let run = session.headers.get("x-toolgate-run").unwrap().to_owned();
    let progress = host.get(&format!("/api/run-progress/{run}"), crate::support::ADMIN);
    assert_eq!(progress.text().matches("left out the reply's").count(), 1);
}

#[test]
fn reasoning_in_parts_or_under_both_names_keeps_its_form() {
    let parts = json!([{ "type": "thinking", "thinking": [{ "type": "text", "text": "Hm." }] }]);
    let [whole, _] = chat(
        json!({}),
        json!([[{ "delta": { "content": parts } }, { "text": "Yes." }]]),
    );
    assert_eq!(
        whole["choice"]["message"]["content"],
        json!([parts[0], { "type": "text", "text": "Yes." }])
    );
    let both = json!({ "delta": { "reasoning": "Hm.", "reasoning_content": "Hm." } });
    for reply in chat(json!({}), json!([[both, both, both, { "text": "Yes." }]])) {
        let message = &reply["choice"]["message"];
        assert_eq!(
            [&message["reasoning"], &message["reasoning_content"]],
            ["Hm.Hm.Hm."; 2]
        );
    }
}

#[test]
fn the_finish_reason_and_the_whitespace_before_a_call_are_the_servers() {
    let named = json!({ "tool_choice": { "type": "function", "function": { "name": "Bash" } } });
    let round = json!([[{ "text": "\n\n" }, call(0, "a", "ls"), { "finish": "stop" }]]);
    for (more, rounds, reason) in [
        (named, round.clone(), "stop"),
        (json!({}), round, "tool_calls"),
        (
            json!({}),
            json!([[{ "text": "\n\nHi." }, { "finish": "eos" }]]),
            "eos",
        ),
    ] {
        for reply in chat(more, rounds) {
            assert_eq!(reply["choice"]["finish_reason"], reason);
            assert!(
                reply["choice"]["message"]["content"]
                    .as_str()
                    .unwrap()
                    .starts_with("\n\n")
            );
        }
    }
}

#[test]
fn after_a_retry_the_cost_is_that_of_both_rounds() {
    let round = |step: Value, tokens: u64| {
        let usage = json!({ "prompt_tokens": tokens, "completion_tokens": 2, "cost": 0.25 });
        json!([step, { "data": { "choices": [], "usage": usage } }])
    };
    let invalid = crate::support::native(0, "Bash", "{}");
    for reply in chat(
        json!({}),
        json!([round(invalid, 900), round(call(0, "a", "ls"), 950)]),
    ) {
        let usage =
            ["prompt_tokens", "completion_tokens", "cost"].map(|key| reply["usage"][key].clone());
        assert_eq!(usage, [json!(950), json!(4), json!(0.5)]);
    }
}

#[test]
fn a_client_that_sends_functions_gets_one_function_call() {
    let functions = json!([{ "name": "Bash", "parameters": { "type": "object" } }]);
    let rounds = json!([[call(0, "a", "ls"), call(1, "b", "pwd")]]);
    for reply in chat(json!({ "tools": null, "functions": functions }), rounds) {
        let function = json!({ "name": "Bash", "arguments": r#"{"command":"ls"}"# });
        assert_eq!(
            reply["choice"]["message"],
            json!({ "role": "assistant", "function_call": function })
        );
        assert_eq!(reply["choice"]["finish_reason"], "function_call");
    }
}

#[test]
fn a_call_to_a_custom_tool_keeps_its_text_and_is_never_completed() {
    let tools = json!({ "tools": [{ "type": "custom", "custom": { "name": "run" } }] });
    let piece = |item: Value| json!({ "delta": { "tool_calls": [item] } });
    let first = piece(
        json!({ "index": 0, "id": "a", "type": "custom", "custom": { "name": "run", "input": "{x" } }),
    );
    let second = piece(json!({ "index": 0, "custom": { "input": "\"}\n" } }));
    for reply in chat(
        tools.clone(),
        json!([[first, second, { "finish": "tool_calls" }]]),
    ) {
        assert_eq!(
            reply["choice"]["message"]["tool_calls"],
            json!([{ "id": "a", "type": "custom", "custom": { "name": "run", "input": "{x\"}\n" } }])
        );
    }
    for reply in chat(tools, json!([[first, second, { "finish": "length" }]])) {
        assert_eq!(reply["choice"]["message"]["tool_calls"], Value::Null);
    }
}

#[test]
fn an_error_keeps_its_type_its_code_and_its_other_members() {
    let error = json!({ "message": "No such model.", "type": "their_type", "code": "model_not_found", "hint": [1] });
    let rounds = json!([[{ "http": { "status": 404, "body": { "error": error } } }]]);
    for api in [Api::Chat, Api::Responses] {
        let session = ask(&mut Host::new(&[]), api, true, json!({}), rounds.clone());
        let got = &session.json()["error"];
        assert_eq!(Answer::read(api, &session).status, 404);
        assert!(got["message"].as_str().unwrap().contains("No such model."));
        assert!(
            ["type", "code", "hint"]
                .iter()
                .all(|key| got[key] == error[key]),
            "{got}"
        );
    }
}

#[test]
fn a_call_keeps_the_members_inside_its_function() {
    let mut step = call(0, "a", "ls");
    step["delta"]["tool_calls"][0]["function"]["thought_signature"] = json!("c2ln");
    for stream in [false, true] {
        let session = ask(
            &mut Host::new(&[]),
            Api::Chat,
            stream,
            json!({}),
            json!([[step]]),
        );
        assert!(session.text().contains(r#""thought_signature":"c2ln"}"#));
    }
}

#[test]
fn a_corrected_finish_reason_and_a_member_that_is_left_out_are_logged() {
    for (finish, lines) in [("stop", 1), ("tool_calls", 0)] {
        let mut host = Host::new(&[]);
        let rounds = json!([[call(0, "a", "ls"), { "finish": finish }]]);
        ask(&mut host, Api::Chat, false, json!({}), rounds);
        assert_eq!(host.logged("corrected a stop reason"), lines);
    }
    let mut host = Host::new(&[]);
    let rounds = json!([[{ "delta": { "content": "Hi.", "audio": { "data": "AB" } } }]]);
    ask(&mut host, Api::Messages, false, json!({}), rounds);
    assert_eq!(host.logged(r#"left out the reply's "audio""#), 1);
}
