//! What a gateway remembers of earlier turns, because a later request needs it and will not bring it.
//!
//! All of it is [`Record`]s: texts that are found by a key's owner, a [`Kind`] and an id. The records
//! of one owner and kind are a *shelf*, which has a size limit. Every record expires. This process
//! keeps records in [`Memory`], and the store, if there is one, has a copy.
//!
//! | Module | Job |
//! | --- | --- |
//! | `lookup` | Reads records for a request, from this process or else from Redis |
//! | `redis`, `file` | The copy in each store |
//! | `calls` | For each delivered call: its run, the note on calls that did not run, and its signature |
//! | `responses` | The stored responses and items of the Responses API |
//! | `turn` | What one turn reads before it starts and writes when it ends |
//! | `failures` | Recordings of failed turns. These are not records, and stay in this process |
//!
//! It may use the gateway's tasks, and every module below `gateway`.

mod calls;
mod failures;
pub(super) mod file;
mod lookup;
pub(super) mod redis;
pub(super) mod responses;
pub(super) mod turn;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use toolgate_parser::named_enum;

pub(super) use self::failures::FailedTurns;
use self::file::Unsaved;
use crate::Time;
use crate::base::PerClientMap;
use crate::config::{SaveMode, Settings};

/// The limit of a shelf whose records hold parts of conversations, and that of any other.
const LARGE_SHELF_BYTES: usize = 32 << 20;
const SMALL_SHELF_BYTES: usize = 4 << 20;
/// What a map spends on a record, beside its id and its text.
const ENTRY_BYTES: usize = 192;
const DAY: Duration = Duration::from_secs(24 * 3600);

named_enum! {
    /// What a record holds. The names are part of the stored format.
    pub(crate) enum Kind {
        /// What is known of a delivered call.
        Call = "call",
        /// An output item of a response, or the signature of a reply's calls.
        Item = "item",
        /// What one response has added to its conversation.
        Link = "link",
        /// A response as the client got it.
        Response = "response",
        /// Says that a response or an item was deleted, to the replicas that still have a copy.
        Deleted = "deleted",
        /// The quirks that were learnt of one server and model. All keys share these.
        Lesson = "lesson",
    }
}

impl Kind {
    /// How long a record lasts after it was written or renewed.
    fn lifetime(self) -> Duration {
        match self {
            // A lesson is never renewed, since its server may have been replaced.
            Self::Lesson => DAY,
            Self::Call => 7 * DAY,
            Self::Item | Self::Link | Self::Response | Self::Deleted => 30 * DAY,
        }
    }

