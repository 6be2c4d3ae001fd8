//! The state machine of one channel's text.

use super::body::{Block, Body, Progress};
use super::leftover::{LeftoverSearch, Sequel};
use super::markdown::Markdown;
use super::mention::is_mention;
use super::opening::{self, Opening};
use super::{Context, Flow, Hidden, Position, READ_AHEAD};
use crate::family::cursor::Miss;
use crate::family::{FamilyId, Table};
use crate::gate::{Arguments, Gate};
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
    /// More of a block that seemed to have ended, which voids so many of the last calls.
    Leftover(usize, &'a str),
    Hidden(Hidden, &'a str),
}

#[derive(Debug, Default)]
enum Mode {
    #[default]
    Prose,
    /// Reasoning, in this family's markers.
    Aside(FamilyId),
    Block(Box<dyn Body>),
    /// The block's body has been read.
    BlockRead(Progress),
    /// Prose that may be the rest of the block before it.
    AfterBlock(LeftoverSearch),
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
    /// For the last block, until prose or another block follows it.
    search: Option<LeftoverSearch>,
    /// How many more bytes may be read, while it looks for the end of the reasoning.
    horizon: Option<usize>,
}

impl Splitter {
    pub(crate) fn for_reasoning() -> Self {
        Self {
            position: Position {
                in_reasoning: true,
                ..Position::default()
            },
            ..Self::default()
        }
    }

    /// Takes more text, and gives back the start of it that is plainly prose. Then drain `next`.
    #[inline(always)]
    pub(crate) fn push<'a>(&mut self, text: &'a str, gate: &Gate) -> &'a str {
        let amid_prose = self.is_idle()
            && matches!(self.mode, Mode::Prose)
            && !self.is_attentive()
            && self.horizon.is_none();
        let plain = if amid_prose {
            self.markdown.skip(text, gate.families())
        } else {
            0
        };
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

    /// Reads on in the block under way, and says whether that wants more text. It spares most
    /// deltas of a call the way through `next`.
    #[inline(always)]
    pub(crate) fn block_goes_on(&mut self, gate: &Gate) -> bool {
        let (Mode::Block(body), None) = (&mut self.mode, self.horizon) else {
            return false;
        };
        let context = Context::new(gate, Flow::Open, self.position);
        let Some(progress) = body.read(&self.held[self.at..], &context) else {
            return true;
        };
        self.mode = Mode::BlockRead(progress);
        false
    }

    /// The next settled piece. `None` until more text comes.
    #[inline]
    pub(crate) fn next(&mut self, gate: &Gate, flow: Flow) -> Option<Piece<'_>> {
        let rest = visible(&self.held[self.at..], self.horizon);
        if rest.is_empty() {
            return None;
        }
        self.position.at_line_start = self.markdown.at_line_start();
        let context = Context::new(gate, flow, self.position);
        match &mut self.mode {
            Mode::Block(body) => body
                .read(rest, &context)
                .map(|end| self.end_block(end, &context)),
            Mode::BlockRead(_) => match std::mem::take(&mut self.mode) {
                Mode::BlockRead(progress) => Some(self.end_block(progress, &context)),
                _ => None,
            },
            Mode::Prose => self.in_prose(&context),
            &mut Mode::Aside(family) => self.in_aside(family, &context),
            Mode::AfterBlock(search) => {
                let (sequel, calls) = (search.read(rest, &context)?, search.calls);
                self.mode = Mode::Prose;
                Some(match sequel {
                    Sequel::Prose => Piece::Prose(""),
                    Sequel::Leftover(len) => self.take_leftover(calls, len),
                })
            }
        }
    }

    /// Prose follows a call, so only a closer of reasoning still matters, and only within a bound.
    pub(crate) fn read_ahead(&mut self) {
        self.horizon.get_or_insert(READ_AHEAD);
    }

    /// The calls stayed text after all, so all that follows is read.
    #[inline]
    pub(crate) fn read_on(&mut self) {
        self.horizon = None;
    }

    /// Whether all the text within that bound has come. Drain `next` first.
    #[inline]
    pub(crate) fn is_at_horizon(&self) -> bool {
        self.horizon
            .is_some_and(|horizon| self.held_bytes() >= horizon)
    }

    /// The reasoning comes by another channel, so none is open in this one.
    #[inline]
    pub(crate) fn note_reasoning(&mut self) {
        self.position.after_reasoning = true;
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
        self.search = None;
    }

    /// Before any prose and right after a block, a marker may start with any character.
    #[inline]
    fn is_attentive(&self) -> bool {
        !self.position.after_prose || self.position.right_after_block
    }

    fn in_prose(&mut self, context: &Context<'_>) -> Option<Piece<'_>> {
        let rest = visible(&self.held[self.at..], self.horizon);
        let plain = if self.is_attentive() {
            skip_space(rest, 0)
        } else {
            rest.len()
        };
        let plain = self.markdown.skip(&rest[..plain], context.families);
        if plain > 0 {
            self.search
                .iter_mut()
                .for_each(|search| search.skip(&rest[..plain]));
            return Some(Piece::Prose(self.take(plain)));
        }
        let opened = match self.searched > 0 && rest.starts_with('{') {
            true => Err(Miss::No),
            false => opening::open(rest, context).and_then(|(opening, len)| {
                let is_prose = is_mention(&opening, rest, len, self.markdown.enclosure(), context)?;
                if is_prose {
                    Err(Miss::No)
                } else {
                    Ok((opening, len))
                }
            }),
        };
        let follows_block = |search: &LeftoverSearch| match &opened {
            Ok((Opening::Call(_) | Opening::Maybe(_), _)) => true,
            Ok((Opening::Hidden(hidden), _)) => {
                matches!(hidden, Hidden::Trailer | Hidden::Framing(_))
            }
            Ok((Opening::Aside(id), _)) => {
                !context.families[*id].message_end.is_absent() || !search.may_hold_reasoning()
            }
            Ok((Opening::NamedReasoning, _)) | Err(_) => false,
        };
        if let Err(Miss::More) = opened {
            return None;
        }
        if let Some(search) = self.search.take_if(|search| !follows_block(search)) {
            self.mode = Mode::AfterBlock(search);
            return Some(Piece::Prose(""));
        }
        Some(match opened {
            Ok((opening, len)) => self.open(opening, len, context.families),
            Err(_) => self.take_character(context.families),
        })
    }

    fn open(&mut self, opening: Opening, len: usize, families: &Table) -> Piece<'_> {
        let hidden = match opening {
            Opening::Call(body) => {
                self.mode = Mode::Block(body);
                self.markdown.forget_span();
                return Piece::Begin;
            }
            Opening::Maybe(body) => {
                self.mode = Mode::Block(body);
                return Piece::Prose("");
            }
            Opening::NamedReasoning => {
                self.position.named_reasoning = true;
                return self.take_character(families);
            }
            Opening::Aside(family) => {
                self.mode = Mode::Aside(family);
                if families[family].message_end.is_absent() {
                    Hidden::Other
                } else {
                    Hidden::Framing(family)
                }
            }
            Opening::Hidden(hidden) => hidden,
        };
        if hidden == Hidden::LoneEndOfReasoning {
            // All before it was reasoning, so the answer begins here.
            let Position {
                in_reasoning,
                framed_by,
                ..
            } = self.position;
            self.position = Position {
                in_reasoning,
                framed_by,
                after_reasoning: true,
                ..Position::default()
            };
            (self.markdown, self.horizon) = Default::default();
        }
        self.search.take_if(|_| hidden != Hidden::Trailer);
        self.search
            .iter_mut()
            .for_each(|search| search.skip(&self.held[self.at..][..len]));
        if let Hidden::Framing(family) = hidden {
            self.position.framed_by = Some(family);
        }
        self.position.in_list = None;
        Piece::Hidden(hidden, self.take(len))
    }

    fn end_block(&mut self, progress: Progress, context: &Context<'_>) -> Piece<'_> {
        self.mode = Mode::Prose;
        let doubted = self.search.take().filter(LeftoverSearch::is_doubtful);
        match progress {
            Progress::Block(block) => match doubted.filter(|_| !block.is_readable()) {
                Some(search) => self.take_leftover(search.calls, block.len),
                None => self.take_block(block, doubted, context.flow),
            },
            Progress::Prose {
                len,
                is_broken_call,
            } => {
                self.position.in_broken_call |= is_broken_call;
                self.markdown.take_as_text();
                self.take_prose(len)
            }
            Progress::NoBlock {
                searched,
                is_broken_call,
            } => {
                self.position.in_broken_call |= is_broken_call;
                self.searched = searched;
                self.take_character(context.families)
            }
        }
    }

    fn take_block(
        &mut self,
        mut block: Block,
        doubted: Option<LeftoverSearch>,
        flow: Flow,
    ) -> Piece<'_> {
        block.ends_round = flow.has_ended() && block.len == self.held_bytes();
        block.may_be_data = self.position.in_broken_call;
        if block.may_be_data {
            let problem = "it may be an example inside a broken call before it";
            block
                .calls
                .iter_mut()
                .for_each(|call| call.arguments = Arguments::Broken(problem.into()));
        }
        // A call in reasoning, or past the first prose after a call, does not run whatever follows it.
        let may_run = !self.position.in_reasoning && self.horizon.is_none();
        self.search =
            LeftoverSearch::after(block.end, block.calls.len(), doubted).filter(|_| may_run);
        self.position.in_broken_call |= may_run && block.is_left_open(&self.held[self.at..]);
        self.position.after_any_block = true;
        self.position.right_after_block = true;
        self.position.in_list = block.in_list;
        self.position.named_reasoning = false;
        let raw = self.take(block.len);
        Piece::Block(block, raw)
    }

    fn take_leftover(&mut self, calls: usize, len: usize) -> Piece<'_> {
        self.position.in_broken_call = true;
        self.markdown.take_as_text();
        self.note_prose();
        Piece::Leftover(calls, self.take(len))
    }

    fn in_aside(&mut self, family: FamilyId, context: &Context<'_>) -> Option<Piece<'_>> {
        let rest = visible(&self.held[self.at..], self.horizon);
        let plain = rest
            .bytes()
            .take_while(|&byte| !context.families.may_start(byte))
            .count();
        if plain > 0 {
            return Some(Piece::Reasoning(self.take(plain)));
        }
        match opening::end_of_aside(family, rest, context) {
            Ok(len) => {
                self.mode = Mode::Prose;
                self.note_reasoning();
                Some(Piece::Hidden(Hidden::EndOfReasoning, self.take(len)))
            }
            Err(Miss::More) if !context.flow.has_ended() => None,
            Err(_) => Some(Piece::Reasoning(self.take(rest.ceil_char_boundary(1)))),
        }
    }

    /// No marker starts here after all.
    fn take_character(&mut self, families: &Table) -> Piece<'_> {
        let rest = &self.held[self.at..];
        let len = rest.chars().next().map_or(0, char::len_utf8);
        self.position.in_json |= self.position.at_answer_start() && rest.starts_with(['{', '[']);
        if self.markdown.skip(&rest[..len], families) == 0 {
            self.markdown.take_as_text();
        }
        self.take_prose(len)
    }

    fn take_prose(&mut self, len: usize) -> Piece<'_> {
        self.note_prose();
        Piece::Prose(self.take(len))
    }

    fn note_prose(&mut self) {
        self.position = Position {
            after_prose: true,
            right_after_block: false,
            in_list: None,
            ..self.position
        };
    }

    fn take(&mut self, len: usize) -> &str {
        let start = self.at;
        self.at += len;
        self.searched = self.searched.saturating_sub(len);
        self.horizon = self.horizon.map(|horizon| horizon.saturating_sub(len));
        &self.held[start..self.at]
    }

    #[inline]
    fn discard_given(&mut self) {
        if self.at > 0 {
            self.held.drain(..std::mem::take(&mut self.at));
        }
    }
}

/// Text past the horizon is never read, so it does not matter how much of it has come.
#[inline]
fn visible(text: &str, horizon: Option<usize>) -> &str {
    horizon.map_or(text, |horizon| &text[..text.floor_char_boundary(horizon)])
}
