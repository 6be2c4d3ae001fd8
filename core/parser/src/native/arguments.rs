//! Collects one call's arguments. Some servers send only the new text in each fragment, and others
//! repeat all the text so far.

use super::objects::Objects;
use crate::json::repair::may_go_on;
use crate::json::walk::is_empty_object;
use crate::json::{is_valid, skip_space};

/// The arguments so far. The answers to its queries are cached, because a model may send whitespace
/// without end and rescanning would take quadratic time.
#[derive(Clone, Debug)]
pub(super) struct Fragments {
    text: String,
    /// Its length without the whitespace at its end.
    trimmed_len: usize,
    objects: Objects,
    /// The last object is not an empty placeholder, and shows no sign of being a prefix of a longer
    /// one.
    ends_plainly: bool,
    is_placeholder: bool,
    max_depth: usize,
    /// Where the last fragment starts in `text`. `None` once a fragment has not started with the
    /// one before it.
    snapshot_at: Option<usize>,
}

impl Fragments {
    pub(super) fn new(max_depth: usize) -> Self {
        Self {
            text: String::new(),
            trimmed_len: 0,
            objects: Objects::new(max_depth),
            ends_plainly: false,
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
        let (start, had_objects) = (self.text.len(), self.objects.count() > 0);
        let repeats = self
            .snapshot_at
            .is_some_and(|at| fragment.starts_with(&self.text[at..]));
        self.snapshot_at = if repeats { Some(start) } else { None };
        self.append(fragment);
        // `{"a":` followed by `{"a":1}` may be a nested object. So a fragment that repeats the text
        // replaces it only if appending it gives no valid continuation.
        if repeats
            && start > 0
            && (self.objects.has_failed() || had_objects && fragment.len() > start)
        {
            self.restart_with(fragment);
        }
        if self.is_placeholder {
            let unread = (self.text.len() - self.objects.first_end()).min(fragment.len());
            if let Some(real) = without_placeholders(&fragment[fragment.len() - unread..]) {
                self.restart_with(real);
            }
        }
    }

    /// Whether they are whole, as far as the text alone can show.
    pub(super) fn is_whole(&self) -> bool {
        self.ends_plainly && self.is_valid()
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
        !self.objects.is_amid_one() && self.text[..self.trimmed_len].ends_with('}')
    }

    pub(super) fn is_valid(&self) -> bool {
        self.objects.count() > 0 && self.objects.end() == self.trimmed_len
    }

    /// Whether they would still be valid so far with `fragment` appended.
    pub(super) fn can_take(&mut self, fragment: &str) -> bool {
        let (len, mut objects) = (self.text.len(), self.objects.clone());
        self.text.push_str(fragment);
        objects.read(&self.text);
        self.text.truncate(len);
        !objects.has_failed()
    }

    #[inline]
    pub(super) fn is_too_deep(&self) -> bool {
        self.objects.is_too_deep()
    }

    #[inline]
    pub(super) fn object_count(&self) -> usize {
        self.objects.count()
    }

    pub(super) fn as_str(&self) -> &str {
        &self.text
    }

    /// The text as far as it is sure to be the start of the arguments. A last fragment that repeats the
    /// one before it may yet replace the text.
    pub(super) fn settled(&self) -> &str {
        match self.snapshot_at {
            Some(at) if at > 0 => &self.text[..at],
            _ => &self.text,
        }
    }

    /// Forgets what follows the last whole object.
    pub(super) fn drop_rest(&mut self) {
        self.text.truncate(self.objects.end());
    }

    pub(super) fn finish(mut self) -> (String, Objects) {
        if self.objects.count() == 0
            && let Some(at) = self.snapshot_at
            && is_valid(&self.text[at..], self.max_depth)
        {
            let last_snapshot = self.text[at..].to_owned();
            self.restart_with(&last_snapshot);
        }
        (self.text, self.objects)
    }

    #[inline]
    fn append(&mut self, fragment: &str) {
        let trimmed = fragment.trim_end();
        if !trimmed.is_empty() {
            self.trimmed_len = self.text.len() + trimmed.len();
        }
        self.text.push_str(fragment);
        let count = self.objects.count();
        self.objects.read(&self.text);
        if self.objects.count() > count {
            self.note_new_objects(count == 0);
        }
    }

    fn note_new_objects(&mut self, are_first: bool) {
        if are_first {
            self.is_placeholder = is_empty_object(&self.text[..self.objects.first_end()]);
        }
        self.ends_plainly =
            !self.is_placeholder && !self.objects.last(&self.text).is_some_and(may_go_on);
    }

    fn restart_with(&mut self, fragment: &str) {
        *self = Self::new(self.max_depth);
        self.append(fragment);
    }
}

/// Skips the leading whitespace and any `{}` that more text follows. `None` if `text` is blank.
fn without_placeholders(text: &str) -> Option<&str> {
    let first = after_space(text);
    std::iter::successors(first, |rest| {
        after_space(after_space(rest.strip_prefix('{')?)?.strip_prefix('}')?)
    })
    .last()
}

fn after_space(text: &str) -> Option<&str> {
    Some(&text[skip_space(text, 0)..]).filter(|rest| !rest.is_empty())
}
