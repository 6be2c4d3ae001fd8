//! A tool loop of two turns: an agent's requests, and what real turns make of them.

use serde_json::{Value, json};

use crate::protocol::reply::AnthropicBlocks;
use crate::turn::{Recipient, Turn, TurnPlan};
use crate::{Call, Channel, Error, ErrorKind, Event, Rejection, Stop, Time, ToolMode};

/// Enough for a model that thinks first.
const MAX_TOKENS: u64 = 2048;
/// The second turn is about the server, so the start of an answer will do.
const MAX_SECOND_TOKENS: u64 = 64;
/// A model that has said this much without a call is rambling, which can take minutes.
const MAX_PROSE_BYTES: usize = 600;
const SHOWN_CHARS: usize = 80;

/// Each is an id, a command and its output.
const EXAMPLES: [(&str, &str, &str); 3] = [
    ("probe0001", "pwd", "/project"),
    ("probe0002", "git status", "clean"),
    ("probe0003", "whoami", "user"),
];

/// The messages take at least 100 tokens, and the description about 200 more.
const LEAST_TOKENS_WITH_TOOLS: u64 = 280;

/// Long enough that the prompt's token count shows whether the server passed it to the model.
const DESCRIPTION: &str = "Runs one shell command in the user's project and gives back what it printed. \
    Use it whenever the user asks for a command to be run, and pass the command exactly as the user wrote it. \
    The command runs in the project's root folder, with the user's own environment and permissions. \
    Each call starts a new shell, so a change of folder or of a variable does not carry over to the next call. \
    What the command writes to its standard output and standard error comes back as the result, in order. \
    Do not describe what a command would print, and do not guess: call the tool and read the result. \
    Make one call for each command that the user asks for, and then wait for its result before going on. \
    If a command fails, the result says why. Do not repeat a failed command unless the user asks for that. \
    Commands that wait for input from a keyboard cannot be answered, so do not start them.";

#[derive(Debug)]
pub(super) enum ProbeResult {
    Called(Channel),
    /// The server took the call and its result back.
    Looped,
    Refused(Rejection),
    /// The prompt was too short to have held the tools.
    ToolsDropped,
    OutOfTokens,
    /// The start of the answer.
    Talked(String),
    Failed(Error),
}

/// What the model has done so far.
#[derive(Debug, Default)]
pub(super) struct Probe {
    text: String,
    said: AnthropicBlocks,
    called: Option<Channel>,
    refused: Option<Rejection>,
}

impl Recipient for Probe {
    fn new(_: &TurnPlan, _: &str, _: u64, _: Time) -> Self {
        Self::default()
    }

    fn event(&mut self, event: &Event<'_>) {
        self.said.event(event);
        match event {
            Event::Text(text) => self.text.push_str(text),
            Event::Rejected(rejection) => self.refused = Some(rejection.clone()),
            _ => {}
        }
    }

    fn call(&mut self, call: &Call, id: &str) {
        self.said.call(call, id);
        self.called.get_or_insert(call.channel);
    }

    fn held_bytes(&self) -> usize {
        self.text.len() + self.said.held_bytes()
    }

    fn next_round(&mut self) {
        self.said.close();
        self.refused = None;
    }
}

/// `None` while it cannot be told yet.
pub(super) fn outcome(turn: &Turn<Probe>, mode: ToolMode) -> Option<ProbeResult> {
    let Probe {
        text,
        called,
        refused,
        ..
    } = turn.recipient();
    let talked = || ProbeResult::Talked(text.trim().chars().take(SHOWN_CHARS).collect());
    let lacks_tools = turn.tokens_spent().input_tokens < LEAST_TOKENS_WITH_TOOLS;
    Some(match (called, refused, &turn.result) {
        (Some(_), _, None) => return None,
        (Some(channel), ..) => ProbeResult::Called(*channel),
        _ if text.len() > MAX_PROSE_BYTES => talked(),
        (.., None) => return None,
        (_, Some(rejection), _) => ProbeResult::Refused(rejection.clone()),
        (.., Some(Err(error))) => ProbeResult::Failed(error.clone()),
        _ if mode == ToolMode::Native && lacks_tools => ProbeResult::ToolsDropped,
        (.., Some(Ok(Stop::MaxTokens))) if text.trim().is_empty() => ProbeResult::OutOfTokens,
        _ => talked(),
    })
}

/// The second turn only tests that the server takes the history, so any answer from the model passes.
pub(super) fn second_outcome(turn: &Turn<Probe>) -> Option<ProbeResult> {
    Some(match turn.result.as_ref()? {
        Err(error) if error.kind != ErrorKind::AttemptsExhausted => {
            ProbeResult::Failed(error.clone())
        }
        _ => ProbeResult::Looped,
    })
}

/// A Messages request, since that API carries all that any upstream wants back. `first` is the first turn,
/// once it is over. Finished calls come before it, because a small model calls a tool only after examples.
pub(super) fn request_body(model: &str, first: Option<&Probe>) -> Vec<u8> {
    let result = |id: &Value, output: &str| json!({"type": "tool_result", "tool_use_id": id, "content": output});
    let mut messages = Vec::new();
    for (id, command, output) in EXAMPLES {
        let call =
            json!({"type": "tool_use", "id": id, "name": "Bash", "input": {"command": command}});
        messages.extend([
            json!({"role": "user", "content": format!("Run: {command}")}),
            json!({"role": "assistant", "content": [call]}),
            json!({"role": "user", "content": [result(&id.into(), output)]}),
            json!({"role": "assistant", "content": format!("It printed: {output}")}),
        ]);
    }
    messages.push(json!({"role": "user", "content": "Run: ls"}));
    if let Some(first) = first {
        let (blocks, _) = first.said.clone().finish();
        let said: Vec<Value> = blocks
            .iter()
            .filter_map(|block| serde_json::from_str(block).ok())
            .collect();
        let calls = said.iter().filter(|block| block["type"] == "tool_use");
        // Agents put reminders behind their results.
        let reminder = json!({"type": "text", "text": "Answer in one line."});
        let heard: Vec<Value> = calls
            .map(|call| result(&call["id"], "README.md"))
            .chain([reminder])
            .collect();
        messages.extend([
            json!({"role": "assistant", "content": said}),
            json!({"role": "user", "content": heard}),
        ]);
    }
    let schema = json!({"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]});
    let tools = json!([{"name": "Bash", "description": DESCRIPTION, "input_schema": schema}]);
    let limit = if first.is_some() {
        MAX_SECOND_TOKENS
    } else {
        MAX_TOKENS
    };
    // Sampling would let a small model fail by chance.
    json!({"model": model, "max_tokens": limit, "temperature": 0, "messages": messages, "tools": tools})
        .to_string()
        .into_bytes()
}
