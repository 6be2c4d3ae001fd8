//! Each limit is refused quickly, by name, and gives back what it took.

use std::time::Duration;

use serde_json::{Value, json};
use toolgate_core::Api;

use crate::support::{ADMIN, Answer, Host, WireStep, path, request};

fn padded(bytes: usize) -> Value {
    let mut body = request(Api::Chat, true, None);
    body["messages"][0]["content"] = "x".repeat(bytes).into();
    body
}

/// An answer of so many bytes, whose lines are too long for their repeats to count as a loop.
pub(crate) fn long_answer(bytes: usize) -> String {
    ("w".repeat(4999) + "\n").repeat(bytes / 5000)
}

#[test]
fn a_large_body_gets_413_and_is_still_read_so_that_the_client_sees_it() {
    for fields in [&[ADMIN][..], &[ADMIN, ("transfer-encoding", "chunked")]] {
        let mut host = Host::new(&[("MAX_BODY_BYTES", "10KiB")]);
        let session = host.open(path(Api::Chat), fields, &padded(100_000));
        session.assert_refused(413, "MAX_BODY_BYTES");
        assert!(session.done && session.upload.is_empty());
        host.assert_nothing_is_held();
    }
}

#[test]
fn a_declared_length_is_refused_before_any_of_the_body() {
    let mut host = Host::new(&[]);
    let mut session = host.accept(
        path(Api::Chat),
        &[ADMIN, ("content-length", "33554433")],
        b"",
    );
    session.upload.clear();
    host.pump(&mut session);
    session.assert_refused(413, "MAX_BODY_BYTES");
    host.run_for(&mut session, Duration::from_secs(30));
    assert!(session.done);
}

#[test]
fn a_body_of_exactly_the_limit_passes() {
    let body = padded(10);
    let mut host = Host::new(&[("MAX_BODY_BYTES", &body.to_string().len().to_string())]);
    assert_eq!(
        host.send(path(Api::Chat), &[ADMIN], &body).status,
        Some(200)
    );
}

#[test]
fn a_body_that_stalls_or_trickles_is_given_up() {
    for (bytes_per_wait, seconds) in [(0, 30), (1, 600)] {
        let mut host = Host::new(&[]);
        let (mut session, started) = (
            host.accept(path(Api::Chat), &[ADMIN], &[b' '; 1000]),
            host.now,
        );
        session.upload.clear();
        while !session.done {
            session
                .upload
                .extend(vec![Some(vec![b' ']); bytes_per_wait]);
            host.run_for(&mut session, Duration::from_secs(10));
        }
        session.assert_refused(408, "CLIENT_TIMEOUT");
        assert_eq!(host.now.since(started).as_secs(), seconds);
    }
}

#[test]
fn a_compressed_body_is_refused_by_name() {
    let session = Host::new(&[]).send(
        path(Api::Chat),
        &[ADMIN, ("content-encoding", "gzip")],
        &padded(1),
    );
    session.assert_refused(415, "gzip");
}

#[test]
fn one_turn_too_many_gets_429_until_another_ends() {
    let mut host = Host::new(&[("MAX_CONCURRENT_TURNS", "2")]);
    host.upstream
        .script(json!([[{ "hang": true }], [{ "hang": true }], [{ "text": "Hi." }]]));
    let turns = [
        host.open_turn(Api::Chat, true, &[ADMIN]),
        host.open_turn(Api::Chat, false, &[ADMIN]),
    ];
    let refused = host.open_turn(Api::Chat, true, &[ADMIN]);
    refused.assert_refused(429, "MAX_CONCURRENT_TURNS");
    assert_eq!(refused.headers.get("retry-after"), Some("1"));
    assert_eq!(host.get("/health", ADMIN).status, Some(200));
    drop(turns);
    assert_eq!(host.turn(Api::Chat, true).text, "Hi.");
    host.assert_nothing_is_held();
}

