//! Inner parts, for this project's fuzz targets and benchmarks. They may change in any release.

use crate::json::repair::{self, Proof};
use crate::{Parser, ParserOptions, sse};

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
    repair::read(text, Proof::None, ParserOptions::default().max_depth).ok().map(|repaired| repaired.json)
}

/// Makes `parser` parse every frame whole.
pub fn without_fast_path(parser: &mut Parser) {
    parser.disable_template();
}
