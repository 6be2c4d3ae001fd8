//! Markup that is neither a call nor reasoning: control tags, and a closer with nothing to close.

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
    require(context.gate.reads_text() && !context.position.in_reasoning)?;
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
