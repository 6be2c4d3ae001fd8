//! Fuzzes calls whose values a model has escaped badly.
//!
//! Input: a byte that picks a form, one that picks a quote and the order of the keys, then the text of a file.

#[path = "../../../core/parser/tests/parser/slips/writer.rs"]
mod writer;

use serde_json::Value;
use toolgate_core::{Dialect, Parser, ParserOptions};
use writer::{FORMS, SLIPS, meant, reply};

use crate::checks::round::{Round, calls_of};

/// A text, then a slip, then any format, gives the text or no call.
pub fn slips(input: &[u8]) {
    let [form, dice, file @ ..] = input else {
        return;
    };
    let file = String::from_utf8_lossy(file);
    let form = &FORMS[usize::from(*form) % FORMS.len()];
    for slip in SLIPS {
        let Some(body) = reply(&file, slip, form, usize::from(*dice)) else {
            continue;
        };
        let mut round = Round::new(Dialect::OpenAi, &ParserOptions::default());
        round.step(|parser| parser.feed(body.as_bytes()));
        for (name, arguments) in calls_of(&round.end(Parser::finish)) {
            let is_meant = serde_json::from_str::<Value>(&arguments)
                .is_ok_and(|json| json == meant(&file, form));
            assert!(
                is_meant && (name == "Write" || form.contains(&name)),
                "{slip:?} of {file:?} in {form:?} gave {name} {arguments}"
            );
        }
    }
}
