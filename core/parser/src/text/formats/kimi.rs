//! Kimi K2: `<|tool_call_begin|>functions.Bash:0<|tool_call_argument_begin|>{…}<|tool_call_end|>`,
//! in a section of such calls.

use super::{Opening, Syntax};
use crate::text::Context;
use crate::text::body::json::Form;
use crate::text::cursor::{Cursor, Scan};
use crate::types::event::Format;

pub(super) const SYNTAX: Syntax =
    Syntax { trailer: closer, markers: &["<|tool_call"], ..Syntax::new(Format::Kimi, open) };
const FORM: Form = Form { format: Format::Kimi, closer };

fn open(cursor: &mut Cursor<'_>, _: &Context<'_>) -> Scan<Opening> {
    if cursor
        .maybe(|cursor| cursor.any(&["<|tool_calls_section_begin|>", "<|tool_call_section_begin|>"]))?
        .is_some()
    {
        cursor.space()?;
        cursor.committed = true;
    }
    cursor.tag("<|tool_call_begin|>")?;
    cursor.space()?;
    cursor.committed = true;
    let name_at = cursor.at();
    cursor.maybe_tag("functions.")?;
    let id = cursor.name()?;
    let is_number = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let name = id.rsplit_once(':').filter(|(_, index)| is_number(index)).map_or(id, |(name, _)| name);
    cursor.space()?;
    if !cursor.sees(closer)? {
        cursor.tag("<|tool_call_argument_begin|>")?;
    }
    FORM.arguments(cursor, name, name_at)
}

fn closer(cursor: &mut Cursor<'_>) -> Scan {
    cursor.any(&["<|tool_call_end|>", "<|tool_calls_section_end|>", "<|tool_call_section_end|>"])
}
