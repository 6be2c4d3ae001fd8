//! Rewrites one string as valid JSON, and refuses if a backslash in it could be read in two ways.
//! It uses only `json::string`.

use std::fmt::Write;

use super::Refusal;
use crate::json::string::{escape_len, plain_len};
use crate::types::event::Repair;

/// Windows' limit for a path. The bound keeps the search for one linear.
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

/// Rewrites what stands `inside` the string's quotes, and adds what was done to `repairs`.
pub(super) fn rewrite(
    inside: &str,
    style: Style,
    repairs: &mut Vec<Repair>,
) -> Result<Rewritten, Refusal> {
    let bytes = inside.as_bytes();
    let unescaped = Unescaped::in_string(bytes, style);
    let mut json = String::from('"');
    let mut at = 0;
    // The end of the Windows path that `at` is in, if it is in one.
    let mut path_end = 0;
    let mut inner_quotes = 0;
    let mut has_controls = false;
    let mut escaped_within_pair = false;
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
            // A model that left `\d` unescaped does not mean a backspace by `\b`.
            [b'\\', b'b' | b'f', ..] if unescaped.backslash => (r"\\", 1),
            [b'\\', ..] => match escape_len(&bytes[at..]) {
                Some(_) if unescaped.puts_in_doubt(bytes[at + 1]) => {
                    return Err(DOUBTFUL_BACKSLASH);
                }
                // `C:\temp` has only valid escapes, but in broken JSON the `\t` may well be no tab.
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
    if unescaped.backslash {
        repairs.push(Repair::InvalidEscapes);
    }
    if has_controls {
        repairs.push(Repair::ControlCharacters);
    }
    if inner_quotes > 0 {
        repairs.push(Repair::InnerQuotes);
    }
    Ok(Rewritten { json, inner_quotes })
}

impl Unescaped {
    fn in_string(mut bytes: &[u8], style: Style) -> Self {
        let mut found = Self::default();
        while let Some(at) = memchr::memchr3(b'\\', b'"', b'\n', bytes) {
            let len = if bytes[at..].starts_with(&[b'\\', style.quote()]) {
                Some(2)
            } else {
                escape_len(&bytes[at..])
            };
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
    let path = bytes.get(at..)?;
    if !follows_drive(bytes, at) {
        return None;
    }
    // A path may hold spaces, so it goes on until a quote or the end of a command.
    let ends: &[u8] = if at == 2 { b"\"<>|\n" } else { b"\"<>|\n&;" };
    let first_word = path
        .iter()
        .take(MAX_PATH)
        .take_while(|byte| **byte != b' ' && !ends.contains(byte));
    let has_invalid_escape = (0..first_word.count())
        .any(|offset| path[offset] == b'\\' && escape_len(&path[offset..]).is_none());
    if !has_invalid_escape {
        return None;
    }
    Some(at + path.iter().take_while(|byte| !ends.contains(byte)).count())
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

/// Whether `bytes` start with a backslash that a path could hold. A lone `\n` is taken for an escape.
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
