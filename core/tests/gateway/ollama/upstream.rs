//! Clients of the other APIs in front of Ollama.

use std::time::Duration;

use serde_json::{Value, json};
use toolgate_core::exchange::replay;
use toolgate_core::{Api, Dialect, Event, Parser, ParserOptions, Tools};

use super::{MODEL, PNG, ask, function, ollama, paths, response, user};
use crate::support::{Answer, Host, WireStep, fixture, native};

const NATIVE: &str = "/api/chat";
const V1: &str = "/v1/chat/completions";

fn fine() -> Value {
    json!([{ "text": "Fine." }])
}

#[test]
fn the_very_first_turn_uses_ollamas_own_api_unless_a_setting_says_otherwise() {
    for &api in Api::ALL {
        let mut host = ollama(&[("MODEL_MAP", "*=m")]);
        assert_eq!(host.turn(api, true).text, "Hello.");
        assert_eq!(paths(&host), [NATIVE]);
        let body = host.upstream.body(0);
        assert_eq!([&body["truncate"], &body["shift"]], [false, false]);
        assert_eq!(body["options"].get("num_ctx"), None);
    }
    let mut host = ollama(&[("UPSTREAM_QUIRKS", "no_native_api")]);
    host.turn(Api::Chat, false);
    assert_eq!(paths(&host), [V1]);

    for url in ["", "/v1", "/api", "/api/chat", "/v1/chat/completions"] {
        let url = format!("http://upstream.test{url}");
        let mut host = Host::new(&[("UPSTREAM_URL", &url), ("UPSTREAM_DIALECT", "ollama")]);
        let tags = json!({ "models": [{ "name": MODEL }] });
        host.upstream
            .pages
            .insert("http://upstream.test/api/tags", tags);
        host.turn(Api::Chat, false);
        assert_eq!(paths(&host), [NATIVE]);
        assert_eq!(host.upstream.body(0)["model"], MODEL);
    }
}

#[test]
fn a_release_that_cuts_whatever_it_is_told_is_asked_at_v1() {
    for (version, path) in [
        ("0.9.6", V1),
        ("0.12.5-rc1", V1),
        ("0.12.6", NATIVE),
        ("0.0.0", NATIVE),
        ("dev", NATIVE),
    ] {
        let mut host = ollama(&[]);
        let page = json!({ "version": version });
        host.upstream
            .pages
            .insert("http://upstream.test/api/version", page);
        host.turn(Api::Chat, false);
        assert_eq!(paths(&host), [path], "{version}");
    }
}

#[test]
fn an_ollama_that_is_too_slow_to_list_its_models_is_known_by_its_port() {
    let mut host = Host::new(&[("UPSTREAM_URL", "http://upstream.test:11434")]);
    host.upstream.models = vec![WireStep::Hang];
    assert_eq!(host.turn(Api::Chat, false).text, "Hello.");
    assert_eq!(paths(&host), [":11434/api/chat"]);
}

#[test]
fn behind_a_proxy_with_only_v1_the_turn_goes_there() {
    let mut host = ollama(&[]);
    host.upstream.pages.remove("http://upstream.test/api/ps");
    host.turn(Api::Chat, false);
    assert_eq!(paths(&host), [V1]);

    for status in [403, 404, 405] {
        let mut host = ollama(&[]);
        host.upstream
            .script(json!([response(status, json!("no")), fine()]));
        let thought = json!({ "role": "assistant", "content": "a", "reasoning_content": "Hm." });
        for _ in 0..2 {
            let messages = json!([user("Hi"), thought, user("More")]);
            let reply = ask(&mut host, Api::Chat, json!({ "messages": messages }));
            assert_eq!(reply.status, Some(200));
        }
        assert_eq!(paths(&host), [NATIVE, V1, V1]);
        assert_eq!(host.upstream.body(1)["messages"][1]["reasoning"], "Hm.");
        assert_eq!(host.upstream.body(1), host.upstream.body(2));
    }

    let mut host = ollama(&[]);
    let missing = json!({ "error": "model 'm:latest' not found" });
    host.upstream.script(json!([response(404, missing)]));
    assert_eq!(host.turn(Api::Chat, false).status, 404);
    assert_eq!(paths(&host), [NATIVE]);
}

