//! MiniMax: `<minimax:tool_call><invoke name="Bash"><parameter name="command">ls</parameter></invoke>…`.

use super::{Syntax, hermes};
use crate::gate::Written;
use crate::text::body::tags::Tags;
use crate::text::cursor::{Cursor, Scan};
use crate::types::event::Format;

pub(super) const SYNTAX: Syntax = Syntax {
    trailer: outer_close,
    markers: &["<minimax:", "</minimax:", "<invoke name=", "</invoke>", "<parameter name="],
    ..Syntax::new(Format::MiniMax, |cursor, context| FORM.open(cursor, context))
};
const FORM: Tags = Tags {
    format: Format::MiniMax,
    outer_open,
    outer_close,
    call_open: |cursor| Ok(named_tag(cursor, "<invoke")?.0),
    call_close: |cursor| cursor.tag("</invoke>"),
    value_open: |cursor| named_tag(cursor, "<parameter"),
    value_close: |cursor| cursor.tag("</parameter>"),
    pads_values: false,
};

/// Other models put the same inner tags in `<function_calls>` or `<tool_call>`.
fn outer_open(cursor: &mut Cursor<'_>) -> Scan {
    let own = cursor.maybe(|cursor| cursor.any(&["<minimax:tool_call>", "<function_calls>"]))?;
    own.map_or_else(|| hermes::opener(cursor), Ok)
}

fn outer_close(cursor: &mut Cursor<'_>) -> Scan {
    let own = cursor.maybe(|cursor| cursor.any(&["</minimax:tool_call>", "</function_calls>"]))?;
    own.map_or_else(|| hermes::closer(cursor), Ok)
}

/// `start name="…">`, perhaps with a `string` attribute that says how the value is written.
pub(super) fn named_tag<'a>(cursor: &mut Cursor<'a>, start: &str) -> Scan<(&'a str, Written)> {
    cursor.tag(start)?;
    let name = attribute(cursor, "name")?;
    let written = match cursor.maybe(|cursor| attribute(cursor, "string"))? {
        Some("false") => Written::AsJson,
        Some(_) => Written::AsString,
        None => Written::Untyped,
    };
    cursor.space()?;
    cursor.tag(">").map(|()| (name, written))
}

fn attribute<'a>(cursor: &mut Cursor<'a>, name: &str) -> Scan<&'a str> {
    for token in [name, "="] {
        cursor.space()?;
        cursor.tag(token)?;
    }
    cursor.space()?;
    cursor.quoted_name()
}
