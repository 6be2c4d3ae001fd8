//! What follows a valid JSON payload: debris, the end of its fence, and its closer.

use super::json::{EndedBy, Ending, FENCE, Header, Lead};
use crate::json::repair::{MAX_DEBRIS, Repaired, may_go_on};
use crate::json::skip_space;
use crate::text::cursor::{Cursor, Miss, Scan};
use crate::text::{Context, Flow, formats};
use crate::types::event::Repair;

#[derive(Clone, Copy, Debug)]
pub(super) struct Tail {
    json_end: usize,
    payload_end: usize,
    pub(super) at: usize,
    debris: usize,
    fence_open: bool,
}

enum TailPart {
    Closer,
    Debris,
    Fence,
    EndOfTurn,
}

impl Tail {
    pub(super) fn new(json_end: usize, fenced: bool) -> Self {
        Self { json_end, payload_end: json_end, at: json_end, debris: 0, fence_open: fenced }
    }

    /// `Some(None)` when the JSON's last string seems to go on, so that a repair may find its real end.
    pub(super) fn read(
        &mut self,
        text: &str,
        header: &Header,
        context: &Context<'_>,
    ) -> Option<Option<Ending>> {
        // With no opener, an interruption proves nothing.
        let may_wait =
            context.flow == Flow::Open || header.lead == Lead::Nothing && !context.flow.has_ended();
        loop {
            self.at = skip_space(text, self.at);
            let mut cursor = Cursor::new(text, self.at);
            match self.next_token(&mut cursor, header, context) {
                Ok(TailPart::Closer) => {
                    return Some(Some(self.ending(text, header, cursor.at(), EndedBy::Closer)));
                }
                Ok(TailPart::Debris) if self.debris == MAX_DEBRIS => {
                    *self = Self::new(self.json_end, false);
                    return Some(Some(self.ending(text, header, self.json_end, EndedBy::Other)));
                }
                Ok(TailPart::Debris) => self.debris += 1,
                Ok(TailPart::Fence) => self.fence_open = false,
                Ok(TailPart::EndOfTurn) => {
                    self.at = cursor.at();
                    continue;
                }
                Err(Miss::More) if may_wait => return None,
                Err(Miss::More) if self.at == text.len() && context.flow != Flow::Truncated => {
                    return Some(Some(self.ending(text, header, self.at, EndedBy::TextEnd)));
                }
                Err(_) => {
                    let goes_on = match text.as_bytes().get(self.at) {
                        None => true,
                        Some(b',') => header.lead != Lead::List,
                        Some(byte) => b"\\\"');".contains(byte),
                    };
                    let same_line = !text[self.json_end..self.at].contains('\n');
                    let doubtful = goes_on && same_line && may_go_on(&text[header.start..self.json_end]);
                    return Some(
                        (!doubtful).then(|| self.ending(text, header, self.payload_end, EndedBy::Other)),
                    );
                }
            }
            (self.at, self.payload_end) = (cursor.at(), cursor.at());
        }
    }

    fn next_token(&self, cursor: &mut Cursor<'_>, header: &Header, context: &Context<'_>) -> Scan<TailPart> {
        if cursor.maybe(header.form.closer)?.is_some()
            || header.lead == Lead::List && cursor.maybe_tag("]")?
        {
            return Ok(TailPart::Closer);
        }
        if self.fence_open && cursor.maybe_tag(FENCE)? {
            return Ok(TailPart::Fence);
        }
        if context.position.at_answer_start() && cursor.maybe(formats::end_of_turn)?.is_some() {
            return Ok(TailPart::EndOfTurn);
        }
        cursor.any(&["}", "]"]).map(|()| TailPart::Debris)
    }

    fn ending(&self, text: &str, header: &Header, len: usize, by: EndedBy) -> Ending {
        let repairs = if self.debris > 0 { vec![Repair::Debris] } else { Vec::new() };
        let json = Ok(Repaired { json: text[header.start..self.json_end].to_owned(), repairs });
        Ending { json, payload_end: self.payload_end, len, by }
    }
}
