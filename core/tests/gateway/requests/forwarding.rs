//! On the client's own protocol, only evidence changes a request.

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use toolgate_core::exchange::TurnEvent;

use super::*;
use crate::upstreams::quirks::{fine, refusal};

/// Members that no protocol defines.
fn unknown_members() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        "\\PC{0,6}".prop_map(Value::from)
    ];
    let value = leaf.prop_recursive(2, 8, 3, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..3).prop_map(Value::from),
            btree_map("[a-z]{1,4}", inner, 0..3).prop_map(|members| json!(members))
        ]
    });
    btree_map("x_\\PC{0,4}", value, 0..3).prop_map(|members| json!(members))
}

/// Adds `members` to every object of a request that the protocol defines.
fn scatter(value: &mut Value, members: &mut impl Iterator<Item = Value>) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| scatter(item, members)),
        Value::Object(object) => {
            object
                .values_mut()
                .for_each(|inner| scatter(inner, members));
            object.extend(members.next().unwrap().as_object().unwrap().clone());
        }
        _ => {}
    }
}

/// It has each form that some server would want rewritten.
fn chat_request() -> Value {
    let id = "functions.a_tool_with_quite_a_long_name_indeed:0";
    let schema = json!({ "$defs": { "A": { "oneOf": [{ "type": "string" }] } }, "properties": { "a": { "$ref": "#/$defs/A" } } });
    let text = |text| json!({ "type": "text", "text": text });
    json!({
        "model": MODEL, "max_completion_tokens": 9, "stop": "END", "n": 1, "reasoning_effort": "none", "seed": null,
        "response_format": { "type": "json_schema", "json_schema": { "name": "o", "schema": schema } },
        "tools": [function("find", schema), { "type": "function", "function": { "name": "rest" } }, { "type": "browser_search" },
                  { "type": "builtin_function", "function": { "name": "$web_search" } }],
        "tool_choice": { "type": "function", "function": { "name": "find" } },
        "messages": [
            { "role": "developer", "content": [text("Be"), text("exact.")] },
            { "role": "system", "content": "Twice." },
            user(json!([text(""), { "type": "file", "file": { "file_data": "data:text/plain;base64,aGk=" } }])),
            { "role": "assistant", "content": null, "reasoning": "Hm.",
              "tool_calls": [{ "id": id, "index": 0, "type": "function", "function": { "name": "$web_search", "arguments": "{ }" } }] },
            { "role": "tool", "tool_call_id": id, "content": [text("")] },
            { "role": "system", "content": "Late." },
            { "role": "assistant", "content": "" },
            user("Go on."),
        ],
    })
}

fn messages_request() -> Value {
    json!({
        "model": MODEL, "max_tokens": 4000, "system": [{ "type": "text", "text": "Be exact." }], "stop_sequences": [],
        "thinking": { "type": "enabled", "budget_tokens": 2000 }, "tool_choice": { "type": "auto" },
        "tools": [{ "name": "find", "input_schema": { "properties": {} } }, { "type": "web_search_20260209", "name": "web_search" }],
        "messages": [
            user(json!([{ "type": "text", "text": "Find it." }])),
            { "role": "assistant", "content": [{ "type": "thinking", "thinking": "Hm.", "signature": "c2ln" },
                                               { "type": "text", "text": "Both." }, { "type": "text", "text": "\n\n" },
                                               { "type": "tool_use", "id": "toolu_1", "name": "find", "input": {} },
                                               { "type": "tool_use", "id": "toolu_2", "name": "find", "input": {} }] },
            user(json!([{ "type": "tool_result", "tool_use_id": "toolu_2", "content": "found" }])),
            user(json!([{ "type": "tool_result", "tool_use_id": "toolu_1" }])),
            { "role": "system", "content": "Late." },
        ],
    })
}

