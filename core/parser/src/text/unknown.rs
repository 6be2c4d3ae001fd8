//! Finds a call in markup that no family has, so that it is not lost in silence.
//!
//! It is only a sign: a declared tool's name set in markup, with one of the tool's keys near it.

use std::cell::LazyCell;

use memchr::memmem;
use serde::de::IgnoredAny;

use super::header::FENCE;
use super::markdown::Markdown;
use crate::gate::Gate;

/// How far from the name a key may stand.
const NEAR: usize = 300;
const NEAR_END: usize = 120;
const MAX_PLACES_PER_TOOL: usize = 32;
const TAG_MARKS: &[char] = &['<', '>', '|', '｜'];
const MARKS: &[char] = &[
    '<', '>', '|', '｜', '[', ']', '{', '}', '(', '=', ':', '"', '\'',
];

/// The start of such a call in `answer`.
pub(crate) fn find_unknown_call<'a>(answer: &'a str, gate: &Gate) -> Option<&'a str> {
    let answer = without_only_fence(answer.trim());
    let mut places: Vec<usize> = Vec::new();
    let is_json = LazyCell::new(|| serde_json::from_str::<IgnoredAny>(answer).is_ok());
    for name in gate.callable() {
        let found = memmem::find_iter(answer.as_bytes(), name)
            .filter(|&at| is_set_in_markup(answer, at, name.len()));
        // Markup within a string of a JSON answer is that answer's data.
        let found = found.filter(|&at| answer[at + name.len()..].starts_with('"') || !*is_json);
        let mut found = found.take(MAX_PLACES_PER_TOOL).peekable();
        let keys = found.peek().map(|_| gate.keys_of(name)).unwrap_or_default();
        places.extend(found.filter(|&at| is_call(answer, at, name.len(), &keys)));
    }
    places.sort_unstable();
    let (mut markdown, mut read) = (Markdown::default(), 0);
    let at = places.into_iter().find(|&at| {
        let before = &answer[std::mem::replace(&mut read, at)..at];
        !markdown.ends_in_code(before, gate.families())
    })?;
    let line_start = answer[..at].rfind('\n').map_or(0, |newline| newline + 1);
    Some(&answer[answer.ceil_char_boundary(line_start.max(at.saturating_sub(40)))..])
}

/// An answer that is one fence and nothing else is no example of anything.
fn without_only_fence(answer: &str) -> &str {
    let inside = answer
        .strip_prefix(FENCE)
        .and_then(|rest| rest.strip_suffix(FENCE)?.split_once('\n'));
    inside
        .map(|(_, inside)| inside.trim())
        .filter(|inside| !inside.contains(FENCE))
        .unwrap_or(answer)
}

fn is_call(answer: &str, at: usize, len: usize, keys: &[String]) -> bool {
    let (before, after) = (answer[..at].trim_end(), answer[at + len..].trim_start());
    let window = answer.floor_char_boundary(at.saturating_sub(NEAR))
        ..answer.ceil_char_boundary(at + len + NEAR);
    let has_key = |key: &String| {
        let mut found = memmem::find_iter(answer[window.clone()].as_bytes(), key)
            .map(|found| window.start + found);
        !key.is_empty()
            && found.any(|found| {
                is_word(answer, found, key.len())
                    && next_mark(&answer[found + key.len()..]).is_some_and(is_mark)
            })
    };
    let is_in_tags = [previous_mark(before), next_mark(after)]
        .into_iter()
        .flatten()
        .any(|mark| TAG_MARKS.contains(&mark));
    // Between other sentences, brackets or a colon make an example.
    let is_at_an_end = !before.contains(['\n', '.']) && before.len() < 40
        || answer.ends_with(|last| last == ')' || is_mark(last));
    let is_marked = match keys {
        // With no key to confirm it, the name may be any word in code, so the markup must end the answer.
        [] => {
            let is_enclosed =
                previous_mark(before).is_some_and(is_mark) && next_mark(after).is_none_or(is_mark);
            let is_call = is_in_tags
                || after.starts_with(['"', '\''])
                || after.starts_with("()")
                || after.contains("{}");
            is_enclosed
                && is_call
                && after.len() <= NEAR_END
                && !before.ends_with("->")
                && !before.ends_with("=>")
        }
        keys => keys.iter().any(has_key),
    };
    is_marked && (is_in_tags || is_at_an_end)
}

fn is_set_in_markup(answer: &str, at: usize, len: usize) -> bool {
    let marks = [previous_mark(&answer[..at]), next_mark(&answer[at + len..])];
    is_word(answer, at, len) && marks.into_iter().flatten().any(is_mark)
}

fn is_word(answer: &str, at: usize, len: usize) -> bool {
    let in_word = |character: char| character.is_alphanumeric() || character == '_';
    !answer[..at].ends_with(in_word) && !answer[at + len..].starts_with(in_word)
}

/// Symbols beyond ASCII are how some families fence their markers.
fn is_mark(character: char) -> bool {
    MARKS.contains(&character) || ('\u{2190}'..='\u{2bff}').contains(&character)
}

/// The character that follows, past a closing quote and a little whitespace.
fn next_mark(after: &str) -> Option<char> {
    after
        .chars()
        .take(8)
        .find(|character| !character.is_whitespace() && !matches!(character, '"' | '\''))
}

fn previous_mark(before: &str) -> Option<char> {
    before
        .chars()
        .rev()
        .take(8)
        .find(|character| !character.is_whitespace() && !matches!(character, '"' | '\''))
}