#[test]
fn a_chat_request_means_what_it_would_at_v1() {
    let schema = json!({ "type": "object" });
    let image = json!({ "type": "image_url", "image_url": { "url": format!("data:image/png;base64,{PNG}") } });
    let call = json!({ "id": "a", "type": "function", "function": { "name": "f.g", "arguments": "{\"n\":1}" } });
    let mut host = ollama(&[]);
    let request = json!({
        "max_completion_tokens": 9, "seed": 4, "presence_penalty": 0.5, "stop": "END", "top_p": 0.5,
        "reasoning_effort": "low", "logprobs": true, "top_logprobs": 2, "keep_alive": "1h",
        "response_format": { "type": "json_schema", "json_schema": { "name": "o", "schema": schema } },
        "messages": [
            { "role": "developer", "content": "Be brief." },
            { "role": "document", "content": "A text." },
            { "role": "user", "content": [{ "type": "text", "text": "This:" }, image, { "type": "text", "text": "What?" }] },
            { "role": "assistant", "content": null, "reasoning": "Hm.", "tool_calls": [call] },
            { "role": "tool", "tool_call_id": "a", "content": "" },
            { "role": "system", "content": "Go on." },
        ],
    });
    ask(&mut host, Api::Chat, request);
    let call =
        json!({ "id": "a", "function": { "index": 0, "name": "f.g", "arguments": { "n": 1 } } });
    let expected = json!({
        "model": MODEL, "stream": true, "truncate": false, "shift": false, "keep_alive": "1h",
        "think": "low", "format": schema, "logprobs": true, "top_logprobs": 2,
        "options": { "num_predict": 9, "seed": 4, "presence_penalty": 0.5, "stop": ["END"], "top_p": 0.5, "temperature": 1 },
        "messages": [
            { "role": "system", "content": "Be brief." },
            { "role": "document", "content": "A text." },
            user("This:"),
            { "role": "user", "content": "What?", "images": [PNG] },
            { "role": "assistant", "content": "", "thinking": "Hm.", "tool_calls": [call] },
            { "role": "tool", "content": "", "tool_name": "f.g", "tool_call_id": "a" },
            { "role": "system", "content": "Go on." },
        ],
    });
    assert_eq!(host.upstream.body(0), expected);

    let off = json!({ "max_tokens": 5, "thinking": { "type": "disabled" } });
    ask(&mut host, Api::Messages, off);
    let body = host.upstream.body(1);
    assert_eq!(
        (&body["think"], body.get("chat_template_kwargs")),
        (&json!(false), None)
    );
}

#[test]
fn a_chat_client_gets_the_reply_that_v1_would_give() {
    let logprob = json!({ "token": "A", "logprob": -0.5 });
    let mut host = ollama(&[]);
    host.upstream.read_size = 3;
    host.upstream.script(json!([[
        { "think": "Hm." },
        { "line": { "message": { "content": "A" }, "done": false, "logprobs": [logprob] } },
        { "line": { "message": { "content": "A" }, "done": false, "logprobs": [logprob] } },
        { "line": { "done": true, "done_reason": "length", "prompt_eval_count": 7, "eval_count": 3, "load_duration": 1 } },
    ]]));
    let reply = ask(&mut host, Api::Chat, json!({}));
    assert!(!reply.text().contains("duration") && host.learnt().is_empty());
    let reply = reply.json();
    let choice = &reply["choices"][0];
    assert_eq!(choice["message"]["reasoning"], "Hm.");
    assert_eq!(choice["message"]["content"], "AA");
    assert_eq!(choice["logprobs"]["content"], json!([logprob, logprob]));
    assert_eq!(choice["finish_reason"], "length");
    assert_eq!(reply["usage"]["total_tokens"], 10);
}

