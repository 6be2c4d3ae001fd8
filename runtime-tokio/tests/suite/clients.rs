//! Clients that are quick, slow, silent or gone.

use std::io::Write;
use std::thread;
use std::time::Duration;

use super::support::{CALL, GatewayProcess, ModelRequest, start};

#[test]
fn prose_arrives_before_the_model_has_finished() {
    let (gateway, model) = start(&[]);
    let mut client = gateway.turn();
    let mut round = model.stream();
    round.say("first");
    assert!(client.head().starts_with("http/1.1 200"));
    client.until("first");
    round.say("second");
    client.until("second");
    round.finish();
    assert!(client.rest().contains("message_stop"));
}

#[test]
fn an_ollama_client_gets_lines_of_json_as_they_come() {
    let (gateway, model) = start(&["--keep-alive-interval", "20ms"]);
    let body = r#"{"model":"small","messages":[{"role":"user","content":"Go."}],
        "tools":[{"type":"function","function":{"name":"Bash",
            "parameters":{"type":"object","properties":{"command":{"type":"string"}}}}}]}"#;
    let mut client = gateway.request("POST /api/chat", body);
    let mut round = model.stream();
    round.say("first\n");
    assert!(client.head().contains("application/x-ndjson"));
    client.until("first");
    client.until(r#""content":""},"done":false}"#);
    round.say(CALL);
    round.finish();
    let rest = client.rest();
    assert!(rest.contains(r#""name":"Bash","arguments":{"command":"ls"}"#));
    assert!(rest.lines().last().unwrap().contains(r#""done":true"#));
}

#[test]
fn one_connection_serves_turn_after_turn() {
    let (gateway, model) = start(&[]);
    let mut client = gateway.connect();
    for stream in [true, false, true] {
        let body = GatewayProcess::turn_body(stream);
        client.send(&(gateway.head("POST /v1/messages", body.len()) + &body));
        model.request().wire.send(&ModelRequest::whole(
            "200 OK",
            &(ModelRequest::text_frame(CALL) + &ModelRequest::last_frames()),
        ));
        assert_eq!(client.message().1.matches(r#""name":"Bash""#).count(), 1);
    }
}

#[test]
fn keep_alives_flow_while_a_call_is_held() {
    let (gateway, model) = start(&["--keep-alive-interval", "20ms"]);
    let mut client = gateway.turn();
    let mut round = model.stream();
    let (first_half, second_half) = CALL.split_at(40);
    round.say(first_half);
    client.head();
    for _ in 0..3 {
        assert!(!client.until("event: ping").contains("Bash"));
    }
    round.say(second_half);
    round.finish();
    assert!(client.rest().contains(r#""name":"Bash""#));
}

#[test]
fn a_hang_up_in_mid_stream_closes_the_upstream() {
    let (gateway, model) = start(&["--keep-alive-interval", "1h"]);
    let mut client = gateway.turn();
    let mut round = model.stream();
    round.say("hello");
    client.head();
    client.until("hello");
    drop(client);
    round.wire.expect_close();
}

#[test]
fn a_hang_up_before_any_answer_closes_the_upstream() {
    let (gateway, model) = start(&[]);
    let client = gateway.request("POST /v1/messages", &GatewayProcess::turn_body(false));
    let mut round = model.request();
    drop(client);
    round.wire.expect_close();
}

/// Prose that is too long for its repeats to count as a loop.
fn filler() -> String {
    "Z".repeat(8191) + "."
}

#[test]
fn a_slow_client_slows_the_upstream_and_loses_nothing() {
    let (gateway, model) = start(&[]);
    let mut client = gateway.turn();
    let mut round = model.stream();
    let piece = filler();
    let (times, unsent) = round.flood(&piece);
    let finishing = thread::spawn(move || {
        round.wire.send(&unsent);
        round.finish();
    });
    let (_, body) = client.message();
    finishing.join().unwrap();
    let prose = body.lines().filter(|line| line.contains("text_delta"));
    assert_eq!(
        prose.map(|line| line.matches('Z').count()).sum::<usize>(),
        times * piece.matches('Z').count()
    );
    assert!(body.contains("message_stop"));
}

#[test]
fn a_client_that_never_reads_is_dropped_with_its_upstream() {
    let (gateway, model) = start(&["--client-read-timeout", "200ms"]);
    let mut client = gateway.turn();
    let mut round = model.stream();
    round.flood(&filler());
    round.wire.expect_close();
    client.expect_close();
}

#[test]
fn a_finished_reply_that_is_never_read_is_dropped() {
    let (gateway, model) = start(&["--client-read-timeout", "200ms"]);
    let client = gateway.request("POST /v1/messages", &GatewayProcess::turn_body(false));
    let mut round = model.stream();
    for _ in 0..12 {
        round.say(&filler().repeat(128));
    }
    round.finish();
    // A write fails once the peer has closed, and unlike a read it leaves the reply unread.
    let closed = (0..600).any(|_| {
        thread::sleep(Duration::from_millis(100));
        client.socket().write_all(b"\r\n").is_err()
    });
    assert!(closed);
}

#[test]
fn a_head_that_never_ends_is_dropped() {
    let (gateway, _model) = start(&["--client-timeout", "100ms"]);
    let mut client = gateway.connect();
    client.send("POST /v1/messages HTTP/1.1\r\nhost: local");
    client.expect_close();
}

#[test]
fn a_body_that_stalls_is_refused() {
    let (gateway, _model) = start(&["--client-timeout", "500ms"]);
    let mut client = gateway.connect();
    client.send(&(gateway.head("POST /v1/messages", 100) + "{"));
    assert!(client.message().1.contains("CLIENT_TIMEOUT"));
    client.expect_close();
}

#[test]
fn a_client_that_sends_everything_first_can_read_its_413() {
    let (gateway, _model) = start(&["--max-body-bytes", "1MiB"]);
    let (head, body) = gateway
        .request("POST /v1/messages", &" ".repeat(24 << 20))
        .message();
    assert!(head.starts_with("http/1.1 413"), "{head}");
    assert!(body.contains("MAX_BODY_BYTES"), "{body}");
}
