//! One round in no dialect's terms. A dialect's decoder tells it what the model said, in order.

use super::delivery::Delivery;
use super::thoughts::Thoughts;
use crate::error::{Error, ErrorKind};
use crate::event::{Channel, Cut, Event, Rejection, Stop, Usage, Verdict};
use crate::gate::{Candidate, Gate, shorten};
use crate::json;
use crate::native::Owner;
use crate::text::{Flow, Hidden, Piece, Splitter};

#[derive(Debug)]
pub(crate) struct Round {
    answer: Splitter,
    thoughts: Thoughts,
    delivery: Delivery,
    has_content: bool,
    /// How much text was held after the last delta.
    held_text: usize,
    /// Its last event is queued.
    is_over: bool,
}

impl Round {
    pub(super) fn new(gate: Gate) -> Self {
        let (answer, thoughts, delivery) = (Splitter::default(), Thoughts::new(), Delivery::new(gate));
        Self { answer, thoughts, delivery, has_content: false, held_text: 0, is_over: false }
    }

    #[inline]
    pub(crate) fn gate(&self) -> &Gate {
        &self.delivery.gate
    }

    /// False once nothing more can be delivered.
    #[inline]
    pub(crate) fn is_live(&self) -> bool {
        !self.is_over && !self.delivery.is_cut()
    }

    #[inline]
    pub(crate) fn has_admitted(&self) -> bool {
        self.delivery.has_admitted()
    }

    #[inline]
    pub(crate) fn text(&mut self, text: &str) {
        self.within_limit(text, |round, text| {
            let plain = round.answer.push(text);
            if !plain.is_empty() {
                answer_prose(plain, &mut round.thoughts, &mut round.delivery);
            }
            if !round.answer.is_idle() {
                round.drain_answer(Flow::Open);
            }
        });
    }