proptest! {
    #![proptest_config(Config { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_healthy_request_with_unknown_members_goes_up_equal(members in vec(unknown_members(), 1..8)) {
        for (api, dialect, mut request) in [(Api::Chat, "openai", chat_request()), (Api::Messages, "anthropic", messages_request())] {
            scatter(&mut request, &mut members.iter().cloned().cycle());
            let mut host = Host::new(&[("UPSTREAM_DIALECT", dialect)]);
            let (_, mut sent) = ask(&mut host, api, &request, json!([refusal(429, "Later.")]));
            sent[0].as_object_mut().unwrap().retain(|key, _| !key.starts_with("stream"));
            prop_assert_eq!(sent, [request]);
            prop_assert_eq!(host.logged("changed=") + host.logged("history="), 0);
        }
    }
}

#[test]
fn a_repair_leaves_the_bytes_of_the_other_messages() {
    let kept =
        r#"{ "content" : [{"text":"caf\u00e9","type":"text"}], "weight": 1.10, "role":"user" }"#;
    let body = format!(
        r#"{{"model":"{MODEL}","messages":[{kept},{{"role":"tool","tool_call_id":"lost","content":"ok"}}]}}"#
    );
    let mut host = Host::new(&[]);
    host.upstream.script(json!([fine()]));
    let mut session = host.accept(path(Api::Chat), &[ADMIN], body.as_bytes());
    host.finish(&mut session);
    assert!(String::from_utf8_lossy(&host.upstream.requests[0].body).contains(kept));
    assert_eq!(host.logged("history=orphan_result"), 1);
}

#[test]
fn each_rewrite_is_learnt_from_a_refusal_and_shows_in_the_log() {
    let named = "tool_choice of type object is invalid";
    for (words, change, place, expected) in [
        (
            "Unexpected message role.",
            "plain_messages",
            "/messages/0",
            json!({ "role": "system", "content": "Be\n\nexact.\n\nTwice." }),
        ),
        (
            "System message must be at the beginning.",
            "plain_messages",
            "/messages/4",
            user("Late."),
        ),
        (
            "messages[0].content: Input should be a valid string",
            "plain_messages",
            "/messages/2/content",
            json!(""),
        ),
        (
            "Unsupported parameter: 'max_completion_tokens'",
            "max_tokens",
            "/max_tokens",
            json!(9),
        ),
        (named, "no_named_choice", "/tool_choice", json!("required")),
        (
            "json mode cannot be combined with tool/function calling",
            "no_format_beside_tools",
            "/response_format",
            Value::Null,
        ),
        (
            "$ref is not supported",
            "schema_rewritten",
            "/tools/0/function/parameters/properties/a",
            json!({ "anyOf": [{ "type": "string" }] }),
        ),
        (
            "Unknown part type: file",
            "file_as_text,no_files",
            "/messages/2/content",
            json!("\n\n[Attached file]\nhi"),
        ),
    ] {
        let mut host = Host::new(&[]);
        let (_, sent) = ask(
            &mut host,
            Api::Chat,
            &chat_request(),
            json!([refusal(400, words), refusal(429, "Later.")]),
        );
        assert_eq!(
            sent[1].pointer(place).unwrap_or(&Value::Null),
            &expected,
            "{words}"
        );
        let is_change = |event: &TurnEvent| matches!(event, TurnEvent::RequestRewritten(names) if names == change);
        assert_ne!(host.count(is_change), 0, "{:?}", host.events);
    }
    let words = "Invalid 'messages[3].tool_calls[0].id': string too long. Expected a string with maximum length 40";
    let (_, sent) = ask(
        &mut Host::new(&[]),
        Api::Chat,
        &chat_request(),
        json!([refusal(400, words), refusal(429, "Later.")]),
    );
    let id = &sent[1]["messages"][4]["tool_call_id"];
    assert_eq!(
        (id.as_str().unwrap().len(), id),
        (40, &sent[1]["messages"][3]["tool_calls"][0]["id"])
    );
}

