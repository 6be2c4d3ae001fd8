//! One test call: the request that an agent's turn would become, read by the same parser.

use serde_json::json;

use crate::client::request::decode;
use crate::conversation::Conversation;
use crate::http::{Headers, Request};
use crate::upstream::failure;
use crate::upstream::request::{self, Attempt, Paused, Target};
use crate::{Api, Channel, Dialect, Error, ErrorKind, Event, Parser, Rejection, Stop, Time, ToolMode};

/// Enough for a model that thinks first.
const MAX_TOKENS: u64 = 2048;
/// A model that has said this much without a call is rambling, which can take minutes.
const MAX_PROSE_BYTES: usize = 600;
const MAX_PLAIN_BODY_BYTES: usize = 64 * 1024;
const MAX_DEPTH: usize = 16;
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
pub(super) enum Outcome {
    Called(Channel),
    Refused(Rejection),
    /// The prompt was too short to have held the tools.
    ToolsDropped,
    OutOfTokens,
    /// The start of the answer.
    Talked(String),
    Failed(Error),
}

#[derive(Debug)]
pub(super) enum Progress {
    Send(Request),
    Over(Outcome),
}

#[derive(Debug)]
pub(super) struct Probe {
    conversation: Conversation,
    target: Target,
    now: Time,
    /// `None` while a Qwen chat is being opened.
    parser: Option<Parser>,
    head: Option<(u16, Headers)>,
    plain_body: Vec<u8>,
    text: String,
    refused: Option<Rejection>,
}

impl Probe {
    pub(super) fn start(model: &str, target: Target, now: Time) -> Result<(Self, Request), Error> {
        let mut conversation = decode(Api::Chat, &Headers::default(), request_body(model), MAX_DEPTH)?;
        conversation.prepare(&target)?;
        let (parser, head, plain_body, text, refused) = Default::default();
        let mut probe = Self { conversation, target, now, parser, head, plain_body, text, refused };
        let request = match probe.target.dialect {
            Dialect::Qwen => request::new_chat(&probe.conversation, &probe.target, now),
            _ => probe.round(None),
        };
        Ok((probe, request))
    }

    pub(super) fn mode(&self) -> ToolMode {
        self.target.tool_mode
    }

    pub(super) fn head(&mut self, status: u16, headers: &Headers) {
        self.head = Some((status, headers.clone()));
    }

    pub(super) fn bytes(&mut self, bytes: &[u8]) -> Option<Progress> {
        if let Some(parser) = self.stream() {
            parser.feed(bytes);
            return self.drain().map(Progress::Over);
        }
        self.plain_body.extend_from_slice(bytes);
        (self.plain_body.len() > MAX_PLAIN_BODY_BYTES).then(|| self.end())
    }

    pub(super) fn end(&mut self) -> Progress {
        if let Some(parser) = self.stream() {
            parser.finish();
            return Progress::Over(self.drain().unwrap_or_else(|| self.talked()));
        }
        let body = std::mem::take(&mut self.plain_body);
        let chat_id = match self.head.take() {
            Some((200, _)) => request::chat_id(&body),
            Some((status, headers)) => Err(failure::from_response(status, &headers, &body)),
            None => Err(Error::new(ErrorKind::Disconnected, "the upstream did not answer")),
        };
        chat_id.map_or_else(
            |error| Progress::Over(Outcome::Failed(error)),
            |id| Progress::Send(self.round(Some(&id))),
        )
    }

    fn round(&mut self, chat_id: Option<&str>) -> Request {
        let mut options = self.conversation.parser_options(&self.target);
        options.text_calls = true;
        self.parser = Some(Parser::new(self.target.dialect, self.conversation.tools(), options));
        let attempt = Attempt { hint: None, chat_id, paused: &Paused::default(), now: self.now };
        request::round(&self.conversation, &self.target, &attempt)
    }

    fn stream(&mut self) -> Option<&mut Parser> {
        self.parser.as_mut().filter(|_| matches!(self.head, Some((200, _))))
    }

    fn drain(&mut self) -> Option<Outcome> {
        let end = loop {
            match self.parser.as_mut()?.poll()? {
                Event::Call(call) => return Some(Outcome::Called(call.channel)),
                Event::Failed(error) => return Some(Outcome::Failed(error)),
                Event::End(end) => break end,
                Event::Rejected(rejection) => self.refused = Some(rejection),
                Event::Text(text) => {
                    self.text.push_str(&text);
                    if self.text.len() > MAX_PROSE_BYTES {
                        return Some(self.talked());
                    }
                }
                _ => {}
            }
        };
        let without_tools = 1..LEAST_TOKENS_WITH_TOOLS;
        Some(match self.refused.take() {
            Some(rejection) => Outcome::Refused(rejection),
            None if self.mode() == ToolMode::Native && without_tools.contains(&end.usage.input_tokens) => {
                Outcome::ToolsDropped
            }
            None if end.stop == Stop::MaxTokens && self.text.trim().is_empty() => Outcome::OutOfTokens,
            None => self.talked(),
        })
    }

    fn talked(&self) -> Outcome {
        Outcome::Talked(self.text.trim().chars().take(SHOWN_CHARS).collect())
    }
}

/// Finished calls come first: a server that cannot take results back fails on an agent's second turn.
fn request_body(model: &str) -> Vec<u8> {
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
