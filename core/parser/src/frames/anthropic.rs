//! Reads the events of Anthropic's Messages API.
//!
//! A client's `tool_use` block becomes one call. Every other block is passed on, with its structure
//! in opaque events. The reader closes the open block when the next one starts, because llama.cpp
//! sends all of its stop events only at the end.

use serde::Deserialize;

use super::failure;
use super::fields::{self, Raw};
use super::{Slot, SoleString, Stream};
use crate::json::walk::is_empty_object;
use crate::native::{CallHead, Deltas};
use crate::round::Round;
use crate::text::Flow;
use crate::types::error::Error;
use crate::types::event::{Event, Part, Stop, Usage};

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct AnthropicEvent<'a> {
    r#type: Raw<'a>,
    index: Raw<'a>,
    message: Raw<'a>,
    content_block: Raw<'a>,
    delta: Raw<'a>,
    usage: Raw<'a>,
    error: Raw<'a>,
}

#[derive(Clone, Debug)]
enum OpenBlock {
    /// A block that is passed on.
    Block,
    /// A call. `input` is from the block's start event, and is used only if no fragment follows.
    Call { input: String },
}

#[derive(Clone, Debug, Default)]
pub(super) struct AnthropicReader {
    open: Option<(Option<u64>, OpenBlock)>,
    /// The prompt's tokens that were neither read from a cache nor written to one.
    uncached_tokens: u64,
}

