//! Keeps a marker in a tool result from reading as a marker, in a way that can be undone.

use std::borrow::Cow;

use super::formats;
use crate::json::{self, string, walk};
use crate::types::event::{Call, Repair};

const WORD_JOINER: char = '\u{2060}';
/// The markers around a result. A result that could close itself could speak as the user.
const RESULT_MARKERS: &[&str] = &["[tool result", "[end tool result", "[/tool result"];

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
    edit_markers(text, |_, rest| rest.strip_prefix(WORD_JOINER).unwrap_or(rest))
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
    call.repairs.extend((!edits.is_empty()).then_some(Repair::RestoredMarker));
    call.arguments = json::splice(json, edits);
}

/// `edit` gets the output up to a marker's first character and the text after it, and says where to go on.
fn edit_markers<'a>(text: &'a str, edit: impl Fn(&mut String, &'a str) -> &'a str) -> Cow<'a, str> {
    let (mut out, mut copied) = (String::new(), 0);
    for at in memchr::memchr2_iter(b'[', b'<', text.as_bytes()) {
        let rest = &text[at + 1..];
        if is_marker(text.as_bytes()[at], rest.trim_start_matches(WORD_JOINER).as_bytes()) {
            out.push_str(&text[copied..=at]);
            copied = text.len() - edit(&mut out, rest).len();
        }
    }
    if copied == 0 { text.into() } else { (out + &text[copied..]).into() }
}

fn is_marker(first: u8, rest: &[u8]) -> bool {
    let fold = |byte: &u8| if matches!(byte, b'_' | b'-') { b' ' } else { byte.to_ascii_lowercase() };
    formats::markers().chain(RESULT_MARKERS).any(|marker| match marker.as_bytes() {
        [mark, name @ ..] => {
            *mark == first && rest.iter().take(name.len()).map(fold).eq(name.iter().map(fold))
        }
        [] => false,
    })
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
