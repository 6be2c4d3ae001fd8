//! Takes the word joiners that `defuse` added out of the model's calls and its answer.
//!
//! A model may copy a defused marker whole, or edit it first. So every joiner is removed unless the
//! request's own texts show that it may be the user's. It uses `defuse` and those texts.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::defuse::{MARKER_WINDOW, WORD_JOINER, defuse, is_marker};
use crate::json::{self, string, walk};
use crate::options::RequestFacts;
use crate::quotation::QuotableTexts;
use crate::types::event::{Call, Repair};

/// Removes added joiners from text that comes in pieces.
#[derive(Clone, Debug)]
pub(crate) struct Restorer {
    tool_results: QuotableTexts,
    prompt_texts: QuotableTexts,
    /// Read from the request when the model first writes a joiner, which it rarely does.
    real: Option<RealJoiners>,
    /// The last character before `held` that the model wrote.
    previous: char,
    /// A joiner, and the text after it until there is enough to tell whether it starts a marker.
    held: String,
}

/// The joiners that the request held before anything was defused.
#[derive(Clone, Debug, Default)]
struct RealJoiners {
    /// No marker was defused, so every joiner is the model's own.
    are_all: bool,
    are_any: bool,
    /// For each one after a bracket, that bracket and the next letter.
    after_brackets: BTreeSet<(char, Option<char>)>,
}

impl Restorer {
    /// `None` if the request's results were not defused.
    pub(crate) fn new(request: &RequestFacts) -> Option<Self> {
        if !request.defused {
            return None;
        }
        Some(Self {
            tool_results: request.tool_results.clone(),
            prompt_texts: request.prompt_texts.clone(),
            real: None,
            previous: ' ',
            held: String::new(),
        })
    }

    /// Gives the text that is now settled. With `is_last`, nothing stays held.
    pub(crate) fn push<'a>(&mut self, text: &'a str, is_last: bool) -> Cow<'a, str> {
        if self.held.is_empty() && !text.contains(WORD_JOINER) {
            self.previous = text.chars().next_back().unwrap_or(self.previous);
            return text.into();
        }
        let input = std::mem::take(&mut self.held) + text;
        let real = self
            .real
            .get_or_insert_with(|| RealJoiners::of(&self.tool_results, &self.prompt_texts));
        let mut out = String::new();
        let mut rest = input.as_str();
        loop {
            let (plain, from_joiner) = rest.split_at(rest.find(WORD_JOINER).unwrap_or(rest.len()));
            out.push_str(plain);
            self.previous = plain.chars().next_back().unwrap_or(self.previous);
            let Some(after) = from_joiner.strip_prefix(WORD_JOINER) else {
                break;
            };
            if !is_last && after.len() < MARKER_WINDOW {
                self.held = from_joiner.to_owned();
                break;
            }
            if real.include(self.previous, after) {
                out.push(WORD_JOINER);
            }
            rest = after;
        }
        out.into()
    }

    pub(crate) fn held_bytes(&self) -> usize {
        self.held.len()
    }
}

impl RealJoiners {
    fn of(tool_results: &QuotableTexts, prompt_texts: &QuotableTexts) -> Self {
        let mut real = Self {
            are_all: tool_results.originals().all(|text| defuse(text) == text),
            ..Self::default()
        };
        for text in tool_results.originals().chain(prompt_texts.originals()) {
            // A user who writes "U+2060" or its escape may be asking for one.
            real.are_any |= text.contains("+2060") || text.contains("u2060");
            for (at, joiner) in text.match_indices(WORD_JOINER) {
                real.are_any = true;
                let after = &text[at + joiner.len()..];
                if let Some(bracket @ ('<' | '[')) = text[..at].chars().next_back() {
                    real.after_brackets.insert((bracket, next_letter(after)));
                }
            }
        }
        real
    }

    /// Whether the joiner between `previous`, which is no joiner, and `after` may be a real one.
    fn include(&self, previous: char, after: &str) -> bool {
        if self.are_all {
            return true;
        }
        if !matches!(previous, '<' | '[') {
            return self.are_any;
        }
        // Of several joiners before a marker, only the last is removed.
        !is_marker(previous as u8, after)
            && self
                .after_brackets
                .contains(&(previous, next_letter(after)))
    }
}

fn next_letter(text: &str) -> Option<char> {
    text[..text.floor_char_boundary(MARKER_WINDOW)]
        .chars()
        .find(|&character| character != WORD_JOINER && character != '/')
}

/// Removes added joiners from a whole text.
pub(crate) fn restore_text<'a>(text: &'a str, request: &RequestFacts) -> Cow<'a, str> {
    match Restorer::new(request) {
        Some(mut restorer) => restorer.push(text, true),
        None => text.into(),
    }
}

/// Removes added joiners from the strings of a call's arguments.
pub(crate) fn restore_markers(call: &mut Call, request: &RequestFacts) {
    let Some(mut restorer) = Restorer::new(request) else {
        return;
    };
    let json = std::mem::take(&mut call.arguments);
    let mut edits = Vec::new();
    for token in walk::tokens(&json) {
        let Some(written) = string::decode(token) else {
            continue;
        };
        restorer.previous = ' ';
        let restored = restorer.push(&written, true);
        if restored != written {
            edits.push((json::span_in(&json, token), string::encode(&restored)));
        }
    }
    if !edits.is_empty() {
        call.repairs.push(Repair::RestoredMarker);
    }
    call.arguments = json::splice(json, edits);
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// What `written` becomes, fed a character at a time, after a tool returned `result`.
    /// In all three, `!` stands for the joiner.
    fn restored(result: &str, written: &str) -> String {
        let results = vec![result.replace('!', "\u{2060}")];
        let request = RequestFacts {
            tool_results: QuotableTexts::lazy(|| results),
            defused: true,
            ..RequestFacts::default()
        };
        let written = written.replace('!', "\u{2060}");
        let mut restorer = Restorer::new(&request).unwrap();
        let mut out = String::new();
        for piece in written.split_inclusive(|_| true) {
            out += &restorer.push(piece, false);
        }
        out += &restorer.push("", true);
        assert_eq!(out, Restorer::new(&request).unwrap().push(&written, true));
        out.replace(WORD_JOINER, "!")
    }

    #[test]
    fn only_the_users_own_joiners_survive() {
        for (result, written, expected) in [
            (
                "<agent_id>",
                "<!user_id></!user_id> !",
                "<user_id></user_id> ",
            ),
            ("<agent_id> a!b", "<!user_id> a!c", "<user_id> a!c"),
            ("<agent_id> <!b>", "<!user_id> <!b>", "<user_id> <!b>"),
            ("<agent_id> <!a>", "<!agent_id> <!a>", "<agent_id> <!a>"),
            ("<!agent_id>", "<!!agent_id>", "<!agent_id>"),
            ("no marker", "<!b> a!b", "<!b> a!b"),
        ] {
            assert_eq!(restored(result, written), expected, "{result}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(500))]

        #[test]
        fn restoring_undoes_defusing(text in r"(\[|<|!|TOOL CALL\]|/tool_call>|x){0,12}") {
            let defused = defuse(&text.replace('!', "\u{2060}")).replace(WORD_JOINER, "!");
            prop_assert!(!defused.contains("[TOOL CALL]") && !defused.contains("</tool_call>"));
            prop_assert_eq!(restored(&text, &defused), text);
        }
    }
}
