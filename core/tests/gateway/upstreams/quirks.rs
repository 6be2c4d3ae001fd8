//! Each refusal, and the change that it calls for.

use serde_json::{Value, json};
use toolgate_core::Api;

use crate::support::{ADMIN, Host, MODEL, path};

pub(crate) fn refusal(status: u16, words: &str) -> Value {
    json!([{ "http": { "status": status, "body": { "error": { "message": words } } } }])
}

pub(crate) fn fine() -> Value {
    json!([{ "text": "Fine." }])
}

/// A chat request in mid-loop with `more` members.
pub(crate) fn chat(more: Value) -> Value {
    let call = json!({ "id": "call_the_first", "type": "function", "function": { "name": "find", "arguments": "{}" } });
    let image =
        json!({ "type": "image_url", "image_url": { "url": "data:image/png;base64,AAAA" } });
    let word = json!({ "type": "string", "pattern": "\\w+", "minLength": 2 });
    let tree = json!({ "type": "object", "properties": { "word": word, "next": { "$ref": "#" } } });
    let tool = |name, schema| json!({ "type": "function", "function": { "name": name, "parameters": schema, "strict": true } });
    let mut request = json!({
        "model": MODEL,
        "tools": [tool("find", tree), tool("rest", json!({ "type": "object" }))],
        "messages": [
            { "role": "system", "content": "Be exact." },
            { "role": "user", "content": "Find it." },
            { "role": "assistant", "content": "Where?" },
            { "role": "user", "content": "Here." },
            { "role": "assistant", "reasoning_content": "Look first.", "tool_calls": [call] },
            { "role": "tool", "tool_call_id": "call_the_first", "content": "found" },
            { "role": "user", "content": [{ "type": "text", "text": "And this?" }, image] },
        ],
    });
    request
        .as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    request
}

/// A quirk, ways to word its refusal, the request's own members, and a place in the request with its new value.
type Case = (
    &'static str,
    &'static [&'static str],
    Value,
    &'static str,
    Value,
);

/// One refusal cures the turn with no attempt to spare, and the next turn starts where that one ended.
fn check(dialect: &str, api: Api, request: impl Fn(Value) -> Value, cases: Vec<Case>) {
    for (quirk, wordings, more, place, expected) in cases {
        let request = request(more);
        let settings = [
            ("UPSTREAM_DIALECT", dialect),
            ("AGENT_TURN_MAX_ATTEMPTS", "1"),
        ];
        let ask = |host: &mut Host, rounds: Value| {
            host.upstream.script(rounds);
            host.send(path(api), &[ADMIN], &request);
            (0..host.upstream.requests.len())
                .map(|round| host.upstream.body(round))
                .collect::<Vec<_>>()
        };
        let pinned = ask(
            &mut Host::new(&[settings[0], settings[1], ("UPSTREAM_QUIRKS", quirk)]),
            json!([fine()]),
        );
        assert_eq!(
            pinned[0].pointer(place).unwrap_or(&Value::Null),
            &expected,
            "{quirk}: {}",
            pinned[0]
        );
        for (words, status) in wordings
            .iter()
            .zip([400, 422, 500, 404].into_iter().cycle())
        {
            let mut host = Host::new(&settings);
            let sent = ask(&mut host, json!([refusal(status, words), fine()]));
            assert_ne!(
                sent[0].pointer(place).unwrap_or(&Value::Null),
                &expected,
                "{quirk}"
            );
            assert_eq!(sent[1..], pinned, "{words}: {:?}", host.log);
            assert_eq!(
                ask(&mut host, json!([fine()])),
                pinned,
                "{words}: {:?}",
                host.log
            );
            assert_eq!(host.learnt(), [quirk], "{words}");
        }
    }
}

