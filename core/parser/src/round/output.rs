//! The events that wait to be polled.
//!
//! Their text lives in buffers that are reused, so a prose frame allocates nothing, and text that
//! arrives together leaves as one event.

use std::collections::VecDeque;
use std::ops::Range;

use crate::types::event::Event;

/// So much of the answer stays in its buffer, to be looked at when the round ends.
const KEPT_ANSWER: usize = 32 << 10;

#[derive(Debug)]
enum Queued {
    Text(Range<usize>),
    Reasoning(Range<usize>),
    Other(Box<Event<'static>>),
}

#[derive(Debug, Default)]
pub(super) struct EventQueue {
    text: String,
    /// Where in `text` the answer starts, if what came before was reasoning after all.
    answer_start: usize,
    reasoning: String,
    queue: VecDeque<Queued>,
}

impl EventQueue {
    #[inline(always)]
    pub(super) fn text(&mut self, text: &str) {
        if self.text.len() > KEPT_ANSWER && self.queue.is_empty() {
            self.text
                .truncate(self.text.ceil_char_boundary(KEPT_ANSWER));
        }
        let Some(span) = append(&mut self.text, text) else {
            return;
        };
        match self.queue.back_mut() {
            Some(Queued::Text(last)) => last.end = span.end,
            _ => self.queue.push_back(Queued::Text(span)),
        }
    }

    #[inline]
    pub(super) fn reasoning(&mut self, text: &str) {
        if self.queue.is_empty() {
            self.reasoning.clear();
        }
        let Some(span) = append(&mut self.reasoning, text) else {
            return;
        };
        match self.queue.back_mut() {
            Some(Queued::Reasoning(last)) => last.end = span.end,
            _ => self.queue.push_back(Queued::Reasoning(span)),
        }
    }

    pub(super) fn push(&mut self, event: Event<'static>) {
        self.queue.push_back(Queued::Other(Box::new(event)));
    }

    #[inline]
    pub(super) fn pop(&mut self) -> Option<Event<'_>> {
        Some(match self.queue.pop_front()? {
            Queued::Text(span) => Event::Text(self.text[span].into()),
            Queued::Reasoning(span) => Event::Reasoning(self.reasoning[span].into()),
            Queued::Other(event) => *event,
        })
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
