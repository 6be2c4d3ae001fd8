//! What becomes of the blocks that a model writes as text.
//!
//! ```text
//!  block ─▶ held ── a native call begins (openai dialect) ─────▶ text, as are all later blocks
//!            │ ──── the first call is doubtful ────────────────▶ the same, and reported
//!            │ ──── a lone closer of reasoning ────────────────▶ reasoning
//!            └───── otherwise ─────────────────────────────────▶ calls
//! ```
//!
//! Prose, reasoning, a repeat, an invalid block or the cap closes the held calls. After prose the
//! splitter reads a bounded way ahead for one of the first three outcomes. If none comes, the calls are
//! released and the round is cut. A host can turn off the cuts for prose and for repeats.
//!
//! It may use the gate and the other modules of `round`.

use super::admission::{Admission, LastBlock};
use super::doubt::{Doubt, Sequel, Source, find_source};
use super::held::{HeldText, TextCall};
use super::judge::{duplicate, judge, label, soft_rejection};
use super::ledger::{Entered, Origin};
use super::output::{CallRisk, Draft, DraftKey, Trail};
use crate::gate::{Candidate, Standing};
use crate::json;
use crate::text::{Block, READ_AHEAD};
use crate::types::event::{Call, Channel, Cut, Format, Rejection, Verdict};
use crate::types::span::Span;
use crate::types::summary::LeftOutReason;

/// A list may hold any number of calls, and each rejection keeps a copy of its block.
const MAX_JUDGED_PAST_CAP: usize = 8;

impl Admission {
    /// Whether the held calls are closed, and more text is read only to see what they were.
    #[inline]
    pub(super) fn is_reading_ahead(&self) -> bool {
        self.held.cut.is_some()
    }

    /// Settles the held calls, because no more text will come that could change their meaning.
    pub(super) fn stop_reading_ahead(&mut self) {
        if self.is_reading_ahead() {
            self.settle_text_calls();
        }
    }

    /// Lets the text calls go, unless they must wait for the round's verdict on its prose.
    pub(super) fn release_text_calls(&mut self) {
        if !self.is_strict() && !self.held.calls.is_empty() {
            self.settle_text_calls();
        }
    }

    /// Takes prose that follows a text call. Even if it does not cut the round, its start is held,
    /// because it may still change what the call was.
    pub(super) fn prose_after_text_call(&mut self, text: &str) {
        let cuts = self.gate.options().cut_prose;
        if cuts || self.is_strict() || self.is_reading_ahead() {
            return self.held.add_prose(text, &mut self.piece, cuts);
        }
        if self.held.calls.is_empty() {
            return self.write(text);
        }
        let room = READ_AHEAD.saturating_sub(self.held.prose_bytes);
        let (start, rest) = text.split_at(text.ceil_char_boundary(room));
        self.held.add_prose(start, &mut self.piece, false);
        if self.held.prose_bytes >= READ_AHEAD {
            self.settle_text_calls();
            if !self.is_cut() {
                self.write(rest);
            }
        }
    }

    /// A block's opener has come.
    pub(super) fn begin_block(&mut self) {
        if self.is_reading_ahead() || self.kept.is_some() {
            return;
        }
        self.begun.counts_open_block = true;
        if !self.begin_call(false) {
            self.close_text_calls(Cut::Cap, self.held.raw.len());
        }
    }

    /// Takes a block of the answer, whose text is `raw` and stands at offset `start`.
    pub(super) fn block(&mut self, block: Block, raw: &str, start: usize) {
        let channel = Channel::Text(block.format);
        let is_counted = std::mem::take(&mut self.begun.counts_open_block);
        let is_over_already = block.ends_round && !block.calls.iter().all(Candidate::is_whole);
        let is_readable = block.calls.iter().all(Candidate::is_readable);
        let is_bare = block.format == Format::BareJson;
        self.has_call_list |= block.is_list_item;
        let mut calls = self.judge_block(block, channel, raw);
        for (position, call) in calls.iter_mut().enumerate() {
            call.draft = self.drafts.take(DraftKey::Text { start, position });
            let span = self.piece.first(raw.len());
            label(&mut call.judged, call.draft.as_ref(), span);
        }
        // With no marker, only passing the gate shows that they are calls.
        if is_bare && calls.iter().any(|call| call.judged.is_err()) {
            return self.prose(raw);
        }
        self.generated += raw.len();
        if self.kept.is_some() {
            self.keep_as_text(calls, raw, Doubt::AfterDoubtfulBlock);
            return;
        }
        self.prose.break_off(&mut self.out);
        self.last_block = LastBlock::NotText;
        let is_example = |call: &mut TextCall| {
            call.source == Source::Nowhere && call.judged.as_ref().is_err_and(|it| !it.hard)
        };
        if !self.has_text_call && calls.first_mut().is_some_and(is_example) {
            return self.show_example(calls.swap_remove(0), raw, is_counted);
        }
        let was_reading_ahead = self.is_reading_ahead();
        self.hold(calls, raw, is_counted);
        match self.held.cut {
            None => {}
            Some(_) if was_reading_ahead => {}
            Some(Cut::Rejected) if is_over_already => self.settle_without_cut(),
            // What follows a broken block may be more of it, so it is no sign of an example.
            Some(Cut::Rejected) if !is_readable => self.settle_text_calls(),
            Some(cut) => self.close_text_calls(cut, self.held.cut_at),
        }
    }

