//! The numbered events of a Responses stream.

use crate::base::write::{ToJson, members, put};

/// Writes events, or swallows them when the reply does not stream.
#[derive(Debug)]
pub(super) struct NumberedEvents {
    pub(super) out: Vec<u8>,
    pub(super) enabled: bool,
    sequence: u64,
}

impl NumberedEvents {
    pub(super) fn new(enabled: bool) -> Self {
        Self {
            out: Vec::new(),
            enabled,
            sequence: 0,
        }
    }

    pub(super) fn has_begun(&self) -> bool {
        self.sequence > 0
    }

    /// Writes `response.<name>`.
    pub(super) fn event(&mut self, name: &str, members: impl ToJson) {
        if self.enabled {
            let (out, name) = (&mut self.out, name.as_bytes());
            put!(
                out,
                b"event: response.",
                name,
                b"\ndata: {\"type\":\"response.",
                name
            );
            put!(
                out,
                br#"","sequence_number":"#,
                self.sequence,
                members,
                b"}\n\n"
            );
            self.sequence += 1;
        }
    }

    /// Writes `response.output_item.<stage>`.
    pub(super) fn item(&mut self, stage: &str, index: u64, item: impl ToJson) {
        self.event(
            &format!("output_item.{stage}"),
            members! { "output_index": index, "item": item },
        );
    }

    /// Ends an item, and gives its JSON for the response's last event.
    pub(super) fn done(&mut self, index: u64, item: impl ToJson) -> Vec<u8> {
        let item = item.to_bytes();
        self.item("done", index, &item);
        item
    }
}
