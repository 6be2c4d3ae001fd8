//! What a gateway's tasks share.

use std::sync::Arc;

use super::access::Keys;
use super::ledger::{Backlog, Filter, RunLedger};
use super::memory::{FailedTurns, Memory};
use super::metrics::Metrics;
use super::models::mapping::Mapping;
use super::task::capacity::Capacity;
use crate::Time;
use crate::base::Locked;
use crate::base::ids::Ids;
use crate::config::Settings;
use crate::upstreams::ModelServer;

/// A reload makes a new one, which shares everything but the settings and keys with the old. A
/// task keeps the one that it began with.
///
/// Each lock is held for a moment only, and none is taken for a token of a stream.
#[derive(Clone, Debug)]
pub(crate) struct Shared {
    pub(crate) settings: Arc<Settings>,
    pub(super) keys: Keys,
    pub(super) capacity: Capacity,
    pub(super) ids: Locked<Ids>,
    pub(super) mapping: Locked<Mapping>,
    pub(super) ledger: Locked<RunLedger>,
    pub(super) backlog: Locked<Backlog>,
    pub(super) failures: Locked<FailedTurns>,
    pub(super) memory: Locked<Memory>,
    pub(super) metrics: Locked<Metrics>,
}

impl Shared {
    pub(super) fn new(settings: Settings, seed: u64, now: Time) -> Self {
        Self {
            keys: Keys::new(&settings),
            capacity: Capacity::default(),
            ids: Locked::new(Ids::new(seed)),
            mapping: Locked::new(Mapping::new(&settings)),
            ledger: Locked::new(RunLedger::default()),
            backlog: Locked::default(),
            failures: Locked::default(),
            memory: Locked::new(Memory::new(&settings)),
            metrics: Locked::new(Metrics::new(now)),
            settings: Arc::new(settings),
        }
    }

    pub(super) fn reloaded(&self, settings: Settings) -> Self {
        Self {
            keys: Keys::new(&settings),
            settings: Arc::new(settings),
            ..self.clone()
        }
    }

    /// The id of the run that has changed last.
    pub(crate) fn latest_run(&self) -> Option<String> {
        let (mut runs, _) = self.ledger.lock().matching(None, &Filter::default(), 1);
        Some(runs.pop()?.key.id)
    }

    pub(super) fn upstreams(&self) -> impl Iterator<Item = &ModelServer> {
        self.settings.router.upstreams.iter().map(Arc::as_ref)
    }
}
