//! What each dialect makes of each API's request.

use super::*;

fn image() -> Value {
    json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "QU/D"}})
}

fn image_url() -> Value {
    json!({"type": "image_url", "image_url": {"url": "data:image/png;base64,QU/D"}})
}

/// One conversation, as each API writes it.
fn same_request(api: Api) -> Value {
    let schema = json!({"type": "object"});
    match api {
        Api::Messages => json!({
            "system": "Be brief.", "max_tokens": 99, "temperature": 0.5, "top_p": 0.9,
            "tools": [tool("Bash")], "tool_choice": {"type": "tool", "name": "Bash", "disable_parallel_tool_use": true},
            "messages": [user(json!([text("Look"), image()])), assistant(json!([text("Ok"), call("a")])),
                         user(json!([result("a", "línea\n")]))],
        }),
        Api::Chat => json!({
            "max_tokens": 99, "temperature": 0.5, "top_p": 0.9, "parallel_tool_calls": false,
            "tools": [function("Bash")], "tool_choice": {"type": "function", "function": {"name": "Bash"}},
            "messages": [system("Be brief."), user(json!([text("Look"), image_url()])),
                         {"role": "assistant", "content": "Ok", "tool_calls": chat_call("a", "Bash", "{}")["tool_calls"]},
                         chat_result("a", "línea\n")],
        }),
        Api::Ollama => unreachable!("it has no tool choice"),
        Api::Responses => json!({
            "instructions": "Be brief.", "max_output_tokens": 99, "temperature": 0.5, "top_p": 0.9,
            "tools": [{"type": "function", "name": "Bash", "parameters": schema}], "parallel_tool_calls": false,
            "tool_choice": {"type": "function", "name": "Bash"},
            "input": [user(json!([{"type": "input_text", "text": "Look"},
                                  {"type": "input_image", "image_url": "data:image/png;base64,QU/D"}])),
                      assistant(json!([{"type": "output_text", "text": "Ok"}])),
                      {"type": "function_call", "call_id": "a", "name": "Bash", "arguments": "{}"},
                      {"type": "function_call_output", "call_id": "a", "output": "línea\n"}],
        }),
    }
}

#[test]
fn every_api_reaches_an_upstream_as_its_own_client_would_write_it() {
    for (dialect, native) in [
        (Dialect::OpenAi, Api::Chat),
        (Dialect::Anthropic, Api::Messages),
    ] {
        let mut expected = same_request(native);
        expected["model"] = "m".into();
        expected["stream"] = true.into();
        if dialect == Dialect::OpenAi {
            expected["stream_options"] = json!({"include_usage": true});
        }
        for api in [Api::Messages, Api::Chat, Api::Responses] {
            let mut expected = expected.clone();
            if dialect == Dialect::Anthropic && api != native {
                expected["cache_control"] = json!({"type": "ephemeral"});
            }
            if dialect == Dialect::OpenAi && api != native {
                expected["tool_choice"] = "required".into();
            }
            let sent = send(api, same_request(api), &target(dialect));
            assert_eq!(
                (&sent.body, sent.repairs.as_slice()),
                (&expected, &[][..]),
                "{api} to {dialect}"
            );
        }
    }
}

#[test]
fn each_dialect_has_its_own_address_and_key_field() {
    for (dialect, path, field, value) in [
        (
            Dialect::OpenAi,
            "/chat/completions",
            "authorization",
            "Bearer secret",
        ),
        (
            Dialect::Qwen,
            "/api/v2/chat/completions?chat_id=chat-1",
            "authorization",
            "Bearer secret",
        ),
        (Dialect::Anthropic, "/v1/messages", "x-api-key", "secret"),
    ] {
        let request = send(Api::Chat, json!({}), &target(dialect)).request;
        assert_eq!(request.url, format!("http://upstream.test{path}"));
        assert_eq!(request.headers.get(field), Some(value));
    }
}

