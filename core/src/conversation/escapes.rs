//! The escapes of JSON strings, and the two ways that clients get them wrong.
//!
//! JavaScript leaves a lone surrogate when it shortens a string in the middle of an emoji, and a
//! history that has one is replayed with it for good.

use memchr::{memchr, memchr2};

use crate::json::string::{code_unit, escape_len};

enum Escape {
    /// With its length in bytes.
    Valid(usize),
    LoneSurrogate,
    Invalid,
}

const UNICODE_LEN: usize = r"\u0000".len();

/// Where a string ends.
pub(crate) struct StringEnd {
    /// The position after its closing quote.
    pub(crate) after: usize,
    pub(crate) needs_mending: bool,
}

/// Finds the end of the string whose opening quote is at `start`.
pub(crate) fn string_end(json: &[u8], start: usize) -> Option<StringEnd> {
    let mut at = start + 1;
    let mut needs_mending = false;
    loop {
        at += memchr2(b'"', b'\\', json.get(at..)?)?;
        let rest = json.get(at..)?;
        if rest.starts_with(b"\"") {
            return Some(StringEnd { after: at + 1, needs_mending });
        }
        at += match read(rest) {
            Escape::Valid(len) => len,
            Escape::LoneSurrogate | Escape::Invalid => {
                needs_mending = true;
                1
            }
        };
    }
}

/// Makes each lone surrogate U+FFFD and each invalid escape a literal backslash. `None` if there is neither.
pub(crate) fn mend(json: &str) -> Option<String> {
    let mut mended = String::new();
    let (mut copied, mut at) = (0, 0);
    while let Some(found) = memchr(b'\\', json.as_bytes().get(at..)?) {
        at += found;
        let (replacement, len) = match read(json.as_bytes().get(at..)?) {
            Escape::Valid(len) => {
                at += len;
                continue;
            }
            Escape::LoneSurrogate => ("\u{fffd}", UNICODE_LEN),
            Escape::Invalid => (r"\\", 1),
        };
        mended.push_str(json.get(copied..at)?);
        mended.push_str(replacement);
        at += len;
        copied = at;
    }
    (copied > 0).then(|| mended + json.get(copied..).unwrap_or_default())
}

/// Reads the escape that `rest` starts with.
fn read(rest: &[u8]) -> Escape {
    match code_unit(rest) {
        None => escape_len(rest).map_or(Escape::Invalid, Escape::Valid),
        Some(0xd800..=0xdbff)
            if matches!(rest.get(UNICODE_LEN..).and_then(code_unit), Some(0xdc00..=0xdfff)) =>
        {
            Escape::Valid(2 * UNICODE_LEN)
        }
        Some(0xd800..=0xdfff) => Escape::LoneSurrogate,
        Some(_) => Escape::Valid(UNICODE_LEN),
    }
}
