//! Every way to write a call, one file each. To add one, write its [`Syntax`] and list it here.

mod bare_json;
mod bracket;
mod control;
mod deepseek;
mod dsml;
mod gemma;
mod glm;
mod harmony;
mod hermes;
mod kimi;
mod minimax;
mod mistral;
mod pythonic;
mod qwen_coder;
mod reasoning;

pub(super) use bare_json::{call_object, end_of_turn};
pub(super) use reasoning::lone_closer as lone_end_of_reasoning;

use super::Context;
use super::body::json::Lead;
use super::body::{Block, Body, Progress};
use super::cursor::{Cursor, Marker, Miss, Scan, nothing};
use crate::gate::{Arguments, Candidate};
use crate::types::event::Format;

/// The formats that announce a call with a marker. Where two could read a text, the earlier does.
const MARKED: &[Syntax] = &[
    mistral::SYNTAX,
    bracket::SYNTAX,
    qwen_coder::SYNTAX,
    minimax::SYNTAX,
    glm::SYNTAX,
    hermes::SYNTAX,
    kimi::SYNTAX,
    deepseek::SYNTAX,
    dsml::SYNTAX,
    gemma::SYNTAX,
    harmony::SYNTAX,
];
/// The formats that are known for calls only once they are whole.
const UNMARKED: &[Syntax] = &[bare_json::SYNTAX, pythonic::SYNTAX];

type Open = fn(&mut Cursor<'_>, &Context<'_>) -> Scan<Opening>;

/// What the splitter needs to know of a format.
struct Syntax {
    format: Format,
    /// Reads a block's header.
    open: Open,
    /// Markup that may follow a block: a closer said twice, or the end of a section.
    trailer: Marker,
    /// How its markers start, for defusing them in tool results.
    markers: &'static [&'static str],
}

impl Syntax {
    const fn new(format: Format, open: Open) -> Self {
        Self { format, open, trailer: nothing, markers: &[] }
    }
}

/// What a header starts.
#[derive(Debug)]
pub(super) enum Opening {
    Call(Box<dyn Body>),
    /// Something that may turn out to be prose.
    Maybe(Box<dyn Body>),
    /// Reasoning, up to this marker.
    Aside(Marker, Hidden),
    /// An opener of reasoning where none can begin. It stays prose.
    NamedReasoning,
    Hidden(Hidden),
}

/// Markup that stands alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Hidden {
    /// More of the block before it.
    Trailer,
    /// A bracket closer with no block.
    OrphanCloser,
    EndOfReasoning,
    /// A closer whose opener was in the prompt.
    LoneEndOfReasoning,
    FinalOpen,
    FinalClose,
    Harmony,
    Other,
}

impl Opening {
    /// A block that is all header.
    pub(super) fn whole(block: Block) -> Self {
        Self::Call(Box::new(Whole(Some(block))))
    }
}

#[derive(Debug)]
struct Whole(Option<Block>);

impl Body for Whole {
    fn read(&mut self, _: &str, _: &Context<'_>) -> Option<Progress> {
        self.0.take().map(Progress::Block)
    }
}

/// Reads the header that `text` starts with, and gives its length. `More` only while more can come.
pub(super) fn open(text: &str, context: &Context<'_>) -> Scan<(Opening, usize)> {
    let calls = if context.gate.reads_text() { [MARKED, UNMARKED] } else { [&[][..]; 2] };
    let calls = calls.into_iter().flatten().map(|syntax| (syntax.open, Some(syntax.format)));
    let others: [Open; 4] = [trailer, harmony::open_message, reasoning::open, control::open];
    let (mut unfinished, mut truncated) = (false, None);
    for (open, format) in calls.chain(others.map(|open| (open, None))) {
        let mut cursor = Cursor::new(text, 0);
        match open(&mut cursor, context) {
            Ok(opening) => return Ok((opening, cursor.at())),
            Err(Miss::No) => {}
            Err(Miss::More) if !context.flow.has_ended() => return Err(Miss::More),
            Err(Miss::More) => {
                unfinished = true;
                truncated = truncated.or(format.filter(|_| cursor.committed));
            }
        }
    }
    match truncated {
        Some(format) => {
            let call = Candidate::new(None, Arguments::Truncated);
            Ok((Opening::whole(Block::new(format, call, 0..text.len(), text.len())), text.len()))
        }
        None if unfinished && context.position.right_after_block => {
            Ok((Opening::Hidden(Hidden::Trailer), text.len()))
        }
        None => Err(Miss::No),
    }
}

/// Whether another call starts here, inside a block that has `lead`.
pub(super) fn opens_call(cursor: Cursor<'_>, lead: Lead, context: &Context<'_>) -> Scan<bool> {
    if cursor.peek()? == b',' {
        return Ok(lead == Lead::List && cursor.sees(|cursor| mistral::next_item(cursor, context))?);
    }
    let position = super::Position { after_prose: true, in_list: false, ..context.position };
    for syntax in MARKED {
        if cursor.sees(|cursor| (syntax.open)(cursor, &Context { position, ..*context }))? {
            return Ok(true);
        }
    }
    Ok(false)
}

pub(super) fn markers() -> impl Iterator<Item = &'static &'static str> {
    MARKED.iter().chain(UNMARKED).flat_map(|syntax| syntax.markers).chain(control::MARKERS)
}

fn trailer(cursor: &mut Cursor<'_>, context: &Context<'_>) -> Scan<Opening> {
    if context.position.right_after_block {
        for syntax in MARKED.iter().chain(UNMARKED) {
            if cursor.maybe(syntax.trailer)?.is_some() {
                return Ok(Opening::Hidden(Hidden::Trailer));
            }
        }
    }
    Err(Miss::No)
}
