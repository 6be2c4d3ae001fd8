//! The state of one round: what it has let through, what it holds, and whether it has been cut.
//!
//! This file takes the prose and counts the calls. `text_calls`, `native_calls` and `ending` add the
//! rest of [`Admission`]'s methods. It may use the gate and the other modules of `round`.

use super::fault::Findings;
use super::held::HeldText;
use super::kept::KeptBlocks;
use super::ledger::Ledger;
use super::left_out::LeftOut;
use super::output::{Drafts, EventQueue, Trail};
use super::prose::Prose;
use crate::gate::Gate;
use crate::json;
use crate::text::{Hidden, Restorer};
use crate::types::event::{Cut, Event, Rejection};
use crate::types::span::Input;

/// The limit on calls is one if parallel calls are off. Examples and blocks in the reasoning count
/// toward at least this limit, so that they do not use up the one call.
const LOWEST_CAP_WITH_UNMEANT: usize = 4;

#[derive(Clone, Debug)]
pub(super) struct Admission {
    pub(super) gate: Gate,
    pub(super) out: EventQueue,
    pub(super) drafts: Drafts,
    /// Where the answer's text that is being handled came from.
    pub(super) piece: Trail,
    pub(super) findings: Findings,
    pub(super) prose: Prose,
    pub(super) ledger: Ledger,
    pub(super) held: HeldText,
    /// Set once the answer's blocks remain text.
    pub(super) kept: Option<KeptBlocks>,
    pub(super) left_out: LeftOut,
    pub(super) begun: BegunCalls,
    /// Bytes of model output, for the usage estimate.
    pub(super) generated: usize,
    /// There is content that is neither prose nor a call, such as a server tool's.
    pub(super) has_other_content: bool,
    /// Prose is dropped, because the model is only apologising for tools that it believes are
    /// missing.
    pub(super) withholds_prose: bool,
    /// A native call makes the answer's blocks text.
    pub(super) native_wins: bool,
    /// A text call is held or has been admitted. The text after it is held too.
    pub(super) has_text_call: bool,
    pub(super) has_native_call: bool,
    /// A native call has repeated an earlier one.
    pub(super) has_repeat: bool,
    /// A block was read and refused, so its text is no sign of an unknown format.
    pub(super) has_rejected: bool,
    /// For the summary. The round sets it at its end.
    pub(super) started_in_reasoning: Option<bool>,
    /// A block of the answer was an item of a JSON list of calls.
    pub(super) has_call_list: bool,
    pub(super) last_block: LastBlock,
    pub(super) cut: Option<Cut>,
    pub(super) stop_sequence: Option<String>,
    has_said_maybe_call: bool,
    /// Removes the joiners of defused markers from the reasoning.
    reasoning_restorer: Option<Restorer>,
}

/// How many calls have begun, for the cap.
#[derive(Clone, Debug, Default)]
pub(super) struct BegunCalls {
    pub(super) in_answer: usize,
    /// Blocks that are not meant to run: those in the reasoning, and examples in the answer.
    pub(super) unmeant: usize,
    /// The block under way is one of `in_answer`.
    pub(super) counts_open_block: bool,
}

/// What became of the last block, as long as no words have followed it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum LastBlock {
    #[default]
    NotText,
    /// It was kept as text, and so is the markup after it.
    Text,
    /// It was kept as text because it failed the gate after prose.
    FailedExample,
}

impl Admission {
    pub(super) fn new(gate: Gate, native_wins: bool) -> Self {
        let options = gate.options();
        let is_strict = options.request.strict_prose;
        Self {
            prose: Prose::new(is_strict && gate.is_open(), options),
            reasoning_restorer: Restorer::new(&options.request),
            gate,
            out: EventQueue::default(),
            drafts: Drafts::default(),
            piece: Trail::default(),
            findings: Findings::default(),
            ledger: Ledger::default(),
            held: HeldText::default(),
            kept: None,
            left_out: LeftOut::default(),
            begun: BegunCalls::default(),
            generated: 0,
            has_other_content: false,
            withholds_prose: false,
            native_wins: native_wins && !is_strict,
            has_text_call: false,
            has_native_call: false,
            has_repeat: false,
            has_rejected: false,
            started_in_reasoning: None,
            has_call_list: false,
            last_block: LastBlock::NotText,
            cut: None,
            stop_sequence: None,
            has_said_maybe_call: false,
        }
    }

    #[inline]
    pub(super) fn is_cut(&self) -> bool {
        self.cut.is_some()
    }

    #[inline]
    pub(super) fn has_admitted(&self) -> bool {
        self.has_text_call || self.has_native_call
    }

    /// Whether the model has gone from reasoning to its answer.
    #[inline]
    pub(super) fn has_answered(&self) -> bool {
        self.prose.has_begun() || self.begun.in_answer > 0
    }

    pub(super) fn is_strict(&self) -> bool {
        self.gate.options().request.strict_prose
    }

    /// Ends the round here. The first reason counts.
    pub(super) fn cut(&mut self, cut: Cut) {
        self.cut.get_or_insert(self.held.cut.unwrap_or(cut));
    }

