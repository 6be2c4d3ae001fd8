//! An answer that is nothing but a Python list of calls: `[Bash(command="ls"), …]`.

mod literal;

use super::{Opening, Syntax};
use crate::gate::{Arguments, Candidate};
use crate::json::skip_space;
use crate::text::body::{Block, Body, Progress};
use crate::text::cursor::{Cursor, Scan, require};
use crate::text::{Context, Flow};
use crate::types::event::Format;

pub(super) const SYNTAX: Syntax = Syntax::new(Format::Pythonic, open);

/// Finds the list's end by its brackets and quotes. Its calls are read only then.
#[derive(Debug, Default)]
struct List {
    at: usize,
    depth: usize,
    quote: Option<&'static str>,
    has_string: bool,
    /// Where each whole call ends.
    call_ends: Vec<usize>,
    end: Option<usize>,
}

fn open(cursor: &mut Cursor<'_>, context: &Context<'_>) -> Scan<Opening> {
    require(context.position.at_answer_start() && !context.gate.options().json_output)?;
    cursor.tag("[")?;
    cursor.space()?;
    // `[Point(x=1)]` is an answer, so the first name must be a tool's.
    require(context.gate.knows(cursor.name()?))?;
    cursor.tag("(")?;
    Ok(Opening::Maybe(Box::<List>::default()))
}

impl Body for List {
    fn read(&mut self, text: &str, context: &Context<'_>) -> Option<Progress> {
        let options = context.gate.options();
        let runs_away = |list: &Self| list.call_ends.len() > options.max_calls;
        while self.end.is_none() && !runs_away(self) && self.depth <= options.max_depth && self.step(text) {}
        if self.end.is_some() {
            self.at = skip_space(text, self.at);
        }
        let no_block = Progress::NoBlock { searched: 0, is_broken_call: self.has_string };
        match (self.end, context.flow) {
            _ if self.depth > options.max_depth => Some(no_block),
            _ if runs_away(self) => Some(self.block(text, options.max_depth).unwrap_or(no_block)),
            (Some(_), _) if self.at < text.len() => Some(no_block),
            (_, Flow::Open | Flow::Interrupted) => None,
            (Some(_), Flow::Truncated) => Some(no_block),
            (Some(_), Flow::Stopped) => Some(self.block(text, options.max_depth).unwrap_or(no_block)),
            (None, _) => {
                let call = Candidate::new(None, Arguments::Truncated);
                Some(Progress::Block(Block::new(Format::Pythonic, call, 0..text.len(), text.len())))
            }
        }
    }
}

impl List {
    /// False when it needs more text.
    fn step(&mut self, text: &str) -> bool {
        let rest = text.as_bytes().get(self.at..).unwrap_or_default();
        let Some(&first) = rest.first() else { return false };
        let could_be_triple = rest.len() < 3 && rest.iter().all(|&byte| byte == first);
        self.at += match (self.quote, first) {
            (_, b'"' | b'\'') if could_be_triple => return false,
            (Some(_), b'\\') if rest.len() < 2 => return false,
            (Some(_), b'\\') => 2,
            (Some(quote), _) if rest.starts_with(quote.as_bytes()) => self.quote.take().map_or(1, str::len),
            (Some(_), _) => 1,
            (None, _) => {
                self.quote = literal::opening_quote(rest);
                self.has_string |= self.quote.is_some();
                self.bracket(first);
                self.quote.map_or(1, str::len)
            }
        };
        true
    }

    fn bracket(&mut self, byte: u8) {
        match byte {
            b'[' | b'(' | b'{' => self.depth += 1,
            b']' | b')' | b'}' => {
                self.depth = self.depth.saturating_sub(1);
                match self.depth {
                    0 => self.end = Some(self.at + 1),
                    1 => self.call_ends.push(self.at + 1),
                    _ => {}
                }
            }
            _ => {}
        }
    }

    /// `None` unless every item is a call with literal keyword arguments.
    fn block(&self, text: &str, max_depth: usize) -> Option<Progress> {
        let (mut calls, mut start) = (Vec::new(), 1);
        for &end in &self.call_ends {
            let item = text[start..end].trim_start();
            let item = if calls.is_empty() { item } else { item.strip_prefix(',')? };
            let (name, arguments) = literal::call(item, max_depth)?;
            calls.push(Candidate::new(Some(name), Arguments::Json(arguments)));
            start = end;
        }
        let end = self.end.unwrap_or(start);
        let is_whole = matches!(text[start..end].replace(char::is_whitespace, "").as_str(), "" | "]" | ",]");
        let block = Block::of_calls(Format::Pythonic, calls, 0..end, self.at);
        is_whole.then_some(Progress::Block(block))
    }
}