    /// Takes a block that ends the reasoning of a round with no answer. False if the blocks after it
    /// must not run.
    pub(super) fn reasoning_block(&mut self, block: Block, raw: &str, span: Option<Span>) -> bool {
        let channel = Channel::Reasoning(block.format);
        let is_over_already = block.ends_round && !block.calls.iter().all(Candidate::is_whole);
        let mut calls = self.judge_block(block, channel, raw);
        for call in &mut calls {
            label(&mut call.judged, None, span);
        }
        let doubt = calls
            .iter()
            .find_map(|call| Doubt::of(call.source, Sequel::Nothing, &self.gate));
        if let Some(doubt) = doubt {
            for call in calls.into_iter().take(self.gate.options().max_calls) {
                self.reject(doubt.rejection(call.judged, raw, &self.gate));
            }
            return false;
        }
        self.hold(calls, raw, true);
        match self.held.cut {
            None => return true,
            Some(Cut::Rejected) if is_over_already => self.settle_without_cut(),
            Some(_) => self.settle_text_calls(),
        }
        false
    }

    /// `raw` is more of a block that seemed to have ended, so the last `count` calls are not whole.
    pub(super) fn leftover(&mut self, count: usize, raw: &str, is_truncated: bool) {
        if self.held.calls.is_empty() {
            return self.prose(raw);
        }
        self.generated += raw.len();
        self.held.add(raw, &mut self.piece);
        let first_broken = self.held.calls.len().saturating_sub(count.max(1));
        if first_broken >= self.held.admitted {
            return self.settle_text_calls();
        }
        self.ledger
            .forget_text_calls(self.held.admitted - first_broken);
        self.held.admitted = first_broken;
        self.held.calls.truncate(first_broken + 1);
        let broken = &mut self.held.calls[first_broken];
        if let Ok(call) = &broken.judged {
            broken.judged = Err(ended_early(
                call,
                &self.held.raw[broken.block.start..],
                is_truncated,
            ));
        }
        self.held.cut = Some(Cut::Rejected);
        self.held.cut_at = broken.block.start;
        if is_truncated {
            self.settle_without_cut();
            self.withholds_prose |= self.kept.is_none();
        } else {
            self.settle_text_calls();
        }
    }

    /// The answer so far was reasoning. Gives its calls with the text that followed them, and whether
    /// there was prose around them.
    pub(super) fn restart_answer(&mut self) -> (HeldText, bool) {
        let had_prose = self.prose.has_begun() || self.held.has_prose();
        let held = self.take_held();
        self.generated -= held.raw.len();
        self.begun.in_answer = self.begun.in_answer.saturating_sub(held.calls.len());
        if !self.has_native_call {
            self.begun.unmeant += std::mem::take(&mut self.begun.in_answer);
        }
        self.kept.take_if(|kept| kept.are_doubtful);
        self.has_other_content |= self.prose.has_begun();
        self.last_block = LastBlock::NotText;
        self.prose.restart(&mut self.out);
        (held, had_prose)
    }

