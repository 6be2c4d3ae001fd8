//! What the overview says of an upstream's health and of refused requests.

use std::time::Duration;

use serde_json::{Value, json};
use toolgate_core::Api;
use toolgate_core::gateway::Gateway;

use crate::support::{ADMIN, Host, MODEL, USER, WireStep, refusal};

const POLL: Duration = Duration::from_secs(3);

fn refuse_lists(host: &mut Host, status: u16) {
    let body = br#"{"error": {"message": "Loading model"}}"#.to_vec();
    host.upstream.models = vec![WireStep::Head(status), WireStep::Bytes(body), WireStep::End];
}

fn next_poll(host: &mut Host) -> Value {
    host.now = host.now + POLL;
    host.get("/api/overview", ADMIN).json()
}

fn health(host: &mut Host) -> Value {
    let upstream = &next_poll(host)["upstreams"][0];
    json!([upstream["status"], upstream["errorSource"]])
}

#[test]
fn a_server_that_refuses_everything_is_failing_until_its_list_is_back() {
    for status in [500, 502, 503] {
        let mut host = Host::new(&[]);
        refuse_lists(&mut host, status);
        host.upstream
            .script(json!([refusal(status, "Loading model")]));
        let overview = next_poll(&mut host);
        let upstream = &overview["upstreams"][0];
        assert_eq!(upstream["status"], "failing");
        assert!(
            upstream["error"]
                .as_str()
                .unwrap()
                .contains("Loading model")
        );
        assert_eq!(upstream["errorAtMs"], host.now.unix_millis());
        assert_eq!(overview["agents"], json!([]));

        host.open_turn(Api::Chat, true, &[USER]);
        host.upstream.list(&[MODEL]);
        assert_eq!(health(&mut host), json!(["ok", null]), "{status}");
    }
}

#[test]
fn a_list_does_not_clear_the_failure_of_a_turn_but_an_answer_does() {
    let mut host = Host::new(&[]);
    host.upstream.script(json!([refusal(502, "no backend")]));
    host.open_turn(Api::Chat, true, &[USER]);
    assert_eq!(health(&mut host), json!(["failing", "turn"]));
    host.upstream.script(json!([[{ "text": "Fine." }]]));
    host.open_turn(Api::Chat, true, &[USER]);
    assert_eq!(health(&mut host), json!(["ok", null]));
}

#[test]
fn a_server_that_keeps_no_list_is_not_failing() {
    for status in [404, 500] {
        let mut host = Host::new(&[]);
        refuse_lists(&mut host, status);
        host.upstream.script(json!([[{ "text": "Fine." }]]));
        host.open_turn(Api::Chat, true, &[USER]);
        assert_eq!(health(&mut host), json!(["ok", null]), "{status}");
    }
}

#[test]
fn a_server_that_hung_is_seen_to_be_back_within_two_polls() {
    let mut host = Host::new(&[]);
    host.upstream.models = vec![WireStep::Hang];
    assert_eq!(health(&mut host), json!(["unreachable", "list"]));
    host.upstream.list(&[MODEL]);
    next_poll(&mut host);
    let mut background = host.start(Gateway::background);
    host.run_for(&mut background, POLL);
    assert_eq!(health(&mut host), json!(["ok", null]));
}

#[test]
fn an_agents_wrong_key_is_shown_and_a_failed_sign_in_is_not() {
    let mut host = Host::new(&[]);
    let wrong = ("x-api-key", "not-a-key");
    host.open_turn(Api::Messages, true, &[wrong]);
    host.get("/v1/models", wrong);
    host.get("/api/overview", wrong);
    host.get("/favicon.ico", wrong);
    let refused_at = host.now.unix_millis();
    let overview = next_poll(&mut host);
    let [refusals] = &overview["refusals"].as_array().unwrap()[..] else {
        panic!("{overview}")
    };
    assert_eq!(
        json!([refusals["reason"], refusals["count"], refusals["atMs"]]),
        json!(["authentication", 2, refused_at])
    );
    assert!(!overview.to_string().contains("not-a-key"));
}
