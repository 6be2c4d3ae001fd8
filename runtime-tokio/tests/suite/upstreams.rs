//! Model servers that run away, fail or fall silent.

use std::net::TcpListener;
use std::thread;
use std::time::Duration;

use super::support::{CALL, GatewayProcess, ModelRequest, Wire, start};

#[test]
fn a_cut_closes_the_socket_and_the_next_turn_gets_a_new_one() {
    let (gateway, model) = start(&[]);
    for _ in 0..2 {
        let mut client = gateway.turn();
        let mut round = model.stream();
        round.say(&CALL.repeat(2));
        round.wire.expect_close();
        let (_, body) = client.message();
        assert_eq!(body.matches(r#""name":"Bash""#).count(), 1);
        assert!(body.contains(r#""stop_reason":"tool_use""#));
    }
}

#[test]
fn a_refused_round_is_closed_and_asked_again_with_a_hint() {
    let (gateway, model) = start(&[]);
    let mut client = gateway.turn();
    let mut first = model.stream();
    first.say(&CALL.replace("Bash", "Shell"));
    first.wire.expect_close();
    let mut second = model.stream();
    assert!(second.body.contains("Shell"));
    second.say(CALL);
    second.finish();
    let (_, body) = client.message();
    assert!(
        body.contains(r#""name":"Bash""#) && !body.contains("Shell"),
        "{body}"
    );
}

#[test]
fn a_connection_lost_before_any_content_is_tried_again() {
    let (gateway, model) = start(&[]);
    let mut client = gateway.turn();
    let lost = model.request().body;
    let mut second = model.stream();
    assert_eq!(second.body, lost);
    second.say("recovered");
    second.finish();
    assert!(client.message().1.contains("recovered"));
}

#[test]
fn a_connection_lost_in_mid_stream_is_an_error() {
    let (gateway, model) = start(&[]);
    let mut client = gateway.turn();
    let mut round = model.stream();
    round.say("half");
    client.head();
    client.until("half");
    drop(round);
    let rest = client.rest();
    assert!(
        rest.contains("event: error") && !rest.contains("message_stop"),
        "{rest}"
    );
}

#[test]
fn silence_before_the_head_times_out() {
    let (gateway, model) = start(&["--upstream-idle-timeout", "1s"]);
    let mut client = gateway.turn();
    model.request().wire.expect_close();
    let (head, body) = client.message();
    assert!(
        head.starts_with("http/1.1 504") && body.contains("UPSTREAM_IDLE_TIMEOUT"),
        "{head}{body}"
    );
}

#[test]
fn a_round_that_goes_on_too_long_times_out() {
    let (gateway, model) = start(&["--round-timeout", "1s"]);
    let mut client = gateway.turn();
    let mut round = model.stream();
    round.say("thinking");
    round.wire.expect_close();
    assert!(client.message().1.contains("ROUND_TIMEOUT"));
}

#[test]
fn a_body_that_ends_with_its_connection_is_read() {
    let (gateway, model) = start(&[]);
    let mut client = gateway.turn();
    let body = ModelRequest::text_frame("no length") + &ModelRequest::last_frames();
    model
        .request()
        .wire
        .send(&format!("HTTP/1.0 200 OK\r\n\r\n{body}"));
    assert!(client.message().1.contains("no length"));
}

#[test]
fn a_status_that_no_standard_lists_keeps_its_meaning() {
    let (gateway, model) = start(&["--agent-turn-max-attempts", "1"]);
    let mut client = gateway.turn();
    model.request().wire.send(&ModelRequest::whole(
        "529 Busy",
        r#"{"error":{"message":"come back later"}}"#,
    ));
    let (_, body) = client.message();
    assert!(
        body.contains("overloaded_error") && body.contains("come back later"),
        "{body}"
    );
}

#[test]
fn a_redirect_is_not_followed() {
    let (gateway, model) = start(&["--agent-turn-max-attempts", "1"]);
    let mut client = gateway.turn();
    let status = format!("307 Moved\r\nlocation: {}/elsewhere", model.url());
    model.request().wire.send(&ModelRequest::whole(&status, ""));
    assert!(client.message().1.contains("307"));
}

#[test]
fn the_upstream_gets_its_own_key_and_never_the_clients() {
    let (gateway, model) = start(&[
        "--api-key",
        "client-key",
        "--upstream-api-key",
        "server-key",
    ]);
    let body = GatewayProcess::turn_body(true);
    let head = gateway
        .head("POST /v1/messages", body.len())
        .replace("host:", "x-api-key: client-key\r\nhost:");
    let mut client = gateway.connect();
    client.send(&(head + &body));
    let head = model.request().head;
    assert!(
        head.contains("authorization: bearer server-key") && !head.contains("client-key"),
        "{head}"
    );
    assert!(
        head.contains("content-type: application/json\r\n"),
        "{head}"
    );
}

#[test]
fn an_unreachable_upstream_is_named() {
    let closed = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .to_string();
    let gateway = GatewayProcess::start(&format!("http://{closed}"), &[]);
    let (head, body) = gateway.turn().message();
    assert!(head.starts_with("http/1.1 502"), "{head}");
    assert!(body.contains(&closed) && body.contains("refused"), "{body}");
}

/// It takes 35 seconds, since an HTTP library's own limit on unread data was 30.
#[test]
fn a_busy_server_that_leaves_a_large_request_unread_is_waited_for() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let gateway = GatewayProcess::start(&url, &[]);
    let body = GatewayProcess::turn_body(false).replace("Go on.", &"word ".repeat(200_000));
    let mut client = gateway.request("POST /v1/messages", &body);
    // Requests for the model list are dropped.
    let mut connections = listener.incoming().map(Result::unwrap);
    let turn = connections.find(|socket| {
        let mut first = [0];
        socket.peek(&mut first).unwrap();
        first == *b"P"
    });
    thread::sleep(Duration::from_secs(35));
    let mut wire = Wire::new(turn.unwrap());
    assert!(wire.message().1.len() > 1_000_000);
    let frames = ModelRequest::text_frame("At last.") + &ModelRequest::last_frames();
    wire.send(&ModelRequest::whole("200 OK", &frames));
    assert!(client.message().1.contains("At last."));
}
