//! What particular agents send.

use super::*;
use toolgate_parser::ToolKind;

#[test]
fn claude_codes_billing_line_reaches_only_anthropic() {
    let request = json!({"system": [text("x-anthropic-billing-header: cc_version=2.1.7f7;"), text("Be brief.")]});
    let sent = |dialect| send(Api::Messages, request.clone(), &target(dialect)).body;
    assert_eq!(sent(Dialect::OpenAi)["messages"][0], system("Be brief."));
    assert_eq!(sent(Dialect::Anthropic)["system"], request["system"]);
}

#[test]
fn a_loaded_deferred_tool_is_offered_and_the_placeholder_is_not() {
    let deferred =
        |name| json!({"name": name, "input_schema": {"type": "object"}, "defer_loading": true});
    let loaded = result(
        "a",
        json!([{"type": "tool_reference", "tool_name": "WebFetch"}]),
    );
    let request = json!({
        "tools": [deferred("DeferredToolPlaceholder"), deferred("WebFetch")],
        "messages": [assistant(json!([call("a")])), user(json!([loaded]))],
    });
    let sent = send(Api::Messages, request.clone(), &target(Dialect::OpenAi));
    assert_eq!(sent.body["tools"], json!([function("WebFetch")]));
    assert_eq!(
        sent.body["messages"][1]["content"],
        "The tool WebFetch is loaded and can be called."
    );
    let sent = send(Api::Messages, request.clone(), &target(Dialect::Anthropic));
    assert_eq!(
        (&sent.body["tools"], &sent.body["messages"]),
        (&request["tools"], &request["messages"])
    );
    assert!(
        sent.conversation
            .tools()
            .spec("DeferredToolPlaceholder")
            .is_none()
    );
}

#[test]
fn a_request_made_only_to_search_is_refused_where_nothing_can_search() {
    let request = json!({"tools": [{"type": "web_search_20250305", "name": "web_search"}]});
    for target in [
        target(Dialect::OpenAi),
        target(Dialect::Qwen),
        by_prompt(Dialect::Anthropic),
    ] {
        assert!(refusal(Api::Messages, request.clone(), &target).contains("web_search_20250305"));
    }
}

#[test]
fn the_token_estimate_counts_tools_and_not_an_images_bytes() {
    let estimate = |request| {
        send(Api::Messages, request, &target(Dialect::OpenAi))
            .conversation
            .estimate_input_tokens()
    };
    let bare = estimate(json!({}));
    let described = estimate(json!({"tools": [{"name": "T", "description": "word".repeat(1000)}]}));
    assert!((1000..1020).contains(&(described - bare)));
    let image = json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "A".repeat(400_000)}});
    assert!((1000..2000).contains(&estimate(json!({"messages": [user(json!([image]))]}))));
}

#[test]
fn codexs_opening_becomes_one_system_and_one_user_message() {
    let developer = |content| json!({"type": "message", "role": "developer", "content": content});
    let request = json!({
        "input": [developer("A"), developer("B"), user("C"), user("D")],
        "tools": [{"type": "web_search"}], "tool_choice": "auto", "parallel_tool_calls": true,
        "store": false, "include": ["reasoning.encrypted_content"], "previous_response_id": null,
    });
    let expected = json!({"model": "m", "messages": [system("A\n\nB"), user("C\n\nD")],
                          "stream": true, "stream_options": {"include_usage": true}});
    assert_eq!(
        send(Api::Responses, request, &target(Dialect::OpenAi)).body,
        expected
    );
}

#[test]
fn codexs_tools_are_flat_functions_wherever_they_are_declared() {
    let plain = |name| json!({"type": "function", "name": name, "parameters": {"type": "object"}});
    let goals = json!({"type": "namespace", "name": "goals", "tools": [plain("get")]});
    let patch = json!({"type": "custom", "name": "patch", "format": {"type": "grammar", "definition": "start: X"}});
    let request = json!({
        "tools": [patch, {"type": "tool_search", "execution": "client", "parameters": {"type": "object"}}],
        "input": [
            {"type": "additional_tools", "tools": [goals]},
            {"type": "function_call", "call_id": "a", "namespace": "goals", "name": "get", "arguments": "{}"},
            {"type": "custom_tool_call", "call_id": "b", "name": "patch", "input": "{'not': JSON\n"},
            {"type": "tool_search_call", "call_id": "c", "execution": "client", "arguments": {"query": "x"}},
            {"type": "function_call_output", "call_id": "a", "output": "1"},
            {"type": "custom_tool_call_output", "call_id": "b", "output": [{"type": "input_text", "text": "2"}]},
            {"type": "tool_search_output", "call_id": "c", "tools": [plain("found"), goals]},
        ],
    });
    let sent = send(Api::Responses, request, &target(Dialect::OpenAi));
    assert_eq!(
        tool_names(&sent),
        ["patch", "tool_search", "goals__get", "found"]
    );
    assert!(
        sent.body["tools"][0]["function"]["description"]
            .as_str()
            .unwrap()
            .ends_with("start: X")
    );
    let calls = &sent.body["messages"][0]["tool_calls"];
    assert_eq!(calls[0]["function"]["name"], "goals__get");
    assert_eq!(
        calls[1]["function"]["arguments"],
        r#"{"input":"{'not': JSON\n"}"#
    );
    assert!(
        sent.body["messages"][3]["content"]
            .as_str()
            .unwrap()
            .contains("found")
    );
    assert_eq!(sent.repairs, []);
    let tools = sent.conversation.tools();
    assert_eq!(
        tools.spec("goals__get").unwrap().namespace,
        Some(("goals".into(), "get".into()))
    );
    assert_eq!(
        ["patch", "tool_search"].map(|name| tools.spec(name).unwrap().kind),
        [ToolKind::Freeform, ToolKind::Search]
    );
}

#[test]
fn the_legacy_function_fields_still_work() {
    let request = json!({
        "functions": [{"name": "Bash", "parameters": {"type": "object"}}], "function_call": {"name": "Bash"},
        "messages": [{"role": "assistant", "content": null, "function_call": {"name": "Bash", "arguments": "{}"}},
                     {"role": "function", "name": "Bash", "content": "ok"}],
    });
    let sent = send(Api::Chat, request, &target(Dialect::Anthropic)).body;
    assert_eq!(
        (&sent["tools"], &sent["tool_choice"]["name"]),
        (&json!([tool("Bash")]), &json!("Bash"))
    );
    assert_eq!(
        sent["messages"][1]["content"][0],
        result(
            sent["messages"][0]["content"][0]["id"].as_str().unwrap(),
            "ok"
        )
    );
}

#[test]
fn data_in_place_of_a_results_text_is_shown_as_json() {
    for data in [
        json!({"ok": true}),
        json!([1, 2]),
        json!(7),
        json!([{"type": "file", "name": "a.txt"}, {"type": "dir"}]),
    ] {
        let messages = [
            chat_call("a", "Bash", "{}"),
            json!({"role": "tool", "tool_call_id": "a", "content": data}),
        ];
        let sent = send(
            Api::Chat,
            json!({"messages": messages}),
            &target(Dialect::OpenAi),
        )
        .body;
        assert_eq!(sent["messages"][1]["content"], data.to_string());
    }
}