#[test]
fn memory_is_shared_and_the_turn_that_grows_past_it_is_refused() {
    let mut host = Host::new(&[("MAX_HELD_BYTES", "1MB")]);
    host.upstream
        .script(json!([[{ "text": "One" }, { "sleep": 5 }]]));
    let mut first = host.open(path(Api::Chat), &[ADMIN], &padded(400_000));
    host.send(path(Api::Chat), &[ADMIN], &padded(700_000))
        .assert_refused(429, "MAX_HELD_BYTES");
    host.finish(&mut first);
    assert_eq!(Answer::read(Api::Chat, &first).text, "One");

    host.upstream
        .script(json!([[{ "text": long_answer(2_000_000) }]]));
    host.upstream.split = 10_000;
    assert!(
        host.turn(Api::Messages, false)
            .error
            .unwrap()
            .contains("MAX_HELD_BYTES")
    );
    assert_eq!(host.turn(Api::Messages, true).text.len(), 2_000_000);
    host.assert_nothing_is_held();
}

#[test]
fn a_stream_under_way_is_spared_when_uploads_fill_the_memory() {
    let mut host = Host::new(&[("MAX_HELD_BYTES", "100KB")]);
    host.upstream
        .script(json!([[{ "text": "One" }, { "sleep": 5 }, { "text": long_answer(50_000) }]]));
    let mut stream = host.open_turn(Api::Chat, true, &[ADMIN]);
    let mut upload = host.accept(path(Api::Chat), &[ADMIN], &[b' '; 70_000]);
    upload.upload.pop_back();
    host.pump(&mut upload);
    host.finish(&mut stream);
    assert_eq!(
        (Answer::read(Api::Chat, &stream).text.len(), upload.status),
        (50_003, None)
    );
}

#[test]
fn an_endless_frame_and_an_endless_call_name_their_limit() {
    let call = format!(
        "[TOOL CALL]\n{{\"name\": \"Bash\", \"arguments\": {{\"command\": \"{}",
        "x".repeat(100_000)
    );
    for step in [
        json!({ "raw": format!("data: {}", "x".repeat(100_000)) }),
        json!({ "text": call }),
    ] {
        let mut host = Host::new(&[("MAX_FRAME_BYTES", "10KiB")]);
        host.upstream.script(json!([[step, { "hang": true }]]));
        (host.upstream.split, host.upstream.read_size) = (100, 1000);
        let session = host.open_turn(Api::Chat, true, &[ADMIN]);
        session.assert_refused(502, "MAX_FRAME_BYTES");
        assert!(session.done);
    }
}

#[test]
fn an_endless_error_body_is_truncated() {
    let mut host = Host::new(&[]);
    host.upstream.script(json!([[{ "mute": true }]]));
    let mut session = host.open_turn(Api::Chat, true, &[ADMIN]);
    session.download = [
        vec![WireStep::Head(500)],
        vec![WireStep::Bytes(vec![b'x'; 1000]); 1000],
    ]
    .concat()
    .into();
    host.pump(&mut session);
    assert!(session.done && session.closes == 1 && session.body.len() < 10_000);
    assert_eq!(session.status, Some(500));
}

#[test]
fn deep_nesting_in_a_request_names_its_limit() {
    let mut host = Host::new(&[]);
    let body = format!("{{\"model\": \"m\", \"messages\": {}", "[".repeat(500_000));
    let mut session = host.accept(path(Api::Messages), &[ADMIN], body.as_bytes());
    host.finish(&mut session);
    session.assert_refused(400, "MAX_JSON_DEPTH");
}

#[test]
fn a_request_of_tiny_values_counts_for_what_decoding_it_takes() {
    let tiny = |count| json!({ "model": "m", "max_tokens": 9, "messages": vec![json!({ "role": "user", "content": "a" }); count] });
    let mut host = Host::new(&[("MAX_HELD_BYTES", "1MB")]);
    for route in [path(Api::Messages), "POST /v1/messages/count_tokens"] {
        host.send(route, &[ADMIN], &tiny(5000))
            .assert_refused(429, "MAX_HELD_BYTES");
        assert_eq!(host.send(route, &[ADMIN], &tiny(900)).status, Some(200));
    }
    host.upstream.script(json!([[{ "hang": true }]]));
    let other = host.open(path(Api::Chat), &[ADMIN], &padded(400_000));
    host.send("POST /v1/messages/count_tokens", &[ADMIN], &tiny(900))
        .assert_refused(429, "MAX_HELD_BYTES");
    drop(other);
    host.assert_nothing_is_held();
}