    fn shelf_bytes(self) -> usize {
        match self {
            Self::Item | Self::Link | Self::Response => LARGE_SHELF_BYTES,
            Self::Call | Self::Deleted | Self::Lesson => SMALL_SHELF_BYTES,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Name {
    owner: String,
    kind: Kind,
    id: String,
}

impl Name {
    fn new(owner: &str, kind: Kind, id: &str) -> Self {
        Self {
            owner: owner.into(),
            kind,
            id: id.into(),
        }
    }

    fn shelf(&self) -> String {
        format!("{}:{}", self.owner, self.kind)
    }
}

#[derive(Clone, Debug)]
struct Record {
    name: Name,
    text: Arc<str>,
}

impl Record {
    fn new(name: Name, text: impl Into<Arc<str>>) -> Self {
        let text = text.into();
        Self { name, text }
    }

    fn bytes(&self) -> usize {
        ENTRY_BYTES + self.name.id.len() + self.text.len()
    }

    /// The file is written whole each time, so it has only the few records that change a prompt.
    fn belongs_in_file(&self) -> bool {
        match self.name.kind {
            Kind::Lesson => true,
            Kind::Call => calls::has_note(&self.text),
            _ => false,
        }
    }
}

#[derive(Debug)]
enum Change {
    Put(Record),
    /// The record is still in use, so its lifetime starts again and it is evicted last.
    Renew(Record),
    Remove(Name),
}

/// Whether a lookup that a turn can do without should ask Redis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum RedisState {
    Answering,
    /// It has let such a lookup time out.
    Slow,
    Away,
}

/// The records in this process.
#[derive(Debug)]
pub(super) struct Memory {
    /// By shelf and id.
    large_shelves: PerClientMap<Arc<str>, Held>,
    small_shelves: PerClientMap<Arc<str>, Held>,
    /// The background task sets it every second.
    pub(super) redis_state: RedisState,
    /// For each shelf, how much more may be written to Redis before its size there is checked.
    bytes_until_size_check: BTreeMap<String, usize>,
    /// `None` unless the store is a file.
    unsaved: Option<Unsaved>,
}

#[derive(Debug)]
struct Held {
    text: Arc<str>,
    expires: Time,
}

impl Memory {
    pub(super) fn new(settings: &Settings) -> Self {
        Self {
            large_shelves: PerClientMap::new(LARGE_SHELF_BYTES, settings.max_held_bytes / 4),
            small_shelves: PerClientMap::new(SMALL_SHELF_BYTES, 4 * SMALL_SHELF_BYTES),
            redis_state: RedisState::Answering,
            bytes_until_size_check: BTreeMap::new(),
            unsaved: match settings.save_mode {
                SaveMode::File => Some(Unsaved::default()),
                _ => None,
            },
        }
    }

    /// A record that requests go on asking for is evicted last.
    fn get(&mut self, name: &Name, now: Time) -> Option<Record> {
        let held = self.shelves(name.kind).get(&name.shelf(), &*name.id)?;
        if now >= held.expires {
            self.remove(name);
            return None;
        }
        Some(Record::new(name.clone(), held.text.clone()))
    }

    fn apply(&mut self, changes: &[Change], now: Time) {
        for change in changes {
            match change {
                Change::Put(record) => {
                    let replaced = self.get(&record.name, now);
                    if let Some(unsaved) = &mut self.unsaved {
                        unsaved.add(record, replaced.as_ref(), now);
                    }
                    self.insert(record, now + record.name.kind.lifetime());
                }
                Change::Renew(Record { name, .. }) => {
                    if let Some(held) = self.shelves(name.kind).get(&name.shelf(), &*name.id) {
                        held.expires = now + name.kind.lifetime();
                    }
                }
                Change::Remove(name) => self.remove(name),
            }
        }
    }

    fn insert(&mut self, record: &Record, expires: Time) {
        let Record { name, text } = record;
        let held = Held {
            text: text.clone(),
            expires,
        };
        let shelves = self.shelves(name.kind);
        shelves.insert_weighted(&name.shelf(), (*name.id).into(), held, record.bytes());
    }

    fn remove(&mut self, name: &Name) {
        let id = (*name.id).into();
        self.shelves(name.kind).remove(&name.shelf(), &id);
    }

    fn shelves(&mut self, kind: Kind) -> &mut PerClientMap<Arc<str>, Held> {
        if kind.shelf_bytes() == LARGE_SHELF_BYTES {
            &mut self.large_shelves
        } else {
            &mut self.small_shelves
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_have_a_bound_over_all_keys_and_one_in_use_is_kept() {
        let pairs = [
            ("UPSTREAM_URL", "http://upstream.test"),
            ("MAX_HELD_BYTES", "4MiB"),
        ];
        let mut memory = Memory::new(&Settings::from_pairs(&pairs).unwrap());
        let now = Time::default();
        let item = |owner: &str, id: &str| Name::new(owner, Kind::Item, id);
        let put = |name| [Change::Put(Record::new(name, "x".repeat(100_000)))];
        memory.apply(&put(item("0", "in use")), now);
        for id in 0..100 {
            memory.apply(&put(item(&(id % 4).to_string(), &id.to_string())), now);
            assert!(memory.get(&item("0", "in use"), now).is_some());
        }
        assert_eq!(memory.large_shelves.iter().count(), 10);
        assert!(memory.get(&item("1", "in use"), now).is_none());
    }
}
