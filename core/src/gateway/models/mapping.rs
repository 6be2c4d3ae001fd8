//! The model map in force, where it came from, and the names that fell through it.
//!
//! A saved map beats the variable `MODEL_MAP`. The flag `--model-map` beats a map that was saved
//! before the start, and gives way only to a save that is made while the gateway runs.

use std::sync::Arc;

use crate::Time;
use crate::base::ids::fingerprint;
use crate::config::Settings;
use crate::store::{self, Saved};
use crate::upstreams::model_map::{MAX_NAME_CHARS, ModelMap};

const MAX_UNMAPPED: usize = 100;

#[derive(Debug, Default)]
pub(in crate::gateway) struct Mapping {
    /// From the flag or the variable.
    given: Arc<ModelMap>,
    /// The saved map, while it is in force.
    saved: Option<Arc<ModelMap>>,
    /// `given` came as a flag, and the store has not been read yet.
    skips_first_read: bool,
    /// What the store held when last seen. Only a change in it is applied, so a map that could not
    /// be saved stays in force when the store comes back.
    pub(in crate::gateway) stored: Saved,
    /// The number of saves so far. A read of the store that began before the latest is outdated.
    pub(in crate::gateway) saves: u64,
    /// Saves take turns, so that the last to be applied is the last that was stored.
    pub(in crate::gateway) saving_until: Time,
    /// Why the map in force is not the one in the store.
    pub(in crate::gateway) unstored: Option<String>,
    /// Names that clients asked for, and that neither the map nor the upstream has.
    pub(in crate::gateway) unmapped: Vec<String>,
    /// Targets that have been warned of, since the upstream does not list them.
    pub(in crate::gateway) unlisted: Vec<String>,
}

impl Mapping {
    pub(in crate::gateway) fn new(settings: &Settings) -> Self {
        Self {
            given: Arc::new(settings.model_map.clone()),
            skips_first_read: settings.is_map_typed,
            ..Self::default()
        }
    }

    pub(in crate::gateway) fn active(&self) -> Arc<ModelMap> {
        self.saved.as_ref().unwrap_or(&self.given).clone()
    }

    pub(in crate::gateway) fn is_saved(&self) -> bool {
        self.saved.is_some()
    }

    /// A digest of the map in force, which is the same on every replica and after a restart.
    pub(in crate::gateway) fn revision(&self) -> String {
        fingerprint(&format!("{} {}", self.is_saved(), self.active()))
    }

    /// The map that the user gave, while a saved one that differs is in force.
    pub(in crate::gateway) fn overridden(&self) -> Option<Arc<ModelMap>> {
        let saved = self.saved.as_ref()?;
        if *saved == self.given || *self.given == ModelMap::default() {
            return None;
        }
        Some(self.given.clone())
    }

    /// Says which of two differing maps is not in force.
    pub(in crate::gateway) fn override_warning(&self, settings: &Settings) -> Option<String> {
        let place = store::place(settings);
        if let Some(given) = self.overridden() {
            return Some(format!(
                "MODEL_MAP {given} is NOT in force: the map saved in {place} overrides it with {:?}. \
                 To use yours, press Restore in the dashboard, or pass it as --model-map",
                self.active().to_string()
            ));
        }
        let stored = self.stored.model_map.as_ref()?;
        if !settings.is_map_typed || self.is_saved() || *stored == self.given.to_string() {
            return None;
        }
        Some(format!(
            "the map saved in {place} is NOT in force, since --model-map overrides it: {stored:?}"
        ))
    }

    /// Whether Redis, which now `holds` this, has lost its data. If the user had reset the map, it
    /// would still hold a revision.
    pub(in crate::gateway) fn is_lost(&self, holds: &Saved) -> bool {
        *holds == Saved::default() && *holds != self.stored
    }

    /// Takes over what the store holds, and says whether that has changed the map in force.
    pub(in crate::gateway) fn adopt(&mut self, stored: Saved) -> Result<bool, String> {
        if std::mem::take(&mut self.skips_first_read) {
            self.stored = stored;
            return Ok(false);
        }
        if stored == self.stored {
            return Ok(false);
        }
        self.stored = stored;
        self.unstored = None;
        let map = self.stored.model_map.as_deref().map(str::parse).transpose();
        self.apply(map.map_err(|fault| format!("its model map is not valid: {fault}"))?);
        Ok(true)
    }

    pub(in crate::gateway) fn apply(&mut self, map: Option<ModelMap>) {
        self.saved = map.map(Arc::new);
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
    if is_known || name.is_empty() || names.len() >= MAX_UNMAPPED {
        return None;
    }
    names.push(name.clone());
    Some(name)
}
