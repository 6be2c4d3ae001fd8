//! Mistral: `[TOOL_CALLS] [{"name": …, "arguments": {…}}, …]` and `[TOOL_CALLS]Bash[ARGS]{…}`.
//!
//! Each item of a list is a block of its own, so a list that runs away is cut like any other runaway.

use super::{Opening, Syntax, bare_json, bracket};
use crate::text::Context;
use crate::text::body::json::{Form, Lead};
use crate::text::cursor::{Cursor, Scan};
use crate::types::event::Format;

pub(super) const SYNTAX: Syntax = Syntax {
    trailer: |cursor| cursor.any(&["]", "</s>"]),
    markers: &["[ARGS]"],
    ..Syntax::new(Format::Mistral, open)
};
const FORM: Form = Form { format: Format::Mistral, closer: bracket::either_closer };

fn open(cursor: &mut Cursor<'_>, context: &Context<'_>) -> Scan<Opening> {
    if context.position.in_list && cursor.maybe_tag(",")? {
        return Ok(FORM.header(cursor, Lead::List)?.open());
    }
    cursor.tag("[TOOL_CALLS]")?;
    cursor.space()?;
    if cursor.maybe_tag("[")? {
        return Ok(FORM.header(cursor, Lead::List)?.open());
    }
    let (name_at, name) = (cursor.at(), cursor.name()?);
    cursor.space()?;
    cursor.committed = true;
    if cursor.maybe_tag("[CALL_ID]")? {
        cursor.name()?;
    }
    cursor.tag("[ARGS]")?;
    FORM.arguments(cursor, name, name_at)
}

pub(super) fn next_item(cursor: &mut Cursor<'_>, context: &Context<'_>) -> Scan {
    cursor.tag(",")?;
    cursor.space()?;
    bare_json::call_object(cursor, context)
}
