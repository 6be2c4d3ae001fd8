//! Joins a burst of upstream reads into one piece.
//!
//! The core answers each piece with a write, which costs far more than the frame that it carries.
//! A stream with a millisecond or more between its frames is never held up.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use futures_util::future::{MaybeDone, maybe_done};
use futures_util::{FutureExt, StreamExt};
use hyper::rt::{Sleep, Timer};

use crate::runtime::SendFailure;
use crate::{Upstream, UpstreamEvent};

/// A piece that follows the last this closely is part of a burst.
const BURST_GAP: Duration = Duration::from_millis(1);
/// The longest that text waits. A timer may add a millisecond.
const HOLD: Duration = Duration::from_millis(2);
/// The largest batch. It is more than a fast burst brings in that time, because a batch that
/// fills up turns late reading off.
const MAX_BATCH_BYTES: usize = 128 << 10;
/// A batch of this many pieces shows a long burst. A short reply is a burst too, but its end must not wait.
const LONG_BURST_PIECES: usize = 8;
/// The connection's task hands over one piece at a time, and must be scheduled to find the next.
/// If it runs on another thread, that can take several yields of this task.
const YIELDS_PER_PIECE: usize = 8;

pub(crate) type Arrival = Option<Result<UpstreamEvent, SendFailure>>;

pub(crate) struct Gathered {
    upstream: Upstream,
    delivered_at: Option<Instant>,
    /// In a long burst nothing is read until the batch is due, since each frame would cost a wake-up and a read.
    reads_late: bool,
    batch: Option<Batch>,
    /// The end or failure that cut a batch short, which is delivered after it.
    last: Option<Arrival>,
}

struct Batch {
    bytes: Vec<u8>,
    pieces: usize,
    yields: usize,
    due: MaybeDone<Pin<Box<dyn Sleep>>>,
}

impl Gathered {
    pub(crate) fn new(upstream: Upstream) -> Self {
        Self {
            upstream,
            delivered_at: None,
            reads_late: false,
            batch: None,
            last: None,
        }
    }

    pub(crate) fn is_gathering(&self) -> bool {
        self.batch.is_some()
    }

    pub(crate) fn poll_next(&mut self, cx: &mut Context<'_>, timer: &impl Timer) -> Poll<Arrival> {
        if let Some(last) = self.last.take() {
            return Poll::Ready(last);
        }
        let mut batch = match self.batch.take() {
            Some(batch) => batch,
            None => match ready!(self.upstream.poll_next_unpin(cx)) {
                Some(Ok(UpstreamEvent::Body(bytes))) if self.in_burst() => Batch {
                    bytes: bytes.into(),
                    pieces: 1,
                    yields: 0,
                    due: maybe_done(timer.sleep(HOLD)),
                },
                item => return self.deliver(item),
            },
        };
        if self.poll_fill(cx, &mut batch).is_pending() {
            self.batch = Some(batch);
            return Poll::Pending;
        }
        self.reads_late = batch.pieces >= LONG_BURST_PIECES && batch.bytes.len() < MAX_BATCH_BYTES;
        self.deliver(Some(Ok(UpstreamEvent::Body(batch.bytes.into()))))
    }

    fn in_burst(&self) -> bool {
        self.delivered_at.is_some_and(|at| at.elapsed() < BURST_GAP)
    }

    /// Ready when the batch is full, is due, or can get no more.
    fn poll_fill(&mut self, cx: &mut Context<'_>, batch: &mut Batch) -> Poll<()> {
        if self.reads_late {
            ready!(batch.due.poll_unpin(cx));
        }
        while batch.bytes.len() < MAX_BATCH_BYTES && self.last.is_none() {
            match self.upstream.poll_next_unpin(cx) {
                Poll::Ready(Some(Ok(UpstreamEvent::Body(bytes)))) => {
                    batch.bytes.extend_from_slice(&bytes);
                    batch.pieces += 1;
                    batch.yields = 0;
                }
                Poll::Ready(last) => self.last = Some(last),
                Poll::Pending if self.reads_late && batch.yields < YIELDS_PER_PIECE => {
                    batch.yields += 1;
                    cx.waker().wake_by_ref();
                    return Poll::Pending;
                }
                Poll::Pending => return batch.due.poll_unpin(cx),
            }
        }
        Poll::Ready(())
    }

    fn deliver(&mut self, item: Arrival) -> Poll<Arrival> {
        self.delivered_at = match item {
            Some(Ok(UpstreamEvent::Body(_))) => Some(Instant::now()),
            _ => None,
        };
        Poll::Ready(item)
    }
}

#[cfg(test)]
mod tests;
