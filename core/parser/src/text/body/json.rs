//! A block whose payload is a JSON object.
//!
//! ```text
//!   Strict ──valid──▶ Tail ──▶ the block ends
//!     │                │ its last string goes on
//!     └──invalid──▶ BrokenPayload ──▶ the block ends
//! ```

use super::broken::BrokenPayload;
use super::tail::Tail;
use super::{Block, Body, Progress, has_open_quote_or_brace};
use crate::gate::{Arguments, Candidate, envelope};
use crate::json::repair::{Refusal, Repaired, may_go_on};
use crate::json::{ScanStatus, Scanner};
use crate::text::cursor::{Cursor, Marker, Scan, require};
use crate::text::formats::Opening;
use crate::text::leftover::{BlockEnd, Doubt};
use crate::text::{Context, Flow};
use crate::types::event::{Format, Repair};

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
    BrokenPayload(BrokenPayload),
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
            let is_open = if is_valid { may_go_on(written) } else { has_open_quote_or_brace(written) };
            let is_broken_call = is_open && envelope::starts_call(written, context.gate);
            match by {
                EndedBy::Closer if is_call => {}
                _ if is_whole_answer && is_call && json.is_ok() => format = Format::BareJson,
                // Markers that were taken for data in its strings must not become calls now.
                _ if is_valid || by == EndedBy::TextEnd => {
                    return Progress::Prose { len: payload_end, is_broken_call };
                }
                _ => return Progress::NoBlock { searched: payload_end, is_broken_call },
            }
        }
        let has_closer =
            by == EndedBy::Closer && (self.lead != Lead::List || text[payload_end..len].trim() == "]");
        let end = json.as_ref().ok().map(|json| {
            let doubt = doubt(json, has_closer, &text[payload_end..len]);
            BlockEnd { closer: self.form.closer, has_braces: true, has_closer, doubt }
        });
        let call = match json {
            Ok(json) => envelope::read(json, name, context.gate),
            Err(refusal) => {
                let truncated = by == EndedBy::TextEnd
                    && (refusal == Refusal::Unfinished || context.flow == Flow::Truncated);
                let problem = || Arguments::Broken(refusal.describe(context.gate.options().max_depth));
                Candidate::new(
                    name.or(envelope::name_in(written)),
                    if truncated { Arguments::Truncated } else { problem() },
                )
            }
        };
        let in_list = self.lead == Lead::List && by != EndedBy::Closer;
        Progress::Block(Block { in_list, end, ..Block::new(format, call, payload_start..payload_end, len) })
    }
}

/// `ending` is what stands between the payload and the block's end.
fn doubt(json: &Repaired, has_closer: bool, ending: &str) -> Doubt {
    let has = |repair| json.repairs.contains(&repair);
    match may_go_on(&json.json) || has(Repair::MissingBrace) {
        false => Doubt::None,
        true if has(Repair::ControlCharacters) || !has_closer => Doubt::Open,
        true if ending.contains('\n') => Doubt::None,
        true => Doubt::UntilNewline,
    }
}

impl Body for JsonBody {
    fn read(&mut self, text: &str, context: &Context<'_>) -> Option<Progress> {
        let header = &self.header;
        let ending = loop {
            self.phase = match &mut self.phase {
                Phase::Unread => Phase::Strict(Scanner::new(context.gate.options().max_depth)),
                Phase::Strict(scanner) => match scanner.scan(&text[header.start..]) {
                    ScanStatus::Unfinished if !context.flow.has_ended() => return None,
                    ScanStatus::Complete(len) => Phase::Tail(Tail::new(header.start + len, header.fenced)),
                    ScanStatus::TooDeep => break Ending::too_deep(header.start + scanner.position()),
                    ScanStatus::Unfinished | ScanStatus::Invalid => Phase::BrokenPayload(BrokenPayload::new(
                        header.start,
                        header.start + scanner.position(),
                    )),
                },
                Phase::Tail(tail) => match tail.read(text, header, context)? {
                    Some(ending) => break ending,
                    None => Phase::BrokenPayload(BrokenPayload::new(header.start, tail.at)),
                },
                Phase::BrokenPayload(broken) => break broken.read(text, header, context)?,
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
