//! The routes of Ollama's API other than a turn at `/api/chat`.

use serde_json::{Value, json};

use super::{MODEL, ollama, paths, response};
use crate::support::{ADMIN, Host, Session};

fn post(host: &mut Host, path: &str, body: Value) -> Session {
    host.send(&format!("POST {path}"), &[ADMIN], &body)
}

fn names(list: &Value) -> Vec<&str> {
    let entries = list["models"].as_array().unwrap().iter();
    entries.map(|it| it["name"].as_str().unwrap()).collect()
}

#[test]
fn any_servers_models_are_described() {
    let mut host = Host::new(&[("MODEL_MAP", "alias=mock-model")]);
    let tags = host.get("/api/tags", ADMIN).json();
    assert_eq!(names(&tags), ["mock-model", "alias"]);
    assert_eq!(tags["models"][0]["digest"].as_str().unwrap().len(), 64);
    let running = host.get("/api/ps", ADMIN).json();
    assert_eq!(running["models"][0]["context_length"], 65536);
    let shown = post(&mut host, "/api/show", json!({ "name": "alias" })).json();
    assert_eq!(shown["capabilities"], json!(["completion", "tools"]));
    assert_eq!(shown["model_info"]["toolgate.context_length"], 65536);
    assert_eq!(host.get("/api/version", ADMIN).json()["version"], "0.24.0");
    post(&mut host, "/api/show", json!({})).assert_refused(400, "model");
}

#[test]
fn ollamas_models_keep_its_own_description() {
    let mut host = ollama(&[("MODEL_MAP", "alias=m")]);
    let tags = json!({ "models": [{ "name": MODEL, "size": 7 }] });
    let pages = &mut host.upstream.pages;
    pages.insert("http://upstream.test/api/tags", tags);
    pages.insert(
        "http://upstream.test/api/version",
        json!({ "version": "1.2.3" }),
    );
    host.upstream
        .publish(&json!({ "capabilities": ["completion"], "license": "MIT" }));
    let tags = host.get("/api/tags", ADMIN).json();
    assert_eq!(names(&tags), [MODEL, "alias", "embed:1b"]);
    assert_eq!(tags["models"][1]["size"], 7);
    assert!(names(&host.get("/api/ps", ADMIN).json()).is_empty());
    assert_eq!(host.get("/api/version", ADMIN).json()["version"], "1.2.3");
    assert_eq!(
        post(&mut host, "/api/show", json!({ "model": "alias" })).json(),
        json!({ "capabilities": ["completion", "tools"], "license": "MIT" })
    );
}

#[test]
fn only_a_setting_replaces_the_trained_window_in_ollamas_description() {
    let info = json!({ "general.architecture": "llama", "llama.context_length": 8192 });
    let loaded = json!({ "models": [{ "name": MODEL, "context_length": 512 }] });
    for (settings, window) in [(&[][..], 8192), (&[("CONTEXT_WINDOW", "2048")], 2048)] {
        let mut host = ollama(settings);
        host.upstream.publish(&json!({ "model_info": info }));
        host.upstream
            .pages
            .insert("http://upstream.test/api/ps", loaded.clone());
        let shown = post(&mut host, "/api/show", json!({ "model": MODEL })).json();
        assert_eq!(shown["model_info"]["llama.context_length"], window);
    }
}

#[test]
fn every_route_needs_a_key_and_none_manages_models() {
    let mut host = ollama(&[]);
    for line in [
        "GET /api/tags",
        "GET /api/ps",
        "GET /api/version",
        "POST /api/show",
        "POST /api/chat",
        "POST /api/embed",
    ] {
        let reply = host.send(line, &[], &Value::Null);
        assert!(reply.status == Some(401) && reply.json()["error"].is_string());
    }
    for line in [
        "POST /api/pull",
        "POST /api/create",
        "DELETE /api/delete",
        "POST /api/blobs/sha256:0",
    ] {
        host.send(line, &[ADMIN], &json!({ "model": MODEL }))
            .assert_refused(403, "model server itself");
    }
    assert!(host.upstream.requests.is_empty());
}

