//! Single turns: what passes through, pauses, and the other two APIs.

use serde_json::{Value, json};
use toolgate_core::Api;

use crate::server::{CONTAINER, ScriptedRound::*, StrictServer, list};
use crate::support::*;

fn ask(messages: &[Value], server: &mut StrictServer) -> Value {
    reply(Api::Messages, &request(messages), &settings(&[]), server)
}

#[test]
fn every_kind_of_block_survives_the_round_trip() {
    let citation = json!({"type": "web_search_result_location", "url": "https://example.com", "encrypted_index": "aQ"});
    let said = vec![
        thinking("Let me \"see\".\n"),
        thinking(""),
        json!({"type": "redacted_thinking", "data": "c2VjcmV0"}),
        search("srvtoolu_1"),
        found("srvtoolu_1"),
        json!({"type": "text", "text": "It is so.", "citations": [citation]}),
        json!({"type": "novel", "payload": [1]}),
        call("toolu_1"),
    ];
    let mut server = StrictServer::new([
        Says(said.clone(), "tool_use"),
        Says(vec![text("Done")], "end_turn"),
    ]);
    let first = ask(&[user("Hi")], &mut server);
    assert_eq!(list(&first["content"]), said);

    let mut answer = result("toolu_1");
    answer["cache_control"] = json!({"type": "ephemeral"});
    let history = [
        user("Hi"),
        assistant(first["content"].clone()),
        user([answer]),
    ];
    assert_eq!(ask(&history, &mut server)["stop_reason"], "end_turn");
    assert_eq!(list(&server.requests[1]["messages"]), history);
}

#[test]
fn a_pause_with_a_call_is_a_tool_turn() {
    let said = vec![text("Checking."), search("srvtoolu_1"), call("toolu_1")];
    let mut server = StrictServer::new([
        Says(said.clone(), "pause_turn"),
        Says(vec![found("srvtoolu_1"), text("Done")], "end_turn"),
    ]);
    let first = ask(&[user("Hi")], &mut server);
    assert_eq!(
        (&first["stop_reason"], server.requests.len()),
        (&json!("tool_use"), 1)
    );
    assert_eq!(first["toolgate"]["narration"], "Checking.");

    let second = ask(
        &[user("Hi"), assistant(said), user([result("toolu_1")])],
        &mut server,
    );
    assert_eq!(
        second["content"],
        json!([found("srvtoolu_1"), text("Done")])
    );
}

fn paused_twice() -> ([Vec<Value>; 3], StrictServer) {
    let rounds = [
        vec![thinking("Search."), text("Looking."), search("srvtoolu_1")],
        vec![found("srvtoolu_1"), search("srvtoolu_2")],
        vec![found("srvtoolu_2"), text("Found it.")],
    ];
    let script = rounds
        .iter()
        .zip(["pause_turn", "pause_turn", "end_turn"])
        .map(|(said, stop)| Says(said.clone(), stop));
    let server = StrictServer::new(script);
    (rounds, server)
}

#[test]
fn a_pause_without_a_call_is_resumed_verbatim_inside_one_reply() {
    let (rounds, mut server) = paused_twice();
    let whole = ask(&[user("Hi")], &mut server);
    assert_eq!(
        (list(&whole["content"]), &whole["stop_reason"]),
        (&rounds.concat()[..], &json!("end_turn"))
    );
    let counts = ["input_tokens", "cache_read_input_tokens", "output_tokens"]
        .map(|key| &whole["usage"][key]);
    assert_eq!(counts, [300, 60, 30]);
    for resumed in 1..3 {
        assert_eq!(
            server.requests[resumed]["messages"],
            json!([user("Hi"), assistant(rounds[..resumed].concat())])
        );
        assert_eq!(server.requests[resumed]["tools"], tools());
    }
}

#[test]
fn block_indexes_have_no_gap_across_resumed_rounds() {
    let mut streamed = request(&[user("Hi")]);
    streamed["stream"] = true.into();
    let (_, body) = turn(
        Api::Messages,
        &streamed,
        &settings(&[]),
        &mut paused_twice().1,
    );
    let events: Vec<Value> = body
        .lines()
        .filter_map(|line| line.strip_prefix("data: ")?.parse().ok())
        .collect();
    let of_type = |kind: &'static str| events.iter().filter(move |event| event["type"] == kind);
    for kind in ["content_block_start", "content_block_stop"] {
        assert_eq!(
            Vec::from_iter(of_type(kind).map(|event| event["index"].clone())),
            Vec::from_iter(0..7)
        );
    }
    assert_eq!(
        ["message_start", "message_delta", "message_stop"].map(|kind| of_type(kind).count()),
        [1; 3]
    );
}

