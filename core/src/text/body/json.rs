//! A block whose payload is a JSON object.
//!
//! ```text
//!   Strict ──valid──▶ Tail ──▶ the block ends
//!     │                └─ its last string may go on ─▶ Doubt ──▶ the block ends
//!     └──invalid──▶ Loose ◀──────────────────────────────┘
//! ```

use super::loose::Loose;
use super::{Block, Body, Progress};
use crate::event::{Format, Repair};
use crate::gate::{Arguments, Candidate, envelope};
use crate::json::repair::{Refusal, Repaired, may_end_early};
use crate::json::{Scanner, Status, is_space, skip_space};
use crate::text::cursor::{Cursor, Marker, Miss, Scan, require};
use crate::text::formats::{self, Opening};
use crate::text::{Context, Flow};

const MAX_DEBRIS: usize = 8;
pub(super) const FENCE: &str = "```";

/// What sets one JSON format apart.
#[derive(Clone, Copy, Debug)]
pub(in crate::text) struct Form {
    pub(in crate::text) format: Format,
    pub(in crate::text) closer: Marker,
}

/// What came before the payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::text) enum Lead {
    Opener,
    /// The bracket or a comma of a list of calls.
    List,
    /// Nothing, so only a closer, or being the whole answer, makes it a call.
    Nothing,
}

/// What a block's header said.
#[derive(Debug)]
pub(in crate::text) struct Header {
    pub(super) form: Form,
    pub(super) lead: Lead,
    /// The tool's name, and where it starts.
    name: Option<(String, usize)>,
    /// Where the JSON starts.
    pub(super) start: usize,
    pub(super) fenced: bool,
}

/// How a block ended.
#[derive(Debug)]
pub(super) struct Ending {
    pub(super) json: Result<Repaired, Refusal>,
    /// Where the payload ends, with its debris and its fence.
    pub(super) payload_end: usize,
    pub(super) len: usize,
    pub(super) by: EndedBy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum EndedBy {
    Closer,
    TextEnd,
    Other,
}

#[derive(Debug)]
enum Phase {
    Unread,
    Strict(Scanner),
    Tail(Tail),
    /// Looking along the line from `at` for a later end of the last string.
    Doubt {
        tail: Tail,
        at: usize,
    },
    Loose(Loose),
}

/// What has followed valid JSON.
#[derive(Clone, Copy, Debug)]
struct Tail {
    json_end: usize,
    payload_end: usize,
    at: usize,
    debris: usize,
    fence_open: bool,
}

#[derive(Debug)]
struct JsonBody {
    header: Header,
    phase: Phase,
}

impl Form {
    /// Reads up to the `{` of a payload that must follow here.
    pub(in crate::text) fn header(self, cursor: &mut Cursor<'_>, lead: Lead) -> Scan<Header> {
        cursor.space()?;
        let fenced = lead == Lead::Opener && cursor.maybe_tag(FENCE)?;
        if fenced {
            cursor.take_while(|byte| byte.is_ascii_alphanumeric())?;
            cursor.space()?;
        }
        require(cursor.peek()? == b'{')?;
        cursor.committed |= lead != Lead::Nothing;
        require(cursor.sees(object_start)?)?;
        Ok(Header { form: self, lead, name: None, start: cursor.at(), fenced })
    }

    /// Reads on after a tool's name, which started at `name_at`: its arguments, or a closer if it has none.
    pub(in crate::text) fn arguments(
        self,
        cursor: &mut Cursor<'_>,
        name: &str,
        name_at: usize,
    ) -> Scan<Opening> {
        cursor.space()?;
        let start = cursor.at();
        if cursor.maybe(self.closer)?.is_some() {
            let call = Candidate::new(Some(name), Arguments::Json("{}".into()));
            return Ok(Opening::whole(Block::new(self.format, call, name_at..start, cursor.at())));
        }
        // The header has left no doubt that this is a call, however broken its arguments are.
        let header = cursor.maybe(|cursor| self.header(cursor, Lead::Opener))?;
        let header =
            header.unwrap_or(Header { form: self, lead: Lead::Opener, name: None, start, fenced: false });
        Ok(header.named(name, name_at).open())
    }
}

/// `{` and then a key or `}`, which tells a payload from `{name}` in a sentence.
fn object_start(cursor: &mut Cursor<'_>) -> Scan {
    cursor.tag("{")?;
    cursor.space()?;
    if matches!(cursor.peek()?, b'"' | b'\'' | b'}') {
        return Ok(());
    }
    require(!cursor.take_while(|byte| byte.is_ascii_alphanumeric() || byte == b'_')?.is_empty())?;
    cursor.maybe_tag("\"")?;
    cursor.space()?;
    cursor.tag(":")
}

impl Header {
    pub(in crate::text) fn named(self, name: &str, at: usize) -> Self {
        Self { name: Some((name.to_owned(), at)), ..self }
    }

