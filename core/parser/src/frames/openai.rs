//! Reads chat completion chunks. It may use `fields`, `failure`, `native` and the round.

use serde::Deserialize;
use smallvec::SmallVec;

use super::failure;
use super::fields::{self, Raw};
use super::{Slot, SoleString, Stream};
use crate::json::{string, walk};
use crate::native::CallHead;
use crate::round::Round;
use crate::text::Flow;
use crate::types::error::Error;
use crate::types::event::Stop;
use crate::types::tool::FREEFORM_KEY;

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Chunk<'a> {
    choices: Option<SmallVec<[Choice<'a>; 1]>>,
    usage: Raw<'a>,
    error: Raw<'a>,
    object: Raw<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Choice<'a> {
    index: Raw<'a>,
    delta: Option<Delta<'a>>,
    /// In place of `delta` from a server that does not stream.
    message: Option<Delta<'a>>,
    finish_reason: Raw<'a>,
    /// The stop sequence, as vLLM and SGLang each report it.
    stop_reason: Raw<'a>,
    matched_stop: Raw<'a>,
    error: Raw<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Delta<'a> {
    content: Raw<'a>,
    reasoning_content: Raw<'a>,
    reasoning: Raw<'a>,
    refusal: Raw<'a>,
    images: Raw<'a>,
    audio: Raw<'a>,
    tool_calls: Option<SmallVec<[Option<ToolCall<'a>>; 1]>>,
    function_call: Option<Function<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct ToolCall<'a> {
    index: Raw<'a>,
    id: Raw<'a>,
    function: Option<Function<'a>>,
    /// In place of `function` in a call to a free-text tool.
    custom: Raw<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(super) struct Function<'a> {
    pub(super) name: Raw<'a>,
    pub(super) arguments: Raw<'a>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct OpenAiReader {
    /// A call to a free-text tool, and its input so far with the escapes of a JSON string.
    free_text: Option<(CallHead, String)>,
}

impl OpenAiReader {
    pub(super) fn read<'a>(
        &mut self,
        json: &'a str,
        stream: &mut Stream,
        round: &mut Round,
    ) -> Result<SoleString<'a>, Error> {
        let chunk: Chunk = fields::parse(json)?;
        if chunk.error.get().is_some() || chunk.object.word() == "error" {
            return Err(failure::from_frame(json));
        }
        fields::add_usage(chunk.usage.get(), &mut stream.usage);
        let mut choices = chunk.choices.into_iter().flatten();
        let choice = choices.find(|choice| choice.index.number().unwrap_or(0) == 0);
        let passes_chunks = round.gate().options().request.passes_chunks;
        let Some(choice) = choice else {
            if passes_chunks {
                round.pass_chunk(json);
            }
            return Ok(None);
        };
        if let Some(error) = choice.error.get() {
            return Err(failure::from_frame(&format!("{{\"error\":{error}}}")));
        }
        let stop = fields::stop(choice.finish_reason)?;
        let is_whole_message = choice.delta.is_none();
        let mut delta = choice.delta.or(choice.message).unwrap_or_default();
        let is_refusal = delta.refusal.get().is_some();
        stream.refuses |= is_refusal;
        if has_media(&delta) {
            round.note_other_content();
        }
        if passes_chunks {
            round.pass_chunk(json);
            if is_refusal {
                // The host reads the refusal from the chunk, so it is not delivered as text too.
                delta.refusal = Raw::default();
                round.note_other_content();
            }
        }
        let sole = self.deliver(delta, is_whole_message, stream, round);
        let Some((stop, flow)) = stop else {
            let says_more = is_refusal || sole.is_some() && passes_chunks && has_more_to_pass(json);
            return Ok(if says_more { None } else { sole });
        };
        stream.is_stop_unproven = flow == Flow::Truncated;
        let sequence = [choice.stop_reason, choice.matched_stop]
            .into_iter()
            .find(|stop| stop.0.starts_with('"'));
        stream.stop = Some(match (stop, sequence) {
            (Stop::EndTurn | Stop::ToolUse, Some(sequence))
                if !sequence.word().starts_with("<|") =>
            {
                Stop::Sequence(sequence.text())
            }
            (stop, _) => stop,
        });
        Ok(None)
    }

    /// Completes the open call to a free-text tool, if there is one.
    pub(super) fn close_free_text(&mut self, flow: Flow, stream: &mut Stream, round: &mut Round) {
        let Some((head, input)) = self.free_text.take() else {
            return;
        };
        // Free text has no end of its own, so it is whole only if the model stopped by itself.
        let end = if flow == Flow::Truncated { "" } else { "\"}" };
        let arguments = free_text_start(&input) + end;
        stream.deltas.push(&head, &arguments, round);
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.free_text.as_ref().map_or(0, |(_, input)| input.len())
    }

    fn deliver<'a>(
        &mut self,
        mut delta: Delta<'a>,
        is_whole_message: bool,
        stream: &mut Stream,
        round: &mut Round,
    ) -> SoleString<'a> {
        let legacy = delta.function_call.take().map(|function| ToolCall {
            function: Some(function),
            ..ToolCall::default()
        });
        let calls = delta.tool_calls.take().into_iter().flatten().flatten();
        let mut values = texts(&delta);
        let mut has_free_text = false;
        for (call, position) in calls.chain(legacy).zip(0..) {
            let Function { name, arguments } = call.function.unwrap_or_default();
            let head = CallHead {
                // In a reply that was not streamed, each item of the list is a call of its own.
                index: if is_whole_message {
                    Some(position)
                } else {
                    call.index.number()
                },
                id: call.id.text(),
                name: name.text(),
                ..CallHead::default()
            };
            let is_free_text = call.custom.0.starts_with('{') && name.get().is_none();
            if is_free_text || self.free_text.is_some() {
                // Deliver the earlier values first, to keep the order.
                stream.deliver_all(values.drain(..), round);
                has_free_text = true;
            }
            if is_free_text {
                self.add_free_text(head, call.custom, stream, round);
            } else {
                self.close_free_text(Flow::Stopped, stream, round);
                values.push((Slot::Fragment(head), arguments.0));
            }
        }
        let sole = stream.deliver_all(values, round);
        if has_free_text { None } else { sole }
    }

    fn add_free_text(
        &mut self,
        mut head: CallHead,
        custom: Raw<'_>,
        stream: &mut Stream,
        round: &mut Round,
    ) {
        head.name = custom.member("name").text();
        let begins_another = self.free_text.as_ref().is_some_and(|(open, _)| {
            head.index.is_some() && head.index != open.index
                || !head.id.is_empty() && head.id != open.id
        });
        if begins_another {
            self.close_free_text(Flow::Stopped, stream, round);
        }
        round.note_content();
        let (head, input) = self.free_text.get_or_insert((head, String::new()));
        input.push_str(string::inside(custom.member("input").0).unwrap_or_default());
        round.check_held(input.len());
        if round.reports_progress() {
            let arguments = || free_text_start(input).into();
            round.native_progress(head.index, &head.name, input.len(), arguments);
        }
    }
}

