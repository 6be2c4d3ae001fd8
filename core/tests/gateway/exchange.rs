//! An `Exchange` on its own, with no gateway around it.

use serde_json::json;
use toolgate_core::exchange::{Action, EntryKind, Exchange, RunState};
use toolgate_core::gateway::Settings;
use toolgate_core::http::Headers;
use toolgate_core::{Api, ErrorKind, Time};

use crate::support::{bash, request, written};

fn start(settings: &[(&str, &str)]) -> Exchange {
    let settings =
        Settings::from_pairs(&[&[("UPSTREAM_URL", "http://upstream.test")], settings].concat());
    let body = request(Api::Chat, true, None).to_string().into();
    Exchange::new(
        Api::Chat,
        &Headers::default(),
        body,
        &settings.unwrap(),
        1,
        Time::default(),
    )
}

fn say(exchange: &mut Exchange, text: &str) {
    let frame = json!({ "choices": [{ "delta": { "content": text }, "finish_reason": "stop" }] });
    exchange.handle_upstream_head(200, &Headers::default(), Time::default());
    exchange.handle_upstream_bytes(format!("data: {frame}\n\n").as_bytes(), Time::default());
    exchange.handle_upstream_end(Time::default());
}

/// Drains the actions as a client that reads at once, and names them.
fn actions(exchange: &mut Exchange) -> Vec<String> {
    let mut names = Vec::new();
    while let Some(action) = exchange.poll_action() {
        names.push(match action {
            Action::Log(..) => continue,
            Action::Send(request) => {
                let body: serde_json::Value = serde_json::from_slice(&request.body).unwrap();
                format!("Send {}", body["model"].as_str().unwrap())
            }
            Action::Respond { status, .. } => format!("Respond {status}"),
            Action::Write(_) => {
                exchange.handle_written(Time::default());
                "Write".into()
            }
            other => format!("{other:?}"),
        });
    }
    names
}

#[test]
fn it_maps_the_model_and_tells_its_timeline() {
    let mut exchange = start(&[("MODEL_MAP", "*=mapped")]);
    assert_eq!(actions(&mut exchange), ["Send mapped"]);
    say(&mut exchange, &format!("Listing.\n{}", bash("ls")));
    assert_eq!(
        actions(&mut exchange),
        ["Respond 200", "Write", "Write", "EndResponse", "Done"]
    );
    let kinds: Vec<_> = std::iter::from_fn(|| exchange.poll_entry())
        .map(|entry| entry.kind)
        .collect();
    assert_eq!(
        kinds,
        [EntryKind::Round, EntryKind::Narration, EntryKind::Call]
    );
    assert_eq!(
        (exchange.state(), exchange.failure()),
        (RunState::WaitingForTools, None)
    );
}

#[test]
fn a_refused_request_is_answered_and_nothing_is_sent() {
    for (limit, status) in [("MAX_BODY_BYTES", 413), ("MAX_HELD_BYTES", 429)] {
        let mut exchange = start(&[(limit, "100")]);
        assert_eq!(
            actions(&mut exchange),
            [&format!("Respond {status}"), "Write", "EndResponse", "Done"]
        );
        assert!(exchange.failure().unwrap().message.contains(limit));
    }
}

#[test]
fn what_is_left_of_a_cut_round_never_reaches_the_next() {
    let mut exchange = start(&[]);
    actions(&mut exchange);
    say(&mut exchange, &written("Deploy", &json!({})));
    say(&mut exchange, &bash("rm stale"));
    assert_eq!(actions(&mut exchange), ["CloseUpstream", "Send mock-model"]);
    assert_eq!(exchange.state(), RunState::Running);
}

#[test]
fn nothing_follows_done() {
    let mut exchange = start(&[]);
    actions(&mut exchange);
    exchange.handle_client_gone(Time::default());
    assert_eq!(actions(&mut exchange), ["CloseUpstream", "Done"]);
    say(&mut exchange, "Late.");
    exchange.handle_timeout(Time::from_unix_millis(u64::MAX));
    assert_eq!(actions(&mut exchange), [""; 0]);
    assert_eq!(exchange.failure().unwrap().kind, ErrorKind::Disconnected);
}

#[test]
fn a_hang_up_ends_the_wait_for_the_upstreams_last_bytes_unless_the_reply_was_taken() {
    for (is_taken, expected) in [(false, &["CloseUpstream", "Done"][..]), (true, &[])] {
        let (mut exchange, now) = (start(&[]), Time::default());
        actions(&mut exchange);
        let frame =
            json!({ "choices": [{ "delta": { "content": "Hi." }, "finish_reason": "stop" }] });
        exchange.handle_upstream_head(200, &Headers::default(), now);
        exchange
            .handle_upstream_bytes(format!("data: {frame}\n\ndata: [DONE]\n\n").as_bytes(), now);
        match is_taken {
            true => assert_eq!(actions(&mut exchange).last().unwrap(), "EndResponse"),
            false => while exchange.poll_action().is_some() {},
        }
        exchange.handle_client_gone(now);
        assert_eq!(actions(&mut exchange), expected);
    }
}
