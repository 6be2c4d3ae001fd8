//! Finds a call in markup that no family has, so that the model is asked again and the call is not lost.
//!
//! This is a heuristic: it looks for a declared tool's name set in markup, with one of the tool's keys
//! near it. It uses the splitter and `markdown` to leave quotations and code alone.

use std::cell::LazyCell;
use std::ops::Range;

use memchr::memmem;
use serde::de::IgnoredAny;

use super::declaration::is_declaration;
use super::header::FENCE;
use super::markdown::Markdown;
use super::surroundings::LineKind;
use super::{Flow, Piece, Splitter};
use crate::gate::Gate;

/// How far from the name a key may stand.
const NEAR: usize = 300;
/// How far from the end of the answer the name of a tool with no keys may stand.
const NEAR_END: usize = 120;
/// How much of the line before the name is shown in the fault.
const SHOWN_BEFORE: usize = 40;
const MAX_PLACES_PER_TOOL: usize = 32;
/// A declaration's name may come after its schema, which has an object for each property.
const MAX_OBJECTS_BEFORE_NAME: usize = 16;
const TAG_MARKS: &[char] = &['<', '>', '|', '｜'];
const MARKS: &[char] = &[
    '<', '>', '|', '｜', '[', ']', '{', '}', '(', '=', ':', '"', '\'',
];

/// The start of such a call in `answer`.
pub(crate) fn find_unknown_call<'a>(answer: &'a str, gate: &Gate) -> Option<&'a str> {
    let answer = without_only_fence(answer.trim());
    let is_json = LazyCell::new(|| serde_json::from_str::<IgnoredAny>(answer).is_ok());
    let quotations = LazyCell::new(|| quotations_in(answer, gate));
    let mut places: Vec<usize> = Vec::new();
    for name in gate.callable() {
        let keys = LazyCell::new(|| gate.keys_of(name));
        let found = memmem::find_iter(answer.as_bytes(), name)
            .filter(|&at| is_set_in_markup(answer, at, name.len()))
            // Markup within a string of a JSON answer is that answer's data.
            .filter(|&at| answer[at + name.len()..].starts_with('"') || !*is_json);
        for at in found.take(MAX_PLACES_PER_TOOL) {
            let may_be_call = match quotations.iter().find(|it| it.range.contains(&at)) {
                Some(quotation) => !quotation.is_sure,
                None => is_call(answer, at, name.len(), &keys) && !is_inside_sentence(answer, at),
            };
            if may_be_call {
                places.push(at);
            }
        }
    }
    places.sort_unstable();
    let mut markdown = Markdown::default();
    let mut read = 0;
    let at = places.into_iter().find(|&at| {
        markdown.read(&answer[read..at], gate.families());
        read = at;
        !markdown.in_code()
            && markdown.surroundings().line != LineKind::QuoteOrRow
            && !is_in_declaration(answer, at, gate)
    })?;
    let line_start = answer[..at].rfind('\n').map_or(0, |newline| newline + 1);
    Some(&answer[answer.ceil_char_boundary(line_start.max(at.saturating_sub(SHOWN_BEFORE)))..])
}

/// Blocks that stayed text because of their position.
struct Quotation {
    range: Range<usize>,
    is_sure: bool,
}

fn quotations_in(answer: &str, gate: &Gate) -> Vec<Quotation> {
    let mut splitter = Splitter::default();
    splitter.hold(answer);
    let mut quotations = Vec::new();
    let mut at = 0;
    while let Some(piece) = splitter.next(gate, Flow::Stopped) {
        let range = at..at + piece.text().len();
        at = range.end;
        if let Piece::Quoted { is_sure, .. } = piece {
            quotations.push(Quotation { range, is_sure });
        }
    }
    quotations
}

/// Whether the line around `at` starts with a word, and ends with words and a full stop.
fn is_inside_sentence(answer: &str, at: usize) -> bool {
    let before = answer[..at].rsplit('\n').next().unwrap_or_default();
    let after = answer[at..].lines().next().unwrap_or_default().trim_end();
    let first_word = before.trim_start_matches(['-', '*', ' ']).split_once(' ');
    let last_word = after
        .strip_suffix(['.', '!', '?'])
        .and_then(|words| words.rsplit_once(' '));
    let is_word = |word: &str| !word.is_empty() && word.chars().all(char::is_alphabetic);
    first_word.is_some_and(|(word, _)| is_word(word))
        && last_word.is_some_and(|(_, word)| is_word(word))
}

/// Whether the name at `at` is that of a declaration.
fn is_in_declaration(answer: &str, at: usize, gate: &Gate) -> bool {
    let starts = memchr::memrchr_iter(b'{', &answer.as_bytes()[..at]);
    starts
        .take(MAX_OBJECTS_BEFORE_NAME)
        .any(|start| is_declaration(&answer[start..], gate))
}

/// The inside of an answer that is one fence and nothing else. Such a fence may hold a meant call.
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
    let before = answer[..at].trim_end();
    let after = answer[at + len..].trim_start();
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
    // In the middle of an answer, a name with only brackets or a colon is most likely an example.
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

/// Punctuation of markup. Some families use arrows and other symbols beyond ASCII.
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