#[test]
fn anthropic_headers_pass_only_to_anthropic_and_the_clients_key_never() {
    let headers: Headers = [
        ("anthropic-beta", "a"),
        ("Anthropic-Beta", "b"),
        ("anthropic-version", "2026-10-21"),
        ("x-api-key", "mine"),
    ]
    .into_iter()
    .collect();
    let sent = |dialect| {
        let conversation = decode(
            Api::Messages,
            &headers,
            complete(Api::Messages, json!({})).into(),
            9,
        )
        .unwrap();
        ask(
            &conversation.prepared(&target(dialect)).unwrap(),
            &target(dialect),
            None,
        )
        .headers
    };
    let fields = ["anthropic-beta", "anthropic-version", "x-api-key"];
    let (anthropic, openai) = (sent(Dialect::Anthropic), sent(Dialect::OpenAi));
    assert_eq!(
        fields.map(|name| anthropic.get(name)),
        [Some("a,b"), Some("2026-10-21"), Some("secret")]
    );
    assert_eq!(fields.map(|name| openai.get(name)), [None; 3]);
}

#[test]
fn unknown_members_of_a_message_reach_only_an_upstream_of_the_same_protocol() {
    let cached = json!({"type": "text", "text": "Hi", "cache_control": {"type": "ephemeral"}});
    let request = json!({"novel": [1], "messages": [{"role": "user", "novel": 2, "content": [cached, {"type": "novel"}]}]});
    for (api, own, other) in [
        (Api::Messages, Dialect::Anthropic, Dialect::OpenAi),
        (Api::Chat, Dialect::OpenAi, Dialect::Anthropic),
    ] {
        let kept = send(api, request.clone(), &target(own)).body;
        assert_eq!(
            (&kept["novel"], &kept["messages"]),
            (&request["novel"], &request["messages"])
        );
        let sent = send(api, request.clone(), &target(other));
        assert_eq!(sent.body["messages"], json!([user("Hi")]));
        assert_eq!(sent.body["novel"], request["novel"]);
        assert_eq!(
            sent.conversation.changes.to_string(),
            "-cache_control,-novel"
        );
        assert_eq!(sent.repairs, [HistoryRepair::BlockLeftOut]);
    }
}

#[test]
fn numbers_key_order_and_escapes_stay_as_written() {
    let input = r#"{"z": 1.10, "a": 12345678901234567890123, "s": "\u00e9\/"}"#;
    let body = format!(
        r#"{{"model":"m","messages":[{{"role":"assistant","content":[{{"type":"tool_use","id":"a","name":"T","input":{input}}}]}}]}}"#
    );
    assert!(
        try_send(Api::Messages, body.clone(), &target(Dialect::Anthropic))
            .unwrap()
            .text()
            .contains(input)
    );
    let openai = try_send(Api::Messages, body, &target(Dialect::OpenAi))
        .unwrap()
        .body;
    assert_eq!(
        openai["messages"][0]["tool_calls"][0]["function"]["arguments"],
        input
    );
}

#[test]
fn reasoning_goes_back_to_an_openai_upstream() {
    let thinking = json!({"type": "thinking", "thinking": "Hm", "signature": ""});
    let reasoning =
        json!({"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm"}]});
    for (api, request) in [
        (
            Api::Messages,
            json!({"messages": [assistant(json!([thinking, text("Ok")]))]}),
        ),
        (
            Api::Chat,
            json!({"messages": [{"role": "assistant", "content": "Ok", "reasoning_content": "Hm"}]}),
        ),
        (
            Api::Responses,
            json!({"input": [reasoning, assistant("Ok")]}),
        ),
    ] {
        let sent = send(api, request, &target(Dialect::OpenAi)).body;
        assert_eq!(
            sent["messages"],
            json!([{"role": "assistant", "content": "Ok", "reasoning_content": "Hm"}])
        );
    }
}

#[test]
fn an_image_in_a_result_follows_it_as_a_user_message() {
    let messages = [
        assistant(json!([call("a")])),
        user(json!([result("a", json!([text("Shot"), image()]))])),
    ];
    let sent = send(
        Api::Messages,
        json!({"messages": messages}),
        &target(Dialect::OpenAi),
    )
    .body;
    assert_eq!(sent["messages"][1], chat_result("a", "Shot"));
    assert_eq!(sent["messages"][2], user(json!([image_url()])));
}

