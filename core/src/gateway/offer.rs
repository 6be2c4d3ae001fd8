//! The names that clients can ask for, and the model behind each.

use super::state::Shared;
use crate::Error;
use crate::settings::catalog::THINKING_SUFFIX;
use crate::settings::{Model, Targets};

impl Shared {
    pub(super) fn targets(&self, name: &str) -> Result<Targets, Error> {
        let map = self.mapping.lock().active();
        self.settings.targets(name, &map, |at| self.models(at))
    }

    /// The first target's model. While its window is unknown, as when it is down, the next one's serves.
    pub(super) fn resolve(&self, name: &str) -> Model {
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

    /// Under the name to ask for.
    pub(super) fn offer(&self, name: String) -> Model {
        Model {
            id: name.clone(),
            ..self.resolve(&name)
        }
    }

    pub(super) fn default_model(&self) -> Option<Model> {
        let fallback =
            Some(self.mapping.lock().active().fallback.clone()).filter(|name| !name.is_empty());
        if self.settings.has_routes() {
            return fallback
                .or_else(|| self.names().into_iter().next())
                .map(|name| self.offer(name));
        }
        let upstream = self.upstream(0);
        let first = || {
            upstream
                .catalog
                .iter()
                .find(|model| model.chat)
                .map(|model| model.id.clone())
        };
        Some(upstream.model(&fallback.or_else(first)?))
    }

    /// Each route's names, and then those of the flags' upstream. A route for every name goes first, since
    /// clients take the first model for the main one.
    pub(super) fn names(&self) -> Vec<String> {
        let settings = &self.settings;
        let listed_by = |at| chat_names(&self.models(at));
        let mut routes = Vec::from_iter(&settings.config.routes);
        routes.sort_by_key(|route| route.pattern != "*");
        let mut names = Vec::new();
        for route in routes {
            let leads_here = |name: &String| {
                settings
                    .route(name)
                    .is_some_and(|it| std::ptr::eq(it, route))
            };
            let first = route.targets.first();
            let model = first.and_then(|target| target.model.clone());
            let is_exact = !route.pattern.contains('*');
            let stem = Some(route.pattern.replace('*', ""))
                .filter(|it| !it.is_empty() && (is_exact || model.is_some()));
            let listed = first
                .filter(|_| model.is_none() && !is_exact)
                .map(|target| listed_by(target.upstream));
            names.extend(model.into_iter().chain(stem).find(leads_here));
            names.extend(listed.into_iter().flatten().filter(leads_here));
        }
        let own = settings.flags_upstream().into_iter().flat_map(listed_by);
        names.extend(own.filter(|name| settings.route(name).is_none()));
        names
    }
}

/// Every name that a turn can ask an upstream for.
fn chat_names(listed: &[Model]) -> Vec<String> {
    let names = listed.iter().filter(|model| model.chat).flat_map(|model| {
        let variant = format!("{}{THINKING_SUFFIX}", model.id);
        let offered = model.thinking && listed.iter().all(|other| other.id != variant);
        [Some(model.id.clone()), offered.then_some(variant)]
            .into_iter()
            .flatten()
    });
    names.collect()
}
