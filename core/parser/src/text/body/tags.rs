//! A block whose arguments stand between tags.
//!
//! Values are raw text, so they may hold the format's own tags. A closing tag ends a value only where
//! the format can go on from there, and a whole call inside a value is an example, not the end.
//!
//! It uses `values`, and asks the gate for the tool's keys.

use std::collections::BTreeSet;

use super::values::{self, CDATA, Quoting, Value};
use super::{Block, Body, Progress};
use crate::family::Family;
use crate::family::cursor::{Cursor, Miss, Scan, require};
use crate::gate::{Arguments, Candidate};
use crate::json::skip_space;
use crate::text::header::{Header, opens_call, value_tag};
use crate::text::leftover::BlockEnd;
use crate::text::{Context, Flow};

/// Examples inside a value do not nest deeper than this. Beyond it, the model is starting calls without
/// ever ending them.
const MAX_NESTING: usize = 8;
/// So many bytes tell the formats' tags from others.
const TAG_START: usize = 8;

#[derive(Clone, Debug)]
pub(super) struct TagBody {
    header: Header,
    at: usize,
    /// The last is the one being read.
    values: Vec<Value>,
    /// The tool's keys, read from its schema when first needed.
    declared: Option<Vec<String>>,
    seen: BTreeSet<String>,
    nested_calls: usize,
    /// Opening tags inside the current value that no closing tag has matched.
    nested_values: usize,
    /// One of those tags may start a real value, after a closing tag that the model forgot.
    suspect_tag: bool,
    /// Such a tag had this key, which the call still lacks. If the key never comes, that tag was probably real.
    swallowed_key: Option<String>,
    /// The tags so far could also divide the values in another way.
    has_two_readings: bool,
    quoting: Quoting,
    /// A closer of the call that the outer tag's closer did not follow. It is used if no better end comes.
    possible_end: Option<CallEnd>,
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

fn starts_call(family: &Family, cursor: &mut Cursor<'_>) -> Scan {
    family.section.open.take(cursor)?;
    cursor.space()?;
    family.call.open.read(cursor)?;
    let mut next = *cursor;
    next.space()?;
    require(family.value.open.stands_at(next)? || family.call.close.stands_at(next)?)
}

impl Body for TagBody {
    fn read(&mut self, text: &str, context: &Context<'_>) -> Option<Progress> {
        let tag_start = context.families[self.header.family].tag_start;
        while let Some(found) = memchr::memchr(tag_start, &text.as_bytes()[self.at..]) {
            self.at += found;
            match self.at_tag(text, context) {
                Ok(Some(block)) => return Some(Progress::Block(block)),
                Ok(None) => {}
                Err(Miss::More) if !context.flow.has_ended() => return None,
                Err(_) => self.at += 1,
            }
        }
        self.at = text.len();
        let block = match (context.flow, self.possible_end) {
            (Flow::Open | Flow::Interrupted, _) => return None,
            (Flow::Stopped, Some(end)) => self.block(text, end, context),
            _ => self.truncated(text.len(), context),
        };
        Some(Progress::Block(block))
    }

    fn preview(&self, text: &str, context: &Context<'_>) -> Vec<Candidate> {
        let family = &context.families[self.header.family];
        let (count, end) = match self.possible_end {
            Some(end) => (end.values, end.value_end),
            None => (self.values.len(), self.at),
        };
        let values = self.values.get(..count).unwrap_or_default();
        let has_line_breaks = self.header.has_line_break;
        let arguments = values::read_unfinished(values, &text[..end], family, has_line_breaks);
        vec![Candidate::new(self.header.tool(), arguments)]
    }
}

impl TagBody {
    pub(super) fn new(header: Header) -> Self {
        Self {
            at: header.start,
            header,
            values: Vec::new(),
            declared: None,
            seen: BTreeSet::new(),
            nested_calls: 0,
            nested_values: 0,
            suspect_tag: false,
            swallowed_key: None,
            has_two_readings: false,
            quoting: Quoting::default(),
            possible_end: None,
        }
    }

