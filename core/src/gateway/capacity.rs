//! How much all requests together are using.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

#[derive(Clone, Debug, Default)]
pub(super) struct Capacity {
    pub(super) requests: Gauge,
    pub(super) turns: Gauge,
    pub(super) held_bytes: Gauge,
}

/// The sum of its live shares.
#[derive(Clone, Debug, Default)]
pub(super) struct Gauge(Arc<AtomicUsize>);

impl Gauge {
    pub(super) fn get(&self) -> usize {
        self.0.load(Ordering::Relaxed)
    }

    /// A share of nothing.
    pub(super) fn share(&self) -> Share {
        Share {
            total: self.0.clone(),
            amount: 0,
        }
    }
}

/// One task's part of a gauge. It is given back on drop, however the task ends.
#[derive(Debug)]
pub(super) struct Share {
    total: Arc<AtomicUsize>,
    amount: usize,
}

impl Share {
    /// Changes the share, and returns the new total if that made it grow.
    pub(super) fn set(&mut self, amount: usize) -> Option<usize> {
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
