//! Tells a marker that the model uses from one that it only speaks of.

use super::markdown::Enclosure;
use super::opening::Opening;
use super::{Context, Flow, Hidden, READ_AHEAD};
use crate::family::cursor::{Cursor, Miss, Scan, require};

/// Whether the `opening` that takes the first `len` bytes of `text` is prose after all.
pub(super) fn is_mention(
    opening: &Opening,
    text: &str,
    len: usize,
    enclosure: Enclosure,
    context: &Context<'_>,
) -> Scan<bool> {
    let (position, flow) = (context.position, context.flow);
    let ends_reasoning = matches!(opening, Opening::Hidden(Hidden::LoneEndOfReasoning));
    let is_hidden = matches!(opening, Opening::Hidden(_));
    let is_enclosed = match enclosure {
        Enclosure::None => false,
        Enclosure::Indent if position.in_reasoning || position.right_after_block => false,
        Enclosure::Indent => !(ends_reasoning && position.after_any_block),
        Enclosure::Span(run) => !ends_reasoning || closes(&text[len..], b'`', run, false, flow)?,
        Enclosure::WrappedSpan(run) => closes(&text[len..], b'`', run, true, flow)?,
        Enclosure::Quotes if position.in_json && !position.in_broken_call => true,
        Enclosure::Quotes => is_hidden && closes(&text[len..], b'"', 1, false, flow)?,
    };
    // A special token, with its bars, is no word that prose would use.
    if is_enclosed || !ends_reasoning || !position.after_prose || text[..len].contains('|') {
        return Ok(is_enclosed);
    }
    if position.named_reasoning || position.after_any_block {
        // Where a call may have been musing, a closer gets the benefit of the doubt.
        return Ok(position.named_reasoning);
    }
    let sees = |read: fn(&mut Cursor<'_>) -> Scan| match Cursor::new(text, len).sees(read) {
        Err(Miss::More) if flow != Flow::Open => Ok(false),
        seen => seen,
    };
    let has_own_line = position.at_line_start && sees(|cursor| cursor.any(&["\n", "\r\n"]))?;
    Ok(!has_own_line && (position.after_reasoning || sees(sentence_goes_on)?))
}

fn sentence_goes_on(cursor: &mut Cursor<'_>) -> Scan {
    match cursor.maybe_tag(" ")? {
        true => require(cursor.peek()?.is_ascii_lowercase()),
        false => cursor.any(&[".", ",", ";", ":", ")", "'"]),
    }
}

/// Whether the next run of `len` marks closes a span, and does not open one, within the line or,
/// if the span `wraps`, the paragraph. If not, the mark before `text` stood alone.
fn closes(text: &str, mark: u8, len: usize, wraps: bool, flow: Flow) -> Scan<bool> {
    let (bytes, is_all) = (text.as_bytes(), flow != Flow::Open);
    let mut at = 0;
    while let Some(found) =
        memchr::memchr2(mark, b'\n', &bytes[at..bytes.len().min(READ_AHEAD).max(at)])
    {
        let start = at + found;
        let is_mark = bytes[start] == mark;
        let belongs = |byte: &&u8| {
            if is_mark {
                **byte == mark
            } else {
                b" \t\r".contains(byte)
            }
        };
        at = start
            + 1
            + bytes[start + 1..]
                .iter()
                .take(READ_AHEAD)
                .take_while(belongs)
                .count();
        match bytes.get(at) {
            _ if !is_mark && !wraps => return Ok(false),
            None if !is_all => return Err(Miss::More),
            Some(b'\n') if !is_mark => return Ok(false),
            next if is_mark && at - start == len => {
                let ends_word = next
                    .is_none_or(|next| next.is_ascii_whitespace() || b".,;:!?)]}*".contains(next));
                return Ok(start == 0 && !next.is_some_and(u8::is_ascii_alphanumeric)
                    || ends_word && !bytes[..start].ends_with(b" "));
            }
            _ => {}
        }
    }
    if is_all || bytes.len() >= READ_AHEAD {
        Ok(false)
    } else {
        Err(Miss::More)
    }
}
