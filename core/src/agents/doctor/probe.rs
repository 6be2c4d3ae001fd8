//! One test call: an agent's request, and what a real turn makes of it.

use serde_json::json;

use crate::exchange::{Audience, Turn, TurnPlan};
use crate::{Call, Channel, Error, Event, Rejection, Stop, Time, ToolMode};

/// Enough for a model that thinks first.
const MAX_TOKENS: u64 = 2048;
/// A model that has said this much without a call is rambling, which can take minutes.
const MAX_PROSE_BYTES: usize = 600;
const SHOWN_CHARS: usize = 80;

/// Each is an id, a command and its output.
const EXAMPLES: [(&str, &str, &str); 3] =
    [("probe0001", "pwd", "/project"), ("probe0002", "git status", "clean"), ("probe0003", "whoami", "user")];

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
    called: Option<Channel>,
    refused: Option<Rejection>,
}

impl Audience for Probe {
    fn new(_: &TurnPlan, _: &str, _: u64, _: Time) -> Self {
        Self::default()
    }

    fn event(&mut self, event: &Event<'_>) {
        match event {
            Event::Text(text) => self.text.push_str(text),
            Event::Rejected(rejection) => self.refused = Some(rejection.clone()),
            _ => {}
        }
    }

    fn call(&mut self, call: &Call, _: &str) {
        self.called.get_or_insert(call.channel);
    }

    fn held_bytes(&self) -> usize {
        self.text.len()
    }
}

/// `None` while it cannot be told yet.
pub(super) fn outcome(turn: &Turn<Probe>, mode: ToolMode) -> Option<ProbeResult> {
    let Probe { text, called, refused } = &turn.audience;
    let talked = || ProbeResult::Talked(text.trim().chars().take(SHOWN_CHARS).collect());
    let lacks_tools = turn.report.tally.usage.input_tokens < LEAST_TOKENS_WITH_TOOLS;
    Some(match (called, refused, &turn.outcome) {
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

/// Finished calls come first: a server that cannot take results back fails on an agent's second turn.
pub(super) fn request_body(model: &str) -> Vec<u8> {
    let mut messages = Vec::new();
    for (id, command, output) in EXAMPLES {
        let function = json!({"name": "Bash", "arguments": json!({"command": command}).to_string()});
        messages.extend([
            json!({"role": "user", "content": format!("Run: {command}")}),
            json!({"role": "assistant", "tool_calls": [{"id": id, "type": "function", "function": function}]}),
            json!({"role": "tool", "tool_call_id": id, "content": output}),
            json!({"role": "assistant", "content": format!("It printed: {output}")}),
        ]);
    }
    messages.push(json!({"role": "user", "content": "Run: ls"}));
    let parameters =
        json!({"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]});
    let function = json!({"name": "Bash", "description": DESCRIPTION, "parameters": parameters});
    let tools = json!([{"type": "function", "function": function}]);
    json!({"model": model, "max_tokens": MAX_TOKENS, "messages": messages, "tools": tools})
        .to_string()
        .into_bytes()
}
