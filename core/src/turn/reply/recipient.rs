//! Who a turn is run for.

use crate::io::Outbox;
use crate::turn::TurnPlan;
use crate::{Call, Error, Event, Stop, Time, Usage};

/// Takes the events of the rounds that count. The defaults suit one that has no client to write to.
pub(crate) trait Recipient {
    /// Whether it may be an agent, to which a bad call can be handed over.
    const IS_CLIENT: bool = false;

    fn new(plan: &TurnPlan, run: &str, seed: u64, now: Time) -> Self;
    /// Takes text, reasoning, signatures, opaque parts and rejections.
    fn event(&mut self, event: &Event<'_>);
    fn call(&mut self, call: &Call, id: &str);
    /// The words that the model refuses with.
    fn refusal(&mut self, text: &str) {
        self.event(&Event::Text(text.into()));
    }
    fn held_bytes(&self) -> usize;
    /// Names the target that is asked from now on, as a header field's value.
    fn answered_by(&mut self, _field: String) {}
    /// Whether none of what it was given has left it, so that a new one could take its place.
    fn is_unsent(&self) -> bool {
        false
    }
    /// What follows comes from another upstream request.
    fn next_round(&mut self) {}
    /// Sends what is ready, or a keep-alive if one is due.
    fn flush(&mut self, _upstream_accepted: bool, _: &mut Outbox) {}
    fn deadline(&self, _: &Outbox) -> Option<Time> {
        None
    }
    fn finish(&mut self, _: &Stop, _: &Usage, _narration: Option<&str>, _: &mut Outbox) {}
    fn fail(&mut self, _: &Error, _: &mut Outbox) {}
}
