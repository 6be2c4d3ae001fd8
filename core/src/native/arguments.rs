//! One call's arguments, from fragments that are either new text or all the text so far.

use crate::json::repair::may_end_early;
use crate::json::walk::is_empty_object;
use crate::json::{Scanner, Status, is_valid, skip_space};

/// A model may send whitespace without end, so no question about the text reads it again.
#[derive(Debug)]
pub(super) struct Fragments {
    text: String,
    /// Its length without the whitespace at its end.
    trimmed_len: usize,
    scanner: Scanner,
    status: Status,
    is_closed: bool,
    is_placeholder: bool,
    max_depth: usize,
    /// Where the last fragment starts, as long as each has begun with the one before it.
    snapshot_at: Option<usize>,
}

impl Fragments {
    pub(super) fn new(max_depth: usize) -> Self {
        Self {
            text: String::new(),
            trimmed_len: 0,
            scanner: Scanner::new(max_depth),
            status: Status::Unfinished,
            is_closed: false,
            is_placeholder: false,
            max_depth,
            snapshot_at: Some(0),
        }
    }

    #[inline]
    pub(super) fn push(&mut self, fragment: &str) {
        if fragment.is_empty() {
            return;
        }
        let start = self.text.len();
        let repeats = self.snapshot_at.is_some_and(|at| fragment.starts_with(&self.text[at..]));
        self.snapshot_at = repeats.then_some(start);
        self.append(fragment);
        // `{"a":` and then `{"a":1}` may be data, so a repeat replaces only what it cannot follow.
        if repeats && start > 0 && self.status != Status::Unfinished && !self.is_valid() {
            self.restart_with(fragment);
        }
        if let Some(end) = self.whole_len().filter(|_| self.is_placeholder) {
            let unread = (self.text.len() - end).min(fragment.len());
            if let Some(real) = without_placeholders(&fragment[fragment.len() - unread..]) {
                self.restart_with(real);
            }
        }
    }

    /// Whether nothing more can belong to these arguments.
    #[inline]
    pub(super) fn is_closed(&self) -> bool {
        self.is_closed
    }

    /// Whether they are `{}` or nothing, after which the real ones may still come.
    pub(super) fn is_blank(&self) -> bool {
        self.trimmed_len == 0 || self.is_placeholder
    }

    pub(super) fn is_placeholder(&self) -> bool {
        self.is_placeholder
    }

    /// Whether they may be whole although they are not valid JSON.
    pub(super) fn looks_whole(&self) -> bool {
        self.status != Status::Unfinished && self.text[..self.trimmed_len].ends_with('}')
    }

    pub(super) fn is_valid(&self) -> bool {
        self.whole_len() == Some(self.trimmed_len)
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
    fn append(&mut self, fragment: &str) {
        let trimmed = fragment.trim_end();
        if !trimmed.is_empty() {
            self.trimmed_len = self.text.len() + trimmed.len();
        }
        self.text.push_str(fragment);
        if self.status == Status::Unfinished {
            self.status = self.scanner.scan(&self.text);
            self.is_closed = self.status == Status::TooDeep;
            if let Some(json) = self.whole_len().map(|end| &self.text[..end]) {
                self.is_placeholder = is_empty_object(json);
                self.is_closed =
                    json.trim_start().starts_with('{') && !self.is_placeholder && !may_end_early(json);
            }
        }
    }

    fn restart_with(&mut self, fragment: &str) {
        *self = Self::new(self.max_depth);
        self.append(fragment);
    }
}

/// `text` without the whitespace and the empty objects that something follows; `None` if it is blank.
fn without_placeholders(text: &str) -> Option<&str> {
    let first = after_space(text);
    std::iter::successors(first, |rest| after_space(after_space(rest.strip_prefix('{')?)?.strip_prefix('}')?))
        .last()
}

fn after_space(text: &str) -> Option<&str> {
    Some(&text[skip_space(text, 0)..]).filter(|rest| !rest.is_empty())
}
