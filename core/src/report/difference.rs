//! Finds the places where a repair has changed a call's arguments, and keeps a little text around
//! each. It compares the whole texts, so it finds a change at the end of a call of any size.
//!
//! Repairs make small changes, so both texts are walked together and only a short way is searched
//! for the place where they agree again. That takes linear time, which a general diff does not.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use toolgate_parser::json::walk;

/// The most bytes that one change may remove and add together.
const MAX_CHANGE_BYTES: usize = 128;
/// After a change, the texts agree again once this many bytes are equal. Fewer do after a small change.
const AGREEMENT_BYTES: usize = 8;
/// How many places may be tried, for each byte of the arguments and in any case.
const TRIES_PER_BYTE: usize = 8;
const LEAST_TRIES: usize = 1 << 16;
/// The arguments start within this many bytes of the call's start.
const MAX_WRAPPER_BYTES: usize = 512;
/// How many bytes of the arguments decide which brace of the written call opens them.
const SAMPLE_BYTES: usize = 256;
const MAX_OPENING_BRACES: usize = 8;
const CONTEXT_BYTES: usize = 40;
const MAX_MARKED: usize = 32;
/// One change that is made again and again, such as escaping a line break, must not crowd out the others.
const MAX_MARKED_ALIKE: usize = 8;

/// A part of a difference. Its texts are untrusted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Piece {
    /// Context, as the client got it.
    Same(String),
    /// What the model wrote and the client did not get.
    Removed(String),
    /// What the repair put in.
    Added(String),
    /// This many bytes of the arguments are not shown.
    Skipped(usize),
    /// The last piece, if there were this many more changes than are marked.
    Unmarked(usize),
}

impl Piece {
    /// The memory that it takes.
    pub(crate) fn size(&self) -> usize {
        let text_bytes = match self {
            Self::Same(text) | Self::Removed(text) | Self::Added(text) => text.len(),
            Self::Skipped(_) | Self::Unmarked(_) => 0,
        };
        size_of::<Self>() + text_bytes
    }
}

/// One change: what was removed from the written call, and where in the arguments something was added.
struct Change<'a> {
    removed: &'a str,
    added: Range<usize>,
}

/// How the delivered `arguments` differ from those in `written`, which is the call with its markup.
/// It is empty if they do not differ, or cannot be compared, as when the model wrote tags and not JSON.
pub(super) fn difference(written: &str, arguments: &str) -> Vec<Piece> {
    let Some(written) = from_opening_brace(written, arguments) else {
        return Vec::new();
    };
    let mut marked = Vec::new();
    let mut unmarked = 0;
    let mut times_marked: BTreeMap<(&str, &str), usize> = BTreeMap::new();
    let is_complete = compare(written, arguments, arguments.len(), |change| {
        if marked.len() < MAX_MARKED {
            let alike = (change.removed, &arguments[change.added.clone()]);
            let times = times_marked.entry(alike).or_default();
            if *times < MAX_MARKED_ALIKE {
                *times += 1;
                return marked.push(change);
            }
        }
        unmarked += 1;
    });
    if !is_complete || marked.is_empty() {
        return Vec::new();
    }
    let mut pieces = with_context(&marked, arguments);
    if unmarked > 0 {
        pieces.push(Piece::Unmarked(unmarked));
    }
    pieces
}

/// `written` from the brace that opens the arguments. Of the braces that the first key soon follows,
/// it is the one after which the least has changed.
fn from_opening_brace<'a>(written: &'a str, arguments: &str) -> Option<&'a str> {
    let first_key = walk::tokens(arguments).nth(1)?.trim_matches('"');
    let wrapper = &written[..written.floor_char_boundary(MAX_WRAPPER_BYTES)];
    let mut best: Option<(usize, &str)> = None;
    for (at, _) in wrapper.match_indices('{').take(MAX_OPENING_BRACES) {
        let rest = &written[at..];
        if !rest[..rest.floor_char_boundary(SAMPLE_BYTES)].contains(first_key) {
            continue;
        }
        let mut changed_bytes = 0;
        let is_complete = compare(rest, arguments, SAMPLE_BYTES, |change| {
            changed_bytes += change.removed.len() + change.added.len();
        });
        if is_complete && best.is_none_or(|(least, _)| changed_bytes < least) {
            best = Some((changed_bytes, rest));
        }
    }
    best.map(|(_, rest)| rest)
}

/// Reports each change that begins before the byte `until` of `arguments`. Whatever `written` has
/// after the arguments is the call's markup. Returns false if the texts differ too much.
fn compare<'a>(
    written: &'a str,
    arguments: &str,
    until: usize,
    mut report: impl FnMut(Change<'a>),
) -> bool {
    let until = until.min(arguments.len());
    let mut tries_left = LEAST_TRIES.max(until.saturating_mul(TRIES_PER_BYTE));
    let mut old = written;
    let mut at = 0;
    loop {
        let new = &arguments[at..];
        let equal = old.bytes().zip(new.bytes()).take_while(|(a, b)| a == b);
        let equal = new.floor_char_boundary(equal.count());
        old = &old[equal..];
        at += equal;
        if at >= until {
            return true;
        }
        let Some((removed, added)) = smallest_change(old, &arguments[at..], &mut tries_left) else {
            return false;
        };
        report(Change {
            removed: &old[..removed],
            added: at..at + added,
        });
        old = &old[removed..];
        at += added;
    }
}

