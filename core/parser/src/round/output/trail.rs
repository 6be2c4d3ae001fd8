//! Follows where held text came from, so that its events can have spans. It uses only `Span`.
//!
//! The round passes text from buffer to buffer, always in order. Each buffer has a trail beside it,
//! and whoever moves bytes moves as many on the trails. With spans off no span enters a trail, so every
//! move is one check of an empty list.

use std::collections::VecDeque;

use crate::types::span::Span;

/// The spans of a buffer's bytes, in order. Neighbours in the input are joined.
#[derive(Clone, Debug, Default)]
pub(in crate::round) struct Trail(VecDeque<Span>);

impl Trail {
    #[inline]
    pub(in crate::round) fn extend(&mut self, spans: impl IntoIterator<Item = Span>) {
        for span in spans {
            match self.0.back_mut() {
                _ if span.start == span.end => {}
                Some(last) if last.input == span.input && last.end == span.start => {
                    last.end = span.end;
                }
                _ => self.0.push_back(span),
            }
        }
    }

    /// Adds the spans of text that goes out before all that the trail has.
    #[inline]
    pub(in crate::round) fn prepend(
        &mut self,
        spans: impl IntoIterator<Item = Span, IntoIter: DoubleEndedIterator>,
    ) {
        for span in spans.into_iter().rev() {
            self.0.push_front(span);
        }
    }

    /// The span of the first `len` bytes, or of as many of them as are neighbours in the input.
    #[inline]
    pub(in crate::round) fn first(&self, len: usize) -> Option<Span> {
        let first = self.0.front()?;
        Some(Span {
            end: first.end.min(first.start.saturating_add(len)),
            ..*first
        })
    }

    /// Removes what [`first`](Self::first) gives.
    pub(super) fn take(&mut self, len: usize) -> Option<Span> {
        let taken = self.first(len)?;
        match self.0.front_mut() {
            Some(first) if taken.end < first.end => first.start = taken.end,
            _ => _ = self.0.pop_front(),
        }
        Some(taken)
    }

    /// The first `len` bytes have gone to the buffer that `other` follows.
    #[inline(always)]
    pub(in crate::round) fn move_to(&mut self, other: &mut Self, len: usize) {
        if !self.0.is_empty() {
            self.take_all(len, |span| other.extend([span]));
        }
    }

    /// The first `len` bytes were dropped.
    #[inline]
    pub(in crate::round) fn skip(&mut self, len: usize) {
        if !self.0.is_empty() {
            self.take_all(len, |_| {});
        }
    }

    /// The buffer now holds only the bytes of `span`.
    #[inline(never)]
    pub(in crate::round) fn replace(&mut self, span: Span) {
        self.0.clear();
        self.extend([span]);
    }

    pub(in crate::round) fn into_spans(self) -> VecDeque<Span> {
        self.0
    }

    #[inline(never)]
    fn take_all(&mut self, mut len: usize, mut on_span: impl FnMut(Span)) {
        while len > 0
            && let Some(span) = self.take(len)
        {
            len -= span.range().len();
            on_span(span);
        }
    }
}
