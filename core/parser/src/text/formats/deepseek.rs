//! DeepSeek V3.1: `<｜tool▁call▁begin｜>Bash<｜tool▁sep｜>{…}<｜tool▁call▁end｜>`, in a section of such
//! calls. V3 has `function<｜tool▁sep｜>Bash` and a fenced object.

use super::{Opening, Syntax};
use crate::text::Context;
use crate::text::body::json::Form;
use crate::text::cursor::{Cursor, Scan};
use crate::types::event::Format;

pub(super) const SYNTAX: Syntax =
    Syntax { trailer: closer, markers: &["<｜tool▁"], ..Syntax::new(Format::DeepSeek, open) };
const FORM: Form = Form { format: Format::DeepSeek, closer };

fn open(cursor: &mut Cursor<'_>, _: &Context<'_>) -> Scan<Opening> {
    if cursor.maybe_tag("<｜tool▁calls▁begin｜>")? {
        cursor.space()?;
        cursor.committed = true;
    }
    cursor.tag("<｜tool▁call▁begin｜>")?;
    cursor.space()?;
    cursor.committed = true;
    let (name_at, mut name) = (cursor.at(), cursor.name()?);
    cursor.space()?;
    if !cursor.sees(closer)? {
        cursor.tag("<｜tool▁sep｜>")?;
        cursor.space()?;
    }
    if name == "function" {
        name = cursor.maybe(Cursor::name)?.unwrap_or(name);
    }
    FORM.arguments(cursor, name, name_at)
}

fn closer(cursor: &mut Cursor<'_>) -> Scan {
    cursor.any(&["<｜tool▁call▁end｜>", "<｜tool▁calls▁end｜>", "<｜end▁of▁sentence｜>"])
}
