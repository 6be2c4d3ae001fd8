//! A block whose arguments stand between tags.
//!
//! Values are raw text, so they may hold the format's own tags. A closing tag ends a value only where
//! the format can go on from there, and a whole call inside a value is an example, not the end.

use std::collections::BTreeSet;

use super::json::Lead;
use super::values::{self, Quoting, Value};
use super::{Block, Body, Progress};
use crate::gate::{Arguments, Candidate, Written};
use crate::json::{is_space, skip_space};
use crate::text::cursor::{Cursor, Marker, Miss, Scan, require};
use crate::text::formats::{self, Opening};
use crate::text::leftover::{BlockEnd, Doubt};
use crate::text::{Context, Flow};
use crate::types::event::Format;

/// Examples do not nest deeper than this, but calls that a model starts and abandons do.
const MAX_NESTING: usize = 8;
/// So many bytes tell the formats' tags from others.
const TAG_START: usize = 8;

/// The tags of one format. Each starts with `<`.
#[derive(Debug)]
pub(in crate::text) struct Tags {
    pub(in crate::text) format: Format,
    pub(in crate::text) outer_open: Marker,
    pub(in crate::text) outer_close: Marker,
    /// Gives the tool's name.
    pub(in crate::text) call_open: for<'a> fn(&mut Cursor<'a>) -> Scan<&'a str>,
    pub(in crate::text) call_close: Marker,
    /// Everything before a value. Gives its key.
    pub(in crate::text) value_open: for<'a> fn(&mut Cursor<'a>) -> Scan<(&'a str, Written)>,
    pub(in crate::text) value_close: Marker,
    /// Whether the format itself puts a newline on each side of a value.
    pub(in crate::text) pads_values: bool,
}

#[derive(Debug)]
struct TagBody {
    form: &'static Tags,
    name: String,
    start: usize,
    has_outer: bool,
    /// Whether the call puts its tags on lines of their own.
    has_line_breaks: bool,
    at: usize,
    /// The last is the one being read.
    values: Vec<Value>,
    /// The tool's keys, read from its schema when first needed.
    declared: Option<Vec<String>>,
    seen: BTreeSet<String>,
    nested_calls: usize,
    /// Opening tags inside the current value that no closing tag has matched.
    nested_values: usize,
    /// One of those may be a real one after a forgotten closing tag.
    suspect_tag: bool,
    /// The awaited key of such a tag. If it never comes, that tag was probably it.
    swallowed_key: Option<String>,
    /// The tags so far could also part the values in another way.
    has_rival: bool,
    quoting: Quoting,
    /// An end after which the outer tag did not close. It stands if no better one comes.
    fallback: Option<CallEnd>,
}

#[derive(Clone, Copy, Debug)]
struct CallEnd {
    values: usize,
    value_end: usize,
    closed: bool,
    /// Its tags stand in quotes or in code, as a mention of them would.
    is_quoted: bool,
    closer_start: usize,
    len: usize,
}

impl Tags {
    pub(in crate::text) fn open(
        &'static self,
        cursor: &mut Cursor<'_>,
        context: &Context<'_>,
    ) -> Scan<Opening> {
        let has_outer = cursor.maybe(self.outer_open)?.is_some();
        cursor.space()?;
        cursor.committed |= has_outer && cursor.peek()? == b'<';
        let start = cursor.at();
        let name = (self.call_open)(cursor)?;
        cursor.committed |= context.position.at_line_start && context.gate.knows(name);
        let has_line_breaks = cursor.take_while(is_space)?.contains('\n');
        let closer_start = cursor.at();
        if cursor.maybe(self.call_close)?.is_some() {
            // `<tool_call>name</tool_call>` in a sentence is about the format.
            require(has_outer || context.gate.knows(name) || !context.position.after_prose)?;
            let call = Candidate::new(Some(name), Arguments::Tagged(Vec::new()));
            return Ok(Opening::whole(Block::new(self.format, call, start..closer_start, cursor.at())));
        }
        cursor.committed |= cursor.peek()? == b'<';
        let (key, written) = (self.value_open)(cursor)?;
        let mut body = TagBody {
            form: self,
            name: name.to_owned(),
            start,
            has_outer,
            has_line_breaks,
            at: 0,
            values: Vec::new(),
            declared: None,
            seen: BTreeSet::new(),
            nested_calls: 0,
            nested_values: 0,
            suspect_tag: false,
            swallowed_key: None,
            has_rival: false,
            quoting: Quoting::default(),
            fallback: None,
        };
        body.start_value(Value::new(key, written, cursor.at()));
        Ok(Opening::Call(Box::new(body)))
    }

