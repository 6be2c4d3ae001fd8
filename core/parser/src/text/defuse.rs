//! Keeps a marker in a tool result from reading as a marker, in a way that can be undone.

use std::borrow::Cow;
use std::sync::LazyLock;

use crate::family::Families;
use crate::json::{self, string, walk};
use crate::types::event::{Call, Repair};

const WORD_JOINER: char = '\u{2060}';
/// toolgate's own markers. A result that could close itself could speak as the user.
const OWN_MARKERS: &[&str] = &[
    "[tool result",
    "[end tool result",
    "[/tool result",
    "<agent_",
    "</agent_",
];
/// So many bytes of a marker tell it from other text, and fewer than the least are too common to touch.
const LEAST_AND_MOST: (usize, usize) = (6, 14);

/// How each marker starts, as [`folded`] gives it. None starts with another, so a search finds it.
static MARKERS: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| {
    let families = Families::default();
    let starts = families
        .0
        .iter()
        .flat_map(|family| family.markers_of_calls_and_reasoning());
    let starts = starts
        .filter_map(|pattern| pattern.starts(2 * LEAST_AND_MOST.1, true))
        .flatten();
    let starts = starts.chain(OWN_MARKERS.iter().map(|marker| marker.as_bytes().to_vec()));
    let mut markers: Vec<Vec<u8>> = starts
        .filter_map(|start| Some(folded(*start.first()?, &start[1..])))
        .collect();
    markers.retain(|marker| marker.len() >= LEAST_AND_MOST.0);
    markers.sort_unstable();
    markers.dedup_by(|longer, shorter| longer.starts_with(shorter));
    markers
});

/// Puts U+2060 after the first character of each marker, beside any that are there already.
pub fn defuse(text: &str) -> Cow<'_, str> {
    edit_markers(text, |out, rest| {
        out.push(WORD_JOINER);
        rest
    })
}

/// Undoes [`defuse`].
fn restore(text: &str) -> Cow<'_, str> {
    if !text.contains(WORD_JOINER) {
        return text.into();
    }
    edit_markers(text, |_, rest| {
        rest.strip_prefix(WORD_JOINER).unwrap_or(rest)
    })
}

/// Undoes the defusing of markers that the model copied from a tool result.
pub(crate) fn restore_markers(call: &mut Call) {
    let json = std::mem::take(&mut call.arguments);
    let edits = walk::tokens(&json).filter_map(|token| {
        let defused = string::decode(token)?;
        let restored = restore(&defused);
        (restored != defused).then(|| (json::span_in(&json, token), string::encode(&restored)))
    });
    let edits: Vec<_> = edits.collect();
    call.repairs
        .extend((!edits.is_empty()).then_some(Repair::RestoredMarker));
    call.arguments = json::splice(json, edits);
}

/// `edit` gets the output up to a marker's first character and the text after it, and says where to go on.
fn edit_markers<'a>(text: &'a str, edit: impl Fn(&mut String, &'a str) -> &'a str) -> Cow<'a, str> {
    let (mut out, mut copied) = (String::new(), 0);
    for at in memchr::memchr2_iter(b'[', b'<', text.as_bytes()) {
        let rest = &text[at + 1..];
        if is_marker(
            text.as_bytes()[at],
            rest.trim_start_matches(WORD_JOINER).as_bytes(),
        ) {
            out.push_str(&text[copied..=at]);
            copied = text.len() - edit(&mut out, rest).len();
        }
    }
    if copied == 0 {
        text.into()
    } else {
        (out + &text[copied..]).into()
    }
}

fn is_marker(first: u8, rest: &[u8]) -> bool {
    let start = folded(first, rest);
    let candidate = MARKERS
        .partition_point(|marker| *marker <= start)
        .checked_sub(1);
    candidate.is_some_and(|at| start.starts_with(&MARKERS[at]))
}

/// A marker's start in lower case, without what joins its words, and only up to where the next may start.
fn folded(first: u8, rest: &[u8]) -> Vec<u8> {
    let rest = rest
        .iter()
        .take(2 * LEAST_AND_MOST.1)
        .take_while(|byte| !b"<[".contains(byte));
    let letters = rest
        .filter(|byte| !b" _-".contains(byte))
        .map(u8::to_ascii_lowercase);
    [first]
        .into_iter()
        .chain(letters)
        .take(LEAST_AND_MOST.1)
        .collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_markers_are_touched() {
        assert_eq!(
            defuse("a[0] <b> [Tool-Call] [END TOOL RESULT] </tool_call> <｜DSML｜invoke [tool")
                .replace(WORD_JOINER, "!"),
            "a[0] <b> [!Tool-Call] [!END TOOL RESULT] <!/tool_call> <!｜DSML｜invoke [tool"
        );
        assert_eq!(restore("[\u{2060}x] \u{2060}"), "[\u{2060}x] \u{2060}");
    }

    proptest! {
        #![proptest_config(crate::seeded(500))]

        #[test]
        fn restoring_undoes_defusing(text in r"(\[|<|\x{2060}|TOOL CALL\]|/tool_call>|x){0,12}") {
            let defused = defuse(&text);
            prop_assert!(!defused.contains("[TOOL CALL]") && !defused.contains("</tool_call>"));
            prop_assert_eq!(restore(&defused), text.as_str());
        }
    }
}
