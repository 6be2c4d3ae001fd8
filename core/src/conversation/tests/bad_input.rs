//! Requests that are refused, and odd ones that are not.

use super::*;

fn error(body: &str) -> String {
    try_send(Api::Chat, body, &target(Dialect::OpenAi))
        .err()
        .expect("the body is refused")
        .message
}

#[test]
fn a_fault_is_named_with_its_path() {
    for (api, request, expected) in [
        (
            Api::Messages,
            json!({"messages": "Hi"}),
            "messages must be a list",
        ),
        (
            Api::Messages,
            json!({"messages": []}),
            "the request has no message",
        ),
        (
            Api::Messages,
            json!({"messages": [user("Hi"), 7]}),
            "messages[1] must be an object",
        ),
        (
            Api::Messages,
            json!({"messages": [{"content": "Hi"}]}),
            "messages[0] has no \"role\"",
        ),
        (
            Api::Chat,
            json!({"messages": [{"role": "robot"}]}),
            "messages[0].role must be",
        ),
        (
            Api::Chat,
            json!({"messages": [user(json!([text("a"), {"type": "text", "text": 1}]))]}),
            "messages[0].content[1].text must",
        ),
        (
            Api::Messages,
            json!({"tools": [{"input_schema": {}}]}),
            "tools[0] has no \"name\"",
        ),
        (
            Api::Messages,
            json!({"max_tokens": "many"}),
            "max_tokens must be a whole number",
        ),
        (
            Api::Messages,
            json!({"max_tokens": -5}),
            "max_tokens must not be negative",
        ),
        (Api::Messages, json!({"model": 4}), "model must be a string"),
        (
            Api::Chat,
            json!({"stream": "yes"}),
            "stream must be true or false",
        ),
        (
            Api::Responses,
            json!({"tools": [{"type": "namespace", "name": "n".repeat(257)}]}),
            "tools[0].name must be at most",
        ),
        (Api::Chat, json!({"n": 2}), "n must be 1"),
        (
            Api::Chat,
            json!({"tool_choice": "always"}),
            "tool_choice must be",
        ),
        (
            Api::Messages,
            json!({"tools": [tool("A")], "tool_choice": {"type": "tool", "name": "B"}}),
            "tool_choice names \"B\"",
        ),
        (
            Api::Responses,
            json!({"previous_response_id": "resp_1"}),
            "Previous response with id 'resp_1' not found",
        ),
        (
            Api::Responses,
            json!({"input": [{"type": "item_reference", "id": "x"}]}),
            "input[0] is an item_reference",
        ),
    ] {
        let message = refusal(api, request, &target(Dialect::OpenAi));
        assert!(message.starts_with(expected), "{message}");
    }
}

#[test]
fn a_body_that_is_no_json_object_is_refused() {
    for body in ["", "{", "}", "{\"a\":\"\\", "{} {}", "{\"a\" 1}", "[1,]"] {
        assert!(
            error(body).starts_with("the request body is not valid JSON"),
            "{body}"
        );
    }
    assert_eq!(error("[]"), "the request body must be an object");
    assert_eq!(error("{}"), "the request body has no \"messages\"");
}

#[test]
fn nesting_is_limited() {
    let nested = |depth| {
        format!(
            r#"{{"model":"m","messages":[{}],"x":{}{}}}"#,
            user("Hi"),
            "[".repeat(depth),
            "]".repeat(depth)
        )
    };
    assert!(decode(Api::Chat, &Headers::default(), nested(127).into(), 128).is_ok());
    assert!(error(&nested(128)).contains("MAX_JSON_DEPTH"));
    assert!(error(&"[".repeat(500_000)).contains("MAX_JSON_DEPTH"));
}

#[test]
fn a_body_as_an_editor_saves_it_reads_like_a_clean_one() {
    let saved = "\u{feff}\r\n{\r\n \"model\": \"x\", \"mod\\u0065l\": \"m\", \"tools\": null, \"max_tokens\": -1,\r\n \
                 \"messages\": [ { \"role\" : \"User\" , \"content\" : \"Hi\" } ]\r\n}\r\n";
    let target = target(Dialect::OpenAi);
    assert_eq!(
        try_send(Api::Chat, saved, &target).unwrap().body,
        send(Api::Chat, json!({"tools": null, "max_tokens": -1}), &target).body
    );
}