    fn starts_call(&self, cursor: &mut Cursor<'_>) -> Scan {
        cursor.maybe(self.outer_open)?;
        cursor.space()?;
        (self.call_open)(cursor)?;
        let end = *cursor;
        cursor.space()?;
        require(cursor.sees(self.value_open)? || cursor.sees(self.call_close)?)?;
        *cursor = end;
        Ok(())
    }
}

impl Body for TagBody {
    fn read(&mut self, text: &str, context: &Context<'_>) -> Option<Progress> {
        while let Some(found) = memchr::memchr(b'<', &text.as_bytes()[self.at..]) {
            self.at += found;
            match self.at_tag(text, context) {
                Ok(Some(block)) => return Some(Progress::Block(block)),
                Ok(None) => {}
                Err(Miss::More) if !context.flow.has_ended() => return None,
                Err(_) => self.at += 1,
            }
        }
        self.at = text.len();
        context.flow.has_ended().then(|| match self.fallback {
            Some(end) if context.flow == Flow::Stopped => Progress::Block(self.block(text, end)),
            _ => Progress::Block(self.truncated(text.len())),
        })
    }
}

impl TagBody {
    /// Acts on the tag at `self.at` and moves past it. A miss means that it is data.
    fn at_tag(&mut self, text: &str, context: &Context<'_>) -> Scan<Option<Block>> {
        let (form, mut cursor) = (self.form, Cursor::new(text, self.at));
        if cursor.maybe(form.call_close)?.is_some() {
            if self.nested_calls == 0 {
                let end = self.end(text, false, self.at, cursor.at());
                require(self.goes_on(text, end, context)?)?;
                return Ok(Some(self.block(text, end)));
            }
            self.nested_calls -= 1;
        } else if cursor.maybe(|cursor| form.starts_call(cursor))?.is_some() {
            if let Some(end) = self.fallback {
                return Ok(Some(self.block(text, end)));
            }
            self.nested_calls += 1;
            if self.nested_calls > MAX_NESTING {
                return Ok(Some(self.truncated(self.at)));
            }
        } else if self.nested_calls > 0 {
            return Err(Miss::No);
        } else if cursor.maybe(form.value_close)?.is_some() {
            return self.after_value_close(text, cursor, context);
        } else {
            let (key, written) = (form.value_open)(&mut cursor)?;
            let looks_real = !form.pads_values || matches!(cursor.peek()?, b'\n' | b'\r');
            self.at_unannounced_value(text, Value::new(key, written, cursor.at()), looks_real, context);
        }
        self.at = cursor.at();
        Ok(None)
    }

