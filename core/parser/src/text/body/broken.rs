//! Finds the end of a payload that is not valid JSON.
//!
//! Its strings cannot be trusted to show where it ends, so a repair is tried at each closer and each
//! new opener. One that finds the text unfinished means that the marker was data in a string.
//!
//! It uses `json::repair` and `header`.

use super::ending::{EndedBy, Ending};
use super::has_open_quote_or_brace;
use crate::family::cursor::{Cursor, Miss, Scan, require};
use crate::gate::envelope;
use crate::json::repair::{self, MissingBraces, Refusal, Repaired, ends_where_a_quote_opens};
use crate::json::{is_space, trim};
use crate::text::Context;
use crate::text::Flow;
use crate::text::header::{FENCE, Header, Lead, joined_object, opens_call};
use crate::types::event::Repair;

/// Each attempt at a repair reads the whole payload, so their number is limited to keep the time linear.
const MAX_ATTEMPTS: usize = 16;

#[derive(Clone, Debug)]
pub(super) struct BrokenPayload {
    at: usize,
    /// Just past the byte at which the text stopped being valid JSON.
    broken_at: usize,
    attempts: usize,
    /// Openers taken as data, whose closers are then likely to be data too.
    nested: usize,
    /// The start and the end of the latest closer that was taken as data.
    last_closer: Option<(usize, usize)>,
}

enum Found {
    /// A closer that ends here.
    Closer(usize),
    Opener,
    /// Prose on the line after a payload with no opener.
    NextLine,
}

impl BrokenPayload {
    pub(super) fn new(start: usize, broken_at: usize) -> Self {
        Self {
            at: start + 1,
            broken_at,
            attempts: 0,
            nested: 0,
            last_closer: None,
        }
    }

    pub(super) fn read(
        &mut self,
        text: &str,
        header: &Header,
        context: &Context<'_>,
    ) -> Option<Ending> {
        if header.lead == Lead::Nothing && self.attempts == 0 {
            self.attempts += 1;
            let valid_part = text
                .get(header.start..text.floor_char_boundary(self.broken_at))
                .unwrap_or_default();
            if !envelope::could_be_call(valid_part, context.gate) {
                let end = header.start + valid_part.len();
                return Some(Ending {
                    json: Err(Refusal::Invalid),
                    payload_end: end,
                    len: end,
                    by: EndedBy::Other,
                });
            }
        }
        while let Some(&byte) = text.as_bytes().get(self.at) {
            let is_candidate = context.families.may_start(byte)
                || byte == b',' && header.lead == Lead::List
                || byte == b'\n' && header.lead == Lead::Nothing;
            if is_candidate {
                match self.consider(text, header, context) {
                    Ok(ending) => return Some(ending),
                    Err(Miss::More) if !context.flow.has_ended() => return None,
                    Err(_) => {}
                }
            }
            self.at += 1;
        }
        if !context.flow.has_ended() {
            return None;
        }
        Some(self.at_text_end(text, header, context))
    }

    /// Checks whether the block ends at `self.at`. `Miss::No` means that it goes on.
    fn consider(&mut self, text: &str, header: &Header, context: &Context<'_>) -> Scan<Ending> {
        let found = find(Cursor::new(text, self.at), text, header, context)?;
        let before = &text[..self.at];
        let starts_line = super::ends_at_line_start(before);
        let looks_whole = before.trim_end().ends_with(['}', ']', '`']);
        let ending = |json, len, by| Ending {
            json,
            payload_end: payload_end(before),
            len,
            by,
        };
        match found {
            Found::Closer(end) => {
                let is_final = starts_line && (looks_whole || ends_line(text, end, context.flow)?);
                if is_final || looks_whole && self.may_attempt() {
                    match attempt(before, header, MissingBraces::Add, context) {
                        Ok(json) if !starts_line && is_doubtful(&json) => {}
                        Err(refusal)
                            if !is_final && (refusal == Refusal::Unfinished || self.nested > 0) => {
                        }
                        json => return Ok(ending(json, end, EndedBy::Closer)),
                    }
                }
                self.nested = self.nested.saturating_sub(1);
                self.last_closer = Some((self.at, end));
            }
            Found::Opener if self.is_in_valid_string(text) => self.nested += 1,
            Found::Opener => {
                // A closer and then an opener are the boundary between two blocks, whatever the quotes say.
                if let Some(ending) = self.at_last_closer(before, header, context) {
                    return Ok(ending);
                }
                let is_final = starts_line && looks_whole || !self.may_attempt();
                match attempt(before, header, MissingBraces::Refuse, context) {
                    Err(Refusal::Unfinished) if !is_final => self.nested += 1,
                    json => return Ok(ending(json, payload_end(before), EndedBy::Other)),
                }
            }
            Found::NextLine => {
                let is_final = !self.may_attempt();
                let is_open = has_open_quote_or_brace(&before[header.start..])
                    && envelope::starts_call(&before[header.start..], context.gate);
                if is_final
                    || !is_open
                        && attempt(before, header, MissingBraces::Refuse, context)
                            != Err(Refusal::Unfinished)
                {
                    return Ok(ending(Err(Refusal::Invalid), self.at, EndedBy::Other));
                }
            }
        }
        Err(Miss::No)
    }

