//! Reads a reply as strictly as each API's SDK does, and returns its calls.

use serde_json::Value;
use serde_json::value::RawValue;
use toolgate_core::Api;

type Calls = Vec<(String, String)>;

/// The JSON as a value, or `None` for the valid JSON that a `Value` cannot hold: a number out of range,
/// deep nesting, or the lone surrogate that a model may put in its arguments.
pub fn parse(json: &str) -> Option<Value> {
    serde_json::from_str::<&RawValue>(json).unwrap_or_else(|error| panic!("{error}: {json}"));
    serde_json::from_str(json).ok()
}

pub fn read_whole(api: Api, status: u16, body: &str) -> Calls {
    let Some(reply) = parse(body) else {
        return Vec::new();
    };
    if status != 200 {
        assert!(
            (400..600).contains(&status) && reply["error"].is_object(),
            "{status}: {body}"
        );
        return Vec::new();
    }
    let (items, kind) = match api {
        Api::Messages => (&reply["content"], "tool_use"),
        Api::Chat => (&reply["choices"][0]["message"]["tool_calls"], "function"),
        _ => (&reply["output"], "function_call"),
    };
    items
        .as_array()
        .into_iter()
        .flatten()
        .filter(|item| item["type"] == kind)
        .map(call)
        .collect()
}

pub fn read_stream(api: Api, body: &str) -> Calls {
    let frames = body
        .strip_suffix("\n\n")
        .unwrap_or_else(|| panic!("the last frame is open: {body:?}"));
    let events: Option<Vec<Value>> = frames
        .split("\n\n")
        .map(|frame| event(api, frame))
        .collect();
    let Some(events) = events else {
        return Vec::new();
    };
    let is_last = |event: &Value| match api {
        Api::Messages => event["type"] == "message_stop" || event["type"] == "error",
        Api::Chat => event == "[DONE]" || event["error"].is_object(),
        _ => [
            "response.completed",
            "response.incomplete",
            "response.failed",
        ]
        .iter()
        .any(|end| event["type"] == *end),
    };
    assert_eq!(
        events.iter().position(is_last),
        Some(events.len() - 1),
        "it must end exactly once: {body}"
    );
    match api {
        Api::Messages => messages(&events),
        Api::Chat => chat(&events),
        _ => responses(&events),
    }
}

fn event(api: Api, frame: &str) -> Option<Value> {
    let (name, data) = match api {
        Api::Chat => ("", frame),
        _ => frame
            .split_once('\n')
            .unwrap_or_else(|| panic!("no event line: {frame:?}")),
    };
    let data = data
        .strip_prefix("data: ")
        .filter(|data| !data.contains(['\r', '\n']));
    let event = match data.unwrap_or_else(|| panic!("not one data line: {frame:?}")) {
        "[DONE]" => Value::from("[DONE]"),
        json => parse(json)?,
    };
    if api != Api::Chat {
        assert_eq!(
            name.strip_prefix("event: "),
            event["type"].as_str(),
            "{frame}"
        );
    }
    Some(event)
}

fn messages(events: &[Value]) -> Calls {
    assert_eq!(events[0]["type"], "message_start");
    let mut calls = Calls::new();
    let mut blocks = 0;
    // While a block is open, whether it is a call.
    let mut open = None;
    for event in &events[1..] {
        match text(&event["type"]) {
            "message_start" => panic!("the message starts twice"),
            "content_block_start" => {
                assert_eq!((open, &event["index"]), (None, &blocks.into()), "{event}");
                let block = &event["content_block"];
                let is_call = block["type"] == "tool_use";
                if is_call {
                    calls.push((text(&block["name"]).to_owned(), String::new()));
                }
                open = Some(is_call);
                blocks += 1;
            }
            "content_block_delta" | "content_block_stop" => {
                assert!(
                    open.is_some() && event["index"] == blocks - 1,
                    "its block is not open: {event}"
                );
                if event["type"] == "content_block_stop" {
                    open = None;
                } else if let (Some(true), Some((_, arguments))) = (open, calls.last_mut()) {
                    arguments.push_str(text(&event["delta"]["partial_json"]));
                }
            }
            "message_delta" | "message_stop" => {
                assert_eq!(open, None, "a block is open at {event}")
            }
            _ => {}
        }
    }
    calls
}

fn chat(events: &[Value]) -> Calls {
    let mut calls = Calls::new();
    let mut finishes = 0;
    for choice in events.iter().map(|event| &event["choices"][0]) {
        assert!(
            choice.is_null() || finishes == 0,
            "a choice follows the finish reason: {choice}"
        );
        finishes += usize::from(choice["finish_reason"].is_string());
        for piece in choice["delta"]["tool_calls"]
            .as_array()
            .into_iter()
            .flatten()
        {
            if piece["id"].is_string() {
                calls.push((text(&piece["function"]["name"]).to_owned(), String::new()));
            }
            assert_eq!(
                piece["index"].as_u64().map(|index| index as usize + 1),
                Some(calls.len()),
                "{piece}"
            );
            calls
                .last_mut()
                .unwrap()
                .1
                .push_str(text(&piece["function"]["arguments"]));
        }
    }
    assert_eq!(
        finishes == 1,
        events[events.len() - 1] == "[DONE]",
        "only a finished reply is done"
    );
    calls
}

fn responses(events: &[Value]) -> Calls {
    assert_eq!(events[0]["type"], "response.created");
    let mut added = 0;
    let mut done = Vec::new();
    for (number, event) in events.iter().enumerate() {
        assert_eq!(event["sequence_number"], number);
        added += usize::from(event["type"] == "response.output_item.added");
        if !event["output_index"].is_null() {
            assert!(
                event["output_index"] == done.len() && added == done.len() + 1,
                "its item is not open: {event}"
            );
        }
        if event["type"] == "response.output_item.done" {
            done.push(event["item"].clone());
        }
        if event["type"] == "response.completed" {
            assert_eq!(
                (added, event["response"]["output"].as_array()),
                (done.len(), Some(&done))
            );
        }
    }
    done.iter()
        .filter(|item| item["type"] == "function_call")
        .map(call)
        .collect()
}

fn call(item: &Value) -> (String, String) {
    let item = item.get("function").unwrap_or(item);
    let arguments = item
        .get("input")
        .map_or_else(|| text(&item["arguments"]).to_owned(), Value::to_string);
    (text(&item["name"]).to_owned(), arguments)
}

fn text(value: &Value) -> &str {
    value
        .as_str()
        .unwrap_or_else(|| panic!("{value} is not a string"))
}
