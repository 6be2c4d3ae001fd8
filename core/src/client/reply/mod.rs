//! Replies out.

use crate::http::Headers;
use crate::{Api, Call, Error, Event, Stop, Time, Tools, Usage};

/// What the client asked for.
#[derive(Clone, Debug)]
pub(crate) struct Shape {
    pub(crate) api: Api,
    pub(crate) stream: bool,
    /// As the client named it.
    pub(crate) model: String,
    pub(crate) include_usage: bool,
    pub(crate) tools: Tools,
    /// Stands in for the prompt's size until the upstream gives one.
    pub(crate) input_estimate: u64,
    pub(crate) seed: u64,
    pub(crate) now: Time,
}

/// The `toolgate` member of a reply that pauses for tools.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Envelope<'a> {
    pub(crate) run: &'a str,
    pub(crate) narration: &'a str,
}

#[derive(Debug)]
pub(crate) struct Reply;

impl Reply {
    pub(crate) fn new(_shape: Shape) -> Self {
        Self
    }
    pub(crate) fn start(&mut self) {}
    pub(crate) fn event(&mut self, _event: &Event<'_>) {}
    pub(crate) fn call(&mut self, _call: &Call, _keep_upstream_id: bool) {}
    pub(crate) fn next_round(&mut self) {}
    pub(crate) fn keep_alive(&mut self) {}
    pub(crate) fn finish(&mut self, _stop: &Stop, _usage: &Usage, _envelope: Option<Envelope<'_>>) {}
    pub(crate) fn fail(&mut self, _error: &Error) {}
    pub(crate) fn has_output(&self) -> bool {
        false
    }
    pub(crate) fn take(&mut self) -> Vec<u8> {
        Vec::new()
    }
    pub(crate) fn content_type(&self) -> &'static str {
        "application/json"
    }
    pub(crate) fn held_bytes(&self) -> usize {
        0
    }
}

pub(crate) fn error_response(_api: Api, error: &Error) -> (u16, Headers, Vec<u8>) {
    (error.status, Headers::default(), Vec::new())
}

/// Folds events into Anthropic content blocks.
#[derive(Clone, Debug, Default)]
pub(crate) struct Content;

impl Content {
    pub(crate) fn event(&mut self, _event: &Event<'_>) {}
    pub(crate) fn call(&mut self, _call: &Call, _id: &str) {}
    /// Closes the open block.
    pub(crate) fn close(&mut self) {}
    /// The closed blocks, each a JSON object.
    pub(crate) fn blocks(&self) -> &[String] {
        &[]
    }
    /// The id of the latest container.
    pub(crate) fn container_id(&self) -> Option<&str> {
        None
    }
    pub(crate) fn held_bytes(&self) -> usize {
        0
    }
}

/// The id that an Anthropic upstream gave this call.
pub(crate) fn upstream_id(_call: &Call) -> Option<String> {
    None
}

/// The signed thinking block that a Responses client echoed as `encrypted_content`, if it is one of ours.
pub(crate) fn unseal_thinking(_encrypted_content: &str) -> Option<&str> {
    None
}
