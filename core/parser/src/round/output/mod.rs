//! The events that wait to be polled. `trail` finds their spans, and `drafts` makes the provisional ones.
//! This file uses only the event types.
//!
//! Their text lives in buffers that are reused, so a prose frame allocates nothing, and text that
//! arrives together leaves as one event.
//!
//! A call waits here for the round's end, because a refusal or a runaway may still withdraw it. The
//! events after it wait too, which keeps them in order.

mod drafts;
mod trail;

use std::collections::VecDeque;
use std::ops::Range;

pub(super) use self::drafts::{Draft, DraftKey, Drafts};
pub(super) use self::trail::Trail;
use crate::types::event::{Call, Event};
use crate::types::span::Span;

/// This much of the answer's start is kept in the buffer, so that the round's end can search it for
/// calls in an unknown format.
const KEPT_ANSWER: usize = 32 << 10;
/// Once more than this has followed the waiting calls, they are released, so that the stream goes on.
const MAX_BYTES_BEHIND_CALLS: usize = 8 << 10;
/// Only calls that the cap does not count can be so many.
const MAX_WAITING_EVENTS: usize = 4096;

/// What may still withdraw a call that waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum CallRisk {
    /// Only a refusal.
    Refusal,
    /// A runaway too, since it repeats an earlier call.
    IsRepeat,
    /// A runaway too, since a repeat came before it.
    FollowsRepeat,
}

