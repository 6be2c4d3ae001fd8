//! Finds out what the marker at one place in prose starts: a call, reasoning, or nothing but itself.
//!
//! It tries each reader of `header` in turn, and hands a call to its reader in `body`.

use super::body::{self, Block, Body};
use super::header::{Header, Lead, lone_closer};
use super::{Context, Hidden};
use crate::family::cursor::{Cursor, Miss, Scan, require};
use crate::family::{FamilyId, FamilySet};
use crate::gate::{Arguments, Candidate};

const AGENT_TAGS: &[(&str, Hidden)] = &[
    ("<agent_final>", Hidden::FinalOpen),
    ("</agent_final>", Hidden::FinalClose),
    ("<agent_blocked>", Hidden::Other),
    ("</agent_blocked>", Hidden::Other),
];

#[derive(Debug)]
pub(super) enum Opening {
    Call(Box<dyn Body>),
    /// A call's header with no payload after it. It is a broken call, unless a sentence names it.
    EmptyCall(Box<dyn Body>),
    /// The text ends inside a call's header. It is a truncated call, unless a sentence names it.
    UnfinishedCall(Box<dyn Body>),
    /// A payload with no marker, which may turn out to be prose.
    Maybe(Box<dyn Body>),
    /// Reasoning in this family's markers.
    Reasoning(FamilyId),
    /// An opener of reasoning where none can begin. It stays prose.
    NamedReasoning,
    Hidden(Hidden),
}

impl Opening {
    pub(super) fn is_block(&self) -> bool {
        matches!(
            self,
            Self::Call(_) | Self::EmptyCall(_) | Self::UnfinishedCall(_) | Self::Maybe(_)
        )
    }
}

/// Tries readers in turn at one place. The first that matches, or needs more text, decides.
struct Attempts<'a> {
    text: &'a str,
    may_wait: bool,
    is_unfinished: bool,
    /// The text has ended inside what is surely a call of this family.
    truncated: Option<FamilyId>,
}

/// `Err` ends the search, with its outcome.
type Searching = Result<(), Scan<(Opening, usize)>>;

/// Reads the marker that `text` starts with, and gives its length. `More` only while more can come.
pub(super) fn open(text: &str, context: &Context<'_>) -> Scan<(Opening, usize)> {
    let may_wait = !context.flow.has_ended();
    let mut attempts = Attempts {
        text,
        may_wait,
        is_unfinished: false,
        truncated: None,
    };
    if let Err(outcome) = attempts.all(context) {
        return outcome;
    }
    match attempts.truncated {
        Some(id) => {
            let call = Candidate::new(None, Arguments::Truncated);
            let block = Block::new(context.families[id].format, call, 0..text.len(), text.len());
            Ok((Opening::UnfinishedCall(body::whole(block)), text.len()))
        }
        None if attempts.is_unfinished && context.position.right_after_block => {
            Ok((Opening::Hidden(Hidden::Trailer), text.len()))
        }
        None => Err(Miss::No),
    }
}

/// The length of the shortest opener of a call or a section that `text` starts with, whatever follows it.
pub(super) fn call_opener(text: &str, context: &Context<'_>) -> Scan<usize> {
    require(text.starts_with(|first: char| !first.is_alphanumeric()))?;
    let mut shortest: Option<usize> = None;
    for id in context.families.candidates(text.as_bytes(), false) {
        let family = &context.families[id];
        for opener in [&family.section.open, &family.call.open] {
            let mut cursor = Cursor::new(text, 0);
            match opener.read(&mut cursor) {
                Ok(_) => shortest = Some(cursor.at().min(shortest.unwrap_or(usize::MAX))),
                Err(Miss::More) if !context.flow.has_ended() => return Err(Miss::More),
                Err(_) => {}
            }
        }
    }
    shortest.ok_or(Miss::No)
}

/// Matches if `text` starts with an opener of reasoning or of a call.
pub(super) fn any_opener(text: &str, context: &Context<'_>) -> Scan {
    for id in context.families.candidates(text.as_bytes(), false) {
        let opener = &context.families[id].reasoning.open;
        if opener.stands_at(Cursor::new(text, 0))? {
            return Ok(());
        }
    }
    call_opener(text, context).map(drop)
}

/// Whether the reasoning of this family ends here, and how long its closer is.
pub(super) fn closer_of_reasoning(id: FamilyId, text: &str, context: &Context<'_>) -> Scan<usize> {
    let family = &context.families[id];
    let mut cursor = Cursor::new(text, 0);
    // A server may have dropped the end of a message, and then the next one's header is all there is.
    for header in [&family.call.open, &family.framing, &family.reasoning.open] {
        if !family.message_end.is_absent() && header.stands_at(cursor)? {
            return Ok(0);
        }
    }
    family.reasoning.close.read(&mut cursor)?;
    Ok(cursor.at())
}

