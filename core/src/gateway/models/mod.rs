//! The gateway's view of its models: the model map in force, the model lists, and the names that
//! clients can ask for. The rules for resolving a name are in `upstreams::routing`.
//!
//! It may use `upstreams`, `agents`, `store` and the gateway's tasks.

pub(super) mod mapping;
pub(super) mod refresh;
pub(super) mod saving;

use super::state::Shared;
use crate::Error;
use crate::agents::choice::{self, Candidate};
use crate::upstreams::model_map::{ModelMap, without_groups};
use crate::upstreams::{Match, Model, Targets};

/// Claude Code's names for its background model contain this word.
const SMALL_TIER: &str = "haiku";

impl Shared {
    /// Who may answer a request for the model `name`, under the map that is in force now.
    pub(crate) fn targets(&self, name: &str) -> Result<Targets, Error> {
        let map = self.mapping.lock().active();
        let router = &self.settings.router;
        if self.is_spared_by_map(name)
            && let Ok(direct) = router.resolve(name, &ModelMap::default())
        {
            // If the upstream has no model of that name and the map has such an alias, the user
            // meant the alias.
            let is_unknown = matches!(direct.first.how, Match::StandIn | Match::Nothing)
                && !direct.first.server.catalog.is_empty();
            if !is_unknown || map.row(name).is_none() {
                return Ok(direct);
            }
        }
        router.resolve(name, &map)
    }

    /// Whether the user named this model on the command line, and did not type the map there too.
    pub(super) fn is_spared_by_map(&self, name: &str) -> bool {
        let is_named = |typed: &String| without_groups(typed) == without_groups(name);
        self.settings.typed_models.iter().any(is_named)
            && (!self.settings.is_map_typed || self.mapping.lock().is_saved())
    }

    /// The first target's model. While its window is unknown, as when it is down, the next target's is given.
    pub(crate) fn resolve(&self, name: &str) -> Model {
        let Ok(targets) = self.targets(name) else {
            return Model::named(name);
        };
        let context_window = targets
            .iter()
            .find_map(|target| target.facts().context_window);
        Model {
            context_window,
            ..targets.first.facts()
        }
    }

    /// The same figures under `name` itself, which is what a client must ask for.
    pub(crate) fn offer(&self, name: String) -> Model {
        let resolved = self.resolve(&name);
        Model {
            id: name,
            ..resolved
        }
    }

    /// The models that the user may choose among, best first. The map's `*` row leaves no choice.
    pub(crate) fn candidates(&self, min_window: u64) -> Vec<Candidate> {
        if self.mapping.lock().active().default_target().is_some() {
            return Vec::new();
        }
        choice::ranked(&self.settings.router, min_window)
    }

    /// The target of the map's `*` row, else the best candidate, else the first name on offer.
    pub(crate) fn default_model(&self) -> Option<Model> {
        let map = self.mapping.lock().active();
        let name = match (map.default_target(), self.candidates(0).first()) {
            (Some(target), _) => target.to_owned(),
            (None, Some(best)) => best.model.id.clone(),
            (None, None) => self.settings.router.offered_names().into_iter().next()?,
        };
        Some(self.offer(name))
    }

    /// The model for an agent's background work: the first on offer whose name or route is of the small tier.
    pub(crate) fn background_model(&self) -> Option<Model> {
        let router = &self.settings.router;
        let is_small = |name: &String| {
            let label = match router.route(name) {
                Some(route) if route.stand_in_upstream().is_none() => &route.pattern,
                _ => name,
            };
            label.to_lowercase().contains(SMALL_TIER)
        };
        let name = router.offered_names().into_iter().find(is_small)?;
        Some(self.offer(name))
    }
}