#[test]
fn a_pause_that_never_ends_is_resumed_eight_times_and_then_reported() {
    let mut server = StrictServer::new([Says(vec![text("Still going.")], "pause_turn")]);
    assert_eq!(ask(&[user("Hi")], &mut server)["stop_reason"], "pause_turn");
    assert_eq!(server.requests.len(), 9);
}

#[test]
fn blank_text_in_a_paused_round_is_not_sent_back() {
    let paused = Says(
        vec![
            text(""),
            search("srvtoolu_1"),
            found("srvtoolu_1"),
            text("\n\n"),
            search("srvtoolu_2"),
        ],
        "pause_turn",
    );
    let mut server = StrictServer::new([
        paused,
        Says(vec![found("srvtoolu_2"), text("Done")], "end_turn"),
    ]);
    assert_eq!(ask(&[user("Hi")], &mut server)["stop_reason"], "end_turn");
}

#[test]
fn one_call_is_enforced_when_the_server_ignores_the_flag() {
    let mut server = StrictServer::new([Says(vec![call("toolu_1"), call("toolu_2")], "tool_use")]);
    let single = settings(&[("PARALLEL_TOOL_CALLS", "false")]);
    assert_eq!(
        reply(Api::Messages, &request(&[user("Hi")]), &single, &mut server)["content"],
        json!([call("toolu_1")])
    );
    assert_eq!(
        server.requests[0]["tool_choice"]["disable_parallel_tool_use"],
        true
    );
}

#[test]
fn a_programmatic_call_keeps_its_caller_and_its_container() {
    let mut server = StrictServer::new([
        Says(program(), "tool_use"),
        Says(vec![text("Done")], "end_turn"),
    ]);
    let first = ask(&[user("Hi")], &mut server);
    assert_eq!(
        (list(&first["content"]), &first["container"]["id"]),
        (&program()[..], &json!(CONTAINER))
    );

    let mut next = request(&[user("Hi"), assistant(program()), user([result("toolu_1")])]);
    next["container"] = CONTAINER.into();
    assert_eq!(
        reply(Api::Messages, &next, &settings(&[]), &mut server)["stop_reason"],
        "end_turn"
    );
}

fn searches_then_calls() -> StrictServer {
    StrictServer::new([
        Says(vec![thinking("Plan."), search("srvtoolu_1")], "pause_turn"),
        Says(
            vec![found("srvtoolu_1"), text("Now."), call("toolu_1")],
            "tool_use",
        ),
        Says(vec![text("Done")], "end_turn"),
    ])
}

#[test]
fn a_chat_client_searches_and_calls_a_tool() {
    let (settings, mut server) = (settings(&[]), searches_then_calls());
    let tools = json!([{"type": "function", "function": {"name": "Bash"}}, {"type": "function", "function": {"name": "web_search"}}]);
    let mut request =
        json!({"model": "m", "tools": tools, "web_search_options": {}, "messages": [user("Hi")]});
    let said = reply(Api::Chat, &request, &settings, &mut server)["choices"][0]["message"].clone();
    let answer =
        json!({"role": "tool", "tool_call_id": said["tool_calls"][0]["id"], "content": "ok"});
    request["messages"] = json!([user("Hi"), said, answer]);
    assert_eq!(
        reply(Api::Chat, &request, &settings, &mut server)["choices"][0]["message"]["content"],
        "Done"
    );
    assert_eq!(
        server.requests[0]["tools"][1]["type"],
        "web_search_20250305"
    );
}

#[test]
fn a_responses_client_brings_signed_thinking_back() {
    let (settings, mut server) = (settings(&[]), searches_then_calls());
    let tools = json!([{"type": "function", "name": "Bash"}, {"type": "web_search"}]);
    let mut request = json!({"model": "m", "tools": tools, "input": [user("Hi")]});
    let output = list(&reply(Api::Responses, &request, &settings, &mut server)["output"]).to_vec();
    let answer = json!({"type": "function_call_output", "call_id": output.last().unwrap()["call_id"], "output": "ok"});
    request["input"] = [vec![user("Hi")], output, vec![answer]].concat().into();
    assert_eq!(
        reply(Api::Responses, &request, &settings, &mut server)["status"],
        "completed"
    );
    assert_eq!(
        server.requests[2]["messages"][1]["content"][0],
        thinking("Plan.")
    );
}
