//! The events that wait to be polled.
//!
//! Their text lives in one buffer that is reused, so a prose frame allocates nothing, and text that
//! arrives together leaves as one event.

use std::collections::VecDeque;
use std::ops::Range;

use crate::types::event::Event;

#[derive(Debug)]
enum Queued {
    Text(Range<usize>),
    Reasoning(Range<usize>),
    Other(Box<Event<'static>>),
}

#[derive(Debug, Default)]
pub(super) struct EventQueue {
    text: String,
    queue: VecDeque<Queued>,
}

impl EventQueue {
    #[inline(always)]
    pub(super) fn text(&mut self, text: &str) {
        let Some(span) = self.store(text) else { return };
        match self.queue.back_mut() {
            Some(Queued::Text(last)) => last.end = span.end,
            _ => self.queue.push_back(Queued::Text(span)),
        }
    }

    #[inline]
    pub(super) fn reasoning(&mut self, text: &str) {
        let Some(span) = self.store(text) else { return };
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
            Queued::Reasoning(span) => Event::Reasoning(self.text[span].into()),
            Queued::Other(event) => *event,
        })
    }

    #[inline(always)]
    fn store(&mut self, text: &str) -> Option<Range<usize>> {
        if text.is_empty() {
            return None;
        }
        if self.queue.is_empty() {
            self.text.clear();
        }
        let start = self.text.len();
        self.text.push_str(text);
        Some(start..self.text.len())
    }
}
