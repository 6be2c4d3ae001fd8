//! Exposes inner parts of the parser to this project's tests, fuzz targets and benchmarks.

use crate::json::repair::{self, MissingBraces};
use crate::json::walk;
use crate::{
    Call, Channel, End, Event, Fault, Parser, ParserOptions, Part, RetryReason, Stop, Usage, sse,
};

/// Calls `on_data` with the data of each SSE frame in `chunks`.
pub fn frames<'a>(chunks: impl IntoIterator<Item = &'a [u8]>, mut on_data: impl FnMut(&[u8])) {
    let mut decoder = sse::Decoder::new(ParserOptions::default().max_held_bytes);
    for mut chunk in chunks {
        while let Ok(Some(frame)) = decoder.next(&mut chunk) {
            on_data(frame.data);
        }
    }
}

/// `text` as valid JSON, unless its repair is refused.
pub fn repair(text: &str) -> Option<String> {
    repair::read(
        text,
        MissingBraces::Refuse,
        ParserOptions::default().max_depth,
    )
    .ok()
    .map(|repaired| repaired.json)
}

/// Makes `parser` parse every frame whole.
pub fn without_fast_path(parser: &mut Parser) {
    parser.frames.disable_template();
}

/// A native call, as a parser would release it.
pub fn call(name: &str, arguments: &str, block: Option<&str>) -> Call {
    let id = block
        .and_then(|block| walk::text(block, "id"))
        .map(String::from);
    Call {
        name: name.into(),
        arguments: arguments.into(),
        channel: Channel::Native,
        repairs: Vec::new(),
        id,
        block: block.map(Into::into),
        written: None,
        provisional: None,
        span: None,
    }
}

/// A part of an Anthropic stream.
pub fn opaque(part: Part, json: &str) -> Event<'static> {
    Event::Opaque {
        part,
        json: json.to_owned().into(),
    }
}

/// A round's end, with a fault for `reason`.
pub fn end(stop: Stop, reason: Option<RetryReason>) -> End {
    let fault = reason.map(|reason| Fault {
        reason,
        detail: "the detail".into(),
        hint: "the hint".into(),
    });
    End {
        stop,
        usage: Usage::default(),
        fault,
        summary: Box::default(),
    }
}
