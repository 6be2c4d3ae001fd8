//! Reads each dialect's frames and reports their content to a [`Round`].
//!
//! Nearly every frame carries one string, and is otherwise the same as the frame before it. A
//! dialect's reader parses the first such frame and says where its string goes. `template` then
//! reads the similar frames that follow without parsing them. Both paths end in
//! [`Stream::deliver`].
//!
//! It may use `sse`, `json`, `native`, `round` and `types`.

mod anthropic;
pub(crate) mod failure;
mod fields;
mod ollama;
mod openai;
mod qwen;
mod split_character;
mod template;

use split_character::SplitCharacter;
use template::{Payload, Template};

use crate::json::{self, string, walk};
use crate::native::{CallHead, Deltas, SnapshotHead, Snapshots};
use crate::round::Round;
use crate::sse::{self, EventField, Frame};
use crate::text::Flow;
use crate::types::dialect::Dialect;
use crate::types::error::{Error, ErrorKind};
use crate::types::event::{Stop, Usage};

const DONE: &[u8] = b"[DONE]";
/// A JSON object outside any frame is an error if it has one of these members, and otherwise a
/// keep-alive.
const ERROR_KEYS: &[&str] = &["error", "code", "message", "detail", "success"];

/// Where a frame's string goes.
#[derive(Clone, Debug)]
enum Slot {
    Text,
    Reasoning,
    VerbatimText,
    VerbatimReasoning,
    Fragment(CallHead),
    Snapshot(SnapshotHead),
}

impl Slot {
    /// A number that identifies the text which this slot appends to. `None` for a snapshot, which
    /// replaces its text each time.
    fn text_number(&self) -> Option<u64> {
        match self {
            Self::Text | Self::VerbatimText => Some(0),
            Self::Reasoning | Self::VerbatimReasoning => Some(1),
            Self::Fragment(head) => Some(head.index.unwrap_or(0).saturating_add(2)),
            Self::Snapshot(_) => None,
        }
    }
}

/// A frame's JSON string and its slot, if that string is all that the frame carries. Only such a
/// frame can become a template.
type SoleString<'a> = Option<(Slot, &'a str)>;

#[derive(Clone, Debug)]
enum DialectReader {
    OpenAi(openai::OpenAiReader),
    Qwen(qwen::QwenReader),
    Anthropic(anthropic::AnthropicReader),
    Ollama(ollama::OllamaReader),
}

/// The state of a stream that does not depend on its dialect.
#[derive(Clone, Debug, Default)]
struct Stream {
    deltas: Deltas,
    snapshots: Snapshots,
    stop: Option<Stop>,
    /// The finish reason does not show that the model finished.
    is_stop_unproven: bool,
    usage: Option<Usage>,
    /// The model has written a refusal, whatever the finish reason will say.
    refuses: bool,
    /// The dialect's end marker, such as `[DONE]`, has been read.
    is_done: bool,
    scratch: String,
    half_surrogate: Option<u16>,
    split_character: SplitCharacter,
}

#[derive(Clone, Debug)]
pub(crate) struct FrameReader {
    reader: DialectReader,
    stream: Stream,
    template: Option<Template>,
    /// The slot of the frame that the template holds.
    slot: Option<Slot>,
    has_begun: bool,
    /// How many calls the host has given through `Parser::feed_call`.
    whole_calls: u64,
}

impl FrameReader {
    pub(crate) fn new(dialect: Dialect) -> Self {
        let reader = match dialect {
            Dialect::OpenAi => DialectReader::OpenAi(openai::OpenAiReader::default()),
            Dialect::Qwen => DialectReader::Qwen(qwen::QwenReader::default()),
            Dialect::Anthropic => DialectReader::Anthropic(anthropic::AnthropicReader::default()),
            Dialect::Ollama => DialectReader::Ollama(ollama::OllamaReader::default()),
        };
        Self {
            reader,
            stream: Stream::default(),
            template: Some(Template::default()),
            slot: None,
            has_begun: false,
            whole_calls: 0,
        }
    }

    /// The fast path. If `input` starts with a whole frame that matches the template, consumes and
    /// delivers it, and returns true.
    #[inline]
    pub(crate) fn alike_frame(
        &mut self,
        sse: &mut sse::Decoder,
        input: &mut &[u8],
        round: &mut Round,
    ) -> bool {
        let (Some(slot), Some(template)) = (&self.slot, &mut self.template) else {
            return false;
        };
        let Some((payload, data)) = sse.next_measured(input, |data| template.read_start(data))
        else {
            return false;
        };
        template.keep_counts(data);
        self.stream.deliver(slot, payload, round);
        true
    }

    pub(crate) fn frame(&mut self, frame: Frame<'_>, round: &mut Round) {
        if !frame.unframed.is_empty() && fails_on(frame.unframed, round) {
            return;
        }
        if let (Some(slot), Some(template)) = (&self.slot, &mut self.template)
            && frame.kind != EventField::Error
            && let Some(payload) = template.read(frame.data)
        {
            return self.stream.deliver(slot, payload, round);
        }
        self.parse(frame, round);
    }

