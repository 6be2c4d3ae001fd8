//! How each model has done since the start.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};

use crate::report::{Mark, Visit};

/// A model's name may be a client's text.
const MAX_MODELS: usize = 100;

#[derive(Debug, Default)]
pub(in crate::gateway) struct Scorecard(BTreeMap<String, Score>);

#[derive(Debug, Default)]
struct Score {
    marks: BTreeMap<Mark, u64>,
    /// The sum of the waits for a first token, and their number.
    waits: (Duration, u32),
    input_tokens: u64,
    output_tokens: u64,
}

impl Scorecard {
    pub(in crate::gateway) fn add(&mut self, visit: &Visit) {
        if self.0.len() == MAX_MODELS
            && !self.0.contains_key(&visit.model)
            && let Some(rarest) = self
                .0
                .iter()
                .min_by_key(|(_, score)| score.count(Mark::Turns))
                .map(|it| it.0.clone())
        {
            self.0.remove(&rarest);
        }
        let score = self.0.entry(visit.model.clone()).or_default();
        visit
            .marks
            .iter()
            .for_each(|(mark, count)| *score.marks.entry(*mark).or_default() += count);
        if let Some((wait, count)) = visit.first_output.zip(score.waits.1.checked_add(1)) {
            score.waits = (score.waits.0.saturating_add(wait), count);
        }
        score.input_tokens = score.input_tokens.saturating_add(visit.usage.input_tokens);
        score.output_tokens = score
            .output_tokens
            .saturating_add(visit.usage.output_tokens);
    }

    /// By name, so that a row keeps its place.
    pub(in crate::gateway) fn rows(&self) -> Vec<Value> {
        let row = |(model, score): (&String, &Score)| {
            let marks: BTreeMap<_, _> = Mark::ALL
                .iter()
                .map(|mark| (mark.as_str(), score.count(*mark)))
                .collect();
            json!({
                "model": model,
                "marks": marks,
                "firstTokenMs": score.waits.0.checked_div(score.waits.1).map(|wait| wait.as_millis() as u64),
                "inputTokens": score.input_tokens,
                "outputTokens": score.output_tokens,
            })
        };
        self.0.iter().map(row).collect()
    }
}

impl Score {
    fn count(&self, mark: Mark) -> u64 {
        self.marks.get(&mark).copied().unwrap_or(0)
    }
}
