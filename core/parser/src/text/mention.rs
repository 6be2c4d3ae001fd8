//! Tells a marker that the model uses from one that it only names.
//!
//! A marker counts only where a chat template would put it. A template attaches its markers to the
//! text or gives them a line, while a sentence sets them off like any other word, and goes on after
//! them. Whole blocks are judged in `placement`.

use super::markdown::{Enclosure, Markdown};
use super::opening::{self, Opening};
use super::surroundings::{LastChars, LineKind};
use super::{Context, Flow, Hidden, READ_AHEAD};
use crate::family::FamilyId;
use crate::family::cursor::{Cursor, Miss, Scan, require};

/// A marker at the start of `text`, and what is known of the prose before it.
pub(super) struct Marker<'a> {
    pub(super) text: &'a str,
    pub(super) len: usize,
    pub(super) markdown: &'a Markdown,
    pub(super) context: &'a Context<'a>,
}

impl Marker<'_> {
    /// Whether this marker, which would start `opening`, is prose after all.
    pub(super) fn is_mention(&self, opening: &Opening) -> Scan<bool> {
        if self.is_enclosed(opening)? {
            return Ok(true);
        }
        match opening {
            Opening::Call(_) | Opening::Maybe(_) | Opening::NamedReasoning => Ok(false),
            Opening::UnfinishedCall(_) => Ok(self.names_opener()),
            Opening::EmptyCall(_) => Ok(self.names_header()),
            Opening::Reasoning(family) => self.names_start_of_reasoning(*family),
            Opening::Hidden(Hidden::LoneEndOfReasoning) => self.names_end_of_reasoning(),
            Opening::Hidden(Hidden::Framing(family)) => self.names_framing(*family),
            Opening::Hidden(Hidden::OrphanCloser) => self.names_closer(),
            Opening::Hidden(Hidden::Trailer | Hidden::EndOfReasoning) => Ok(false),
            // An answer cannot open at the very end of a sentence.
            Opening::Hidden(Hidden::FinalOpen)
                if self.is_set_off() && self.next_char()?.is_none() =>
            {
                Ok(true)
            }
            Opening::Hidden(Hidden::FinalOpen | Hidden::FinalClose | Hidden::Other) => {
                self.is_word_of_sentence()
            }
        }
    }

    /// Whether it stands in code or in quotes.
    fn is_enclosed(&self, opening: &Opening) -> Scan<bool> {
        let position = self.context.position;
        let flow = self.context.flow;
        let after = &self.text[self.len..];
        let ends_reasoning = matches!(opening, Opening::Hidden(Hidden::LoneEndOfReasoning));
        let stands_alone = match opening {
            Opening::Hidden(hidden) => *hidden != Hidden::Trailer,
            Opening::Reasoning(_) => true,
            _ => false,
        };
        let around = self.markdown.surroundings();
        let is_quoted = if ends_reasoning {
            // A quotation that the reasoning leaves open must not hide its end.
            around.follows_opening_mark() && !self.markdown.at_line_start()
        } else {
            position.framed_by.is_none()
                && (self.markdown.in_quotation()
                    || around.continues_quote_or_table
                    || around.follows_opening_mark())
                && !matches!(opening, Opening::Hidden(Hidden::FinalClose))
        };
        if stands_alone && (is_quoted || around.in_html() && end_tag_follows(after, flow)?) {
            return Ok(true);
        }
        Ok(match self.markdown.enclosure() {
            Enclosure::None => false,
            Enclosure::Indent if position.in_reasoning || position.right_after_block => false,
            Enclosure::Indent => !(ends_reasoning && position.after_any_block),
            Enclosure::Span(run) => !ends_reasoning || closes(after, b'`', run, false, flow)?,
            Enclosure::WrappedSpan(run) => closes(after, b'`', run, true, flow)?,
            Enclosure::Quotes if position.in_json && !position.in_broken_call => true,
            Enclosure::Quotes => stands_alone && closes(after, b'"', 1, false, flow)?,
        })
    }

    /// A header with no payload, such as `[TOOL_CALLS] and [ARGS]`. Its length takes in the
    /// whitespace after it.
    fn names_header(&self) -> bool {
        let (header, after) = self.text.split_at(self.len);
        let word_follows = header.ends_with(' ') && after.starts_with(char::is_alphabetic);
        word_follows || self.is_set_off() || self.is_amid_line() && header.contains(' ')
    }

    /// The reply ends a few words after a call's opener, with no payload.
    fn names_opener(&self) -> bool {
        let has_payload = self.text.contains('{') || self.text.trim_end().contains('\n');
        let is_sentence = self.is_set_off() || self.text.trim_end().ends_with(['.', '。']);
        self.context.flow == Flow::Stopped && is_sentence && !has_payload
    }

    /// `<think>` opens reasoning, unless a sentence goes on from it and no closer comes.
    fn names_start_of_reasoning(&self, family: FamilyId) -> Scan<bool> {
        let position = self.context.position;
        if position.after_prose {
            // Reasoning is a message of its own, so a sentence must have ended before it.
            let is_amid_sentence = position.framed_by.is_none()
                && self.is_amid_line()
                && !self.before().ends_sentence();
            return Ok(is_amid_sentence || self.names_framing(family)?);
        }
        if position.framed_by.is_some() || position.after_any_block || !self.sentence_goes_on()? {
            return Ok(false);
        }
        let end = self.text.len().min(READ_AHEAD);
        for at in self.len..end {
            if !self.context.families.may_start(self.text.as_bytes()[at]) {
                continue;
            }
            let mut before = LastChars::default();
            before.push(&self.text[..at]);
            match end_of_reasoning(family, &self.text[at..], before, self.context) {
                Ok(_) => return Ok(false),
                Err(Miss::More) if !self.context.flow.has_ended() => return Err(Miss::More),
                Err(_) => {}
            }
        }
        match self.context.flow {
            _ if end == READ_AHEAD => Ok(true),
            Flow::Stopped => Ok(true),
            Flow::Truncated => Ok(false),
            Flow::Open | Flow::Interrupted => Err(Miss::More),
        }
    }

    /// A closer of reasoning whose opener, if there was one, was in the prompt.
    fn names_end_of_reasoning(&self) -> Scan<bool> {
        let position = self.context.position;
        if position.after_prose && position.named_reasoning {
            return Ok(true);
        }
        if position.after_any_block {
            // The block may have been part of the reasoning, and would run if this closer were
            // ignored.
            return Ok(false);
        }
        if position.after_prose && position.after_reasoning {
            let ends_line = self.sees(|cursor| cursor.any(&["\n", "\r\n"]))?;
            return Ok(!(self.markdown.at_line_start() && ends_line));
        }
        self.stands_in_sentence()
    }

    /// The markers around a family's messages or its answer.
    fn names_framing(&self, family: FamilyId) -> Scan<bool> {
        let position = self.context.position;
        if self.markdown.surroundings().line_names_marker && self.is_amid_line() {
            let ends_reply = !self.sees(|cursor| cursor.space())?;
            return Ok(!(ends_reply && position.framed_by == Some(family)));
        }
        if position.framed_by == Some(family) {
            return self.is_word_of_sentence();
        }
        if position.right_after_block || !position.after_prose && position.after_reasoning {
            return Ok(false);
        }
        self.stands_in_sentence()
    }

    /// The bracket closer is the end of a broken call only after JSON, or outside a sentence where
    /// the prompt taught the model to write its calls.
    fn names_closer(&self) -> Scan<bool> {
        if self.markdown.surroundings().line_quotes_call {
            Ok(true)
        } else if matches!(self.before().last_visible, '}' | ']') {
            self.sentence_goes_on()
        } else {
            Ok(!self.context.is_taught() || self.stands_in_sentence()?)
        }
    }

    fn stands_in_sentence(&self) -> Scan<bool> {
        let before = self.before();
        if self.is_set_off() {
            // A sentence has ended, or a formula has, and a marker follows after a space.
            let may_be_template = before.last == ' '
                && !self.markdown.in_line_lead()
                && (before.ends_sentence() || before.last_visible.is_ascii_digit());
            return Ok(!may_be_template || self.sentence_goes_on()?);
        }
        if self.markdown.surroundings().line == LineKind::QuoteOrRow && before.last == '|' {
            return Ok(true);
        }
        // Emphasis, single quotes, or a script that puts no spaces between words.
        let is_between_alike = match before.last {
            '*' | '_' | '\'' => self.next_char()? == Some(before.last),
            last if is_caseless_letter(last) => self.next_char()?.is_some_and(is_caseless_letter),
            _ => false,
        };
        Ok(is_between_alike || self.sentence_goes_on()?)
    }

    fn before(&self) -> LastChars {
        self.markdown.surroundings().chars
    }

    /// A block does not advance `markdown`, so what follows one is never amid a sentence.
    fn is_amid_line(&self) -> bool {
        !self.markdown.at_line_start() && !self.context.position.right_after_block
    }

    /// Whether it starts a word of a line that has other text before it.
    fn is_set_off(&self) -> bool {
        self.is_amid_line() && self.before().at_word_start()
    }

    /// Whether a sentence both leads up to it and goes on after it.
    pub(super) fn is_word_of_sentence(&self) -> Scan<bool> {
        Ok(self.is_set_off() && self.sentence_goes_on()?)
    }

    fn sentence_goes_on(&self) -> Scan<bool> {
        sentence_goes_on(&self.text[self.len..], self.context.flow)
    }

    fn next_char(&self) -> Scan<Option<char>> {
        first_char(&self.text[self.len..], self.context.flow)
    }

    fn sees(&self, read: impl FnOnce(&mut Cursor<'_>) -> Scan) -> Scan<bool> {
        match Cursor::new(self.text, self.len).sees(read) {
            Err(Miss::More) if self.context.flow != Flow::Open => Ok(false),
            seen => seen,
        }
    }
}

