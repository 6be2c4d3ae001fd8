//! Routes, keys and foreign sites.

use serde_json::{Value, json};
use toolgate_core::Api;

use crate::support::{ADMIN, Host, USER, bash, path, request};

fn status(host: &mut Host, line: &str, fields: &[(&str, &str)]) -> u16 {
    host.send(line, fields, &Value::Null).status.unwrap()
}

#[test]
fn each_route_takes_the_keys_it_should() {
    let mut host = Host::new(&[]);
    // With no key, the user's and the admin's. A 400 is for the empty body.
    let table = [
        ("GET /health", [200, 200, 200]),
        ("GET /", [200, 200, 200]),
        ("GET /v1/models?limit=1000", [401, 200, 200]),
        ("GET /v1/models/mock-model", [401, 200, 200]),
        ("GET /metrics", [401, 200, 200]),
        ("GET /api/runs", [401, 200, 200]),
        ("GET /api/run-progress/none", [401, 404, 404]),
        ("GET /api/settings", [401, 403, 200]),
        ("GET /api/overview", [401, 403, 200]),
        ("POST /api/setModelMap", [401, 403, 400]),
        ("POST /v1/messages?beta=true", [401, 400, 400]),
        ("POST /v1/messages/count_tokens", [401, 400, 400]),
        ("POST /chat/completions", [401, 400, 400]),
        ("POST /v1/v1/responses/", [401, 400, 400]),
        ("GET /v1/messages", [405, 405, 405]),
        ("POST /v1/embeddings", [401, 400, 400]),
        ("GET /api/usage", [401, 200, 200]),
        ("POST /v1/moderations", [404, 404, 404]),
    ];
    for (line, expected) in table {
        assert_eq!(
            [&[][..], &[USER], &[ADMIN]].map(|fields| status(&mut host, line, fields)),
            expected,
            "{line}"
        );
    }
}

#[test]
fn a_key_must_match_whole_in_either_field() {
    let mut host = Host::new(&[]);
    let table: &[(&[(&str, &str)], u16)] = &[
        (&[("Authorization", "bearer  user-secret ")], 200),
        (&[("authorization", "Bearer stale"), USER], 200),
        (&[("x-api-key", "user-secre")], 401),
        (&[("x-api-key", "user-secrets")], 401),
        (&[("x-api-key", "")], 401),
        (&[("x-api-key", "upstream-secret")], 401),
        (&[("authorization", "Basic user-secret")], 401),
    ];
    for (fields, expected) in table {
        assert_eq!(
            status(&mut host, "GET /api/runs", fields),
            *expected,
            "{fields:?}"
        );
    }
}

#[test]
fn with_no_key_only_this_machines_own_pages_are_served() {
    let mut host = Host::new(&[("API_KEY", "")]);
    let table = [
        ("127.0.0.1:3000", None, 200),
        ("LOCALHOST", None, 200),
        ("[::1]:3000", Some("http://[::1]:3000"), 200),
        ("127.0.0.1:3000", Some("http://localhost:3000"), 200),
        ("127.0.0.1:3000", Some("http://localhost:8080"), 403),
        ("127.0.0.1:3000", Some("https://site.test"), 403),
        ("127.0.0.1:3000", Some("null"), 403),
        ("site.test:3000", None, 403),
        (
            "127.0.0.1.site.test:3000",
            Some("http://127.0.0.1.site.test:3000"),
            403,
        ),
    ];
    for (name, origin, expected) in table {
        let fields: Vec<_> = origin
            .map(|origin| ("origin", origin))
            .into_iter()
            .chain([("host", name)])
            .collect();
        assert_eq!(
            status(&mut host, "GET /api/settings", &fields),
            expected,
            "{fields:?}"
        );
    }
}

#[test]
fn head_gets_the_fields_of_get_and_no_body() {
    let mut host = Host::new(&[]);
    let (get, head) = (host.get("/", ADMIN), host.send("HEAD /", &[], &Value::Null));
    assert_eq!((&head.headers, head.body.len()), (&get.headers, 0));
}

#[test]
fn no_key_reaches_the_upstream_a_log_a_recording_the_ledger_or_an_error() {
    let mut host = Host::new(&[("RECORD_DIR", "recordings")]);
    let refusal =
        json!({ "status": 401, "body": { "error": { "message": "Bad key upstream-secret" } } });
    host.upstream
        .script(json!([[{ "text": bash("curl -u admin-secret") }], [{ "http": refusal }]]));
    let mut body = request(Api::Chat, false, None);
    let fields = [USER, ("x-session-id", "user-secret")];
    let call = host.send(path(Api::Chat), &fields, &body);
    assert!(
        call.text().contains("curl -u admin-secret"),
        "arguments are never altered"
    );
    let sent = &host.upstream.requests[0].headers;
    assert_eq!(
        sent.iter()
            .filter(|(_, value)| value.contains("secret"))
            .collect::<Vec<_>>(),
        [("authorization", "Bearer upstream-secret")]
    );

    body["messages"][0]["content"] = "API_KEY=user-secret".into();
    body["model"] = "admin-secret".into();
    let error = host.send(path(Api::Chat), &fields, &body);
    assert!(
        error.text().contains("Bad key [redacted]"),
        "{}",
        error.text()
    );
    let run = format!(
        "/api/run-progress/{}",
        call.headers.get("x-toolgate-run").unwrap()
    );
    let pages = [
        &run,
        "/api/runs",
        "/api/settings",
        "/api/overview",
        "/metrics",
        "/v1/user-secret?key=user-secret",
    ];
    let mut seen: Vec<String> = pages
        .iter()
        .map(|page| host.get(page, ADMIN).text().into())
        .collect();
    seen.extend(
        host.recordings
            .iter()
            .map(|file| String::from_utf8_lossy(file).into()),
    );
    seen.extend([
        error.text().into(),
        host.log.join("\n"),
        format!("{:?}", host.gateway),
    ]);
    for text in seen {
        assert!(!text.contains("-secret"), "{text}");
    }
}

#[test]
fn a_key_that_crosses_the_end_of_a_shortened_result_is_redacted() {
    for key in ["sk-short-key", "sk-0123456789abcdefghijklmnopqrstuvwxyz"] {
        let mut host = Host::new(&[("UPSTREAM_API_KEY", key)]);
        for padding in 150..200 {
            let mut body = request(Api::Messages, false, None);
            let call = json!({"type": "tool_use", "id": "a", "name": "Bash", "input": {}});
            let text = format!("{} {key}", "x".repeat(padding));
            let result = json!({"type": "tool_result", "tool_use_id": "a", "content": text});
            body["messages"].as_array_mut().unwrap().extend([
                json!({"role": "assistant", "content": [call]}),
                json!({"role": "user", "content": [result]}),
            ]);
            host.send(path(Api::Messages), &[ADMIN, ("x-session-id", "s")], &body);
        }
        let run = host.get("/api/run-progress/s", ADMIN);
        assert!(run.text().contains("x [redacted]") && !run.text().contains("sk-"));
    }
}
