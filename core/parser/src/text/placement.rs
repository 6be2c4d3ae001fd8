//! Decides from a block's position whether the model made a call or only quoted one.
//!
//! A block that starts its line in ordinary prose is a call, and never comes here. For any other
//! block, what precedes it gives a [`Place`], and a [`Lookahead`] reads on to see what follows it.
//! The lookahead uses a second splitter, so it sees blocks exactly as the first one would.

use std::ops::Range;

use super::leftover::Doubt;
use super::markdown::Markdown;
use super::mention::sentence_goes_on;
use super::splitter::{Piece, Splitter};
use super::surroundings::{LineKind, Surroundings};
use super::{Block, Context, Flow, Hidden, Position, Preview};
use crate::family::cursor::{Cursor, Miss, Scan, require};
use crate::gate::Gate;
use crate::json::is_space;
use crate::options::Provisional;

/// More blocks than this in a row are a runaway, whose end is not waited for.
const MAX_BLOCKS: usize = 24;
/// The longest lead-in between two blocks of a narrated batch, as in "Then the tests: ".
const MAX_LEAD_IN: usize = 512;
/// The lookahead copies the text in steps, so a long delta with many quoted blocks takes linear time.
const COPY_STEP: usize = 512;
/// A sentence rarely quotes a block longer than this.
const LONG_QUOTATION: usize = 256;
/// So many bytes of two openers are compared to tell whether they are the same marker.
const OPENER_BYTES: usize = 8;
/// How a model that runs past its call starts the result, or the next message, that it invents.
const INVENTED_TURNS: &[&str] = &[
    "[tool result",
    "[tool_result",
    "<tool_res",
    "<function_res",
    "<result",
    "<observation",
    "observation:",
    "<think",
    "<|",
    "<｜",
];

/// Where a block stands, as far as the text before it shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Place {
    /// In a blockquote, a table, the middle of a line of reasoning, or right after an opening mark.
    /// The block is text, whatever follows.
    Quotation,
    /// After a quoted block whose end is uncertain, so it may be one of that block's values.
    AfterOpenQuotation,
    /// After a quotation mark or HTML tag that has not been closed. The mark may be a stray one, so
    /// the block is a call if it ends the reply.
    Enclosed,
    /// In a list item. The block is a call if it ends the reply.
    ListItem,
    /// After other words on its line. The block is a call unless words follow it.
    Sentence,
}