/// The length of the closer that `text` starts with, unless the reasoning only names it there.
pub(super) fn end_of_reasoning(
    family: FamilyId,
    text: &str,
    before: LastChars,
    context: &Context<'_>,
) -> Scan<usize> {
    let len = opening::closer_of_reasoning(family, text, context)?;
    let is_named = match before.last {
        _ if len == 0 => false,
        '`' | '"' | '\'' => first_char(&text[len..], context.flow)? == Some(before.last),
        ' ' if before.last_visible.is_alphabetic() => sentence_goes_on(&text[len..], context.flow)?,
        _ => false,
    };
    require(!is_named)?;
    Ok(len)
}

/// As [`end_of_reasoning`], for reasoning that the prompt opened, whose family is unknown.
pub(super) fn end_of_any_reasoning(
    text: &str,
    before: LastChars,
    context: &Context<'_>,
) -> Scan<usize> {
    for family in context.families.candidates(text.as_bytes(), false) {
        match end_of_reasoning(family, text, before, context) {
            Err(Miss::No) => {}
            Err(Miss::More) if context.flow.has_ended() => {}
            decided => return decided,
        }
    }
    Err(Miss::No)
}

/// Whether `text` starts like the middle of a sentence: with punctuation, or with a space and a word
/// that has no capital.
pub(super) fn sentence_goes_on(text: &str, flow: Flow) -> Scan<bool> {
    let Some(first) = first_char(text, flow)? else {
        return Ok(false);
    };
    let second = || first_char(&text[first.len_utf8()..], flow);
    Ok(match first {
        ' ' => second()?.is_some_and(|next| {
            next.is_alphabetic() && !next.is_uppercase() || "(—–".contains(next)
        }),
        '.' | ',' | ';' | ':' | '!' | '?' => second()?.is_none_or(char::is_whitespace),
        _ => ")。，、；：）」』”’»".contains(first),
    })
}

/// `None` if the text has ended.
fn first_char(text: &str, flow: Flow) -> Scan<Option<char>> {
    match text.chars().next() {
        None if flow == Flow::Open => Err(Miss::More),
        first => Ok(first),
    }
}

fn is_caseless_letter(character: char) -> bool {
    character.is_alphabetic() && !character.is_lowercase() && !character.is_uppercase()
}

/// Whether an HTML end tag comes within reach. If not, the start tag before `text` stood alone.
fn end_tag_follows(text: &str, flow: Flow) -> Scan<bool> {
    let within_reach = &text.as_bytes()[..text.len().min(READ_AHEAD)];
    for at in memchr::memmem::find_iter(within_reach, "</") {
        match super::surroundings::html_tag(&mut Cursor::new(text, at)) {
            Ok(_) => return Ok(true),
            Err(Miss::More) if flow == Flow::Open => return Err(Miss::More),
            Err(_) => {}
        }
    }
    if flow == Flow::Open && text.len() < READ_AHEAD {
        return Err(Miss::More);
    }
    Ok(false)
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
