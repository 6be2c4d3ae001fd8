//! Reads the lines of Ollama's `/api/chat`. It may use `fields`, `failure`, `native` and the round.

use serde::Deserialize;
use smallvec::SmallVec;

use super::failure;
use super::fields::{self, Raw};
use super::{Slot, SoleString, Stream};
use crate::json::walk;
use crate::native::CallHead;
use crate::round::Round;
use crate::text::Flow;
use crate::types::error::Error;
use crate::types::event::Stop;

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Line<'a> {
    message: Option<Message<'a>>,
    logprobs: Raw<'a>,
    done: Raw<'a>,
    done_reason: Raw<'a>,
    prompt_eval_count: Raw<'a>,
    eval_count: Raw<'a>,
    error: Raw<'a>,
    /// The HTTP status that an error would have had before the first line.
    status: Raw<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Message<'a> {
    content: Raw<'a>,
    thinking: Raw<'a>,
    tool_calls: Raw<'a>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct OllamaReader {
    /// The calls so far. Each comes whole, and older servers give all of them one index and no id.
    calls: u64,
}

impl OllamaReader {
    pub(super) fn read<'a>(
        &mut self,
        json: &'a str,
        stream: &mut Stream,
        round: &mut Round,
    ) -> Result<SoleString<'a>, Error> {
        let mut line: Line = fields::parse(json)?;
        if line.error.get().is_some() {
            return Err(match line.status.0.parse() {
                Ok(status @ 400..500) => failure::from_status(status, json),
                _ => failure::from_ollama_line(json, round.has_content()),
            });
        }
        let message = line.message.take().unwrap_or_default();
        if round.gate().options().request.passes_chunks {
            round.pass_chunk(&as_chat_chunk(json, &line, &message));
        }
        let calls_before = self.calls;
        let sole = stream.deliver_all(self.values(&message), round);
        if line.done.0 != "true" {
            let says_more = self.calls > calls_before || line.logprobs.get().is_some();
            return Ok(if says_more { None } else { sole });
        }
        fields::add_usage(usage(&line).as_deref(), &mut stream.usage);
        let (stop, flow) =
            fields::stop(line.done_reason)?.unwrap_or((Stop::EndTurn, Flow::Stopped));
        // Ollama has no reason of its own for a reply with calls.
        let has_called = stop == Stop::EndTurn && self.calls > 0;
        stream.stop = Some(if has_called { Stop::ToolUse } else { stop });
        stream.is_stop_unproven = flow == Flow::Truncated;
        stream.is_done = true;
        Ok(None)
    }

    fn values<'a>(&mut self, message: &Message<'a>) -> SmallVec<[(Slot, &'a str); 1]> {
        let mut values = SmallVec::new();
        values.extend(message.thinking.get().map(|text| (Slot::Reasoning, text)));
        values.extend(message.content.get().map(|text| (Slot::Text, text)));
        for call in walk::items(message.tool_calls.0).map(Raw) {
            let function = call.member("function");
            let head = CallHead {
                index: Some(self.calls),
                id: call.member("id").text(),
                name: function.member("name").text(),
                ..CallHead::default()
            };
            values.push((Slot::Fragment(head), function.member("arguments").0));
            self.calls += 1;
        }
        values
    }
}

/// The line's counts, as a chat server's `usage`. Ollama leaves out a count of zero.
fn usage(line: &Line<'_>) -> Option<String> {
    line.prompt_eval_count.get().or(line.eval_count.get())?;
    let input = line.prompt_eval_count.number().unwrap_or(0);
    let output = line.eval_count.number().unwrap_or(0);
    let total = input.saturating_add(output);
    Some(format!(
        r#"{{"prompt_tokens":{input},"completion_tokens":{output},"total_tokens":{total}}}"#
    ))
}

/// What a host needs of a line beside its text and calls, in the form that Ollama's `/v1` gives it. So a host reads
/// one kind of chunk. The line itself is in the member `ollama`.
fn as_chat_chunk(json: &str, line: &Line<'_>, message: &Message<'_>) -> String {
    let reasoning = match message.thinking.get() {
        Some(text) => format!(r#""reasoning":{text}"#),
        None => String::new(),
    };
    let logprobs = match line.logprobs.get() {
        Some(list) => format!(r#","logprobs":{{"content":{list}}}"#),
        None => String::new(),
    };
    let usage = usage(line).unwrap_or_else(|| "null".into());
    format!(
        r#"{{"choices":[{{"delta":{{{reasoning}}}{logprobs}}}],"usage":{usage},"ollama":{json}}}"#
    )
}