    /// Reads a last frame that lacks its closing blank line. Returns false if it is truncated.
    pub(crate) fn last_frame(&mut self, frame: Frame<'_>, round: &mut Round) -> bool {
        let is_whole = frame.data.trim_ascii() == DONE
            || serde_json::from_slice::<serde::de::IgnoredAny>(frame.data).is_ok();
        if !fails_on(frame.unframed, round) && is_whole && round.is_live() {
            self.parse(frame, round);
        }
        is_whole
    }

    /// Handles text at the body's end that is not SSE: an error, a web page, or a reply that was
    /// not streamed.
    pub(crate) fn unframed(&mut self, body: &[u8], round: &mut Round) {
        let is_document =
            body.starts_with(b"{") || body.starts_with(b"<") || !self.has_begun && !body.is_empty();
        if !is_document || !round.is_live() {
            return;
        }
        let body = String::from_utf8_lossy(body);
        let is_whole_reply = match self.reader {
            DialectReader::OpenAi(_) => walk::get(&body, "choices").is_some(),
            DialectReader::Qwen(_) | DialectReader::Anthropic(_) | DialectReader::Ollama(_) => {
                false
            }
        };
        if !is_whole_reply {
            return round.fail(failure::from_frame(&body));
        }
        let frame = Frame {
            kind: EventField::Message,
            data: body.as_bytes(),
            unframed: &[],
        };
        self.parse(frame, round);
    }

    /// Takes a call whose name and arguments the host has given directly.
    pub(crate) fn whole_call(&mut self, name: &str, arguments: &str, round: &mut Round) {
        let head = CallHead {
            index: Some(self.whole_calls),
            name: name.to_owned(),
            ..CallHead::default()
        };
        self.whole_calls += 1;
        self.stream.deltas.push(&head, arguments, round);
    }

    pub(crate) fn end_of_body(&mut self, broken_by: Option<&str>, round: &mut Round) {
        // Qwen's stream may simply end, with no finish reason.
        if matches!(self.reader, DialectReader::Qwen(_)) && broken_by.is_none() {
            self.stream.stop.get_or_insert(Stop::EndTurn);
        }
        match self.stream.stop.take() {
            Some(stop) => self.end(stop, round),
            None => {
                let cause = broken_by.unwrap_or("it ended with no finish reason");
                round.fail(Error::new(
                    ErrorKind::Disconnected,
                    format!("the upstream's stream broke off: {cause}"),
                ));
            }
        }
    }

    pub(crate) fn end(&mut self, stop: Stop, round: &mut Round) {
        self.catch_up(round);
        // The frame that cuts the round may be the one with the refusal.
        let is_refusal = self.stream.refuses || self.stream.stop == Some(Stop::Refusal);
        let stop = if is_refusal { Stop::Refusal } else { stop };
        let flow = if self.stream.is_stop_unproven {
            Flow::Truncated
        } else {
            Flow::after(&stop)
        };
        let stream = &mut self.stream;
        match &mut self.reader {
            DialectReader::OpenAi(reader) => reader.close_free_text(flow, stream, round),
            DialectReader::Anthropic(reader) => reader.close_block(flow, &mut stream.deltas, round),
            DialectReader::Qwen(_) | DialectReader::Ollama(_) => {}
        }
        stream.deltas.finish(flow, round);
        stream.snapshots.close(flow, round);
        round.end(stop, flow, stream.usage);
    }

    pub(crate) fn has_begun(&self) -> bool {
        self.has_begun
    }

    pub(crate) fn has_stop_reason(&self) -> bool {
        self.stream.stop.is_some()
    }

    pub(crate) fn held_bytes(&self) -> usize {
        let template = self.template.as_ref().map_or(0, Template::held_bytes);
        let reader = match &self.reader {
            DialectReader::OpenAi(reader) => reader.held_bytes(),
            DialectReader::Qwen(_) | DialectReader::Anthropic(_) | DialectReader::Ollama(_) => 0,
        };
        self.stream.deltas.held_bytes() + self.stream.snapshots.held_bytes() + template + reader
    }

    #[cfg(feature = "internals")]
    pub(crate) fn disable_template(&mut self) {
        self.template = None;
    }

    fn parse(&mut self, frame: Frame<'_>, round: &mut Round) {
        self.catch_up(round);
        self.has_begun = true;
        let json = self.stream.split_character.decode(frame.data);
        let sole = self.read(frame.kind, &json, round).unwrap_or_else(|error| {
            round.fail(error);
            None
        });
        // The next frame is parsed too, if it may bring the rest of a character.
        let is_split = self.stream.split_character.end_frame();
        self.slot = None;
        if let (Some((slot, payload)), Some(template)) = (sole, &mut self.template)
            && !is_split
            && let Some(inside) = string::inside(payload)
            && template.learn(&json, json::span_in(&json, inside))
        {
            self.slot = Some(slot);
        }
        if self.stream.is_done {
            let stop = self.stream.stop.take().unwrap_or(Stop::EndTurn);
            self.end(stop, round);
        }
    }

