//! Counts a turn's tokens: what all its rounds cost, and what is reported to the client.

use super::event::{EventQueue, TurnEvent};
use crate::Usage;

#[derive(Debug, Default)]
pub(super) struct TurnUsage {
    /// The input and output of every round.
    pub(super) spent: Usage,
    /// The output of every round, but the input of only the last. Agents take the input count for
    /// the size of their context, and would compact their history too early if it were a sum.
    pub(super) for_client: Usage,
}

impl TurnUsage {
    /// Counts a round. `estimate` is its input, if the model ran and the upstream may not have counted it.
    /// A round that `is_resumed` goes on from a pause, and its input is added as the upstream would add it.
    pub(super) fn add_round(
        &mut self,
        mut usage: Usage,
        estimate: Option<u64>,
        is_resumed: bool,
        events: &mut EventQueue,
    ) {
        if !is_resumed && usage.input_tokens > 0 {
            self.for_client.input_tokens = 0;
            self.for_client.cache_read_tokens = 0;
            self.for_client.cache_write_tokens = 0;
        }
        add_usage(&mut self.for_client, &usage);
        if let Some(estimate) = estimate
            && usage.input_tokens == 0
        {
            usage.input_tokens = estimate;
            usage.estimated = true;
        }
        self.spend(usage, events);
    }

    /// Takes `estimate` for the input, if no round has counted any.
    pub(super) fn complete(&mut self, estimate: u64, events: &mut EventQueue) {
        let mut usage = Usage::default();
        usage.input_tokens = estimate;
        usage.estimated = true;
        if self.for_client.input_tokens == 0 {
            add_usage(&mut self.for_client, &usage);
        }
        if self.spent.input_tokens == 0 {
            self.spend(usage, events);
        }
    }

    fn spend(&mut self, usage: Usage, events: &mut EventQueue) {
        add_usage(&mut self.spent, &usage);
        events.push(TurnEvent::TokensSpent(usage));
    }
}

pub(crate) fn add_usage(total: &mut Usage, more: &Usage) {
    let add = |total: &mut u64, more: u64| *total = total.saturating_add(more);
    add(&mut total.input_tokens, more.input_tokens);
    add(&mut total.cache_read_tokens, more.cache_read_tokens);
    add(&mut total.cache_write_tokens, more.cache_write_tokens);
    add(&mut total.output_tokens, more.output_tokens);
    add(&mut total.reasoning_tokens, more.reasoning_tokens);
    total.estimated |= more.estimated;
}
