//! Fuzzes the reading of plain text.
//!
//! Input: two bytes of options, a seed that splits the input into pieces, then reasoning, a separator and the answer, or
//! only the answer.

#[path = "../../../core/parser/tests/parser/placement/positions.rs"]
mod positions;

use serde_json::json;
use toolgate_core::{Dialect, ParserOptions, Stop};

use crate::checks::meant;
use crate::checks::round::{Events, Round, calls_of, prose_of, watched};
use crate::input::{PART, bit, options, split_text};

/// The same text gives the same result in any deltas, and no call is altered or completed.
pub fn text(input: &[u8]) {
    let [flags, limits, seed, text @ ..] = input else {
        return;
    };
    let text = String::from_utf8_lossy(text);
    let (reasoning, answer) = text.split_once(PART).unwrap_or(("", &text));
    let options = options(*flags, *limits);
    let stop = if bit(*flags, 7) {
        Stop::MaxTokens
    } else {
        Stop::EndTurn
    };

    let whole = run(&options, &[reasoning], &[answer], stop.clone());
    let cut = run(
        &watched(&options),
        &split_text(reasoning, *seed),
        &split_text(answer, *seed),
        stop,
    );
    assert_eq!(whole, cut, "the split into deltas changed the events");

    plain_prose_is_unaltered(answer);
    a_valid_call_is_unaltered(answer, *seed);
    a_cut_off_answer_invents_no_call(answer, *seed);
    a_quoted_block_stays_text(*flags, *limits, answer, *seed);
    meant::a_quoted_call_stays_text(answer, *seed);
    meant::repeated_calls_arrive(answer.as_bytes());
}

fn plain_prose_is_unaltered(answer: &str) {
    if !answer.contains(['<', '[', '{']) && !answer.trim().is_empty() {
        assert_eq!(
            prose_of(&run(
                &ParserOptions::default(),
                &[],
                &[answer],
                Stop::EndTurn
            )),
            answer
        );
    }
}

/// Whatever markers the text holds, inside a JSON string they are data.
fn a_valid_call_is_unaltered(command: &str, seed: u8) {
    let arguments = json!({"command": command}).to_string();
    let block =
        format!("[TOOL CALL]\n{{\"name\": \"Bash\", \"arguments\": {arguments}}}\n[END TOOL CALL]");
    let events = run(
        &ParserOptions::default(),
        &[],
        &split_text(&block, seed),
        Stop::EndTurn,
    );
    assert_eq!(
        (calls_of(&events), prose_of(&events)),
        (vec![("Bash".into(), arguments)], String::new())
    );
}

/// The token limit may lose calls, but it adds none, and a call that it cuts is never completed.
fn a_cut_off_answer_invents_no_call(answer: &str, seed: u8) {
    let cut = |text: &str| {
        text[..text.floor_char_boundary(text.len() * usize::from(seed) / 256)].to_owned()
    };
    let calls = |text: &str, stop| calls_of(&run(&ParserOptions::default(), &[], &[text], stop));
    let start = cut(answer);
    let limited = calls(&start, Stop::MaxTokens);
    let ended = calls(&start, Stop::EndTurn);
    assert!(
        ended.starts_with(&limited),
        "{start:?} gave {limited:?} at the limit, but else {ended:?}"
    );
    let arguments = cut(&json!({"command": answer}).to_string());
    let half = format!("[TOOL CALL]\n{{\"name\": \"Bash\", \"arguments\": {arguments}");
    assert_eq!(calls(&half, Stop::MaxTokens), [], "{half:?}");
}

/// A valid block of any family, in any quoting position, gives no call and comes out unchanged.
fn a_quoted_block_stays_text(position: u8, example: u8, words: &str, seed: u8) {
    let position = usize::from(position) % positions::position_count();
    let answer = positions::answer(position, example.into(), words);
    let deltas = split_text(&answer, seed);
    let events = run(&ParserOptions::default(), &[], &deltas, Stop::EndTurn);
    assert_eq!((calls_of(&events), prose_of(&events)), (Vec::new(), answer));
}

fn run(options: &ParserOptions, reasoning: &[&str], answer: &[&str], stop: Stop) -> Events {
    let mut round = Round::new(Dialect::OpenAi, options);
    for delta in reasoning.iter().filter(|delta| !delta.is_empty()) {
        round.step(|parser| parser.feed_reasoning(delta));
    }
    for delta in answer.iter().filter(|delta| !delta.is_empty()) {
        round.step(|parser| parser.feed_text(delta));
    }
    round.end(|parser| parser.finish_with(stop))
}
