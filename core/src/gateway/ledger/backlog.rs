//! Keeps the ledger's writes while Redis is unreachable or full, and sends them when it takes
//! writes again.

use std::collections::VecDeque;
use std::mem;

use super::MAX_BYTES;
use super::redis::{self, Commands, Write};
use crate::gateway::Level;
use crate::gateway::task::job::{Input, StoreCall, TaskScope};
use crate::store::{StoreReply, StoreRequest};

const MAX_BATCH_BYTES: usize = 256 << 10;
/// A larger text, such as a stored response, does not wait for Redis. It would push out too many other writes.
const MAX_TEXT_BYTES: usize = MAX_BYTES / 4;
/// A process checks the ledger's size in Redis each time it has written this much.
const SIZE_CHECK_BYTES: usize = 1 << 20;

/// While any write waits, all later ones join it, so that they keep their order.
#[derive(Debug, Default)]
pub(in crate::gateway) struct Backlog {
    /// Oldest first.
    writes: VecDeque<Write>,
    bytes: usize,
    /// The oldest writes are with a [`CatchUp`].
    is_being_copied: bool,
    /// Writes that were dropped for want of room, and not logged yet.
    dropped: u64,
    /// Redis answers reads and refuses writes, and that has been logged.
    is_refused: bool,
    bytes_until_size_check: usize,
}

impl Backlog {
    pub(in crate::gateway) fn is_waiting(&self) -> bool {
        self.is_being_copied || !self.writes.is_empty()
    }

    pub(super) fn add(&mut self, mut write: Write) {
        let is_small = |word: &String| word.len() <= MAX_TEXT_BYTES;
        write.commands.retain(|words| words.iter().all(is_small));
        self.bytes += write.size();
        self.writes.push_back(write);
        while self.bytes > MAX_BYTES && self.pop().is_some() {
            self.dropped += 1;
        }
    }

    /// Counts the bytes of a write that is about to be sent.
    pub(super) fn is_size_check_due(&mut self, bytes: usize) -> bool {
        let left = self.bytes_until_size_check.checked_sub(bytes);
        self.bytes_until_size_check = left.unwrap_or(SIZE_CHECK_BYTES);
        left.is_none()
    }

    fn pop(&mut self) -> Option<Write> {
        let write = self.writes.pop_front()?;
        self.bytes -= write.size();
        Some(write)
    }

    fn take_batch(&mut self) -> Vec<Write> {
        let rest = self.bytes.saturating_sub(MAX_BATCH_BYTES);
        let mut batch = Vec::new();
        while self.bytes > rest
            && let Some(write) = self.pop()
        {
            batch.push(write);
        }
        self.is_being_copied = !batch.is_empty();
        batch
    }

    /// Ends a copy. `first` are sent before all that wait.
    fn put_back(&mut self, first: Vec<Write>) {
        for write in first.into_iter().rev() {
            self.bytes += write.size();
            self.writes.push_front(write);
        }
        self.is_being_copied = false;
    }
}

/// Copies one batch to Redis. A write that got no answer may have been carried out all the same, so
/// it first asks which of them were.
#[derive(Debug)]
pub(in crate::gateway) struct CatchUp {
    batch: Vec<Write>,
    pub(in crate::gateway) call: StoreCall,
    /// The commands that were sent. `None` while the receipts are still being read.
    sent: Option<Commands>,
}

impl CatchUp {
    /// `None` if nothing waits.
    pub(in crate::gateway) fn start(cx: &mut TaskScope) -> Option<Self> {
        let batch = cx.state.backlog.lock().take_batch();
        if batch.is_empty() {
            return None;
        }
        let questions = batch.iter().map(Write::receipt_request).collect();
        Some(Self {
            batch,
            call: StoreCall::start(StoreRequest::Redis(questions), cx),
            sent: None,
        })
    }

    /// Once it is over, says whether the batch is in Redis.
    pub(in crate::gateway) fn advance(
        &mut self,
        input: Input<'_>,
        cx: &mut TaskScope,
    ) -> Option<bool> {
        match (self.call.reply(input, cx.now)?, self.sent.take()) {
            (StoreReply::Redis(receipts), None) => {
                self.send_missing(&receipts, cx);
                None
            }
            (StoreReply::Redis(replies), Some(sent)) => {
                Self::finish(redis::follow_up(&sent, &replies), cx);
                Some(true)
            }
            (reply, sent) => {
                let mut backlog = cx.state.backlog.lock();
                backlog.put_back(mem::take(&mut self.batch));
                // Redis answered the read of the receipts and then failed the write. Most often it
                // is full.
                if let (StoreReply::Failed(cause), Some(_)) = (reply, sent)
                    && !mem::replace(&mut backlog.is_refused, true)
                {
                    let line =
                        format!("Redis refuses writes, so runs are not shared for now: {cause}");
                    cx.out.log(Level::Warn, &line);
                }
                Some(false)
            }
        }
    }

    fn send_missing(&mut self, receipts: &[Vec<String>], cx: &mut TaskScope) {
        let mut commands = Vec::new();
        let mut bytes = 0;
        for (write, receipt) in self.batch.iter().zip(receipts) {
            if receipt.is_empty() {
                commands.extend(write.commands.iter().cloned());
                bytes += write.size();
            }
        }
        commands.push(redis::count_check());
        if cx.state.backlog.lock().is_size_check_due(bytes) {
            commands.extend(redis::size_check());
        }
        self.call = StoreCall::start(StoreRequest::Redis(commands.clone()), cx);
        self.sent = Some(commands);
    }

    fn finish(follow_up: Commands, cx: &mut TaskScope) {
        // It goes first, since a later write may bring back a run that it deletes.
        let mut first = Vec::new();
        if !follow_up.is_empty() {
            first.push(Write::new(cx.state.ids.lock().mint(""), follow_up, cx.now));
        }
        let mut backlog = cx.state.backlog.lock();
        backlog.put_back(first);
        if mem::take(&mut backlog.is_refused) {
            cx.out.log(Level::Info, "Redis takes writes again");
        }
        let dropped = mem::take(&mut backlog.dropped);
        if dropped > 0 {
            let line = format!(
                "Redis was away for too long, so the oldest {dropped} writes to the ledger are lost"
            );
            cx.out.log(Level::Warn, &line);
        }
    }
}
