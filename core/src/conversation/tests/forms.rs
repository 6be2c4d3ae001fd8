//! The forms that every server gets, with nothing learnt.

use super::*;

#[test]
fn references_are_written_out_unless_they_never_end() {
    let sent = |schema: &Value| {
        let request = json!({"tools": [{"name": "f", "input_schema": schema}]});
        send(Api::Messages, request, &target(Dialect::OpenAi)).body["tools"][0]["function"]["parameters"]
            .take()
    };
    let unit = json!({"enum": ["m", "ft"]});
    let schema = json!({"$defs": {"Unit": unit}, "properties": {
        "a": {"$ref": "#/$defs/Unit", "description": "Own."},
        "b": {"allOf": [{"$ref": "#/$defs/Unit"}]},
        "oneOf": {"oneOf": [{"items": {"$ref": "#/properties/b"}}, {"const": {"oneOf": 1}}]},
    }});
    let expected = json!({"properties": {
        "a": {"enum": ["m", "ft"], "description": "Own."},
        "b": unit,
        "oneOf": {"anyOf": [{"items": unit}, {"const": {"oneOf": 1}}]},
    }});
    assert_eq!(sent(&schema), expected);
    let next = |at: usize| json!({"$ref": format!("#/$defs/{}", at + 1)});
    let mut doubling: serde_json::Map<_, _> = (0..14)
        .map(|at| (at.to_string(), json!({"anyOf": [next(at), next(at)]})))
        .collect();
    doubling.insert("14".into(), unit);
    for endless in [
        json!({"$defs": doubling, "$ref": "#/$defs/0"}),
        json!({"$defs": {"1": {"items": next(0)}}, "items": next(0)}),
    ] {
        assert_eq!(sent(&endless), endless);
    }
}

#[test]
fn a_named_choice_is_one_tool_that_is_required() {
    let request =
        json!({"tools": [tool("a"), tool("b")], "tool_choice": {"type": "tool", "name": "b"}});
    let sent = send(Api::Messages, request, &target(Dialect::OpenAi));
    assert_eq!(
        (tool_names(&sent), &sent.body["tool_choice"]),
        (vec!["b"], &json!("required"))
    );
}

#[test]
fn a_format_beside_tools_is_asked_for_in_words_unless_calls_stay_possible() {
    let request = json!({"tools": [function("f")], "response_format": {"type": "json_object"}});
    for target in [
        with(&[("UPSTREAM_QUIRKS", "no_format_beside_tools")]),
        by_prompt(Dialect::OpenAi),
    ] {
        let sent = send(Api::Chat, request.clone(), &target);
        assert!(
            sent.body.get("response_format").is_none() && sent.text().contains("one JSON value")
        );
    }
    let sent = send(
        Api::Responses,
        json!({"tools": [function("f")], "text": {"format": {"type": "json_object"}}}),
        &with(&[("UPSTREAM_QUIRKS", "format_beside_tools")]),
    );
    assert_eq!(sent.body["response_format"]["type"], "json_object");
}

#[test]
fn thinking_off_the_effort_the_limit_and_strict_cross_over() {
    let chat = |api, request| send(api, request, &target(Dialect::OpenAi)).body;
    for (api, off) in [
        (Api::Messages, json!({"thinking": {"type": "disabled"}})),
        (Api::Responses, json!({"reasoning": {"effort": "none"}})),
    ] {
        let body = chat(api, off);
        assert_eq!(
            (&body["reasoning_effort"], &body["chat_template_kwargs"]),
            (&json!("none"), &json!({"enable_thinking": false}))
        );
    }
    assert_eq!(
        chat(Api::Messages, json!({"output_config": {"effort": "max"}}))["reasoning_effort"],
        "high"
    );
    assert_eq!(
        chat(Api::Responses, json!({"max_output_tokens": 7}))["max_tokens"],
        7
    );
    let strict = json!({"tools": [{"type": "function", "name": "f", "strict": true}]});
    assert_eq!(
        chat(Api::Responses, strict.clone())["tools"][0]["function"]["strict"],
        true
    );
    assert_eq!(
        send(Api::Responses, strict, &target(Dialect::Anthropic)).body["tools"][0]["strict"],
        true
    );
}

fn settings(pairs: &[(&str, &str)]) -> Result<Settings, Error> {
    Settings::from_pairs(
        &[
            &[
                ("UPSTREAM_URL", "http://upstream.test"),
                ("UPSTREAM_API_KEY", "secret"),
            ],
            pairs,
        ]
        .concat(),
    )
}

fn with(pairs: &[(&str, &str)]) -> ModelServer {
    settings(pairs).unwrap().router.upstreams[0].snapshot()
}

#[test]
fn a_query_and_extra_fields_go_with_every_request_and_stay_secret() {
    let url =
        "https://host.test/deployments/d/chat/completions?api-version=2024-10-21&sig=query-secret";
    let pairs = [
        ("UPSTREAM_URL", url),
        (
            "UPSTREAM_HEADERS",
            "Authorization: Token field-secret, X-Tags: a, b\nx-n=1",
        ),
    ];
    let request = send(Api::Chat, json!({}), &with(&pairs)).request;
    let fields = ["api-key", "authorization", "x-tags", "x-n"]
        .map(|name| request.headers.get(name).unwrap());
    assert_eq!(
        (request.url.as_str(), fields),
        (url, ["secret", "Token field-secret", "a, b", "1"])
    );
    let list = crate::protocol::request::list_models(&with(&pairs));
    assert_eq!(list.url, url.replace("chat/completions", "models"));
    assert_eq!(
        settings(&pairs)
            .unwrap()
            .redact("query-secret field-secret 2024-10-21"),
        "[redacted] [redacted] 2024-10-21"
    );
    for (bad, advice) in [
        ("no colon", "name: value"),
        ("Host: a", "sets host itself"),
        ("a: \u{7}b", "printable"),
    ] {
        assert!(
            settings(&[("UPSTREAM_HEADERS", bad)])
                .unwrap_err()
                .message
                .contains(advice),
            "{bad}"
        );
    }
}

#[test]
fn an_anthropic_style_host_also_gets_a_bearer_key() {
    for (url, bearer) in [
        ("https://host.test", Some("Bearer secret")),
        ("https://api.anthropic.com", None),
    ] {
        let target = with(&[("UPSTREAM_DIALECT", "anthropic"), ("UPSTREAM_URL", url)]);
        let headers = send(Api::Chat, json!({}), &target).request.headers;
        assert_eq!(
            (headers.get("x-api-key"), headers.get("authorization")),
            (Some("secret"), bearer)
        );
    }
}
