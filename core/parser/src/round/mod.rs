//! The logic of one round, independent of the dialect. A dialect's reader reports what the model
//! said, in order, and the round queues the events. It may use the gate, `text`, `quotation` and
//! `json`.

mod admission;
mod doubt;
mod ending;
mod fault;
mod held;
mod judge;
mod kept;
mod ledger;
mod left_out;
mod mirror;
mod native_calls;
mod output;
mod prose;
mod text_calls;
mod thoughts;

use std::borrow::Cow;

pub(crate) use self::ledger::Origin;
pub(crate) use self::native_calls::NativeCall;

use self::admission::Admission;
use self::mirror::{Mirror, ReasoningChannel};
use self::thoughts::Thoughts;
use crate::gate::{Gate, shorten};
use crate::json;
use crate::options::Provisional;
use crate::text::{Flow, Hidden, Piece, Splitter};
use crate::types::dialect::Dialect;
use crate::types::error::{Error, ErrorKind};
use crate::types::event::{Channel, Cut, Event, Part, Rejection, Stop, Usage, Verdict};
use crate::types::span::{Input, Span};
use crate::types::summary::{LeftOutReason, RoundSummary};

/// A call that comes more often than this in one round is a runaway.
const MAX_REPEATS: usize = 8;

/// Who is meant to run a call in a Qwen stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Owner {
    Client,
    Platform,
    /// It was made in a reasoning phase.
    Thought,
}

#[derive(Clone, Debug)]
pub(crate) struct Round {
    answer: Splitter,
    thoughts: Thoughts,
    mirror: Mirror,
    admission: Admission,
    has_content: bool,
    /// How much text was held after the last delta.
    held_text: usize,
    /// How many bytes of each input have been read.
    text_read: usize,
    reasoning_read: usize,
    /// Its last event is queued.
    is_over: bool,
}

impl Round {
    pub(crate) fn new(gate: Gate, dialect: Dialect) -> Self {
        // A chat server that parses calls has seen the same text. If it sends a native call, the
        // blocks that it left in the text are not calls.
        let native_wins = match dialect {
            Dialect::OpenAi | Dialect::Ollama => true,
            Dialect::Qwen | Dialect::Anthropic => false,
        };
        Self {
            answer: Splitter::for_answer(gate.options()),
            thoughts: Thoughts::new(),
            mirror: Mirror::default(),
            admission: Admission::new(gate, native_wins),
            has_content: false,
            held_text: 0,
            text_read: 0,
            reasoning_read: 0,
            is_over: false,
        }
    }

    #[inline]
    pub(crate) fn gate(&self) -> &Gate {
        &self.admission.gate
    }

    /// False once nothing more can be delivered.
    #[inline]
    pub(crate) fn is_live(&self) -> bool {
        !self.is_over && !self.admission.is_cut()
    }

    #[inline]
    pub(crate) fn has_admitted(&self) -> bool {
        self.admission.has_admitted()
    }

    #[inline]
    pub(crate) fn text(&mut self, text: &str) {
        self.within_limit(text, |round, text| {
            let plain = round.answer.push(text, &round.admission.gate);
            let start = round.text_read;
            round.text_read += text.len();
            if !plain.is_empty() {
                round.admission.locate(start, plain.len());
                answer_prose(plain, &mut round.thoughts, &mut round.admission);
                if plain.len() == text.len() {
                    return;
                }
            }
            if !round.answer.is_idle() && !round.answer.block_goes_on(&round.admission.gate) {
                round.drain_answer(Flow::Open);
            }
            if round.reports_progress() {
                round.text_progress();
            }
        });
    }

    #[inline]
    pub(crate) fn reasoning(&mut self, text: &str) {
        let end = self.reasoning_read + text.len();
        let text = self.mirror.filter(ReasoningChannel::Field, text);
        // What the mirror lets through ends where the delta does.
        self.reasoning_read = end.saturating_sub(text.len());
        self.within_limit(&text, |round, mut text| {
            round.answer.note_reasoning();
            if !round.answer.is_idle() {
                // Only what is not whitespace interrupts a block, wherever in its delta it stands.
                let (space, rest) = text.split_at(json::skip_space(text, 0));
                round.think(space);
                text = rest;
                if !text.is_empty() {
                    round.drain_answer(Flow::Interrupted);
                }
            }
            if round.is_live() {
                round.think(text);
            }
        });
    }

