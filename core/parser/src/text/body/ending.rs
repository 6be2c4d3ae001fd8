//! The result that `tail` and `broken` give to `json`: where a block ends, and its payload as valid JSON.

use crate::json::repair::{Refusal, Repaired};

/// How a block ended.
#[derive(Debug)]
pub(super) struct Ending {
    pub(super) json: Result<Repaired, Refusal>,
    /// Where the payload ends, with its debris and its fence.
    pub(super) payload_end: usize,
    pub(super) len: usize,
    pub(super) by: EndedBy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum EndedBy {
    Closer,
    TextEnd,
    Other,
}

impl Ending {
    pub(super) fn too_deep(len: usize) -> Self {
        Self {
            json: Err(Refusal::TooDeep),
            payload_end: len,
            len,
            by: EndedBy::Other,
        }
    }
}
