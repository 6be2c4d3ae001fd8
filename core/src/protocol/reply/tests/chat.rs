use super::*;

/// Builds the completion from its chunks.
pub(super) fn fold(events: &[Value]) -> Value {
    let [chunks @ .., last, usage, done] = events else {
        panic!("too few chunks")
    };
    assert_eq!((done, &usage["choices"]), (&json!("[DONE]"), &json!([])));
    let mut message = json!({"content": "", "refusal": null});
    let mut calls = Vec::new();
    for chunk in chunks {
        assert_eq!(
            (&chunk["id"], &chunk["choices"][0]["finish_reason"]),
            (&last["id"], &Value::Null)
        );
        for (key, value) in chunk["choices"][0]["delta"].as_object().unwrap() {
            match key.as_str() {
                "tool_calls" => calls.push(value[0].clone()),
                "annotations" => message[key] = value.clone(),
                _ => append(&mut message[key], value),
            }
        }
    }
    for (index, call) in calls.iter_mut().enumerate() {
        assert_eq!(
            call.as_object_mut().unwrap().remove("index"),
            Some(json!(index))
        );
    }
    if !calls.is_empty() {
        message["tool_calls"] = calls.into();
        message["content"] = json!(message["content"].as_str().filter(|text| !text.is_empty()));
    }
    let mut completion = last.clone();
    let finish = &last["choices"][0]["finish_reason"];
    completion["object"] = json!("chat.completion");
    completion["usage"] = usage["usage"].clone();
    completion["choices"] =
        json!([{"index": 0, "message": message, "logprobs": null, "finish_reason": finish}]);
    completion
}

#[test]
fn a_tool_turn_has_its_calls_and_usage() {
    let completion = both_ways(Api::Chat, |reply| {
        reply.call(&call("Bash", "{\"n\":\n1.10}"), "call_a");
        reply.call(&call("apply_patch", r#"{"input":"a\nb"}"#), "call_b");
        reply.finish(&Stop::ToolUse, &USAGE, None, *NOW);
    });
    let calls = &completion["choices"][0]["message"]["tool_calls"];
    assert_eq!(
        calls[0]["function"],
        json!({"name": "Bash", "arguments": "{\"n\":\n1.10}"})
    );
    assert_eq!(
        calls[1]["custom"],
        json!({"name": "apply_patch", "input": "a\nb"})
    );
    assert_eq!(completion["usage"]["total_tokens"], 107);
    assert_eq!(
        completion["usage"]["prompt_tokens_details"]["cached_tokens"],
        60
    );
}

#[test]
fn each_stop_has_its_finish_reason() {
    for (stop, reason) in [
        (Stop::EndTurn, "stop"),
        (Stop::Sequence("END".into()), "stop"),
        (Stop::ToolUse, "tool_calls"),
        (Stop::MaxTokens, "length"),
        (Stop::Pause, "length"),
        (
            Stop::Other("model_context_window_exceeded".into()),
            "length",
        ),
        (Stop::Refusal, "content_filter"),
    ] {
        let completion = both_ways(Api::Chat, |reply| reply.finish(&stop, &USAGE, None, *NOW));
        assert_eq!(
            completion["choices"][0]["finish_reason"], reason,
            "{stop:?}"
        );
    }
}

#[test]
fn a_citation_covers_its_characters() {
    let completion = both_ways(Api::Chat, |reply| {
        cited_answer(reply);
        reply.finish(&Stop::EndTurn, &USAGE, None, *NOW);
    });
    let citation =
        json!({"url": "https://example.com", "title": "T", "start_index": 7, "end_index": 13});
    assert_eq!(
        completion["choices"][0]["message"]["annotations"][0]["url_citation"],
        citation
    );
}

#[test]
fn a_broken_stream_ends_with_an_error_and_no_done() {
    let mut reply = reply(Api::Chat, true);
    reply.event(&text("Half"));
    reply.fail(&Error::new(ErrorKind::Disconnected, "lost"));
    let error =
        json!({"message": "lost", "type": "server_error", "param": null, "code": "server_error"});
    assert_eq!(events(&mut reply).last(), Some(&json!({"error": error})));
}
