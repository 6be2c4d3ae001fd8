//! Signals.

use std::net::TcpStream;

use super::support::{CALL, start};

#[test]
fn sigterm_lets_a_turn_finish_and_takes_no_more() {
    let (mut gateway, model) = start(&[]);
    let mut idle = gateway.request("GET /health", "");
    idle.message();
    let mut client = gateway.turn();
    let mut round = model.stream();
    gateway.signal("TERM");
    gateway.logged("stopping");
    assert!(TcpStream::connect(&gateway.address).is_err());
    idle.expect_close();
    round.say(CALL);
    round.finish();
    let (_, body) = client.message();
    assert!(
        body.contains(r#""name":"Bash""#) && body.contains("message_stop"),
        "{body}"
    );
    assert!(gateway.process.wait().unwrap().success());
}

#[test]
fn a_turn_that_outlasts_the_shutdown_ends_with_an_error() {
    let (mut gateway, model) = start(&["--shutdown-timeout", "100ms"]);
    let mut client = gateway.turn();
    let mut round = model.stream();
    round.say("still going");
    client.head();
    gateway.signal("INT");
    assert!(client.rest().contains("event: error"));
    assert!(gateway.process.wait().unwrap().success());
}

#[test]
fn a_second_signal_ends_the_process_at_once() {
    let (mut gateway, model) = start(&[]);
    let _turn = (gateway.turn(), model.stream());
    gateway.signal("INT");
    gateway.logged("stopping");
    gateway.signal("INT");
    assert_eq!(gateway.process.wait().unwrap().code(), Some(130));
}
