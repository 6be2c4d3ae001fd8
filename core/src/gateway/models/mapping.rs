//! The model map in force, where it came from, and the names that fell through it.

use std::sync::Arc;

use crate::Time;
use crate::base::ids::fingerprint;
use crate::config::Settings;
use crate::store::{self, Saved};
use crate::upstreams::model_map::{MAX_NAME_CHARS, ModelMap};

const MAX_UNMAPPED: usize = 100;

#[derive(Debug, Default)]
pub(in crate::gateway) struct Mapping {
    from_env: Arc<ModelMap>,
    overriding: Option<Arc<ModelMap>>,
    /// What the store held when last seen. Only a change in it is applied, so a map that could not
    /// be saved stays in force when the store comes back.
    pub(in crate::gateway) stored: Saved,
    /// Counts saves, to tell a read that one has overtaken.
    pub(in crate::gateway) saves: u64,
    /// Saves take turns, so that the last to be applied is the last that was stored.
    pub(in crate::gateway) saving_until: Time,
    /// Why the map in force is not the one in the store.
    pub(in crate::gateway) unstored: Option<String>,
    /// Names that clients asked for.
    pub(in crate::gateway) unmapped: Vec<String>,
    /// Targets that have been warned of, since the upstream does not list them.
    pub(in crate::gateway) unlisted: Vec<String>,
}

impl Mapping {
    pub(in crate::gateway) fn new(settings: &Settings) -> Self {
        Self {
            from_env: Arc::new(settings.model_map.clone()),
            ..Self::default()
        }
    }

    pub(in crate::gateway) fn active(&self) -> Arc<ModelMap> {
        self.overriding.as_ref().unwrap_or(&self.from_env).clone()
    }

    pub(in crate::gateway) fn is_saved(&self) -> bool {
        self.overriding.is_some()
    }

    /// It follows from the map, and so is the same on every replica and after a restart.
    pub(in crate::gateway) fn revision(&self) -> String {
        fingerprint(&format!("{} {}", self.is_saved(), self.active()))
    }

    /// The map that the user gave, while a saved one that differs is in force.
    pub(in crate::gateway) fn overridden(&self) -> Option<Arc<ModelMap>> {
        let differs = self
            .overriding
            .as_ref()
            .is_some_and(|saved| *saved != self.from_env);
        (differs && *self.from_env != ModelMap::default()).then(|| self.from_env.clone())
    }

    pub(in crate::gateway) fn override_warning(&self, settings: &Settings) -> Option<String> {
        let (given, saved, place) = (self.overridden()?, self.active(), store::place(settings));
        Some(format!(
            "MODEL_MAP (--model-map) {given} is NOT in force: the map saved in {place} overrides it with {:?}. \
             To use yours, press Restore in the dashboard, or start with --data-save-mode none",
            saved.to_string()
        ))
    }

    /// A Redis that `holds` nothing any more has lost the map, which is not a save to take over.
    pub(in crate::gateway) fn is_lost(&self, holds: &Saved) -> bool {
        *holds == Saved::default() && *holds != self.stored
    }

    /// Takes over what the store holds, and says whether that changed.
    pub(in crate::gateway) fn adopt(&mut self, stored: Saved) -> Result<bool, String> {
        if stored == self.stored {
            return Ok(false);
        }
        (self.stored, self.unstored) = (stored, None);
        let map = self.stored.model_map.as_deref().map(str::parse).transpose();
        self.apply(map.map_err(|fault| format!("its model map is not valid: {fault}"))?);
        Ok(true)
    }

    pub(in crate::gateway) fn apply(&mut self, map: Option<ModelMap>) {
        self.overriding = map.map(Arc::new);
        let active = self.active();
        self.unmapped.retain(|name| active.row(name).is_none());
    }
}

/// Adds `name` to `names`. Gives it as it is kept, if it is new and there is room.
pub(in crate::gateway) fn record(names: &mut Vec<String>, name: &str) -> Option<String> {
    let name: String = name
        .chars()
        .filter(|c| !c.is_control())
        .take(MAX_NAME_CHARS)
        .collect();
    let is_known = names.iter().any(|seen| seen.eq_ignore_ascii_case(&name));
    (!is_known && !name.is_empty() && names.len() < MAX_UNMAPPED)
        .then(|| names.push_mut(name).clone())
}
