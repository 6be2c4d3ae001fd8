//! The state machine of one channel's text: it takes deltas, and gives out pieces whose meaning is settled.
//!
//! It holds text only while that text may still be markup. It uses the other files of `text`.

use super::body::{Block, Body, Preview, Progress};
use super::leftover::{BlockEnd, LeftoverSearch, Sequel};
use super::markdown::{Enclosure, Markdown};
use super::mention::{self, Marker};
use super::opening::{self, Opening};
use super::placement::{Lookahead, Place, Quoted, Reading};
use super::surroundings::{HtmlTag, LastChars, LineKind, html_tag};
use super::{Context, Flow, Hidden, Position, READ_AHEAD};
use crate::ParserOptions;
use crate::family::cursor::{Cursor, Miss, Scan};
use crate::family::{FamilyId, Table};
use crate::gate::{Arguments, Gate};
use crate::json::skip_space;

/// Held text shorter than this is not dropped as the start of a marker, since it may be prose.
const SHORTEST_RESIDUE: usize = 5;
/// So much of a reply that may start in reasoning is held, to see whether a closer comes.
const MAX_UNSURE_BYTES: usize = 16 << 10;

/// A run of text whose meaning is settled.
#[derive(Debug)]
pub(crate) enum Piece<'a> {
    Prose(&'a str),
    Reasoning(&'a str),
    /// A block has begun; its `Block` follows later.
    Begin,
    Block(Block, &'a str),
    /// More of a block that seemed to have ended, which invalidates so many of the last calls.
    Leftover(usize, &'a str),
    Hidden(Hidden, &'a str),
    /// Blocks that are prose because of where they stand. `is_sure` is false if a call may have been meant.
    Quoted {
        raw: &'a str,
        is_sure: bool,
    },
    /// The prose from here on starts with a call's opener, and may be a call that cannot be read.
    MaybeCall,
}

impl<'a> Piece<'a> {
    /// The part of the input that this piece stands for.
    pub(crate) fn text(&self) -> &'a str {
        match *self {
            Self::Prose(text)
            | Self::Reasoning(text)
            | Self::Block(_, text)
            | Self::Leftover(_, text)
            | Self::Hidden(_, text)
            | Self::Quoted { raw: text, .. } => text,
            Self::Begin | Self::MaybeCall => "",
        }
    }
}

/// What stands at a place in prose where a marker may start.
enum Found {
    /// A marker of so many bytes.
    Opening(Opening, usize),
    /// A marker that the prose only names.
    Mention,
    /// A call's opener, followed by something that no family's grammar reads.
    UnreadableCall,
    Html(HtmlTag),
    Nothing,
}

impl Found {
    /// Whether a template could have put this after a block. Anything else may be the rest of that block.
    fn may_follow_block(&self, search: &LeftoverSearch, families: &Table) -> bool {
        match self {
            Self::Opening(Opening::Hidden(hidden), _) => {
                matches!(hidden, Hidden::Trailer | Hidden::Framing(_))
            }
            Self::Opening(Opening::Reasoning(family), _) => {
                !families[*family].message_end.is_absent() || !search.may_hold_reasoning()
            }
            Self::Opening(opening, _) => opening.is_block(),
            _ => false,
        }
    }
}

#[derive(Clone, Debug, Default)]
enum Mode {
    #[default]
    Prose,
    /// Reasoning, in this family's markers. If the prompt opened it, any family's closer ends it.
    Reasoning(Option<FamilyId>, LastChars),
    /// The prompt may have opened reasoning. So many of the held bytes have no closer.
    Unsure(usize, LastChars),
    /// A block stands where it may be quoted, and what follows it decides.
    LookingAhead(Box<Lookahead>),
    Block(Box<dyn Body>),
    /// The block's body has been read.
    BlockRead(Progress),
    /// Prose that may be the rest of the block before it.
    AfterBlock(LeftoverSearch),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Splitter {
    /// Whether the text began inside reasoning, once a marker or separate reasoning has shown that.
    pub(crate) started_in_reasoning: Option<bool>,
    held: String,
    /// How much of `held` has been given out.
    at: usize,
    mode: Mode,
    markdown: Markdown,
    position: Position,
    /// How many of the next bytes a body has already read without finding a block. Only a marker, not a
    /// `{`, starts another body in them, which keeps the time linear.
    searched: usize,
    /// The search for the rest of the last block. It starts when prose follows that block.
    search: Option<LeftoverSearch>,
    /// How many more bytes may be read, while it looks for the end of the reasoning.
    horizon: Option<usize>,
    /// This splitter serves a `Lookahead` from such a place, and only finds where blocks start and end.
    lookahead_from: Option<Place>,
    /// A lookahead has found that the block at the current position is not quoted.
    next_block_counts: bool,
    has_reported_maybe_call: bool,
}

impl Splitter {
    pub(crate) fn for_answer(options: &ParserOptions) -> Self {
        let mode = if options.starts_in_reasoning {
            Mode::Reasoning(None, LastChars::default())
        } else if options.request.may_start_in_reasoning {
            Mode::Unsure(0, LastChars::default())
        } else {
            Mode::Prose
        };
        Self {
            mode,
            ..Self::default()
        }
    }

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
            && !self.checks_every_byte()
            && self.horizon.is_none();
        let plain = if amid_prose {
            self.markdown.skip(text, gate.families())
        } else {
            0
        };
        let (plain, rest) = text.split_at(plain);
        if !rest.is_empty() {
            self.hold(rest);
        }
        plain
    }

    /// Takes more text, all of which comes back through `next`.
    #[inline]
    pub(super) fn hold(&mut self, text: &str) {
        self.discard_given();
        self.held.push_str(text);
    }

    #[inline]
    pub(crate) fn is_idle(&self) -> bool {
        self.held_bytes() == 0
    }

    #[inline]
    pub(crate) fn held_bytes(&self) -> usize {
        self.held.len() - self.at
    }

    /// The memory that the held text takes, which a lookahead has a second copy of.
    pub(crate) fn memory(&self) -> usize {
        match &self.mode {
            Mode::LookingAhead(lookahead) => self.held_bytes() + lookahead.held_bytes(),
            _ => self.held_bytes(),
        }
    }

    /// Reads on in the block under way, and says whether it needs more text. This is a shortcut,
    /// so that most deltas of a call do not go through `next`.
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

    /// The blocks in the held text that may become calls, as far as they have been read. Drain `next` first.
    pub(crate) fn preview(&self, gate: &Gate) -> Vec<Preview> {
        if self.horizon.is_some() || self.position.in_broken_call {
            return Vec::new();
        }
        match &self.mode {
            Mode::Block(body) => {
                let text = &self.held[self.at..];
                let context = Context::new(gate, Flow::Open, self.position);
                vec![Preview {
                    range: 0..text.len(),
                    calls: body.preview(text, &context),
                }]
            }
            Mode::LookingAhead(lookahead) => lookahead.preview(gate),
            _ => Vec::new(),
        }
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
            &mut Mode::Reasoning(family, before) => {
                self.in_reasoning_block(family, before, &context)
            }
            &mut Mode::Unsure(searched, before) => {
                self.mode = search_for_closer(rest, searched, before, &context);
                match self.mode {
                    Mode::Unsure(..) => None,
                    _ => Some(Piece::Prose("")),
                }
            }
            Mode::LookingAhead(lookahead) => {
                let reading = lookahead.read(rest, &context)?;
                self.mode = Mode::Prose;
                Some(match reading {
                    Reading::Quoted(quoted) => self.take_quoted(quoted),
                    Reading::Calls => {
                        self.next_block_counts = true;
                        Piece::Prose("")
                    }
                })
            }
            Mode::AfterBlock(search) => {
                let sequel = search.read(rest, &context)?;
                let calls = search.calls;
                self.mode = Mode::Prose;
                Some(match sequel {
                    Sequel::Prose => Piece::Prose(""),
                    Sequel::Leftover(len) => self.take_leftover(calls, len),
                })
            }
        }
    }

    /// Called when prose follows a call. From here on only `READ_AHEAD` more bytes are read, to
    /// find out whether the call was reasoning or a quotation.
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
        self.forget_prompt_reasoning();
    }

    /// The server takes the reasoning out of the text itself, so the text does not start in it.
    #[inline]
    pub(crate) fn forget_prompt_reasoning(&mut self) {
        self.started_in_reasoning.get_or_insert(false);
        if matches!(self.mode, Mode::Reasoning(None, _) | Mode::Unsure(..)) {
            self.mode = Mode::Prose;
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
        self.search = None;
    }

    /// Before any prose and right after a block, a marker may start with any character.
    #[inline]
    fn checks_every_byte(&self) -> bool {
        !self.position.after_prose || self.position.right_after_block
    }

    fn in_prose(&mut self, context: &Context<'_>) -> Option<Piece<'_>> {
        let rest = visible(&self.held[self.at..], self.horizon);
        let plain = if self.checks_every_byte() {
            skip_space(rest, 0)
        } else {
            rest.len()
        };
        let plain = self.markdown.skip(&rest[..plain], context.families);
        if plain > 0 {
            if let Some(search) = &mut self.search {
                search.skip(&rest[..plain]);
            }
            return Some(Piece::Prose(self.take(plain)));
        }
        let found = self.find(rest, context).ok()?;
        if let Some(search) = self
            .search
            .take_if(|search| !found.may_follow_block(search, context.families))
        {
            self.mode = Mode::AfterBlock(search);
            return Some(Piece::Prose(""));
        }
        match found {
            Found::Opening(opening, len) => {
                if opening.is_block()
                    && let Some(place) = self.place_of_block(rest, context)
                {
                    self.look_ahead(place);
                    return Some(Piece::Prose(""));
                }
                self.next_block_counts = false;
                return Some(self.open(opening, len, context.families));
            }
            Found::UnreadableCall => {
                self.has_reported_maybe_call = true;
                return Some(Piece::MaybeCall);
            }
            Found::Mention => self.markdown.surroundings_mut().line_names_marker = true,
            Found::Html(tag) => self.markdown.surroundings_mut().read_tag(tag),
            Found::Nothing => {}
        }
        Some(self.take_character(context.families))
    }

    /// What `text` starts with. The only miss is `More`.
    fn find(&self, text: &str, context: &Context<'_>) -> Scan<Found> {
        if self.searched > 0 && text.starts_with('{') {
            return Ok(Found::Nothing);
        }
        let marker = |len| Marker {
            text,
            len,
            markdown: &self.markdown,
            context,
        };
        match opening::open(text, context) {
            Ok((opening, len)) if marker(len).is_mention(&opening)? => return Ok(Found::Mention),
            Ok((opening, len)) => return Ok(Found::Opening(opening, len)),
            Err(Miss::More) => return Err(Miss::More),
            Err(Miss::No) => {}
        }
        if self.markdown.in_code() {
            return Ok(Found::Nothing);
        }
        let mut cursor = Cursor::new(text, 0);
        match html_tag(&mut cursor) {
            // "A <pre> tag" names the element, and opens none.
            Ok(HtmlTag::Start) if marker(cursor.at()).is_word_of_sentence()? => {
                return Ok(Found::Nothing);
            }
            Ok(tag) => return Ok(Found::Html(tag)),
            Err(Miss::More) if !context.flow.has_ended() => return Err(Miss::More),
            Err(_) => {}
        }
        let may_be_call = context.gate.reads_text()
            && !self.has_reported_maybe_call
            && !self.position.in_reasoning
            && self.markdown.enclosure() == Enclosure::None
            && matches!(
                Place::of(&self.markdown, self.position),
                None | Some(Place::Sentence)
            );
        if may_be_call {
            match opening::call_opener(text, context) {
                Ok(len) if !marker(len).is_word_of_sentence()? => return Ok(Found::UnreadableCall),
                Err(Miss::More) => return Err(Miss::More),
                _ => {}
            }
        }
        Ok(Found::Nothing)
    }

    /// Where the block that `text` starts with stands, if that may make it a quotation.
    fn place_of_block(&self, text: &str, context: &Context<'_>) -> Option<Place> {
        let position = self.position;
        // After a call, or inside a broken one, other rules keep a block from running.
        let is_settled = self.lookahead_from.is_some()
            || self.next_block_counts
            || position.right_after_block
            || position.in_broken_call
            || self.horizon.is_some();
        // The end of a message, which some openers start with, ends its line too.
        let ends_message = position.framed_by.is_some_and(|family| {
            let message_end = &context.families[family].message_end;
            message_end.stands_at(Cursor::new(text, 0)) == Ok(true)
        });
        if is_settled || ends_message && !self.markdown.surroundings().line_names_marker {
            return None;
        }
        Place::of(&self.markdown, position)
    }

    fn look_ahead(&mut self, place: Place) {
        let splitter = Self {
            markdown: self.markdown,
            position: self.position,
            lookahead_from: Some(place),
            has_reported_maybe_call: true,
            ..Self::default()
        };
        let before = *self.markdown.surroundings();
        self.mode = Mode::LookingAhead(Box::new(Lookahead::new(place, before, splitter)));
    }

    fn take_quoted(&mut self, quoted: Quoted) -> Piece<'_> {
        self.markdown
            .take_as_text(&self.held[self.at..][..quoted.len]);
        let surroundings = self.markdown.surroundings_mut();
        surroundings.line_quotes_call = true;
        surroundings.line_names_marker = true;
        self.position.after_quoted_item = surroundings.line == LineKind::ListItem;
        self.position.after_open_quotation |= quoted.may_go_on;
        self.note_prose();
        Piece::Quoted {
            raw: self.take(quoted.len),
            is_sure: quoted.is_sure,
        }
    }

    fn open(&mut self, opening: Opening, len: usize, families: &Table) -> Piece<'_> {
        let hidden = match opening {
            Opening::Call(body) | Opening::EmptyCall(body) | Opening::UnfinishedCall(body) => {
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
            Opening::Reasoning(family) => {
                self.started_in_reasoning.get_or_insert(false);
                self.mode = Mode::Reasoning(Some(family), LastChars::default());
                if families[family].message_end.is_absent() {
                    Hidden::Other
                } else {
                    Hidden::Framing(family)
                }
            }
            Opening::Hidden(hidden) => hidden,
        };
        match hidden {
            Hidden::LoneEndOfReasoning => {
                // All before it was reasoning, so the answer begins here.
                self.started_in_reasoning.get_or_insert(true);
                self.position = Position {
                    in_reasoning: self.position.in_reasoning,
                    framed_by: self.position.framed_by,
                    after_reasoning: true,
                    ..Position::default()
                };
                self.markdown = Markdown::default();
                self.horizon = None;
            }
            Hidden::Framing(family) => {
                self.position.framed_by = Some(family);
                if !families[family].message_end.is_absent() {
                    // Each message starts on a line of its own.
                    self.markdown = Markdown::default();
                }
            }
            _ => {}
        }
        if hidden != Hidden::Trailer {
            self.search = None;
        } else if let Some(search) = &mut self.search {
            search.skip(&self.held[self.at..][..len]);
        }
        self.position.in_list = None;
        Piece::Hidden(hidden, self.take(len))
    }

    fn end_block(&mut self, progress: Progress, context: &Context<'_>) -> Piece<'_> {
        self.mode = Mode::Prose;
        let doubted = self.search.take().filter(LeftoverSearch::is_doubtful);
        match progress {
            Progress::Block(block) => match doubted {
                Some(search) if !block.is_readable() => self.take_leftover(search.calls, block.len),
                _ => self.take_block(block, doubted, context.flow),
            },
            Progress::Prose {
                len,
                is_broken_call,
            } => {
                self.position.in_broken_call |= is_broken_call;
                self.markdown.take_as_text(&self.held[self.at..][..len]);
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
            for call in &mut block.calls {
                call.arguments = Arguments::Broken(problem.into());
            }
        }
        // A call in reasoning, or past the first prose after a call, does not run whatever follows it.
        let may_run = !self.position.in_reasoning && self.horizon.is_none();
        // A quotation's closing mark would pass for the rest of a string, so a lookahead searches only
        // in a plain sentence, and only if the block's end is in doubt.
        let may_go_on = match self.lookahead_from {
            None => true,
            Some(Place::Sentence) => block.end.is_some_and(BlockEnd::is_uncertain),
            Some(_) => false,
        };
        if may_run && may_go_on {
            self.search = LeftoverSearch::after(block.end, block.calls.len(), doubted);
        }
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
        self.markdown.take_as_text(&self.held[self.at..][..len]);
        self.note_prose();
        Piece::Leftover(calls, self.take(len))
    }

    fn in_reasoning_block(
        &mut self,
        family: Option<FamilyId>,
        mut before: LastChars,
        context: &Context<'_>,
    ) -> Option<Piece<'_>> {
        let rest = visible(&self.held[self.at..], self.horizon);
        let mut plain = rest
            .bytes()
            .take_while(|&byte| !context.families.may_start(byte))
            .count();
        if plain == 0 {
            let closer = match family {
                Some(family) => mention::end_of_reasoning(family, rest, before, context),
                None => mention::end_of_any_reasoning(rest, before, context),
            };
            match closer {
                Ok(len) => {
                    self.mode = Mode::Prose;
                    self.started_in_reasoning.get_or_insert(family.is_none());
                    self.note_reasoning();
                    return Some(Piece::Hidden(Hidden::EndOfReasoning, self.take(len)));
                }
                Err(Miss::More) if !context.flow.has_ended() => return None,
                Err(_) => plain = rest.ceil_char_boundary(1),
            }
        }
        before.push(&rest[..plain]);
        self.mode = Mode::Reasoning(family, before);
        Some(Piece::Reasoning(self.take(plain)))
    }

    /// No marker starts here after all.
    fn take_character(&mut self, families: &Table) -> Piece<'_> {
        let rest = &self.held[self.at..];
        let len = rest.chars().next().map_or(0, char::len_utf8);
        self.position.in_json |= self.position.at_answer_start() && rest.starts_with(['{', '[']);
        if self.markdown.skip(&rest[..len], families) == 0 {
            self.markdown.take_as_text(&rest[..len]);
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

/// The mode for a reply that starts with `text` and may start in reasoning. `text[..at]` has no closer.
fn search_for_closer(
    text: &str,
    mut at: usize,
    mut before: LastChars,
    context: &Context<'_>,
) -> Mode {
    while at < text.len().min(MAX_UNSURE_BYTES) {
        let rest = &text[at..];
        if context.families.may_start(rest.as_bytes()[0]) {
            if before.is_blank() {
                // Text that opens its own reasoning, or a call, needs no closer to be understood.
                match opening::any_opener(rest, context) {
                    Ok(()) => return Mode::Prose,
                    Err(Miss::More) => break,
                    Err(Miss::No) => {}
                }
            }
            match mention::end_of_any_reasoning(rest, before, context) {
                Ok(_) => return Mode::Reasoning(None, LastChars::default()),
                Err(Miss::More) => break,
                Err(Miss::No) => {}
            }
        }
        let len = rest.ceil_char_boundary(1);
        before.push(&rest[..len]);
        at += len;
    }
    if context.flow == Flow::Open && at < MAX_UNSURE_BYTES {
        Mode::Unsure(at, before)
    } else {
        Mode::Prose
    }
}

/// Text past the horizon is never read, so it does not matter how much of it has come.
#[inline]
fn visible(text: &str, horizon: Option<usize>) -> &str {
    horizon.map_or(text, |horizon| &text[..text.floor_char_boundary(horizon)])
}
