//! Checks that a history which goes upstream is one that model servers accept.

use std::collections::BTreeSet;

use serde_json::Value;

use super::calls::is_object;

/// Each call has its own id and object arguments, and is answered before any other message.
pub fn check_openai(request: &Value) {
    let mut used = BTreeSet::new();
    let mut open = BTreeSet::new();
    for message in list(&request["messages"]) {
        if message["role"] == "tool" {
            assert!(
                open.remove(id(&message["tool_call_id"])),
                "a result has no call: {request}"
            );
            continue;
        }
        assert!(open.is_empty(), "{open:?} have no result: {request}");
        for call in list(&message["tool_calls"]) {
            assert!(
                call["function"]["arguments"]
                    .as_str()
                    .is_some_and(is_object),
                "bad arguments: {call}"
            );
            assert!(
                used.insert(id(&call["id"])),
                "an id is used twice: {request}"
            );
            open.insert(id(&call["id"]));
        }
    }
    assert!(open.is_empty(), "{open:?} have no result: {request}");
}

/// As for OpenAI, but the results open the very next message, and no text is blank.
pub fn check_anthropic(request: &Value) {
    let mut used = BTreeSet::new();
    let mut open = BTreeSet::new();
    let is_result = |block: &&Value| block["type"] == "tool_result";
    for message in list(&request["messages"]) {
        let blocks = list(&message["content"]);
        for result in blocks.iter().take_while(is_result) {
            assert!(
                open.remove(id(&result["tool_use_id"])),
                "a result has no call: {request}"
            );
        }
        assert!(open.is_empty(), "{open:?} have no result: {request}");
        for block in blocks.iter().skip_while(is_result) {
            assert!(!is_result(&block), "a result stands behind text: {request}");
            let blank = block["text"]
                .as_str()
                .is_some_and(|text| text.trim_ascii().is_empty());
            assert!(
                block["type"] != "text" || !blank,
                "a text block is blank: {request}"
            );
            if block["type"] == "tool_use" {
                let id = id(&block["id"]);
                assert!(
                    id.bytes()
                        .all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte)),
                    "{id:?}"
                );
                assert!(block["input"].is_object(), "bad arguments: {block}");
                assert!(used.insert(id), "an id is used twice: {request}");
                open.insert(id);
            }
        }
    }
    assert!(open.is_empty(), "{open:?} have no result: {request}");
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn id(value: &Value) -> &str {
    value
        .as_str()
        .filter(|id| !id.is_empty())
        .unwrap_or_else(|| panic!("{value} is no id"))
}
