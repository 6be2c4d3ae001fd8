//! `[TOOL CALL]{"name": …, "arguments": {…}}[END TOOL CALL]`, the form that prompt mode teaches.

use super::{Opening, Syntax, hermes};
use crate::text::Context;
use crate::text::body::json::{Form, Lead};
use crate::text::cursor::{Cursor, Scan};
use crate::types::event::Format;

pub(super) const SYNTAX: Syntax = Syntax {
    trailer: closer,
    markers: &["[tool call", "[toolcall", "[end tool call", "[/tool call"],
    ..Syntax::new(Format::Bracket, open)
};
const FORM: Form = Form { format: Format::Bracket, closer: either_closer };

fn open(cursor: &mut Cursor<'_>, context: &Context<'_>) -> Scan<Opening> {
    cursor.tag("[")?;
    tool_call(cursor)?;
    // Models that have read `[TOOL RESULT: name]` write their calls alike.
    if cursor.maybe_tag(":")? {
        cursor.space()?;
        let (name_at, name) = (cursor.at(), cursor.name()?);
        cursor.tag("]")?;
        return Ok(FORM.header(cursor, Lead::Opener)?.named(name, name_at).open());
    }
    cursor.tag("]")?;
    payload(FORM, cursor, context)
}

/// An object, a list of them, or a name and an object.
pub(super) fn payload(form: Form, cursor: &mut Cursor<'_>, context: &Context<'_>) -> Scan<Opening> {
    cursor.space()?;
    if cursor.maybe_tag("[")? {
        return Ok(form.header(cursor, Lead::List)?.open());
    }
    if let Some(header) = cursor.maybe(|cursor| form.header(cursor, Lead::Opener))? {
        return Ok(header.open());
    }
    cursor.committed |= context.gate.knows(cursor.name_so_far());
    let (name_at, name) = (cursor.at(), cursor.name()?);
    Ok(form.header(cursor, Lead::Opener)?.named(name, name_at).open())
}

pub(super) fn closer(cursor: &mut Cursor<'_>) -> Scan {
    cursor.tag("[")?;
    if !cursor.maybe_tag("/")? {
        cursor.tag("end")?;
        separator(cursor)?;
    }
    tool_call(cursor)?;
    cursor.tag("]")
}

/// An opener and its closer need not match in style.
pub(super) fn either_closer(cursor: &mut Cursor<'_>) -> Scan {
    if cursor.peek()? == b'[' { closer(cursor) } else { hermes::closer(cursor) }
}

/// The two words, however they are joined, singular or plural.
pub(super) fn tool_call(cursor: &mut Cursor<'_>) -> Scan {
    cursor.tag("tool")?;
    separator(cursor)?;
    cursor.tag("call")?;
    cursor.maybe_tag("s").map(drop)
}

fn separator(cursor: &mut Cursor<'_>) -> Scan {
    cursor.maybe(|cursor| cursor.any(&[" ", "_", "-"])).map(drop)
}