    /// Whether the opener here stands in a string of the payload's valid start. That is not so if the
    /// JSON broke at the `{"` of this opener's own payload.
    fn is_in_valid_string(&self, text: &str) -> bool {
        let up_to_break = text.as_bytes().get(self.at..self.broken_at);
        up_to_break
            .is_some_and(|read| !read.is_empty() && !read.iter().rev().skip(1).take(2).eq(b"\"{"))
    }

    fn may_attempt(&mut self) -> bool {
        self.attempts += 1;
        self.attempts <= MAX_ATTEMPTS
    }

    /// The block as it is if `text` ends with its closer.
    fn at_last_closer(&self, text: &str, header: &Header, context: &Context<'_>) -> Option<Ending> {
        let (start, len) = self
            .last_closer
            .filter(|&(_, end)| end == payload_end(text))?;
        let json = attempt(&text[..start], header, MissingBraces::Add, context);
        let json = json.and_then(|json| {
            if is_doubtful(&json) {
                Err(Refusal::Unfinished)
            } else {
                Ok(json)
            }
        });
        Some(Ending {
            json,
            payload_end: payload_end(&text[..start]),
            len,
            by: EndedBy::Closer,
        })
    }

    fn at_text_end(&self, text: &str, header: &Header, context: &Context<'_>) -> Ending {
        let mut payload = text;
        let json = if context.flow == Flow::Truncated {
            Err(Refusal::Unfinished)
        } else if let Some(ending) = self.at_last_closer(text, header, context) {
            return ending;
        } else {
            payload = without_half_a_closer(text, header, context);
            let list = if header.lead == Lead::List {
                payload.trim_end().strip_suffix(']')
            } else {
                None
            };
            match attempt(list.unwrap_or(payload), header, MissingBraces::Add, context) {
                Ok(json) if list.is_none() && json.repairs.contains(&Repair::MissingBrace) => {
                    Err(Refusal::Unfinished)
                }
                json => json,
            }
        };
        Ending {
            json,
            payload_end: payload_end(payload),
            len: text.len(),
            by: EndedBy::TextEnd,
        }
    }
}

fn find(mut cursor: Cursor<'_>, text: &str, header: &Header, context: &Context<'_>) -> Scan<Found> {
    if cursor.peek()? == b'\n' {
        let after_brace = text[..cursor.at()]
            .trim_end_matches([' ', '\r'])
            .ends_with('}');
        require(after_brace)?;
        cursor.take_while(|byte| is_space(byte) || byte == b'}')?;
        return if header.closer(context).stands_at(cursor)? {
            Err(Miss::No)
        } else {
            Ok(Found::NextLine)
        };
    }
    if header.closer(context).take(&mut cursor)? {
        return Ok(Found::Closer(cursor.at()));
    }
    let is_item = cursor.peek()? == b',' && cursor.sees(|cursor| joined_object(cursor, context))?;
    if is_item || opens_call(cursor, context)? {
        Ok(Found::Opener)
    } else {
        Err(Miss::No)
    }
}

fn attempt(
    text: &str,
    header: &Header,
    braces: MissingBraces,
    context: &Context<'_>,
) -> Result<Repaired, Refusal> {
    let mut payload = trim(text.get(header.start..).unwrap_or_default());
    if header.is_fenced {
        payload = payload.strip_suffix(FENCE).unwrap_or(payload);
    }
    repair::read(payload, braces, context.gate.options().max_depth)
}

/// Whether the closer may be the start of a quotation in source code, as in `x = "</tool_call>"`.
fn is_doubtful(repaired: &Repaired) -> bool {
    repaired.repairs.contains(&Repair::MissingBrace) && ends_where_a_quote_opens(&repaired.json)
}

fn ends_line(text: &str, at: usize, flow: Flow) -> Scan<bool> {
    let mut cursor = Cursor::new(text, at);
    match cursor
        .take_while(|byte| matches!(byte, b' ' | b'\t' | b'\r'))
        .and_then(|_| cursor.peek())
    {
        Err(Miss::More) if flow.has_ended() => Ok(true),
        Err(Miss::More) => Err(Miss::More),
        next => Ok(next == Ok(b'\n')),
    }
}

fn without_half_a_closer<'a>(text: &'a str, header: &Header, context: &Context<'_>) -> &'a str {
    let last = text.rfind(['<', '[']).filter(|&at| at > header.start);
    let half = last
        .filter(|&at| header.closer(context).stands_at(Cursor::new(text, at)) == Err(Miss::More));
    &text[..half.unwrap_or(text.len())]
}

fn payload_end(text: &str) -> usize {
    text.trim_end_matches([' ', '\n', '\r', '\t']).len()
}
