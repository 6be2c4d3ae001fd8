//! The escapes of JSON strings, and the two ways that clients get them wrong.
//!
//! JavaScript leaves a lone surrogate when it shortens a string in the middle of an emoji, and a
//! history that has one is replayed with it for good.

use memchr::{memchr, memmem};

use toolgate_parser::json::string::{code_unit, escape_len};

const UNICODE_LEN: usize = r"\u0000".len();

/// Whether `json` may hold an escaped surrogate. Valid JSON without one needs no repair.
pub(crate) fn has_surrogate(json: &str) -> bool {
    [br"\ud", br"\uD"]
        .iter()
        .any(|start| memmem::find(json.as_bytes(), *start).is_some())
}

/// Makes each lone surrogate U+FFFD and each invalid escape a literal backslash. `None` if there is neither.
pub(crate) fn mend(json: &str) -> Option<String> {
    let mut mended = String::new();
    let mut copied = 0;
    let mut at = 0;
    while let Some(found) = memchr(b'\\', json.as_bytes().get(at..)?) {
        at += found;
        let rest = json.as_bytes().get(at..)?;
        let is_paired = || {
            matches!(
                rest.get(UNICODE_LEN..).and_then(code_unit),
                Some(0xdc00..=0xdfff)
            )
        };
        let (replacement, len) = match code_unit(rest) {
            Some(0xd800..=0xdbff) if is_paired() => (None, 2 * UNICODE_LEN),
            Some(0xd800..=0xdfff) => (Some("\u{fffd}"), UNICODE_LEN),
            _ => escape_len(rest).map_or((Some(r"\\"), 1), |len| (None, len)),
        };
        if let Some(replacement) = replacement {
            mended.extend([json.get(copied..at)?, replacement]);
            copied = at + len;
        }
        at += len;
    }
    if copied == 0 {
        return None;
    }
    Some(mended + json.get(copied..).unwrap_or_default())
}
