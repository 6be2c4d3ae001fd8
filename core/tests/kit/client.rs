//! Asks as each kind of client does, and reads any reply into one shape, checking its grammar.

use std::sync::LazyLock;

use serde_json::{Map, Value, json};
use toolgate_core::Api;

use super::{MODEL, Session, fixture};

/// Those that have a tool choice and ids for their calls. `Api::ALL` has Ollama's too.
pub(crate) const APIS: [Api; 3] = [Api::Messages, Api::Chat, Api::Responses];

static TOOLS: LazyLock<Map<String, Value>> =
    LazyLock::new(|| serde_json::from_str(&fixture("tools.json")).unwrap());

pub(crate) fn path(api: Api) -> &'static str {
    match api {
        Api::Messages => "POST /v1/messages",
        Api::Chat => "POST /v1/chat/completions",
        Api::Ollama => "POST /api/chat",
        _ => "POST /v1/responses",
    }
}

/// A request that declares the fixtures' tools, or `only` some.
pub(crate) fn request(api: Api, stream: bool, only: Option<&Vec<Value>>) -> Value {
    let declared = TOOLS
        .iter()
        .filter(|(name, _)| only.is_none_or(|names| names.contains(&json!(name))));
    let tools = declared.map(|(name, schema)| match api {
        Api::Messages => json!({ "name": name, "input_schema": schema }),
        Api::Chat | Api::Ollama => {
            json!({ "type": "function", "function": { "name": name, "parameters": schema } })
        }
        _ => json!({ "type": "function", "name": name, "parameters": schema }),
    });
    let mut request =
        json!({ "model": MODEL, "stream": stream, "tools": tools.collect::<Vec<_>>() });
    request[if api == Api::Responses {
        "input"
    } else {
        "messages"
    }] = json!([{ "role": "user", "content": "Carry on with the task." }]);
    match api {
        Api::Messages => request["max_tokens"] = 4096.into(),
        Api::Chat if stream => request["stream_options"] = json!({ "include_usage": true }),
        _ => {}
    }
    request
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Answer {
    pub(crate) status: u16,
    pub(crate) text: String,
    pub(crate) thinking: String,
    /// Each a `name` and `arguments`.
    pub(crate) calls: Vec<Value>,
    /// `calls`, `end` or `length`; empty after an error.
    pub(crate) stop: &'static str,
    pub(crate) error: Option<String>,
    /// Input and output.
    pub(crate) tokens: (u64, u64),
    pub(crate) narration: Option<String>,
}

impl Answer {
    pub(crate) fn read(api: Api, session: &Session) -> Self {
        assert!(session.ended_at.is_some(), "the response did not end");
        let mut reader = AnswerReader::default();
        reader.answer.status = session.status.unwrap();
        if api == Api::Ollama {
            reader.ollama_lines(session.text());
        } else if session
            .headers
            .get("content-type")
            .unwrap()
            .starts_with("text/event-stream")
        {
            let payloads: Vec<&str> = session
                .text()
                .lines()
                .filter_map(|line| line.strip_prefix("data: "))
                .collect();
            let events = payloads.iter().filter(|&&payload| payload != "[DONE]");
            let events: Vec<Value> = events
                .map(|payload| serde_json::from_str(payload).unwrap())
                .collect();
            match api {
                Api::Messages => reader.messages_stream(&events),
                Api::Chat => reader.chat_stream(&events, payloads.last() == Some(&"[DONE]")),
                _ => reader.responses_stream(&events),
            }
        } else {
            assert_eq!(
                session.headers.get("content-length"),
                Some(&*session.body.len().to_string())
            );
            reader.whole(api, &session.json());
        }
        assert_ne!(
            reader.answer.error.is_some(),
            !reader.answer.stop.is_empty(),
            "{}",
            session.text()
        );
        reader.answer
    }

    /// The `command` of each call.
    pub(crate) fn commands(&self) -> Vec<&str> {
        self.calls
            .iter()
            .map(|call| text(&call["arguments"]["command"]))
            .collect()
    }
}

#[derive(Default)]
struct AnswerReader {
    answer: Answer,
    ids: Vec<String>,
}

impl AnswerReader {
    fn whole(&mut self, api: Api, body: &Value) {
        match api {
            _ if self.answer.status != 200 => {}
            Api::Messages => {
                list(&body["content"]).for_each(|block| self.block(block, &block["input"]))
            }
            Api::Chat => self.choice(&body["choices"][0], "message"),
            _ => list(&body["output"]).for_each(|item| self.item(item)),
        }
        self.outcome(body);
    }

    /// A reply that does not stream is one such line.
    fn ollama_lines(&mut self, body: &str) {
        for line in body.lines() {
            assert!(self.answer.error.is_none() && self.answer.stop.is_empty());
            let line: Value = serde_json::from_str(line).unwrap();
            if let Some(error) = line["error"].as_str() {
                self.answer.error = Some(error.into());
                continue;
            }
            let message = &line["message"];
            assert!(message["role"] == "assistant" && line["created_at"].is_string());
            self.answer.text += message["content"].as_str().unwrap();
            self.answer.thinking += text(&message["thinking"]);
            for call in list(&message["tool_calls"]) {
                let function = &call["function"];
                assert!(function["index"] == self.ids.len() && function["arguments"].is_object());
                self.call(&call["id"], &function["name"], &function["arguments"]);
            }
            if line["done"].as_bool().unwrap() {
                self.answer.stop = match text(&line["done_reason"]) {
                    "stop" if self.ids.is_empty() => "end",
                    "stop" => "calls",
                    "length" => "length",
                    other => panic!("unknown reason {other}"),
                };
                let count = |key: &str| line[key].as_u64().unwrap();
                self.answer.tokens = (count("prompt_eval_count"), count("eval_count"));
            }
            self.outcome(&line);
        }
    }

    fn messages_stream(&mut self, events: &[Value]) {
        assert_eq!(events[0]["type"], "message_start");
        self.outcome(&events[0]["message"]);
        let (mut index, mut open, mut input) = (0, None, String::new());
        for (at, event) in events.iter().enumerate().skip(1) {
            match (text(&event["type"]), &open) {
                ("content_block_start", None) => open = Some(&event["content_block"]),
                ("content_block_delta", Some(_)) => {
                    self.block(&event["delta"], &Value::Null);
                    input += text(&event["delta"]["partial_json"]);
                }
                ("content_block_stop", Some(block)) => {
                    self.block(block, &std::mem::take(&mut input).into());
                    (index, open) = (index + 1, None);
                    continue;
                }
                ("message_delta", None) => self.outcome(&event["delta"]),
                ("message_stop", None) | ("error", _) => {
                    assert_eq!(at, events.len() - 1, "the stream went on")
                }
                ("ping", _) => {}
                _ => panic!("out of order: {event}"),
            }
            assert!(
                event["index"].is_null() || event["index"] == index,
                "a wrong index: {event}"
            );
            self.outcome(event);
        }
    }

    fn chat_stream(&mut self, chunks: &[Value], done: bool) {
        for chunk in chunks {
            assert!(self.answer.error.is_none(), "the stream went on");
            list(&chunk["choices"]).for_each(|choice| self.choice(choice, "delta"));
            self.outcome(chunk);
        }
        assert!(done || self.answer.error.is_some());
    }

    fn responses_stream(&mut self, events: &[Value]) {
        assert_eq!(events[0]["type"], "response.created");
        let of_type = |kind: &'static str| events.iter().filter(move |event| event["type"] == kind);
        let items: Vec<&Value> = of_type("response.output_item.done")
            .map(|event| &event["item"])
            .collect();
        items.iter().for_each(|item| self.item(item));
        let last = events.last().unwrap();
        self.outcome(last);
        self.outcome(&last["response"]);
        let streamed: String = of_type("response.output_text.delta")
            .map(|event| text(&event["delta"]))
            .collect();
        if self.answer.error.is_none() {
            assert_eq!(items, list(&last["response"]["output"]).collect::<Vec<_>>());
            assert_eq!(streamed, self.answer.text);
        }
        self.answer.text = streamed;
    }

    fn block(&mut self, block: &Value, input: &Value) {
        self.answer.text += text(&block["text"]);
        self.answer.thinking += text(&block["thinking"]);
        if block["type"] == "tool_use" {
            self.call(&block["id"], &block["name"], input);
        }
    }

    fn choice(&mut self, choice: &Value, part: &str) {
        self.answer.text += text(&choice[part]["content"]);
        self.answer.thinking += text(&choice[part]["reasoning_content"]);
        self.answer.thinking += text(&choice[part]["reasoning"]);
        for call in list(&choice[part]["tool_calls"]) {
            assert!(part == "message" || call["index"] == self.ids.len());
            self.call(
                &call["id"],
                &call["function"]["name"],
                &call["function"]["arguments"],
            );
        }
        self.outcome(choice);
    }

    fn item(&mut self, item: &Value) {
        let parts = if list(&item["content"]).next().is_some() {
            &item["content"]
        } else {
            &item["summary"]
        };
        let said: String = list(parts).map(|part| text(&part["text"])).collect();
        match text(&item["type"]) {
            "function_call" => self.call(&item["call_id"], &item["name"], &item["arguments"]),
            "reasoning" => self.answer.thinking += &said,
            _ => self.answer.text += &said,
        }
    }

    fn call(&mut self, id: &Value, name: &Value, arguments: &Value) {
        assert!(
            !text(id).is_empty() && !self.ids.iter().any(|seen| id == seen),
            "a bad id: {id}"
        );
        self.ids.push(text(id).into());
        let arguments = arguments.as_str().map_or(arguments.clone(), |json| {
            serde_json::from_str(json).unwrap()
        });
        self.answer
            .calls
            .push(json!({ "name": name, "arguments": arguments }));
    }

    /// Takes whatever `object` says of how the turn ended.
    fn outcome(&mut self, object: &Value) {
        let answer = &mut self.answer;
        let first =
            |object: &Value, keys: &[&str]| keys.iter().find_map(|key| object.get(key).cloned());
        let reason = first(object, &["stop_reason", "finish_reason", "status"]).unwrap_or_default();
        match text(&reason) {
            "tool_use" | "tool_calls" => answer.stop = "calls",
            "completed" if !answer.calls.is_empty() => answer.stop = "calls",
            "end_turn" | "stop_sequence" | "stop" | "completed" => answer.stop = "end",
            "max_tokens" | "length" | "incomplete" => answer.stop = "length",
            _ => {}
        }
        let count = |keys: &[&str]| first(&object["usage"], keys)?.as_u64();
        answer.tokens.0 = count(&["input_tokens", "prompt_tokens"]).unwrap_or(answer.tokens.0);
        answer.tokens.1 = count(&["output_tokens", "completion_tokens"]).unwrap_or(answer.tokens.1);
        answer.error = object["error"]["message"]
            .as_str()
            .map(Into::into)
            .or(answer.error.take());
        answer.narration = object["toolgate"]["narration"]
            .as_str()
            .map(Into::into)
            .or(answer.narration.take());
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