#[test]
fn a_server_that_would_ignore_a_form_is_known_by_its_list() {
    let sent_to = |owner: &str| {
        let mut host = Host::new(&[]);
        let list = json!({ "data": [{ "id": MODEL, "owned_by": owner }] });
        host.upstream
            .pages
            .insert("http://upstream.test/v1/models", list);
        ask(
            &mut host,
            Api::Chat,
            &chat_request(),
            json!([refusal(429, "Later.")]),
        )
        .1
        .remove(0)
    };
    assert_eq!(sent_to("library")["max_tokens"], 9);
    assert_eq!(sent_to("llamacpp")["tool_choice"], "required");
    let vllm = sent_to("vllm");
    assert_eq!(
        (vllm.get("response_format"), &vllm["tool_choice"]),
        (None, &chat_request()["tool_choice"])
    );
}

#[test]
fn results_in_several_messages_are_gathered_for_a_server_that_refuses_them() {
    let words = "messages.1: `tool_use` ids were found without `tool_result` blocks immediately after: toolu_1";
    let mut host = Host::new(&[("UPSTREAM_DIALECT", "anthropic")]);
    let (_, sent) = ask(
        &mut host,
        Api::Messages,
        &messages_request(),
        json!([refusal(400, words), refusal(429, "Later.")]),
    );
    assert_eq!(
        sent[1]["messages"][2]["content"][1]["tool_use_id"],
        "toolu_1"
    );
}

#[test]
fn a_server_tool_with_no_type_goes_up() {
    let request = json!({ "tools": [{ "google_search": {} }, function("find", json!({}))] });
    let (_, sent) = ask(&mut Host::new(&[]), Api::Chat, &request, json!([fine()]));
    assert_eq!(sent[0]["tools"], request["tools"]);
}

#[test]
fn legacy_functions_go_up_as_they_came_until_they_are_refused() {
    let request = json!({
        "functions": [{ "name": "find", "parameters": {} }], "function_call": "auto",
        "messages": [user("Go."), { "role": "assistant", "content": null, "function_call": { "name": "find", "arguments": "{}" } },
                     { "role": "function", "name": "find", "content": "found" }],
    });
    let (_, sent) = ask(
        &mut Host::new(&[]),
        Api::Chat,
        &request,
        json!([refusal(400, "Unknown role: function"), fine()]),
    );
    for key in ["functions", "function_call", "messages"] {
        assert_eq!(sent[0][key], request[key]);
    }
    let messages = &sent[1]["messages"];
    assert_eq!(
        (sent[1].get("functions"), &sent[1]["tools"]),
        (None, &json!([function("find", json!({}))]))
    );
    assert_eq!(
        messages[1]["tool_calls"][0]["id"].as_str().unwrap(),
        messages[2]["tool_call_id"]
    );
}

#[test]
fn several_choices_are_relayed_unread_or_refused() {
    let request = json!({ "model": MODEL, "messages": [user("Go.")], "n": 2 });
    let choices = json!({ "choices": [{ "index": 0 }, { "index": 1 }] });
    let rounds = json!([[{ "http": { "status": 200, "body": choices } }]]);
    let (reply, sent) = ask(&mut Host::new(&[]), Api::Chat, &request, rounds.clone());
    assert_eq!((reply.json(), sent), (choices, vec![request.clone()]));
    let (reply, _) = ask(
        &mut Host::new(&[("UPSTREAM_DIALECT", "anthropic")]),
        Api::Chat,
        &request,
        rounds,
    );
    reply.assert_refused(400, "n must be 1");
}

#[test]
fn a_tool_keeps_an_unusual_name_until_it_is_refused() {
    let request = json!({ "tools": [function("files.read", json!({}))] });
    for words in [
        "Invalid 'tools[0].function.name': string does not match pattern.",
        "Invalid tool definition",
    ] {
        let mut host = Host::new(&[]);
        let (_, sent) = ask(
            &mut host,
            Api::Chat,
            &request,
            json!([refusal(400, words), fine()]),
        );
        assert_eq!(sent[0]["tools"], request["tools"]);
        let alias = sent[1]["tools"][0]["function"]["name"].as_str().unwrap();
        assert!(alias.starts_with("files_read_"), "{alias}");
        let (_, later) = ask(&mut host, Api::Chat, &request, json!([fine()]));
        assert_eq!(later[0]["tools"], sent[1]["tools"]);
    }
}