#[test]
fn an_attachment_that_cannot_cross_leaves_a_note() {
    let stored = json!({"type": "document", "source": {"type": "file", "file_id": "f"}});
    for (block, dialect) in [(stored, Dialect::OpenAi), (image(), Dialect::Qwen)] {
        let sent = send(
            Api::Messages,
            json!({"messages": [user(json!([block]))]}),
            &target(dialect),
        );
        assert!(
            sent.body["messages"][0]["content"]
                .as_str()
                .unwrap()
                .contains("cannot be shown")
        );
        assert_eq!(sent.repairs, [HistoryRepair::AttachmentLeftOut]);
    }
    let notes = json!({"type": "document", "title": "Notes", "source": {"type": "text", "data": "Buy milk"}});
    let sent = send(
        Api::Messages,
        json!({"messages": [user(json!([notes]))]}),
        &target(Dialect::OpenAi),
    );
    assert_eq!(sent.body["messages"], json!([user("Notes\nBuy milk")]));
}

#[test]
fn stop_sequences_go_to_the_upstream_and_to_the_parser() {
    let five = ["a", "b", "c", "d", "e"];
    for (dialect, count, field, upstream, parser) in [
        (Dialect::OpenAi, 2, "stop", 2, 2),
        (Dialect::OpenAi, 5, "stop", 4, 5),
        (Dialect::Anthropic, 5, "stop_sequences", 5, 0),
        (Dialect::Qwen, 2, "stop", 0, 2),
    ] {
        let sent = send(
            Api::Messages,
            json!({"stop_sequences": five[..count]}),
            &target(dialect),
        );
        assert_eq!(sent.body[field].as_array().map_or(0, Vec::len), upstream);
        assert_eq!(
            sent.conversation
                .parser_options(&target(dialect), Default::default())
                .stop_sequences
                .len(),
            parser
        );
    }
    assert_eq!(
        send(Api::Chat, json!({"stop": "x"}), &target(Dialect::Anthropic)).body["stop_sequences"],
        json!(["x"])
    );
}

#[test]
fn the_output_limit_is_lowered_to_the_models_maximum_and_never_by_an_estimate() {
    let limit = |asked: u64, prompt_bytes: usize, context_window, max_output_tokens| {
        let request = json!({"max_tokens": asked, "messages": [user("x".repeat(prompt_bytes))]});
        let target = ModelServer {
            context_window,
            max_output_tokens,
            ..target(Dialect::OpenAi)
        };
        send(Api::Messages, request, &target).body["max_tokens"]
            .as_u64()
            .unwrap()
    };
    assert_eq!(limit(32_000, 9, None, None), 32_000);
    assert_eq!(limit(32_000, 9, None, Some(8192)), 8192);
    assert_eq!(limit(32_000, 200_000, Some(32_768), None), 32_000);
}

#[test]
fn a_thinking_budget_stays_below_a_lowered_limit() {
    let request =
        json!({"max_tokens": 32_000, "thinking": {"type": "enabled", "budget_tokens": 31_999}});
    for (most, budget) in [
        (None, json!(31_999)),
        (Some(8192), json!(8191)),
        (Some(1000), Value::Null),
    ] {
        let target = ModelServer {
            max_output_tokens: most,
            ..target(Dialect::Anthropic)
        };
        assert_eq!(
            send(Api::Messages, request.clone(), &target).body["thinking"]["budget_tokens"],
            budget
        );
    }
}

