//! Rewrites one string as JSON, unless a backslash in it has two readings.

use std::fmt::Write;

use super::Refusal;
use crate::json::string::{escape_len, plain_len};
use crate::types::event::Repair;

/// Windows allows no longer path, and the bound keeps the search for one linear.
const MAX_PATH: usize = 260;
const DOUBTFUL_BACKSLASH: Refusal = Refusal::Ambiguous(
    "a string is not fully escaped, so a backslash in it may or may not start an escape",
);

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

/// What the model left unescaped in one string.
#[derive(Clone, Copy, Default)]
struct Unescaped {
    backslash: bool,
    quote: bool,
    newline: bool,
}

pub(super) fn rewrite(
    inside: &str,
    style: Style,
    repairs: &mut Vec<Repair>,
) -> Result<Rewritten, Refusal> {
    let (bytes, unescaped) = (
        inside.as_bytes(),
        Unescaped::in_string(inside.as_bytes(), style),
    );
    let mut json = String::from('"');
    let (mut at, mut path_end, mut inner_quotes) = (0, 0, 0);
    let (mut has_controls, mut escaped_within_pair) = (false, false);
    loop {
        let plain = plain_len(&bytes[at..]);
        json.push_str(&inside[at..at + plain]);
        at += plain;
        if at >= path_end {
            path_end = drive_path_end(bytes, at).unwrap_or(0);
        }
        let (replacement, used) = match bytes[at..] {
            [] => break,
            [b'"', ..] => {
                inner_quotes += usize::from(style != Style::Single);
                (r#"\""#, 1)
            }
            [b'\\', b'\'', ..] if style == Style::Single => ("'", 2),
            [b'\\', b'\'', ..] => {
                return Err(Refusal::Ambiguous(r"\' may or may not keep its backslash"));
            }
            [b'\\', b'"', ..] => {
                let encloses_path =
                    at < path_end || drive_path_end(bytes, at + r#"\"C:"#.len()).is_some();
                if unescaped.puts_in_doubt(b'"') && (unescaped.quote || !encloses_path) {
                    return Err(DOUBTFUL_BACKSLASH);
                }
                escaped_within_pair |= inner_quotes % 2 == 1;
                (r#"\""#, 2)
            }
            [b'\\', ..] if at < path_end && separates_names(&bytes[at..]) => (r"\\", 1),
            // No one who writes `\d` means a backspace by `\b`.
            [b'\\', b'b' | b'f', ..] if unescaped.backslash => (r"\\", 1),
            [b'\\', ..] => match escape_len(&bytes[at..]) {
                Some(_) if unescaped.puts_in_doubt(bytes[at + 1]) => {
                    return Err(DOUBTFUL_BACKSLASH);
                }
                // `C:\temp` has only valid escapes, and the text is known to have some slip.
                Some(_) if at == 2 && follows_drive(bytes, at) => return Err(DOUBTFUL_BACKSLASH),
                Some(len) => (&inside[at..at + len], len),
                None => (r"\\", 1),
            },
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
        return Err(Refusal::Ambiguous(
            r#"\" between unescaped quotes may or may not keep its backslash"#,
        ));
    }
    json.push('"');
    repairs.extend(style.repair());
    repairs.extend(unescaped.backslash.then_some(Repair::InvalidEscapes));
    repairs.extend(has_controls.then_some(Repair::ControlCharacters));
    repairs.extend((inner_quotes > 0).then_some(Repair::InnerQuotes));
    Ok(Rewritten { json, inner_quotes })
}

impl Unescaped {
    fn in_string(mut bytes: &[u8], style: Style) -> Self {
        let mut found = Self::default();
        while let Some(at) = memchr::memchr3(b'\\', b'"', b'\n', bytes) {
            let own_quote = bytes[at..]
                .starts_with(&[b'\\', style.quote()])
                .then_some(2);
            let len = escape_len(&bytes[at..]).or(own_quote);
            match bytes[at] {
                b'\\' => found.backslash |= len.is_none(),
                b'"' => found.quote |= style != Style::Single,
                _ => found.newline = true,
            }
            bytes = &bytes[at + len.unwrap_or(1)..];
        }
        found
    }

    /// Whether the valid escape with this `letter` may as well be a backslash and a letter.
    fn puts_in_doubt(self, letter: u8) -> bool {
        match letter {
            _ if self.backslash || self.newline && self.quote => true,
            b'n' => self.newline,
            b'b' | b'f' => self.quote,
            _ => false,
        }
    }
}

/// Where the path ends whose first backslash is at `at`. Only an invalid escape in its first word
/// tells a path from `Plan B:\nmake`.
fn drive_path_end(bytes: &[u8], at: usize) -> Option<usize> {
    let path = bytes.get(at..).filter(|_| follows_drive(bytes, at))?;
    // A path may hold spaces, so it goes on until a quote or the end of a command.
    let ends: &[u8] = if at == 2 { b"\"<>|\n" } else { b"\"<>|\n&;" };
    let first_word = path
        .iter()
        .take(MAX_PATH)
        .take_while(|byte| **byte != b' ' && !ends.contains(byte));
    let has_invalid_escape = (0..first_word.count())
        .any(|offset| path[offset] == b'\\' && escape_len(&path[offset..]).is_none());
    has_invalid_escape.then(|| at + path.iter().take_while(|byte| !ends.contains(byte)).count())
}

fn follows_drive(bytes: &[u8], at: usize) -> bool {
    let (before, path) = bytes.split_at(at);
    let is_drive = match before {
        [drive, b':'] => drive.is_ascii_alphabetic(),
        [.., previous, drive, b':'] => {
            drive.is_ascii_alphabetic() && !previous.is_ascii_alphanumeric()
        }
        _ => false,
    };
    is_drive && separates_names(path)
}

/// Whether `bytes` start with a backslash that a path could hold. No name is a lone `n`.
fn separates_names(bytes: &[u8]) -> bool {
    match bytes {
        [b'\\', b'n' | b'r' | b't', rest @ ..] => {
            rest.first().is_some_and(u8::is_ascii_alphanumeric)
        }
        [b'\\', next, ..] => *next != b'\\',
        _ => false,
    }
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