impl Place {
    /// `None` where a block is a call whatever follows it.
    pub(super) fn of(markdown: &Markdown, position: Position) -> Option<Self> {
        let around = markdown.surroundings();
        let starts_line = markdown.at_line_start();
        let is_item = around.line == LineKind::ListItem;
        let is_enclosed =
            around.in_html() || markdown.in_quotation() || around.continues_quote_or_table;
        if around.line == LineKind::QuoteOrRow
            || position.in_reasoning && !starts_line
            || around.follows_opening_mark()
            || around.chars.last_visible == '|' && !starts_line
            || around.line_quotes_call
            || is_enclosed && around.line_names_marker
            || is_item && position.after_quoted_item
        {
            Some(Self::Quotation)
        } else if position.after_open_quotation {
            Some(Self::AfterOpenQuotation)
        } else if is_enclosed {
            Some(Self::Enclosed)
        } else if is_item {
            Some(Self::ListItem)
        } else if starts_line {
            None
        } else {
            Some(Self::Sentence)
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reading {
    /// The blocks are read like any that start their line.
    Calls,
    Quoted(Quoted),
}

/// Blocks, and the markup around them, that remain text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Quoted {
    pub(super) len: usize,
    /// False if the model may have meant a call, so that asking it again is worthwhile.
    pub(super) is_sure: bool,
    /// A value in it may go on beyond `len`.
    pub(super) may_go_on: bool,
}

/// Reads a run of blocks and the start of what follows them.
#[derive(Clone, Debug)]
pub(super) struct Lookahead {
    place: Place,
    /// What precedes the first block.
    before: Surroundings,
    splitter: Splitter,
    /// How much text the splitter was given, and how much of it has come back as pieces.
    given: usize,
    read: usize,
    /// The end of the last block or marker.
    markup_end: usize,
    blocks: usize,
    last_block: Range<usize>,
    /// The last block has no readable call, and whether that is because the text ended in it.
    last_is_broken: bool,
    last_is_unfinished: bool,
    may_go_on: bool,
    /// A later block of the run starts its line.
    has_block_on_own_line: bool,
    /// Where the prose after the last block starts.
    prose_start: Option<usize>,
    /// That prose is on a later line, and may be the lead-in of another block.
    in_lead_in: bool,
    /// The blocks that have ended, if the host wants provisional events.
    ended: Vec<Preview>,
}

impl Lookahead {
    /// `splitter` must be in the state in which the first block was found.
    pub(super) fn new(place: Place, before: Surroundings, splitter: Splitter) -> Self {
        Self {
            place,
            before,
            splitter,
            given: 0,
            read: 0,
            markup_end: 0,
            blocks: 0,
            last_block: 0..0,
            last_is_broken: false,
            last_is_unfinished: false,
            may_go_on: false,
            has_block_on_own_line: false,
            prose_start: None,
            in_lead_in: false,
            ended: Vec::new(),
        }
    }

    /// How much text it holds, beside the copy that its caller holds.
    pub(super) fn held_bytes(&self) -> usize {
        let ended: usize = self.ended.iter().map(|block| block.range.len()).sum();
        self.splitter.held_bytes() + ended
    }

    /// The blocks so far, once they are more likely to be calls than a quotation.
    pub(super) fn preview(&self, gate: &Gate) -> Vec<Preview> {
        let may_be_calls = !matches!(self.place, Place::Quotation | Place::AfterOpenQuotation);
        let is_likely = self.is_attached_to_sentence() || self.given > LONG_QUOTATION;
        if !may_be_calls || !is_likely {
            return Vec::new();
        }
        let mut blocks = self.ended.clone();
        for mut open in self.splitter.preview(gate) {
            open.range = self.read..self.given;
            blocks.push(open);
        }
        blocks
    }

    /// `text` starts with the first block, and grows from call to call. `None` asks for more.
    pub(super) fn read(&mut self, text: &str, context: &Context<'_>) -> Option<Reading> {
        loop {
            if let (Some(start), false) = (self.prose_start, self.in_lead_in) {
                if let Some(reading) = self.at_prose(text, start, context).ok()? {
                    return Some(reading);
                }
                self.in_lead_in = true;
            }
            let start = self.read;
            let is_attached = self.is_attached_to_sentence();
            let has_all = self.given == text.len();
            let flow = if has_all { context.flow } else { Flow::Open };
            let Some(piece) = self.splitter.next(context.gate, flow) else {
                if !has_all {
                    let end = text.ceil_char_boundary(self.given + COPY_STEP);
                    self.splitter.hold(&text[self.given..end]);
                    self.given = end;
                    continue;
                }
                let is_over = context.flow != Flow::Open && self.splitter.is_idle();
                if !is_over {
                    return None;
                }
                return Some(self.at_end(text, context.flow));
            };
            self.read += piece.text().len();
            let reading = match piece {
                Piece::Block(block, _) => {
                    let reading = self.at_block(&block, text, start);
                    if context.gate.options().provisional != Provisional::Off {
                        self.ended.push(Preview {
                            range: start..self.read,
                            calls: block.calls,
                        });
                    }
                    reading
                }
                Piece::Hidden(Hidden::LoneEndOfReasoning, _) => Some(self.quoted(true)),
                // The template has gone on to its next message.
                Piece::Hidden(Hidden::Framing(_), _) if is_attached => Some(Reading::Calls),
                Piece::Hidden(..) if !self.in_lead_in => {
                    self.markup_end = self.read;
                    None
                }
                Piece::Reasoning(_) if is_attached => Some(Reading::Calls),
                // The block ended too early, so it is a broken call and no quotation.
                Piece::Leftover(..) if !reads_as_sentence(&text[self.markup_end..self.read]) => {
                    Some(Reading::Calls)
                }
                _ => self.at_other_text(text, start),
            };
            if reading.is_some() {
                return reading;
            }
        }
    }

    fn at_block(&mut self, block: &Block, text: &str, start: usize) -> Option<Reading> {
        let raw = &text[start..self.read];
        let gap = &text[self.markup_end..start];
        if !self.in_lead_in && gap.contains('\n') {
            let same_opener = raw
                .bytes()
                .take(OPENER_BYTES)
                .eq(text.bytes().take(OPENER_BYTES));
            match self.place {
                // It is a block of its own, and not the next call of a quoted section.
                Place::Quotation if same_opener || gap.matches('\n').count() > 1 => {
                    return Some(self.quoted(true));
                }
                // A repeated call cuts the round, which must not wait for more text.
                Place::Sentence if raw == &text[self.last_block.clone()] => {
                    return Some(Reading::Calls);
                }
                _ => self.has_block_on_own_line = true,
            }
        }
        self.blocks += 1;
        self.last_block = start..self.read;
        self.markup_end = self.read;
        self.last_is_broken = !block.is_readable();
        self.last_is_unfinished = block.calls.iter().any(|call| !call.is_whole());
        self.may_go_on |=
            block.is_left_open(raw) || block.end.is_some_and(|end| end.doubt != Doubt::None);
        self.prose_start = None;
        self.in_lead_in = false;
        if self.blocks <= MAX_BLOCKS {
            return None;
        }
        Some(match self.place {
            Place::Sentence | Place::ListItem => Reading::Calls,
            _ => self.quoted(true),
        })
    }

    /// Takes `text[start..self.read]`, which is neither a block nor its markup.
    fn at_other_text(&mut self, text: &str, start: usize) -> Option<Reading> {
        if let Some(lead_in_start) = self.prose_start {
            let lead_in = &text[lead_in_start..self.read];
            let is_lead_in =
                lead_in.len() <= MAX_LEAD_IN && !lead_in.contains('\n') && !lead_in.contains(". ");
            return if is_lead_in {
                None
            } else {
                Some(self.quoted(false))
            };
        }
        // A stray closing brace is debris of the block.
        let blank = text[start..self.read]
            .bytes()
            .take_while(|&byte| is_space(byte) || byte == b'}')
            .count();
        if start + blank < self.read {
            self.prose_start = Some(start + blank);
        }
        None
    }

    /// Judges the prose that starts at `start`. `Ok(None)` if it may be the next block's lead-in.
    fn at_prose(&self, text: &str, start: usize, context: &Context<'_>) -> Scan<Option<Reading>> {
        if self.blocks == 0 || !matches!(self.place, Place::Sentence | Place::ListItem) {
            return Ok(Some(self.quoted(true)));
        }
        let gap = &text[self.markup_end..start];
        let on_same_line = !gap.contains('\n');
        let starts_turn = |cursor: &mut Cursor<'_>| {
            require(gap.is_empty() || !on_same_line)?;
            cursor.any(INVENTED_TURNS)
        };
        let is_invented = match Cursor::new(text, start).sees(starts_turn) {
            Err(Miss::More) if context.flow != Flow::Open => false,
            seen => seen?,
        };
        Ok(if is_invented {
            Some(Reading::Calls)
        } else if on_same_line || self.place == Place::ListItem {
            Some(self.quoted(!self.is_attached_to_sentence() && !self.has_block_on_own_line))
        } else if context.is_taught() || self.has_block_on_own_line {
            Some(Reading::Calls)
        } else {
            None
        })
    }

    /// No more text follows, or another channel has spoken.
    fn at_end(&self, text: &str, flow: Flow) -> Reading {
        if self.in_lead_in {
            return self.quoted(false);
        }
        if matches!(self.place, Place::Quotation | Place::AfterOpenQuotation) {
            return self.quoted(true);
        }
        // A sentence that only shows how a call starts reads as a call that never ends.
        let only_shows_start = self.last_is_broken
            && self.blocks == 1
            && flow == Flow::Stopped
            && !text.trim_end().contains('\n')
            && text.matches('"').count().is_multiple_of(2)
            && self.before.chars.at_word_start()
            && text.trim_end().ends_with(['.', '!', '?', '。']);
        // The words that would have followed may have been lost to the token limit.
        let may_have_gone_on = flow == Flow::Truncated
            && !self.last_is_unfinished
            && self.blocks == 1
            && !self.is_attached_to_sentence()
            && (self.place == Place::Enclosed || !text[self.last_block.end..].contains('\n'));
        if only_shows_start || may_have_gone_on {
            self.quoted(true)
        } else {
            Reading::Calls
        }
    }

    /// Chat templates write a call right after a full stop or a token, with no space. Prose does not.
    fn is_attached_to_sentence(&self) -> bool {
        self.place == Place::Sentence
            && (self.before.chars.ends_sentence() || self.before.chars.last == '>')
            && !self.before.chars.at_word_start()
            && !self.before.line_names_marker
    }

    fn quoted(&self, is_sure: bool) -> Reading {
        if self.blocks == 0 {
            // It was an object with no marker, and has turned out to be no block at all.
            return Reading::Calls;
        }
        let may_be_meant = match self.place {
            Place::Quotation | Place::Enclosed => false,
            Place::AfterOpenQuotation => true,
            Place::Sentence | Place::ListItem => !is_sure || self.may_go_on,
        };
        Reading::Quoted(Quoted {
            len: self.markup_end,
            is_sure: !may_be_meant,
            may_go_on: self.may_go_on,
        })
    }
}

/// Whether `rest`, which could be more of the block before it, starts as words do.
fn reads_as_sentence(rest: &str) -> bool {
    rest.len() > 1 && sentence_goes_on(rest, Flow::Stopped) == Ok(true)
}
