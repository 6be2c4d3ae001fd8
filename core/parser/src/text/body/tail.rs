//! Reads what follows a valid JSON payload: stray closing brackets ("debris"), the end of its fence, and
//! its closer. It uses `header` to recognise a next object.

use super::ending::{EndedBy, Ending};
use crate::family::cursor::{Cursor, Miss, Scan};
use crate::json::repair::{MAX_DEBRIS, Repaired, may_go_on};
use crate::json::skip_space;
use crate::text::header::{FENCE, Header, Lead, joined_object};
use crate::text::{Context, Flow};
use crate::types::event::Repair;

#[derive(Clone, Copy, Debug)]
pub(super) struct Tail {
    json_end: usize,
    payload_end: usize,
    pub(super) at: usize,
    debris: usize,
    fence_open: bool,
}

pub(super) enum AfterJson {
    End(Ending),
    /// The JSON's last string seems to go on, so a repair may find its real end.
    MoreOfItsString,
    /// An answer that began with a call object goes on with another.
    AnotherObject,
}

enum TailPart {
    Closer,
    Debris,
    Fence,
    EndOfTurn,
    NextObject,
}

impl Tail {
    pub(super) fn new(json_end: usize, fenced: bool) -> Self {
        Self {
            json_end,
            payload_end: json_end,
            at: json_end,
            debris: 0,
            fence_open: fenced,
        }
    }

    pub(super) fn read(
        &mut self,
        text: &str,
        header: &Header,
        context: &Context<'_>,
    ) -> Option<AfterJson> {
        // A payload with no opener needs its closer, so it waits for that even if another channel speaks.
        let may_wait =
            context.flow == Flow::Open || header.lead == Lead::Nothing && !context.flow.has_ended();
        loop {
            self.at = skip_space(text, self.at);
            let mut cursor = Cursor::new(text, self.at);
            match self.next_token(&mut cursor, header, context) {
                Ok(TailPart::Closer) => {
                    return Some(self.end(text, header, cursor.at(), EndedBy::Closer));
                }
                Ok(TailPart::NextObject) if header.lead == Lead::Nothing => {
                    return Some(AfterJson::AnotherObject);
                }
                Ok(TailPart::NextObject) => {
                    return Some(self.end(text, header, self.payload_end, EndedBy::Other));
                }
                Ok(TailPart::Debris) if self.debris == MAX_DEBRIS => {
                    *self = Self::new(self.json_end, false);
                    return Some(self.end(text, header, self.json_end, EndedBy::Other));
                }
                Ok(TailPart::Debris) => self.debris += 1,
                Ok(TailPart::Fence) => self.fence_open = false,
                Ok(TailPart::EndOfTurn) => {
                    self.at = cursor.at();
                    continue;
                }
                Err(Miss::More) if may_wait => return None,
                Err(Miss::More) if self.at == text.len() && context.flow != Flow::Truncated => {
                    return Some(self.end(text, header, self.at, EndedBy::TextEnd));
                }
                Err(_) => {
                    let goes_on = match text.as_bytes().get(self.at) {
                        None => true,
                        Some(b',') => header.lead != Lead::List,
                        Some(byte) => b"\\\"');".contains(byte),
                    };
                    let same_line = !text[self.json_end..self.at].contains('\n');
                    let doubtful =
                        goes_on && same_line && may_go_on(&text[header.start..self.json_end]);
                    return Some(if doubtful {
                        AfterJson::MoreOfItsString
                    } else {
                        self.end(text, header, self.payload_end, EndedBy::Other)
                    });
                }
            }
            self.at = cursor.at();
            self.payload_end = cursor.at();
        }
    }

    fn next_token(
        &self,
        cursor: &mut Cursor<'_>,
        header: &Header,
        context: &Context<'_>,
    ) -> Scan<TailPart> {
        if header.closer(context).take(cursor)?
            || header.lead == Lead::List && cursor.maybe(list_end)?.is_some()
        {
            return Ok(TailPart::Closer);
        }
        if self.fence_open && cursor.maybe_tag(FENCE)? {
            return Ok(TailPart::Fence);
        }
        let may_be_whole_answer = context.may_be_bare_call();
        if header.lead == Lead::Nothing
            && may_be_whole_answer
            && context.families[context.families.bare_json]
                .call
                .close
                .take(cursor)?
        {
            return Ok(TailPart::EndOfTurn);
        }
        let may_be_joined = if header.lead == Lead::Nothing {
            may_be_whole_answer
        } else {
            header.name.is_none()
        };
        if may_be_joined && cursor.sees(|cursor| joined_object(cursor, context))? {
            return Ok(TailPart::NextObject);
        }
        cursor.any(&["}", "]"])?;
        Ok(TailPart::Debris)
    }

    fn end(&self, text: &str, header: &Header, len: usize, by: EndedBy) -> AfterJson {
        let repairs = if self.debris > 0 {
            vec![Repair::Debris]
        } else {
            Vec::new()
        };
        let json = Ok(Repaired {
            json: text[header.start..self.json_end].to_owned(),
            repairs,
        });
        AfterJson::End(Ending {
            json,
            payload_end: self.payload_end,
            len,
            by,
        })
    }
}

/// The list's closing bracket, perhaps after a trailing comma.
fn list_end(cursor: &mut Cursor<'_>) -> Scan {
    cursor.maybe_tag(",")?;
    cursor.space()?;
    cursor.tag("]")
}
