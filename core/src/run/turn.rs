//! A run is a client of its own exchanges: this writes each turn's request and reads its reply.

use super::history::{History, MAX_DEPTH};
use crate::client::request::{Document, Node, anthropic_message};
use crate::conversation::{Extra, Json, Message, Text};
use crate::error::Error;
use crate::event::{Stop, Usage};
use crate::upstream::request::Writer;

/// The members that every turn's request has beside the history.
#[derive(Debug)]
pub(super) struct Template(Extra);

impl Template {
    pub(super) fn parse(request: &str) -> Result<Self, Error> {
        let document = Document::parse("the request", request.into(), MAX_DEPTH)?;
        let request = document.root().object()?;
        request.require("model")?;
        match request.get("messages") {
            Some(messages) => {
                Err(messages.error("do not belong in a run's request: give them as its History"))
            }
            None => Ok(Self(request.extra(&["messages", "stream"]))),
        }
    }

    pub(super) fn request(&self, history: &History) -> Vec<u8> {
        Writer::value(0, |out| {
            out.object(|out| {
                out.extra(&self.0);
                history.write(out.key("messages"));
            });
        })
    }

    /// Carries the container over, and lifts a demand for a call, which would let no turn answer.
    pub(super) fn follow(&mut self, reply: &Reply) {
        if let Some(container) = &reply.container {
            self.set("container", container.clone());
        }
        let choice = self.0.get("tool_choice").and_then(|it| serde_json::from_str(it.as_str()).ok());
        if let Some(serde_json::Value::Object(mut choice)) = choice {
            choice.remove("name");
            choice.insert("type".into(), "auto".into());
            self.set("tool_choice", Json::new(serde_json::Value::Object(choice).to_string()));
        }
    }

    fn set(&mut self, key: &str, value: Json) {
        self.0.retain(|other| other != key);
        self.0.0.push((Text::new(key), value));
    }
}

#[derive(Debug)]
pub(super) struct Reply {
    pub(super) message: Message,
    pub(super) stop: Stop,
    pub(super) usage: Usage,
    container: Option<Json>,
}

impl Reply {
    pub(super) fn parse(body: Vec<u8>) -> Result<Self, Error> {
        let document = Document::parse("the reply", body, MAX_DEPTH)?;
        let reply = document.root();
        Ok(Self {
            message: Message { extra: Extra::default(), ..anthropic_message(reply)? },
            stop: stop(reply),
            usage: reply.get("usage").map(usage).unwrap_or_default(),
            container: reply.get("container").and_then(|container| container.get("id")).map(Node::json),
        })
    }

    /// Citations cut one sentence into several blocks, so nothing goes between them.
    pub(super) fn text(&self) -> String {
        self.message.content.texts().map(Text::decode).collect()
    }
}

fn stop(reply: Node<'_>) -> Stop {
    match &*reply.word("stop_reason") {
        "end_turn" => Stop::EndTurn,
        "tool_use" => Stop::ToolUse,
        "max_tokens" => Stop::MaxTokens,
        "stop_sequence" => Stop::Sequence(reply.word("stop_sequence").into_owned()),
        "refusal" => Stop::Refusal,
        "pause_turn" => Stop::Pause,
        other => Stop::Other(other.into()),
    }
}

fn usage(usage: Node<'_>) -> Usage {
    let count = |key| usage.get(key).and_then(|count| count.raw().parse::<u64>().ok()).unwrap_or(0);
    let (read, written) = (count("cache_read_input_tokens"), count("cache_creation_input_tokens"));
    Usage {
        input_tokens: count("input_tokens").saturating_add(read).saturating_add(written),
        cache_read_tokens: read,
        cache_write_tokens: written,
        output_tokens: count("output_tokens"),
        ..Usage::default()
    }
}

pub(super) fn add_usage(total: &mut Usage, turn: &Usage) {
    total.input_tokens = total.input_tokens.saturating_add(turn.input_tokens);
    total.cache_read_tokens = total.cache_read_tokens.saturating_add(turn.cache_read_tokens);
    total.cache_write_tokens = total.cache_write_tokens.saturating_add(turn.cache_write_tokens);
    total.output_tokens = total.output_tokens.saturating_add(turn.output_tokens);
}
