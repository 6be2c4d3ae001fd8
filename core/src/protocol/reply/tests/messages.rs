use super::*;

/// Builds the message as the SDKs do.
pub(super) fn fold(events: &[Value]) -> Value {
    assert_eq!(types(&events[..1]), ["message_start"]);
    assert_eq!(
        types(&events[events.len() - 2..]),
        ["message_delta", "message_stop"]
    );
    let mut message = events[0]["message"].clone();
    let (mut block, mut input) = (Value::Null, json!(""));
    for event in events {
        let delta = &event["delta"];
        if let Some(index) = event.get("index") {
            assert_eq!(index, message["content"].as_array().unwrap().len());
            assert_eq!(block.is_null(), event["type"] == "content_block_start");
        }
        match delta["type"].as_str().or(event["type"].as_str()).unwrap() {
            "content_block_start" => block = event["content_block"].clone(),
            "text_delta" => append(&mut block["text"], &delta["text"]),
            "thinking_delta" => append(&mut block["thinking"], &delta["thinking"]),
            "signature_delta" => block["signature"] = delta["signature"].clone(),
            "input_json_delta" => append(&mut input, &delta["partial_json"]),
            "citations_delta" => block["citations"]
                .as_array_mut()
                .unwrap()
                .push(delta["citation"].clone()),
            "content_block_stop" => {
                if let Ok(parsed) = serde_json::from_str(input.take().as_str().unwrap_or_default())
                {
                    block["input"] = parsed;
                }
                message["content"]
                    .as_array_mut()
                    .unwrap()
                    .push(block.take());
            }
            "message_delta" => {
                let members = event
                    .as_object()
                    .unwrap()
                    .iter()
                    .chain(delta.as_object().unwrap());
                for (key, value) in
                    members.filter(|(key, _)| !["type", "delta"].contains(&key.as_str()))
                {
                    message[key] = value.clone();
                }
            }
            _ => {}
        }
    }
    message
}