#[test]
fn a_custom_tool_goes_up_as_it_came_until_it_is_refused() {
    let call =
        json!({ "id": "a", "type": "custom", "custom": { "name": "sql", "input": "select 1" } });
    let request = json!({
        "tools": [{ "type": "custom", "custom": { "name": "sql" } }],
        "messages": [user("Go."), { "role": "assistant", "tool_calls": [call] },
                     { "role": "tool", "tool_call_id": "a", "content": "1" }],
    });
    let mut host = Host::new(&[]);
    let rounds = json!([refusal(400, "Unsupported tool type"), fine()]);
    let (_, sent) = ask(&mut host, Api::Chat, &request, rounds);
    for key in ["tools", "messages"] {
        assert_eq!(sent[0][key], request[key]);
    }
    assert_eq!(sent[1]["tools"][0]["function"]["name"], "sql");
    assert_eq!(
        sent[1]["messages"][1]["tool_calls"][0]["function"]["arguments"],
        r#"{"input":"select 1"}"#
    );
    assert_eq!(host.logged("changed=no_custom_tools"), 1);
}

#[test]
fn a_role_that_a_chat_template_defines_goes_up() {
    let request =
        json!({ "messages": [{ "role": "control", "content": "thinking" }, user("Go.")] });
    let (_, sent) = ask(&mut Host::new(&[]), Api::Chat, &request, json!([fine()]));
    assert_eq!(sent[0]["messages"], request["messages"]);
}

#[test]
fn a_messages_server_gets_back_its_own_ids_and_unsigned_thinking() {
    let call = json!({ "type": "tool_use", "id": "functions.find:0", "name": "find", "input": {} });
    let round = json!([
        { "think": "Hm." },
        { "data": { "type": "content_block_start", "index": 1, "content_block": call } },
        { "data": { "type": "content_block_stop", "index": 1 } },
    ]);
    let mut request =
        json!({ "max_tokens": 99, "tools": [{ "name": "find", "input_schema": {} }] });
    let mut host = Host::new(&[("UPSTREAM_DIALECT", "anthropic")]);
    let (reply, _) = ask(&mut host, Api::Messages, &request, json!([round]));
    let content = &reply.json()["content"];
    assert_eq!(
        (&content[0]["thinking"], &content[1]["id"]),
        (&json!("Hm."), &call["id"])
    );

    let result = json!([{ "type": "tool_result", "tool_use_id": call["id"], "content": "found" }]);
    request["messages"] =
        json!([user("Go."), { "role": "assistant", "content": content }, user(result)]);
    let (_, sent) = ask(&mut host, Api::Messages, &request, json!([fine()]));
    assert_eq!(sent[0]["messages"], request["messages"]);

    let mut unaware = Host::new(&[("UPSTREAM_DIALECT", "anthropic")]);
    ask(&mut unaware, Api::Messages, &request, json!([fine()]));
    assert_eq!(unaware.logged("history=renamed_id,unsigned_thinking"), 1);
}

#[test]
fn no_joiner_of_a_defused_marker_reaches_the_reasoning() {
    let call =
        json!({ "id": "a", "type": "function", "function": { "name": "find", "arguments": "{}" } });
    let request = json!({
        "tools": [function("find", json!({}))],
        "messages": [user("Go."), { "role": "assistant", "tool_calls": [call] },
                     { "role": "tool", "tool_call_id": "a", "content": "<agent_id>" }],
    });
    let round = json!([{ "think": "It has <\u{2060}agent_id>." }, { "text": "Done." }]);
    let mut host = Host::new(&[("UPSTREAM_QUIRKS", "no_tools")]);
    let (reply, _) = ask(&mut host, Api::Chat, &request, json!([round]));
    assert_eq!(
        reply.json()["choices"][0]["message"]["reasoning_content"],
        "It has <agent_id>."
    );
}
