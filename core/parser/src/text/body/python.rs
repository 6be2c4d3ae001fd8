//! Calls written as Python: `[Bash(command="ls"), …]`, with or without the list's brackets.
//!
//! It finds where the calls end, and has `literal` convert each.

use super::{Block, Body, Progress, literal};
use crate::family::cursor::{Cursor, Miss, Scan, require};
use crate::gate::{Arguments, Candidate};
use crate::json::skip_space;
use crate::text::header::{Header, Lead};
use crate::text::leftover::BlockEnd;
use crate::text::{Context, Flow};

/// The length of `\U0001F600`.
const LONGEST_ESCAPE: usize = 10;

/// Finds the calls' end by their brackets and quotes. They are read only then.
#[derive(Clone, Debug)]
pub(super) struct PythonBody {
    header: Header,
    at: usize,
    /// How many brackets are open inside the current call.
    depth: usize,
    quote: Option<&'static str>,
    has_string: bool,
    /// Where each whole call ends.
    call_ends: Vec<usize>,
    is_list_open: bool,
    is_list_closed: bool,
}

impl Body for PythonBody {
    fn read(&mut self, text: &str, context: &Context<'_>) -> Option<Progress> {
        let options = context.gate.options();
        let (calls, len) = loop {
            if self.call_ends.len() > options.max_calls {
                break (self.calls(text, options.max_depth), self.at);
            }
            match self.step(text, context) {
                Ok(None) => {}
                Ok(Some(len)) => break (self.calls(text, options.max_depth), len),
                Err(Miss::No) => break (None, text.floor_char_boundary(self.at)),
                Err(Miss::More) if !context.flow.has_ended() => return None,
                Err(Miss::More)
                    if self.depth == 0 && !self.is_list_open && context.flow == Flow::Stopped =>
                {
                    break (self.calls(text, options.max_depth), text.len());
                }
                Err(Miss::More) if self.is_list_closed && self.header.lead == Lead::Nothing => {
                    break (None, self.at);
                }
                Err(Miss::More) => {
                    break (
                        Some(vec![Candidate::new(None, Arguments::Truncated)]),
                        text.len(),
                    );
                }
            }
        };
        if calls.is_none() && self.header.lead == Lead::Nothing {
            return Some(Progress::NoBlock {
                searched: 0,
                is_broken_call: self.has_string,
            });
        }
        let is_open_ended = calls.is_none();
        let problem = "it is not Python with keyword arguments, or a string in it is not escaped";
        let calls =
            calls.unwrap_or_else(|| vec![Candidate::new(None, Arguments::Broken(problem.into()))]);
        let payload = self.header.start
            ..text[..len.min(self.at)]
                .trim_end()
                .len()
                .max(self.header.start);
        let block = Block::of_calls(
            context.families[self.header.family].format,
            calls,
            payload,
            len,
        );
        Some(Progress::Block(Block {
            end: Some(BlockEnd::of_tags(self.header.family, false)),
            is_open_ended,
            ..block
        }))
    }

    fn preview(&self, text: &str, context: &Context<'_>) -> Vec<Candidate> {
        let max_depth = context.gate.options().max_depth;
        let Some(mut calls) = self.whole_calls(text, max_depth) else {
            return Vec::new();
        };
        let item = without_separator(&text[self.rest_start()..text.floor_char_boundary(self.at)]);
        let Some((name, _)) = item.split_once('(') else {
            return calls;
        };
        // Only a string that is an argument itself is closed here. Other values are shown once they are whole.
        let mut arguments = Arguments::Truncated;
        if let Some(quote) = self.quote
            && let Some((_, json)) =
                literal::call(&format!("{}{quote})", before_last_escapes(item)), max_depth)
        {
            arguments = Arguments::Json(json);
        }
        calls.push(Candidate::new(Some(name.trim()), arguments));
        calls
    }
}

