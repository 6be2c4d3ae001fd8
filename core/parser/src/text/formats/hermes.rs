//! Hermes and Qwen 2.5 and 3: `<tool_call>{"name": …, "arguments": {…}}</tool_call>`.

use super::{Opening, Syntax, bracket};
use crate::text::Context;
use crate::text::body::json::{Form, Lead};
use crate::text::cursor::{Cursor, Scan, require};
use crate::types::event::Format;

pub(super) const SYNTAX: Syntax = Syntax {
    trailer: closer,
    markers: &["<tool call", "<toolcall", "</tool call"],
    ..Syntax::new(Format::Hermes, open)
};
const FORM: Form = Form { format: Format::Hermes, closer: bracket::either_closer };

fn open(cursor: &mut Cursor<'_>, context: &Context<'_>) -> Scan<Opening> {
    if let Some((name, name_at)) = cursor.maybe(opener_with_name)? {
        return Ok(FORM.header(cursor, Lead::Opener)?.named(name, name_at).open());
    }
    opener(cursor)?;
    bracket::payload(FORM, cursor, context)
}

/// `<tool_call>`, with any attributes, and perhaps inside a `<tool_calls>`.
pub(super) fn opener(cursor: &mut Cursor<'_>) -> Scan {
    let one = |cursor: &mut Cursor<'_>| cursor.tag("<").and_then(|()| rest_of_tag(cursor));
    one(cursor)?;
    cursor.maybe(|cursor| cursor.space().and_then(|()| one(cursor))).map(drop)
}

fn opener_with_name<'a>(cursor: &mut Cursor<'a>) -> Scan<(&'a str, usize)> {
    cursor.tag("<")?;
    bracket::tool_call(cursor)?;
    cursor.tag(" name=")?;
    let (name_at, name) = (cursor.at(), cursor.quoted_name()?);
    cursor.tag(">").map(|()| (name, name_at))
}

pub(super) fn closer(cursor: &mut Cursor<'_>) -> Scan {
    cursor.tag("</")?;
    rest_of_tag(cursor)
}

fn rest_of_tag(cursor: &mut Cursor<'_>) -> Scan {
    bracket::tool_call(cursor)?;
    // `<tool_call_id>` is another tag, and `<tool_call|>` is Gemma's.
    require(!cursor.peek()?.is_ascii_alphanumeric() && !b"_-|".contains(&cursor.peek()?))?;
    cursor.take_while(|byte| !b"<>\n".contains(&byte))?;
    cursor.tag(">")
}
