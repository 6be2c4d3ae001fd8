//! What a gateway's tasks share.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::access::Keys;
use super::backlog::Backlog;
use super::capacity::Capacity;
use super::catalog::Catalog;
use super::failures::FailedTurns;
use super::keepsakes::Keepsakes;
use super::ledger::RunLedger;
use super::mapping::Mapping;
use super::metrics::Metrics;
use crate::Time;
use crate::ids::Ids;
use crate::settings::{Model, ModelServer, Settings};
use crate::turn::Notebook;

/// A reload makes a new one, which shares all but the settings with the old. A task keeps the one it began with.
/// Each lock is held for a moment only, and none is taken for a token of a stream.
#[derive(Clone, Debug)]
pub(super) struct Shared {
    pub(super) settings: Arc<Settings>,
    pub(super) keys: Keys,
    pub(super) capacity: Capacity,
    pub(super) ids: Locked<Ids>,
    /// One for each upstream.
    catalogs: Vec<Locked<Catalog>>,
    pub(super) mapping: Locked<Mapping>,
    pub(super) ledger: Locked<RunLedger>,
    pub(super) backlog: Locked<Backlog>,
    pub(super) failures: Locked<FailedTurns>,
    pub(super) notebook: Locked<Notebook>,
    pub(super) keepsakes: Locked<Keepsakes>,
    pub(super) metrics: Locked<Metrics>,
}

impl Shared {
    pub(super) fn new(settings: Settings, seed: u64, now: Time) -> Self {
        Self {
            keys: Keys::new(&settings),
            capacity: Capacity::default(),
            ids: Locked::new(Ids::new(seed)),
            catalogs: (0..settings.upstream_count())
                .map(|_| Locked::default())
                .collect(),
            mapping: Locked::new(Mapping::new(&settings)),
            ledger: Locked::new(RunLedger::default()),
            backlog: Locked::default(),
            failures: Locked::default(),
            notebook: Locked::new(Notebook::default()),
            keepsakes: Locked::new(Keepsakes::default()),
            metrics: Locked::new(Metrics::new(now)),
            settings: Arc::new(settings),
        }
    }

    pub(super) fn reloaded(&self, settings: Settings) -> Self {
        let catalog = |at| {
            let server = settings.upstream(at, Arc::default());
            self.upstreams()
                .find(|old| old.is_same(&server))
                .map(|old| self.catalog(old.place))
                .unwrap_or_default()
        };
        let catalogs = (0..settings.upstream_count()).map(catalog).collect();
        Self {
            catalogs,
            keys: Keys::new(&settings),
            settings: Arc::new(settings),
            ..self.clone()
        }
    }

    pub(super) fn catalog(&self, at: usize) -> Locked<Catalog> {
        self.catalogs.get(at).cloned().unwrap_or_default()
    }

    pub(super) fn models(&self, at: usize) -> Arc<[Model]> {
        self.catalog(at).lock().models.clone()
    }

    pub(super) fn upstream(&self, at: usize) -> ModelServer {
        self.settings.upstream(at, self.models(at))
    }

    pub(super) fn upstreams(&self) -> impl Iterator<Item = ModelServer> {
        self.places().map(|at| self.upstream(at))
    }

    pub(super) fn places(&self) -> Range<usize> {
        0..self.catalogs.len()
    }
}

/// A mutex that one task's panic does not take from the others. Clones share it.
#[derive(Debug, Default)]
pub(super) struct Locked<T>(Arc<Mutex<T>>);

impl<T> Clone for Locked<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Locked<T> {
    pub(super) fn new(value: T) -> Self {
        Self(Arc::new(Mutex::new(value)))
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