impl AnthropicReader {
    pub(super) fn read<'a>(
        &mut self,
        json: &'a str,
        stream: &mut Stream,
        round: &mut Round,
    ) -> Result<SoleString<'a>, Error> {
        let frame: AnthropicEvent = fields::parse(json)?;
        let index = frame.index.number();
        match frame.r#type.word() {
            "content_block_delta" => return Ok(self.delta(index, frame.delta, stream, round)),
            "content_block_start" => self.start_block(index, frame.content_block, stream, round),
            "content_block_stop" => self.stop_block(index, stream, round),
            "message_start" => {
                // The output count in this event is only a starting value, so it is ignored.
                self.add_usage(frame.message.member("usage"), stream)
                    .output_tokens = 0;
                pass(Part::MessageStart, frame.message.0, round);
            }
            "message_delta" => {
                self.add_usage(frame.usage, stream);
                if let Some(stop) = stop(frame.delta) {
                    self.close_block(Flow::after(&stop), &mut stream.deltas, round);
                    stream.deltas.finish(Flow::after(&stop), round);
                    stream.stop = Some(stop);
                }
                pass(Part::MessageDelta, json, round);
            }
            "message_stop" => stream.is_done = true,
            "ping" => {}
            kind if kind == "error" || frame.error.get().is_some() => {
                return Err(failure::from_frame(json));
            }
            _ => pass(Part::Unknown, json, round),
        }
        Ok(None)
    }

    pub(super) fn close_block(&mut self, flow: Flow, deltas: &mut Deltas, round: &mut Round) {
        match self.open.take() {
            Some((index, OpenBlock::Call { input })) => deltas.push(
                &CallHead {
                    index,
                    ..CallHead::default()
                },
                &input,
                round,
            ),
            Some((_, OpenBlock::Block)) => {
                round.end_text(flow);
                pass(Part::BlockStop, "", round);
            }
            None => {}
        }
    }

    fn start_block(
        &mut self,
        index: Option<u64>,
        block: Raw<'_>,
        stream: &mut Stream,
        round: &mut Round,
    ) {
        let kind = block.member("type").word();
        self.close_block(Flow::Stopped, &mut stream.deltas, round);
        if kind == "tool_use" {
            // Only the API knows the tools in a toolset, so their calls are validated under the
            // set's name. Two different calls could then look like duplicates, so they are exempt
            // from that check, like calls made by code.
            let toolset = block
                .member("toolset_name")
                .get()
                .map(|set| format!("{}_toolset", Raw(set).text()));
            let toolset = toolset.filter(|name| round.gate().knows(name));
            let by_code = !matches!(block.member("caller").member("type").word(), "" | "direct");
            let is_programmatic = by_code || toolset.is_some();
            let id = block.member("id").text();
            let name = toolset.unwrap_or_else(|| block.member("name").text());
            stream.deltas.push(
                &CallHead {
                    index,
                    id,
                    name,
                    block: Some(block.0.into()),
                    is_programmatic,
                },
                "",
                round,
            );
            let input = Some(block.member("input").0).filter(|input| !is_empty_object(input));
            self.open = Some((
                index,
                OpenBlock::Call {
                    input: input.unwrap_or_default().to_owned(),
                },
            ));
            return;
        }
        stream.deltas.finish(Flow::Stopped, round);
        if !matches!(kind, "text" | "thinking" | "redacted_thinking") {
            round.note_other_content();
        }
        self.open = Some((index, OpenBlock::Block));
        pass(Part::BlockStart, block.0, round);
        let start = [
            (text_slot(round), "text"),
            (Slot::VerbatimReasoning, "thinking"),
        ];
        let start = start.into_iter().filter(|(_, key)| *key == kind);
        stream.deliver_all(
            start.filter_map(|(slot, key)| Some((slot, block.member(key).get()?))),
            round,
        );
    }

    fn stop_block(&mut self, index: Option<u64>, stream: &mut Stream, round: &mut Round) {
        // If text is held back, the block stays open until the stop reason shows whether the model
        // finished that text.
        if self.is_open(index) && !round.holds_text() {
            self.close_block(Flow::Stopped, &mut stream.deltas, round);
        }
    }

    fn delta<'a>(
        &mut self,
        index: Option<u64>,
        delta: Raw<'a>,
        stream: &mut Stream,
        round: &mut Round,
    ) -> SoleString<'a> {
        let open = if self.is_open(index) {
            self.open.as_mut().map(|(_, open)| open)
        } else {
            None
        };
        let (slot, key) = match (delta.member("type").word(), open) {
            ("text_delta", _) => (text_slot(round), "text"),
            // A signature covers the thinking as written, so no call is taken out of it.
            ("thinking_delta", _) => (Slot::VerbatimReasoning, "thinking"),
            ("signature_delta", Some(OpenBlock::Block)) => {
                round.pass(Event::Signature(delta.member("signature").text().into()));
                return None;
            }
            (_, Some(OpenBlock::Block)) => {
                pass(Part::BlockDelta, delta.0, round);
                return None;
            }
            ("input_json_delta", open) => {
                delta.member("partial_json").get()?;
                if let Some(OpenBlock::Call { input }) = open {
                    input.clear();
                }
                (
                    Slot::Fragment(CallHead {
                        index,
                        ..CallHead::default()
                    }),
                    "partial_json",
                )
            }
            _ => return None,
        };
        stream.deliver_all([(slot, delta.member(key).0)], round)
    }

    fn is_open(&self, index: Option<u64>) -> bool {
        self.open
            .as_ref()
            .is_some_and(|(open, _)| index.is_none() || *open == index)
    }

    fn add_usage<'s>(&mut self, json: Raw<'_>, stream: &'s mut Stream) -> &'s mut Usage {
        let usage = stream.usage.get_or_insert_default();
        for (key, count) in [
            ("input_tokens", &mut self.uncached_tokens),
            ("cache_read_input_tokens", &mut usage.cache_read_tokens),
            ("cache_creation_input_tokens", &mut usage.cache_write_tokens),
            ("output_tokens", &mut usage.output_tokens),
        ] {
            *count = json
                .member(key)
                .number()
                .filter(|&number| number > 0)
                .unwrap_or(*count);
        }
        usage.input_tokens = self
            .uncached_tokens
            .saturating_add(usage.cache_read_tokens)
            .saturating_add(usage.cache_write_tokens);
        usage
    }
}

fn text_slot(round: &Round) -> Slot {
    if round.gate().options().text_calls {
        Slot::Text
    } else {
        Slot::VerbatimText
    }
}

fn pass(part: Part, json: &str, round: &mut Round) {
    round.pass(Event::Opaque {
        part,
        json: json.into(),
    });
}

fn stop(delta: Raw<'_>) -> Option<Stop> {
    Some(match delta.member("stop_reason").word() {
        "" => return None,
        "end_turn" | "tool_use" => Stop::EndTurn,
        "max_tokens" => Stop::MaxTokens,
        "stop_sequence" => Stop::Sequence(delta.member("stop_sequence").text()),
        "refusal" => Stop::Refusal,
        "pause_turn" => Stop::Pause,
        _ => Stop::Other(delta.member("stop_reason").text()),
    })
}
