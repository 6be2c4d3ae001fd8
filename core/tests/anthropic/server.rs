//! The server: it checks a request as the Messages API does, then streams the next scripted round.

use std::collections::{BTreeSet, VecDeque};

use serde_json::{Value, json};
use toolgate_core::http::Request;

#[derive(Clone)]
pub(crate) enum ScriptedRound {
    /// Content blocks and a stop reason.
    Says(Vec<Value>, &'static str),
    /// These blocks, then an error event.
    Breaks(Vec<Value>),
}

pub(crate) struct StrictServer {
    /// The last round repeats.
    script: VecDeque<ScriptedRound>,
    /// Every thinking block and server result that was sent, which may come back only unchanged.
    issued: Vec<Value>,
    /// Whether a thinking block may come back only behind what the request had when it was made.
    pub(crate) binds_thinking: bool,
    /// Each thinking block that was sent, with the tools and the blocks of its request.
    bindings: Vec<(Value, Vec<Value>)>,
    pub(crate) requests: Vec<Value>,
}

impl StrictServer {
    pub(crate) fn new(script: impl IntoIterator<Item = ScriptedRound>) -> Self {
        Self {
            script: script.into_iter().collect(),
            issued: Vec::new(),
            binds_thinking: false,
            bindings: Vec::new(),
            requests: Vec::new(),
        }
    }

    /// The status, and the body as one piece for each event.
    pub(crate) fn answer(&mut self, request: &Request) -> (u16, Vec<String>) {
        if request.url.contains("/v1/models") {
            return (200, vec![json!({"data": [{"id": "m"}]}).to_string()]);
        }
        assert!(
            request.url.ends_with("/v1/messages")
                && request.headers.get("anthropic-version").is_some()
        );
        let body: Value = serde_json::from_slice(&request.body).unwrap();
        let verdict = self.check(&body).and_then(|()| self.check_bindings(&body));
        self.requests.push(body);
        if let Err(message) = verdict {
            return (
                400,
                vec![error("invalid_request_error", message).to_string()],
            );
        }
        let round = if self.script.len() > 1 {
            self.script.pop_front()
        } else {
            self.script.front().cloned()
        };
        let events = self.events(round.unwrap());
        (
            200,
            events
                .iter()
                .map(|it| format!("event: {}\ndata: {it}\n\n", it["type"].as_str().unwrap()))
                .collect(),
        )
    }

    pub(crate) fn check(&self, request: &Value) -> Result<(), &'static str> {
        need(
            request["max_tokens"].is_u64() && request["stream"] == true,
            "max_tokens and stream are required",
        )?;
        let names: Vec<&Value> = list(&request["tools"])
            .iter()
            .filter_map(|tool| tool.get("name"))
            .collect();
        need(
            names.iter().all(|name| is_well_formed(name)),
            "a tool's name is ill-formed",
        )?;
        need(
            BTreeSet::from_iter(names.iter().map(|name| name.as_str())).len() == names.len(),
            "tool names must be unique",
        )?;
        let mut pairs = Pairs::default();
        for (role, blocks) in turns(&request["messages"])? {
            let (results, rest) = blocks.split_at(
                blocks
                    .iter()
                    .take_while(|it| it["type"] == "tool_result")
                    .count(),
            );
            pairs.answer(results)?;
            rest.iter()
                .try_for_each(|block| self.check_block(role, block, &mut pairs))?;
        }
        pairs.answer(&[])?;
        need(
            !pairs.code_is_waiting || request["container"] == CONTAINER,
            "container is required",
        )
    }

    fn check_bindings(&self, request: &Value) -> Result<(), &'static str> {
        let sent = tools_and_blocks(request);
        let is_in_place = |(at, block): (usize, &Value)| {
            let mut bindings = self.bindings.iter();
            bindings.all(|(bound, before)| bound != block || *before == sent[..at])
        };
        need(
            !self.binds_thinking || sent.iter().enumerate().all(is_in_place),
            "Invalid `signature` in `thinking` block. The block is bound to a different conversation.",
        )
    }

    fn check_block(
        &self,
        role: &str,
        block: &Value,
        pairs: &mut Pairs,
    ) -> Result<(), &'static str> {
        let id = |key: &str| block[key].as_str().unwrap_or_default().to_owned();
        need(
            role == "assistant" || pairs.running.is_empty(),
            "only results may follow a waiting server tool",
        )?;
        match block["type"].as_str().unwrap_or_default() {
            "text" => need(
                !id("text").trim().is_empty(),
                "text content blocks must be non-empty",
            ),
            "thinking" | "redacted_thinking" => {
                need(self.issued.contains(block), "thinking was altered")
            }
            "tool_result" => Err("unexpected tool_use_id"),
            kind @ ("tool_use" | "server_tool_use") => {
                need(
                    is_well_formed(&block["id"]) && is_well_formed(&block["name"]),
                    "an id or name is ill-formed",
                )?;
                need(block["input"].is_object(), "input must be an object")?;
                need(pairs.seen.insert(id("id")), "tool_use ids must be unique")?;
                pairs.code_is_waiting |= block["caller"]["tool_id"].is_string();
                if kind == "tool_use" {
                    &mut pairs.waiting
                } else {
                    &mut pairs.running
                }
                .insert(id("id"));
                Ok(())
            }
            kind if kind.ends_with("_tool_result") => {
                pairs.code_is_waiting = false;
                need(
                    pairs.running.remove(&id("tool_use_id")),
                    "a server result has no server_tool_use",
                )?;
                need(self.issued.contains(block), "a server result was altered")
            }
            _ => Ok(()),
        }
    }

    fn events(&mut self, round: ScriptedRound) -> Vec<Value> {
        let (ScriptedRound::Says(blocks, _) | ScriptedRound::Breaks(blocks)) = &round;
        self.issued.extend(blocks.iter().cloned());
        if let (Some(first), Some(request)) = (blocks.first(), self.requests.last())
            && (first["type"] == "thinking" || first["type"] == "redacted_thinking")
        {
            self.bindings
                .push((first.clone(), tools_and_blocks(request)));
        }
        let usage = json!({"input_tokens": 100, "cache_read_input_tokens": 20, "output_tokens": 1});
        let message = json!({"id": "msg_1", "type": "message", "role": "assistant", "content": [], "usage": usage});
        let mut events = vec![
            json!({"type": "message_start", "message": message}),
            json!({"type": "ping"}),
        ];
        for (index, block) in blocks.iter().enumerate() {
            let (start, deltas) = in_pieces(block.clone());
            events.push(
                json!({"type": "content_block_start", "index": index, "content_block": start}),
            );
            events.extend(
                deltas
                    .iter()
                    .map(|it| json!({"type": "content_block_delta", "index": index, "delta": it})),
            );
            events.push(json!({"type": "content_block_stop", "index": index}));
        }
        let ScriptedRound::Says(blocks, stop) = &round else {
            return [events, vec![error("overloaded_error", "Overloaded")]].concat();
        };
        let mut delta = json!({"stop_reason": stop, "stop_sequence": null});
        if blocks.iter().any(|block| block["name"] == "code_execution") {
            delta["container"] = json!({"id": CONTAINER, "expires_at": "2030-01-01T00:00:00Z"});
        }
        events
            .push(json!({"type": "message_delta", "delta": delta, "usage": {"output_tokens": 10}}));
        events.push(json!({"type": "message_stop"}));
        events
    }
}

