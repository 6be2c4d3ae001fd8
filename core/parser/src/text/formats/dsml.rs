//! DeepSeek's DSML: `<｜DSML｜invoke name="Bash"><｜DSML｜parameter name="command" string="true">…`.

use super::Syntax;
use super::minimax::named_tag;
use crate::text::body::tags::Tags;
use crate::text::cursor::{Cursor, Scan};
use crate::types::event::Format;

pub(super) const SYNTAX: Syntax = Syntax {
    trailer: outer_close,
    markers: &["<｜DSML｜", "</｜DSML｜"],
    ..Syntax::new(Format::Dsml, |cursor, context| FORM.open(cursor, context))
};
const FORM: Tags = Tags {
    format: Format::Dsml,
    outer_open: |cursor| cursor.any(&["<｜DSML｜function_calls>", "<｜DSML｜tool_calls>"]),
    outer_close,
    call_open: |cursor| Ok(named_tag(cursor, "<｜DSML｜invoke")?.0),
    call_close: |cursor| cursor.tag("</｜DSML｜invoke>"),
    value_open: |cursor| named_tag(cursor, "<｜DSML｜parameter"),
    value_close: |cursor| cursor.tag("</｜DSML｜parameter>"),
    pads_values: false,
};

fn outer_close(cursor: &mut Cursor<'_>) -> Scan {
    cursor.any(&["</｜DSML｜function_calls>", "</｜DSML｜tool_calls>"])
}