/// How many bytes to skip at the start of each text so that they agree again.
fn smallest_change(old: &str, new: &str, tries_left: &mut usize) -> Option<(usize, usize)> {
    for total in 1..=MAX_CHANGE_BYTES {
        for added in 0..=total {
            *tries_left = tries_left.checked_sub(1)?;
            let removed = total - added;
            let (Some(old), Some(new)) = (old.get(removed..), new.get(added..)) else {
                continue;
            };
            let needed = AGREEMENT_BYTES.min(total + 1).min(new.len());
            if needed > 0 && old.as_bytes().starts_with(&new.as_bytes()[..needed]) {
                return Some((removed, added));
            }
        }
    }
    // The repair has added the closing brackets.
    if new.len() <= MAX_CHANGE_BYTES && new.bytes().all(|byte| matches!(byte, b'}' | b']')) {
        return Some((0, new.len()));
    }
    None
}

fn with_context(changes: &[Change<'_>], arguments: &str) -> Vec<Piece> {
    let mut pieces = Vec::new();
    let mut at = 0;
    for change in changes {
        let leading = if pieces.is_empty() { 0 } else { CONTEXT_BYTES };
        let between = &arguments[at..change.added.start];
        add_context(&mut pieces, between, leading, CONTEXT_BYTES);
        add_text(&mut pieces, Piece::Removed, change.removed);
        add_text(&mut pieces, Piece::Added, &arguments[change.added.clone()]);
        at = change.added.end;
    }
    add_context(&mut pieces, &arguments[at..], CONTEXT_BYTES, 0);
    pieces
}

/// Adds the `leading` and the `trailing` bytes of `text`, or all of it if that is little more.
fn add_context(pieces: &mut Vec<Piece>, text: &str, leading: usize, trailing: usize) {
    if text.len() <= leading + trailing + CONTEXT_BYTES {
        return add_text(pieces, Piece::Same, text);
    }
    let skip_from = text.floor_char_boundary(leading);
    let skip_to = text.ceil_char_boundary(text.len() - trailing);
    add_text(pieces, Piece::Same, &text[..skip_from]);
    pieces.push(Piece::Skipped(skip_to - skip_from));
    add_text(pieces, Piece::Same, &text[skip_to..]);
}

fn add_text(pieces: &mut Vec<Piece>, kind: fn(String) -> Piece, text: &str) {
    if !text.is_empty() {
        pieces.push(kind(text.into()));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::{Piece, difference};

    fn shown(written: &str, arguments: &str) -> String {
        let show = |piece| match piece {
            Piece::Same(text) => text,
            Piece::Removed(text) => format!("«{text}»"),
            Piece::Added(text) => format!("‹{text}›"),
            Piece::Skipped(_) => "…".into(),
            Piece::Unmarked(count) => format!(" +{count}"),
        };
        difference(written, arguments)
            .into_iter()
            .map(show)
            .collect()
    }

    #[test]
    fn only_the_changes_within_the_arguments_are_marked() {
        for (written, arguments, expected) in [
            (r#"{"a": "é", }"#, r#"{"a": "é"}"#, r#"{"a": "é"«, »}"#),
            (r#"{"name": 1,}"#, r#"{"name": 1}"#, r#"{"name": 1«,»}"#),
            (
                r#"{"a": "x "y" z"}"#,
                r#"{"a": "x \"y\" z"}"#,
                r#"{"a": "x ‹\›"y‹\›" z"}"#,
            ),
            (r#"{"a": "15"}"#, r#"{"a": 15}"#, r#"{"a": «"»15«"»}"#),
            (
                r#"{"a": 1, "b": null}"#,
                r#"{"a": 1}"#,
                r#"{"a": 1«, "b": null»}"#,
            ),
            (r#"{"a": 1}"#, r#"{"a": 1}"#, ""),
        ] {
            for call in [
                format!("Bash {written}"),
                format!(r#"<tool_call>{{"name": "Bash", "arguments": {written}}}</tool_call>"#),
                format!(r#"{{"arguments": {written}, "name": "Bash"}}"#),
            ] {
                assert_eq!(shown(&call, arguments), expected, "{call}");
            }
        }
        assert_eq!(shown(r#"Bash {"a": 1"#, r#"{"a": 1}"#), r#"{"a": 1‹}›"#);
    }

    #[test]
    fn a_call_in_tags_has_no_difference() {
        let written = "<function=Write><parameter=content>fn main() { run(); }</parameter>";
        assert_eq!(shown(written, r#"{"content":"fn main() { run(); }"}"#), "");
    }

    #[test]
    fn a_comma_is_found_behind_any_number_of_other_changes() {
        let text = "let x = 1;\r\n\n".repeat(50_000) + "the end";
        let escaped = text.replace('\r', "\\r").replace('\n', "\\n");
        let written = format!(r#"Write {{"content": "{text}",}}"#);
        let shown = shown(&written, &format!(r#"{{"content": "{escaped}"}}"#));
        assert!(
            shown.contains(r#"end"«,»} +49992"#) && shown.len() < 1000,
            "{shown}"
        );
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn a_short_difference_spells_out_both_texts(old in "[aé好\" ,}]{0,12}", new in "[aé好 ,}]{0,12}") {
            let (written, arguments) = (format!(r#"{{"k": "{old}"}}"#), format!(r#"{{"k": "{new}"}}"#));
            let pieces = difference(&written, &arguments);
            let (mut before, mut after) = (String::new(), String::new());
            for piece in &pieces {
                if let Piece::Same(text) | Piece::Removed(text) = piece {
                    before.push_str(text);
                }
                if let Piece::Same(text) | Piece::Added(text) = piece {
                    after.push_str(text);
                }
            }
            prop_assert!(pieces.is_empty() || (written.starts_with(&before) && after == arguments));
        }
    }
}
