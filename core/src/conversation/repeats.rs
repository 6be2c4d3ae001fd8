//! Adds a note to the history where the model has repeated a call and got the same result each
//! time.
//!
//! A note depends only on the history before it, so it has the same place and text in every later
//! turn.

use super::notes::{add_note, steps};
use super::{ContentBlock, Message, PastCall, ToolResult};
use toolgate_parser::CallKey;

const LEAST_TIMES: usize = 3;
/// Codex opens each result with lines that differ from run to run.
const VOLATILE_LINES: [&str; 2] = ["Chunk ID: ", "Wall time: "];

/// Returns the note that follows the latest results, if one does.
pub(crate) fn note_repeats(messages: &mut [Message]) -> Option<String> {
    let mut steps: Vec<_> = steps(messages).collect();
    let repeats: Vec<bool> = steps
        .windows(2)
        .map(|pair| is_repeat(pair[0], pair[1]))
        .collect();
    let mut times = 1;
    let mut latest = None;
    for (step, repeats_last) in steps.iter_mut().skip(1).zip(repeats) {
        times = if repeats_last { times + 1 } else { 1 };
        latest = None;
        if times >= LEAST_TIMES {
            let note = toolgate_parser::hints::repeated_call(times);
            if add_note(step, &note).is_some() {
                latest = Some(note);
            }
        }
    }
    latest
}

fn is_repeat(one: &[Message], next: &[Message]) -> bool {
    let [calls, next_calls] = [one, next].map(|step| step.iter().flat_map(Message::calls));
    let [before, after] = [one, next].map(|step| step.iter().flat_map(Message::results));
    calls.clone().count() == next_calls.clone().count()
        && calls
            .zip(next_calls)
            .all(|(one, next)| is_same_call(one, next))
        && before.clone().count() == after.clone().count()
        && before.clone().next().is_some()
        && before
            .zip(after)
            .all(|(before, after)| is_same(before, after))
}

fn is_same_call(one: &PastCall, other: &PastCall) -> bool {
    let key = |call: &PastCall| CallKey::new(&call.name, call.arguments.as_str());
    one.name == other.name && key(one) == key(other)
}

/// Images are not compared, so results that have one never count as the same.
fn is_same(one: &ToolResult, other: &ToolResult) -> bool {
    let mut blocks = one.content.blocks.iter().chain(&other.content.blocks);
    let [one, other] = [one, other].map(|result| result.content.joined());
    let is_steady = |line: &&str| !VOLATILE_LINES.iter().any(|start| line.starts_with(start));
    blocks.all(|block| matches!(block, ContentBlock::Text(..)))
        && one
            .decode()
            .lines()
            .filter(is_steady)
            .eq(other.decode().lines().filter(is_steady))
}