    /// Decides what the held calls are. Either all remain text, or the round is cut if they were closed.
    pub(super) fn settle_text_calls(&mut self) {
        let first_doubt = self.held.first_doubt(&self.gate);
        if let Some((0, doubt)) = first_doubt {
            let held = self.take_held();
            self.kept.get_or_insert_default().are_doubtful = true;
            if !self.out.has_call() {
                self.begun.in_answer = 0;
            }
            return self.keep_held_as_text(held, doubt);
        }
        let mut held = std::mem::take(&mut self.held);
        let mut admitted = held.admitted;
        if let Some((at, doubt)) = first_doubt
            && at < admitted
            && let Ok(call) = &held.calls[at].judged
        {
            // The calls before it will run, so there is no retry that could confirm this one. The
            // round is cut here, as it is for prose.
            let block = &held.raw[held.calls[at].block.clone()];
            let rejection = soft_rejection(Verdict::Quotation, call, doubt.detail(), block);
            self.reject(rejection);
            admitted = at;
            held.cut = Some(Cut::Prose);
            held.cut_at = held.calls[at].block.start;
        }
        if let Some(cut) = held.cut {
            self.cut(cut);
            self.note_discarded(&held.raw[held.cut_at..]);
        }
        let mut later = held.calls.split_off(admitted).into_iter().peekable();
        let closer = later.next_if(|_| matches!(held.cut, Some(Cut::Rejected | Cut::Duplicate)));
        match closer.map(|call| (call.judged, call.block)) {
            Some((Err(rejection), _)) => self.reject(rejection),
            Some((Ok(repeat), block)) => {
                self.reject(duplicate(&repeat, &held.raw[block]));
                self.left_out
                    .add(&repeat.name, &repeat.arguments, LeftOutReason::Runaway);
            }
            None => {}
        }
        let reason = match held.cut {
            Some(Cut::Cap) => LeftOutReason::Cap,
            Some(Cut::Duplicate) => LeftOutReason::Runaway,
            _ => LeftOutReason::Cut,
        };
        if held.cut == Some(Cut::Cap) && later.peek().is_none() {
            // Only its opener was read.
            self.left_out.add("", "", reason);
        }
        for call in later {
            match &call.judged {
                Ok(call) => self.left_out.add(&call.name, &call.arguments, reason),
                Err(rejection) => self.left_out.add(&rejection.name, "", reason),
            }
        }
        self.send_in_order(held);
        self.has_text_call &= self.out.has_call();
    }

    /// Sends the calls of `held`, and the passages of prose between and after them.
    fn send_in_order(&mut self, mut held: HeldText) {
        let end = held.cut.map_or(held.raw.len(), |_| held.cut_at);
        let mut calls = held.calls.into_iter().peekable();
        let mut trail_at = 0;
        for passage in held.passages {
            let text = &held.raw[passage.clone()];
            if passage.start >= end || json::trim(text).is_empty() {
                continue;
            }
            while let Some(call) = calls.next_if(|call| call.block.start < passage.start) {
                self.send(call);
            }
            let mut spans = Trail::default();
            held.trail.skip(passage.start - trail_at);
            held.trail.move_to(&mut spans, text.len());
            trail_at = passage.end;
            self.piece.prepend(spans.into_spans());
            self.write(text);
            self.prose.break_off(&mut self.out);
            if self.stop_sequence.is_some() {
                return;
            }
        }
        for call in calls {
            self.send(call);
        }
    }

    fn send(&mut self, call: TextCall) {
        if let Ok(call) = call.judged {
            self.out.call(call, CallRisk::Refusal);
        }
    }

    /// Takes the held calls back out of the round.
    pub(super) fn take_held(&mut self) -> HeldText {
        let held = std::mem::take(&mut self.held);
        self.ledger.forget_text_calls(held.admitted);
        self.has_text_call &= held.calls.is_empty();
        held
    }

    /// Sends what was held as the text that the model wrote. `self.kept` must be set.
    pub(super) fn keep_held_as_text(&mut self, held: HeldText, doubt: Doubt) {
        let has_prose = held.has_prose();
        let has_other_text = has_prose || self.prose.has_begun();
        if let Some(kept) = &mut self.kept {
            kept.has_other_text |= has_other_text;
        }
        self.piece.prepend(held.trail.into_spans());
        self.keep_as_text(held.calls, &held.raw, doubt);
    }

    /// Sends `raw`, which holds the blocks of `calls`, as text. `doubt` is about the first of them.
    fn keep_as_text(&mut self, calls: Vec<TextCall>, raw: &str, mut doubt: Doubt) {
        let mut kept = self.kept.take().unwrap_or_default();
        if kept.are_doubtful {
            self.maybe_call();
        }
        let mut runaway = None;
        for call in calls {
            let block = raw.get(call.block).unwrap_or(raw);
            let times = kept.count(&call.judged, block);
            runaway = runaway.or(kept.runaway(times, &self.gate));
            let is_within_cap = kept.different_calls() <= self.gate.options().max_calls;
            if kept.are_doubtful && times == 1 && is_within_cap {
                self.reject(doubt.rejection(call.judged, block, &self.gate));
            }
            doubt = Doubt::AfterDoubtfulBlock;
        }
        self.kept = Some(kept);
        self.last_block = LastBlock::Text;
        self.write(raw);
        if let Some(cut) = runaway {
            self.cut(cut);
        }
    }

