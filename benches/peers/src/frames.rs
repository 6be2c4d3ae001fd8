//! What every peer pipeline starts with: sse-core for the frames, and serde_json into borrowed structs.
//!
//! Only the fields that a host needs are read, and a string is copied only if it has an escape.

use std::borrow::Cow;

use serde::Deserialize;
use sse_core::{SseDecoder, SseEvent};

#[derive(Deserialize)]
struct Chunk<'a> {
    #[serde(borrow, default)]
    choices: Option<[Choice<'a>; 1]>,
}

#[derive(Deserialize)]
struct Choice<'a> {
    #[serde(borrow)]
    delta: Delta<'a>,
}

#[derive(Deserialize)]
pub struct Delta<'a> {
    #[serde(borrow, default)]
    pub content: Cow<'a, str>,
    #[serde(borrow)]
    pub tool_calls: Option<[CallDelta<'a>; 1]>,
}

#[derive(Deserialize)]
pub struct CallDelta<'a> {
    #[serde(borrow)]
    pub function: Function<'a>,
}

#[derive(Deserialize)]
pub struct Function<'a> {
    pub name: Option<&'a str>,
    #[serde(borrow)]
    pub arguments: Cow<'a, str>,
}

/// Calls `on_delta` for each delta that this read completes.
pub fn decode(decoder: &mut SseDecoder, mut read: &[u8], mut on_delta: impl FnMut(Delta<'_>)) {
    while let Some(event) = decoder.next(&mut read) {
        let SseEvent::Message(message) = event.expect("frames are small") else {
            continue;
        };
        if message.data == "[DONE]" {
            continue;
        }
        let chunk: Chunk<'_> = serde_json::from_str(&message.data).expect("frames are JSON");
        if let Some([choice]) = chunk.choices {
            on_delta(choice.delta);
        }
    }
}
