//! Reads arguments that are like JSON, but have bare keys and raw strings between two tokens:
//! `{command:<|"|>ls<|"|>}`. It rewrites the strings, and leaves the rest to `json::repair`.

use super::{Block, Body, Progress};
use crate::family::Family;
use crate::family::cursor::{Cursor, Miss, Scan, require};
use crate::gate::{Arguments, Candidate};
use crate::json::repair::{self, MissingBraces};
use crate::json::string;
use crate::text::header::Header;
use crate::text::leftover::{BlockEnd, Doubt};
use crate::text::{Context, Flow};
use crate::types::event::Repair;

#[derive(Clone, Debug)]
pub(super) struct QuotedBody {
    header: Header,
    at: usize,
    /// The arguments up to `copied`, with their strings as JSON.
    json: String,
    copied: usize,
    in_string: bool,
    /// A string holds a quote that stands where one would open the next string.
    may_swallow: bool,
}

impl Body for QuotedBody {
    fn read(&mut self, text: &str, context: &Context<'_>) -> Option<Progress> {
        let family = &context.families[self.header.family];
        while let Some(found) = memchr::memchr(family.tag_start, &text.as_bytes()[self.at..]) {
            self.at += found;
            let mut cursor = Cursor::new(text, self.at);
            match self.is_closer(&mut cursor, &text[self.copied..self.at], family) {
                Ok(true) => {
                    return Some(self.block(text, cursor.at(), MissingBraces::Add, context));
                }
                Ok(false) => self.toggle_string(text, cursor.at()),
                Err(Miss::More) if !context.flow.has_ended() => return None,
                Err(_) => self.at += 1,
            }
        }
        self.at = text.len();
        if !context.flow.has_ended() {
            return None;
        }
        Some(self.block(text, text.len(), MissingBraces::Refuse, context))
    }

    fn preview(&self, text: &str, context: &Context<'_>) -> Vec<Candidate> {
        let mut json = self.json.clone();
        if self.in_string {
            json.push_str(&string::encode(&text[self.copied..self.at]));
        }
        let max_depth = context.gate.options().max_depth;
        let arguments = match repair::read(&json, MissingBraces::Add, max_depth) {
            Ok(closed) => Arguments::Json(closed.json),
            Err(_) => Arguments::Truncated,
        };
        vec![Candidate::new(self.header.tool(), arguments)]
    }
}

impl QuotedBody {
    pub(super) fn new(header: Header) -> Self {
        let at = header.start;
        Self {
            header,
            at,
            json: String::new(),
            copied: at,
            in_string: false,
            may_swallow: false,
        }
    }

    /// Takes the call's closer (true) or a string's quote (false). A miss means that the text here is data.
    fn is_closer(&mut self, cursor: &mut Cursor<'_>, before: &str, family: &Family) -> Scan<bool> {
        if !self.in_string && family.call.close.take(cursor)? {
            return Ok(true);
        }
        family.quote.read(cursor)?;
        let goes_on = |cursor: &mut Cursor<'_>| {
            cursor.space()?;
            require(b",:}]".contains(&cursor.peek()?) || family.call.close.take(cursor)?)
        };
        let is_data = self.in_string && !cursor.sees(goes_on)?;
        self.may_swallow |= is_data && before.trim_end().ends_with([':', ',', '[']);
        require(!is_data)?;
        Ok(false)
    }

    fn toggle_string(&mut self, text: &str, quote_end: usize) {
        let part = &text[self.copied..self.at];
        if self.in_string {
            self.json.push_str(&string::encode(part));
        } else {
            self.json.push_str(part);
        }
        self.at = quote_end;
        self.copied = quote_end;
        self.in_string = !self.in_string;
    }

    fn block(
        &mut self,
        text: &str,
        len: usize,
        braces: MissingBraces,
        context: &Context<'_>,
    ) -> Progress {
        self.json.push_str(&text[self.copied..self.at]);
        let max_depth = context.gate.options().max_depth;
        let has_closer = braces == MissingBraces::Add;
        let mut call = Candidate::new(self.header.tool(), Arguments::Truncated);
        let mut doubt = Doubt::None;
        let has_raw_string = self.copied > self.header.start;
        match repair::read(&self.json, braces, max_depth) {
            _ if !has_closer && (self.in_string || context.flow == Flow::Truncated) => {}
            // A raw string needs no repair, so one that does has lost a quote or ended at the wrong one.
            Ok(repaired)
                if self.may_swallow
                    || has_raw_string && repaired.repairs.iter().any(|it| it.alters_strings()) =>
            {
                call.arguments =
                    Arguments::Broken("a string's closing quote may be missing".into());
            }
            Ok(repaired) => {
                doubt = if repair::may_go_on(&repaired.json) {
                    Doubt::Open
                } else {
                    Doubt::None
                };
                call.arguments = Arguments::Json(repaired.json);
                call.repairs.extend(
                    repaired
                        .repairs
                        .into_iter()
                        .filter(|&repair| repair != Repair::BareKeys),
                );
            }
            Err(refusal) if has_closer => {
                call.arguments = Arguments::BadJson(refusal.describe(max_depth))
            }
            Err(_) => {}
        }
        let end = BlockEnd {
            family: self.header.family,
            has_braces: true,
            has_closer: true,
            doubt,
        };
        let format = context.families[self.header.family].format;
        let payload = self.header.payload_start()..self.at;
        Progress::Block(Block {
            end: Some(end),
            ..Block::new(format, call, payload, len)
        })
    }
}
