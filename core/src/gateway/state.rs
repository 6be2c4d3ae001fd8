//! What a gateway's tasks share.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::access::Keys;
use super::capacity::Capacity;
use super::catalog::Catalog;
use super::keepsakes::Keepsakes;
use super::ledger::RunLedger;
use super::mapping::Mapping;
use super::metrics::Metrics;
use crate::Time;
use crate::exchange::Notebook;
use crate::ids::Ids;
use crate::settings::model_map::Match;
use crate::settings::{Model, ModelServer, Settings};

/// Each lock is held for a moment only, and none is taken for a token of a stream.
#[derive(Debug)]
pub(super) struct Shared {
    pub(super) settings: Arc<Settings>,
    pub(super) keys: Keys,
    pub(super) capacity: Capacity,
    pub(super) ids: Locked<Ids>,
    pub(super) catalog: Locked<Catalog>,
    pub(super) mapping: Locked<Mapping>,
    pub(super) ledger: Locked<RunLedger>,
    pub(super) notebook: Locked<Notebook>,
    pub(super) keepsakes: Locked<Keepsakes>,
    pub(super) metrics: Locked<Metrics>,
}

impl Shared {
    pub(super) fn new(settings: Settings, seed: u64, now: Time) -> Self {
        Self {
            keys: Keys::new(&settings.api_keys),
            capacity: Capacity::default(),
            ids: Locked::new(Ids::new(seed)),
            catalog: Locked::new(Catalog::default()),
            mapping: Locked::new(Mapping::new(&settings)),
            ledger: Locked::new(RunLedger::default()),
            notebook: Locked::new(Notebook::default()),
            keepsakes: Locked::new(Keepsakes::default()),
            metrics: Locked::new(Metrics::new(now)),
            settings: Arc::new(settings),
        }
    }

    pub(super) fn models(&self) -> Arc<[Model]> {
        self.catalog.lock().models.clone()
    }

    pub(super) fn upstream(&self) -> ModelServer {
        self.settings.upstream(self.models())
    }

    pub(super) fn resolve(&self, name: &str) -> (Model, Match) {
        let (upstream, map) = (self.upstream(), self.mapping.lock().active());
        let (id, how) = map.resolve(name, &upstream);
        (upstream.model(&id), how)
    }

    pub(super) fn default_model(&self) -> Option<Model> {
        let upstream = self.upstream();
        let fallback = Some(self.mapping.lock().active().fallback.clone()).filter(|name| !name.is_empty());
        let first = || upstream.catalog.iter().find(|model| model.chat).map(|model| model.id.clone());
        Some(upstream.model(&fallback.or_else(first)?))
    }
}

/// A mutex that one task's panic does not take from the others.
#[derive(Debug)]
pub(super) struct Locked<T>(Mutex<T>);

impl<T> Locked<T> {
    fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