    pub(in crate::text) fn open(self) -> Opening {
        let lead = self.lead;
        let body = Box::new(JsonBody { header: self, phase: Phase::Unread });
        if lead == Lead::Nothing { Opening::Maybe(body) } else { Opening::Call(body) }
    }

    fn conclude(&self, text: &str, ending: Ending, context: &Context<'_>) -> Progress {
        let Ending { json, payload_end, len, by } = ending;
        let is_valid =
            json.as_ref().is_ok_and(|json| json.repairs.iter().all(|&repair| repair == Repair::Debris));
        let written = &text[self.start..payload_end];
        let (name, payload_start) = match &self.name {
            Some((name, at)) => (Some(name.as_str()), *at),
            None => (None, self.start),
        };
        let mut format = self.form.format;
        if self.lead == Lead::Nothing {
            let is_call = json.as_ref().map_or(true, |json| envelope::is_complete(&json.json));
            let is_whole_answer = by == EndedBy::TextEnd
                && context.flow == Flow::Stopped
                && context.position.at_answer_start()
                && !context.gate.options().json_output;
            match by {
                EndedBy::Closer if is_call => {}
                _ if is_whole_answer && is_call && json.is_ok() => format = Format::BareJson,
                _ if is_valid => return Progress::Prose(payload_end),
                _ => return Progress::NoBlock { searched: payload_end },
            }
        }
        let call = match json {
            Ok(json) => envelope::read(json, name, context.gate),
            Err(refusal) => {
                let cut_off = by == EndedBy::TextEnd
                    && (refusal == Refusal::Unfinished || context.flow == Flow::CutOff);
                let problem = || Arguments::Broken(refusal.describe(context.gate.options().max_depth));
                Candidate::new(
                    name.or(envelope::name_in(written)),
                    if cut_off { Arguments::CutOff } else { problem() },
                )
            }
        };
        let in_list = self.lead == Lead::List && by != EndedBy::Closer;
        Progress::Block(Block { in_list, ..Block::new(format, call, payload_start..payload_end, len) })
    }
}

impl Body for JsonBody {
    fn read(&mut self, text: &str, context: &Context<'_>) -> Option<Progress> {
        let header = &self.header;
        let ending = loop {
            self.phase = match &mut self.phase {
                Phase::Unread => Phase::Strict(Scanner::new(context.gate.options().max_depth)),
                Phase::Strict(scanner) => match scanner.scan(&text[header.start..]) {
                    Status::Unfinished if !context.flow.has_ended() => return None,
                    Status::Complete(len) => Phase::Tail(Tail::new(header.start + len, header.fenced)),
                    Status::TooDeep => break Ending::too_deep(header.start + scanner.position()),
                    Status::Unfinished | Status::Invalid => {
                        Phase::Loose(Loose::new(header.start, header.start + scanner.position()))
                    }
                },
                Phase::Tail(tail) => match tail.read(text, header, context)? {
                    Some(ending) => break ending,
                    None => Phase::Doubt { tail: *tail, at: tail.at },
                },
                Phase::Doubt { tail, at } => match ends_later(text, at, header, context)? {
                    true => Phase::Loose(Loose::new(header.start, *at)),
                    false => break tail.ending(text, header, tail.payload_end, EndedBy::Other),
                },
                Phase::Loose(loose) => break loose.read(text, header, context)?,
            };
        };
        Some(header.conclude(text, ending, context))
    }
}

impl Ending {
    fn too_deep(len: usize) -> Self {
        Self { json: Err(Refusal::TooDeep), payload_end: len, len, by: EndedBy::Other }
    }
}

impl Tail {
    fn new(json_end: usize, fenced: bool) -> Self {
        Self { json_end, payload_end: json_end, at: json_end, debris: 0, fence_open: fenced }
    }

