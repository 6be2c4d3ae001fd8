//! Keep-alives, timeouts, slow and absent clients, and shutdown.

use std::time::Duration;

use serde_json::{Value, json};
use toolgate_core::Api;
use toolgate_core::gateway::Gateway;

use crate::limits::long_answer;
use crate::support::{ADMIN, APIS, Answer, Host, Session, bash, path, request};

const SECOND: Duration = Duration::from_secs(1);

fn open(settings: &[(&str, &str)], api: Api, steps: Value) -> (Host, Session) {
    let mut host = Host::new(settings);
    host.upstream.script(json!([steps]));
    let session = host.open_turn(api, true, &[ADMIN]);
    (host, session)
}

#[test]
fn a_held_call_is_covered_by_events_that_clients_count() {
    let call = bash("ls");
    let (start, end) = call.split_at(30);
    for (api, no_op) in
        APIS.into_iter()
            .zip(["event: ping", "\"delta\":{}", "event: response.in_progress"])
    {
        let (mut host, mut session) = open(
            &[],
            api,
            json!([{ "text": start }, { "sleep": 61 }, { "text": end }]),
        );
        assert_eq!(session.status, None);
        host.run_for(&mut session, 30 * SECOND);
        let before = session.text().matches(no_op).count();
        host.run_for(&mut session, 30 * SECOND);
        assert_eq!(session.text().matches(no_op).count() - before, 6, "{api}");
        host.finish(&mut session);
        assert_eq!(Answer::read(api, &session).commands(), ["ls"]);
    }
}

#[test]
fn the_head_waits_for_the_upstreams_but_less_than_two_minutes() {
    let (mut host, mut session) = open(&[], Api::Chat, json!([{ "mute": true }]));
    host.run_for(&mut session, 89 * SECOND);
    assert_eq!(session.status, None);
    host.run_for(&mut session, SECOND);
    assert_eq!(session.status, Some(200));
    host.finish(&mut session);
    assert!(
        Answer::read(Api::Chat, &session)
            .error
            .unwrap()
            .contains("UPSTREAM_IDLE_TIMEOUT")
    );
}

#[test]
fn silence_and_an_endless_round_each_name_their_limit() {
    let trickle: Vec<Value> = (0..100)
        .flat_map(|_| [json!({ "text": "a" }), json!({ "sleep": 50 })])
        .collect();
    let stall = json!([{ "text": "a" }, { "hang": true }]);
    for (steps, limit, seconds) in [
        (stall, "UPSTREAM_IDLE_TIMEOUT", 600),
        (json!(trickle), "ROUND_TIMEOUT", 3600),
    ] {
        let mut host = Host::new(&[]);
        host.upstream.script(json!([steps]));
        let started = host.now;
        let session = host.send(
            path(Api::Messages),
            &[ADMIN],
            &request(Api::Messages, false, None),
        );
        session.assert_refused(504, limit);
        assert_eq!(
            (host.now.since(started), session.closes),
            (seconds * SECOND, 1)
        );
    }
}

#[test]
fn a_stream_that_stays_open_after_its_finish_reason_still_ends() {
    let finish = json!({ "data": { "choices": [{ "delta": {}, "finish_reason": "stop" }] } });
    let (mut host, mut session) = open(
        &[],
        Api::Chat,
        json!([{ "text": "Hi." }, finish, { "hang": true }]),
    );
    host.run_for(&mut session, 3 * SECOND);
    assert_eq!(
        (Answer::read(Api::Chat, &session).stop, session.done),
        ("end", true)
    );
}

#[test]
fn a_client_that_hangs_up_closes_the_upstream_at_once() {
    let (mut host, mut session) = open(&[], Api::Chat, json!([{ "text": "Hi" }, { "hang": true }]));
    session.task.handle_client_gone(host.now);
    host.pump(&mut session);
    assert!(session.done && session.closes == 1);
    assert_eq!(host.logged("the client hung up"), 1);
}

fn flood(settings: &[(&str, &str)]) -> (Host, Session) {
    let mut host = Host::new(settings);
    host.upstream
        .script(json!([[{ "text": long_answer(500_000) }]]));
    host.upstream.split = 1000;
    let body = request(Api::Messages, true, None).to_string();
    let mut session = host.accept(path(Api::Messages), &[ADMIN], body.as_bytes());
    session.reads = false;
    host.pump(&mut session);
    (host, session)
}

#[test]
fn a_slow_client_holds_the_upstream_back_and_is_not_its_silence() {
    let (mut host, mut session) = flood(&[("UPSTREAM_IDLE_TIMEOUT", "10s")]);
    host.run_for(&mut session, 100 * SECOND);
    assert!(
        session.download.len() > 400,
        "{} reads are left",
        session.download.len()
    );
    session.reads = true;
    host.finish(&mut session);
    assert_eq!(
        Answer::read(Api::Messages, &session).text,
        long_answer(500_000)
    );
}

#[test]
fn a_client_that_never_reads_is_dropped() {
    let (mut host, mut session) = flood(&[]);
    host.run_for(&mut session, 120 * SECOND);
    assert!(session.done && session.disconnected && session.closes == 1);
    assert_eq!(host.logged("CLIENT_READ_TIMEOUT"), 1);
}

#[test]
fn a_shutdown_lets_a_turn_finish_and_waits_for_it() {
    let (mut host, mut turn) = open(
        &[],
        Api::Chat,
        json!([{ "text": "One" }, { "sleep": 60 }, { "text": " two" }]),
    );
    let mut background = host.start(Gateway::background);
    background.task.handle_shutdown(host.now);
    turn.task.handle_shutdown(host.now);
    host.run_for(&mut background, SECOND);
    assert!(!background.done);
    host.finish(&mut turn);
    assert_eq!(Answer::read(Api::Chat, &turn).text, "One two");
    host.run_for(&mut background, SECOND);
    assert!(background.done);
}

#[test]
fn a_shutdown_ends_a_turn_that_takes_too_long() {
    let (mut host, mut turn) = open(
        &[("SHUTDOWN_TIMEOUT", "3")],
        Api::Chat,
        json!([{ "text": "One" }, { "hang": 1 }]),
    );
    turn.task.handle_shutdown(host.now);
    host.run_for(&mut turn, 3 * SECOND);
    assert!(
        Answer::read(Api::Chat, &turn)
            .error
            .unwrap()
            .contains("SHUTDOWN_TIMEOUT")
    );

    let (mut host, mut unread) = flood(&[("SHUTDOWN_TIMEOUT", "3")]);
    unread.task.handle_shutdown(host.now);
    host.run_for(&mut unread, 4 * SECOND);
    assert!(unread.done && unread.disconnected);
}
