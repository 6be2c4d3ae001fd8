//! Web pages of other origins.

use serde_json::{Value, json};
use toolgate_core::gateway::Settings;

use crate::support::{ADMIN, APIS, Host, Session, path, refusal, request};

const PAGE: &str = "http://localhost:5173";
const HOST: (&str, &str) = ("host", "127.0.0.1:3000");

fn preflight(host: &mut Host, line: &str, origin: &str) -> Session {
    let (method, target) = line.split_once(' ').unwrap();
    let fields = [
        HOST,
        ("origin", origin),
        ("access-control-request-method", method),
        ("access-control-request-headers", "authorization,x-sdk"),
    ];
    host.send(&format!("OPTIONS {target}"), &fields, &Value::Null)
}

fn reader(reply: &Session) -> Option<&str> {
    reply.headers.get("access-control-allow-origin")
}

#[test]
fn an_allowed_page_passes_the_preflight_and_can_read_replies_streams_and_errors() {
    for keys in ["", ADMIN.1.trim_start_matches("Bearer ")] {
        let mut host = Host::new(&[("ALLOW_ORIGIN", PAGE), ("API_KEY", keys)]);
        let fields = [HOST, ("origin", PAGE), ADMIN];
        for api in APIS {
            let asked = preflight(&mut host, path(api), PAGE);
            let allowed = ["methods", "headers"]
                .map(|what| asked.headers.get(&format!("access-control-allow-{what}")));
            assert_eq!((asked.status, reader(&asked)), (Some(204), Some(PAGE)));
            assert_eq!(allowed, [Some("POST"), Some("authorization,x-sdk")]);
            for (round, status) in [
                (json!([{ "text": "Hi." }]), 200),
                (refusal(429, "No."), 429),
            ] {
                for stream in [false, true] {
                    host.upstream.script(json!([round]));
                    let reply = host.send(path(api), &fields, &request(api, stream, None));
                    assert_eq!((reply.status, reader(&reply)), (Some(status), Some(PAGE)));
                }
            }
        }
        for (line, status) in [
            ("GET /v1/models", 200),
            ("POST /v1/embeddings", 400),
            ("GET /v1/messages", 405),
            ("POST /v1/moderations", 404),
        ] {
            let reply = host.send(line, &fields, &Value::Null);
            assert_eq!((reply.status, reader(&reply)), (Some(status), Some(PAGE)));
        }
    }
}

#[test]
fn an_allowed_page_still_needs_its_key_and_the_gateways_own_host() {
    let mut host = Host::new(&[("ALLOW_ORIGIN", "*")]);
    let reply = host.send("GET /v1/models", &[HOST, ("origin", PAGE)], &Value::Null);
    assert_eq!((reply.status, reader(&reply)), (Some(401), Some(PAGE)));

    let mut host = Host::new(&[("ALLOW_ORIGIN", PAGE), ("API_KEY", "")]);
    let fields = [("host", "site.test:3000"), ("origin", PAGE)];
    host.send("GET /v1/models", &fields, &Value::Null)
        .assert_refused(403, "Host");
}

#[test]
fn any_other_page_is_refused_with_the_flag_that_would_allow_it() {
    for settings in [&[][..], &[("API_KEY", "")], &[("ALLOW_ORIGIN", PAGE)]] {
        let mut host = Host::new(settings);
        for origin in [
            "http://localhost:51730",
            "https://localhost:5173",
            "http://localhost:5173.site.test",
            "null",
        ] {
            let reply = preflight(&mut host, "POST /v1/responses", origin);
            reply.assert_refused(403, "--allow-origin");
            assert_eq!(reader(&reply), None);
            let fields = [HOST, ("origin", origin), ADMIN];
            assert_eq!(
                reader(&host.send("GET /v1/models", &fields, &Value::Null)),
                None
            );
        }
    }
}

#[test]
fn the_dashboards_routes_are_open_to_no_other_origin() {
    for (origins, keys) in [(PAGE, ""), (PAGE, "admin-secret"), ("*", "admin-secret")] {
        let mut host = Host::new(&[("ALLOW_ORIGIN", origins), ("API_KEY", keys)]);
        for line in [
            "GET /",
            "GET /metrics",
            "GET /api/runs",
            "GET /api/run-progress/a",
            "GET /api/recording/a",
            "GET /api/usage",
            "GET /api/overview",
            "GET /v1/api/settings",
            "POST /api/setModelMap",
        ] {
            let asked = preflight(&mut host, line, PAGE);
            asked.assert_refused(403, "never open");
            let reply = host.send(line, &[HOST, ("origin", PAGE), ADMIN], &Value::Null);
            assert_eq!([reader(&asked), reader(&reply)], [None, None], "{line}");
            assert!(origins == "*" || reply.status == Some(403), "{line}");
        }
        let own = [HOST, ("origin", "http://127.0.0.1:3000"), ADMIN];
        let reply = host.send("GET /api/settings", &own, &Value::Null);
        assert_eq!(reply.status, Some(200));
    }
}

#[test]
fn origins_are_read_as_people_write_them_and_a_bad_one_is_named() {
    let list = "HTTPS://App.Test:443/, chrome-extension://abc\r\nhttp://[::1]:8080,";
    let mut host = Host::new(&[("ALLOW_ORIGIN", list)]);
    for origin in [
        "https://app.test",
        "chrome-extension://abc",
        "http://[::1]:8080",
    ] {
        let asked = preflight(&mut host, "GET /v1/models", origin);
        assert_eq!(reader(&asked), Some(origin));
    }
    for (bad, advice) in [
        ("localhost:5173", "such as"),
        ("https://app.test/chat", "no path"),
        ("https://*.app.test", "no pattern"),
        ("null", "such as"),
        ("*", "set API_KEY"),
    ] {
        let pairs = [("UPSTREAM_URL", "http://a.test"), ("ALLOW_ORIGIN", bad)];
        let message = Settings::from_pairs(&pairs).unwrap_err().message;
        assert!(
            message.contains("--allow-origin") && message.contains(advice),
            "{message}"
        );
    }
}
