//! Chat completion chunks.

use serde::Deserialize;
use smallvec::SmallVec;

use super::extras::ChatExtras;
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
    logprobs: Raw<'a>,
    error: Raw<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Delta<'a> {
    content: Raw<'a>,
    reasoning_content: Raw<'a>,
    reasoning: Raw<'a>,
    reasoning_details: Raw<'a>,
    refusal: Raw<'a>,
    tool_calls: Option<SmallVec<[Option<ToolCall<'a>>; 1]>>,
    function_call: Option<Function<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct ToolCall<'a> {
    index: Raw<'a>,
    id: Raw<'a>,
    extra_content: Raw<'a>,
    function: Option<Function<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(super) struct Function<'a> {
    pub(super) name: Raw<'a>,
    pub(super) arguments: Raw<'a>,
}

pub(super) fn read<'a>(
    json: &'a str,
    stream: &mut Stream,
    round: &mut Round,
) -> Result<SoleString<'a>, Error> {
    let chunk: Chunk = fields::parse(json)?;
    if chunk.error.get().is_some() || chunk.object.word() == "error" {
        return Err(failure::from_frame(json));
    }
    fields::add_usage(chunk.usage.get(), &mut stream.usage);
    let Some(choice) = chunk
        .choices
        .into_iter()
        .flatten()
        .find(|choice| choice.index.number().unwrap_or(0) == 0)
    else {
        return Ok(None);
    };
    if let Some(error) = choice.error.get() {
        return Err(failure::from_frame(&format!("{{\"error\":{error}}}")));
    }
    let stop = fields::stop(choice.finish_reason)?;
    let is_whole_message = choice.delta.is_none();
    let mut delta = choice.delta.or(choice.message).unwrap_or_default();
    let is_refusal = delta.refusal.get().is_some();
    let has_extras = stream
        .extras
        .as_mut()
        .is_some_and(|extras| take_extras(&mut delta, choice.logprobs, extras, round));
    let sole = stream
        .deliver_all(values(delta, is_whole_message), round)
        .filter(|_| !has_extras);
    if is_refusal {
        stream.refuses = true;
    }
    let Some((stop, flow)) = stop else {
        return Ok(sole.filter(|_| !is_refusal));
    };
    stream.is_stop_unproven = flow == Flow::Truncated;
    let sequence = [choice.stop_reason, choice.matched_stop]
        .into_iter()
        .find(|stop| stop.0.starts_with('"'));
    stream.stop = Some(match (stop, sequence) {
        _ if stream.refuses => Stop::Refusal,
        (Stop::EndTurn | Stop::ToolUse, Some(sequence)) if !sequence.word().starts_with("<|") => {
            Stop::Sequence(sequence.text())
        }
        (stop, _) => stop,
    });
    Ok(None)
}

/// Says whether the chunk has any, so that one like it must be parsed too.
fn take_extras(
    delta: &mut Delta<'_>,
    logprobs: Raw<'_>,
    extras: &mut ChatExtras,
    round: &mut Round,
) -> bool {
    let count =
        |it: &ChatExtras| it.reasoning_details.len() + it.call_signatures.len() + it.logprobs.len();
    let filled = |list: Raw<'_>| walk::items(list.0).next().map(|_| list.0.to_owned());
    let before = count(extras);
    extras.renames_reasoning |=
        delta.reasoning.get().is_some() && delta.reasoning_content.0.is_empty();
    extras
        .reasoning_details
        .extend(filled(delta.reasoning_details));
    extras.logprobs.extend(filled(logprobs.member("content")));
    for call in delta
        .tool_calls
        .iter()
        .flatten()
        .flatten()
        .filter(|call| call.extra_content.0.starts_with('{'))
    {
        let name = call.function.as_ref().map(|function| function.name.text());
        extras
            .call_signatures
            .push((name.unwrap_or_default(), call.extra_content.0.into()));
    }
    if delta.refusal.0.starts_with('"') && delta.refusal.get().is_some() {
        extras
            .refusal
            .push_str(&std::mem::take(&mut delta.refusal).text());
        round.note_other_content();
    }
    count(extras) > before
}

fn values(delta: Delta<'_>, is_whole_message: bool) -> SmallVec<[(Slot, &str); 1]> {
    let mut values = SmallVec::new();
    // vLLM sends the same reasoning under both names.
    values.extend(
        delta
            .reasoning_content
            .get()
            .or(delta.reasoning.get())
            .map(|text| (Slot::Reasoning, text)),
    );
    match delta.content.get() {
        Some(parts) if parts.starts_with('[') => values.extend(walk::items(parts).flat_map(part)),
        content => values.extend(content.map(|text| (Slot::Text, text))),
    }
    values.extend(delta.refusal.get().map(|text| (Slot::Text, text)));
    let legacy = delta.function_call.map(|function| ToolCall {
        function: Some(function),
        ..ToolCall::default()
    });
    let calls = delta.tool_calls.into_iter().flatten().flatten();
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
        values.push((Slot::Fragment(head), arguments.0));
    }
    values
}

/// Mistral sends content as a list of parts, with reasoning in parts of its own.
fn part(json: &str) -> impl Iterator<Item = (Slot, &str)> {
    let thoughts = walk::items(Raw(json).member("thinking").0)
        .map(|thought| (Slot::Reasoning, Raw(thought).member("text").0));
    thoughts.chain(
        Raw(json)
            .member("text")
            .get()
            .map(|text| (Slot::Text, text)),
    )
}
