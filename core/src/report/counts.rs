//! The one set of counts. The overview's totals and chart, each model's scorecard, the tags that
//! find a run, and the summary that `launch` prints are all sums of these.

use std::ops::{AddAssign, Index, IndexMut};

use serde_json::{Map, Value};
use toolgate_parser::named_enum;

use crate::Usage;
use crate::turn::add_usage;

named_enum! {
    /// Something that is counted. One call or turn may count under several measures.
    pub(crate) enum Measure {
        /// Turns that have ended.
        Turns = "turns",
        /// Turns that ended in an error, or were handed over.
        Failed = "failed",
        /// Failed turns whose client got what the model wrote, because no retry repaired it.
        HandedOver = "handed_over",
        /// Turns that went on to a stronger model.
        Escalated = "escalated",
        /// Rounds that were started because the round before had failed.
        Retries = "retries",
        /// Rounds that were ended before the model stopped.
        Cut = "cut",
        /// Valid calls that went to a client. A call that was handed over is not one of them.
        Delivered = "delivered",
        /// Delivered calls that needed no help: native, with no repair and no retry.
        FirstTime = "first_time",
        /// Delivered calls that the model wrote as text.
        Recovered = "recovered",
        /// Delivered calls with at least one repair.
        Repaired = "repaired",
        /// Delivered calls that came after the rung `correct`.
        Correct = "correct",
        /// Delivered calls that came after the rung `constrain`.
        Constrain = "constrain",
        /// Delivered calls that came after the rung `by_prompt`.
        ByPrompt = "by_prompt",
    }
}

impl Measure {
    /// The measures that count delivered calls.
    pub(super) const OF_CALLS: [Self; 7] = [
        Self::Delivered,
        Self::FirstTime,
        Self::Recovered,
        Self::Repaired,
        Self::Correct,
        Self::Constrain,
        Self::ByPrompt,
    ];
}

/// A count for each [`Measure`], which is its index, and the tokens of every round.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Counts {
    measures: [u64; Measure::ALL.len()],
    pub(crate) usage: Usage,
}

impl Counts {
    /// The measures whose count is not zero.
    pub(crate) fn present(&self) -> impl Iterator<Item = Measure> {
        Measure::ALL.iter().copied().filter(|&it| self[it] > 0)
    }

    /// The share of the input tokens that the server read from its cache. `None` if it reported
    /// none, which may only mean that it does not say.
    pub(crate) fn cached_percent(&self) -> Option<u64> {
        if self.usage.cache_read_tokens == 0 {
            return None;
        }
        let hundredfold = self.usage.cache_read_tokens.saturating_mul(100);
        Some(hundredfold.checked_div(self.usage.input_tokens)?.min(100))
    }

    /// Each measure's count under its name.
    pub(crate) fn by_name(&self) -> Map<String, Value> {
        let member = |&measure: &Measure| (measure.as_str().to_owned(), self[measure].into());
        Measure::ALL.iter().map(member).collect()
    }
}

impl Index<Measure> for Counts {
    type Output = u64;

    fn index(&self, measure: Measure) -> &u64 {
        &self.measures[measure as usize]
    }
}

impl IndexMut<Measure> for Counts {
    fn index_mut(&mut self, measure: Measure) -> &mut u64 {
        &mut self.measures[measure as usize]
    }
}

impl AddAssign<&Self> for Counts {
    fn add_assign(&mut self, more: &Self) {
        for (count, more) in self.measures.iter_mut().zip(more.measures) {
            *count = count.saturating_add(more);
        }
        add_usage(&mut self.usage, &more.usage);
    }
}