#[test]
#[rustfmt::skip]
fn refusals_of_a_history() {
    let stand_in = json!({ "google": { "thought_signature": "skip_thought_signature_validator" } });
    let renamed = json!({ "messages": [{ "role": "assistant", "content": "Hm.", "reasoning": "Why?" }, { "role": "user", "content": "Go." }] });
    check("openai", Api::Chat, chat, vec![
        ("strict_roles", &["Expected last role User or Tool", "Conversation roles must alternate user/assistant", "a user message cannot follow a tool message"],
            json!({}), "/messages/6", json!({ "role": "assistant", "content": "(I have the results.)" })),
        ("no_system_role", &["System role not supported", "Developer instruction is not enabled for models/gemma"],
            json!({}), "/messages/0", json!({ "role": "user", "content": "Be exact.\n\nFind it." })),
        ("no_images", &["unknown variant `image_url`, expected `text`", "This model does not support image input", "m is not a multimodal model",
                        "No endpoints found that support image input", "At most 0 image(s) may be provided in one prompt.", "type: Input should be 'text', not image_url",
                        "this model is missing data required for image input"],
            json!({}), "/messages/6/content", json!("And this?\n\n[An image was attached here, but it cannot be shown to you.]")),
        ("reasoning_field", &["Extra inputs are not permitted, field: 'messages[4].reasoning_content'", "unknown field reasoningContent"],
            json!({}), "/messages/4/reasoning", json!("Look first.")),
        ("no_reasoning", &["messages.0.assistant.reasoning: property is unsupported", "Unknown field 'reasoning'"],
            renamed, "/messages/0/reasoning", Value::Null),
        ("padded_reasoning", &["thinking is enabled but reasoning_content is missing in assistant tool call message at index 2"],
            json!({}), "/messages/2/reasoning_content", json!(" ")),
        ("signed_calls", &["function call `find` in the 4. content block is missing a `thought_signature`"],
            json!({}), "/messages/4/tool_calls/0/extra_content", stand_in),
    ]);
}

#[test]
fn a_server_that_takes_only_strings_gets_plain_messages_and_then_no_images() {
    let mut host = Host::new(&[]);
    let refused = refusal(400, "messages[6].content must be a string");
    host.upstream.script(json!([refused, refused, fine()]));
    host.send(path(Api::Chat), &[ADMIN], &chat(json!({})));
    assert!(host.upstream.body(2)["messages"][6]["content"].is_string());
    assert_eq!(host.learnt(), ["plain_messages,no_images"]);
}

#[test]
fn a_refused_id_gets_nine_characters_in_call_and_result() {
    let mut host = Host::new(&[]);
    let words = "Tool call id was call_the_first but must be a-z, A-Z, 0-9, with a length of 9.";
    host.upstream.script(json!([refusal(400, words), fine()]));
    host.send(path(Api::Chat), &[ADMIN], &chat(json!({})));
    let messages = &host.upstream.body(1)["messages"];
    let id = messages[4]["tool_calls"][0]["id"].as_str().unwrap();
    assert!(
        id.len() == 9 && id.chars().all(|c| c.is_ascii_alphanumeric()),
        "{id}"
    );
    assert_eq!(
        (&messages[5]["tool_call_id"], host.learnt()),
        (&json!(id), vec!["nine_char_ids"])
    );
}

#[test]
#[rustfmt::skip]
fn refusals_of_tools() {
    let (word, next) = ("/tools/0/function/parameters/properties/word", "/tools/0/function/parameters/properties/next");
    let format = |format: Value| json!({ "tools": null, "response_format": format });
    check("openai", Api::Chat, chat, vec![
        ("no_tools", &["\"auto\" tool choice requires --enable-auto-tool-choice", "Function calling is not enabled for this model",
                       "tools param requires --jinja flag", "No endpoints found that support tool use", "Unrecognized request argument supplied: tools"],
            json!({}), "/tools", Value::Null),
        ("no_tool_choice", &["tool_choice 'required' is incompatible with thinking enabled"],
            json!({ "tool_choice": "required" }), "/messages/6/content/2/text", json!("This reply must call a tool.")),
        ("no_parallel_flag", &["Unsupported parameter: 'parallel_tool_calls'"], json!({ "parallel_tool_calls": false }), "/parallel_tool_calls", Value::Null),
        ("no_strict", &["tools.0.function.strict: Extra inputs are not permitted"], json!({}), "/tools/0/function/strict", Value::Null),
        ("no_patterns", &["Unable to generate parser: regex must be anchored", "'pattern' is not permitted"],
            json!({}), word, json!({ "type": "string", "minLength": 2, "description": "(pattern: \\w+)" })),
        ("needs_properties", &["Invalid schema for function 'rest': object schema missing properties"],
            json!({}), "/tools/1/function/parameters/properties", json!({})),
        ("no_refs", &["Unknown name \"$ref\" at 'tools[0]'", "Recursive schemas cannot be used"],
            json!({}), next, json!({ "description": "(has the form of #)" })),
        ("plain_schemas", &["Unknown name \"minLength\" at 'tools[0].function_declarations[0].parameters'"],
            json!({}), word, json!({ "type": "string", "description": "(minLength: 2) (pattern: \\w+)" })),
        ("no_json_object", &["'response_format.type' must be 'json_schema' or 'text'"], format(json!({ "type": "json_object" })), "/response_format", Value::Null),
        ("no_json_schema", &["This response_format type is unavailable now"],
            format(json!({ "type": "json_schema", "json_schema": { "schema": {} } })), "/response_format", Value::Null),
    ]);
}

