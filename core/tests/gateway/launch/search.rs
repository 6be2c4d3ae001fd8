//! The search for a model server. No socket is opened: each test says what answers at each URL.

use serde_json::{Value, json};
use toolgate_core::Error;
use toolgate_core::cli::{Answer, Found, Search};

use crate::support::{ADMIN, Host};

fn ok(body: &Value) -> Answer {
    Answer::Whole(200, body.to_string().into_bytes())
}

fn list(id: &str, owner: &str) -> Answer {
    ok(&json!({ "object": "list", "data": [{ "id": id, "object": "model", "owned_by": owner }] }))
}

fn search(ollama_host: &str, running: &[(&str, Answer)]) -> Result<Found, Error> {
    let search = Search::new(Some(ollama_host));
    let mut answers = Vec::new();
    for request in search.requests() {
        assert_eq!((request.method, request.headers.iter().count()), ("GET", 0));
        let is_asked = |address| request.url == format!("http://{address}/v1/models");
        let found = running.iter().find(|(address, _)| is_asked(address));
        answers.push(found.map_or(Answer::Unreachable, |(_, answer)| answer.clone()));
    }
    search.conclude(&answers)
}

#[test]
fn a_server_is_named_by_its_list_and_not_by_its_port() {
    for (address, owner, name) in [
        ("127.0.0.1:11434", "library", "Ollama"),
        ("127.0.0.1:8080", "llamacpp", "llama.cpp"),
        ("127.0.0.1:1234", "organization_owner", "LM Studio"),
        ("127.0.0.1:8000", "vllm", "vLLM"),
        ("127.0.0.1:30000", "sglang", "SGLang"),
        ("[::1]:8000", "llamacpp", "llama.cpp"),
        ("127.0.0.1:8080", "someone", "a model server"),
    ] {
        let found = search("", &[(address, list("m:1b", owner))]).unwrap();
        assert_eq!(found.url, format!("http://{address}"));
        assert_eq!(found.notes, [format!("found {name} at {}", found.url)]);
    }
}

#[test]
fn the_first_server_is_used_and_each_other_is_mentioned_once() {
    let running = [
        (
            "127.0.0.1:11434",
            list("nomic-embed-text:latest", "library"),
        ),
        ("127.0.0.1:8080", list("m", "llamacpp")),
        ("[::1]:8080", list("m", "llamacpp")),
        ("127.0.0.1:8000", list("m", "vllm")),
    ];
    assert_eq!(
        search("", &running).unwrap().notes,
        [
            "found llama.cpp at http://127.0.0.1:8080",
            "also found vLLM; to use it, pass --upstream http://127.0.0.1:8000",
        ]
    );
}

#[test]
fn nothing_else_is_taken_for_a_model_server() {
    let mut toolgate = Host::new(&[]);
    let own_list = toolgate.get("/v1/models", ADMIN).json();
    let refusal = toolgate.get("/v1/models", ("x-api-key", "")).json();
    let mut empty = Host::new(&[]);
    empty.upstream.list(&[]);
    let status = |status, body: Value| Answer::Whole(status, body.to_string().into_bytes());
    let other = "not a model server";
    for (answer, expected) in [
        (ok(&own_list), "another toolgate"),
        (
            ok(&empty.get("/v1/models", ADMIN).json()),
            "another toolgate",
        ),
        (status(401, refusal), "another toolgate"),
        (Answer::Whole(200, b"<!doctype html>".into()), other),
        (ok(&json!({ "status": "ok" })), other),
        (ok(&json!({ "data": [] })), other),
        (ok(&json!([{ "id": "corolla" }])), other),
        (ok(&json!({ "models": [{ "name": "corolla" }] })), other),
        (ok(&json!({ "data": [{ "id": "corolla" }] })), other),
        (
            ok(&json!({ "object": "list", "data": [{ "id": "a", "object": "user" }] })),
            other,
        ),
        (status(302, Value::Null), other),
        (
            status(401, json!({ "error": "Unauthorized" })),
            "wants a key",
        ),
        (
            status(503, json!({ "error": { "message": "Loading model" } })),
            "still loading",
        ),
        (
            ok(&json!({ "object": "list", "data": null })),
            "no chat model",
        ),
        (Answer::Unfinished, "no list in time"),
    ] {
        let error = search("", &[("127.0.0.1:8080", answer)]).unwrap_err();
        let line = error.message.lines().find(|line| line.contains(":8080"));
        assert!(line.unwrap().contains(expected), "{expected}: {error}");
        for place in [":11434", ":1234", ":8000", ":30000", "--upstream"] {
            assert!(error.message.contains(place), "{error}");
        }
    }
}

#[test]
fn ollama_host_is_asked_first_in_each_of_its_forms() {
    for (value, address) in [
        ("127.0.0.1:5000", "127.0.0.1:5000"),
        (" \"0.0.0.0:5000\" ", "127.0.0.1:5000"),
        (":5000", "127.0.0.1:5000"),
        ("HTTP://LocalHost:5000/", "127.0.0.1:5000"),
        ("http://localhost:5000/ollama/v1", "127.0.0.1:5000/ollama"),
        ("http://127.0.0.1", "127.0.0.1:80"),
        ("127.0.0.2", "127.0.0.2:11434"),
        ("0.0.0.0", "127.0.0.1:11434"),
        ("::1", "[::1]:11434"),
        ("[::]:5000", "[::1]:5000"),
    ] {
        let running = [
            (address, list("m:1b", "library")),
            ("127.0.0.1:8080", list("m", "llamacpp")),
        ];
        let found = search(value, &running).unwrap();
        assert_eq!(found.url, format!("http://{address}"), "{value}");
        assert_eq!(found.notes.len(), 2, "{value}");
    }
}

#[test]
fn an_ollama_host_beyond_loopback_is_told_of_and_never_asked() {
    let usual = Search::new(None).requests();
    for (value, advice) in [
        ("192.0.2.1", "--upstream http://192.0.2.1:11434"),
        ("https://box.test", "--upstream https://box.test:443"),
        ("localhost.test:80", "--upstream http://localhost.test:80"),
        ("127.0.0.1:secret@box.test", "it is ignored"),
        ("localhost:99999", "it is ignored"),
        ("unix:///ollama", "it is ignored"),
    ] {
        assert_eq!(Search::new(Some(value)).requests(), usual, "{value}");
        let error = search(value, &[]).unwrap_err();
        assert!(error.message.contains(advice), "{error}");
        let found = search(value, &[("127.0.0.1:8080", list("m", "llamacpp"))]);
        assert!(found.unwrap().notes[0].contains(advice), "{value}");
    }
}