impl PythonBody {
    pub(super) fn new(header: Header) -> Self {
        Self {
            at: header.start,
            header,
            depth: 0,
            quote: None,
            has_string: false,
            call_ends: Vec::new(),
            is_list_open: false,
            is_list_closed: false,
        }
    }

    /// Gives the block's end once its closer has come.
    fn step(&mut self, text: &str, context: &Context<'_>) -> Scan<Option<usize>> {
        if self.depth == 0 {
            self.at = skip_space(text, self.at);
            let mut cursor = Cursor::new(text, self.at);
            if self.header.closer(context).take(&mut cursor)? {
                require(!self.is_list_open)?;
                return Ok(Some(cursor.at()));
            }
            cursor.peek()?;
            require(!self.is_list_closed)?;
        }
        let rest = text.as_bytes().get(self.at..).unwrap_or_default();
        let &first = rest.first().ok_or(Miss::More)?;
        let could_be_triple = rest.len() < 3 && rest.iter().all(|&byte| byte == first);
        self.at += match (self.quote, first) {
            (_, b'"' | b'\'') if could_be_triple => return Err(Miss::More),
            (Some(_), b'\\') if rest.len() < 2 => return Err(Miss::More),
            (Some(_), b'\\') => 2,
            (Some(quote), _) if rest.starts_with(quote.as_bytes()) => {
                self.quote.take().map_or(1, str::len)
            }
            (Some(_), _) => 1,
            (None, _) => {
                self.quote = literal::opening_quote(rest);
                self.has_string |= self.quote.is_some();
                self.bracket(first);
                require(
                    self.depth <= context.gate.options().max_depth
                        && (self.depth > 0 || self.quote.is_none()),
                )?;
                self.quote.map_or(1, str::len)
            }
        };
        Ok(None)
    }

    fn bracket(&mut self, byte: u8) {
        match (byte, self.depth) {
            (b'[', 0) if self.at == self.header.start => self.is_list_open = true,
            (b']', 0) => {
                self.is_list_open = false;
                self.is_list_closed = true;
            }
            (b'[' | b'(' | b'{', _) => self.depth += 1,
            (b']' | b')' | b'}', 1..) => {
                self.depth -= 1;
                if self.depth == 0 {
                    self.call_ends.push(self.at + 1);
                }
            }
            _ => {}
        }
    }

    /// `None` unless every item is a call with literal keyword arguments.
    fn calls(&self, text: &str, max_depth: usize) -> Option<Vec<Candidate>> {
        let calls = self.whole_calls(text, max_depth)?;
        let rest = text.get(self.rest_start()..self.at)?;
        let rest = rest.replace(char::is_whitespace, "");
        if calls.is_empty() || !matches!(rest.as_str(), "" | "]" | ",]") {
            return None;
        }
        Some(calls)
    }

    /// The calls whose closing bracket has come.
    fn whole_calls(&self, text: &str, max_depth: usize) -> Option<Vec<Candidate>> {
        let mut calls = Vec::new();
        let mut start = self.header.start;
        for &end in &self.call_ends {
            let (name, arguments) = literal::call(without_separator(&text[start..end]), max_depth)?;
            calls.push(Candidate::new(Some(name), Arguments::Json(arguments)));
            start = end;
        }
        Some(calls)
    }

    /// Where the text after the last whole call starts.
    fn rest_start(&self) -> usize {
        self.call_ends.last().copied().unwrap_or(self.header.start)
    }
}

/// An item of the list without the bracket or the comma before it.
fn without_separator(item: &str) -> &str {
    let item = item.trim_start();
    item.strip_prefix(['[', ',']).unwrap_or(item)
}

/// `text`, which ends inside a string, without an escape at its end that may be unfinished.
fn before_last_escapes(text: &str) -> &str {
    let tail_start = text.floor_char_boundary(text.len().saturating_sub(LONGEST_ESCAPE));
    match text[tail_start..].rfind('\\') {
        Some(at) => text[..tail_start + at].trim_end_matches('\\'),
        None => text,
    }
}