    /// The answer's text that is handled next is the `len` bytes from `start` on.
    #[inline(always)]
    pub(super) fn locate(&mut self, start: usize, len: usize) {
        if let Some(span) = self.gate.options().span(Input::Text, start, len) {
            self.piece.replace(span);
        }
    }

    #[inline(always)]
    pub(super) fn prose(&mut self, text: &str) {
        self.generated += text.len();
        if self.has_text_call {
            return self.prose_after_text_call(text);
        }
        if self.last_block != LastBlock::NotText {
            self.note_words_after_block(text);
        }
        self.write(text);
    }

    #[cold]
    fn note_words_after_block(&mut self, text: &str) {
        if !json::trim(text).is_empty() {
            self.last_block = LastBlock::NotText;
            if let Some(kept) = &mut self.kept {
                kept.has_other_text = true;
            }
        }
    }

    /// Sends text to the client that `generated` has counted already.
    #[inline(always)]
    pub(super) fn write(&mut self, text: &str) {
        self.piece.move_to(&mut self.out.coming_text, text.len());
        if self.withholds_prose {
            return;
        }
        if let Some((sequence, beyond)) = self.prose.write(text, &mut self.out) {
            self.generated -= beyond;
            self.stop_sequence = Some(sequence);
            self.cut(Cut::StopSequence);
        }
    }

    /// Tells a gateway, once, that the text from here on may be the markup of a call.
    pub(super) fn maybe_call(&mut self) {
        if self.gate.options().request.keeps_attempts && !self.has_said_maybe_call {
            self.has_said_maybe_call = true;
            self.prose.break_off(&mut self.out);
            self.out.push(Event::MaybeCall);
        }
    }

    #[inline]
    pub(super) fn reasoning(&mut self, text: &str) {
        if self.withholds_prose {
            return;
        }
        match &mut self.reasoning_restorer {
            // Nothing is held back to see what follows a joiner, since reasoning is only read and never run.
            Some(restorer) => self.out.reasoning(&restorer.push(text, true)),
            None => self.out.reasoning(text),
        }
    }

    /// Whether `text` must be dropped. Reasoning after a text call ends the round, as prose does.
    #[inline]
    pub(super) fn refuses_reasoning(&mut self, text: &str) -> bool {
        if self.has_text_call && !self.gate.options().cut_prose {
            self.release_text_calls();
            return self.is_cut();
        }
        if self.has_text_call && !json::trim(text).is_empty() {
            self.held.close(Cut::Think, self.held.raw.len());
            self.settle_text_calls();
            if self.is_cut() {
                self.note_discarded(text);
            }
        }
        self.has_text_call
    }

    /// Takes markup that stands alone.
    pub(super) fn hidden(&mut self, hidden: Hidden, raw: &str) {
        let may_end_block = matches!(
            hidden,
            Hidden::Trailer | Hidden::OrphanCloser | Hidden::Framing(_)
        );
        if may_end_block && self.has_text_call {
            self.generated += raw.len();
            return self.held.add(raw, &mut self.piece);
        }
        match hidden {
            Hidden::Trailer | Hidden::OrphanCloser if self.last_block != LastBlock::NotText => {
                self.generated += raw.len();
                self.write(raw);
            }
            Hidden::OrphanCloser => self.findings.orphan_closer = true,
            Hidden::EndOfReasoning => self.prose.skip_gap(&mut self.out),
            Hidden::FinalOpen if !self.has_text_call => self.prose.release(&mut self.out),
            Hidden::FinalClose if self.is_strict() => self.prose.hold(),
            _ => {}
        }
    }

    /// Counts a call that begins, and says whether the cap allows it.
    pub(super) fn begin_call(&mut self, in_reasoning: bool) -> bool {
        if in_reasoning {
            self.begun.unmeant += 1;
        } else {
            self.begun.in_answer += 1;
        }
        let cap = self.gate.options().max_calls;
        self.begun.in_answer <= cap
            && self.begun.in_answer + self.begun.unmeant <= cap.max(LOWEST_CAP_WITH_UNMEANT)
    }

    pub(super) fn reject(&mut self, rejection: Rejection) {
        if rejection.hard && self.findings.first_hard.is_none() {
            self.findings.first_hard = Some(rejection.clone());
        }
        self.has_rejected = true;
        self.out.push(Event::Rejected(rejection));
    }

    /// Keeps the start of what a cut discards, for a gateway's report.
    pub(super) fn note_discarded(&mut self, text: &str) {
        if self.gate.options().request.keeps_attempts {
            self.left_out.add_text(text);
        }
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.prose.held_bytes()
            + self.ledger.held_bytes()
            + self.held.held_bytes()
            + self.out.held_bytes()
            + self.drafts.held_bytes()
            + self.kept.as_ref().map_or(0, KeptBlocks::held_bytes)
    }

    #[inline]
    pub(super) fn held_prose(&self) -> usize {
        self.prose.held_text() + self.held.prose_bytes
    }
}
