//! The state machine of one channel's text.

use super::body::{Block, Body, Progress};
use super::cursor::{Cursor, Marker, Miss};
use super::formats::{self, Hidden, Opening};
use super::markdown::Markdown;
use super::{Context, Flow, Position};
use crate::gate::Gate;
use crate::json::skip_space;

/// A shorter start of a marker is as likely to be prose.
const SHORTEST_RESIDUE: usize = 5;

/// A run of text whose meaning is settled.
#[derive(Debug)]
pub(crate) enum Piece<'a> {
    Prose(&'a str),
    Reasoning(&'a str),
    /// A block has begun; its `Block` follows later.
    Begin,
    Block(Block, &'a str),
    Hidden(Hidden, &'a str),
}

#[derive(Debug, Default)]
enum Mode {
    #[default]
    Prose,
    /// Reasoning, up to this marker.
    Aside(Marker),
    Block(Box<dyn Body>),
}

#[derive(Debug, Default)]
pub(crate) struct Splitter {
    held: String,
    /// How much of `held` has been given out.
    at: usize,
    mode: Mode,
    markdown: Markdown,
    position: Position,
    /// Text that a body read in vain. Only an opener starts another in it, which keeps time linear.
    searched: usize,
}

impl Splitter {
    pub(crate) fn for_reasoning() -> Self {
        Self { position: Position { in_reasoning: true, ..Position::default() }, ..Self::default() }
    }

    /// Takes more text, and gives back the start of it that is plainly prose. Then drain `next`.
    #[inline(always)]
    pub(crate) fn push<'a>(&mut self, text: &'a str) -> &'a str {
        let amid_prose = self.is_idle() && matches!(self.mode, Mode::Prose) && !self.is_attentive();
        let plain = if amid_prose { self.markdown.skip(text) } else { 0 };
        let (plain, rest) = text.split_at(plain);
        if !rest.is_empty() {
            self.discard_given();
            self.held.push_str(rest);
        }
        plain
    }

    #[inline]
    pub(crate) fn is_idle(&self) -> bool {
        self.held_bytes() == 0
    }

    #[inline]
    pub(crate) fn held_bytes(&self) -> usize {
        self.held.len() - self.at
    }

    /// The next settled piece. `None` until more text comes.
    #[inline]
    pub(crate) fn next(&mut self, gate: &Gate, flow: Flow) -> Option<Piece<'_>> {
        if self.is_idle() {
            return None;
        }
        let position = Position { at_line_start: self.markdown.at_line_start(), ..self.position };
        let context = Context { gate, flow, position };
        match &mut self.mode {
            Mode::Block(body) => {
                body.read(&self.held[self.at..], &context).map(|end| self.end_block(end, flow))
            }
            Mode::Prose => self.in_prose(&context),
            &mut Mode::Aside(closer) => self.in_aside(closer, flow),
        }
    }

    /// A native call comes here. Drops the markup that a server leaves around one that it took from the text.
    pub(crate) fn drop_residue(&mut self) {
        let residue = &self.held[self.at..];
        if matches!(self.mode, Mode::Prose)
            && residue.len() >= SHORTEST_RESIDUE
            && residue.starts_with(['<', '['])
        {
            self.take(residue.len());
        }
        self.position.right_after_block |= self.is_idle();
    }

    /// Before any prose and right after a block, a marker may start with any character.
    #[inline]
    fn is_attentive(&self) -> bool {
        !self.position.after_prose || self.position.right_after_block
    }

    fn in_prose(&mut self, context: &Context<'_>) -> Option<Piece<'_>> {
        let rest = &self.held[self.at..];
        let plain = if self.is_attentive() { skip_space(rest, 0) } else { rest.len() };
        let plain = self.markdown.skip(&rest[..plain]);
        if plain > 0 {
            return Some(Piece::Prose(self.take(plain)));
        }
        if self.searched > 0 && rest.starts_with('{') {
            return Some(self.take_character());
        }
        match formats::open(rest, context) {
            Ok((opening, len)) => Some(self.open(opening, len)),
            Err(Miss::More) => None,
            Err(Miss::No) => Some(self.take_character()),
        }
    }

    fn open(&mut self, opening: Opening, len: usize) -> Piece<'_> {
        let hidden = match opening {
            Opening::Call(body) => {
                self.mode = Mode::Block(body);
                return Piece::Begin;
            }
            Opening::Maybe(body) => {
                self.mode = Mode::Block(body);
                return Piece::Prose("");
            }
            Opening::Aside(closer, hidden) => {
                self.mode = Mode::Aside(closer);
                hidden
            }
            Opening::Hidden(hidden) => hidden,
        };
        self.position.in_harmony |= hidden == Hidden::Harmony;
        self.position.in_list = false;
        Piece::Hidden(hidden, self.take(len))
    }

    fn end_block(&mut self, progress: Progress, flow: Flow) -> Piece<'_> {
        self.mode = Mode::Prose;
        match progress {
            Progress::Block(mut block) => {
                block.ends_round = flow.has_ended() && block.len == self.held_bytes();
                self.position.after_any_block = true;
                self.position.right_after_block = true;
                self.position.in_list = block.in_list;
                self.position.in_harmony |= block.format == crate::Format::Harmony;
                let raw = self.take(block.len);
                Piece::Block(block, raw)
            }
            Progress::Prose(len) => {
                self.markdown.take_as_text();
                self.take_prose(len)
            }
            Progress::NoBlock { searched } => {
                self.searched = searched;
                self.take_character()
            }
        }
    }

    fn in_aside(&mut self, closer: Marker, flow: Flow) -> Option<Piece<'_>> {
        let rest = &self.held[self.at..];
        let plain = memchr::memchr(b'<', rest.as_bytes()).unwrap_or(rest.len());
        if plain > 0 {
            return Some(Piece::Reasoning(self.take(plain)));
        }
        let mut cursor = Cursor::new(rest, 0);
        match closer(&mut cursor) {
            Ok(()) => {
                self.mode = Mode::Prose;
                Some(Piece::Hidden(Hidden::EndOfReasoning, self.take(cursor.at())))
            }
            Err(Miss::More) if !flow.has_ended() => None,
            Err(_) => Some(Piece::Reasoning(self.take(1))),
        }
    }

    /// No marker starts here after all.
    fn take_character(&mut self) -> Piece<'_> {
        let rest = &self.held[self.at..];
        let len = rest.chars().next().map_or(0, char::len_utf8);
        if self.markdown.skip(&rest[..len]) == 0 {
            self.markdown.take_as_text();
        }
        self.take_prose(len)
    }

    fn take_prose(&mut self, len: usize) -> Piece<'_> {
        self.position =
            Position { after_prose: true, right_after_block: false, in_list: false, ..self.position };
        Piece::Prose(self.take(len))
    }

    fn take(&mut self, len: usize) -> &str {
        let start = self.at;
        self.at += len;
        self.searched = self.searched.saturating_sub(len);
        &self.held[start..self.at]
    }

    #[inline]
    fn discard_given(&mut self) {
        if self.at > 0 {
            self.held.drain(..std::mem::take(&mut self.at));
        }
    }
}