    fn read<'a>(
        &mut self,
        kind: EventField,
        json: &'a str,
        round: &mut Round,
    ) -> Result<SoleString<'a>, Error> {
        let stream = &mut self.stream;
        match (kind, json::trim(json)) {
            (EventField::Error, _) => Err(failure::from_frame(json)),
            (_, done) if done.as_bytes() == DONE => {
                stream.is_done = true;
                Ok(None)
            }
            (_, "") => Ok(None),
            (EventField::Other, data) if !data.starts_with('{') => Ok(None),
            _ => match &mut self.reader {
                DialectReader::OpenAi(reader) => reader.read(json, stream, round),
                DialectReader::Qwen(reader) => reader.read(json, stream, round),
                DialectReader::Anthropic(reader) => reader.read(json, stream, round),
                DialectReader::Ollama(reader) => reader.read(json, stream, round),
            },
        }
    }

    /// Reads the usage from the last frame that the template matched. Running totals matter only in
    /// their last frame, so the fast path stores that frame and does not parse it.
    fn catch_up(&mut self, round: &mut Round) {
        let Some(frame) = self.template.as_mut().and_then(Template::take_counts) else {
            return;
        };
        let usage = walk::get(&frame, "usage");
        match self.reader {
            DialectReader::OpenAi(_) => {
                fields::add_usage(usage, &mut self.stream.usage);
                if round.gate().options().request.passes_chunks {
                    // The text in its choices has been delivered already, so they are removed.
                    let choices = walk::get(&frame, "choices").map(|it| json::span_in(&frame, it));
                    let edits = Vec::from_iter(choices.map(|span| (span, "[]".to_owned())));
                    round.pass_chunk(&json::splice(frame, edits));
                }
            }
            DialectReader::Qwen(_) => fields::add_usage(usage, &mut self.stream.usage),
            DialectReader::Anthropic(_) | DialectReader::Ollama(_) => {}
        }
    }
}

/// Fails the round if `unframed`, which stood between two frames, is an error.
#[cold]
fn fails_on(unframed: &[u8], round: &mut Round) -> bool {
    let text = String::from_utf8_lossy(unframed);
    let is_error = walk::members(&text)
        .any(|member| ERROR_KEYS.contains(&&*member.key) && member.value != "null");
    if is_error && round.is_live() {
        round.fail(failure::from_frame(&text));
    }
    is_error
}

impl Stream {
    #[inline(always)]
    fn deliver(
        &mut self,
        slot: &Slot,
        Payload { inside, is_plain }: Payload<'_>,
        round: &mut Round,
    ) {
        let mut text = inside;
        if !is_plain || self.half_surrogate.is_some() {
            self.scratch.clear();
            let half = string::unescape(inside, self.half_surrogate, &mut self.scratch);
            // A snapshot starts over each time, so nothing completes a character at its end.
            self.half_surrogate = match slot {
                Slot::Snapshot(_) => None,
                _ => half,
            };
            text = &self.scratch;
        }
        match slot {
            Slot::Fragment(head) => self.deltas.push(head, text, round),
            Slot::Snapshot(head) => self.snapshots.push(head, text, round),
            _ if text.is_empty() => {}
            Slot::Text => {
                self.deltas.before_text(text, round);
                self.snapshots.before_text(true, round);
                round.text(text);
            }
            Slot::Reasoning => {
                self.snapshots.before_text(false, round);
                round.reasoning(text);
            }
            Slot::VerbatimText => round.verbatim(text, false),
            Slot::VerbatimReasoning => round.verbatim(text, true),
        }
    }

    /// Delivers a frame's values in order. Arguments may be an object instead of a string.
    fn deliver_all<'a>(
        &mut self,
        values: impl IntoIterator<Item = (Slot, &'a str)>,
        round: &mut Round,
    ) -> SoleString<'a> {
        let mut last = None;
        let mut count = 0;
        for (slot, value) in values {
            if self
                .split_character
                .is_lost_before(slot.text_number(), fields::Raw(value).get().is_none())
            {
                self.deliver(
                    &slot,
                    Payload {
                        inside: "\u{fffd}",
                        is_plain: true,
                    },
                    round,
                );
            }
            match (string::inside(value), &slot) {
                (Some(inside), _) => self.deliver(
                    &slot,
                    Payload {
                        inside,
                        is_plain: false,
                    },
                    round,
                ),
                (None, Slot::Fragment(head)) => self.deltas.push(head, value, round),
                (None, Slot::Snapshot(head)) => self.snapshots.push(head, value, round),
                (None, _) => {}
            }
            last = Some((slot, value));
            count += 1;
        }
        if count == 1 { last } else { None }
    }
}
