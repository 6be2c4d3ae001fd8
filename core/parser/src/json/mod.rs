//! JSON as models write it: checked as it arrives, read in place, and repaired when that is safe.
//!
//! It may use only `types`.

mod canonical;
pub(crate) mod repair;
mod scanner;
pub mod string;
pub mod walk;

use std::ops::Range;

pub(crate) use canonical::canonical;
pub use repair::repair_object;
pub(crate) use scanner::{ScanStatus, Scanner, is_number, is_valid, number_len};

/// Walking a value recurses once per level, so no setting may allow deeper nesting than this.
pub const DEEPEST_JSON: usize = 512;

/// Appends `text` as a JSON string, quotes included.
pub fn write_string(out: &mut Vec<u8>, text: &str) {
    // Writing a string to a vector cannot fail.
    let _ = serde_json::to_writer(out, text);
}

/// Whether `byte` is whitespace between JSON tokens.
#[inline]
pub(crate) fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\n' | b'\r' | b'\t')
}

/// The first position from `at` on that is not whitespace.
#[inline]
pub(crate) fn skip_space(text: &str, at: usize) -> usize {
    let rest = text.as_bytes().get(at..).unwrap_or_default();
    at + rest.iter().take_while(|&&byte| is_space(byte)).count()
}

/// `text` without JSON whitespace at either end.
pub(crate) fn trim(text: &str) -> &str {
    text.trim_matches([' ', '\n', '\r', '\t'])
}

/// `text` without JSON whitespace at its end.
pub(crate) fn trim_end(text: &str) -> &str {
    text.trim_end_matches([' ', '\n', '\r', '\t'])
}

/// Where `part`, a slice of `whole`, lies in it.
pub fn span_in(whole: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr().addr().saturating_sub(whole.as_ptr().addr());
    start..start + part.len()
}

/// `json` with each span replaced. The spans are in order and do not overlap.
pub fn splice(json: String, edits: Vec<(Range<usize>, String)>) -> String {
    if edits.is_empty() {
        return json;
    }
    let mut out = String::with_capacity(json.len());
    let mut copied = 0;
    for (span, replacement) in edits {
        out.push_str(&json[copied..span.start]);
        out.push_str(&replacement);
        copied = span.end;
    }
    out + &json[copied..]
}