impl Attempts<'_> {
    fn all(&mut self, context: &Context<'_>) -> Searching {
        let position = context.position;
        let reads_text = context.gate.reads_text();
        let is_unmarked = position.at_answer_start() && reads_text && self.may_be_unmarked(context);
        let candidates = context
            .families
            .candidates(self.text.as_bytes(), is_unmarked);
        let call = |header: Header| match header.lead {
            Lead::Nothing => Opening::Maybe(body::open(header, context)),
            _ if header.lacks_payload => Opening::EmptyCall(body::open(header, context)),
            _ => Opening::Call(body::open(header, context)),
        };
        if let Some(list) = position.in_list {
            self.one(Some(list.0), |cursor| {
                Header::next_item(list, cursor, context).map(call)
            })?;
        }
        if reads_text {
            for id in candidates {
                self.one(Some(id), |cursor| {
                    Header::read(id, cursor, context).map(call)
                })?;
            }
            self.one(None, |cursor| Header::openerless(cursor, context).map(call))?;
        }
        self.one(None, |cursor| trailer(candidates, cursor, context))?;
        for id in candidates {
            self.one(None, |cursor| framing(id, cursor, context))?;
        }
        self.one(None, |cursor| {
            lone_closer(cursor, context).map(|()| Opening::Hidden(Hidden::LoneEndOfReasoning))
        })?;
        self.one(None, |cursor| control(cursor, context))
    }

    /// Whether the text starts with a list, or with what may grow to a tool's name.
    fn may_be_unmarked(&self, context: &Context<'_>) -> bool {
        let word = Cursor::new(self.text, 0).name_so_far();
        self.text.starts_with('[')
            || !word.is_empty()
                && context
                    .gate
                    .may_know(word.split(':').next().unwrap_or(word))
    }

    #[inline]
    fn one(
        &mut self,
        family: Option<FamilyId>,
        read: impl FnOnce(&mut Cursor<'_>) -> Scan<Opening>,
    ) -> Searching {
        let mut cursor = Cursor::new(self.text, 0);
        match read(&mut cursor) {
            Ok(opening) => return Err(Ok((opening, cursor.at()))),
            Err(Miss::No) => {}
            Err(Miss::More) if self.may_wait => return Err(Err(Miss::More)),
            Err(Miss::More) => {
                self.is_unfinished = true;
                if cursor.committed {
                    self.truncated = self.truncated.or(family);
                }
            }
        }
        Ok(())
    }
}

/// Markup that may follow a block: a closer said twice, or the end of a section or a list.
fn trailer(candidates: FamilySet, cursor: &mut Cursor<'_>, context: &Context<'_>) -> Scan<Opening> {
    require(context.position.right_after_block)?;
    for pattern in candidates.flat_map(|id| context.families[id].trailers()) {
        if pattern.take(cursor)? {
            return Ok(Opening::Hidden(Hidden::Trailer));
        }
    }
    cursor.tag("]")?;
    Ok(Opening::Hidden(Hidden::Trailer))
}

/// A family's markers around its reasoning, its messages and its answer.
fn framing(id: FamilyId, cursor: &mut Cursor<'_>, context: &Context<'_>) -> Scan<Opening> {
    let family = &context.families[id];
    let position = context.position;
    let has_messages = !family.message_end.is_absent();
    require(!(has_messages && position.in_reasoning))?;
    let may_reason = has_messages || !position.after_prose;
    if may_reason && family.reasoning.open.take(cursor)? {
        return Ok(if position.in_reasoning {
            Opening::Hidden(Hidden::Other)
        } else {
            Opening::Reasoning(id)
        });
    }
    // An answer's tags are ordinary words, unless they come just where the family writes them.
    let may_answer =
        position.at_answer_start() && position.after_reasoning && context.gate.reads_text();
    let is_open = position.framed_by == Some(id);
    let markers = [
        (true, &family.framing),
        (may_answer, &family.answer.open),
        (is_open, &family.answer.close),
        (is_open, &family.message_end),
    ];
    for (counts_here, marker) in markers {
        if counts_here && marker.take(cursor)? {
            return Ok(Opening::Hidden(Hidden::Framing(id)));
        }
    }
    family.reasoning.open.read(cursor)?;
    Ok(Opening::NamedReasoning)
}

/// toolgate's own tags, and the taught closer with nothing to close.
fn control(cursor: &mut Cursor<'_>, context: &Context<'_>) -> Scan<Opening> {
    require(context.gate.reads_text() && !context.position.in_reasoning)?;
    if context.families[context.families.taught]
        .trailer
        .take(cursor)?
    {
        return Ok(Opening::Hidden(Hidden::OrphanCloser));
    }
    require(context.knows_agent_tags())?;
    for &(tag, hidden) in AGENT_TAGS {
        if cursor.maybe_tag(tag)? {
            return Ok(Opening::Hidden(hidden));
        }
    }
    Err(Miss::No)
}
