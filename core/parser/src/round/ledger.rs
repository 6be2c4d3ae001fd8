//! The calls that a round has admitted. It tells a second copy of one call from a call that the model
//! made again. It uses only the event types.

use std::sync::OnceLock;

use crate::types::call_key::CallKey;
use crate::types::event::{Call, Channel};

/// The index and the id under which a native call came. A text call has neither.
#[derive(Clone, Debug, Default)]
pub(crate) struct Origin {
    pub(crate) index: Option<u64>,
    /// Empty if there is none.
    pub(crate) id: String,
}

impl Origin {
    fn differs_from(&self, other: &Self) -> bool {
        let has_own_index =
            self.index.is_some() && other.index.is_some() && self.index != other.index;
        let has_own_id = !self.id.is_empty() && !other.id.is_empty() && self.id != other.id;
        has_own_index || has_own_id
    }
}

/// What the ledger says of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Entered {
    /// The model has now made this call so many times.
    Times(usize),
    /// It is a second copy of a call that came by this channel, and was not entered.
    TwinOf(Channel),
}

#[derive(Clone, Debug, Default)]
pub(super) struct Ledger {
    entries: Vec<Entry>,
    held_bytes: usize,
}

#[derive(Clone, Debug)]
struct Entry {
    name: String,
    arguments: String,
    /// Computed only when a second call to the same tool must be compared with it.
    key: OnceLock<CallKey>,
    channel: Channel,
    origin: Origin,
}

impl Ledger {
    pub(super) fn enter(&mut self, call: &Call, origin: Origin) -> Entered {
        let new = Entry::new(call, origin);
        let mut times = 1;
        for entry in &mut self.entries {
            if entry.name != new.name || entry.key() != new.key() {
                continue;
            }
            if !entry.origin.differs_from(&new.origin) {
                if entry.channel != Channel::Native && new.channel == Channel::Native {
                    // A text call has one native twin, so a native call after that one is a repeat.
                    entry.origin = new.origin;
                }
                return Entered::TwinOf(entry.channel);
            }
            times += 1;
        }
        self.push(new);
        Entered::Times(times)
    }

    /// Enters a text call that repeats another, for a host that lets it run.
    pub(super) fn enter_repeat(&mut self, call: &Call) {
        self.push(Entry::new(call, Origin::default()));
    }

    fn push(&mut self, entry: Entry) {
        self.held_bytes += entry.arguments.len();
        self.entries.push(entry);
    }

    /// The last `count` text calls that were entered will not run.
    pub(super) fn forget_text_calls(&mut self, count: usize) {
        for _ in 0..count {
            let is_text = |entry: &Entry| entry.channel != Channel::Native;
            if let Some(last) = self.entries.iter().rposition(is_text) {
                self.held_bytes -= self.entries.remove(last).arguments.len();
            }
        }
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.held_bytes
    }
}

impl Entry {
    fn new(call: &Call, origin: Origin) -> Self {
        Self {
            name: call.name.clone(),
            arguments: call.arguments.clone(),
            key: OnceLock::new(),
            channel: call.channel,
            origin,
        }
    }

    fn key(&self) -> &CallKey {
        self.key
            .get_or_init(|| CallKey::new(&self.name, &self.arguments))
    }
}
