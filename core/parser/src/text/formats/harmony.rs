//! Harmony: `<|start|>assistant<|channel|>commentary to=functions.Bash <|constrain|>json<|message|>{…}<|call|>`.
//!
//! A message with a recipient is a call. Of the others, `analysis` is reasoning and the rest is the answer.

use super::{Hidden, Opening, Syntax};
use crate::text::Context;
use crate::text::body::json::Form;
use crate::text::cursor::{Cursor, Miss, Scan, require};
use crate::types::event::Format;

pub(super) const SYNTAX: Syntax = Syntax {
    trailer: closer,
    markers: &["<|start|>", "<|channel|>", "<|message|>", "<|end|>", "<|call|>", "<|return|>"],
    ..Syntax::new(Format::Harmony, open)
};
const FORM: Form = Form { format: Format::Harmony, closer };

struct MessageHeader<'a> {
    channel: &'a str,
    recipient: Option<(&'a str, usize)>,
}

fn open(cursor: &mut Cursor<'_>, _: &Context<'_>) -> Scan<Opening> {
    let (name, name_at) = header(cursor)?.recipient.ok_or(Miss::No)?;
    FORM.arguments(cursor, name, name_at)
}

/// The framing of messages that are not calls.
pub(super) fn open_message(cursor: &mut Cursor<'_>, context: &Context<'_>) -> Scan<Opening> {
    require(!context.position.in_reasoning)?;
    match cursor.maybe(header)? {
        Some(MessageHeader { channel: "analysis", recipient: None }) => {
            Ok(Opening::Aside(end_of_analysis, Hidden::Harmony))
        }
        Some(MessageHeader { recipient, .. }) => {
            require(recipient.is_none()).map(|()| Opening::Hidden(Hidden::Harmony))
        }
        None => {
            require(context.position.in_harmony)?;
            cursor.maybe(closer)?.map_or_else(|| cursor.tag("<|start|>assistant"), Ok)?;
            Ok(Opening::Hidden(Hidden::Harmony))
        }
    }
}

fn header<'a>(cursor: &mut Cursor<'a>) -> Scan<MessageHeader<'a>> {
    // The end of a message whose own header the server has taken off.
    cursor.maybe_tag("<|end|>")?;
    cursor.maybe_tag("<|start|>assistant")?;
    let early_recipient = cursor.maybe(recipient)?;
    cursor.space()?;
    cursor.tag("<|channel|>")?;
    cursor.committed = early_recipient.is_some();
    cursor.space()?;
    let channel = cursor.take_while(|byte| byte.is_ascii_alphabetic())?;
    let recipient = early_recipient.or(cursor.maybe(recipient)?);
    cursor.space()?;
    cursor.maybe_tag("<|constrain|>")?;
    cursor.take_while(|byte| byte.is_ascii_alphabetic() || byte == b' ')?;
    cursor.space()?;
    cursor.tag("<|message|>").map(|()| MessageHeader { channel, recipient })
}

fn recipient<'a>(cursor: &mut Cursor<'a>) -> Scan<(&'a str, usize)> {
    cursor.space()?;
    cursor.tag("to=")?;
    cursor.committed |= cursor.at() > "to=".len();
    let name_at = cursor.at();
    cursor.maybe_tag("functions.")?;
    Ok((cursor.name()?, name_at))
}

fn closer(cursor: &mut Cursor<'_>) -> Scan {
    cursor.any(&["<|call|>", "<|end|>", "<|return|>"])
}

/// A closer, or the next header where a server has dropped that.
fn end_of_analysis(cursor: &mut Cursor<'_>) -> Scan {
    if cursor.sees(header)? { Ok(()) } else { closer(cursor) }
}