#[test]
fn ollama_gets_the_other_requests_as_they_came() {
    let answer = json!({ "anything": 1, "prompt_eval_count": 5, "eval_count": 2 });
    let mut host = ollama(&[("CONTEXT_WINDOW", "4096"), ("MODEL_MAP", "alias=m")]);
    host.upstream.script(json!([response(200, answer.clone())]));
    for (path, body) in [
        (
            "/api/generate",
            json!({ "model": "alias", "prompt": "a", "context": [1] }),
        ),
        (
            "/api/chat",
            json!({ "model": "alias", "messages": [], "keep_alive": 0 }),
        ),
        ("/api/embed", json!({ "model": "embed:1b", "input": "a" })),
        (
            "/v1/embeddings",
            json!({ "model": "embed:1b", "input": "a" }),
        ),
    ] {
        assert_eq!(post(&mut host, path, body).json(), answer);
        assert_eq!(paths(&host).last(), Some(&path));
    }
    let generate = json!({
        "model": MODEL, "prompt": "a", "context": [1], "truncate": false, "shift": false, "options": { "num_ctx": 4096 },
    });
    assert_eq!(host.upstream.body(0), generate);
    assert_eq!(
        host.upstream.body(2),
        json!({ "model": "embed:1b", "input": "a" })
    );
    assert_eq!(host.logged("tokens=5+2"), 4);
}

#[test]
fn another_server_generates_by_a_turn_or_by_a_completion() {
    let mut host = Host::new(&[]);
    let generate = |host: &mut Host, mut body: Value| {
        body["model"] = "mock-model".into();
        body["stream"] = false.into();
        post(host, "/api/generate", body)
    };
    let reply = generate(&mut host, json!({ "prompt": "Hi", "system": "Be brief." })).json();
    assert_eq!(
        (&reply["response"], reply.get("message")),
        (&json!("Hello."), None)
    );
    let messages =
        json!([{ "role": "system", "content": "Be brief." }, { "role": "user", "content": "Hi" }]);
    assert_eq!(host.upstream.body(0)["messages"], messages);

    let completion = json!({ "choices": [{ "text": "x\n", "finish_reason": "length" }], "usage": { "completion_tokens": 2 } });
    host.upstream.script(json!([response(200, completion)]));
    let options = json!({ "num_predict": 2, "num_ctx": 9, "temperature": 0 });
    let reply = generate(
        &mut host,
        json!({ "prompt": "a", "suffix": "b", "options": options }),
    )
    .json();
    assert_eq!(
        [&reply["response"], &reply["done_reason"]],
        ["x\n", "length"]
    );
    let sent = json!({ "model": "mock-model", "prompt": "a", "suffix": "b", "max_tokens": 2, "temperature": 0 });
    assert_eq!(
        (paths(&host), host.upstream.body(0)),
        (vec!["/v1/completions"], sent)
    );

    assert_eq!(generate(&mut host, json!({})).json()["done_reason"], "load");
    generate(&mut host, json!({ "prompt": "a", "context": [1] })).assert_refused(400, "context");
    let with_image = json!({ "prompt": "a", "raw": true, "images": [super::PNG] });
    generate(&mut host, with_image).assert_refused(400, "images");
    assert_eq!(host.upstream.requests.len(), 1);
}

