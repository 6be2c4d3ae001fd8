//! Joins a burst of upstream reads into one piece.
//!
//! The core answers each piece with a write, which costs far more than the frame that it carries.
//! A stream with a millisecond or more between its frames is never held up.

use std::cell::Cell;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use futures_util::{FutureExt, StreamExt};
use hyper::rt::{Sleep, Timer};

use crate::runtime::Failure;
use crate::{Upstream, UpstreamEvent};

/// A piece that follows the last this closely is part of a burst.
const BURST_GAP: Duration = Duration::from_millis(1);
/// The longest that text waits. A timer may add a millisecond.
const HOLD: Duration = Duration::from_millis(2);
const MAX_BATCH_BYTES: usize = 32 << 10;
/// The longest that a thread ignores its sockets, which adds to the wait of whatever arrives then.
const REST: Duration = Duration::from_millis(1);
/// A short reply is a burst too, but its end must not wait.
const PIECES_BEFORE_REST: usize = 8;

thread_local! {
    /// When the batch is due that this thread has just added to.
    static GATHERING_UNTIL: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// For an executor to call before a thread waits for IO. Amid a burst it sleeps for up to a millisecond.
///
/// Otherwise each frame would wake the thread, only to be put in a batch that is not yet due.
pub fn rest_in_burst() {
    if let Some(due) = GATHERING_UNTIL.take() {
        std::thread::sleep(REST.min(due.saturating_duration_since(Instant::now())));
    }
}

type Item = Option<Result<UpstreamEvent, Failure>>;

pub(crate) struct Gathered {
    upstream: Upstream,
    delivered_at: Option<Instant>,
    batch: Option<Batch>,
    /// The end or failure that cut a batch short, which is delivered after it.
    last: Option<Item>,
}

struct Batch {
    bytes: Vec<u8>,
    pieces: usize,
    due_at: Instant,
    due: Pin<Box<dyn Sleep>>,
}

impl Gathered {
    pub(crate) fn new(upstream: Upstream) -> Self {
        Self { upstream, delivered_at: None, batch: None, last: None }
    }

    pub(crate) fn is_gathering(&self) -> bool {
        self.batch.is_some()
    }

    pub(crate) fn poll_next(&mut self, cx: &mut Context<'_>, timer: &impl Timer) -> Poll<Item> {
        if let Some(last) = self.last.take() {
            return Poll::Ready(last);
        }
        let mut batch = match self.batch.take() {
            Some(batch) => batch,
            None => match ready!(self.upstream.poll_next_unpin(cx)) {
                Some(Ok(UpstreamEvent::Body(bytes))) if self.in_burst() => Batch {
                    bytes: bytes.into(),
                    pieces: 1,
                    due_at: Instant::now() + HOLD,
                    due: timer.sleep(HOLD),
                },
                item => return self.deliver(item),
            },
        };
        let is_pending = self.poll_fill(cx, &mut batch).is_pending();
        GATHERING_UNTIL.set((is_pending && batch.pieces >= PIECES_BEFORE_REST).then_some(batch.due_at));
        if is_pending {
            self.batch = Some(batch);
            return Poll::Pending;
        }
        self.deliver(Some(Ok(UpstreamEvent::Body(batch.bytes.into()))))
    }

    fn in_burst(&self) -> bool {
        self.delivered_at.is_some_and(|at| at.elapsed() < BURST_GAP)
    }

    /// Ready when the batch is full, is due, or can get no more.
    fn poll_fill(&mut self, cx: &mut Context<'_>, batch: &mut Batch) -> Poll<()> {
        while batch.bytes.len() < MAX_BATCH_BYTES && self.last.is_none() {
            match self.upstream.poll_next_unpin(cx) {
                Poll::Ready(Some(Ok(UpstreamEvent::Body(bytes)))) => {
                    batch.bytes.extend_from_slice(&bytes);
                    batch.pieces += 1;
                }
                Poll::Ready(last) => self.last = Some(last),
                Poll::Pending => return batch.due.poll_unpin(cx),
            }
        }
        Poll::Ready(())
    }

    fn deliver(&mut self, item: Item) -> Poll<Item> {
        self.delivered_at = matches!(item, Some(Ok(UpstreamEvent::Body(_)))).then(Instant::now);
        Poll::Ready(item)
    }
}

#[cfg(test)]
mod tests;
