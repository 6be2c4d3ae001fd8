//! Gemma 4: `<|tool_call>call:Bash{command:<|"|>ls<|"|>}<tool_call|>`.
//!
//! The arguments are JSON but for bare keys and raw strings between `<|"|>`.

use super::{Opening, Syntax};
use crate::gate::{Arguments, Candidate};
use crate::json::repair::{self, MissingBraces};
use crate::json::string;
use crate::text::body::{Block, Body, Progress};
use crate::text::cursor::{Cursor, Miss, Scan, require};
use crate::text::leftover::{BlockEnd, Doubt};
use crate::text::{Context, Flow};
use crate::types::event::Format;
use crate::types::event::Repair;

const QUOTE: &str = "<|\"|>";
const CLOSER: &str = "<tool_call|>";

pub(super) const SYNTAX: Syntax = Syntax {
    trailer: |cursor| cursor.any(&[CLOSER, "<turn|>", "<|tool_response>"]),
    markers: &[QUOTE],
    ..Syntax::new(Format::Gemma, open)
};

#[derive(Debug)]
struct GemmaBody {
    name: String,
    name_at: usize,
    at: usize,
    /// The arguments up to `copied`, with their strings as JSON.
    json: String,
    copied: usize,
    in_string: bool,
    /// A string holds a quote that stands where one would open the next string.
    may_swallow: bool,
}

fn open(cursor: &mut Cursor<'_>, _: &Context<'_>) -> Scan<Opening> {
    cursor.tag("<|tool_call>")?;
    cursor.space()?;
    cursor.committed = true;
    cursor.tag("call:")?;
    cursor.space()?;
    let (name_at, name) = (cursor.at(), cursor.name()?.to_owned());
    cursor.space()?;
    require(cursor.peek()? == b'{' || cursor.sees(|cursor| cursor.tag(CLOSER))?)?;
    let at = cursor.at();
    Ok(Opening::Call(Box::new(GemmaBody {
        name,
        name_at,
        at,
        json: String::new(),
        copied: at,
        in_string: false,
        may_swallow: false,
    })))
}

impl Body for GemmaBody {
    fn read(&mut self, text: &str, context: &Context<'_>) -> Option<Progress> {
        while let Some(found) = memchr::memchr(b'<', &text.as_bytes()[self.at..]) {
            self.at += found;
            let mut cursor = Cursor::new(text, self.at);
            match self.token(&mut cursor, &text[self.copied..self.at]) {
                Ok(CLOSER) => return Some(self.block(text, cursor.at(), MissingBraces::Add, context)),
                Ok(_) => self.toggle_string(text, cursor.at()),
                Err(Miss::More) if !context.flow.has_ended() => return None,
                Err(_) => self.at += 1,
            }
        }
        self.at = text.len();
        context.flow.has_ended().then(|| self.block(text, text.len(), MissingBraces::Refuse, context))
    }
}

impl GemmaBody {
    fn token(&mut self, cursor: &mut Cursor<'_>, before: &str) -> Scan<&'static str> {
        if !self.in_string && cursor.maybe_tag(CLOSER)? {
            return Ok(CLOSER);
        }
        cursor.tag(QUOTE)?;
        let goes_on =
            |cursor: &mut Cursor<'_>| cursor.space().and_then(|()| cursor.any(&[",", ":", "}", "]", CLOSER]));
        let is_data = self.in_string && !cursor.sees(goes_on)?;
        self.may_swallow |= is_data && before.trim_end().ends_with([':', ',', '[']);
        require(!is_data).map(|()| QUOTE)
    }

    fn toggle_string(&mut self, text: &str, quote_end: usize) {
        let part = &text[self.copied..self.at];
        match self.in_string {
            true => self.json.push_str(&string::encode(part)),
            false => self.json.push_str(part),
        }
        (self.at, self.copied, self.in_string) = (quote_end, quote_end, !self.in_string);
    }

    fn block(&mut self, text: &str, len: usize, braces: MissingBraces, context: &Context<'_>) -> Progress {
        self.json.push_str(&text[self.copied..self.at]);
        let max_depth = context.gate.options().max_depth;
        let json = if self.json.is_empty() && braces == MissingBraces::Add { "{}" } else { &self.json };
        let mut call = Candidate::new(Some(&self.name), Arguments::Truncated);
        let (mut doubt, has_raw_string) = (Doubt::None, text[..self.copied].ends_with(QUOTE));
        match repair::read(json, braces, max_depth) {
            _ if braces == MissingBraces::Refuse && (self.in_string || context.flow == Flow::Truncated) => {}
            // A raw string needs no repair, so one that does has lost a quote or ended at the wrong one.
            Ok(repaired)
                if self.may_swallow
                    || has_raw_string && repaired.repairs.iter().any(|it| it.alters_strings()) =>
            {
                call.arguments = Arguments::Broken("a string's closing quote may be missing".into());
            }
            Ok(repaired) => {
                doubt = if repair::may_go_on(&repaired.json) { Doubt::Open } else { Doubt::None };
                call.arguments = Arguments::Json(repaired.json);
                call.repairs
                    .extend(repaired.repairs.into_iter().filter(|&repair| repair != Repair::BareKeys));
            }
            Err(refusal) if braces == MissingBraces::Add => {
                call.arguments = Arguments::Broken(refusal.describe(max_depth))
            }
            Err(_) => {}
        }
        let end = BlockEnd { closer: |cursor| cursor.tag(CLOSER), has_braces: true, has_closer: true, doubt };
        Progress::Block(Block {
            end: Some(end),
            ..Block::new(Format::Gemma, call, self.name_at..self.at, len)
        })
    }
}
