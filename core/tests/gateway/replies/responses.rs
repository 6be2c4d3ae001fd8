//! A Responses object has the members that the Open Responses schema requires, and repeats the request.

use serde_json::{Value, json};
use toolgate_core::Api;

use super::{ask, call, events};
use crate::support::Host;

const REQUIRED: &str = "id object created_at completed_at status incomplete_details model \
    previous_response_id instructions output error tools tool_choice truncation parallel_tool_calls text \
    top_p presence_penalty frequency_penalty top_logprobs temperature reasoning usage max_output_tokens \
    max_tool_calls store background service_tier metadata safety_identifier prompt_cache_key";

#[test]
fn every_copy_of_the_response_has_every_required_member() {
    for round in [
        json!([{ "text": "Hi." }, { "sleep": 12 }, call(0, "a", "ls")]),
        json!([{ "text": "Hi." }, { "finish": "length" }]),
        json!([{ "text": "Hi." }, { "drop": true }]),
    ] {
        let session = ask(
            &mut Host::new(&[]),
            Api::Responses,
            true,
            json!({}),
            json!([round]),
        );
        let events = events(&session);
        let responses: Vec<_> = events.iter().filter_map(|it| it.get("response")).collect();
        assert!(responses.len() >= 3);
        for response in responses {
            let missing: Vec<_> = REQUIRED
                .split(' ')
                .filter(|key| response.get(key).is_none())
                .collect();
            assert_eq!(missing, [""; 0]);
            assert_eq!(
                response["completed_at"].is_u64(),
                response["status"] == "completed"
            );
        }
    }
}

#[test]
fn the_response_repeats_the_request_in_the_schemas_forms() {
    let same = json!({
        "instructions": "Be brief.", "temperature": 0.5, "parallel_tool_calls": false, "max_output_tokens": 99,
        "tool_choice": { "type": "function", "name": "Bash" }, "metadata": { "k": "v" }, "prompt_cache_key": "p",
    });
    let mut more = same.clone();
    more["tools"] = json!([{ "type": "function", "name": "Bash", "parameters": { "type": "object" } }, { "type": "custom", "name": "run" }]);
    more["reasoning"] = json!({ "effort": "low" });
    let reply = ask(
        &mut Host::new(&[]),
        Api::Responses,
        false,
        more,
        json!([[call(0, "a", "ls")]]),
    )
    .json();
    for (key, value) in same.as_object().unwrap() {
        assert_eq!(&reply[key], value);
    }
    assert_eq!(
        reply["tools"],
        json!([{ "type": "function", "name": "Bash", "description": null, "parameters": { "type": "object" }, "strict": null }])
    );
    assert_eq!(
        reply["reasoning"],
        json!({ "effort": "low", "summary": null })
    );
}

#[test]
fn a_chat_servers_citations_become_annotations() {
    let cited =
        json!({ "url": "https://e.example", "title": "E", "start_index": 0, "end_index": 3 });
    let annotations = json!([{ "type": "url_citation", "url_citation": cited }]);
    let round = json!([{ "delta": { "annotations": annotations } }, { "text": "See." }]);
    let reply = ask(
        &mut Host::new(&[]),
        Api::Responses,
        false,
        json!({}),
        json!([round]),
    )
    .json();
    let part = &reply["output"][0]["content"][0];
    let mut expected: Value = cited;
    expected["type"] = "url_citation".into();
    assert_eq!(
        (&part["annotations"], &part["logprobs"]),
        (&json!([expected]), &json!([]))
    );
}
