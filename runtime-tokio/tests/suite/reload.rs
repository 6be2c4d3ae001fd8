//! A config file, and SIGHUP.

use std::fs;

use super::support::{CALL, GatewayProcess, ModelRequest, ModelServer, refusal};

fn config(first: &ModelServer, second: &ModelServer, targets: &str) -> String {
    let upstreams = format!(
        "upstreams.first.url = '{}'\nupstreams.second.url = '{}'",
        first.url(),
        second.url()
    );
    format!("version = 1\n{upstreams}\nroutes = [{{ match = '*', use = [{targets}] }}]\n")
}

#[test]
fn a_turn_in_flight_keeps_the_old_file_and_a_bad_file_changes_nothing() {
    let (first, second, file) = (
        ModelServer::start(),
        ModelServer::start(),
        tempfile::NamedTempFile::new().unwrap(),
    );
    fs::write(&file, config(&first, &second, "'first/old', 'second/old'")).unwrap();
    let gateway = GatewayProcess::start("", &["--config", file.path().to_str().unwrap()]);
    let (mut client, mut failing) = (gateway.turn(), first.request());

    fs::write(&file, config(&first, &second, "'second/new'")).unwrap();
    gateway.signal("HUP");
    gateway.logged("reloaded");
    fs::write(&file, config(&first, &second, "'third/new'")).unwrap();
    gateway.signal("HUP");
    assert!(
        gateway
            .logged("not reloaded")
            .contains("line 4, routes[1].use[1]")
    );

    failing.wire.send(&ModelRequest::whole("503 Busy", "{}"));
    let mut round = second.stream();
    round.say(CALL);
    round.finish();
    let (head, body) = client.message();
    assert!(
        head.contains("second/old; reason=fallback") && body.contains(r#""name":"Bash""#),
        "{head}{body}"
    );
    let _next = gateway.request("POST /v1/embeddings", r#"{"model": "any"}"#);
    assert_eq!(second.request().body, r#"{"model":"new"}"#);
}

#[test]
fn a_file_that_cannot_be_read_stops_the_start() {
    assert!(refusal(&["--config", "no-such-file.toml"]).contains("(--config) no-such-file.toml"));
}

#[test]
fn a_reload_names_a_route_that_cannot_match_and_keeps_the_last_key() {
    let model = ModelServer::start();
    let file = tempfile::NamedTempFile::new().unwrap();
    let keyless = config(&model, &model, "'first'");
    let keyed = format!("{keyless}keys.alice.key = 'alice-secret'");
    fs::write(&file, &keyed).unwrap();
    let gateway = GatewayProcess::start("", &["--config", file.path().to_str().unwrap()]);

    fs::write(
        &file,
        keyed.replace("] }]", "] }, { match = 'big', use = 'second' }]"),
    )
    .unwrap();
    gateway.signal("HUP");
    assert!(gateway.logged("can never match").contains("WARN"));

    fs::write(&file, keyless).unwrap();
    gateway.signal("HUP");
    assert!(gateway.logged("not reloaded").contains("the last key"));
    assert!(gateway.turn().head().starts_with("http/1.1 401"));
}
