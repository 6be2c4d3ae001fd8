//! One round's bytes in, events out.
#![allow(missing_docs)]

mod options;

pub use options::ParserOptions;
#[allow(unused_imports)]
pub(crate) use options::{StrictProse, ToolResults};

use crate::{Dialect, Event, Stop, Tools};

#[derive(Debug)]
pub struct Parser;

impl Parser {
    pub fn new(_dialect: Dialect, _tools: Tools, _options: ParserOptions) -> Self {
        Self
    }
    /// Bytes of a 200 response's body.
    pub fn feed(&mut self, _bytes: &[u8]) {
        unimplemented!()
    }
    /// A plain delta of the answer, for a host with no SSE.
    pub fn feed_text(&mut self, _text: &str) {
        unimplemented!()
    }
    pub fn feed_reasoning(&mut self, _text: &str) {
        unimplemented!()
    }
    /// The body ended cleanly.
    pub fn finish(&mut self) {
        unimplemented!()
    }
    /// Ends a round of plain deltas.
    pub fn finish_with(&mut self, _stop: Stop) {
        unimplemented!()
    }
    /// The connection broke: `End` if the finish reason had come, else `Failed` (`Disconnected`).
    pub fn abort(&mut self, _cause: &str) {
        unimplemented!()
    }
    pub fn poll(&mut self) -> Option<Event<'_>> {
        unimplemented!()
    }
    /// Whether the model has produced anything, shown or held.
    pub(crate) fn has_content(&self) -> bool {
        unimplemented!()
    }
    /// Whether the finish reason has come, so that only usage can follow.
    pub(crate) fn has_stop_reason(&self) -> bool {
        unimplemented!()
    }
    pub(crate) fn held_bytes(&self) -> usize {
        unimplemented!()
    }
}
