//! The numbered events of a Responses stream.

use crate::client::reply::write::{Piece, pieces, put};

/// Writes events, or swallows them when the reply does not stream.
#[derive(Debug)]
pub(super) struct Stream {
    pub(super) out: Vec<u8>,
    pub(super) enabled: bool,
    sequence: u64,
}

impl Stream {
    pub(super) fn new(enabled: bool) -> Self {
        Self { out: Vec::new(), enabled, sequence: 0 }
    }

    pub(super) fn has_begun(&self) -> bool {
        self.sequence > 0
    }

    /// Writes `response.<name>`: the members in `place`, each led by a comma, and then one more.
    pub(super) fn event(&mut self, name: &str, place: &[u8], key: &str, value: impl Piece) {
        if self.enabled {
            let (out, name) = (&mut self.out, name.as_bytes());
            put!(out, b"event: response.", name, b"\ndata: {\"type\":\"response.", name);
            put!(out, br#"","sequence_number":"#, self.sequence, place);
            put!(out, b",\"", key.as_bytes(), b"\":", value, b"}\n\n");
            self.sequence += 1;
        }
    }

    /// Writes `response.output_item.<stage>`.
    pub(super) fn item(&mut self, stage: Stage, index: u64, item: impl Piece) {
        let name = if stage == Stage::Added { "output_item.added" } else { "output_item.done" };
        self.event(name, &pieces!(br#","output_index":"#, index), "item", item);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    Added,
    Done,
}

/// The members by which an inner event names its item.
pub(super) fn place(id: &str, index: u64) -> Vec<u8> {
    pieces!(br#","item_id":"#, id, br#","output_index":"#, index)
}