    #[inline]
    pub(crate) fn reasoning(&mut self, text: &str) {
        self.within_limit(text, |round, mut text| {
            round.answer.note_reasoning();
            if !round.answer.is_idle() {
                // Only what is not whitespace interrupts a block, wherever in its delta it stands.
                let (space, rest) = text.split_at(json::skip_space(text, 0));
                round.thoughts.push(space, &mut round.delivery);
                text = rest;
                if !text.is_empty() {
                    round.drain_answer(Flow::Interrupted);
                }
            }
            if round.is_live() {
                round.thoughts.push(text, &mut round.delivery);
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
        self.delivery.generated += text.len();
        if is_reasoning {
            return self.delivery.out.reasoning(text);
        }
        self.delivery.has_other_content = true;
        self.delivery.out.text(text);
    }

    /// An event that the round only passes on.
    pub(crate) fn pass(&mut self, event: Event<'_>) {
        if self.is_live() {
            self.delivery.out.push(event.into_owned());
        }
    }

    /// The round has an answer of a kind that it does not read, such as a server tool's.
    pub(crate) fn note_other_content(&mut self) {
        (self.has_content, self.delivery.has_other_content) = (true, true);
    }

    /// Whether text is held back that belongs before whatever comes next.
    pub(crate) fn holds_text(&self) -> bool {
        !self.answer.is_idle()
    }

    /// The answer's text ends here, though more blocks may follow.
    pub(crate) fn end_text(&mut self, flow: Flow) {
        self.drain_answer(flow);
        self.delivery.stop_reading_ahead();
        self.delivery.release_text_calls();
    }

    /// A native call begins. Says whether the cap allows it.
    pub(crate) fn begin_native(&mut self, is_exempt: bool) -> bool {
        self.has_content = true;
        self.drain_answer(Flow::Interrupted);
        self.delivery.stop_reading_ahead();
        self.answer.drop_residue();
        if self.is_live() {
            self.thoughts.give_way(&mut self.delivery);
        }
        is_exempt || self.delivery.begin_call(false)
    }

    pub(crate) fn begin_snapshot(&mut self, owner: Owner) -> bool {
        self.has_content = true;
        match owner {
            Owner::Client => self.begin_native(false),
            Owner::Platform | Owner::Thought => !self.gate().is_open() || self.delivery.begin_call(true),
        }
    }

    pub(crate) fn native_call(&mut self, call: Candidate, block: Option<Box<str>>, may_repeat: bool) {
        if self.is_live() {
            self.delivery.native_call(call, block, may_repeat);
        }
    }

    /// The platform called a tool of its own, where the client's were on offer.
    pub(crate) fn platform_call(&mut self, name: &str) {
        if self.is_live() && self.gate().is_open() {
            let (verdict, name) = (Verdict::UnknownTool, shorten(name));
            let detail = format!("{name:?} went to the platform's own tool, not to the client's");
            self.delivery.reject(Rejection { verdict, name, channel: Channel::Native, detail, hard: true });
        }
    }

    pub(crate) fn thought_call(&mut self) {
        self.delivery.findings.thought_call |= self.gate().is_open();
    }

    /// The platform answered that the tool `name` does not exist.
    pub(crate) fn intercepted(&mut self, name: &str) {
        if self.gate().is_open() && self.gate().knows(name) {
            self.drain_answer(Flow::Interrupted);
            self.delivery.findings.intercepted.get_or_insert_with(|| name.to_owned());
            self.withhold_prose();
        }
    }

    pub(crate) fn withhold_prose(&mut self) {
        self.delivery.withholds_prose = true;
    }

    #[inline]
    pub(crate) fn count_generated(&mut self, bytes: usize) {
        self.delivery.generated += bytes;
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
        let message = format!("{what} from the upstream is larger than {limit} bytes (MAX_FRAME_BYTES)");
        self.fail(Error { permanent: true, ..Error::new(ErrorKind::Upstream, message) });
    }

    /// Ends the round at this position. [`end`](Self::end) must follow.
    pub(crate) fn cut(&mut self, cut: Cut) {
        self.delivery.cut(cut);
    }

    pub(crate) fn fail(&mut self, error: Error) {
        if !std::mem::replace(&mut self.is_over, true) {
            self.delivery.out.push(Event::Failed(error));
        }
    }

    pub(crate) fn end(&mut self, stop: Stop, flow: Flow, usage: Option<Usage>) {
        if self.is_over {
            return;
        }
        self.drain_answer(flow);
        self.thoughts.finish(flow, &mut self.delivery);
        self.delivery.end(stop, usage);
        self.is_over = true;
    }

    #[inline]
    pub(super) fn is_over(&self) -> bool {
        self.is_over
    }

    #[inline]
    pub(super) fn poll(&mut self) -> Option<Event<'_>> {
        self.delivery.out.pop()
    }

    pub(super) fn has_content(&self) -> bool {
        self.has_content
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.answer.held_bytes() + self.thoughts.held_bytes() + self.delivery.held_bytes()
    }

    /// Gives `read` no more at a time than could pass the limit, so that a long delta meets it where short ones do.
    #[inline(always)]
    fn within_limit(&mut self, mut text: &str, read: impl Fn(&mut Self, &str)) {
        while !text.is_empty() && self.is_live() {
            let room = self.gate().options().max_held_bytes.saturating_sub(self.held_text);
            let len = if text.len() <= room { text.len() } else { text.ceil_char_boundary(room + 1) };
            let (part, rest) = text.split_at(len);
            self.has_content = true;
            read(self, part);
            self.held_text =
                self.answer.held_bytes() + self.thoughts.held_bytes() + self.delivery.held_prose();
            self.check_held(self.held_text);
            text = rest;
        }
    }

    fn drain_answer(&mut self, flow: Flow) {
        let Self { answer, thoughts, delivery, is_over, .. } = self;
        while !*is_over
            && !delivery.is_cut()
            && let Some(piece) = answer.next(&delivery.gate, flow)
        {
            match piece {
                Piece::Prose(text) => answer_prose(text, thoughts, delivery),
                Piece::Reasoning(text) => thoughts.push(text, delivery),
                Piece::Leftover(calls, raw) => delivery.leftover(calls, raw, flow == Flow::CutOff),
                Piece::Hidden(Hidden::LoneEndOfReasoning, _) => {
                    let (musing, had_prose) = delivery.restart_answer();
                    thoughts.take_over(&musing, had_prose, delivery);
                }
                Piece::Hidden(hidden, raw) => delivery.hidden(hidden, raw),
                Piece::Begin => {
                    thoughts.give_way(delivery);
                    delivery.begin_block();
                }
                Piece::Block(block, raw) => {
                    thoughts.give_way(delivery);
                    delivery.block(block, raw);
                }
            }
            if delivery.is_reading_ahead() {
                answer.read_ahead();
            }
        }
        if answer.is_at_horizon() {
            delivery.stop_reading_ahead();
        }
    }
}

#[inline(always)]
fn answer_prose(mut text: &str, thoughts: &mut Thoughts, delivery: &mut Delivery) {
    if thoughts.held_bytes() > 0 && !json::trim(text).is_empty() {
        // The answer begins with what is not whitespace, wherever in its delta that stands.
        let space;
        (space, text) = text.split_at(json::skip_space(text, 0));
        delivery.prose(space);
        thoughts.give_way(delivery);
    }
    if !delivery.is_cut() {
        delivery.prose(text);
    }
}
