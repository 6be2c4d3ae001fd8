//! Failures of form that SmolLM2-1.7B showed under Ollama in `benches/calls`, retold with tools of our own.

use serde_json::{Value, json};
use toolgate_core::Api;

use crate::support::{ADMIN, Answer, Host, path};

#[test]
fn each_ends_in_the_meant_calls_or_in_none() {
    for line in include_str!("../../../../fixtures/small-model.jsonl").lines() {
        let (case, mut host): (Value, _) = (serde_json::from_str(line).unwrap(), Host::new(&[]));
        host.upstream.script(case["rounds"].clone());
        let tools = json!([{ "name": case["tool"], "input_schema": case["schema"] }]);
        let messages = json!([{ "role": "user", "content": "Go." }]);
        let body = json!({ "model": "mock-model", "tools": tools, "messages": messages });
        let answer = Answer::read(
            Api::Messages,
            &host.send(path(Api::Messages), &[ADMIN], &body),
        );
        let calls: Value = answer
            .calls
            .iter()
            .map(|call| call["arguments"].clone())
            .collect();
        let (name, rounds) = (&case["name"], case["rounds"].as_array().unwrap().len());
        assert_eq!(
            (&calls, host.upstream.requests.len()),
            (&case["calls"], rounds),
            "{name}"
        );
        // A case of one round is repaired without telling the model anything.
        if rounds > 1 {
            let hint = case["hint"].as_str().unwrap();
            let [first, last] = [0, rounds - 1].map(|round| host.upstream.body(round).to_string());
            assert!(
                !first.contains(hint) && last.contains(hint),
                "{name}: {last}"
            );
        }
    }
}
