//! What a round has delivered, and so what it still may: the ledger, the cap and the runaway cut.

use super::fault::{self, Findings};
use super::held::HeldCalls;
use super::output::EventQueue;
use super::prose::Prose;
use crate::gate::{AdmittedCalls, Arguments, Candidate, Gate, Standing, shorten};
use crate::json;
use crate::text::{self, Block, Hidden};
use crate::types::event::{
    Call, Channel, Cut, End, Event, Format, Rejection, RetryReason, Stop, Usage, Verdict,
};
use crate::types::summary::RoundSummary;

/// A cap of one is for parallel calls turned off. Calls only mused about must not use it up.
const LOWEST_CAP_WITH_REASONING: usize = 4;
const MAX_DROPPED_BYTES: usize = 16 << 10;

#[derive(Debug)]
pub(super) struct Admission {
    pub(super) gate: Gate,
    pub(super) out: EventQueue,
    pub(super) findings: Findings,
    /// Bytes of model output, for the usage estimate.
    pub(super) generated: usize,
    /// There is content that is neither prose nor a call, such as a server tool's.
    pub(super) has_other_content: bool,
    /// The model is making excuses for tools that it believes are missing.
    pub(super) withholds_prose: bool,
    /// The finish reason spoke of calls.
    pub(super) was_promised_calls: bool,
    /// The start of what a cut leaves out, for a gateway that asks for it.
    pub(super) dropped: String,
    prose: Prose,
    ledger: AdmittedCalls,
    begun: usize,
    begun_in_reasoning: usize,
    /// The block under way has been counted.
    block_is_counted: bool,
    /// The last block stayed text, and so does the markup after it.
    quoting: bool,
    has_text_call: bool,
    has_native_call: bool,
    /// A block was read and refused, so its text is no sign of an unknown format.
    has_rejected: bool,
    held: HeldCalls,
    cut: Option<Cut>,
    stop_sequence: Option<String>,
}

