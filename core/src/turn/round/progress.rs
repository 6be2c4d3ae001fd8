//! Follows the call that the model is writing, which the client gets only once it is whole and valid.
//!
//! The run is told of it, and so is an agent that can display it. What is said is provisional: it has
//! only the name of a declared tool and a size, and never any of the call's arguments.

use std::time::Duration;

use crate::Time;
use crate::turn::reply::Recipient;
use crate::turn::{CallProgress, Turn, TurnEvent};

/// The least time between two reports on one call.
const REPORT_INTERVAL: Duration = Duration::from_millis(500);
/// An agent hears nothing of a call that ends sooner than this, so a quick reply stays as it is.
const SLOW_CALL: Duration = Duration::from_secs(2);

/// The last call that has started in this round.
#[derive(Debug)]
pub(super) struct StartedCall {
    progress: CallProgress,
    started_at: Time,
    /// When the run was last told of it, and of how many bytes.
    reported: Option<(Time, usize)>,
    /// The size that the agent was last told of.
    displayed_bytes: Option<usize>,
}

impl<R: Recipient> Turn<R> {
    /// The model has begun a call to `tool`, so the prose before it is complete.
    pub(super) fn start_call(&mut self, tool: String) {
        self.reply.recipient.call_started();
        self.reply.has_ended_prose |= self.reply.holdback.has_shown_prose();
        self.reply.narrator.flush(&mut self.events);
        self.end_call();
        self.round.started_call = Some(StartedCall {
            progress: CallProgress { tool, bytes: 0 },
            started_at: self.events.now,
            reported: None,
            displayed_bytes: None,
        });
    }

    /// Called after each input. `bytes` is the size of the call under way, if there is one.
    pub(super) fn follow_call(&mut self, bytes: Option<usize>) {
        let Some(bytes) = bytes else {
            return self.end_call();
        };
        let now = self.events.now;
        let displays_progress = self.displays_progress();
        let Some(call) = &mut self.round.started_call else {
            return;
        };
        call.progress.bytes = bytes;
        if call.report_due().is_some_and(|due| now >= due) {
            call.reported = Some((now, bytes));
            let event = TurnEvent::CallProgress(Some(call.progress.clone()));
            self.events.push(event);
        }
        if displays_progress && call.display_due().is_some_and(|due| now >= due) {
            let reported_bytes = call.reported.map_or(bytes, |(_, bytes)| bytes);
            let before = call.displayed_bytes.replace(reported_bytes).unwrap_or(0);
            let new_bytes = reported_bytes.saturating_sub(before);
            self.reply
                .recipient
                .call_progress(&call.progress.tool, reported_bytes, new_bytes);
        }
    }

    /// When something is to be said about the call even if no input comes.
    pub(in crate::turn) fn progress_deadline(&self) -> Option<Time> {
        let call = self.round.started_call.as_ref()?;
        let mut due = [call.report_due(), None];
        if self.displays_progress() {
            due[1] = call.display_due();
        }
        due.into_iter().flatten().min()
    }

    fn displays_progress(&self) -> bool {
        self.is_terminal_agent && self.target.plan.settings.agent_progress
    }

    fn end_call(&mut self) {
        let ended = self.round.started_call.take();
        if ended.is_some_and(|call| call.reported.is_some()) {
            self.events.push(TurnEvent::CallProgress(None));
        }
    }
}

impl StartedCall {
    /// `None` if the run knows the call's size.
    fn report_due(&self) -> Option<Time> {
        match self.reported {
            None => Some(self.started_at),
            Some((_, bytes)) if bytes == self.progress.bytes => None,
            Some((at, _)) => Some(at + REPORT_INTERVAL),
        }
    }

    /// `None` if the agent knows as much as the run.
    fn display_due(&self) -> Option<Time> {
        let (_, reported_bytes) = self.reported?;
        if self.displayed_bytes == Some(reported_bytes) {
            return None;
        }
        Some(self.started_at + SLOW_CALL)
    }
}
