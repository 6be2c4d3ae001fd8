//! Reasoning, and the calls that a model writes in it.
//!
//! Calls that end the reasoning run if no answer follows. So they are held back until more reasoning
//! or an answer shows that they were only musing, and then go out as the reasoning they are.

use super::delivery::Delivery;
use crate::event::{Channel, Cut};
use crate::json;
use crate::text::{Block, Flow, Hidden, Piece, Splitter};

#[derive(Debug)]
pub(super) struct Thoughts {
    splitter: Splitter,
    trailing: Trailing,
}

/// The blocks that end the reasoning so far.
#[derive(Debug, Default)]
struct Trailing {
    /// Each block, and where it starts in `raw`.
    blocks: Vec<(Block, usize)>,
    raw: String,
    has_begun: bool,
    began_with_call: bool,
}

impl Thoughts {
    pub(super) fn new() -> Self {
        Self { splitter: Splitter::for_reasoning(), trailing: Trailing::default() }
    }

    #[inline]
    pub(super) fn push(&mut self, text: &str, delivery: &mut Delivery) {
        if delivery.refuses_reasoning(text) {
            return;
        }
        let plain = self.splitter.push(text);
        self.trailing.prose(plain, delivery);
        self.drain(Flow::Open, delivery);
    }

    /// Takes `text` that was read as the answer, until a closer showed it to be reasoning.
    pub(super) fn take_over(&mut self, text: &str, had_prose: bool, delivery: &mut Delivery) {
        self.trailing.has_begun |= had_prose;
        self.push(text, delivery);
        self.drain(Flow::Stopped, delivery);
    }

    /// The answer has begun, so whatever is held was musing.
    #[inline]
    pub(super) fn give_way(&mut self, delivery: &mut Delivery) {
        if self.held_bytes() > 0 {
            self.drain(Flow::Stopped, delivery);
            self.trailing.release(delivery);
        }
    }

    pub(super) fn finish(&mut self, flow: Flow, delivery: &mut Delivery) {
        self.drain(flow, delivery);
        if flow == Flow::Stopped && !delivery.is_cut() && !delivery.has_answered() {
            self.trailing.promote(delivery);
        }
        self.trailing.release(delivery);
        delivery.findings.thought_call |= self.trailing.began_with_call;
    }

    #[inline]
    pub(super) fn held_bytes(&self) -> usize {
        self.splitter.held_bytes() + self.trailing.raw.len()
    }

    #[inline]
    fn drain(&mut self, flow: Flow, delivery: &mut Delivery) {
        while !delivery.is_cut()
            && let Some(piece) = self.splitter.next(&delivery.gate, flow)
        {
            match piece {
                Piece::Prose(text) | Piece::Reasoning(text) | Piece::Leftover(_, text) => {
                    self.trailing.prose(text, delivery)
                }
                Piece::Block(block, raw) => self.trailing.block(block, raw, delivery),
                Piece::Hidden(Hidden::Trailer, raw) => self.trailing.raw.push_str(raw),
                Piece::Begin | Piece::Hidden(..) => {}
            }
        }
    }
}

impl Trailing {
    #[inline]
    fn prose(&mut self, text: &str, delivery: &mut Delivery) {
        delivery.generated += text.len();
        let is_blank = || json::trim(text).is_empty();
        self.has_begun = self.has_begun || !is_blank();
        if !self.raw.is_empty() {
            if is_blank() {
                return self.raw.push_str(text);
            }
            self.release(delivery);
        }
        delivery.reasoning(text);
    }

    fn block(&mut self, block: Block, raw: &str, delivery: &mut Delivery) {
        let names_tool =
            block.calls.iter().any(|call| call.name.as_ref().is_some_and(|name| delivery.gate.knows(name)));
        self.began_with_call |= !self.has_begun && names_tool;
        self.has_begun = true;
        if !delivery.begin_call(true) {
            return delivery.cut(Cut::Cap);
        }
        delivery.generated += raw.len();
        self.blocks.push((block, self.raw.len()));
        self.raw.push_str(raw);
    }

    fn promote(&mut self, delivery: &mut Delivery) {
        let cap = delivery.gate.options().max_calls;
        for (Block { format, calls, payload, ends_round, .. }, start) in self.blocks.drain(..).take(cap) {
            let channel = Channel::Reasoning(format);
            if delivery.is_cut() || delivery.is_quotation(&calls, &self.raw[start..][payload], channel) {
                break;
            }
            calls.into_iter().for_each(|call| _ = delivery.text_call(call, channel, ends_round, false));
        }
        if delivery.has_admitted() {
            self.raw.clear();
        }
    }

    fn release(&mut self, delivery: &mut Delivery) {
        self.blocks.clear();
        delivery.reasoning(&std::mem::take(&mut self.raw));
    }
}
