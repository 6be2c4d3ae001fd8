//! Fuzzes the SSE decoder.
//!
//! Input: a seed that splits the input into pieces, then a stream.

use toolgate_core::internals;

use crate::input::split_bytes;

/// However a stream is split, its frames are those that a plain reading of the SSE standard finds.
pub fn sse(input: &[u8]) {
    let [seed, stream @ ..] = input else { return };
    let whole = frames(vec![stream]);
    assert_eq!(
        whole,
        frames(split_bytes(stream, *seed)),
        "the split into pieces changed the frames"
    );
    // Only a stream that ends between frames is compared, since toolgate may use a last open one.
    let closed = [b":\n", stream, b"\n\n\n"].concat();
    assert_eq!(frames(vec![&closed]), by_the_standard(&closed));
}

fn frames(reads: Vec<&[u8]>) -> Vec<String> {
    let mut frames = Vec::new();
    internals::frames(reads, |data| {
        frames.push(String::from_utf8_lossy(data).into_owned())
    });
    frames
}

fn by_the_standard(stream: &[u8]) -> Vec<String> {
    let text = String::from_utf8_lossy(stream).replace("\r\n", "\n");
    let mut frames = Vec::new();
    let mut data = Vec::new();
    for line in text.split(['\n', '\r']) {
        let (field, value) = line.split_once(':').unwrap_or((line, ""));
        // The one addition: llama.cpp has sent its errors under a field of their own.
        if field == "data" || field == "error" {
            data.push(value.strip_prefix(' ').unwrap_or(value));
        } else if line.is_empty() && !data.is_empty() {
            frames.push(std::mem::take(&mut data).join("\n"));
        }
    }
    frames
}
