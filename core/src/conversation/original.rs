//! Keeps a part of the request as the client wrote it, so that it can be forwarded if nothing has changed it.
//!
//! Whether a part has changed is found by comparing it with a copy made when it was decoded. Code that edits a
//! conversation therefore has no flag to remember, and a forgotten edit cannot be lost.

use std::sync::Arc;

use crate::json::Json;

/// The client's JSON of a `T`, and the `T` that it was decoded to. It is empty for a part that toolgate made, or
/// that must be rewritten for this upstream.
#[derive(Clone, Debug)]
pub(crate) struct Original<T>(Option<Arc<(Json, T)>>);

impl<T: Clone + PartialEq> Original<T> {
    pub(crate) fn new(json: Json, decoded: &T) -> Self {
        Self(Some(Arc::new((json, decoded.clone()))))
    }

    /// The client's JSON, if `now` still equals what it was decoded to.
    pub(crate) fn if_unchanged(&self, now: &T) -> Option<&Json> {
        let (json, decoded) = self.0.as_deref()?;
        if decoded == now { Some(json) } else { None }
    }

    pub(crate) fn forget(&mut self) {
        self.0 = None;
    }

    /// This clone's share of the memory that the copy takes. `owned` measures what a `T` holds on the heap.
    pub(super) fn footprint(&self, owned: impl Fn(&T) -> usize) -> usize {
        self.0.as_ref().map_or(0, |shared| {
            (size_of::<(Json, T)>() + owned(&shared.1)) / Arc::strong_count(shared)
        })
    }
}

impl<T> Default for Original<T> {
    fn default() -> Self {
        Self(None)
    }
}

/// Two parts are equal if they say the same, wherever they came from.
impl<T> PartialEq for Original<T> {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}
