//! The ledger's writes that wait for Redis to come back.

use std::collections::VecDeque;

use super::ledger::MAX_BYTES;
use super::shared_ledger::{Write, excess_request, forget_request};
use super::task::job::{Input, StoreCall, TaskScope};
use super::{Level, StoreReply, StoreRequest};

const MAX_BATCH_BYTES: usize = 256 << 10;

/// Oldest first. While any write waits, all later ones join it, so that they keep their order.
#[derive(Debug, Default)]
pub(super) struct Backlog {
    writes: VecDeque<Write>,
    bytes: usize,
    /// The oldest are with a [`CatchUp`].
    is_being_copied: bool,
    dropped: u64,
}

impl Backlog {
    pub(super) fn is_waiting(&self) -> bool {
        self.is_being_copied || !self.writes.is_empty()
    }

    pub(super) fn add(&mut self, write: Write) {
        self.bytes += write.size();
        self.writes.push_back(write);
        while self.bytes > MAX_BYTES && self.pop().is_some() {
            self.dropped += 1;
        }
    }

    fn pop(&mut self) -> Option<Write> {
        self.writes
            .pop_front()
            .inspect(|write| self.bytes -= write.size())
    }

    fn take_batch(&mut self) -> Vec<Write> {
        let rest = self.bytes.saturating_sub(MAX_BATCH_BYTES);
        let batch: Vec<_> =
            std::iter::from_fn(|| (self.bytes > rest).then(|| self.pop())?).collect();
        self.is_being_copied = !batch.is_empty();
        batch
    }

    fn put_back(&mut self, batch: Vec<Write>) {
        self.bytes += batch.iter().map(Write::size).sum::<usize>();
        batch
            .into_iter()
            .rev()
            .for_each(|write| self.writes.push_front(write));
        self.is_being_copied = false;
    }
}

/// Copies one batch. A write that got no answer may have been carried out, so it asks that first.
#[derive(Debug)]
pub(super) struct CatchUp {
    batch: Vec<Write>,
    pub(super) call: StoreCall,
    is_writing: bool,
}

impl CatchUp {
    /// `None` if nothing waits.
    pub(super) fn start(cx: &mut TaskScope) -> Option<Self> {
        let batch = Some(cx.state.backlog.lock().take_batch()).filter(|batch| !batch.is_empty())?;
        let questions = batch.iter().map(Write::receipt_request).collect();
        Some(Self {
            batch,
            call: StoreCall::start(StoreRequest::Redis(questions), cx),
            is_writing: false,
        })
    }

    /// Once it is over, says whether the batch is in Redis.
    pub(super) fn advance(&mut self, input: Input<'_>, cx: &mut TaskScope) -> Option<bool> {
        let StoreReply::Redis(mut replies) = self.call.reply(input, cx.now)? else {
            cx.state
                .backlog
                .lock()
                .put_back(std::mem::take(&mut self.batch));
            return Some(false);
        };
        if !self.is_writing {
            let missing = self
                .batch
                .iter()
                .zip(replies)
                .filter(|(_, receipt)| receipt.is_empty());
            let commands = missing
                .flat_map(|(write, _)| write.commands.clone())
                .chain([excess_request()]);
            (self.call, self.is_writing) = (
                StoreCall::start(StoreRequest::Redis(commands.collect()), cx),
                true,
            );
            return None;
        }
        let forgetting = forget_request(&replies.pop().unwrap_or_default());
        let dropped = {
            let mut backlog = cx.state.backlog.lock();
            // First, since a later write may bring one of these runs back.
            backlog.put_back(Vec::from_iter(
                (!forgetting.is_empty()).then(|| Write::repeatable(forgetting)),
            ));
            std::mem::take(&mut backlog.dropped)
        };
        if dropped > 0 {
            let line = format!(
                "Redis was away for too long, so the oldest {dropped} writes to the ledger are lost"
            );
            cx.out.log(Level::Warn, &line);
        }
        Some(true)
    }
}
