//! Converts the parser's events to the structs that C reads.

use std::ffi::c_char;

use serde_json::Value;
use toolgate_parser::Event as Core;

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
    /// A call that must not run: `name`, the verdict in `reason` and the fault in `text`.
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
}

#[derive(Default)]
struct Fields<'a> {
    text: &'a str,
    name: &'a str,
    arguments: &'a str,
    reason: &'a str,
}

impl Event {
    /// The strings are copied to `buffer`, which must then remain as it is while the event is read.
    pub(crate) fn new(event: &Core<'_>, buffer: &mut Vec<u8>) -> Self {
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
                    ..none
                },
            ),
            Core::Rejected(call) => (
                Kind::Rejected,
                Fields {
                    text: &call.detail,
                    name: &call.name,
                    reason: call.verdict.as_str(),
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
        let [text, name, arguments, reason, json] = copy(
            [
                fields.text,
                fields.name,
                fields.arguments,
                fields.reason,
                &json,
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
