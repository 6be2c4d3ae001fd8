//! Rewrites one string as JSON.

use std::fmt::Write;

use super::Refusal;
use crate::event::Repair;
use crate::json::string::{escape_len, plain_len};

/// How a string was delimited.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Style {
    Double,
    Single,
    /// A value with only its closing quote.
    Unopened,
    BareKey,
}

impl Style {
    pub(super) fn quote(self) -> u8 {
        if self == Self::Single { b'\'' } else { b'"' }
    }

    fn repair(self) -> Option<Repair> {
        match self {
            Self::Double => None,
            Self::Single => Some(Repair::SingleQuotes),
            Self::Unopened => Some(Repair::LostOpeningQuote),
            Self::BareKey => Some(Repair::BareKeys),
        }
    }
}

pub(super) struct Rewritten {
    pub(super) json: String,
    /// Unescaped quotes that were taken as data.
    pub(super) inner_quotes: usize,
}

pub(super) fn rewrite(inside: &str, style: Style, repairs: &mut Vec<Repair>) -> Result<Rewritten, Refusal> {
    let bytes = inside.as_bytes();
    // One invalid escape shows that the model was not escaping its backslashes.
    let unescaped = has_invalid_escape(bytes, style);
    let mut json = String::from('"');
    let (mut at, mut path_end, mut inner_quotes) = (0, 0, 0);
    let (mut has_controls, mut escaped_within_pair) = (false, false);
    loop {
        let plain = plain_len(&bytes[at..]);
        json.push_str(&inside[at..at + plain]);
        at += plain;
        if unescaped && at >= path_end {
            path_end = drive_path_end(bytes, at).unwrap_or(0);
        }
        let (replacement, used) = match bytes[at..] {
            [] => break,
            [b'"', ..] => {
                inner_quotes += usize::from(style != Style::Single);
                (r#"\""#, 1)
            }
            [b'\\', b'\'', ..] if style == Style::Single => ("'", 2),
            [b'\\', b'\'', ..] => return Err(Refusal::Ambiguous(r"\' may or may not keep its backslash")),
            [b'\\', b'"', ..] => {
                escaped_within_pair |= inner_quotes % 2 == 1;
                (r#"\""#, 2)
            }
            [b'\\', ..] if at < path_end => (r"\\", 1),
            [b'\\', b'b' | b'f' | b'/', ..] if unescaped => (r"\\", 1),
            [b'\\', ..] => escape_len(&bytes[at..]).map_or((r"\\", 1), |len| (&inside[at..at + len], len)),
            [control, ..] => {
                has_controls = true;
                write_control(control, &mut json);
                ("", 1)
            }
        };
        json.push_str(replacement);
        at += used;
    }
    if escaped_within_pair && inner_quotes % 2 == 0 {
        return Err(Refusal::Ambiguous(r#"\" between unescaped quotes may or may not keep its backslash"#));
    }
    json.push('"');
    repairs.extend(style.repair());
    repairs.extend(unescaped.then_some(Repair::InvalidEscapes));
    repairs.extend(has_controls.then_some(Repair::ControlCharacters));
    repairs.extend((inner_quotes > 0).then_some(Repair::InnerQuotes));
    Ok(Rewritten { json, inner_quotes })
}

fn has_invalid_escape(mut bytes: &[u8], style: Style) -> bool {
    while let Some(found) = memchr::memchr(b'\\', bytes) {
        let escape = &bytes[found..];
        let own_quote = (escape.get(1) == Some(&style.quote())).then_some(2);
        match escape_len(escape).or(own_quote) {
            Some(len) => bytes = &escape[len..],
            None => return true,
        }
    }
    false
}

/// Where the path ends whose first backslash, single and after a drive letter, is at `at`.
fn drive_path_end(bytes: &[u8], at: usize) -> Option<usize> {
    let (before, path) = bytes.split_at(at);
    let [.., drive, b':'] = before else { return None };
    let in_word =
        before.len().checked_sub(3).is_some_and(|previous| before[previous].is_ascii_alphanumeric());
    let is_path = match path {
        // `except Error as e:\n` ends a line of Python.
        [b'\\', b'n' | b'r' | b't', next, ..] => next.is_ascii_alphanumeric(),
        [b'\\', next, ..] => *next != b'\\',
        _ => false,
    };
    // A path may hold spaces, so it goes on until a quote or the end of a command.
    let ends: &[u8] = if before.len() == 2 { b"\"<>|\n" } else { b"\"<>|\n&;" };
    let len = || path.iter().take_while(|byte| !ends.contains(byte)).count();
    (drive.is_ascii_alphabetic() && !in_word && is_path).then(|| at + len())
}

fn write_control(control: u8, json: &mut String) {
    match control {
        b'\n' => json.push_str("\\n"),
        b'\r' => json.push_str("\\r"),
        b'\t' => json.push_str("\\t"),
        // Writing to a string cannot fail.
        _ => _ = write!(json, "\\u{control:04x}"),
    }
}
