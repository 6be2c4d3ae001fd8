//! GLM: `<tool_call>Bash<arg_key>command</arg_key><arg_value>ls</arg_value></tool_call>`.

use super::{Syntax, hermes};
use crate::gate::Written;
use crate::text::body::tags::Tags;
use crate::text::cursor::{Cursor, Scan, nothing};
use crate::types::event::Format;

pub(super) const SYNTAX: Syntax = Syntax {
    markers: &["<arg_key>", "</arg_key>", "<arg_value>", "</arg_value>"],
    ..Syntax::new(Format::Glm, |cursor, context| FORM.open(cursor, context))
};
const FORM: Tags = Tags {
    format: Format::Glm,
    outer_open: nothing,
    outer_close: nothing,
    call_open,
    call_close: hermes::closer,
    value_open,
    value_close: |cursor| cursor.tag("</arg_value>"),
    pads_values: false,
};

fn call_open<'a>(cursor: &mut Cursor<'a>) -> Scan<&'a str> {
    hermes::opener(cursor)?;
    cursor.space()?;
    cursor.name()
}

fn value_open<'a>(cursor: &mut Cursor<'a>) -> Scan<(&'a str, Written)> {
    cursor.tag("<arg_key>")?;
    let key = cursor.take_while(|byte| byte != b'<')?;
    cursor.tag("</arg_key>")?;
    if cursor.maybe(|cursor| cursor.space().and_then(|()| cursor.tag("<arg_value>")))?.is_none() {
        cursor.maybe(|cursor| cursor.any(&["\n", "\r\n"]))?;
    }
    Ok((key.trim(), Written::Untyped))
}
