//! Markup that is not a call: think tags, control tags, and a closer with nothing to close.

use super::{Hidden, Opening, bracket};
use crate::text::Context;
use crate::text::cursor::{Cursor, Miss, Scan, require};

pub(super) const MARKERS: &[&str] = &["<think>", "</think>", "<agent_", "</agent_"];

const AGENT_TAGS: &[(&str, Hidden)] = &[
    ("<agent_final>", Hidden::FinalOpen),
    ("</agent_final>", Hidden::FinalClose),
    ("<agent_blocked>", Hidden::Other),
    ("</agent_blocked>", Hidden::Other),
];

pub(super) fn open(cursor: &mut Cursor<'_>, context: &Context<'_>) -> Scan<Opening> {
    let position = context.position;
    if !position.after_prose && cursor.maybe_tag("<think>")? {
        let aside = Opening::Aside(end_of_think, Hidden::Other);
        return Ok(if position.in_reasoning { Opening::Hidden(Hidden::Other) } else { aside });
    }
    if cursor.maybe(end_of_think)?.is_some() {
        return Ok(Opening::Hidden(Hidden::EndOfReasoning));
    }
    require(context.gate.reads_text() && !position.in_reasoning)?;
    if cursor.maybe(bracket::closer)?.is_some() {
        return Ok(Opening::Hidden(Hidden::OrphanCloser));
    }
    for &(tag, hidden) in AGENT_TAGS {
        if cursor.maybe_tag(tag)? {
            return Ok(Opening::Hidden(hidden));
        }
    }
    Err(Miss::No)
}

fn end_of_think(cursor: &mut Cursor<'_>) -> Scan {
    cursor.tag("</think>")
}
