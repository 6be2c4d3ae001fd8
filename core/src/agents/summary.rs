//! Says what the gateway did in one session of an agent. It uses `figures` and the counts in `report`.

use super::figures::{counted, grouped};
use crate::report::{Counts, Measure};

/// A line for the turns, one for the calls and one for the tokens.
pub(crate) fn lines(counts: &Counts) -> Vec<String> {
    if counts[Measure::Turns] == 0 {
        return vec!["the agent sent no request to the model".into()];
    }
    let turns = format!(
        "{}: {}, {} cut, {} failed",
        counted(counts[Measure::Turns], "turn", "turns"),
        counted(counts[Measure::Retries], "retry", "retries"),
        grouped(counts[Measure::Cut]),
        grouped(counts[Measure::Failed]),
    );
    let calls = format!(
        "{}: {} recovered from text, {} repaired",
        counted(counts[Measure::Delivered], "tool call", "tool calls"),
        grouped(counts[Measure::Recovered]),
        grouped(counts[Measure::Repaired]),
    );
    let cached = match counts.cached_percent() {
        Some(percent) => format!("{percent}% cached"),
        None => "none reported as cached".into(),
    };
    let usage = &counts.usage;
    let tokens = format!(
        "{}{} in ({cached}), {} out",
        if usage.estimated { "about " } else { "" },
        counted(usage.input_tokens, "token", "tokens"),
        grouped(usage.output_tokens),
    );
    vec![turns, calls, tokens]
}
