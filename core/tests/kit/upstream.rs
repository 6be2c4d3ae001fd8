//! A scripted model server. A script is a list of rounds, each a list of steps, as in the fixtures.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use serde_json::{Value, json};
use toolgate_core::Dialect;
use toolgate_core::http::Request;

pub(crate) const MODEL: &str = "mock-model";

#[derive(Clone, Debug)]
pub(crate) enum WireStep {
    Head(u16),
    Bytes(Vec<u8>),
    Sleep(Duration),
    End,
    Drop,
    /// Nothing more comes, and the gateway must close the connection.
    Hang,
}

pub(crate) struct ScriptedUpstream {
    dialect: Dialect,
    rounds: Value,
    /// Characters in a text delta; 0 for all of a step's.
    pub(crate) split: usize,
    /// Bytes in a read; 0 for a frame each.
    pub(crate) read_size: usize,
    pub(crate) models: Vec<WireStep>,
    /// What a GET of each URL gives in place of `models`.
    pub(crate) pages: BTreeMap<&'static str, Value>,
    pub(crate) lists: usize,
    /// The answer of `/props` and `/api/show`, and the requests for it.
    pub(crate) facts: Vec<WireStep>,
    pub(crate) questions: Vec<Request>,
    /// What `/api/show` gives for each of these models, in place of `facts`.
    pub(crate) shown: BTreeMap<String, Value>,
    /// Each round's request.
    pub(crate) requests: Vec<Request>,
    chats: usize,
}

impl ScriptedUpstream {
    pub(super) fn new(dialect: Dialect) -> Self {
        let rounds = json!([[{ "text": "Hello." }]]);
        let mut upstream = Self {
            dialect,
            rounds,
            split: 0,
            read_size: 0,
            models: vec![],
            pages: BTreeMap::new(),
            lists: 0,
            facts: whole(404, &json!({ "error": "no such route" })),
            questions: vec![],
            shown: BTreeMap::new(),
            requests: vec![],
            chats: 0,
        };
        upstream.list(&[MODEL]);
        upstream
    }

    /// The last round repeats.
    pub(crate) fn script(&mut self, rounds: Value) {
        self.rounds = rounds;
        self.requests.clear();
    }

    pub(crate) fn list(&mut self, ids: &[&str]) {
        let info = json!({ "meta": { "chat_type": ["t2t"], "abilities": { "thinking": 1 } } });
        let info = if self.dialect == Dialect::Qwen {
            info
        } else {
            Value::Null
        };
        let data: Vec<_> = ids
            .iter()
            .map(|id| json!({ "id": id, "max_model_len": 65536, "info": info }))
            .collect();
        self.models = whole(200, &json!({ "object": "list", "data": data }));
    }

    pub(crate) fn publish(&mut self, facts: &Value) {
        self.facts = whole(200, facts);
    }

    pub(crate) fn body(&self, round: usize) -> Value {
        serde_json::from_slice(&self.requests[round].body).unwrap()
    }

    pub(super) fn answer(&mut self, request: Request) -> VecDeque<WireStep> {
        if request.url.ends_with("/props") || request.url.ends_with("/api/show") {
            let asked: Value = serde_json::from_slice(&request.body).unwrap_or_default();
            let shown = asked["model"].as_str().and_then(|id| self.shown.get(id));
            self.questions.push(request);
            return shown
                .map_or_else(|| self.facts.clone(), |page| whole(200, page))
                .into();
        }
        if request.method == "GET" {
            self.lists += 1;
            return self
                .pages
                .get(&*request.url)
                .map_or_else(|| self.models.clone(), |page| whole(200, page))
                .into();
        }
        if request.url.ends_with("/chats/new") {
            self.chats += 1;
            return whole(
                200,
                &json!({ "success": true, "data": { "id": format!("chat-{}", self.chats) } }),
            )
            .into();
        }
        let reused = self
            .requests
            .iter()
            .any(|earlier| earlier.url == request.url);
        assert!(
            self.dialect != Dialect::Qwen || !reused,
            "a chat was used twice"
        );
        // One server has both of Ollama's APIs.
        if matches!(self.dialect, Dialect::OpenAi | Dialect::Ollama) {
            self.dialect =
                if request.url.ends_with("/api/chat") || request.url.ends_with("/api/generate") {
                    Dialect::Ollama
                } else {
                    Dialect::OpenAi
                };
        }
        let rounds = self.rounds.as_array().unwrap();
        let pieces = self.render(
            rounds[self.requests.len().min(rounds.len() - 1)]
                .as_array()
                .unwrap(),
        );
        self.requests.push(request);
        if self.read_size == 0 {
            pieces.into()
        } else {
            resplit(pieces, self.read_size)
        }
    }

