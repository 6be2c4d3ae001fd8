//! Puts a line in Codex's status row while the model writes a long call.
//!
//! Codex shows the bold heading of the latest reasoning summary there, and stores an item only when it is
//! done. So the line is the summary of a reasoning item that is added and never done. That item is not in
//! the response's output either, and the next real item takes its index.

use super::stream::NumberedEvents;
use crate::base::ids::Ids;
use crate::base::write::{ToJson, members, object};

/// What Codex itself shows when it has no heading.
const USUAL_HEADING: &str = "Working";

#[derive(Debug)]
pub(super) struct StatusItem {
    id: String,
    index: u64,
    headings: u64,
}

impl StatusItem {
    pub(super) fn open(stream: &mut NumberedEvents, ids: &mut Ids, index: u64) -> Self {
        let id = ids.mint("rs_");
        let item = object! { "id": &id, "type": "reasoning", "summary": b"[]" };
        stream.item("added", index, item);
        Self {
            id,
            index,
            headings: 0,
        }
    }

    pub(super) fn show_call(&mut self, stream: &mut NumberedEvents, tool: &str, bytes: usize) {
        // A mark in the name could end the heading, or mean something to a terminal.
        let tool = tool.replace(|c: char| c == '*' || c.is_control(), "");
        let size = format!("{}.{} KB", bytes / 1000, bytes % 1000 / 100);
        self.show(stream, &format!("Writing a call to {tool}: {size}"));
    }

    /// Codex keeps the last heading until the task ends, so the usual one is put back.
    pub(super) fn abandon(mut self, stream: &mut NumberedEvents) {
        self.show(stream, USUAL_HEADING);
    }

    fn show(&mut self, stream: &mut NumberedEvents, heading: &str) {
        let place = members! { "item_id": &self.id, "output_index": self.index, "summary_index": self.headings }.to_bytes();
        let part = object! { "type": "summary_text", "text": "" };
        stream.event(
            "reasoning_summary_part.added",
            members! { ..&place, "part": part },
        );
        stream.event(
            "reasoning_summary_text.delta",
            members! { ..&place, "delta": format!("**{heading}**") },
        );
        self.headings += 1;
    }
}
