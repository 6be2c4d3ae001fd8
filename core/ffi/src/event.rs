//! Converts the parser's events to the structs that C reads.

use std::ffi::c_char;

use serde_json::Value;
use toolgate_parser::{Event as Core, Input as CoreInput, Span as CoreSpan};

/// What an event reports. A value never changes; skip an event whose kind you do not know.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// `text` is a piece of the answer's prose.
    Text = 1,
    /// `text` is a piece of reasoning.
    Reasoning = 2,
    /// A whole call that passed the gate: `name` and `arguments`.
    Call = 3,
    /// A call that must not run: `name`, the verdict in `reason`, the fault in `text`, and `raw`.
    Rejected = 4,
    /// The round ends early, for `reason`: stop generating, or close the connection. END follows.
    Cut = 5,
    /// The last event. `reason` is why the model stopped. If the round is worth asking again, `text`
    /// is what to tell the model.
    End = 6,
    /// The last event of a round that broke: the error's kind in `reason` and its message in `text`.
    Failed = 7,
    /// Anything else, such as an Anthropic stream's signatures and block boundaries. Read `json`.
    Other = 8,
    /// With the option `provisional`: a call to `name` has begun. Show it, but never run it.
    CallStarted = 9,
    /// With the option `provisional`: `arguments` is the next piece of that call's arguments.
    CallArguments = 10,
}

/// The text that a span lies in.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Input {
    /// The event has no span.
    None = 0,
    /// All the answer's text so far.
    Text = 1,
    /// All the reasoning so far that came apart from the answer.
    Reasoning = 2,
}

/// The bytes from `start` up to `end` of an input. A U+FFFD that replaced bad bytes counts as three.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    /// The text that the offsets count in.
    pub input: Input,
    /// The offset of the first byte.
    pub start: usize,
    /// The offset after the last byte.
    pub end: usize,
}

impl From<Option<CoreSpan>> for Span {
    fn from(span: Option<CoreSpan>) -> Self {
        let input = match span.map(|span| span.input) {
            Some(CoreInput::Reasoning) => Input::Reasoning,
            Some(_) => Input::Text,
            None => Input::None,
        };
        Self {
            input,
            start: span.map_or(0, |span| span.start),
            end: span.map_or(0, |span| span.end),
        }
    }
}

/// UTF-8 text. `data` is never null, and a NUL follows it; the text may hold NULs of its own.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Text {
    /// The first byte.
    pub data: *const c_char,
    /// The number of bytes, without the final NUL.
    pub length: usize,
}

/// One thing that happened in a round. A field that the kind does not use is empty.
///
/// Only the library makes one, so a later version may add fields at the end.
#[repr(C)]
#[derive(Debug)]
#[non_exhaustive]
pub struct Event {
    /// What the event reports.
    pub kind: Kind,
    /// Prose, reasoning or a message.
    pub text: Text,
    /// The tool's name. In a rejection it is the model's own text.
    pub name: Text,
    /// The call's arguments, a JSON object.
    pub arguments: Text,
    /// A stable name, such as "unknown_tool", "duplicate" or "tool_use".
    pub reason: Text,
    /// The whole event as JSON, with usage, repairs and the like. Empty for prose and reasoning.
    pub json: Text,
    /// What the model wrote for a rejected call: its block, or a native call's arguments.
    pub raw: Text,
    /// The number of the provisional call that this event starts, continues or settles; otherwise -1.
    /// The pieces with a CALL's number join to its arguments. A number that no CALL has was dropped.
    pub provisional: i64,
    /// With the option `spans`: where the model wrote it.
    pub span: Span,
}

#[derive(Default)]
struct Fields<'a> {
    text: &'a str,
    name: &'a str,
    arguments: &'a str,
    reason: &'a str,
    raw: &'a str,
    provisional: Option<usize>,
}

impl Event {
    /// The strings are copied to `buffer`, which must then remain as it is while the event is read.
    pub(crate) fn new(event: &Core<'_>, span: Option<CoreSpan>, buffer: &mut Vec<u8>) -> Self {
        let stop;
        let none = Fields::default();
        let (kind, fields) = match event {
            Core::Text(text) => (Kind::Text, Fields { text, ..none }),
            Core::Reasoning(text) => (Kind::Reasoning, Fields { text, ..none }),
            Core::Call(call) => (
                Kind::Call,
                Fields {
                    name: &call.name,
                    arguments: &call.arguments,
                    provisional: call.provisional,
                    ..none
                },
            ),
            Core::CallStarted { number, name, .. } => (
                Kind::CallStarted,
                Fields {
                    name,
                    provisional: Some(*number),
                    ..none
                },
            ),
            Core::CallArguments { number, piece, .. } => (
                Kind::CallArguments,
                Fields {
                    arguments: piece,
                    provisional: Some(*number),
                    ..none
                },
            ),
            Core::Rejected(call) => (
                Kind::Rejected,
                Fields {
                    text: &call.detail,
                    name: &call.name,
                    reason: call.verdict.as_str(),
                    raw: &call.raw,
                    provisional: call.provisional,
                    ..none
                },
            ),
            Core::Cut(cut) => (
                Kind::Cut,
                Fields {
                    reason: cut.as_str(),
                    ..none
                },
            ),
            Core::End(end) => {
                stop = serde_json::to_value(&end.stop).unwrap_or_default();
                let text = end.fault.as_ref().map_or("", |fault| &fault.hint);
                (
                    Kind::End,
                    Fields {
                        text,
                        reason: variant_name(&stop),
                        ..none
                    },
                )
            }
            Core::Failed(error) => (
                Kind::Failed,
                Fields {
                    text: &error.message,
                    reason: error.kind.as_str(),
                    ..none
                },
            ),
            _ => (Kind::Other, none),
        };
        let json = match kind {
            Kind::Text | Kind::Reasoning => String::new(),
            _ => serde_json::to_string(event).unwrap_or_default(),
        };
        let [text, name, arguments, reason, json, raw] = copy(
            [
                fields.text,
                fields.name,
                fields.arguments,
                fields.reason,
                &json,
                fields.raw,
            ],
            buffer,
        );
        Self {
            kind,
            text,
            name,
            arguments,
            reason,
            json,
            raw,
            provisional: fields.provisional.map_or(-1, |number| number as i64),
            span: span.into(),
        }
    }
}

/// serde writes a variant as its name, or as an object whose one key is its name.
fn variant_name(variant: &Value) -> &str {
    let key = variant.as_object().and_then(|object| object.keys().next());
    variant
        .as_str()
        .or(key.map(String::as_str))
        .unwrap_or_default()
}

fn copy<const N: usize>(strings: [&str; N], buffer: &mut Vec<u8>) -> [Text; N] {
    buffer.clear();
    let spans = strings.map(|string| {
        let start = buffer.len();
        buffer.extend_from_slice(string.as_bytes());
        buffer.push(0);
        (start, string.len())
    });
    // The pointers are taken last, because the buffer may be reallocated while it grows.
    spans.map(|(start, length)| Text {
        data: buffer.as_ptr().wrapping_add(start).cast(),
        length,
    })
}