impl Admission {
    pub(super) fn new(gate: Gate) -> Self {
        let options = gate.options();
        Self {
            prose: Prose::new(
                options.request.strict_prose && gate.is_open(),
                &options.stop_sequences,
            ),
            gate,
            out: EventQueue::default(),
            findings: Findings::default(),
            generated: 0,
            has_other_content: false,
            withholds_prose: false,
            was_promised_calls: false,
            dropped: String::new(),
            ledger: AdmittedCalls::default(),
            begun: 0,
            begun_in_reasoning: 0,
            block_is_counted: false,
            quoting: false,
            has_text_call: false,
            has_native_call: false,
            has_rejected: false,
            held: HeldCalls::default(),
            cut: None,
            stop_sequence: None,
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
        self.prose.has_begun() || self.begun > 0
    }

    /// Whether prose follows a text call. The round is then cut there, unless the reasoning's closer comes.
    #[inline]
    pub(super) fn is_reading_ahead(&self) -> bool {
        self.held.prose_follows
    }

    pub(super) fn cut(&mut self, cut: Cut) {
        self.cut.get_or_insert(if self.is_reading_ahead() {
            Cut::Prose
        } else {
            cut
        });
    }

    /// The answer's text is over, so no closer comes.
    pub(super) fn stop_reading_ahead(&mut self) {
        if self.is_reading_ahead() {
            self.cut(Cut::Prose);
        }
    }

    #[inline(always)]
    pub(super) fn prose(&mut self, text: &str) {
        self.generated += text.len();
        if self.has_text_call {
            self.note_dropped(text);
            return self.held.add_prose(text);
        }
        if self.withholds_prose {
            return;
        }
        if let Some((sequence, beyond)) = self.prose.write(text, &mut self.out) {
            self.generated -= beyond;
            self.stop_sequence = Some(sequence);
            self.cut(Cut::StopSequence);
        }
    }

    #[inline]
    pub(super) fn reasoning(&mut self, text: &str) {
        if !self.withholds_prose {
            self.out.reasoning(text);
        }
    }

    /// Whether reasoning is past the round's end, since it follows a text call.
    #[inline]
    pub(super) fn refuses_reasoning(&mut self, text: &str) -> bool {
        if self.has_text_call && !json::trim(text).is_empty() {
            self.note_dropped(text);
            self.cut(Cut::Think);
        }
        self.has_text_call
    }

    pub(super) fn hidden(&mut self, hidden: Hidden, raw: &str) {
        match hidden {
            Hidden::Trailer if self.quoting => self.prose(raw),
            Hidden::Trailer if self.has_text_call => self.keep_raw(raw),
            Hidden::OrphanCloser => self.findings.orphan_closer = true,
            Hidden::EndOfReasoning => self.prose.skip_gap(),
            Hidden::FinalOpen if !self.has_text_call => self.prose.release(&mut self.out),
            Hidden::FinalClose if self.is_strict() => self.prose.hold(),
            _ => {}
        }
    }

    /// The answer so far was reasoning. Gives the text of its calls and what followed them, and whether
    /// there was prose around them.
    pub(super) fn restart_answer(&mut self) -> (String, bool) {
        let had_prose = self.prose.has_begun() || self.is_reading_ahead();
        let HeldCalls { calls, raw, .. } = std::mem::take(&mut self.held);
        self.ledger.forget_last(calls.len());
        self.generated -= raw.len();
        self.begun -= calls.len();
        if !self.has_native_call {
            self.begun_in_reasoning += std::mem::take(&mut self.begun);
        }
        self.has_text_call &= calls.is_empty();
        self.has_other_content |= self.prose.has_begun();
        self.quoting = false;
        self.dropped.clear();
        self.prose.restart(&mut self.out);
        (raw, had_prose)
    }

    /// `raw` is more of a block that seemed to have ended, so the last `count` calls are not whole.
    pub(super) fn leftover(&mut self, count: usize, raw: &str, is_truncated: bool) {
        let kept = self.held.calls.len().saturating_sub(count);
        let Some(Call { name, channel, .. }) = self.held.calls.drain(kept..).next() else {
            return self.prose(raw);
        };
        self.generated += raw.len();
        self.has_text_call = kept > 0;
        self.note_dropped(&format!("{}{raw}", self.held.raw));
        let (verdict, detail) = match is_truncated {
            true => (
                Verdict::TruncatedCall,
                "the reply ended in what may be more of the call",
            ),
            false => (
                Verdict::InvalidArguments,
                "a quote in its JSON or a tag in a value ends the call early",
            ),
        };
        self.reject(Rejection {
            verdict,
            name,
            channel,
            detail: detail.into(),
            hard: true,
            attempt: None,
        });
        match is_truncated {
            true => self.withholds_prose = true,
            false => self.cut(Cut::Rejected),
        }
    }

    /// Lets the text calls go, unless they must wait for the round's verdict on its prose.
    pub(super) fn release_text_calls(&mut self) {
        if !self.is_strict() {
            self.flush_text_calls();
        }
    }

    /// Counts a call that begins, and says whether the cap allows it.
    pub(super) fn begin_call(&mut self, in_reasoning: bool) -> bool {
        *(if in_reasoning {
            &mut self.begun_in_reasoning
        } else {
            &mut self.begun
        }) += 1;
        let cap = self.gate.options().max_calls;
        self.begun <= cap
            && self.begun + self.begun_in_reasoning <= cap.max(LOWEST_CAP_WITH_REASONING)
    }

    pub(super) fn begin_block(&mut self) {
        if self.is_reading_ahead() {
            return;
        }
        self.block_is_counted = true;
        if !self.begin_call(false) {
            self.cut(Cut::Cap);
        }
    }

    /// Judges a block of the answer, whose text is `raw`.
    pub(super) fn block(&mut self, block: Block, raw: &str) {
        if self.is_reading_ahead() {
            self.note_dropped(raw);
            return self.keep_raw(raw);
        }
        let Block {
            format,
            calls,
            payload,
            ends_round,
            may_be_data,
            ..
        } = block;
        let channel = Channel::Text(format);
        let is_counted = std::mem::take(&mut self.block_is_counted);
        self.prose.break_off(&mut self.out);
        self.quoting = self.is_quotation(&calls, &raw[payload.clone()], channel);
        if self.quoting {
            self.begun -= usize::from(is_counted);
            return self.prose(raw);
        }
        // With no marker, only passing the gate shows that they are calls.
        let fails = |call: &Candidate| {
            self.judge(call.clone(), channel, Standing::Intended)
                .is_err()
        };
        if format == Format::BareJson && calls.len() > 1 && calls.iter().any(fails) {
            return self.prose(raw);
        }
        for (at, call) in calls.into_iter().enumerate() {
            if (at > 0 || !is_counted) && !self.begin_call(false) {
                self.cut(Cut::Cap);
            }
            if !self.is_cut()
                && !self.text_call(call, channel, ends_round, may_be_data, (raw, payload.end))
            {
                let closer_is_markup = format != Format::BareJson;
                return self.prose(if closer_is_markup {
                    &raw[..payload.end]
                } else {
                    raw
                });
            }
        }
        if self.is_cut() {
            self.note_dropped(raw);
        }
        self.keep_raw(raw);
    }

    fn note_dropped(&mut self, text: &str) {
        if self.gate.options().request.keeps_attempts {
            let room = MAX_DROPPED_BYTES.saturating_sub(self.dropped.len());
            self.dropped
                .push_str(&text[..text.floor_char_boundary(room)]);
        }
    }

    fn keep_raw(&mut self, raw: &str) {
        self.generated += raw.len();
        if self.has_text_call {
            self.held.raw.push_str(raw);
        }
    }

    /// Whether `payload` is copied from a tool result. If so, that is reported.
    pub(super) fn is_quotation(
        &mut self,
        calls: &[Candidate],
        payload: &str,
        channel: Channel,
    ) -> bool {
        let Some(call) = calls
            .first()
            .filter(|call| call.is_whole() && self.gate.is_quotation(payload))
        else {
            return false;
        };
        let name = call.name.as_deref().unwrap_or_default();
        self.drop_call(
            Verdict::Quotation,
            name,
            channel,
            "the block is copied from a tool result",
        );
        true
    }

    /// False when the call failed softly, so that its block stays text: `raw`, up to its payload's end.
    pub(super) fn text_call(
        &mut self,
        call: Candidate,
        channel: Channel,
        ends_round: bool,
        must_pass: bool,
        (raw, payload_end): (&str, usize),
    ) -> bool {
        let is_over_already = ends_round && !call.is_whole();
        let standing = if self.prose.has_begun() && !must_pass {
            Standing::AfterProse
        } else {
            Standing::Intended
        };
        let block = if standing == Standing::AfterProse {
            &raw[..payload_end]
        } else {
            raw
        };
        match self.judge_and_keep(call, channel, standing, block) {
            Ok(call) => self.admit_text_call(call),
            Err(_) if channel == Channel::Text(Format::BareJson) => return false,
            Err(rejection) if rejection.hard || self.has_text_call => {
                if !is_over_already {
                    self.cut(Cut::Rejected);
                }
                self.reject(rejection);
            }
            Err(rejection) => {
                self.reject(rejection);
                return false;
            }
        }
        true
    }

    fn judge_and_keep(
        &self,
        call: Candidate,
        channel: Channel,
        standing: Standing,
        block: &str,
    ) -> Result<Call, Rejection> {
        let request = &self.gate.options().request;
        let kept = request.keeps_attempts.then(|| call.clone());
        match (self.judge(call, channel, standing), kept) {
            (Ok(call), Some(kept)) if !call.repairs.is_empty() => {
                let written = match (kept.arguments, kept.name) {
                    (Arguments::Raw { text, .. } | Arguments::Json(text), name)
                        if block.is_empty() =>
                    {
                        format!("{} {text}", name.unwrap_or_default()).into()
                    }
                    _ => block.into(),
                };
                Ok(Call {
                    written: Some(written),
                    ..call
                })
            }
            (Err(rejection), Some(mut call)) => {
                text::take_markup(&mut call, &self.gate);
                let hint = fault::refusal_hint(&rejection, &self.gate);
                let mut attempt = self.gate.attempt(call, &rejection, block, hint);
                attempt
                    .call
                    .iter_mut()
                    .filter(|_| request.defused)
                    .for_each(text::restore_markers);
                Err(Rejection {
                    attempt: Some(Box::new(attempt)),
                    ..rejection
                })
            }
            (judged, _) => judged,
        }
    }

    fn judge(
        &self,
        mut call: Candidate,
        channel: Channel,
        standing: Standing,
    ) -> Result<Call, Rejection> {
        text::take_markup(&mut call, &self.gate);
        let mut call = self.gate.judge(call, channel, standing)?;
        if self.gate.options().request.defused {
            text::restore_markers(&mut call);
        }
        Ok(call)
    }

    fn admit_text_call(&mut self, call: Call) {
        match self.ledger.enter(&call) {
            Ok(()) => self.held.calls.push(call),
            Err(first_channel) => {
                self.drop_duplicate(&call);
                if first_channel != Channel::Native {
                    self.cut(Cut::Duplicate);
                }
                return;
            }
        }
        self.has_text_call = true;
    }

    pub(super) fn native_call(
        &mut self,
        call: Candidate,
        block: Option<Box<str>>,
        may_repeat: bool,
    ) {
        let call = match self.judge_and_keep(call, Channel::Native, Standing::Intended, "") {
            Ok(call) => Call { block, ..call },
            Err(rejection) => return self.reject(rejection),
        };
        self.release_text_calls();
        if !self.has_native_call && !self.held.calls.is_empty() {
            // In strict prose, native calls supersede the text ones.
            (self.held, self.ledger) = Default::default();
        }
        if !may_repeat && self.ledger.enter(&call).is_err() {
            return self.drop_duplicate(&call);
        }
        self.has_native_call = true;
        self.prose.break_off(&mut self.out);
        self.prose.release(&mut self.out);
        self.out.push(Event::Call(call));
    }

    pub(super) fn reject(&mut self, rejection: Rejection) {
        if rejection.hard && self.findings.first_hard.is_none() {
            self.findings.first_hard = Some(rejection.clone());
        }
        self.has_rejected = true;
        self.out.push(Event::Rejected(rejection));
    }

    /// Queues the round's last events.
    pub(super) fn end(&mut self, stop: Stop, usage: Option<Usage>, has_content: bool) {
        self.prose.break_off(&mut self.out);
        self.stop_reading_ahead();
        self.release_text_calls();
        self.was_promised_calls = stop == Stop::ToolUse;
        let stop = match (self.cut, self.stop_sequence.take()) {
            (_, Some(sequence)) => Stop::Sequence(sequence),
            (Some(_), None) => Stop::EndTurn,
            (None, None) if stop == Stop::ToolUse => Stop::EndTurn,
            (None, None) => stop,
        };
        let may_retry = matches!(stop, Stop::EndTurn | Stop::Sequence(_));
        let has_answer = self.prose.has_begun() || self.has_other_content || stop != Stop::EndTurn;
        let mixed = !self.has_native_call && self.has_text_call && self.prose.has_begun();
        let fatal_faults = self.gate.options().request.fatal_faults.clone();
        let refuses_mix = self.is_strict()
            && fatal_faults.contains(&RetryReason::ProseWithTools)
            && !self.is_cut();
        if may_retry
            && !self.has_admitted()
            && !self.has_rejected
            && self.gate.reads_text()
            && !self.gate.options().json_output
        {
            self.findings.unknown_call =
                text::find_unknown_call(self.prose.so_far(&self.out), &self.gate)
                    .map(fault::excerpt);
        }
        let fault = match self.has_admitted() {
            true => fault::prose_with_tools().filter(|_| may_retry && mixed && refuses_mix),
            false => self
                .findings
                .fault(&self.gate, has_answer)
                .filter(|_| may_retry),
        };
        let delivers_calls = self.has_admitted() && fault.is_none();
        if delivers_calls && !self.has_native_call {
            self.flush_text_calls();
        }
        // A round with one of the other faults may yet stand, and then its prose is the answer.
        let never_stands = fault
            .as_ref()
            .is_some_and(|fault| fatal_faults.contains(&fault.reason));
        if !self.has_admitted() && !never_stands {
            self.prose.release(&mut self.out);
        }
        if let Some(cut) = self.cut {
            self.out.push(Event::Cut(cut));
        }
        let stop = if delivers_calls { Stop::ToolUse } else { stop };
        self.out.push(Event::End(End {
            stop,
            usage: self.usage(usage),
            fault,
            summary: Box::new(self.summary(has_content)),
        }));
    }

    pub(super) fn summary(&self, has_content: bool) -> RoundSummary {
        RoundSummary {
            has_content,
            promised_calls: self.was_promised_calls,
            cut: self.cut,
            cut_text: self.dropped.clone(),
            ..RoundSummary::default()
        }
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.prose.held_bytes() + self.ledger.held_bytes() + self.held.held_bytes()
    }

    #[inline]
    pub(super) fn held_prose(&self) -> usize {
        self.prose.held_text() + self.held.prose_bytes
    }

    fn usage(&self, reported: Option<Usage>) -> Usage {
        match reported.unwrap_or_default() {
            usage if usage.output_tokens > 0 => usage,
            usage => Usage {
                output_tokens: Usage::estimate_tokens(self.generated),
                estimated: true,
                ..usage
            },
        }
    }

    fn flush_text_calls(&mut self) {
        self.held
            .calls
            .drain(..)
            .for_each(|call| self.out.push(Event::Call(call)));
        self.held.raw.clear();
    }

    fn is_strict(&self) -> bool {
        self.gate.options().request.strict_prose
    }

    fn drop_duplicate(&mut self, call: &Call) {
        self.drop_call(
            Verdict::Duplicate,
            &call.name,
            call.channel,
            "the round already has this call",
        );
    }

    fn drop_call(&mut self, verdict: Verdict, name: &str, channel: Channel, detail: &str) {
        self.reject(Rejection {
            verdict,
            name: shorten(name),
            channel,
            detail: detail.into(),
            hard: false,
            attempt: None,
        });
    }
}
