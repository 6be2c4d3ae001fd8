//! The readers of what follows a call's header, one for each grammar.
//!
//! They may use `header`, `leftover`'s types, `json`, and the gate's types.

mod bare;
mod broken;
mod elements;
mod ending;
mod json;
mod literal;
mod python;
mod quoted;
mod tags;
mod tail;
mod values;

use std::fmt::Debug;
use std::ops::Range;

use super::Context;
use super::header::{Header, Lead};
use super::leftover::BlockEnd;
use crate::family::{FamilyId, Grammar};
use crate::gate::{Arguments, Candidate};
use crate::types::event::Format;

/// Reads one block as it grows.
pub(super) trait Body: CloneBody + Debug + Send + Sync {
    /// `text` starts with the block's header, and with all that earlier calls were given.
    /// `None` asks for more, which it may not once the flow has ended.
    fn read(&mut self, text: &str, context: &Context<'_>) -> Option<Progress>;

    /// The block's calls as far as `read` has seen them in `text`. The last one's arguments may be
    /// unfinished, and have only what more text is unlikely to change.
    fn preview(&self, text: &str, context: &Context<'_>) -> Vec<Candidate>;
}

/// Lets a boxed reader be cloned.
pub(super) trait CloneBody {
    fn clone_body(&self) -> Box<dyn Body>;
}

impl<T: Body + Clone + 'static> CloneBody for T {
    fn clone_body(&self) -> Box<dyn Body> {
        Box::new(self.clone())
    }
}

impl Clone for Box<dyn Body> {
    fn clone(&self) -> Self {
        self.as_ref().clone_body()
    }
}

/// A block that is not settled yet: where it stands in the held text, and its calls so far.
#[derive(Clone, Debug)]
pub(crate) struct Preview {
    pub(crate) range: Range<usize>,
    pub(crate) calls: Vec<Candidate>,
}

/// The result of reading a body. `is_broken_call` says that a call was begun and may not have ended.
#[derive(Clone, Debug)]
pub(super) enum Progress {
    Block(Block),
    /// So many bytes are prose, whatever markers they hold.
    Prose {
        len: usize,
        is_broken_call: bool,
    },
    /// It is prose after all, and may hold markers.
    NoBlock {
        searched: usize,
        is_broken_call: bool,
    },
}

/// One or more calls written as text.
#[derive(Clone, Debug)]
pub(crate) struct Block {
    pub(crate) format: Format,
    pub(crate) calls: Vec<Candidate>,
    /// From the tool's name to the end of its arguments: what a quotation would have copied.
    /// The closer starts after it.
    pub(crate) payload: Range<usize>,
    /// It is the last text of the round, so there is nothing after it to cut.
    pub(crate) ends_round: bool,
    /// It stands inside a broken call, so it may be part of a value. It must not run, and is no example.
    pub(crate) may_be_data: bool,
    /// It is an item of a JSON list of calls.
    pub(crate) is_list_item: bool,
    pub(super) len: usize,
    pub(super) in_list: Option<(FamilyId, Lead)>,
    /// It is broken before its end, which is then unknown.
    pub(super) is_open_ended: bool,
    /// `None` if no value of it could go on.
    pub(super) end: Option<BlockEnd>,
}

/// The reader of what follows `header`.
pub(super) fn open(header: Header, context: &Context<'_>) -> Box<dyn Body> {
    let family = &context.families[header.family];
    if let Some(len) = header.ends_at {
        let call = Candidate::new(header.tool(), Arguments::Json("{}".into()));
        return whole(Block::new(
            family.format,
            call,
            header.payload_start()..header.start,
            len,
        ));
    }
    match family.grammar {
        Some(Grammar::Tags) => Box::new(tags::TagBody::new(header)),
        Some(Grammar::Elements) => Box::new(elements::ElementsBody::new(header)),
        Some(Grammar::Quoted) => Box::new(quoted::QuotedBody::new(header)),
        Some(Grammar::Python) => Box::new(python::PythonBody::new(header)),
        _ if family.is_whole_answer => Box::new(bare::BareCalls::new(header.family)),
        _ => Box::new(json::JsonBody::new(header)),
    }
}

/// A block that is all header.
pub(super) fn whole(block: Block) -> Box<dyn Body> {
    Box::new(Some(block))
}

impl Body for Option<Block> {
    fn read(&mut self, _: &str, _: &Context<'_>) -> Option<Progress> {
        self.take().map(Progress::Block)
    }

    fn preview(&self, _: &str, _: &Context<'_>) -> Vec<Candidate> {
        self.iter().flat_map(|block| block.calls.clone()).collect()
    }
}

impl Block {
    pub(super) fn new(format: Format, call: Candidate, payload: Range<usize>, len: usize) -> Self {
        Self::of_calls(format, vec![call], payload, len)
    }

    pub(super) fn of_calls(
        format: Format,
        calls: Vec<Candidate>,
        payload: Range<usize>,
        len: usize,
    ) -> Self {
        Self {
            format,
            calls,
            payload,
            ends_round: false,
            may_be_data: false,
            is_list_item: false,
            len,
            in_list: None,
            is_open_ended: false,
            end: None,
        }
    }

    pub(super) fn is_readable(&self) -> bool {
        self.calls.iter().all(Candidate::is_readable)
    }

    /// Whether it is broken in a way that hides where it ends. `text` starts with it.
    pub(super) fn is_left_open(&self, text: &str) -> bool {
        self.is_open_ended
            || !self.is_readable() && has_open_quote_or_brace(&text[self.payload.clone()])
    }
}

fn has_open_quote_or_brace(payload: &str) -> bool {
    let count = |mark| payload.matches(mark).count();
    count("{") > count("}") || (count("\"") - count("\\\"")) % 2 == 1
}

/// Whether the last line of `text` is only indentation.
fn ends_at_line_start(text: &str) -> bool {
    text.trim_end_matches([' ', '\t']).ends_with('\n')
}