#[derive(Clone, Debug)]
enum Queued {
    Text(Range<usize>),
    Reasoning(Range<usize>),
    Call(Box<Call>, CallRisk),
    Other(Box<(Event<'static>, Option<Span>)>),
}

#[derive(Clone, Debug, Default)]
pub(super) struct EventQueue {
    text: String,
    /// Where in `text` the answer starts, if what came before was reasoning after all.
    answer_start: usize,
    reasoning: String,
    ready: VecDeque<Queued>,
    /// A call, and everything after it.
    waiting: VecDeque<Queued>,
    waiting_call_bytes: usize,
    bytes_behind_calls: usize,
    has_released_call: bool,
    /// Where the text and the reasoning came from that will be queued next.
    pub(super) coming_text: Trail,
    pub(super) coming_reasoning: Trail,
    /// Where the text and the reasoning in the two queues came from.
    queued: Trail,
}

impl EventQueue {
    #[inline(always)]
    pub(super) fn text(&mut self, text: &str) {
        if self.text.len() > KEPT_ANSWER && self.is_empty() {
            self.text
                .truncate(self.text.ceil_char_boundary(KEPT_ANSWER));
        }
        let Some(span) = append(&mut self.text, text) else {
            return;
        };
        self.coming_text.move_to(&mut self.queued, text.len());
        let queue = self.queue_for(text.len());
        match queue.back_mut() {
            Some(Queued::Text(last)) => last.end = span.end,
            _ => queue.push_back(Queued::Text(span)),
        }
    }

    #[inline]
    pub(super) fn reasoning(&mut self, text: &str) {
        if self.is_empty() {
            self.reasoning.clear();
        }
        let Some(span) = append(&mut self.reasoning, text) else {
            return;
        };
        self.coming_reasoning.move_to(&mut self.queued, text.len());
        let queue = self.queue_for(text.len());
        match queue.back_mut() {
            Some(Queued::Reasoning(last)) => last.end = span.end,
            _ => queue.push_back(Queued::Reasoning(span)),
        }
    }

    /// Any event but text, reasoning and calls.
    pub(super) fn push(&mut self, event: Event<'static>) {
        let bytes = match &event {
            Event::Signature(text) | Event::Opaque { json: text, .. } => text.len(),
            _ => 0,
        };
        let span = match &event {
            Event::Rejected(rejection) => rejection.span,
            _ => None,
        };
        self.queue_for(bytes)
            .push_back(Queued::Other(Box::new((event, span))));
    }

    /// Queues an event that need not wait behind a call.
    pub(super) fn push_ahead(&mut self, event: Event<'static>, span: Option<Span>) {
        self.ready.push_back(Queued::Other(Box::new((event, span))));
    }

    pub(super) fn call(&mut self, call: Call, risk: CallRisk) {
        if self.waiting.len() >= MAX_WAITING_EVENTS {
            self.release_calls();
        }
        self.waiting_call_bytes += call.arguments.len();
        self.waiting.push_back(Queued::Call(Box::new(call), risk));
    }

    /// Lets the waiting calls be polled, and everything behind them.
    pub(super) fn release_calls(&mut self) {
        self.has_released_call = self.has_call();
        self.ready.append(&mut self.waiting);
        self.waiting_call_bytes = 0;
        self.bytes_behind_calls = 0;
    }

    /// Takes back the waiting calls whose risk `has_come`, in order.
    pub(super) fn withdraw_calls(
        &mut self,
        has_come: impl Fn(CallRisk) -> bool,
    ) -> Vec<(Call, CallRisk)> {
        let mut withdrawn = Vec::new();
        for queued in std::mem::take(&mut self.waiting) {
            match queued {
                Queued::Call(call, risk) if has_come(risk) => withdrawn.push((*call, risk)),
                kept => self.waiting.push_back(kept),
            }
        }
        withdrawn
    }

    /// Whether a call has been released or is waiting.
    pub(super) fn has_call(&self) -> bool {
        let is_call = |queued: &Queued| matches!(queued, Queued::Call(..));
        self.has_released_call || self.waiting.iter().any(is_call)
    }

    /// The next event. With spans on, only `pop_with_span` may call this.
    #[inline]
    pub(super) fn pop(&mut self) -> Option<Event<'_>> {
        Some(match self.ready.pop_front()? {
            Queued::Text(span) => Event::Text(self.text[span].into()),
            Queued::Reasoning(span) => Event::Reasoning(self.reasoning[span].into()),
            Queued::Call(call, _) => Event::Call(*call),
            Queued::Other(other) => other.0,
        })
    }

    /// The next event and its span. Text is split where its parts were not neighbours in the input.
    pub(super) fn pop_with_span(&mut self) -> Option<(Event<'_>, Option<Span>)> {
        let span = match self.ready.front()? {
            Queued::Text(range) | Queued::Reasoning(range) => self.queued.take(range.len()),
            Queued::Call(call, _) => call.span,
            Queued::Other(other) => other.1,
        };
        let len = span.map_or(usize::MAX, |span| span.range().len());
        let start = match self.ready.front_mut()? {
            Queued::Text(range) if len < range.len() => {
                Some(Queued::Text(take_start(range, len, &self.text)))
            }
            Queued::Reasoning(range) if len < range.len() => {
                Some(Queued::Reasoning(take_start(range, len, &self.reasoning)))
            }
            _ => None,
        };
        if let Some(start) = start {
            self.ready.push_front(start);
        }
        Some((self.pop()?, span))
    }

    /// The start of the answer that has gone out.
    pub(super) fn answer(&self) -> &str {
        self.text
            .get(self.answer_start..self.text.floor_char_boundary(KEPT_ANSWER))
            .unwrap_or_default()
    }

    pub(super) fn restart_answer(&mut self) {
        self.answer_start = self.text.len();
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.waiting_call_bytes + self.bytes_behind_calls
    }

    #[inline(always)]
    fn is_empty(&self) -> bool {
        self.ready.is_empty() && self.waiting.is_empty()
    }

    /// The queue that the next event, of so many bytes, goes to.
    #[inline(always)]
    fn queue_for(&mut self, bytes: usize) -> &mut VecDeque<Queued> {
        if self.waiting.is_empty() {
            &mut self.ready
        } else {
            self.queue_behind_calls(bytes)
        }
    }

    #[cold]
    fn queue_behind_calls(&mut self, bytes: usize) -> &mut VecDeque<Queued> {
        self.bytes_behind_calls += bytes;
        if self.bytes_behind_calls <= MAX_BYTES_BEHIND_CALLS {
            return &mut self.waiting;
        }
        self.release_calls();
        &mut self.ready
    }
}

#[inline(always)]
fn append(buffer: &mut String, text: &str) -> Option<Range<usize>> {
    if text.is_empty() {
        return None;
    }
    if buffer.capacity() == 0 {
        buffer.reserve(KEPT_ANSWER / 4);
    }
    let start = buffer.len();
    buffer.push_str(text);
    Some(start..buffer.len())
}

/// Takes the first `len` bytes off `range`, which lies in `buffer`.
fn take_start(range: &mut Range<usize>, len: usize, buffer: &str) -> Range<usize> {
    let start = range.start;
    range.start = buffer.ceil_char_boundary(start + len);
    start..range.start
}
