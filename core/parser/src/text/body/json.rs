//! A block whose payload is a JSON object.
//!
//! ```text
//!   Strict ──valid──▶ Tail ──▶ the block ends
//!     │                │ its last string goes on
//!     └──invalid──▶ BrokenPayload ──▶ the block ends
//! ```
//!
//! It uses `tail`, `broken` and `bare` for those phases, and the gate's envelope to find the call.

use super::bare::BareCalls;
use super::broken::BrokenPayload;
use super::ending::{EndedBy, Ending};
use super::tail::{AfterJson, Tail};
use super::{Block, Body, Progress, has_open_quote_or_brace};
use crate::gate::{Arguments, Candidate, envelope};
use crate::json::repair::{Refusal, Repaired, may_go_on};
use crate::json::{ScanStatus, Scanner};
use crate::text::declaration::is_declaration;
use crate::text::header::{Header, Lead};
use crate::text::leftover::{BlockEnd, Doubt};
use crate::text::{Context, Flow};
use crate::types::event::{Format, Repair};

#[derive(Clone, Debug)]
enum Phase {
    Unread,
    Strict(Scanner),
    Tail(Tail),
    Broken(BrokenPayload),
    Several(BareCalls),
}

#[derive(Clone, Debug)]
pub(super) struct JsonBody {
    header: Header,
    phase: Phase,
}

impl JsonBody {
    pub(super) fn new(header: Header) -> Self {
        Self {
            header,
            phase: Phase::Unread,
        }
    }
}

impl Header {
    /// Turns a payload that has ended into a block, or into prose if it is no call.
    fn conclude(&self, text: &str, ending: Ending, context: &Context<'_>) -> Progress {
        let Ending {
            json,
            payload_end,
            len,
            by,
        } = ending;
        let is_valid = json
            .as_ref()
            .is_ok_and(|json| json.repairs.iter().all(|&repair| repair == Repair::Debris));
        let written = &text[self.start..payload_end];
        let name = self.tool();
        let mut format = context.families[self.family].format;
        let declares_tool = name.is_none()
            && json
                .as_ref()
                .is_ok_and(|json| is_declaration(&json.json, context.gate));
        // A model that is taught its calls by prompt may copy a declaration into one. It is asked again.
        if declares_tool && (self.lead == Lead::Nothing || !context.is_taught()) {
            return Progress::Prose {
                len: payload_end,
                is_broken_call: false,
            };
        }
        if self.lead == Lead::Nothing {
            let is_call = json
                .as_ref()
                .map_or(true, |json| envelope::is_complete(&json.json));
            let is_whole_answer = by == EndedBy::TextEnd
                && context.flow == Flow::Stopped
                && context.may_be_bare_call();
            let is_open = if is_valid {
                may_go_on(written)
            } else {
                has_open_quote_or_brace(written)
            };
            let is_broken_call = is_open && envelope::starts_call(written, context.gate);
            match by {
                EndedBy::Closer if is_call => {}
                _ if is_whole_answer && is_call && json.is_ok() => format = Format::BareJson,
                // Markers that were taken for data in its strings must not become calls now.
                _ if is_valid || by == EndedBy::TextEnd => {
                    return Progress::Prose {
                        len: payload_end,
                        is_broken_call,
                    };
                }
                _ => {
                    return Progress::NoBlock {
                        searched: payload_end,
                        is_broken_call,
                    };
                }
            }
        }
        let has_closer = by == EndedBy::Closer
            && (self.lead != Lead::List || text[payload_end..len].trim_end().ends_with(']'));
        let end = json.as_ref().ok().map(|json| {
            let doubt = doubt(json, has_closer, &text[payload_end..len]);
            BlockEnd {
                family: self.family,
                has_braces: true,
                has_closer,
                doubt,
            }
        });
        let call = match json {
            Ok(_) if declares_tool => {
                let problem =
                    "it is the tool's declaration, where values for its parameters belong";
                Candidate::new(
                    envelope::name_in(written),
                    Arguments::Broken(problem.into()),
                )
            }
            Ok(json) => envelope::read(json, name, context.gate),
            Err(refusal) => {
                let truncated = by == EndedBy::TextEnd
                    && (refusal == Refusal::Unfinished || context.flow == Flow::Truncated);
                let problem =
                    || Arguments::BadJson(refusal.describe(context.gate.options().max_depth));
                Candidate::new(
                    name.or(envelope::name_in(written)),
                    if truncated {
                        Arguments::Truncated
                    } else {
                        problem()
                    },
                )
            }
        };
        let may_have_next = name.is_none() && self.lead != Lead::Nothing && by != EndedBy::Closer;
        let in_list = if may_have_next {
            Some((self.family, self.lead))
        } else {
            None
        };
        Progress::Block(Block {
            is_list_item: self.lead == Lead::List,
            in_list,
            end,
            ..Block::new(format, call, self.payload_start()..payload_end, len)
        })
    }
}

/// Whether the last value may go on. `ending` is what stands between the payload and the block's end.
fn doubt(json: &Repaired, has_closer: bool, ending: &str) -> Doubt {
    let has = |repair| json.repairs.contains(&repair);
    if !may_go_on(&json.json) && !has(Repair::MissingBrace) {
        Doubt::None
    } else if has(Repair::ControlCharacters) || !has_closer {
        Doubt::Open
    } else if ending.contains('\n') {
        Doubt::None
    } else {
        Doubt::UntilNewline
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
                    ScanStatus::Complete(len) => {
                        Phase::Tail(Tail::new(header.start + len, header.is_fenced))
                    }
                    ScanStatus::TooDeep => {
                        break Ending::too_deep(header.start + scanner.position());
                    }
                    ScanStatus::Unfinished | ScanStatus::Invalid => Phase::Broken(
                        BrokenPayload::new(header.start, header.start + scanner.position()),
                    ),
                },
                Phase::Tail(tail) => match tail.read(text, header, context)? {
                    AfterJson::End(ending) => break ending,
                    AfterJson::MoreOfItsString => {
                        Phase::Broken(BrokenPayload::new(header.start, tail.at))
                    }
                    AfterJson::AnotherObject => {
                        Phase::Several(BareCalls::new(context.families.bare_json))
                    }
                },
                Phase::Several(calls) => return calls.read(text, context),
                Phase::Broken(broken) => break broken.read(text, header, context)?,
            };
        };
        Some(header.conclude(text, ending, context))
    }

    fn preview(&self, text: &str, context: &Context<'_>) -> Vec<Candidate> {
        if let Phase::Several(calls) = &self.phase {
            return calls.preview(text, context);
        }
        // An object with no marker is most likely prose, unless it may be the whole answer.
        if self.header.lead == Lead::Nothing && !context.may_be_bare_call() {
            return Vec::new();
        }
        let payload = &text[self.header.start..];
        vec![envelope::read_unfinished(payload, self.header.tool())]
    }
}
