//! Models that bind each thinking block to the conversation that produced it.

use serde_json::{Value, json};
use toolgate_core::Api;
use toolgate_core::gateway::Settings;

use crate::server::{ScriptedRound, ScriptedRound::Says, StrictServer, list};
use crate::support::*;

fn step(thought: Value, id: &str) -> ScriptedRound {
    Says(vec![thought, call(id)], "tool_use")
}

/// Sends `request`, and adds the reply and its call's result to it as the client would.
fn advance(api: Api, request: &mut Value, settings: &Settings, server: &mut StrictServer) {
    let reply = reply(api, request, settings, server);
    if api == Api::Responses {
        let output = list(&reply["output"]);
        let id = &output.last().unwrap()["call_id"];
        let input = request["input"].as_array_mut().unwrap();
        input.extend_from_slice(output);
        input.push(json!({"type": "function_call_output", "call_id": id, "output": "ok"}));
    } else {
        let content = list(&reply["content"]);
        let id = content.last().unwrap()["id"].as_str().unwrap();
        let messages = request["messages"].as_array_mut().unwrap();
        messages.extend([assistant(content), user([result(id)])]);
    }
}

/// The thinking that the server's last request had.
fn thoughts(server: &StrictServer) -> Vec<&Value> {
    let messages = list(&server.requests.last().unwrap()["messages"]);
    let blocks = messages.iter().flat_map(|it| list(&it["content"]));
    Vec::from_iter(blocks.filter_map(|block| block.get("thinking").or(block.get("data"))))
}

#[test]
fn a_retry_costs_only_its_own_thinking_and_no_later_rejection() {
    let function = json!([{"type": "function", "name": "Bash"}]);
    let requests = [
        (Api::Messages, request(&[user("Hi")])),
        (
            Api::Responses,
            json!({"model": "m", "tools": function, "input": [user("Hi")]}),
        ),
    ];
    let redacted = json!({"type": "redacted_thinking", "data": "c2VjcmV0"});
    for (api, first) in requests {
        for of_retry in [thinking("333"), redacted.clone()] {
            let wrong = json!({"type": "tool_use", "id": "x", "name": "Teleport", "input": {}});
            let mut server = StrictServer::new([
                step(thinking("1"), "a"),
                Says(vec![thinking("22"), wrong], "tool_use"),
                step(of_retry, "b"),
                step(thinking("4444"), "c"),
                step(thinking("55555"), "d"),
            ]);
            server.binds_thinking = true;
            let (settings, mut request) = (settings(&[]), first.clone());
            for _ in 0..4 {
                advance(api, &mut request, &settings, &mut server);
            }
            assert_eq!(server.requests.len(), 5, "{api}");
            assert_eq!(thoughts(&server), ["1", "22", "4444"], "{api}");
        }
    }
}

#[test]
fn rejected_thinking_stays_out_and_later_thinking_is_kept() {
    let texts = ["1", "22", "333", "4444"];
    let mut server = StrictServer::new(texts.map(|it| step(thinking(it), it)));
    server.binds_thinking = true;
    let (settings, mut request) = (settings(&[]), request(&[user("Hi")]));
    advance(Api::Messages, &mut request, &settings, &mut server);
    request["messages"][0] = user("The client has rewritten this.");
    for _ in 0..3 {
        advance(Api::Messages, &mut request, &settings, &mut server);
    }
    assert_eq!(server.requests.len(), 5);
    assert_eq!(thoughts(&server), ["22", "333"]);
}

#[test]
fn a_side_request_with_other_tools_does_not_cost_the_conversation_its_thinking() {
    let mut server = StrictServer::new([
        step(thinking("1"), "a"),
        Says(vec![text("A summary.")], "end_turn"),
        step(thinking("22"), "b"),
    ]);
    server.binds_thinking = true;
    let (settings, mut request) = (settings(&[]), request(&[user("Hi")]));
    advance(Api::Messages, &mut request, &settings, &mut server);
    let mut side = request.clone();
    side["tools"][0]["name"] = "Summarise".into();
    reply(Api::Messages, &side, &settings, &mut server);
    assert!(thoughts(&server).is_empty());
    advance(Api::Messages, &mut request, &settings, &mut server);
    assert_eq!(thoughts(&server), ["1"]);
}