    /// Acts on the tag at `self.at` and moves past it. A miss means that it is data.
    fn at_tag(&mut self, text: &str, context: &Context<'_>) -> Scan<Option<Block>> {
        let family = &context.families[self.header.family];
        let mut cursor = Cursor::new(text, self.at);
        if self.values.is_empty() {
            let (key, written) = value_tag(&family.value.open, &mut cursor)?;
            self.start_value(Value::new(key, written, cursor.at()));
        } else if family.has_cdata && self.is_in_cdata(text) {
            return Err(Miss::No);
        } else if family.call.close.take(&mut cursor)? {
            if self.nested_calls == 0 {
                let end = self.end(text, false, self.at, cursor.at());
                require(self.goes_on(text, end, context)?)?;
                return Ok(Some(self.block(text, end, context)));
            }
            self.nested_calls -= 1;
        } else if cursor
            .maybe(|cursor| starts_call(family, cursor))?
            .is_some()
        {
            if let Some(end) = self.possible_end {
                return Ok(Some(self.block(text, end, context)));
            }
            self.nested_calls += 1;
            if self.nested_calls > MAX_NESTING {
                return Ok(Some(self.truncated(self.at, context)));
            }
        } else if self.nested_calls > 0 {
            return Err(Miss::No);
        } else if family.value.close.take(&mut cursor)? {
            return self.after_value_close(text, cursor, context);
        } else {
            let (key, written) = value_tag(&family.value.open, &mut cursor)?;
            let looks_real = !family.pads || matches!(cursor.peek()?, b'\n' | b'\r');
            self.at_tag_inside_value(
                text,
                Value::new(key, written, cursor.at()),
                looks_real,
                context,
            );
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
        let family = &context.families[self.header.family];
        let tag_end = cursor.at();
        cursor.space()?;
        let closer_start = cursor.at();
        if family.call.close.take(&mut cursor)? {
            let end = self.end(text, true, closer_start, cursor.at());
            if !self.header.in_section && !end.is_quoted || self.goes_on(text, end, context)? {
                return Ok(Some(self.block(text, end, context)));
            }
            self.possible_end.get_or_insert(end);
            self.at = end.len;
            return Ok(None);
        }
        let next_call = |cursor: &mut Cursor<'_>| {
            family.section.close.take(cursor)?;
            cursor.space()?;
            starts_call(family, cursor)
        };
        if cursor.sees(next_call)? {
            return Ok(Some(self.truncated(closer_start, context)));
        }
        match cursor.maybe(|cursor| value_tag(&family.value.open, cursor))? {
            Some((key, written))
                if self.nested_values == 0 || self.is_missing_key(key, context) =>
            {
                self.has_two_readings |=
                    self.quoting.is_open(text, self.at) && !self.is_missing_key(key, context);
                self.close_value(true);
                self.start_value(Value::new(key, written, cursor.at()));
            }
            _ => {
                // This tag could also close the previous value, whose own closing tag never came.
                let follows_unclosed = self
                    .values
                    .iter()
                    .nth_back(1)
                    .is_some_and(|value| !value.closed);
                self.has_two_readings |= follows_unclosed && self.nested_values == 0;
                self.nested_values = self.nested_values.saturating_sub(1);
                self.suspect_tag &= self.nested_values > 0;
                if self.nested_values == 0 {
                    self.swallowed_key = None;
                }
                self.at = tag_end;
            }
        }
        Ok(None)
    }

    /// An opening tag with no closing tag before it: the model forgot that, or this is data.
    fn at_tag_inside_value(
        &mut self,
        text: &str,
        value: Value,
        looks_real: bool,
        context: &Context<'_>,
    ) {
        let before = &text[..self.at];
        let starts_line = super::ends_at_line_start(before);
        let is_quoted = self.quoting.is_open(text, self.at);
        let is_missing_key = self.is_missing_key(&value.key, context);
        let follows_quote = before.ends_with('\'') || is_quoted && before.ends_with(['"', '`']);
        let is_set_off = is_quoted || follows_quote || before.ends_with(' ') && !starts_line;
        if is_missing_key && !is_set_off && self.nested_values == 0 {
            self.close_value(false);
            return self.start_value(value);
        }
        self.nested_values += 1;
        self.suspect_tag |= if starts_line { looks_real } else { !is_set_off };
        if is_missing_key && !follows_quote {
            self.swallowed_key = Some(value.key);
        }
    }