#[test]
fn a_tool_turn_has_blocks_usage_and_the_envelope() {
    let message = both_ways(Api::Messages, |reply| {
        reply.event(&Event::Reasoning("hm".into()));
        reply.event(&text("Look."));
        reply.call_anew(&call("Bash", r#"{"command": "ls"}"#));
        reply.finish(&Stop::ToolUse, &USAGE, Some(ENVELOPE), *NOW);
    });
    let id = message["content"][2]["id"].as_str().unwrap();
    let content = json!([
        {"type": "thinking", "thinking": "hm", "signature": UNSIGNED},
        {"type": "text", "text": "Look."},
        {"type": "tool_use", "id": id, "name": "Bash", "input": {"command": "ls"}},
    ]);
    assert_eq!(id, "toolu_minted");
    assert_eq!(message["content"], content);
    assert_eq!(
        (&message["model"], &message["stop_reason"]),
        (&json!("asked-for"), &json!("tool_use"))
    );
    let usage = json!({
        "input_tokens": 30, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 10, "output_tokens": 7,
    });
    assert_eq!(message["usage"], usage);
    assert_eq!(
        message["toolgate"],
        json!({"run": "run_1", "narration": "Listing \"files\"."})
    );
}

#[test]
fn arguments_go_out_byte_for_byte() {
    let arguments = "{\"z\": 1.10,\n \"a\": 12345678901234567890123, \"s\": \"\\u00e9\"}";
    let mut reply = reply(Api::Messages, false);
    reply.call_anew(&call("Bash", arguments));
    reply.finish(&Stop::ToolUse, &USAGE, None, *NOW);
    assert!(String::from_utf8(reply.take()).unwrap().contains(arguments));
}

#[test]
fn two_rounds_of_an_anthropic_upstream_pass_through_as_one_message() {
    let input = |piece| {
        opaque(
            Part::BlockDelta,
            &json!({"type": "input_json_delta", "partial_json": piece}),
        )
    };
    let searched = json!({"delta": {"stop_reason": "pause_turn"}, "usage": {"server_tool_use": {"searches": 2}}});
    let message = both_ways(Api::Messages, |reply| {
        reply.event(&opaque(
            Part::MessageStart,
            &json!({"id": "msg_1", "model": "real", "novel": 1}),
        ));
        block(
            reply,
            &json!({"type": "thinking", "thinking": ""}),
            &[Event::Signature("sig".into())],
        );
        block(reply, &json!({"type": "text", "text": ""}), &[]);
        block(
            reply,
            &json!({"type": "server_tool_use", "input": {}}),
            &[input("{\"q\":"), input("\"x\"}")],
        );
        reply.event(&opaque(Part::MessageDelta, &searched));
        reply.next_round();
        reply.event(&opaque(
            Part::MessageStart,
            &json!({"container": {"id": "box"}}),
        ));
        reply.event(&opaque(Part::Unknown, &json!({"type": "novel_event"})));
        cited_answer(reply);
        reply.event(&opaque(Part::MessageDelta, &searched));
        reply.finish(&Stop::EndTurn, &USAGE, None, *NOW);
    });
    let content = json!([
        {"type": "thinking", "thinking": "", "signature": "sig"},
        {"type": "server_tool_use", "input": {"q": "x"}},
        {"type": "text", "text": "Voilà: "},
        {"type": "text", "text": "a fact", "citations": [{"url": "https://example.com", "title": "T"}]},
    ]);
    assert_eq!(message["content"], content);
    assert_ne!(message["id"], "msg_1");
    assert_eq!(
        (&message["novel"], &message["container"]["id"]),
        (&json!(1), &json!("box"))
    );
    assert_eq!(message["usage"]["server_tool_use"]["searches"], 4);
    assert_eq!(message["stop_reason"], "end_turn");
}

#[test]
fn the_estimate_opens_the_stream_and_a_stop_sequence_ends_it() {
    let mut opened = reply(Api::Messages, true);
    opened.keep_alive();
    assert_eq!(
        events(&mut opened)[0]["message"]["usage"]["input_tokens"],
        42
    );
    let message = both_ways(Api::Messages, |reply| {
        reply.finish(&Stop::Sequence("END".into()), &Usage::default(), None, *NOW)
    });
    assert_eq!(message["stop_sequence"], "END");
}

#[test]
fn a_long_wait_is_kept_alive_with_empty_deltas() {
    let mut reply = reply(Api::Messages, true);
    (0..Reply::IDLE_BEFORE_EMPTY_BLOCK).for_each(|_| reply.keep_alive());
    assert!(
        types(&events(&mut reply)[1..])
            .iter()
            .all(|kind| *kind == "ping")
    );
    reply.keep_alive();
    assert_eq!(
        types(&events(&mut reply)),
        ["content_block_start", "ping", "content_block_delta"]
    );
}

#[test]
fn a_broken_stream_ends_with_an_error_event() {
    let mut reply = reply(Api::Messages, true);
    reply.event(&text("Half"));
    reply.fail(&Error::new(ErrorKind::Disconnected, "lost"));
    let error = json!({"type": "error", "error": {"type": "api_error", "message": "lost"}});
    assert_eq!(events(&mut reply).last(), Some(&error));
}

#[test]
fn content_joins_a_character_that_was_split_between_deltas() {
    let mut content = AnthropicBlocks::default();
    content.event(&opaque(
        Part::BlockStart,
        &json!({"type": "server_tool_use"}),
    ));
    for json in [
        r#"{"partial_json":"{\"q\":\"\ud83d"}"#,
        r#"{"partial_json":"\ude00\"}"}"#,
    ] {
        content.event(&hooks::opaque(Part::BlockDelta, json));
    }
    content.close();
    content.event(&opaque(
        Part::MessageDelta,
        &json!({"delta": {"container": {"id": "box"}}}),
    ));
    let (blocks, container) = content.finish();
    assert_eq!(blocks, [r#"{"type":"server_tool_use","input":{"q":"😀"}}"#]);
    assert_eq!(container.as_deref(), Some("box"));
}