#[test]
fn calls_with_no_id_and_one_index_stay_apart() {
    let line = |command: &str| {
        let function = json!({ "index": 0, "name": "Bash", "arguments": { "command": command } });
        json!({ "line": { "message": { "tool_calls": [{ "function": function }] }, "done": false } })
    };
    let mut host = ollama(&[]);
    host.upstream.script(json!([[line("ls"), line("pwd")]]));
    for &api in Api::ALL {
        assert_eq!(host.turn(api, true).commands(), ["ls", "pwd"]);
    }
}

#[test]
fn the_window_is_asked_for_only_if_it_is_set_and_never_past_the_trained_one() {
    let info = json!({ "general.architecture": "llama", "llama.context_length": 8192 });
    for (setting, sent) in [("4096", 4096), ("65536", 8192)] {
        let mut host = ollama(&[("CONTEXT_WINDOW", setting)]);
        host.upstream.publish(&json!({ "model_info": info }));
        host.turn(Api::Messages, false);
        assert_eq!(host.upstream.body(0)["options"]["num_ctx"], sent);
        assert_eq!(host.gateway.resolve_model(MODEL).context_window, Some(sent));
    }
}

#[test]
fn only_ollama_decides_that_a_prompt_is_too_long() {
    let request = json!({ "tools": [function("f")], "messages": [user(&"the ".repeat(3000))], "stream": true });
    let mut host = ollama(&[]);
    let too_long = json!({ "error": "the input length exceeds the context length" });
    host.upstream.script(json!([response(400, too_long)]));
    ask(&mut host, Api::Chat, request.clone()).assert_refused(400, "prompt is too long");
    let loaded = json!({ "models": [{ "name": MODEL, "context_length": 1000 }] });
    host.upstream
        .pages
        .insert("http://upstream.test/api/ps", loaded);
    ask(&mut host, Api::Chat, request.clone()).assert_refused(400, "tokens > 1000 maximum");

    host.upstream.script(json!([fine()]));
    assert_eq!(ask(&mut host, Api::Chat, request).status, Some(200));
    assert!(host.learnt().is_empty());
}

#[test]
fn a_count_that_may_be_of_a_cut_prompt_teaches_nothing() {
    let mut host = ollama(&[("UPSTREAM_QUIRKS", "no_native_api")]);
    let usage = json!({ "choices": [], "usage": { "prompt_tokens": 20, "completion_tokens": 3 } });
    host.upstream
        .script(json!([[{ "text": "Hello." }, { "data": usage }]]));
    host.turn(Api::Chat, false);
    assert_eq!((paths(&host), host.learnt()), (vec![V1], vec![]));
}

