//! A call object with no opener. It is a call if a bracket closer follows it or, as Llama writes
//! calls, if it is the whole answer.

use super::{Opening, Syntax, bracket};
use crate::gate::envelope;
use crate::text::Context;
use crate::text::body::json::{Form, Lead};
use crate::text::cursor::{Cursor, Scan, require};
use crate::types::event::Format;

const PYTHON_TAG: &str = "<|python_tag|>";

pub(super) const SYNTAX: Syntax =
    Syntax { trailer: end_of_turn, markers: &[PYTHON_TAG], ..Syntax::new(Format::BareJson, open) };
const FORM: Form = Form { format: Format::Bracket, closer: bracket::closer };

fn open(cursor: &mut Cursor<'_>, context: &Context<'_>) -> Scan<Opening> {
    let position = context.position;
    require(position.at_line_start || !position.after_prose || position.right_after_block)?;
    if position.at_answer_start() && cursor.maybe_tag(PYTHON_TAG)? {
        cursor.space()?;
    }
    require(cursor.sees(|cursor| call_object(cursor, context))?)?;
    Ok(FORM.header(cursor, Lead::Nothing)?.open())
}

/// An object whose first keys are those of a call. Any other is prose, and is not held back.
pub(in crate::text) fn call_object(cursor: &mut Cursor<'_>, context: &Context<'_>) -> Scan {
    cursor.tag("{")?;
    key(cursor)?;
    let short_value = cursor.maybe(|cursor| {
        require(matches!(cursor.peek()?, b'"' | b'\''))?;
        let value = cursor.quoted_name()?;
        cursor.space()?;
        cursor.tag(",").map(|()| value)
    })?;
    if short_value.is_none_or(|value| context.gate.knows(value)) { Ok(()) } else { key(cursor) }
}

fn key(cursor: &mut Cursor<'_>) -> Scan {
    cursor.space()?;
    cursor.maybe(|cursor| cursor.any(&["\"", "'"]))?;
    require(envelope::has_key(cursor.take_while(|byte| byte.is_ascii_alphabetic())?))?;
    cursor.maybe(|cursor| cursor.any(&["\"", "'"]))?;
    cursor.space()?;
    cursor.tag(":")?;
    cursor.space()
}

pub(in crate::text) fn end_of_turn(cursor: &mut Cursor<'_>) -> Scan {
    cursor.any(&["<|eom_id|>", "<|eot_id|>"])
}