    fn render(&self, steps: &[Value]) -> Vec<WireStep> {
        let (mut pieces, mut blocks) = (vec![WireStep::Head(200)], 0);
        if self.dialect != Dialect::Ollama
            && steps
                .first()
                .is_none_or(|step| step.get("raw").or(step.get("data")).is_none())
        {
            pieces.push(self.opening());
        }
        for (kind, value) in steps.iter().flat_map(|step| step.as_object().unwrap()) {
            let text = value.as_str().unwrap_or_default();
            match kind.as_str() {
                "text" | "think" | "delta" if self.dialect == Dialect::Anthropic => {
                    blocks += 1;
                    pieces.extend(self.block(blocks - 1, kind, value));
                }
                "text" | "think" => pieces.extend(self.deltas(kind, text)),
                "delta" => pieces.push(self.frame(value, None)),
                "data" => pieces.push(sse(value)),
                "line" => pieces.push(line(value)),
                "raw" => pieces.push(WireStep::Bytes(text.into())),
                "sleep" => pieces.push(WireStep::Sleep(Duration::from_secs(
                    value.as_u64().unwrap(),
                ))),
                "http" => return whole(value["status"].as_u64().unwrap() as u16, &value["body"]),
                "refuse" => return vec![WireStep::Drop],
                "mute" => return vec![WireStep::Hang],
                "finish" => return [pieces, self.ending(text)].concat(),
                "eof" => return [pieces, vec![WireStep::End]].concat(),
                "drop" => return [pieces, vec![WireStep::Drop]].concat(),
                "hang" => return [pieces, vec![WireStep::Hang]].concat(),
                other => panic!("unknown step {other}"),
            }
        }
        [pieces, self.ending("stop")].concat()
    }

    fn opening(&self) -> WireStep {
        match self.dialect {
            Dialect::Qwen => {
                sse(&json!({ "response.created": { "response_id": "r-1", "response_index": "0" } }))
            }
            Dialect::Anthropic => {
                let message =
                    json!({ "role": "assistant", "content": [], "usage": { "input_tokens": 10 } });
                sse(&json!({ "type": "message_start", "message": message }))
            }
            _ => self.frame(&json!({ "role": "assistant", "content": "" }), None),
        }
    }

    /// One step as an Anthropic content block. A `delta` step must hold one whole call.
    fn block(&self, index: usize, kind: &str, value: &Value) -> Vec<WireStep> {
        let function = &value["tool_calls"][0]["function"];
        let tool_use =
            json!({ "type": "tool_use", "id": "toolu_1", "name": function["name"], "input": {} });
        let (block, delta, field, content) = match kind {
            "text" => (
                json!({ "type": "text", "text": "" }),
                "text_delta",
                "text",
                value,
            ),
            "think" => (
                json!({ "type": "thinking", "thinking": "" }),
                "thinking_delta",
                "thinking",
                value,
            ),
            _ => (
                tool_use,
                "input_json_delta",
                "partial_json",
                &function["arguments"],
            ),
        };
        let mut events =
            vec![json!({ "type": "content_block_start", "index": index, "content_block": block })];
        events.extend(self.parts(content.as_str().unwrap()).into_iter().map(|part| {
            json!({ "type": "content_block_delta", "index": index, "delta": { "type": delta, field: part } })
        }));
        events.push(json!({ "type": "content_block_stop", "index": index }));
        events.iter().map(sse).collect()
    }

    fn parts(&self, text: &str) -> Vec<String> {
        let chars: Vec<char> = text.chars().collect();
        chars
            .chunks(if self.split == 0 {
                usize::MAX
            } else {
                self.split
            })
            .map(String::from_iter)
            .collect()
    }

