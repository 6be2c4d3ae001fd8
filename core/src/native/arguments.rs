//! One call's arguments, from fragments that are either new text or all the text so far.

use crate::json::repair::may_end_early;
use crate::json::walk::is_empty_object;
use crate::json::{Scanner, Status, is_valid, skip_space};

#[derive(Debug)]
pub(super) struct Fragments {
    text: String,
    scanner: Scanner,
    status: Status,
    max_depth: usize,
    /// Where the last fragment starts, as long as each has begun with the one before it.
    snapshot_at: Option<usize>,
}

impl Fragments {
    pub(super) fn new(max_depth: usize) -> Self {
        let scanner = Scanner::new(max_depth);
        Self { text: String::new(), scanner, status: Status::Unfinished, max_depth, snapshot_at: Some(0) }
    }

    #[inline]
    pub(super) fn push(&mut self, fragment: &str) {
        if fragment.is_empty() {
            return;
        }
        let start = self.text.len();
        let repeats = self.snapshot_at.is_some_and(|at| fragment.starts_with(&self.text[at..]));
        self.snapshot_at = repeats.then_some(start);
        self.text.push_str(fragment);
        self.status = self.scanner.scan(&self.text);
        // `{"a":` and then `{"a":1}` may be data, so a repeat replaces only what it cannot follow.
        if repeats
            && start > 0
            && self.status != Status::Unfinished
            && self.whole_len() != Some(self.text.trim_end().len())
        {
            self.restart_at(start);
        }
        while let Some(real_start) = self.after_placeholder() {
            self.restart_at(real_start);
        }
    }

    /// Whether nothing more can belong to these arguments.
    #[inline]
    pub(super) fn is_closed(&self) -> bool {
        match self.status {
            Status::Complete(end) => {
                let json = &self.text[..end];
                json.trim_start().starts_with('{') && !is_empty_object(json) && !may_end_early(json)
            }
            Status::TooDeep => true,
            Status::Unfinished | Status::Invalid => false,
        }
    }

    /// Whether they are `{}` or nothing, after which the real ones may still come.
    pub(super) fn is_blank(&self) -> bool {
        self.text.trim().is_empty() || self.is_placeholder()
    }

    pub(super) fn is_placeholder(&self) -> bool {
        is_empty_object(&self.text)
    }

    /// Whether they may be whole although they are not valid JSON.
    pub(super) fn looks_whole(&self) -> bool {
        self.status != Status::Unfinished && self.text.trim_end().ends_with('}')
    }

    pub(super) fn is_valid(&self) -> bool {
        self.whole_len() == Some(self.text.trim_end().len())
    }

    pub(super) fn as_str(&self) -> &str {
        &self.text
    }

    pub(super) fn into_text(mut self) -> String {
        match (self.whole_len(), self.snapshot_at) {
            // What follows whole JSON in the same fragment is dropped, as it would be in the next.
            (Some(end), _) if self.is_closed() => self.text.truncate(end),
            (None, Some(at)) if is_valid(&self.text[at..], self.max_depth) => _ = self.text.drain(..at),
            _ => {}
        }
        self.text
    }

    #[inline]
    fn whole_len(&self) -> Option<usize> {
        if let Status::Complete(end) = self.status { Some(end) } else { None }
    }

    #[inline]
    fn after_placeholder(&self) -> Option<usize> {
        let end = self.whole_len()?;
        let next = skip_space(&self.text, end);
        (next < self.text.len() && is_empty_object(&self.text[..end])).then_some(next)
    }

    fn restart_at(&mut self, start: usize) {
        self.text.drain(..start);
        self.snapshot_at = Some(0);
        self.scanner = Scanner::new(self.max_depth);
        self.status = self.scanner.scan(&self.text);
    }
}
