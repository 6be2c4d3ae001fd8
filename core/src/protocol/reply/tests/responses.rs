use super::*;
use crate::protocol::responses::items::unseal_thinking;

/// The final response, after checking that the events before it tell the same story.
pub(super) fn fold(events: &[Value]) -> Value {
    assert_eq!(
        types(&events[..2]),
        ["response.created", "response.in_progress"]
    );
    let response = &events[events.len() - 1]["response"];
    let (mut done, mut deltas) = (Vec::new(), json!(""));
    for (number, event) in events.iter().enumerate() {
        assert_eq!(event["sequence_number"], number);
        assert!(
            event
                .get("output_index")
                .is_none_or(|index| index == done.len())
        );
        assert!(
            event
                .get("item_id")
                .is_none_or(|id| *id == response["output"][done.len()]["id"])
        );
        assert!(
            event
                .get("response")
                .is_none_or(|copy| copy["id"] == response["id"])
        );
        if let Some(delta) = event.get("delta") {
            append(&mut deltas, delta);
        }
        if let Some(whole) = ["text", "arguments", "input"]
            .iter()
            .find_map(|key| event.get(key))
        {
            assert_eq!(*whole, std::mem::replace(&mut deltas, json!("")));
        }
        if event["type"] == "response.output_item.done" {
            done.push(event["item"].clone());
        }
    }
    assert_eq!(response["output"], json!(done));
    response.clone()
}

#[test]
fn each_item_streams_in_the_documented_order() {
    let mut reply = reply(Api::Responses, true);
    reply.event(&Event::Reasoning("hm".into()));
    reply.event(&text("Look."));
    reply.call_anew(&call("Bash", "{}"));
    reply.finish(&Stop::ToolUse, &USAGE, None, *NOW);
    let expected = "created in_progress \
        output_item.added reasoning_summary_part.added reasoning_summary_text.delta reasoning_summary_text.done \
        reasoning_summary_part.done output_item.done \
        output_item.added content_part.added output_text.delta output_text.done content_part.done output_item.done \
        output_item.added function_call_arguments.delta function_call_arguments.done output_item.done completed";
    assert_eq!(
        types(&events(&mut reply))
            .join(" ")
            .replace("response.", ""),
        expected
    );
}

#[test]
fn a_call_becomes_the_item_its_tool_was_declared_for() {
    let response = both_ways(Api::Responses, |reply| {
        reply.call_anew(&call("goals__get", "{}"));
        reply.call_anew(&call("apply_patch", r#"{"input":"*** Begin\n\"x\""}"#));
        reply.call_anew(&call("tool_search", "{\"query\":\n\"q\"}"));
        reply.finish(&Stop::ToolUse, &USAGE, None, *NOW);
    });
    let members = |at: usize, keys: [&str; 3]| json!(keys.map(|key| &response["output"][at][key]));
    assert_eq!(
        members(0, ["type", "namespace", "name"]),
        json!(["function_call", "goals", "get"])
    );
    assert_eq!(
        members(1, ["type", "name", "input"]),
        json!(["custom_tool_call", "apply_patch", "*** Begin\n\"x\""])
    );
    assert_eq!(
        members(2, ["type", "execution", "arguments"]),
        json!(["tool_search_call", "client", {"query": "q"}])
    );
}

#[test]
fn only_signed_thinking_is_sealed_and_it_comes_back_whole() {
    let redacted = json!({"type": "redacted_thinking", "data": "opaque"});
    let response = both_ways(Api::Responses, |reply| {
        let thought = [
            Event::Reasoning("a \"b\"".into()),
            Event::Signature("sig".into()),
        ];
        block(
            reply,
            &json!({"type": "thinking", "thinking": ""}),
            &thought,
        );
        block(reply, &redacted, &[]);
        reply.event(&Event::Reasoning("unsigned".into()));
        reply.finish(&Stop::EndTurn, &USAGE, None, *NOW);
    });
    let unsealed = |at: usize| {
        let block = unseal_thinking(response["output"][at]["encrypted_content"].as_str()?)?;
        serde_json::from_str::<Value>(block).ok()
    };
    assert_eq!(
        unsealed(0),
        Some(json!({"type": "thinking", "thinking": "a \"b\"", "signature": "sig"}))
    );
    assert_eq!(unsealed(1), Some(redacted));
    assert_eq!(unsealed(2), None);
    assert_eq!(unseal_thinking("gAAAA"), None);
}

#[test]
fn cited_blocks_make_one_message() {
    let response = both_ways(Api::Responses, |reply| {
        cited_answer(reply);
        reply.finish(&Stop::EndTurn, &USAGE, None, *NOW);
    });
    let part = &response["output"][0]["content"][0];
    assert_eq!(
        (&part["text"], &part["annotations"][0]["start_index"]),
        (&json!("Voilà: a fact"), &json!(7))
    );
}

#[test]
fn the_token_limit_makes_the_response_incomplete() {
    let response = both_ways(Api::Responses, |reply| {
        reply.event(&text("Half"));
        reply.finish(&Stop::MaxTokens, &USAGE, None, *NOW);
    });
    assert_eq!(
        (&response["status"], &response["output"][0]["status"]),
        (&json!("incomplete"), &json!("incomplete"))
    );
    assert_eq!(
        response["incomplete_details"]["reason"],
        "max_output_tokens"
    );
}

#[test]
fn a_failure_has_the_code_that_codex_acts_on() {
    for (kind, code) in [
        (ErrorKind::Disconnected, "server_error"),
        (ErrorKind::Overloaded, "server_error"),
        (ErrorKind::RateLimited, "rate_limit_exceeded"),
        (ErrorKind::ContextOverflow, "context_length_exceeded"),
        (ErrorKind::AttemptsExhausted, "invalid_prompt"),
    ] {
        let mut reply = reply(Api::Responses, true);
        reply.event(&text("Half"));
        reply.fail(&Error::new(kind, "why"));
        let last = events(&mut reply).pop().unwrap();
        assert_eq!(last["type"], "response.failed");
        assert_eq!(
            last["response"]["error"],
            json!({"code": code, "message": "why"})
        );
    }
}