    /// Whether the format can go on after the call's closing tag.
    fn goes_on(&self, text: &str, end: CallEnd, context: &Context<'_>) -> Scan<bool> {
        let mut cursor = Cursor::new(text, end.len);
        let section_close = &context.families[self.header.family].section.close;
        let mut has_outer_close = false;
        let next = cursor.space().and_then(|()| {
            // Closers in quotes or in code end the call only if no text follows them.
            if end.is_quoted {
                has_outer_close = section_close.take(&mut cursor)?;
                cursor.space()?;
                return Ok(opens_call(cursor, context)? && end.closed);
            }
            // After a closed value the start of a tag is enough, so a garbled next call is not taken for data.
            let enough = cursor.at() + TAG_START;
            let seen = if end.closed {
                &text[..text.ceil_char_boundary(enough)]
            } else {
                text
            };
            let cursor = Cursor::new(seen, cursor.at());
            let closes = section_close.stands_at(cursor);
            match closes.and_then(|closes| Ok(closes || opens_call(cursor, context)?)) {
                Err(Miss::More) if end.closed && seen.len() >= enough => Ok(true),
                next => next,
            }
        });
        match (next, context.flow) {
            (Err(Miss::More), Flow::Interrupted | Flow::Stopped)
                if end.closed || has_outer_close =>
            {
                Ok(true)
            }
            // If two closing tags are missing, this may be a truncated value that holds a tag as data.
            (Err(Miss::More), Flow::Stopped) => {
                Ok(!self.header.in_section && skip_space(text, end.len) == text.len())
            }
            (Err(Miss::No), _) => Ok(false),
            (next, _) => next,
        }
    }

    /// Whether the tool has this key and the call does not yet.
    fn is_missing_key(&mut self, key: &str, context: &Context<'_>) -> bool {
        let declared = self
            .declared
            .get_or_insert_with(|| context.gate.keys_of(self.header.tool().unwrap_or_default()));
        declared.iter().any(|declared| declared == key) && !self.seen.contains(key)
    }

    /// Whether the value began a CDATA section that does not end here.
    fn is_in_cdata(&self, text: &str) -> bool {
        let value = self
            .values
            .last()
            .map_or("", |value| &text[value.span.start..self.at]);
        value.starts_with(CDATA.0) && !value.ends_with(CDATA.1)
    }

    fn start_value(&mut self, value: Value) {
        self.at = value.span.start;
        self.nested_values = 0;
        self.quoting = Quoting::of_value_at(value.span.start);
        self.seen.insert(value.key.clone());
        self.values.push(value);
    }

    fn close_value(&mut self, closed: bool) {
        if let Some(value) = self.values.last_mut() {
            value.span.end = self.at;
            value.closed = closed;
        }
    }

    fn end(&mut self, text: &str, closed: bool, closer_start: usize, len: usize) -> CallEnd {
        let is_quoted = self.quoting.is_open(text, self.at);
        CallEnd {
            values: self.values.len(),
            value_end: self.at,
            closed,
            is_quoted,
            closer_start,
            len,
        }
    }

    fn block(&mut self, text: &str, end: CallEnd, context: &Context<'_>) -> Block {
        let family = &context.families[self.header.family];
        self.values.truncate(end.values);
        self.at = end.value_end;
        self.close_value(end.closed);
        let has_swallowed = self
            .swallowed_key
            .as_ref()
            .is_some_and(|key| !self.seen.contains(key));
        let arguments = if self.suspect_tag || has_swallowed {
            Arguments::Broken("a parameter has no closing tag before the next one".into())
        } else if self.has_two_readings {
            Arguments::Broken("a parameter's tags may be part of the value before it".into())
        } else {
            values::read(&self.values, text, family, self.header.has_line_break)
        };
        let call = Candidate::new(self.header.tool(), arguments);
        let block = Block::new(
            family.format,
            call,
            self.header.payload_start()..end.closer_start,
            end.len,
        );
        Block {
            end: Some(BlockEnd::of_tags(
                self.header.family,
                end.is_quoted || !end.closed,
            )),
            ..block
        }
    }

    fn truncated(&self, len: usize, context: &Context<'_>) -> Block {
        let call = Candidate::new(self.header.tool(), Arguments::Truncated);
        Block::new(
            context.families[self.header.family].format,
            call,
            self.header.payload_start()..len,
            len,
        )
    }
}
