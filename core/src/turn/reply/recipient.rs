//! The [`Recipient`] trait, through which a turn delivers its reply: to an HTTP client, to an agent
//! loop's history, or to the doctor.

use crate::io::Outbox;
use crate::turn::TurnPlan;
use crate::{Call, Error, Event, Stop, Time, Usage};

/// Receives the events and calls that a turn delivers. The default methods suit a recipient that
/// has no connection to write to.
pub(crate) trait Recipient {
    /// Whether it is an HTTP client. Only a client is handed a faulty call, or given a chat
    /// server's own chunks.
    const IS_CLIENT: bool = false;

    fn new(plan: &TurnPlan, run: &str, seed: u64, now: Time) -> Self;
    /// Takes text, reasoning, signatures, opaque parts and rejections.
    fn event(&mut self, event: &Event<'_>);
    fn call(&mut self, call: &Call, id: &str);
    /// The model has begun a call, which may yet be refused.
    fn call_started(&mut self) {}
    /// A slow call to `tool` has grown by `new_bytes` to `bytes`. Called only for an agent that displays this.
    fn call_progress(&mut self, _tool: &str, _bytes: usize, _new_bytes: usize) {}
    /// Takes the text of the model's refusal.
    fn refusal(&mut self, text: &str) {
        self.event(&Event::Text(text.into()));
    }
    fn held_bytes(&self) -> usize;
    /// Takes the value of `x-toolgate-answered-by` for the target that is asked from now on.
    fn answered_by(&mut self, _field: String) {}
    /// Whether it buffers the whole reply, so that the turn can still discard that and start again.
    fn is_unsent(&self) -> bool {
        false
    }
    /// Called before the events of another upstream request.
    fn next_round(&mut self) {}
    /// Sends what is ready, or a keep-alive if one is due.
    fn flush(&mut self, _upstream_accepted: bool, _: &mut Outbox) {}
    fn deadline(&self, _: &Outbox) -> Option<Time> {
        None
    }
    fn finish(&mut self, _: &Stop, _: &Usage, _narration: Option<&str>, _: &mut Outbox) {}
    fn fail(&mut self, _: &Error, _: &mut Outbox) {}
}
