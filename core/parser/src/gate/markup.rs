//! Finds a format's closing markup that a server or a model has left at the end of a value.

use super::{Gate, Objection, shorten};
use crate::json::{self, string};
use crate::types::event::Verdict;

/// The names of the formats' closing tags, without any namespace before them.
const TAG_NAMES: &[&str] = &[
    "arg_key",
    "arg_value",
    "function",
    "function_calls",
    "invoke",
    "parameter",
    "tool_call",
    "tool_calls",
];
/// No markup token is longer than this, even with its brackets written as `\u` escapes.
const MAX_TOKEN: usize = 64;

/// Refuses the JSON string `json` if it ends in such markup.
pub(super) fn refuse_leftover(json: &str, gate: &Gate) -> Result<(), Objection> {
    let tail = &json.as_bytes()[json.len().saturating_sub(MAX_TOKEN)..];
    let may_start_token = |pair: &[u8]| {
        matches!(
            pair,
            b"</" | b"<\\" | b"<|" | b"|>" | b"\\u" | [b'<', 0x80..=0xff]
        )
    };
    if !tail.windows(2).any(may_start_token) {
        return Ok(());
    }
    let value = string::decode(json).unwrap_or_default();
    match leftover(&value) {
        // A model that has read such markup in a file may well be editing that file.
        Some(token) if !gate.options().request.tool_results.contain(token) => {
            let detail = format!("a value ends in the markup {:?}", shorten(token));
            Err(Objection::new(Verdict::InvalidArguments, detail))
        }
        _ => Ok(()),
    }
}

/// `text` without the closing markup that it ends in.
pub(crate) fn without_trailing_markup(text: &str) -> &str {
    std::iter::successors(Some(text), |text| Some(split_last_token(text)?.0))
        .last()
        .unwrap_or(text)
}

/// The first token of the markup that ends `value`. `None` if the value has the matching opener, or
/// sets the token off as a word of its own: then it belongs to the value.
fn leftover(value: &str) -> Option<&str> {
    let (text, token) =
        std::iter::successors(split_last_token(value), |(text, _)| split_last_token(text))
            .last()?;
    let is_opened = match token.strip_prefix("</") {
        Some(name) => text.contains(&format!("<{}", name.trim_end_matches('>'))),
        // Gemma's quote stands on both sides of a value.
        None => ["<|", "<｜"]
            .iter()
            .any(|start| text.trim_start_matches(token).contains(start)),
    };
    let is_mentioned = text.is_empty() || text.ends_with([' ', '\t', '|']);
    if is_opened || is_mentioned {
        return None;
    }
    Some(token)
}

/// What stands before the token that ends `text`, and that token.
fn split_last_token(text: &str) -> Option<(&str, &str)> {
    let text = json::trim_end(text);
    if !text.ends_with('>') {
        return None;
    }
    let window = text.ceil_char_boundary(text.len().saturating_sub(MAX_TOKEN));
    let (before, token) = text.split_at(window + text[window..].rfind('<')?);
    let name = token[1..].trim_end_matches('>');
    let is_markup = match name.strip_prefix('/') {
        Some(name) => TAG_NAMES.contains(&name.rsplit([':', '|', '｜']).next()?),
        None => name.len() > 2 && (name.starts_with(['|', '｜']) || name.ends_with(['|', '｜'])),
    };
    if !is_markup || name.contains(char::is_whitespace) {
        return None;
    }
    Some((before, token.get(..name.len() + 2)?))
}