    fn after_value_close(
        &mut self,
        text: &str,
        mut cursor: Cursor<'_>,
        context: &Context<'_>,
    ) -> Scan<Option<Block>> {
        let (form, tag_end) = (self.form, cursor.at());
        cursor.space()?;
        let closer_start = cursor.at();
        if cursor.maybe(form.call_close)?.is_some() {
            let end = self.end(text, true, closer_start, cursor.at());
            if !self.has_outer && !end.is_quoted || self.goes_on(text, end, context)? {
                return Ok(Some(self.block(text, end)));
            }
            self.fallback.get_or_insert(end);
            self.at = end.len;
            return Ok(None);
        }
        let next_call = |cursor: &mut Cursor<'_>| {
            cursor
                .maybe(form.outer_close)
                .and_then(|_| cursor.space())
                .and_then(|()| form.starts_call(cursor))
        };
        if cursor.sees(next_call)? {
            return Ok(Some(self.truncated(closer_start)));
        }
        match cursor.maybe(form.value_open)? {
            Some((key, written)) if self.nested_values == 0 || self.is_awaited(key, context) => {
                self.has_rival |= !self.is_awaited(key, context) && self.quoting.is_open(text, self.at);
                self.close_value(true);
                self.start_value(Value::new(key, written, cursor.at()));
            }
            _ => {
                // This tag may as well close the value before, whose own did not come.
                let follows_unclosed = self.values.iter().nth_back(1).is_some_and(|value| !value.closed);
                self.has_rival |= follows_unclosed && self.nested_values == 0;
                self.nested_values = self.nested_values.saturating_sub(1);
                self.suspect_tag &= self.nested_values > 0;
                self.swallowed_key.take_if(|_| self.nested_values == 0);
                self.at = tag_end;
            }
        }
        Ok(None)
    }

    /// An opening tag with no closing tag before it: the model forgot that, or this is data.
    fn at_unannounced_value(&mut self, text: &str, value: Value, looks_real: bool, context: &Context<'_>) {
        let before = &text[..self.at];
        let starts_line = super::ends_at_line_start(before);
        let is_quoted = self.quoting.is_open(text, self.at);
        let is_awaited = self.is_awaited(&value.key, context);
        let follows_quote = before.ends_with('\'') || is_quoted && before.ends_with(['"', '`']);
        let is_set_off = is_quoted || follows_quote || before.ends_with(' ') && !starts_line;
        if is_awaited && !is_set_off && self.nested_values == 0 {
            self.close_value(false);
            return self.start_value(value);
        }
        self.nested_values += 1;
        self.suspect_tag |= if starts_line { looks_real } else { !is_set_off };
        if is_awaited && !follows_quote {
            self.swallowed_key = Some(value.key);
        }
    }

    /// Whether the format can go on after the call's closing tag.
    fn goes_on(&self, text: &str, end: CallEnd, context: &Context<'_>) -> Scan<bool> {
        let mut cursor = Cursor::new(text, end.len);
        let mut has_outer_close = false;
        let next = cursor.space().and_then(|()| {
            // Closers in quotes or in code end the call only if no text follows them.
            if end.is_quoted {
                has_outer_close = cursor.maybe(self.form.outer_close)?.is_some();
                cursor.space()?;
                return Ok(formats::opens_call(cursor, Lead::Opener, context)? && end.closed);
            }
            // After a closed value the start of a tag is enough, so a garbled next call is not taken for data.
            let enough = cursor.at() + TAG_START;
            let seen = if end.closed { &text[..text.ceil_char_boundary(enough)] } else { text };
            let cursor = Cursor::new(seen, cursor.at());
            let closes = cursor.sees(self.form.outer_close);
            match closes.and_then(|closes| Ok(closes || formats::opens_call(cursor, Lead::Opener, context)?))
            {
                Err(Miss::More) if end.closed && seen.len() >= enough => Ok(true),
                next => next,
            }
        });
        match (next, context.flow) {
            (Err(Miss::More), Flow::Interrupted | Flow::Stopped) if end.closed || has_outer_close => Ok(true),
            // With two tags missing, it is as likely a value that is truncated after a tag of its own.
            (Err(Miss::More), Flow::Stopped) => {
                Ok(!self.has_outer && skip_space(text, end.len) == text.len())
            }
            (Err(Miss::No), _) => Ok(false),
            (next, _) => next,
        }
    }

    /// Whether the tool has this key and the call does not yet.
    fn is_awaited(&mut self, key: &str, context: &Context<'_>) -> bool {
        let declared = self.declared.get_or_insert_with(|| context.gate.keys_of(&self.name));
        declared.iter().any(|declared| declared == key) && !self.seen.contains(key)
    }

    fn start_value(&mut self, value: Value) {
        (self.at, self.nested_values) = (value.span.start, 0);
        self.quoting = Quoting::of_value_at(value.span.start);
        self.seen.insert(value.key.clone());
        self.values.push(value);
    }

    fn close_value(&mut self, closed: bool) {
        if let Some(value) = self.values.last_mut() {
            (value.span.end, value.closed) = (self.at, closed);
        }
    }

    fn end(&mut self, text: &str, closed: bool, closer_start: usize, len: usize) -> CallEnd {
        let is_quoted = self.quoting.is_open(text, self.at);
        CallEnd { values: self.values.len(), value_end: self.at, closed, is_quoted, closer_start, len }
    }

    fn block(&mut self, text: &str, end: CallEnd) -> Block {
        self.values.truncate(end.values);
        self.at = end.value_end;
        self.close_value(end.closed);
        let has_swallowed = self.swallowed_key.as_ref().is_some_and(|key| !self.seen.contains(key));
        let arguments = if self.suspect_tag || has_swallowed {
            Arguments::Broken("a parameter has no closing tag before the next one".into())
        } else if self.has_rival {
            Arguments::Broken("a parameter's tags may be part of the value before it".into())
        } else {
            values::read(&self.values, text, self.form.pads_values, self.has_line_breaks)
        };
        let call = Candidate::new(Some(&self.name), arguments);
        let doubt = if end.is_quoted { Doubt::Open } else { Doubt::None };
        Block {
            end: Some(BlockEnd { closer: self.form.call_close, has_braces: false, has_closer: true, doubt }),
            ..Block::new(self.form.format, call, self.start..end.closer_start, end.len)
        }
    }

    fn truncated(&self, len: usize) -> Block {
        Block::new(
            self.form.format,
            Candidate::new(Some(&self.name), Arguments::Truncated),
            self.start..len,
            len,
        )
    }
}