#[test]
#[rustfmt::skip]
fn refusals_of_options() {
    let (effort, off) = (|level| json!({ "reasoning_effort": level }), json!({ "reasoning_effort": "none" }));
    check("openai", Api::Chat, chat, vec![
        ("max_completion_tokens", &["Use max_completion_tokens for this model", "Unknown parameter: max_tokens"], json!({ "max_tokens": 9 }), "/max_completion_tokens", json!(9)),
        ("no_stream_options", &["extra_forbidden at body.stream_options", "include_usage is not implemented"], json!({}), "/stream_options", Value::Null),
        ("plain_efforts", &["invalid reasoning value: 'xhigh'"], effort("xhigh"), "/reasoning_effort", json!("high")),
        ("no_effort", &["Model m does not support parameter reasoningEffort.", "\"m\" does not support thinking"], effort("low"), "/reasoning_effort", Value::Null),
        ("no_thinking_off", &["reasoning_effort must be one of low, medium, high"], off, "/reasoning_effort", Value::Null),
        ("no_template_kwargs", &["property 'chat_template_kwargs' is unsupported"], json!({ "chat_template_kwargs": { "enable_thinking": false } }), "/chat_template_kwargs", Value::Null),
        ("no_temperature", &["'temperature' does not support 0.2 with this model. Only the default (1) value is supported."], json!({ "temperature": 0.2 }), "/temperature", Value::Null),
        ("no_top_p", &["Unsupported parameter: 'top_p'"], json!({ "top_p": 0.2 }), "/top_p", Value::Null),
        ("no_top_k", &["Unknown name \"top_k\": Cannot find field."], json!({ "top_k": 2 }), "/top_k", Value::Null),
    ]);
}

#[test]
#[rustfmt::skip]
fn refusals_of_anthropic_models() {
    let request = |mut more: Value| {
        (more["model"], more["messages"]) = (MODEL.into(), json!([{ "role": "user", "content": "Go." }]));
        more
    };
    let effort = |level| json!({ "reasoning_effort": level });
    check("anthropic", Api::Chat, request, vec![
        ("one_sampler", &["`temperature` and `top_p` cannot both be specified for this model."], json!({ "temperature": 0.5, "top_p": 0.5 }), "/top_p", Value::Null),
        ("no_adaptive_thinking", &["adaptive thinking is not supported on this model"], effort("low"), "/thinking", json!({ "type": "enabled", "budget_tokens": 1024 })),
        ("no_effort", &["This model does not support the effort parameter."], effort("low"), "/output_config", Value::Null),
        ("plain_efforts", &["This model does not support effort level 'max'."], effort("max"), "/output_config/effort", json!("high")),
        ("no_thinking_off", &["thinking.type.disabled is not supported for this model"], effort("none"), "/thinking", Value::Null),
        ("no_cache_control", &["cache_control: Extra inputs are not permitted"], json!({}), "/cache_control", Value::Null),
    ]);
    check("anthropic", Api::Messages, request, vec![
        ("no_thinking_budget", &["\"thinking.type.enabled\" is not supported for this model. Use \"thinking.type.adaptive\""],
            json!({ "thinking": { "type": "enabled", "budget_tokens": 2000 } }), "/thinking", json!({ "type": "adaptive" })),
    ]);
}