#[test]
fn openai_settings_become_ones_that_anthropic_accepts() {
    let untyped =
        json!({"type": "function", "function": {"name": "T", "parameters": {"properties": {}}}});
    let bare = json!({"type": "function", "function": {"name": "U", "parameters": {}}});
    let sent = send(
        Api::Chat,
        json!({"temperature": 1.7, "tools": [untyped, bare]}),
        &target(Dialect::Anthropic),
    )
    .body;
    assert_eq!(
        (&sent["temperature"], &sent["max_tokens"]),
        (&json!(1), &json!(8192))
    );
    for tool in sent["tools"].as_array().unwrap() {
        assert_eq!(
            tool["input_schema"],
            json!({"type": "object", "properties": {}})
        );
    }
    let sent = send(
        Api::Chat,
        json!({"temperature": 0, "reasoning_effort": "minimal"}),
        &target(Dialect::Anthropic),
    )
    .body;
    assert_eq!(
        (&sent["thinking"]["type"], &sent["output_config"]["effort"]),
        (&json!("adaptive"), &json!("low"))
    );
    assert!(sent.get("temperature").is_none());
}

#[test]
fn a_json_schema_for_the_output_reaches_every_dialect() {
    let schema = json!({"required": ["title"]});
    for (api, request) in [
        (
            Api::Messages,
            json!({"output_config": {"format": {"type": "json_schema", "schema": schema}}}),
        ),
        (
            Api::Chat,
            json!({"response_format": {"type": "json_schema", "json_schema": {"name": "n", "schema": schema}}}),
        ),
        (
            Api::Responses,
            json!({"text": {"format": {"type": "json_schema", "name": "n", "schema": schema}}}),
        ),
    ] {
        let sent = |dialect| send(api, request.clone(), &target(dialect));
        assert_eq!(
            sent(Dialect::OpenAi).body["response_format"]["json_schema"]["schema"],
            schema
        );
        assert_eq!(
            sent(Dialect::Anthropic).body["output_config"]["format"]["schema"],
            schema
        );
        let qwen = sent(Dialect::Qwen);
        assert!(
            qwen.body["messages"][0]["content"]
                .as_str()
                .unwrap()
                .contains(&schema.to_string())
        );
        assert!(
            qwen.conversation
                .parser_options(&target(Dialect::Qwen), Default::default())
                .json_output
        );
    }
}

#[test]
fn qwen_thinks_by_the_models_suffix() {
    for (model, thinking) in [("qwen3-max", false), ("qwen3-max-Thinking", true)] {
        let sent = send(Api::Chat, json!({"model": model}), &target(Dialect::Qwen));
        assert_eq!(
            (&sent.body["model"], &sent.body["messages"][0]["content"]),
            (&json!("qwen3-max"), &json!("Hi"))
        );
        assert_eq!(
            sent.body["messages"][0]["feature_config"]["thinking_enabled"],
            thinking
        );
        let chat = crate::protocol::request::new_chat(
            &sent.conversation,
            &target(Dialect::Qwen),
            Time::default(),
        );
        assert_eq!(
            serde_json::from_slice::<Value>(&chat.body).unwrap()["models"],
            json!(["qwen3-max"])
        );
    }
}

#[test]
fn a_qwen_chat_id_must_fit_in_a_url() {
    let read = |body: &str| crate::protocol::request::chat_id(body.as_bytes());
    assert_eq!(
        read(r#"{"success":true,"data":{"id":"0a-1"}}"#).unwrap(),
        "0a-1"
    );
    assert!(
        read(r#"{"data":{"id":"a&b=c"}}"#)
            .unwrap_err()
            .message
            .contains("malformed id")
    );
    assert_eq!(
        read(r#"{"success":false,"data":{"code":"RateLimited","num":2}}"#)
            .unwrap_err()
            .status,
        429
    );
}

#[test]
fn a_conversation_is_left_whole_for_the_next_upstream() {
    let body = complete(Api::Messages, same_request(Api::Messages));
    let original = decode(Api::Messages, &Headers::default(), body.clone().into(), 128).unwrap();
    for dialect in [Dialect::Qwen, Dialect::OpenAi, Dialect::Anthropic] {
        let upstream = target(dialect);
        let request = ask(&original.prepared(&upstream).unwrap(), &upstream, None);
        assert_eq!(
            request,
            try_send(Api::Messages, body.clone(), &upstream)
                .unwrap()
                .request
        );
    }
}
