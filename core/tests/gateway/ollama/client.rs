//! Turns of Ollama's clients, in front of Ollama and of other servers.

use serde_json::{Value, json};
use toolgate_core::Api;
use toolgate_core::exchange::TurnEvent;

use super::{MODEL, PNG, ask, function, ollama, user};
use crate::support::{ADMIN, Answer, Host, USER, native, path, refusal, request};

fn call(name: &str, number: u64) -> Value {
    json!({ "function": { "name": name, "arguments": { "n": number } } })
}

fn result(name: Option<&str>, content: &str) -> Value {
    json!({ "role": "tool", "tool_name": name, "content": content })
}

fn full_request() -> Value {
    json!({
        "model": MODEL, "stream": true, "think": "high", "format": "json", "keep_alive": 60,
        "options": { "num_ctx": 999, "num_predict": 9, "seed": 4, "min_p": 0.1, "temperature": 0, "stop": ["END"] },
        "messages": [
            { "role": "system", "content": "Be brief." },
            { "role": "user", "content": "Look", "images": [PNG] },
            { "role": "assistant", "thinking": "Hm.", "tool_calls": [call("f", 1)] },
            { "role": "tool", "tool_name": "f", "content": "one" },
        ],
    })
}

#[test]
fn in_front_of_ollama_a_healthy_turn_passes_unchanged() {
    let mut host = ollama(&[("CONTEXT_WINDOW", "4096")]);
    let call = json!({ "id": "call_x7", "function": { "index": 0, "name": "f", "arguments": { "n": 2 } } });
    let line = |said: Value| json!({ "model": MODEL, "created_at": "2026-01-01T00:00:00Z", "message": said, "done": false });
    let mut lines = [
        line(json!({ "role": "assistant", "content": "", "thinking": "So." })),
        line(json!({ "role": "assistant", "content": "", "tool_calls": [call] })),
        line(json!({ "role": "assistant", "content": "" })),
    ];
    let end = json!({ "done": true, "done_reason": "stop", "prompt_eval_count": 70, "eval_count": 3, "total_duration": 9, "eval_duration": 5, "load_duration": 1 });
    for (key, value) in end.as_object().unwrap() {
        lines[2][key] = value.clone();
    }
    host.upstream
        .script(json!([lines.clone().map(|it| json!({ "line": it }))]));
    let mut request = full_request();
    request["tools"] = json!([function("f")]);
    let reply = ask(&mut host, Api::Ollama, request.clone());

    request["truncate"] = false.into();
    request["shift"] = false.into();
    assert_eq!(host.upstream.body(0), request);
    let read = |line| {
        let mut line: Value = serde_json::from_str(line).unwrap();
        line.as_object_mut().unwrap().remove("toolgate");
        line
    };
    assert_eq!(Vec::from_iter(reply.text().lines().map(read)), lines);
    assert_eq!(
        reply.headers.get("content-type"),
        Some("application/x-ndjson")
    );
    let is_change = |it: &TurnEvent| {
        use TurnEvent::*;
        matches!(it, HistoryRepaired(_) | RequestRewritten(_) | StopCorrected)
    };
    assert_eq!(host.count(is_change), 0);
}

#[test]
fn another_server_gets_what_its_own_client_would_write() {
    let mut host = Host::new(&[]);
    ask(&mut host, Api::Ollama, full_request());
    let mut body = host.upstream.body(0);
    let messages = body["messages"].take();
    let expected = json!({
        "model": "mock-model", "messages": null, "stream": true, "stream_options": { "include_usage": true },
        "reasoning_effort": "high", "response_format": { "type": "json_object" },
        "max_tokens": 9, "seed": 4, "min_p": 0.1, "temperature": 0, "stop": ["END"],
    });
    assert_eq!(body, expected);
    let url = &messages[1]["content"][0]["image_url"]["url"];
    assert_eq!(*url, format!("data:image/png;base64,{PNG}"));
    assert_eq!(messages[2]["reasoning_content"], "Hm.");
    assert_eq!(
        messages[2]["tool_calls"][0]["id"],
        messages[3]["tool_call_id"]
    );
    assert_eq!(host.logged("-keep_alive,-options.num_ctx"), 1);

    let mut host = Host::new(&[("UPSTREAM_DIALECT", "anthropic")]);
    let reply = ask(&mut host, Api::Ollama, full_request());
    assert_eq!(Answer::read(Api::Ollama, &reply).text, "Hello.");
    assert_eq!(host.upstream.body(0).get("seed"), None);
}

#[test]
fn an_option_that_a_server_refuses_by_name_is_left_out() {
    let mut host = Host::new(&[]);
    let refused = refusal(400, "Unrecognized request argument supplied: min_p");
    host.upstream.script(json!([refused, [{ "text": "{}" }]]));
    assert_eq!(
        ask(&mut host, Api::Ollama, full_request()).status,
        Some(200)
    );
    let body = host.upstream.body(1);
    assert_eq!((body.get("min_p"), &body["seed"]), (None, &json!(4)));
}

