//! The reasoning of a round, and the calls that a model writes in it.
//!
//! Calls that end the reasoning run if no answer follows. So they are held back until more reasoning
//! or an answer shows that the model was only considering them, and then go out as reasoning text.
//! It uses a splitter of its own, and gives its results to `admission`.

use super::admission::Admission;
use super::held::HeldText;
use super::output::Trail;
use crate::json;
use crate::text::{Block, Flow, Hidden, Piece, Splitter};
use crate::types::event::Cut;
use crate::types::span::Span;

#[derive(Clone, Debug)]
pub(super) struct Thoughts {
    splitter: Splitter,
    /// Where the text that the splitter holds came from.
    trail: Trail,
    trailing: Trailing,
}

/// The blocks that end the reasoning so far.
#[derive(Clone, Debug, Default)]
struct Trailing {
    /// Each block, where it starts in `raw`, and its span in the input.
    blocks: Vec<(Block, usize, Option<Span>)>,
    raw: String,
    /// The reasoning has had something other than whitespace.
    has_begun: bool,
    /// Its first content was a call, which the model then most likely meant to make.
    began_with_call: bool,
}

impl Thoughts {
    pub(super) fn new() -> Self {
        Self {
            splitter: Splitter::for_reasoning(),
            trail: Trail::default(),
            trailing: Trailing::default(),
        }
    }

    /// Takes `text`, which came from `spans`.
    #[inline]
    pub(super) fn push(
        &mut self,
        text: &str,
        spans: impl IntoIterator<Item = Span>,
        admission: &mut Admission,
    ) {
        if admission.refuses_reasoning(text) {
            return;
        }
        self.trail.extend(spans);
        let plain = self.splitter.push(text, &admission.gate);
        self.trail
            .move_to(&mut admission.out.coming_reasoning, plain.len());
        self.trailing.prose(plain, admission);
        self.drain(Flow::Open, admission);
    }

    /// Takes text that was read as the answer, until a closer showed it to be reasoning.
    pub(super) fn take_over(&mut self, held: HeldText, had_prose: bool, admission: &mut Admission) {
        self.trailing.has_begun |= had_prose;
        self.push(&held.raw, held.trail.into_spans(), admission);
        self.drain(Flow::Stopped, admission);
    }

    /// The answer has begun, so the held blocks go out as reasoning.
    #[inline]
    pub(super) fn give_way(&mut self, admission: &mut Admission) {
        if self.held_bytes() > 0 {
            self.drain(Flow::Stopped, admission);
            self.trailing.release(admission);
        }
    }

    pub(super) fn finish(&mut self, flow: Flow, admission: &mut Admission) {
        self.drain(flow, admission);
        if flow == Flow::Stopped && !admission.is_cut() && !admission.has_answered() {
            self.trailing.promote(admission);
        }
        self.trailing.release(admission);
        admission.findings.thought_call |= self.trailing.began_with_call;
    }

    #[inline]
    pub(super) fn held_bytes(&self) -> usize {
        self.splitter.held_bytes() + self.trailing.raw.len()
    }

    #[inline]
    fn drain(&mut self, flow: Flow, admission: &mut Admission) {
        while !admission.is_cut()
            && let Some(piece) = self.splitter.next(&admission.gate, flow)
        {
            let len = piece.text().len();
            if matches!(piece, Piece::Hidden(hidden, _) if hidden != Hidden::Trailer) {
                self.trail.skip(len);
                continue;
            }
            let span = self.trail.first(len);
            self.trail.move_to(&mut admission.out.coming_reasoning, len);
            match piece {
                Piece::Prose(text)
                | Piece::Reasoning(text)
                | Piece::Leftover(_, text)
                | Piece::Quoted { raw: text, .. } => self.trailing.prose(text, admission),
                Piece::Block(block, raw) => self.trailing.block(block, raw, span, admission),
                Piece::Hidden(_, raw) => self.trailing.raw.push_str(raw),
                Piece::Begin | Piece::MaybeCall => {}
            }
        }
    }
}

impl Trailing {
    #[inline]
    fn prose(&mut self, text: &str, admission: &mut Admission) {
        admission.generated += text.len();
        let is_blank = || json::trim(text).is_empty();
        self.has_begun = self.has_begun || !is_blank();
        if !self.raw.is_empty() {
            if is_blank() {
                return self.raw.push_str(text);
            }
            self.release(admission);
        }
        admission.reasoning(text);
    }

    fn block(&mut self, block: Block, raw: &str, span: Option<Span>, admission: &mut Admission) {
        let names_tool = block.calls.iter().any(|call| {
            call.name
                .as_ref()
                .is_some_and(|name| admission.gate.knows(name))
        });
        self.began_with_call |= !self.has_begun && names_tool;
        self.has_begun = true;
        if !admission.begin_call(true) {
            return admission.cut(Cut::Cap);
        }
        admission.generated += raw.len();
        self.blocks.push((block, self.raw.len(), span));
        self.raw.push_str(raw);
    }

    /// Turns the blocks into calls, since no answer has followed them.
    fn promote(&mut self, admission: &mut Admission) {
        let cap = admission.gate.options().max_calls;
        for (block, start, span) in self.blocks.drain(..).take(cap) {
            let raw = &self.raw[start..][..block.payload.end];
            if !admission.reasoning_block(block, raw, span) {
                break;
            }
        }
        if admission.has_admitted() {
            self.raw.clear();
        }
    }

    /// Sends the blocks out as reasoning text.
    fn release(&mut self, admission: &mut Admission) {
        self.blocks.clear();
        admission.reasoning(&std::mem::take(&mut self.raw));
    }
}
