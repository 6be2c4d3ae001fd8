//! Searches the prose after a block for the rest of that block.
//!
//! An unescaped quote, or a value that holds the format's closing tags, makes a block seem to end early.
//! Its real end then follows as markup that closes nothing, and the call must not run. It uses `header`.

use super::header::{call_object, lone_closer, opens_call};
use super::{Context, Flow, READ_AHEAD};
use crate::family::FamilyId;
use crate::family::cursor::{Cursor, Miss, Scan};
use crate::json::{is_space, skip_space};

/// How far to search after a block whose last value may go on. If the text is longer, the block is refused.
const DOUBTFUL_READ_AHEAD: usize = 64 << 10;

/// How a block ended, which says what its real end would look like.
#[derive(Clone, Copy, Debug)]
pub(super) struct BlockEnd {
    pub(super) family: FamilyId,
    /// Its arguments stand between braces, and not between tags.
    pub(super) has_braces: bool,
    pub(super) has_closer: bool,
    pub(super) doubt: Doubt,
}

impl BlockEnd {
    pub(super) fn is_uncertain(self) -> bool {
        !self.has_closer || self.doubt != Doubt::None
    }

    pub(super) fn of_tags(family: FamilyId, may_go_on: bool) -> Self {
        let doubt = if may_go_on { Doubt::Open } else { Doubt::None };
        Self {
            family,
            has_braces: false,
            has_closer: true,
            doubt,
        }
    }
}

/// Whether the block's last value has left a quote, a brace or a fence open.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Doubt {
    None,
    /// It has, but the value's newlines are escaped, so a raw newline shows that the value has ended.
    UntilNewline,
    Open,
}

/// What the text after a block is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sequel {
    Prose,
    /// So many bytes are more of the block.
    Leftover(usize),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct LeftoverSearch {
    end: BlockEnd,
    /// How many calls a leftover would invalidate. It can be several, since the rest of a value may
    /// look like further blocks.
    pub(super) calls: usize,
    after_space: bool,
    at: usize,
    /// The text is attached to the block and looks like the inside of a string, so openers in it may be data.
    is_attached: bool,
    in_call: bool,
    has_call: bool,
    has_newline: bool,
    /// There is more than whitespace, stray closing brackets and fences.
    has_text: bool,
    quotes: usize,
    open_braces: usize,
    /// The end of the last brace that closed nothing.
    stray_brace: Option<usize>,
}

impl LeftoverSearch {
    /// The search after a block that has `calls` calls and this `end`. `doubted` is the search of the
    /// block right before it, if that block's last value may go on.
    pub(super) fn after(
        end: Option<BlockEnd>,
        calls: usize,
        doubted: Option<Self>,
    ) -> Option<Self> {
        let mut end = end.or(doubted.map(|search| search.end))?;
        if let Some(attached) =
            doubted.filter(|search| !search.after_space && end.doubt == Doubt::None)
        {
            end.doubt = attached.end.doubt;
        }
        Some(Self::new(
            end,
            doubted.map_or(0, |search| search.calls) + calls,
        ))
    }

    fn new(end: BlockEnd, calls: usize) -> Self {
        Self {
            end,
            calls,
            after_space: false,
            at: 0,
            is_attached: false,
            in_call: false,
            has_call: false,
            has_newline: false,
            has_text: false,
            quotes: 0,
            open_braces: 0,
            stray_brace: None,
        }
    }

    pub(super) fn is_doubtful(&self) -> bool {
        self.end.doubt != Doubt::None || self.is_attached
    }

    /// Takes whitespace or markup that stands between the block and what follows it.
    pub(super) fn skip(&mut self, text: &str) {
        self.after_space = text.bytes().next_back().is_some_and(is_space);
        if self.end.doubt == Doubt::UntilNewline && text.contains('\n') {
            self.end.doubt = Doubt::None;
        }
    }

    /// `text` starts with the first prose after the block. `None` asks for more.
    pub(super) fn read(&mut self, text: &str, context: &Context<'_>) -> Option<Sequel> {
        self.is_attached |= !self.after_space && text.starts_with(['\\', '"', '\'', '`']);
        while self.at < text.len().min(self.bound()) {
            match self.step(text, context) {
                Ok(Some(sequel)) => return Some(sequel),
                Err(Miss::More) if context.flow == Flow::Open => return None,
                Ok(None) | Err(_) => self.at += 1,
            }
        }
        let bound = self.bound();
        match context.flow {
            Flow::Open if self.at < bound => None,
            _ if self.is_doubtful() && (self.at == bound || context.flow == Flow::Truncated) => {
                Some(Sequel::Leftover(text.floor_char_boundary(self.at)))
            }
            _ if self.ends_call(text) => Some(Sequel::Leftover(text.len())),
            _ => Some(Sequel::Prose),
        }
    }

