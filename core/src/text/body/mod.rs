//! Readers of what follows a format's header.

pub(super) mod json;
mod loose;
pub(super) mod tags;
mod tail;

use std::fmt::Debug;
use std::ops::Range;

use super::Context;
use crate::event::Format;
use crate::gate::Candidate;

/// Reads one block as it grows.
pub(super) trait Body: Debug + Send + Sync {
    /// `text` starts with the block's header, and with all that earlier calls were given.
    /// `None` asks for more, which it may not once the flow has ended.
    fn read(&mut self, text: &str, context: &Context<'_>) -> Option<Progress>;
}

#[derive(Debug)]
pub(super) enum Progress {
    Block(Block),
    /// So many bytes are prose, whatever markers they hold.
    Prose(usize),
    /// It is prose after all, and may hold markers.
    NoBlock {
        searched: usize,
    },
}

/// One or more calls written as text.
#[derive(Debug)]
pub(crate) struct Block {
    pub(crate) format: Format,
    pub(crate) calls: Vec<Candidate>,
    /// From the tool's name to the end of its arguments: what a quotation would have copied.
    /// The closer starts after it.
    pub(crate) payload: Range<usize>,
    /// The round ended with it, so there is nothing behind it to cut.
    pub(crate) ends_round: bool,
    pub(super) len: usize,
    pub(super) in_list: bool,
}

impl Block {
    pub(super) fn new(format: Format, call: Candidate, payload: Range<usize>, len: usize) -> Self {
        Self { format, calls: vec![call], payload, ends_round: false, len, in_list: false }
    }
}

/// Whether the last line of `text` is only indentation.
fn ends_at_line_start(text: &str) -> bool {
    text.trim_end_matches([' ', '\t']).ends_with('\n')
}