pub(crate) const CONTAINER: &str = "container_1";

#[derive(Default)]
struct Pairs {
    seen: BTreeSet<String>,
    /// Client calls that the next message must answer.
    waiting: BTreeSet<String>,
    /// Server calls with no result yet.
    running: BTreeSet<String>,
    code_is_waiting: bool,
}

impl Pairs {
    fn answer(&mut self, results: &[Value]) -> Result<(), &'static str> {
        for result in results {
            need(
                self.waiting
                    .remove(result["tool_use_id"].as_str().unwrap_or_default()),
                "unexpected tool_use_id",
            )?;
        }
        need(
            self.waiting.is_empty(),
            "tool_use ids were found without tool_result",
        )
    }
}

/// Messages of one role that follow each other are one turn.
fn turns(messages: &Value) -> Result<Vec<(&str, Vec<Value>)>, &'static str> {
    let mut turns: Vec<(&str, Vec<Value>)> = Vec::new();
    for message in list(messages) {
        let role = message["role"]
            .as_str()
            .filter(|role| ["user", "assistant"].contains(role))
            .ok_or("bad role")?;
        let blocks = match &message["content"] {
            Value::String(text) => vec![json!({"type": "text", "text": text})],
            content => list(content).to_vec(),
        };
        need(!blocks.is_empty(), "messages must have non-empty content")?;
        match turns.last_mut().filter(|(last, _)| *last == role) {
            Some((_, turn)) => turn.extend(blocks),
            None => turns.push((role, blocks)),
        }
    }
    Ok(turns)
}

fn tools_and_blocks(request: &Value) -> Vec<Value> {
    let turns = turns(&request["messages"]).unwrap_or_default();
    let blocks = turns.into_iter().flat_map(|(_, blocks)| blocks);
    [request["tools"].clone()]
        .into_iter()
        .chain(blocks)
        .collect()
}

/// A block's start, and the deltas that complete it.
fn in_pieces(mut block: Value) -> (Value, Vec<Value>) {
    let mut deltas = Vec::new();
    let mut stream = |text: &str, kind: &str, key: &str| {
        let chars: Vec<char> = text.chars().collect();
        deltas.extend(
            chars
                .chunks(5)
                .map(|piece| json!({"type": kind, key: String::from_iter(piece)})),
        );
    };
    for key in ["text", "thinking"] {
        if let Some(Value::String(text)) = block.get_mut(key) {
            stream(&std::mem::take(text), &format!("{key}_delta"), key);
        }
    }
    if let Some(input) = block.get_mut("input") {
        stream(
            &std::mem::replace(input, json!({})).to_string(),
            "input_json_delta",
            "partial_json",
        );
    }
    if let Some(Value::String(signature)) = block.get_mut("signature") {
        deltas.push(json!({"type": "signature_delta", "signature": std::mem::take(signature)}));
    }
    if let Some(Value::Array(citations)) = block.get_mut("citations") {
        deltas.extend(
            citations
                .drain(..)
                .map(|it| json!({"type": "citations_delta", "citation": it})),
        );
    }
    (block, deltas)
}

fn error(kind: &str, message: &str) -> Value {
    json!({"type": "error", "error": {"type": kind, "message": message}})
}

fn need(holds: bool, otherwise: &'static str) -> Result<(), &'static str> {
    if holds { Ok(()) } else { Err(otherwise) }
}

fn is_well_formed(name: &Value) -> bool {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
    name.as_str()
        .is_some_and(|name| (1..=64).contains(&name.len()) && name.bytes().all(plain))
}

pub(crate) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