    /// Text or reasoning in which nothing is looked for.
    #[inline]
    pub(crate) fn verbatim(&mut self, text: &str, is_reasoning: bool) {
        if text.is_empty() || !self.is_live() {
            return;
        }
        self.has_content = true;
        self.admission.generated += text.len();
        let Admission { gate, out, .. } = &mut self.admission;
        if is_reasoning {
            self.answer.forget_prompt_reasoning();
            let span = gate
                .options()
                .span(Input::Reasoning, self.reasoning_read, text.len());
            self.reasoning_read += text.len();
            out.coming_reasoning.prepend(span);
            return out.reasoning(text);
        }
        let span = gate.options().span(Input::Text, self.text_read, text.len());
        self.text_read += text.len();
        out.coming_text.prepend(span);
        out.text(text);
        self.admission.has_other_content = true;
    }

    /// Whether the host wants to hear of calls that are still being written.
    #[inline(always)]
    pub(crate) fn reports_progress(&self) -> bool {
        self.gate().options().provisional != Provisional::Off && self.is_live()
    }

    /// The native call under `index` has grown to so many `bytes`. `arguments` gives its arguments so far.
    /// Call it only if the round [`reports_progress`](Self::reports_progress).
    pub(crate) fn native_progress<'a>(
        &mut self,
        index: Option<u64>,
        name: &str,
        bytes: usize,
        arguments: impl FnOnce() -> Cow<'a, str>,
    ) {
        let Admission {
            drafts, gate, out, ..
        } = &mut self.admission;
        drafts.native(index, name, bytes, arguments, gate, out);
    }

    pub(crate) fn call_bytes(&self) -> Option<usize> {
        if !self.is_live() {
            return None;
        }
        self.admission.drafts.call_bytes()
    }

    /// An event that the round only passes on.
    pub(crate) fn pass(&mut self, event: Event<'_>) {
        if self.is_live() {
            self.admission.out.push(event.into_owned());
        }
    }

    /// A chat server's chunk, for a host that forwards its other members.
    pub(crate) fn pass_chunk(&mut self, json: &str) {
        if self.is_live() {
            let chunk = Event::Opaque {
                part: Part::Chunk,
                json: json.to_owned().into(),
            };
            self.admission.out.push_ahead(chunk, None);
        }
    }

    /// The model has produced something that a reader still holds.
    pub(crate) fn note_content(&mut self) {
        self.has_content = true;
    }

    /// The round has an answer of a kind that it does not read, such as a server tool's.
    pub(crate) fn note_other_content(&mut self) {
        self.has_content = true;
        self.admission.has_other_content = true;
    }

    /// Whether text is held back that belongs before whatever comes next.
    pub(crate) fn holds_text(&self) -> bool {
        !self.answer.is_idle()
    }

    /// The answer's text ends here, though more blocks may follow.
    pub(crate) fn end_text(&mut self, flow: Flow) {
        self.drain_answer(flow);
        self.admission.stop_reading_ahead();
        self.admission.release_text_calls();
    }

    /// A native call begins. Says whether the cap allows it, and records it as left out if not.
    pub(crate) fn begin_native(&mut self, name: &str, arguments: &str, is_exempt: bool) -> bool {
        self.has_content = true;
        self.admission.give_way_to_native();
        self.drain_answer(Flow::Interrupted);
        self.admission.stop_reading_ahead();
        self.answer.drop_residue();
        if self.is_live() {
            self.thoughts.give_way(&mut self.admission);
        }
        let is_allowed = is_exempt || self.admission.begin_call(false);
        if !is_allowed {
            let left_out = &mut self.admission.left_out;
            left_out.add(name, arguments, LeftOutReason::Cap);
        }
        is_allowed
    }

    pub(crate) fn begin_snapshot(&mut self, owner: Owner, name: &str) -> bool {
        self.has_content = true;
        match owner {
            Owner::Client => self.begin_native(name, "", false),
            Owner::Platform | Owner::Thought => {
                !self.gate().is_open() || self.admission.begin_call(true)
            }
        }
    }

    pub(crate) fn native_call(&mut self, call: NativeCall<'_>) {
        if self.is_live() {
            self.admission.native_call(call);
        } else if !self.is_over {
            self.admission.leave_out(&call);
        }
    }

    /// The platform called a tool of its own, where the client's were on offer.
    pub(crate) fn platform_call(&mut self, name: &str) {
        if self.is_live() && self.gate().is_open() {
            let name = shorten(name);
            let detail = format!("{name:?} went to the platform's own tool, not to the client's");
            self.admission.reject(Rejection {
                verdict: Verdict::UnknownTool,
                name,
                channel: Channel::Native,
                detail,
                raw: String::new(),
                hard: true,
                attempt: None,
                provisional: None,
                span: None,
                is_bad_json: false,
            });
        }
    }

    pub(crate) fn thought_call(&mut self) {
        self.admission.findings.thought_call |= self.gate().is_open();
    }

    /// The platform answered that the tool `name` does not exist.
    pub(crate) fn intercepted(&mut self, name: &str) {
        if self.gate().is_open() && self.gate().knows(name) {
            self.drain_answer(Flow::Interrupted);
            self.admission
                .findings
                .intercepted
                .get_or_insert_with(|| name.to_owned());
            self.withhold_prose();
        }
    }

    pub(crate) fn withhold_prose(&mut self) {
        self.admission.withholds_prose = true;
    }

    #[inline]
    pub(crate) fn count_generated(&mut self, bytes: usize) {
        self.admission.generated += bytes;
    }

    /// Fails the round if one thing that it holds has grown to more than the limit.
    #[inline]
    pub(crate) fn check_held(&mut self, bytes: usize) {
        if bytes > self.gate().options().max_held_bytes && self.is_live() {
            self.fail_too_large("a held call");
        }
    }

    pub(crate) fn fail_too_large(&mut self, what: &str) {
        let limit = self.gate().options().max_held_bytes;
        let message =
            format!("{what} from the upstream is larger than {limit} bytes (MAX_FRAME_BYTES)");
        self.fail(Error {
            permanent: true,
            ..Error::new(ErrorKind::Upstream, message)
        });
    }

    /// Ends the round at this position. [`end`](Self::end) must follow.
    pub(crate) fn cut(&mut self, cut: Cut) {
        self.admission.cut(cut);
    }

    pub(crate) fn fail(&mut self, error: Error) {
        if !std::mem::replace(&mut self.is_over, true) {
            self.admission.fail(error);
        }
    }

    pub(crate) fn end(&mut self, stop: Stop, flow: Flow, usage: Option<Usage>) {
        if self.is_over {
            return;
        }
        self.drain_answer(flow);
        self.thoughts.finish(flow, &mut self.admission);
        self.admission.started_in_reasoning = self.answer.started_in_reasoning;
        self.admission.end(stop, flow, usage, self.has_content);
        self.is_over = true;
    }

    #[inline]
    pub(crate) fn is_over(&self) -> bool {
        self.is_over
    }

    #[inline]
    pub(crate) fn poll(&mut self) -> Option<Event<'_>> {
        if self.gate().options().spans {
            return self.poll_with_span().map(|(event, _)| event);
        }
        self.admission.out.pop()
    }

    #[inline(never)]
    pub(crate) fn poll_with_span(&mut self) -> Option<(Event<'_>, Option<Span>)> {
        self.admission.out.pop_with_span()
    }

    pub(crate) fn summary(&self) -> RoundSummary {
        self.admission.summary(self.has_content)
    }

    pub(crate) fn has_content(&self) -> bool {
        self.has_content
    }

    pub(crate) fn held_bytes(&self) -> usize {
        self.answer.memory() + self.thoughts.held_bytes() + self.admission.held_bytes()
    }

    /// Passes `text` to `read` in parts, so that the limit on held bytes is reached at the same
    /// position however the text was split into deltas.
    #[inline(always)]
    fn within_limit(&mut self, mut text: &str, read: impl Fn(&mut Self, &str)) {
        while !text.is_empty() && self.is_live() {
            let room = self
                .gate()
                .options()
                .max_held_bytes
                .saturating_sub(self.held_text);
            let len = if text.len() <= room {
                text.len()
            } else {
                text.ceil_char_boundary(room + 1)
            };
            let (part, rest) = text.split_at(len);
            self.has_content = true;
            read(self, part);
            self.held_text =
                self.answer.held_bytes() + self.thoughts.held_bytes() + self.admission.held_prose();
            self.check_held(self.held_text);
            text = rest;
        }
    }

    /// Passes on the next bytes of the reasoning input.
    #[inline(always)]
    fn think(&mut self, text: &str) {
        let options = self.gate().options();
        let span = options.span(Input::Reasoning, self.reasoning_read, text.len());
        self.reasoning_read += text.len();
        self.thoughts.push(text, span, &mut self.admission);
    }

    /// Makes the provisional events for the blocks that the answer's splitter holds.
    #[inline(never)]
    fn text_progress(&mut self) {
        let may_run = self.admission.kept.is_none() && !self.admission.is_reading_ahead();
        let held = if may_run { self.answer.held_bytes() } else { 0 };
        let Admission {
            drafts, gate, out, ..
        } = &mut self.admission;
        let previews = || self.answer.preview(gate);
        drafts.text(self.text_read - held, self.text_read, previews, gate, out);
    }

    /// Passes on the pieces of the answer whose meaning is settled.
    fn drain_answer(&mut self, flow: Flow) {
        while self.is_live() {
            if self.admission.is_reading_ahead() {
                self.answer.read_ahead();
            } else {
                self.answer.read_on();
            }
            if self.take_piece(flow) {
                continue;
            }
            if !self.answer.is_at_horizon() {
                return;
            }
            self.admission.stop_reading_ahead();
        }
    }

    /// Handles the splitter's next piece. Returns false if the splitter needs more text.
    #[inline(always)]
    fn take_piece(&mut self, flow: Flow) -> bool {
        let start = self.text_read - self.answer.held_bytes();
        let Self {
            answer,
            thoughts,
            mirror,
            admission,
            ..
        } = self;
        let Some(piece) = answer.next(&admission.gate, flow) else {
            return false;
        };
        admission.locate(start, piece.text().len());
        match piece {
            Piece::Prose(text) | Piece::Quoted { raw: text, .. } => {
                answer_prose(text, thoughts, admission)
            }
            Piece::MaybeCall => admission.maybe_call(),
            Piece::Reasoning(text) => {
                let new = mirror.filter(ReasoningChannel::Content, text);
                let new_start = (start + text.len()).saturating_sub(new.len());
                let span = admission
                    .gate
                    .options()
                    .span(Input::Text, new_start, new.len());
                thoughts.push(&new, span, admission);
            }
            Piece::Leftover(calls, raw) => admission.leftover(calls, raw, flow == Flow::Truncated),
            Piece::Hidden(Hidden::LoneEndOfReasoning, _) => {
                let (musing, had_prose) = admission.restart_answer();
                thoughts.take_over(musing, had_prose, admission);
            }
            Piece::Hidden(hidden, raw) => admission.hidden(hidden, raw),
            Piece::Begin => {
                thoughts.give_way(admission);
                admission.begin_block();
            }
            Piece::Block(block, raw) => {
                thoughts.give_way(admission);
                admission.block(block, raw, start);
            }
        }
        true
    }
}

#[inline(always)]
fn answer_prose(mut text: &str, thoughts: &mut Thoughts, admission: &mut Admission) {
    if thoughts.held_bytes() > 0 && !json::trim(text).is_empty() {
        // The answer begins with what is not whitespace, wherever in its delta that stands.
        let (space, words) = text.split_at(json::skip_space(text, 0));
        text = words;
        admission.prose(space);
        thoughts.give_way(admission);
    }
    if !admission.is_cut() {
        admission.prose(text);
    }
}