#[test]
fn results_with_no_ids_find_their_calls_by_name_and_then_by_order() {
    let calls = [call("f", 1), call("g", 2), call("f", 1)];
    let (f, g) = (Some("f"), Some("g"));
    for (results, in_order) in [
        (vec![(None, "a"), (None, "b"), (None, "c")], ["a", "b", "c"]),
        (vec![(g, "b"), (f, "a"), (f, "c")], ["a", "b", "c"]),
        (vec![(g, "b"), (None, "a"), (None, "c")], ["a", "b", "c"]),
        (vec![(f, "a"), (f, "c")], ["a", "Error", "c"]),
    ] {
        let mut messages = vec![
            user("Go"),
            json!({ "role": "assistant", "tool_calls": calls }),
        ];
        messages.extend(results.iter().map(|(name, text)| result(*name, text)));
        let mut host = Host::new(&[]);
        ask(&mut host, Api::Ollama, json!({ "messages": messages }));
        let sent = host.upstream.body(0)["messages"].take();
        for (at, start) in in_order.iter().enumerate() {
            let answer = &sent[2 + at];
            assert_eq!(answer["tool_call_id"], sent[1]["tool_calls"][at]["id"]);
            assert!(
                answer["content"].as_str().unwrap().starts_with(start),
                "{sent}"
            );
        }
    }
}

#[test]
fn a_note_finds_its_call_though_the_client_drops_the_id() {
    let one_call = [("UPSTREAM_QUIRKS", "one_call")];
    for mut host in [ollama(&one_call), Host::new(&one_call)] {
        let two_tools = json!([
            native(0, "Bash", r#"{"command":"ls"}"#),
            native(1, "Read", r#"{"file_path":"a"}"#)
        ]);
        host.upstream.script(json!([two_tools]));
        let mut request = request(Api::Ollama, false, None);
        let mut said = ask(&mut host, Api::Ollama, request.clone()).json()["message"].take();
        said["tool_calls"][0].as_object_mut().unwrap().remove("id");
        let messages = request["messages"].as_array_mut().unwrap();
        messages.extend([said, result(None, "a")]);
        let mut is_noted = |request: &Value, key| {
            host.upstream.script(json!([[{ "text": "Done." }]]));
            host.send(path(Api::Ollama), &[key], request);
            host.upstream.body(0).to_string().contains("did not run")
        };
        assert!(is_noted(&request, ADMIN) && !is_noted(&request, USER));
        request["messages"][0] = user("Another task.");
        assert!(!is_noted(&request, ADMIN));
    }
}

#[test]
fn a_reply_streams_unless_the_client_says_not_to() {
    let mut host = Host::new(&[]);
    assert!(ask(&mut host, Api::Ollama, json!({})).is_streamed());
    let whole = ask(&mut host, Api::Ollama, json!({ "stream": false }));
    assert_eq!(whole.json()["message"]["content"], "Hello.");
    assert_eq!(whole.json()["created_at"], "2027-01-15T08:00:00.000Z");
}

#[test]
fn a_bad_request_is_refused_in_ollamas_form_with_its_cause() {
    let mut host = Host::new(&[]);
    for (request, cause) in [
        (json!({ "format": "xml" }), "format"),
        (json!({ "think": 1 }), "think"),
        (
            json!({ "options": { "temperature": "hot" } }),
            "temperature",
        ),
        (json!({ "messages": "Hi" }), "messages"),
        (
            json!({ "messages": [{ "role": "user", "images": [1] }] }),
            "images",
        ),
    ] {
        let reply = ask(&mut host, Api::Ollama, request);
        assert_eq!(reply.status, Some(400));
        assert!(reply.json()["error"].as_str().unwrap().contains(cause));
    }
    let mut broken = host.accept(path(Api::Ollama), &[ADMIN], b"{\"model\":");
    host.finish(&mut broken);
    broken.assert_refused(400, "not JSON");
}

#[test]
fn members_that_toolgate_does_not_know_reach_the_client_streamed_or_whole() {
    for stream in [true, false] {
        let mut host = ollama(&[]);
        let first =
            json!({ "message": { "content": "A", "images": [PNG] }, "done": false, "novel": 1 });
        let last = json!({ "message": { "content": "" }, "done": true, "eval_count": 7 });
        host.upstream
            .script(json!([[{ "line": first }, { "line": last }]]));
        let reply = ask(&mut host, Api::Ollama, json!({ "stream": stream }));
        let read = |line| serde_json::from_str(line).unwrap();
        let lines: Vec<Value> = reply.text().lines().map(read).collect();
        let said = json!({ "role": "assistant", "content": "A", "images": [PNG] });
        assert_eq!(
            (&lines[0]["message"], &lines[0]["novel"]),
            (&said, &json!(1))
        );
        assert_eq!(lines.last().unwrap()["eval_count"], 7);
    }
}

#[test]
fn another_server_is_told_to_think_or_not_to() {
    for think in [true, false] {
        let mut host = Host::new(&[]);
        ask(&mut host, Api::Ollama, json!({ "think": think }));
        let body = host.upstream.body(0);
        assert_eq!(body["chat_template_kwargs"]["enable_thinking"], think);
    }
}
