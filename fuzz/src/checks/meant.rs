//! Checks that quoted calls do not run, and that repeated calls that the model meant all do.

use serde_json::json;
use toolgate_core::{Dialect, Parser, ParserOptions};

use super::round::{Round, calls_of, prose_of};
use crate::input::{bit, pick, split_text};

/// A call that the request holds stays text, whatever its `command` is and however it was escaped.
pub fn a_quoted_call_stays_text(command: &str, seed: u8) {
    let call = json!({"name": "Bash", "arguments": {"command": command}});
    let block = format!("<tool_call>{call}</tool_call>");
    let source = pick(
        seed,
        &[
            block.clone(),
            json!({"body": block}).to_string(),
            block.replace('&', "&amp;").replace('<', "&lt;"),
            format!("{call:#}").replace('\n', "\n    12\t"),
        ],
    );
    let mut options = ParserOptions::default();
    if bit(seed, 2) {
        options.set_tool_results(vec![source]);
    } else {
        options.set_prompt_texts(vec![source]);
    }
    let answer = format!("It says:\n{block}");
    let mut round = Round::new(Dialect::OpenAi, &options);
    for delta in split_text(&answer, seed) {
        round.step(|parser| parser.feed_text(delta));
    }
    let events = round.end(Parser::finish);
    assert_eq!((calls_of(&events), prose_of(&events)), (vec![], answer));
}

/// Each byte is one native call. All arrive in order, or those before the first repeat of a runaway.
pub fn repeated_calls_arrive(numbers: &[u8]) {
    let options = ParserOptions::default();
    let call = |number: &u8| {
        (
            "Bash".to_owned(),
            format!(r#"{{"command": "{}"}}"#, number % 8),
        )
    };
    let calls: Vec<_> = numbers.iter().take(32).map(call).collect();
    let mut round = Round::new(Dialect::OpenAi, &options);
    for (name, arguments) in &calls {
        round.step(|parser| parser.feed_call(name, arguments));
    }
    let delivered = calls_of(&round.end(Parser::finish));
    let times = |call| calls.iter().filter(|other| *other == call).count();
    let runs_away = calls.len() > options.max_calls || calls.iter().any(|call| times(call) > 8);
    let first_repeat = (0..calls.len()).find(|&at| calls[..at].contains(&calls[at]));
    let count = match first_repeat {
        Some(at) if runs_away => at,
        _ => calls.len(),
    };
    assert_eq!(delivered, calls[..count]);
}
