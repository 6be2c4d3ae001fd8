//! A turn's timeline, as it waits to be polled.

use std::collections::VecDeque;
use std::sync::Arc;

use super::detail::{Aspect, Detail};
use super::timeline::{Entry, EntryKind, excerpt};
use crate::Time;
use crate::settings::Settings;

const MAX_ENTRY_CHARS: usize = 500;
/// A host that keeps no ledger loses the oldest.
const MAX_QUEUED: usize = 1024;

#[derive(Debug)]
pub(crate) struct Journal {
    settings: Arc<Settings>,
    pub(crate) entries: VecDeque<Entry>,
    /// A refused call and all after it, until it is known what the model is told. Each call has its name.
    waiting: Vec<(Entry, Option<String>)>,
}

/// What a retry tells the model.
#[derive(Debug, Default)]
pub(super) struct Told {
    /// By the name that each call gave.
    pub(super) of_calls: Vec<(String, String)>,
    pub(super) in_general: String,
}

impl Journal {
    pub(super) fn new(settings: Arc<Settings>) -> Self {
        Self {
            settings,
            entries: VecDeque::new(),
            waiting: Vec::new(),
        }
    }

    pub(super) fn add(
        &mut self,
        at: Time,
        kind: EntryKind,
        text: &str,
        details: &[(Aspect, &str)],
    ) {
        let entry = self.entry(at, kind, text, details);
        match self.waiting.is_empty() {
            true => self.publish(entry),
            false => self.wait(entry, None),
        }
    }

    pub(super) fn add_refusal(&mut self, at: Time, name: &str, text: &str, written: &str) {
        let entry = self.entry(at, EntryKind::Error, text, &[(Aspect::Written, written)]);
        self.wait(entry, Some(name.into()));
    }

    /// Puts each hint beside its call. Returns what is left over, and whether any call was waiting.
    pub(super) fn add_hints(
        &mut self,
        Told {
            mut of_calls,
            mut in_general,
        }: Told,
    ) -> (String, bool) {
        let has_refusals = !self.waiting.is_empty();
        for (entry, name) in &mut self.waiting {
            if let Some(at) = of_calls
                .iter()
                .position(|(other, _)| Some(other) == name.as_ref())
            {
                entry.details.extend(Detail::new(
                    Aspect::Hint,
                    &of_calls.remove(at).1,
                    &self.settings,
                ));
            }
        }
        of_calls
            .iter()
            .for_each(|(_, hint)| in_general.extend(["\n", hint]));
        self.release();
        (in_general.trim().into(), has_refusals)
    }

    /// No hint will come for the calls so far.
    pub(super) fn release(&mut self) {
        std::mem::take(&mut self.waiting)
            .into_iter()
            .for_each(|(entry, _)| self.publish(entry));
    }

    fn entry(&self, at: Time, kind: EntryKind, whole: &str, details: &[(Aspect, &str)]) -> Entry {
        let text = excerpt(whole, MAX_ENTRY_CHARS, &self.settings);
        let full = (text.ends_with('…') && text != whole).then_some((Aspect::Full, whole));
        let details = full
            .iter()
            .chain(details)
            .filter_map(|&(part, text)| Detail::new(part, text, &self.settings));
        Entry {
            at,
            kind,
            text,
            details: details.collect(),
        }
    }

    fn wait(&mut self, entry: Entry, name: Option<String>) {
        if self.waiting.len() == MAX_QUEUED {
            self.release();
        }
        self.waiting.push((entry, name));
    }

    fn publish(&mut self, entry: Entry) {
        if self.entries.len() == MAX_QUEUED {
            self.entries.pop_front();
        }
        self.entries.push_back(entry);
    }
}
