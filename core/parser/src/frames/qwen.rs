//! Reads the frames of the Qwen web chat.

use serde::Deserialize;
use smallvec::SmallVec;

use super::failure;
use super::fields::{self, Raw};
use super::openai::Function;
use super::{Slot, SoleString, Stream};
use crate::json::walk;
use crate::native::SnapshotHead;
use crate::round::{Owner, Round};
use crate::text::Flow;
use crate::types::error::Error;

/// A turn has two candidate answers at most; this only bounds what a broken stream can make us keep.
const MAX_RIVALS: usize = 8;

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct QwenFrame<'a> {
    choices: Option<SmallVec<[QwenChoice<'a>; 1]>>,
    usage: Raw<'a>,
    response_id: Raw<'a>,
    #[serde(rename = "response.created")]
    created: Raw<'a>,
    success: Raw<'a>,
    error: Raw<'a>,
    /// A verification challenge.
    ret: Raw<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct QwenChoice<'a> {
    delta: Option<QwenDelta<'a>>,
    finish_reason: Raw<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct QwenDelta<'a> {
    role: Raw<'a>,
    name: Raw<'a>,
    content: Raw<'a>,
    reasoning_content: Raw<'a>,
    phase: Raw<'a>,
    status: Raw<'a>,
    function_call: Option<Function<'a>>,
    function_id: Raw<'a>,
    extra: Raw<'a>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum QwenPhase {
    Answer,
    Reasoning,
    /// One of the platform's own tools at work.
    Other,
}

#[derive(Clone, Debug, Default)]
pub(super) struct QwenReader {
    /// The ids of the candidate answers that are not the first.
    rivals: Vec<String>,
    /// How many thoughts of the summary have begun, and the last of them so far.
    thoughts: usize,
    last_thought: String,
}

impl QwenReader {
    pub(super) fn read<'a>(
        &mut self,
        json: &'a str,
        stream: &mut Stream,
        round: &mut Round,
    ) -> Result<SoleString<'a>, Error> {
        let frame: QwenFrame = fields::parse(json)?;
        if frame.success.0 == "false" || frame.error.get().is_some() || frame.ret.get().is_some() {
            return Err(failure::from_frame(json));
        }
        if frame
            .created
            .member("response_index")
            .number()
            .is_some_and(|index| index > 0)
            && self.rivals.len() < MAX_RIVALS
        {
            self.rivals
                .extend(frame.created.member("response_id").get().map(str::to_owned));
        }
        if self.rivals.iter().any(|rival| rival == frame.response_id.0) {
            return Ok(None);
        }
        fields::add_usage(frame.usage.get(), &mut stream.usage);
        let Some(choice) = frame.choices.into_iter().flatten().next() else {
            return Ok(None);
        };
        let stop = fields::stop(choice.finish_reason)?;
        let sole = choice
            .delta
            .and_then(|delta| self.delta(delta, stream, round));
        let Some((stop, flow)) = stop else {
            return Ok(sole);
        };
        stream.stop = Some(stop);
        stream.is_stop_unproven = flow == Flow::Truncated;
        Ok(None)
    }

    fn delta<'a>(
        &mut self,
        delta: QwenDelta<'a>,
        stream: &mut Stream,
        round: &mut Round,
    ) -> SoleString<'a> {
        let has_id = delta.function_id.get().is_some();
        let phase = match delta.phase.word() {
            "answer" | "" => QwenPhase::Answer,
            "think" | "thinking" | "thinking_summary" => QwenPhase::Reasoning,
            _ => QwenPhase::Other,
        };
        if delta.role.word() == "function" {
            stream.snapshots.result(
                &delta.name.text(),
                has_id || phase == QwenPhase::Other,
                round,
            );
            return None;
        }
        let summary = match phase {
            QwenPhase::Reasoning => delta
                .extra
                .member("summary_thought")
                .member("content")
                .get(),
            QwenPhase::Answer | QwenPhase::Other => None,
        };
        if let Some(thoughts) = summary {
            self.summary(thoughts, stream, round);
        }
        let text = match phase {
            QwenPhase::Answer => delta.content.get().map(|text| (Slot::Text, text)),
            QwenPhase::Reasoning => delta.content.get().map(|text| (Slot::Reasoning, text)),
            QwenPhase::Other => None,
        };
        let call = delta.function_call.filter(|call| {
            call.name.get().or(call.arguments.get()).is_some() || call.arguments.0 == "\"\""
        });
        let call = call.map(|Function { name, arguments }| {
            let owner = match phase {
                QwenPhase::Answer if !has_id => Owner::Client,
                QwenPhase::Reasoning => Owner::Thought,
                _ => Owner::Platform,
            };
            (
                Slot::Snapshot(SnapshotHead {
                    owner,
                    id: delta.function_id.text(),
                    name: name.text(),
                }),
                arguments.0,
            )
        });
        let reasoning = delta
            .reasoning_content
            .get()
            .map(|text| (Slot::Reasoning, text));
        let sole = stream.deliver_all([reasoning, text, call].into_iter().flatten(), round);
        stream.is_done = phase == QwenPhase::Answer && delta.status.word() == "finished";
        if summary.is_none() { sole } else { None }
    }

    /// Each frame repeats the whole list of thoughts so far. This delivers only the new part.
    fn summary(&mut self, thoughts: &str, stream: &mut Stream, round: &mut Round) {
        let mut new = String::new();
        for (index, thought) in walk::items(thoughts)
            .enumerate()
            .skip(self.thoughts.saturating_sub(1))
        {
            let thought = Raw(thought).text();
            if index >= self.thoughts {
                new.push_str(if index > 0 { "\n" } else { "" });
                self.last_thought.clear();
            }
            new.push_str(thought.strip_prefix(&self.last_thought).unwrap_or_default());
            self.thoughts = index + 1;
            self.last_thought = thought;
        }
        if !new.is_empty() {
            stream.snapshots.before_text(false, round);
            round.reasoning(&new);
        }
    }
}
