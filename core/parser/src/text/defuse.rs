//! Keeps a marker in a tool result from being read as a marker, by putting U+2060 (an invisible word
//! joiner) after its first character. `restore` takes those joiners out of what the model writes.
//!
//! It uses only the table of families.

use std::borrow::Cow;
use std::sync::LazyLock;

use crate::family::Families;

pub(super) const WORD_JOINER: char = '\u{2060}';
/// So many bytes after a marker's first character are enough to recognise it.
pub(super) const MARKER_WINDOW: usize = 2 * MOST_BYTES;
/// toolgate's own markers. A result that could close itself could speak as the user.
const OWN_MARKERS: &[&str] = &[
    "[tool result",
    "[end tool result",
    "[/tool result",
    "<tool_response",
    "</tool_response",
    "<agent_",
    "</agent_",
];
/// Markers are compared by their first bytes. Shorter ones are too common in ordinary text to touch.
const LEAST_BYTES: usize = 6;
const MOST_BYTES: usize = 14;

/// How each marker starts, as [`folded`] gives it. None starts with another, so a search finds it.
static MARKERS: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| {
    let families = Families::default();
    let starts = families
        .0
        .iter()
        .flat_map(|family| family.markers_of_calls_and_reasoning());
    let starts = starts
        .filter_map(|pattern| pattern.starts(MARKER_WINDOW, true))
        .flatten();
    let starts = starts.chain(OWN_MARKERS.iter().map(|marker| marker.as_bytes().to_vec()));
    let mut markers: Vec<Vec<u8>> = starts
        .filter_map(|start| Some(folded(*start.first()?, &start[1..])))
        .collect();
    markers.retain(|marker| marker.len() >= LEAST_BYTES);
    markers.sort_unstable();
    markers.dedup_by(|longer, shorter| longer.starts_with(shorter));
    markers
});

/// Puts U+2060 after the first character of each marker, beside any that are there already.
pub fn defuse(text: &str) -> Cow<'_, str> {
    replace_marker_starts(text, "<\u{2060}", "[\u{2060}")
}

/// Writes the first character of each marker as a JSON escape. This is for text that quotes a call's
/// arguments back to the model: if the model copies them, they still mean the same.
pub fn escape_markers(text: &str) -> Cow<'_, str> {
    replace_marker_starts(text, r"\u003c", r"\u005b")
}

fn replace_marker_starts<'a>(text: &'a str, for_angle: &str, for_square: &str) -> Cow<'a, str> {
    let mut out = String::new();
    let mut copied = 0;
    for at in memchr::memchr2_iter(b'[', b'<', text.as_bytes()) {
        let first = text.as_bytes()[at];
        if is_marker(first, text[at + 1..].trim_start_matches(WORD_JOINER)) {
            out.push_str(&text[copied..at]);
            out.push_str(if first == b'<' { for_angle } else { for_square });
            copied = at + 1;
        }
    }
    if copied == 0 {
        text.into()
    } else {
        (out + &text[copied..]).into()
    }
}

/// Whether the bracket `first`, followed by `rest`, starts a marker.
pub(super) fn is_marker(first: u8, rest: &str) -> bool {
    let start = folded(first, rest.as_bytes());
    let candidate = MARKERS
        .partition_point(|marker| *marker <= start)
        .checked_sub(1);
    candidate.is_some_and(|at| start.starts_with(&MARKERS[at]))
}

/// A marker's start in lower case, without spaces, underscores and hyphens, up to the next bracket.
fn folded(first: u8, rest: &[u8]) -> Vec<u8> {
    let letters = rest
        .iter()
        .take(MARKER_WINDOW)
        .take_while(|byte| !b"<[".contains(byte))
        .filter(|byte| !b" _-".contains(byte))
        .map(u8::to_ascii_lowercase);
    [first]
        .into_iter()
        .chain(letters)
        .take(MOST_BYTES)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_markers_are_touched() {
        assert_eq!(
            defuse("a[0] <b> [Tool-Call] [END TOOL RESULT] </tool_call> <｜DSML｜invoke [tool")
                .replace(WORD_JOINER, "!"),
            "a[0] <b> [!Tool-Call] [!END TOOL RESULT] <!/tool_call> <!｜DSML｜invoke [tool"
        );
    }

    #[test]
    fn escaped_markers_are_the_same_json() {
        let json = r#"{"a": ["<tool_call> [TOOL CALL] <b>"]}"#;
        let escaped = escape_markers(json);
        assert_eq!(
            escaped,
            r#"{"a": ["\u003ctool_call> \u005bTOOL CALL] <b>"]}"#
        );
    }
}