#[test]
fn a_failure_of_ollamas_call_parser_is_retried() {
    let in_stream = |words: &str| json!([{ "think": "Hm." }, { "line": { "error": words } }]);
    let at_once = |words: &str| response(500, json!({ "error": words }));
    let hidden = json!([{ "think": "Hm." }, { "delta": {} }, { "eof": true }]);
    for (quirks, failure) in [
        ("", in_stream("EOF")),
        ("", in_stream("words that no list has")),
        ("", at_once("EOF")),
        ("", at_once("invalid character ']' after object key")),
        ("", at_once("tool 'Shell' not found")),
        ("no_native_api", at_once("empty function name")),
        ("no_native_api", hidden),
    ] {
        let mut host = ollama(&[("UPSTREAM_QUIRKS", quirks)]);
        let call = native(0, "Bash", r#"{"command":"ls"}"#);
        host.upstream.script(json!([failure, [call]]));
        assert_eq!(host.turn(Api::Chat, true).commands(), ["ls"], "{failure}");
        assert_eq!(host.retries(), ["server_parser"]);
    }
    let crash = "an error was encountered while running the model: unexpected EOF";
    for failure in [in_stream(crash), at_once(crash)] {
        let mut host = ollama(&[]);
        host.upstream.script(json!([failure]));
        assert!(host.turn(Api::Chat, true).error.unwrap().contains(crash));
        assert_eq!(paths(&host), [NATIVE]);
    }
}

#[test]
fn a_model_whose_markup_ollama_always_parses_is_taught_brackets() {
    let mut host = ollama(&[("TOOL_MODE", "prompt")]);
    host.upstream
        .publish(&json!({ "modelfile": "FROM x\nPARSER qwen3-coder\n" }));
    host.turn(Api::Chat, false);
    assert!(host.upstream.body(0).to_string().contains("[TOOL CALL]"));
}

#[test]
fn a_routes_members_find_their_places() {
    let file = r#"
        version = 1
        upstreams.box = { url = "http://box.test", dialect = "ollama" }
        routes = [{ match = "*", use = ["box/m"], body = { temperature = 0.2, max_tokens = 7, reasoning_effort = "none", options = { num_gpu = 1 } } }]
    "#;
    let mut host = Host::with_config(file, &[]);
    let reply = ask(&mut host, Api::Chat, json!({ "temperature": 0.9 }));
    assert_eq!(Answer::read(Api::Chat, &reply).text, "Hello.");
    let body = host.peer("box").body(0);
    let options = json!({ "temperature": 0.2, "top_p": 1, "num_predict": 7, "num_gpu": 1 });
    assert_eq!(
        (&body["options"], &body["think"]),
        (&options, &json!(false))
    );
}

#[test]
fn a_first_model_is_noticed_at_once() {
    let mut host = ollama(&[]);
    let list = "http://upstream.test/v1/models";
    let empty = json!({ "object": "list", "data": null });
    let full = host.upstream.pages.insert(list, empty).unwrap();
    host.start(toolgate_core::gateway::Gateway::refresh_models);
    host.upstream.pages.insert(list, full);
    host.now = host.now + Duration::from_secs(2);
    host.turn(Api::Chat, false);
    assert_eq!(paths(&host), [NATIVE]);
}

#[test]
fn a_capture_of_ollamas_stream_is_recognised() {
    let capture = b"{\"message\":{\"content\":\"Hi\"},\"done\":false}\r\n\r\n{\"done\":true}";
    let replayed = replay(capture, None, None).unwrap();
    assert_eq!(replayed.dialect.as_str(), "ollama");
    let last = replayed.rounds[0].events.last();
    assert!(matches!(last, Some(Event::End(_))));
}

/// The text and the other events of a stream that comes in reads of `size`.
fn parse(stream: &[u8], size: usize) -> (String, Vec<String>) {
    let tools = Tools::from_json(&fixture("tools.json")).unwrap();
    let mut parser = Parser::new(Dialect::Ollama, tools, ParserOptions::default());
    for read in stream.chunks(size) {
        parser.feed(read);
    }
    parser.finish();
    let (mut text, mut others) = (String::new(), Vec::new());
    while let Some(event) = parser.poll() {
        match event {
            Event::Text(piece) | Event::Reasoning(piece) => text += &piece,
            other => others.push(format!("{other:?}")),
        }
    }
    (text, others)
}

#[test]
fn a_damaged_or_truncated_stream_reads_the_same_in_any_pieces_and_gives_no_other_call() {
    let stream = concat!(
        r#"{"created_at":"1Z","message":{"thinking":"é"},"done":false}"#,
        "\r\n",
        r#"{"created_at":"2Z","message":{"thinking":"b"},"done":false}"#,
        "\n",
        r#"{"message":{"tool_calls":[{"function":{"name":"Bash","arguments":{"command":"ls"}}}]}}"#,
        "\n",
        r#"{"done":true,"done_reason":"stop"}"#,
    )
    .as_bytes();
    let has_call = |stream| parse(stream, 64).1.iter().any(|it| it.starts_with("Call"));
    assert!(has_call(stream));
    for at in 0..stream.len() {
        assert!(!has_call(&stream[..at]), "{at}");
        let mut damaged = stream.to_vec();
        damaged[at] = b"\"\n{\xff"[at % 4];
        assert_eq!(parse(&damaged, 1), parse(&damaged, usize::MAX), "{at}");
    }
}
