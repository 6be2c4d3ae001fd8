//! Gathers a burst of small writes into few.
//!
//! A write costs far more than the frame that it carries. The core joins whatever it produces while a
//! write is under way, so during a burst it is told of each write's end a little late.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::FutureExt;
use hyper::rt::{Sleep, Timer};
use toolgate_core::Time;

/// The longest that text waits. A timer may add a millisecond.
const HOLD: Duration = Duration::from_millis(2);

#[derive(Default)]
pub(crate) struct Pace {
    released_at: Time,
    hold: Option<Pin<Box<dyn Sleep>>>,
}

impl Pace {
    /// Notes a write. One that follows the last in the same millisecond is part of a burst.
    pub(crate) fn begin(&mut self, timer: &impl Timer, now: Time) {
        self.hold = (now == self.released_at).then(|| timer.sleep(HOLD));
    }

    /// Ready when the next write may follow: at once if nothing more can join it.
    pub(crate) fn poll_release(&mut self, cx: &mut Context<'_>, more_coming: bool, now: Time) -> Poll<()> {
        if let Some(hold) = self.hold.as_mut().filter(|_| more_coming) {
            ready!(hold.poll_unpin(cx));
        }
        *self = Self { released_at: now, hold: None };
        Poll::Ready(())
    }
}
