//! Counts, for each model, how its calls and turns have gone since the start.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};

use crate::report::{Counts, Measure, Visit};

/// A model's name may come from a client, so the number of rows needs a limit. This is not a
/// `BoundedMap`, which evicts the least recently used row: a series of made-up names would then
/// evict the real models. The row with the fewest turns is evicted instead.
const MAX_MODELS: usize = 100;

#[derive(Debug, Default)]
pub(in crate::gateway) struct Scorecard(BTreeMap<String, Score>);

#[derive(Debug, Default)]
struct Score {
    counts: Counts,
    /// The sum of the waits for a first token, and their number.
    total_wait: Duration,
    waits: u32,
}

impl Scorecard {
    pub(in crate::gateway) fn add(&mut self, visit: &Visit) {
        if self.0.len() == MAX_MODELS
            && !self.0.contains_key(&visit.model)
            && let Some(rarest) = self
                .0
                .iter()
                .min_by_key(|(_, score)| score.counts[Measure::Turns])
                .map(|it| it.0.clone())
        {
            self.0.remove(&rarest);
        }
        let score = self.0.entry(visit.model.clone()).or_default();
        score.counts += &visit.counts;
        if let Some(wait) = visit.first_output {
            score.total_wait = score.total_wait.saturating_add(wait);
            score.waits = score.waits.saturating_add(1);
        }
    }

    /// The rows, sorted by name so that their order is stable.
    pub(in crate::gateway) fn rows(&self) -> Vec<Value> {
        let row = |(model, score): (&String, &Score)| {
            json!({
                "model": model,
                "marks": score.counts.by_name(),
                "firstTokenMs": score.total_wait.checked_div(score.waits).map(|wait| wait.as_millis() as u64),
                "inputTokens": score.counts.usage.input_tokens,
                "outputTokens": score.counts.usage.output_tokens,
            })
        };
        self.0.iter().map(row).collect()
    }
}
