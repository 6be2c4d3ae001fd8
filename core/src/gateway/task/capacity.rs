//! Counts the requests, turns and memory of all tasks together, for the gateway's limits.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

#[derive(Clone, Debug, Default)]
pub(in crate::gateway) struct Capacity {
    pub(in crate::gateway) requests: Gauge,
    pub(in crate::gateway) turns: Gauge,
    pub(in crate::gateway) held_bytes: Gauge,
}

/// The sum of its live shares.
#[derive(Clone, Debug, Default)]
pub(in crate::gateway) struct Gauge(Arc<AtomicUsize>);

impl Gauge {
    pub(in crate::gateway) fn get(&self) -> usize {
        self.0.load(Ordering::Relaxed)
    }

    /// A new share, of amount zero.
    pub(in crate::gateway) fn share(&self) -> Share {
        Share {
            total: self.0.clone(),
            amount: 0,
        }
    }
}

/// One task's part of a gauge. It is given back on drop, however the task ends.
#[derive(Debug)]
pub(in crate::gateway) struct Share {
    total: Arc<AtomicUsize>,
    amount: usize,
}

impl Share {
    /// Changes the share, and returns the new total if that made it grow.
    pub(in crate::gateway) fn set(&mut self, amount: usize) -> Option<usize> {
        let before = std::mem::replace(&mut self.amount, amount);
        if amount > before {
            return Some(
                self.total.fetch_add(amount - before, Ordering::Relaxed) + amount - before,
            );
        }
        if amount < before {
            self.total.fetch_sub(before - amount, Ordering::Relaxed);
        }
        None
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.set(0);
    }
}
