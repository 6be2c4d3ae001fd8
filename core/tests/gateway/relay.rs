//! Embeddings, completions and rerank.

use serde_json::{Value, json};

use crate::support::{ADMIN, Host, Session, config, refusal};

fn answer() -> Value {
    json!({ "data": [{ "embedding": vec![0.25; 2000] }], "usage": { "prompt_tokens": 7, "total_tokens": 7 } })
}

fn good() -> Value {
    json!([[{ "http": { "status": 200, "body": answer() } }]])
}

fn post(host: &mut Host, endpoint: &str) -> Session {
    host.send(
        &format!("POST /v1/{endpoint}"),
        &[ADMIN],
        &json!({ "model": "asked", "input": ["a"], "own": 1.5 }),
    )
}

fn host(targets: &str) -> Host {
    let mut host = Host::with_config(
        &config(&format!(r#"{{ match = "*", use = [{targets}] }}"#)),
        &[],
    );
    host.peer("box").script(json!([refusal(503, "loading")]));
    host.peer("cloud").script(good());
    host
}

#[test]
fn each_passes_through_with_only_the_model_changed() {
    for endpoint in ["embeddings", "completions", "rerank"] {
        let mut host = host(r#""claude/model", "cloud/model""#);
        let session = post(&mut host, endpoint);
        assert_eq!(
            (session.json(), session.answered_by()),
            (answer(), "cloud/model; reason=first_choice")
        );
        let sent = host.peer("cloud").requests[0].clone();
        assert_eq!(sent.url, format!("https://cloud.test/v1/{endpoint}"));
        assert_eq!(
            sent.headers.get("authorization"),
            Some("Bearer cloud-secret")
        );
        assert_eq!(
            host.peer("cloud").body(0),
            json!({ "model": "model", "input": ["a"], "own": 1.5 })
        );
        assert_eq!(
            host.get("/api/usage", ADMIN).json()["usage"][0]["inputTokens"],
            7
        );
        host.assert_nothing_is_held();
    }
}

#[test]
fn an_embedding_falls_back_only_to_the_same_model() {
    let table = [
        ("embeddings", r#""box/a", "cloud/b""#, 503),
        ("embeddings", r#""box/a", "cloud/b", "cloud/a""#, 200),
        ("completions", r#""box/a", "cloud/b""#, 200),
        ("rerank", r#""box/a", "cloud/b""#, 200),
    ];
    for (endpoint, targets, status) in table {
        let mut host = host(targets);
        // The second finds the first upstream resting.
        assert_eq!(
            [0; 2].map(|_| post(&mut host, endpoint).status),
            [Some(status); 2],
            "{endpoint} {targets}"
        );
        let is_other = |request: &toolgate_core::http::Request| {
            String::from_utf8_lossy(&request.body).contains(r#""b""#)
        };
        assert_eq!(
            host.peer("cloud").requests.iter().any(is_other),
            endpoint != "embeddings"
        );
    }
}

#[test]
fn no_chat_model_stands_in_for_an_embedding_model() {
    for settings in [&[("MODEL_MAP", "*=mock-model")][..], &[]] {
        let mut host = Host::new(settings);
        host.turn(toolgate_core::Api::Chat, false);
        host.upstream.script(good());
        ["embeddings", "completions"]
            .into_iter()
            .for_each(|endpoint| drop(post(&mut host, endpoint)));
        assert_eq!(
            [0, 1].map(|round| host.upstream.body(round)["model"].clone()),
            ["asked", "mock-model"]
        );
    }
}

#[test]
fn a_stream_that_breaks_off_breaks_the_connection() {
    let mut host = host(r#""box/a", "cloud/b""#);
    host.peer("box")
        .script(json!([[{ "raw": "data: 1\n\n" }, { "sleep": 1 }, { "drop": true }]]));
    let session = post(&mut host, "completions");
    assert_eq!(
        (session.text(), session.disconnected, host.asked()),
        ("data: 1\n\n", true, [1, 0, 0])
    );
}

#[test]
fn bad_requests_and_refusals_name_their_cause() {
    let mut host = host(r#""cloud/a""#);
    host.send("POST /v1/embeddings", &[], &json!({}))
        .assert_refused(401, "no key");
    host.send("POST /v1/embeddings", &[ADMIN], &json!([1]))
        .assert_refused(400, "not a JSON object");
    host.peer("cloud")
        .script(json!([refusal(400, "input too long for cloud-secret")]));
    post(&mut host, "embeddings").assert_refused(400, "input too long for [redacted]");
    host.peer("cloud").script(json!([[{ "mute": true }]]));
    post(&mut host, "embeddings").assert_refused(504, "UPSTREAM_IDLE_TIMEOUT");
    post(&mut self::host(r#""claude""#), "rerank").assert_refused(404, "openai dialect");
}
