//! A value that several tasks share.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// A mutex whose clones refer to the same value. It ignores poisoning, so that a panic in one
/// task does not make the value unusable for the others.
#[derive(Debug, Default)]
pub(crate) struct Locked<T>(Arc<Mutex<T>>);

impl<T> Locked<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(Arc::new(Mutex::new(value)))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T> Clone for Locked<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}