#[test]
fn another_servers_vectors_are_translated() {
    let data = json!([{ "index": 1, "embedding": [2.5] }, { "index": 0, "embedding": [1.5] }]);
    let mut host = Host::new(&[]);
    let answer = json!({ "data": data, "usage": { "prompt_tokens": 2 } });
    host.upstream.script(json!([response(200, answer)]));
    let request = json!({ "model": "e", "input": ["a", "b"] });
    assert_eq!(
        post(&mut host, "/api/embed", request.clone()).json(),
        json!({ "model": "e", "embeddings": [[1.5], [2.5]], "prompt_eval_count": 2 })
    );
    assert_eq!(
        (paths(&host), host.upstream.body(0)),
        (vec!["/v1/embeddings"], request.clone())
    );
    let older = post(
        &mut host,
        "/api/embeddings",
        json!({ "model": "e", "prompt": "a" }),
    );
    assert_eq!(older.json(), json!({ "embedding": [1.5] }));

    host.upstream
        .script(json!([response(200, json!({ "data": [] }))]));
    let none = post(
        &mut host,
        "/api/embed",
        json!({ "model": "e", "input": [] }),
    );
    assert_eq!(none.json()["embeddings"], json!([]));

    host.upstream
        .script(json!([response(200, json!("<html>"))]));
    post(&mut host, "/api/embed", request).assert_refused(502, "nothing to give");
    host.assert_nothing_is_held();
}

#[test]
fn a_completion_goes_to_ollamas_own_api_so_that_it_is_not_cut() {
    let mut host = ollama(&[("CONTEXT_WINDOW", "4096")]);
    let end = json!({ "response": "b", "done": true, "done_reason": "length", "prompt_eval_count": 5, "eval_count": 2 });
    host.upstream.script(json!([response(200, end.clone())]));
    let mut request = json!({ "model": MODEL, "prompt": "a", "suffix": "c", "max_tokens": 2, "stop": "x", "logprobs": 3 });
    let whole = post(&mut host, "/v1/completions", request.clone()).json();
    let options =
        json!({ "num_predict": 2, "stop": ["x"], "temperature": 1, "top_p": 1, "num_ctx": 4096 });
    let sent = json!({
        "model": MODEL, "prompt": "a", "suffix": "c", "logprobs": true, "top_logprobs": 3,
        "stream": false, "truncate": false, "shift": false, "options": options,
    });
    assert_eq!(
        (paths(&host), host.upstream.body(0)),
        (vec!["/api/generate"], sent)
    );
    let choices = json!([{ "text": "b", "index": 0, "finish_reason": "length" }]);
    assert_eq!(whole["choices"], choices);
    assert_eq!(whole["usage"]["total_tokens"], 7);

    request["stream"] = true.into();
    request["stream_options"] = json!({ "include_usage": true });
    let start = json!({ "line": { "response": "a\n", "done": false } });
    host.upstream.script(json!([[start, { "line": end }]]));
    let reply = post(&mut host, "/v1/completions", request.clone());
    assert_eq!(reply.headers.get("content-type"), Some("text/event-stream"));
    let text = reply.text();
    let events = text.strip_suffix("data: [DONE]\n\n").unwrap();
    let read = |event: &str| serde_json::from_str(event.strip_prefix("data: ").unwrap()).unwrap();
    let chunks: Vec<Value> = events.split_terminator("\n\n").map(read).collect();
    assert_eq!(
        chunks[0]["choices"],
        json!([{ "text": "a\n", "index": 0, "finish_reason": null }])
    );
    assert_eq!(chunks[1]["choices"], choices);
    assert_eq!(
        (&chunks[2]["choices"], &chunks[2]["usage"]),
        (&json!([]), &whole["usage"])
    );

    let overflow = json!({ "error": "the input length exceeds the context length" });
    for round in [
        response(400, overflow.clone()),
        json!([{ "line": overflow }]),
    ] {
        host.upstream.script(json!([round]));
        post(&mut host, "/v1/completions", request.clone()).assert_refused(400, "too long");
    }
    host.assert_nothing_is_held();
}

#[test]
fn a_request_for_several_choices_is_a_turn_since_ollama_gives_one() {
    let mut host = ollama(&[]);
    let reply = super::ask(&mut host, toolgate_core::Api::Chat, json!({ "n": 2 }));
    assert_eq!(reply.json()["choices"][0]["message"]["content"], "Hello.");
    assert_eq!(paths(&host), ["/api/chat"]);
    assert_eq!(host.logged("-n"), 1);
}