    /// `Some(None)` when what follows casts doubt on the JSON's end.
    fn read(&mut self, text: &str, header: &Header, context: &Context<'_>) -> Option<Option<Ending>> {
        // With no opener, an interruption proves nothing.
        let may_wait =
            context.flow == Flow::Open || header.lead == Lead::Nothing && !context.flow.has_ended();
        loop {
            self.at = skip_space(text, self.at);
            let mut cursor = Cursor::new(text, self.at);
            match self.next_token(&mut cursor, header, context) {
                Ok(Token::Closer) => {
                    return Some(Some(self.ending(text, header, cursor.at(), EndedBy::Closer)));
                }
                Ok(Token::Debris) if self.debris == MAX_DEBRIS => {
                    *self = Self::new(self.json_end, false);
                    return Some(Some(self.ending(text, header, self.json_end, EndedBy::Other)));
                }
                Ok(Token::Debris) => self.debris += 1,
                Ok(Token::Fence) => self.fence_open = false,
                Ok(Token::EndOfTurn) => {
                    self.at = cursor.at();
                    continue;
                }
                Err(Miss::More) if may_wait => return None,
                Err(Miss::More) if self.at == text.len() => {
                    return Some(Some(self.ending(text, header, self.at, EndedBy::TextEnd)));
                }
                Err(_) => {
                    let same_line = !text[self.json_end..self.at].contains('\n');
                    let doubtful = same_line && may_end_early(&text[header.start..self.json_end]);
                    return Some(
                        (!doubtful).then(|| self.ending(text, header, self.payload_end, EndedBy::Other)),
                    );
                }
            }
            (self.at, self.payload_end) = (cursor.at(), cursor.at());
        }
    }

    fn next_token(&self, cursor: &mut Cursor<'_>, header: &Header, context: &Context<'_>) -> Scan<Token> {
        if cursor.maybe(header.form.closer)?.is_some()
            || header.lead == Lead::List && cursor.maybe_tag("]")?
        {
            return Ok(Token::Closer);
        }
        if self.fence_open && cursor.maybe_tag(FENCE)? {
            return Ok(Token::Fence);
        }
        if context.position.at_answer_start() && cursor.maybe(formats::end_of_turn)?.is_some() {
            return Ok(Token::EndOfTurn);
        }
        cursor.any(&["}", "]"]).map(|()| Token::Debris)
    }

    fn ending(&self, text: &str, header: &Header, len: usize, by: EndedBy) -> Ending {
        let repairs = if self.debris > 0 { vec![Repair::Debris] } else { Vec::new() };
        let json = Ok(Repaired { json: text[header.start..self.json_end].to_owned(), repairs });
        Ending { json, payload_end: self.payload_end, len, by }
    }
}

enum Token {
    Closer,
    Debris,
    Fence,
    EndOfTurn,
}

/// Whether a quote and a brace come before the line, or the block, ends.
fn ends_later(text: &str, at: &mut usize, header: &Header, context: &Context<'_>) -> Option<bool> {
    loop {
        let cursor = Cursor::new(text, *at);
        let verdict = cursor.peek().and_then(|byte| match byte {
            b'"' => {
                let brace = |cursor: &mut Cursor<'_>| {
                    cursor.take_while(|byte| byte == b'"' || is_space(byte)).and_then(|_| cursor.tag("}"))
                };
                Ok(cursor.sees(brace)?.then_some(true))
            }
            b'<' | b'[' | b'{' | b',' => {
                let next_block = formats::opens_call(cursor, header.lead, context)?
                    || cursor.sees(|cursor| formats::call_object(cursor, context))?;
                Ok((next_block || cursor.sees(header.form.closer)?).then_some(false))
            }
            _ => Ok((byte == b'\n').then_some(false)),
        });
        match verdict {
            Ok(Some(ends_later)) => return Some(ends_later),
            Err(Miss::More) if context.flow == Flow::Open => return None,
            // A text cut off in the line leaves the doubt standing.
            Err(_) if *at >= text.len() => return Some(context.flow == Flow::CutOff),
            _ => *at += 1,
        }
    }
}