    fn deltas(&self, kind: &str, text: &str) -> Vec<WireStep> {
        let delta = |part: String| {
            let delta = match (self.dialect, kind) {
                (Dialect::Qwen, "text") => {
                    json!({ "content": part, "phase": "answer", "status": "typing" })
                }
                (Dialect::Qwen, _) => {
                    json!({ "content": part, "phase": "think", "status": "typing" })
                }
                (_, "text") => json!({ "content": part }),
                _ => json!({ "reasoning_content": part }),
            };
            self.frame(&delta, None)
        };
        self.parts(text).into_iter().map(delta).collect()
    }

    fn frame(&self, delta: &Value, finish: Option<&str>) -> WireStep {
        if self.dialect == Dialect::Ollama {
            return ollama_line(delta, finish);
        }
        let finish = json!(finish);
        let frame = match self.dialect {
            Dialect::Qwen if finish.is_null() => {
                format!(r#"{{"choices":[{{"delta":{delta}}}],"response_id":"r-1"}}"#)
            }
            _ => format!(
                r#"{{"id":"c-1","choices":[{{"index":0,"delta":{delta},"finish_reason":{finish}}}]}}"#
            ),
        };
        WireStep::Bytes(format!("data: {frame}\n\n").into())
    }

    fn ending(&self, reason: &str) -> Vec<WireStep> {
        if self.dialect == Dialect::Anthropic {
            let delta = json!({ "stop_reason": if reason == "length" { "max_tokens" } else { "end_turn" } });
            let last =
                json!({ "type": "message_delta", "delta": delta, "usage": { "output_tokens": 5 } });
            return vec![
                sse(&last),
                sse(&json!({ "type": "message_stop" })),
                WireStep::End,
            ];
        }
        if self.dialect == Dialect::Ollama {
            return vec![ollama_line(&json!({}), Some(reason)), WireStep::End];
        }
        if self.dialect == Dialect::Qwen {
            let last = json!({ "content": "", "phase": "answer", "status": "finished" });
            return vec![
                self.frame(&last, Some(reason).filter(|&reason| reason != "stop")),
                WireStep::End,
            ];
        }
        vec![
            self.frame(&json!({}), Some(reason)),
            WireStep::Bytes("data: [DONE]\n\n".into()),
            WireStep::End,
        ]
    }
}

/// A chat delta as Ollama sends it. Its calls must be whole.
fn ollama_line(delta: &Value, finish: Option<&str>) -> WireStep {
    let content = delta["content"].as_str().unwrap_or_default();
    let mut message = json!({ "role": "assistant", "content": content });
    if let Some(thinking) = delta.get("reasoning_content") {
        message["thinking"] = thinking.clone();
    }
    if let Some(calls) = delta.get("tool_calls") {
        message["tool_calls"] = calls.clone();
        for call in message["tool_calls"].as_array_mut().unwrap() {
            let arguments = &mut call["function"]["arguments"];
            *arguments = serde_json::from_str(arguments.as_str().unwrap()).unwrap();
        }
    }
    let mut whole = json!({ "model": MODEL, "message": message, "done": finish.is_some() });
    if let Some(reason) = finish {
        whole["done_reason"] = reason.into();
    }
    line(&whole)
}

fn line(json: &Value) -> WireStep {
    WireStep::Bytes(format!("{json}\n").into())
}

fn sse(payload: &Value) -> WireStep {
    WireStep::Bytes(format!("data: {payload}\n\n").into())
}

fn whole(status: u16, body: &Value) -> Vec<WireStep> {
    vec![
        WireStep::Head(status),
        WireStep::Bytes(body.to_string().into()),
        WireStep::End,
    ]
}

/// The same bytes, in reads of `size`.
fn resplit(pieces: Vec<WireStep>, size: usize) -> VecDeque<WireStep> {
    let (mut split, mut bytes) = (VecDeque::new(), Vec::new());
    for piece in pieces {
        if let WireStep::Bytes(more) = piece {
            bytes.extend(more);
        } else {
            split.extend(
                std::mem::take(&mut bytes)
                    .chunks(size)
                    .map(|read| WireStep::Bytes(read.into())),
            );
            split.push_back(piece);
        }
    }
    split
}
