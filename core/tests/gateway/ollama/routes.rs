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
        .script(json!([response(200, json!("<html>"))]));
    post(&mut host, "/api/embed", request).assert_refused(502, "nothing to give");
    host.assert_nothing_is_held();
}
