//! Qwen3-Coder: `<tool_call><function=Bash><parameter=command>ls</parameter></function></tool_call>`,
//! with each tag and value on its own line.

use super::{Opening, Syntax, hermes};
use crate::gate::Written;
use crate::text::Context;
use crate::text::body::{json, tags};
use crate::text::cursor::{Cursor, Scan};
use crate::types::event::Format;

pub(super) const SYNTAX: Syntax = Syntax {
    trailer: call_close,
    markers: &["<function=", "</function>", "<parameter=", "</parameter>"],
    ..Syntax::new(Format::QwenCoder, open)
};
const FORM: tags::Tags = tags::Tags {
    format: Format::QwenCoder,
    outer_open: hermes::opener,
    outer_close: hermes::closer,
    call_open: |cursor| named_tag(cursor, "<function="),
    call_close,
    value_open: |cursor| Ok((named_tag(cursor, "<parameter=")?, Written::Untyped)),
    value_close: |cursor| cursor.tag("</parameter>"),
    pads_values: true,
};
/// The same call tag around an object, as Llama 3.1 writes it too.
const JSON_FORM: json::Form = json::Form { format: Format::QwenCoder, closer: call_close };

fn open(cursor: &mut Cursor<'_>, context: &Context<'_>) -> Scan<Opening> {
    if let Some(opening) = cursor.maybe(|cursor| FORM.open(cursor, context))? {
        return Ok(opening);
    }
    cursor.maybe(hermes::opener)?;
    cursor.space()?;
    let (name_at, name) = (cursor.at(), named_tag(cursor, "<function=")?);
    Ok(JSON_FORM.header(cursor, json::Lead::Opener)?.named(name, name_at).open())
}

fn named_tag<'a>(cursor: &mut Cursor<'a>, start: &str) -> Scan<&'a str> {
    cursor.tag(start)?;
    let name = cursor.take_while(|byte| !b"<>\n".contains(&byte))?;
    cursor.tag(">").map(|()| name.trim_matches([' ', '"', '\'']))
}

fn call_close(cursor: &mut Cursor<'_>) -> Scan {
    cursor.tag("</function>")
}