    fn bound(&self) -> usize {
        if self.is_doubtful() {
            DOUBTFUL_READ_AHEAD
        } else {
            READ_AHEAD
        }
    }

    /// Whether the whole text is the rest of a call that has no closer: it ends as JSON does.
    fn ends_call(&self, text: &str) -> bool {
        let is_in_string = self.is_doubtful() || !self.after_space || self.quotes % 2 == 1;
        let may_be_end =
            self.at == text.len() && self.quotes > 0 && text.trim_end().ends_with(['}', ']']);
        self.lacks_end() && !self.has_call && is_in_string && may_be_end
    }

    /// Whether reasoning that begins here could be part of the block.
    pub(super) fn may_hold_reasoning(&self) -> bool {
        self.is_doubtful() || !self.after_space
    }

    fn lacks_end(&self) -> bool {
        self.end.has_braces && !self.end.has_closer
    }

    fn step(&mut self, text: &str, context: &Context<'_>) -> Scan<Option<Sequel>> {
        let cursor = Cursor::new(text, self.at);
        let before = &text.as_bytes()[..self.at];
        let lacks_end = self.lacks_end();
        let byte = cursor.peek()?;
        self.has_call |= self.in_call;
        self.has_text |= !is_space(byte) && !b"}]`<[".contains(&byte);
        match byte {
            b',' if self.at == 0 && lacks_end && cursor.sees(next_member)? => {
                return Ok(Some(Sequel::Leftover(1)));
            }
            b'"' => self.quotes += 1,
            // An escape shows that this is a JSON string, unless a raw newline has shown that it is not.
            b'\\' if lacks_end && !self.has_call && !self.has_newline => {
                self.is_attached |= cursor.sees(|cursor| cursor.any(&["\\\"", "\\n"]))?;
            }
            b'\n' => self.has_newline = true,
            b'{' if !self.in_call => {
                self.in_call = before.ends_with(b"\n")
                    && cursor.sees(|cursor| call_object(cursor, context))?;
                self.open_braces += usize::from(!self.in_call);
            }
            b'}' if self.open_braces > 0 && !self.in_call => self.open_braces -= 1,
            b'}' if !self.in_call
                && (lacks_end && self.quotes > 0
                    || self.end.has_braces && before.ends_with(b"\"")) =>
            {
                return Ok(Some(Sequel::Leftover(self.at + 1)));
            }
            b'}' if !self.in_call => self.stray_brace = Some(self.at + 1),
            _ if context.families.may_start(byte) => return self.at_markup(text, context),
            _ => {}
        }
        Ok(None)
    }

    fn at_markup(&mut self, text: &str, context: &Context<'_>) -> Scan<Option<Sequel>> {
        let mut cursor = Cursor::new(text, self.at);
        let before = &text[..self.at];
        if context.families[self.end.family]
            .call
            .close
            .take(&mut cursor)?
        {
            if self.lacks_end() && !self.has_text {
                self.end.has_closer = true;
                return Ok(None);
            }
            let ends_arguments = if self.end.has_braces {
                !self.end.has_closer
                    || self
                        .stray_brace
                        .take()
                        .is_some_and(|at| skip_space(text, at) == self.at)
            } else {
                before.trim_end().ends_with(['>', ']', ')'])
            };
            let is_stray =
                !std::mem::take(&mut self.in_call) && (ends_arguments || self.is_doubtful());
            if is_stray {
                return Ok(Some(Sequel::Leftover(cursor.at())));
            }
            return Ok(None);
        }
        let is_quoted = self.quotes % 2 == 1 || before.ends_with(['\'', '`']);
        if !self.is_doubtful()
            && !is_quoted
            && cursor.sees(|cursor| lone_closer(cursor, context))?
        {
            return Ok(Some(Sequel::Prose));
        }
        self.in_call |= !self.is_attached && opens_call(cursor, context)?;
        Ok(None)
    }
}

fn next_member(cursor: &mut Cursor<'_>) -> Scan {
    cursor.tag(",")?;
    cursor.space()?;
    cursor.any(&["\"", "\\\""])
}
