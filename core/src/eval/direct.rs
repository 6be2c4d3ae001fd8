//! The agent loop with no gateway: plain chat completions requests, with nothing repaired.

use serde_json::{Value, json};

use super::folder::TOOLS;
use super::score::{Ending, Scorer};
use super::way::Contender;
use crate::base::write::{ToJson, list, object};
use crate::io::{Outbox, Progress, UpstreamCall, UpstreamInput};
use crate::json::Object;
use crate::protocol::request;
use crate::upstreams::Target;
use crate::{Error, ErrorKind, Time};

/// A member that turns thinking off. If the server rejects it, it is left out, as its user would do.
struct Switch {
    key: &'static str,
    json: &'static str,
    /// An error with any of these words may be about it.
    signs: &'static [&'static str],
}

/// Servers read one or the other.
const THINKING_OFF: [Switch; 2] = [
    Switch {
        key: "chat_template_kwargs",
        json: r#"{"enable_thinking":false}"#,
        signs: &["chat_template"],
    },
    Switch {
        key: "reasoning_effort",
        json: r#""none""#,
        signs: &["reasoning", "think"],
    },
];

#[derive(Debug)]
pub(super) struct DirectLoop {
    target: Target,
    /// The members of every request, other than `model` and `messages`.
    members: Object,
    /// Each is a JSON object.
    messages: Vec<Vec<u8>>,
    call: UpstreamCall,
}

impl DirectLoop {
    pub(super) fn start(contender: &Contender, scorer: &Scorer, out: &mut Outbox) -> Self {
        let tools = TOOLS.iter().map(|tool| {
            let function = object! { "name": tool.name, "description": tool.description, "parameters": tool.schema() };
            object! { "type": "function", "function": function }
        });
        let mut members = Object::of(
            object! { "temperature": 0u64, "max_tokens": contender.max_tokens(), "tools": list(tools) },
        );
        if !contender.thinks {
            for Switch { key, json, .. } in THINKING_OFF {
                members.set(key, json.as_bytes());
            }
        }
        let mut direct = Self {
            target: contender.target.clone(),
            members,
            messages: vec![object! { "role": "user", "content": scorer.request() }.to_bytes()],
            call: UpstreamCall::new(&contender.target.server, out.settings(), out.now),
        };
        direct.send(out);
        direct
    }

    /// Returns `None` while the task goes on.
    pub(super) fn advance(
        &mut self,
        input: Option<UpstreamInput<'_>>,
        scorer: &mut Scorer,
        out: &mut Outbox,
    ) -> Option<Ending> {
        let progress = match input {
            Some(input) => self.call.receive(input, &self.target.server, out),
            None => self.call.check_time(out).map(|()| Progress::Waiting),
        };
        match progress {
            Ok(Progress::Stale) => self.send(out),
            Ok(Progress::End(body)) => {
                scorer.score.rounds += 1;
                if let Some(ending) = self.take_reply(&body, scorer) {
                    return Some(ending);
                }
                self.call = UpstreamCall::new(&self.target.server, out.settings(), out.now);
                self.send(out);
            }
            Ok(_) => {}
            Err(error) => {
                let Some(key) = self.refused_member(&error) else {
                    scorer.score.rounds += 1;
                    return Some(Ending::Failed(error));
                };
                scorer.note("retry", &format!("without {key}: {error}"));
                self.members.remove(key);
                self.send(out);
            }
        }
        None
    }

    pub(super) fn deadline(&self, out: &Outbox) -> Time {
        self.call.deadline(out)
    }

    fn send(&mut self, out: &mut Outbox) {
        let body = object! { ..self.members.spread(), "messages": list(self.messages.iter()) };
        let Target { server, model, .. } = &self.target;
        let request = request::relayed("/chat/completions", &body.to_json(), model, server);
        self.call.fetch(request, out);
    }

    fn refused_member(&self, error: &Error) -> Option<&'static str> {
        if error.kind != ErrorKind::InvalidRequest {
            return None;
        }
        let is_refused = |switch: &&Switch| {
            self.members.get(switch.key).is_some()
                && switch.signs.iter().any(|sign| error.message.contains(sign))
        };
        Some(THINKING_OFF.iter().find(is_refused)?.key)
    }

    /// Runs the calls of a reply, and adds it and their results to the messages.
    fn take_reply(&mut self, body: &[u8], scorer: &mut Scorer) -> Option<Ending> {
        let reply: Value = serde_json::from_slice(body).unwrap_or_default();
        let choice = &reply["choices"][0];
        let message = &choice["message"];
        if !message.is_object() {
            let start = String::from_utf8_lossy(body);
            let fault = format!("the server's answer is not a chat completion: {start:.200}");
            return Some(Ending::Failed(Error::new(ErrorKind::Upstream, fault)));
        }
        let score = &mut scorer.score;
        let count = |key: &str| reply["usage"][key].as_u64().unwrap_or_default();
        score.input_tokens = score.input_tokens.saturating_add(count("prompt_tokens"));
        score.output_tokens = (score.output_tokens).saturating_add(count("completion_tokens"));
        let reasoning = (message["reasoning_content"].as_str()).or(message["reasoning"].as_str());
        let content = text(&message["content"]);
        scorer.add_reply(reasoning.unwrap_or_default(), content);

        let calls = message["tool_calls"].as_array().map_or(&[][..], |it| it);
        if calls.is_empty() {
            let at_token_limit = choice["finish_reason"] == "length";
            return Some(Ending::Stopped { at_token_limit });
        }
        self.add(&json!({"role": "assistant", "content": content, "tool_calls": calls}));
        for call in calls {
            let function = &call["function"];
            let result = scorer.run_call(text(&function["name"]), text(&function["arguments"]));
            self.add(&json!({"role": "tool", "tool_call_id": call["id"], "content": result}));
        }
        if scorer.is_out_of_turns() {
            return Some(Ending::OutOfTurns);
        }
        None
    }

    fn add(&mut self, message: &Value) {
        self.messages.push(message.to_string().into_bytes());
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
