//! A queue of log lines, and the thread that writes them.
//!
//! tracing-appender has one, but reports a stuck writer at exit by printing, which then blocks on the same pipe.

use std::io::{self, Write};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;
use std::time::Duration;

/// The core bounds a line at 1,000 characters.
const MAX_LINES: usize = 4096;
const DRAIN_TIME: Duration = Duration::from_secs(1);

/// A process has one log.
static LOST: AtomicU64 = AtomicU64::new(0);

pub(crate) fn lost_lines() -> u64 {
    LOST.load(Relaxed)
}

#[derive(Clone, Debug)]
pub(crate) struct Spool(SyncSender<Item>);

enum Item {
    Line(Vec<u8>),
    /// Dropped once all before it is written.
    Mark {
        _waiter: mpsc::Sender<()>,
    },
}

pub(crate) fn start(writer: impl Write + Send + 'static) -> Spool {
    let (queue, items) = mpsc::sync_channel(MAX_LINES);
    thread::spawn(move || write_all(&items, writer));
    Spool(queue)
}

fn write_all(items: &Receiver<Item>, mut writer: impl Write) {
    let mut reported = 0;
    for first in items {
        let mut is_working = true;
        for item in [first].into_iter().chain(items.try_iter()) {
            if let Item::Line(line) = item {
                is_working = writer.write_all(&line).is_ok();
                LOST.fetch_add(u64::from(!is_working), Relaxed);
            }
        }
        // The loss is reported now, when the queue is sure to have room for that line.
        let lost = lost_lines();
        if is_working && lost > reported {
            tracing::error!(
                "{} log lines were lost, since the log did not take them",
                lost - reported
            );
            reported = lost;
        }
    }
}

impl Spool {
    /// Waits briefly until the queued lines are written. If the queue is full the writer is stuck,
    /// and is not waited for.
    pub(crate) fn drain(&self) {
        let (mark, written) = mpsc::channel();
        if self.0.try_send(Item::Mark { _waiter: mark }).is_ok() {
            let _ = written.recv_timeout(DRAIN_TIME);
        }
    }
}

/// Each write is one whole line.
impl Write for Spool {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if self.0.try_send(Item::Line(line.into())).is_err() {
            LOST.fetch_add(1, Relaxed);
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