/// The arguments of a call to a free-text tool, up to the end of its `input`.
fn free_text_start(input: &str) -> String {
    format!("{{\"{FREEFORM_KEY}\":\"{input}")
}

/// Images or audio alone are an answer, although the parser does not read them.
fn has_media(delta: &Delta<'_>) -> bool {
    let is_media = |part| !matches!(Raw(part).member("type").word(), "" | "text" | "thinking");
    walk::items(delta.images.0).next().is_some()
        || walk::members(delta.audio.0).next().is_some()
        || delta.content.0.starts_with('[') && walk::items(delta.content.0).any(is_media)
}

/// Whether a chunk with one string of text has other members that add up over a stream, such as log
/// probabilities. A chunk just like it must then be parsed and passed on too.
fn has_more_to_pass(chunk: &str) -> bool {
    let adds_up = |value: &str| {
        let has_items = walk::items(value).next().is_some();
        has_items || walk::members(value).next().is_some()
    };
    let is_text = |value: &str| value.len() > 2 && value.starts_with('"');
    let choices = walk::get(chunk, "choices").unwrap_or_default();
    let mut texts = 0;
    for member in walk::items(choices).flat_map(walk::members) {
        if member.key != "delta" {
            if adds_up(member.value) || is_text(member.value) {
                return true;
            }
            continue;
        }
        for member in walk::members(member.value) {
            match &*member.key {
                "role" => {}
                "tool_calls" if member.value.contains("\"extra_content\"") => return true,
                "tool_calls" | "function_call" => texts += usize::from(adds_up(member.value)),
                _ if adds_up(member.value) => return true,
                _ => texts += usize::from(is_text(member.value)),
            }
        }
    }
    texts > 1
}

fn texts<'a>(delta: &Delta<'a>) -> SmallVec<[(Slot, &'a str); 1]> {
    let mut values = SmallVec::new();
    // vLLM sends the same reasoning under both names.
    let reasoning = delta.reasoning_content.get().or(delta.reasoning.get());
    values.extend(reasoning.map(|text| (Slot::Reasoning, text)));
    match delta.content.get() {
        Some(parts) if parts.starts_with('[') => values.extend(walk::items(parts).flat_map(part)),
        content => values.extend(content.map(|text| (Slot::Text, text))),
    }
    values.extend(delta.refusal.get().map(|text| (Slot::Text, text)));
    values
}

/// Mistral sends content as a list of parts, with reasoning in parts of its own.
fn part(json: &str) -> impl Iterator<Item = (Slot, &str)> {
    let thoughts = walk::items(Raw(json).member("thinking").0)
        .map(|thought| (Slot::Reasoning, Raw(thought).member("text").0));
    let text = Raw(json).member("text").get();
    thoughts.chain(text.map(|text| (Slot::Text, text)))
}