    fn judge_block(&self, block: Block, channel: Channel, raw: &str) -> Vec<TextCall> {
        let standing = if self.prose.has_begun() && !block.may_be_data && self.kept.is_none() {
            Standing::AfterProse
        } else {
            Standing::Intended
        };
        let payload = raw.get(block.payload).unwrap_or(raw);
        // The first doubt decides, and the calls after the held ones never run.
        let mut needs_source = self.kept.is_none()
            && !self.is_reading_ahead()
            && self.held.first_doubt(&self.gate).is_none();
        let mut calls = Vec::new();
        // Those past the cap are judged only to be named.
        let most = self
            .gate
            .options()
            .max_calls
            .saturating_add(MAX_JUDGED_PAST_CAP);
        for candidate in block.calls.into_iter().take(most) {
            let as_written = if needs_source {
                Some(candidate.clone())
            } else {
                None
            };
            let judged = judge(&self.gate, candidate, channel, standing, raw);
            let source = match as_written {
                Some(call) => find_source(&call, payload, &judged, &self.gate),
                None => Source::Nowhere,
            };
            needs_source &= matches!(source, Source::Nowhere | Source::PromptWords);
            calls.push(TextCall {
                judged,
                source,
                block: 0..raw.len(),
                draft: None,
            });
        }
        calls
    }

    /// Adds a block to what is held, and admits its calls until one closes the held calls.
    fn hold(&mut self, calls: Vec<TextCall>, raw: &str, mut is_counted: bool) {
        let start = self.held.raw.len();
        for mut call in calls {
            call.block = start..start + raw.len();
            let is_open = !self.is_reading_ahead();
            if is_open && !std::mem::take(&mut is_counted) && !self.begin_call(false) {
                self.held.close(Cut::Cap, start);
            }
            match &mut call.judged {
                _ if self.is_reading_ahead() => {}
                Err(_) => self.held.close(Cut::Rejected, start),
                Ok(valid) => match self.ledger.enter(valid, Origin::default()) {
                    Entered::Times(_) => self.admit(valid, call.draft.take()),
                    Entered::TwinOf(Channel::Native) => {
                        self.reject(duplicate(valid, raw));
                        continue;
                    }
                    Entered::TwinOf(_) if !self.gate.options().cut_repeats => {
                        self.ledger.enter_repeat(valid);
                        self.admit(valid, call.draft.take());
                    }
                    Entered::TwinOf(_) => self.held.close(Cut::Duplicate, start),
                },
            }
            self.held.calls.push(call);
            self.has_text_call = true;
        }
        if self.has_text_call {
            self.held.add(raw, &mut self.piece);
        }
    }

    /// `call` is the next of the held calls, and runs unless it turns out to be doubtful.
    fn admit(&mut self, call: &mut Call, draft: Option<Draft>) {
        self.held.admitted += 1;
        self.drafts.complete(draft, call, &self.gate, &mut self.out);
    }

    /// Admits no call from position `at` of the held text on.
    fn close_text_calls(&mut self, cut: Cut, at: usize) {
        self.held.close(cut, at);
        // From a model that calls natively, prose or a native call may still show that they are examples.
        let reads_ahead = self.gate.options().request.calls_natively && !self.held.calls.is_empty();
        if !reads_ahead {
            self.settle_text_calls();
        }
    }

    /// The reply has ended by itself in a block that failed, so there is nothing to cut.
    fn settle_without_cut(&mut self) {
        let cut_before = self.cut;
        self.settle_text_calls();
        if self.cut == Some(Cut::Rejected) {
            self.cut = cut_before;
        }
    }

    /// A block that fails the gate after prose is most likely an example, so it stays text.
    fn show_example(&mut self, call: TextCall, raw: &str, is_counted: bool) {
        if is_counted {
            self.begun.in_answer -= 1;
        }
        if !self.begin_call(true) {
            return self.cut(Cut::Cap);
        }
        self.maybe_call();
        if let Err(rejection) = call.judged {
            self.reject(rejection);
        }
        self.last_block = LastBlock::FailedExample;
        self.write(raw);
    }
}

fn ended_early(call: &Call, raw: &str, is_truncated: bool) -> Rejection {
    let (verdict, detail) = if is_truncated {
        let detail = "the reply ended in what may be more of the call";
        (Verdict::TruncatedCall, detail)
    } else {
        let detail = "a quote in its JSON or a tag in a value ends the call early";
        (Verdict::InvalidArguments, detail)
    };
    Rejection {
        hard: true,
        is_bad_json: !is_truncated,
        ..soft_rejection(verdict, call, detail, raw)
    }
}
