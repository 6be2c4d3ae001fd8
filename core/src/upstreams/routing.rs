//! Resolves the model name that a client sends to the upstreams and models that may answer.
//!
//! [`Router::resolve`] is the only place that does so. The flags are not a special case: they add
//! one upstream and a last route, which takes every name.

use std::fmt;
use std::sync::Arc;

use super::catalog::{self, Model, spelled_as_listed};
use super::health::TargetHealth;
use super::model_map::{MAX_NAME_CHARS, ModelMap, without_groups};
use super::server::ModelServer;
use super::sessions::Sessions;
use crate::{Error, ErrorKind};

/// The upstreams and the routes to them. Clones are cheap, and share what is known of each upstream.
#[derive(Clone, Debug, Default)]
pub(crate) struct Router {
    pub(crate) upstreams: Arc<[Arc<ModelServer>]>,
    /// The first that matches a name takes it.
    pub(crate) routes: Arc<[Route]>,
    pub(crate) sessions: Sessions,
}

#[derive(Clone, Debug)]
pub(crate) struct Route {
    /// A name in which `*` stands for any text.
    pub(crate) pattern: String,
    /// Never empty.
    pub(crate) targets: Vec<TargetSpec>,
    pub(crate) escalate_to: Option<TargetSpec>,
    /// A JSON object whose members are set in every request.
    pub(crate) body: Option<Arc<str>>,
}

/// A target as a route names it, before a request has supplied a model name.
#[derive(Clone, Debug)]
pub(crate) struct TargetSpec {
    pub(crate) upstream: Arc<ModelServer>,
    pub(crate) model: ModelChoice,
}

/// Which model a route asks an upstream for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum ModelChoice {
    /// This one, as in `use = "box/qwen3-coder"`.
    Named(String),
    /// The client's name, as in `use = "box"`.
    AsRequested,
    /// The client's name if the upstream lists it, else a stand-in. The flags' route does this.
    ListedOrStandIn,
}

/// One model at one upstream. It is shown as `upstream/model`.
#[derive(Clone, Debug)]
pub(crate) struct Target {
    pub(crate) server: ModelServer,
    pub(crate) model: String,
    pub(crate) how: Match,
}

/// How a target's model was chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Match {
    /// By a route of the config file.
    Routed,
    /// By a row of the model map.
    Alias,
    /// The upstream lists the client's name.
    Listed,
    /// By the model map's `*` row.
    MapDefault,
    /// toolgate picked the upstream's only chat model as a stand-in.
    StandIn,
    /// Nothing matched, so the client's name goes up as it is.
    Nothing,
}

/// Who may answer one request.
#[derive(Clone, Debug)]
pub(crate) struct Targets {
    pub(crate) first: Target,
    pub(crate) others: Vec<Target>,
    pub(crate) escalation: Option<Target>,
    /// Stands for the client's key, so that each key has its own sessions. Empty outside a gateway.
    pub(crate) owner: String,
}

impl Router {
    /// The targets for a request that names the model `requested`.
    ///
    /// An alias in `map` replaces the name, and then the first matching route takes it. If no
    /// route does, the target of the map's `*` row is routed in its place.
    pub(crate) fn resolve(&self, requested: &str, map: &ModelMap) -> Result<Targets, Error> {
        let name = match map.row(requested) {
            Some(row) => &row.target,
            None => without_groups(requested),
        };
        let (route, name) = [name]
            .into_iter()
            .chain(map.default_target())
            .find_map(|name| Some((self.route(name)?, name)))
            .ok_or_else(|| no_route(requested))?;
        let target = |spec: &TargetSpec| {
            let mut server = spec.upstream.snapshot();
            server.body = route.body.clone();
            let routed = |name| (spelled_as_listed(name, &server.catalog), Match::Routed);
            let (model, how) = match &spec.model {
                ModelChoice::Named(model) => routed(model),
                ModelChoice::AsRequested => routed(name),
                ModelChoice::ListedOrStandIn => listed_or_stand_in(requested, map, &server),
            };
            Target { server, model, how }
        };
        let mut targets = route.targets.iter().map(target);
        Ok(Targets {
            first: targets.next().ok_or_else(|| no_route(requested))?,
            others: targets.collect(),
            escalation: route.escalate_to.as_ref().map(target),
            owner: String::new(),
        })
    }

    /// The route that takes `name`.
    pub(crate) fn route(&self, name: &str) -> Option<&Route> {
        let name = without_groups(name);
        self.routes.iter().find(|route| route.matches(name))
    }

    /// The flags' upstream, if every request goes there because a config file adds no route.
    pub(crate) fn sole_upstream(&self) -> Option<&ModelServer> {
        match &*self.routes {
            [route] => route.stand_in_upstream(),
            _ => None,
        }
    }

    /// The upstream to name where there is room for only one: the flags', else the file's first.
    pub(crate) fn main_upstream(&self) -> Option<&ModelServer> {
        let of_flags = self.routes.last().and_then(Route::stand_in_upstream);
        of_flags.or(self.upstreams.first().map(Arc::as_ref))
    }

    /// The model names to offer clients, such that each route can be reached by one of them.
    pub(crate) fn offered_names(&self) -> Vec<String> {
        // Clients take the first name for the main model, so the file's `*` route goes first.
        let mut routes = Vec::from_iter(&*self.routes);
        routes.sort_by_key(|route| route.pattern != "*" || route.stand_in_upstream().is_some());
        let mut names = Vec::new();
        for route in routes {
            let Some(first) = route.targets.first() else {
                continue;
            };
            let leads_here =
                |name: &String| self.route(name).is_some_and(|it| std::ptr::eq(it, route));
            let stem = route.pattern.replace('*', "");
            match &first.model {
                ModelChoice::Named(model) => {
                    let candidates = [model.clone(), stem].into_iter();
                    names.extend(candidates.filter(|it| !it.is_empty()).find(leads_here));
                }
                _ if route.pattern.contains('*') => {
                    let listed = catalog::chat_names(&first.upstream.listed_models());
                    names.extend(listed.into_iter().filter(leads_here));
                }
                _ if leads_here(&stem) => names.push(stem),
                _ => {}
            }
        }
        names
    }
}

/// Chooses among the models of `server` for [`ModelChoice::ListedOrStandIn`].
fn listed_or_stand_in(requested: &str, map: &ModelMap, server: &ModelServer) -> (String, Match) {
    let listed = &*server.catalog;
    let takes_any_model = server.profile.takes_any_model;
    let name = without_groups(requested);
    if let Some(row) = map.row(name) {
        return (spelled_as_listed(&row.target, listed), Match::Alias);
    }
    // A listed name may itself end in a bracketed group.
    for name in [requested, name] {
        if let Some(spelling) = catalog::spelling(listed, name) {
            return (spelling, Match::Listed);
        }
    }
    if takes_any_model && listed.is_empty() {
        return (name.to_owned(), Match::Listed);
    }
    if let Some(target) = map.default_target() {
        return (spelled_as_listed(target, listed), Match::MapDefault);
    }
    let mut chat_models = listed.iter().filter(|model| model.chat);
    match chat_models.next() {
        Some(first) if takes_any_model || chat_models.next().is_none() => {
            (first.id.clone(), Match::StandIn)
        }
        _ => (name.to_owned(), Match::Nothing),
    }
}

fn no_route(name: &str) -> Error {
    let name: String = name.chars().take(MAX_NAME_CHARS).collect();
    let advice = r#"see GET /v1/models, or add a route with match = "*" to the config file"#;
    Error::new(
        ErrorKind::NotFound,
        format!("no route takes the model {name:?}; {advice}"),
    )
}

impl Route {
    /// A route that sends every name to one target.
    pub(crate) fn for_every_name(upstream: Arc<ModelServer>, model: ModelChoice) -> Self {
        Self {
            pattern: "*".into(),
            targets: vec![TargetSpec { upstream, model }],
            escalate_to: None,
            body: None,
        }
    }

    pub(crate) fn matches(&self, name: &str) -> bool {
        glob_matches(&self.pattern.to_lowercase(), &name.to_lowercase())
    }

    /// The upstream, if this is the flags' route.
    pub(crate) fn stand_in_upstream(&self) -> Option<&ModelServer> {
        match self.targets.first() {
            Some(first) if first.model == ModelChoice::ListedOrStandIn => Some(&first.upstream),
            _ => None,
        }
    }
}

/// Whether `name` fits `pattern`, in which `*` stands for any text.
fn glob_matches(pattern: &str, name: &str) -> bool {
    let Some((prefix, after_star)) = pattern.split_once('*') else {
        return pattern == name;
    };
    let (middle, suffix) = after_star.rsplit_once('*').unwrap_or(("", after_star));
    let between = name
        .strip_prefix(prefix)
        .and_then(|name| name.strip_suffix(suffix));
    let Some(mut rest) = between else {
        return false;
    };
    for part in middle.split('*') {
        match rest.split_once(part) {
            Some((_, after)) => rest = after,
            None => return false,
        }
    }
    true
}

impl Target {
    pub(crate) fn speaks_ollama(&self) -> bool {
        self.server.speaks_ollama(&self.model)
    }

    /// Whether both name the same model, perhaps at different upstreams.
    pub(crate) fn has_model_of(&self, other: &Self) -> bool {
        catalog::is_same_name(&self.model, &other.model)
    }

    pub(crate) fn health(&self, endpoint: &'static str) -> TargetHealth {
        TargetHealth::of(&self.server, &self.model, endpoint)
    }

    /// What is known of the model.
    pub(crate) fn facts(&self) -> Model {
        self.server.model(&self.model)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.server.target(&self.model))
    }
}

impl Targets {
    pub(crate) fn only(first: Target) -> Self {
        Self {
            first,
            others: Vec::new(),
            escalation: None,
            owner: String::new(),
        }
    }

    /// In the route's order, without the escalation.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &Target> {
        [&self.first].into_iter().chain(&self.others)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_stands_for_any_text_and_case_does_not_count() {
        let table = [
            ("*", "", true),
            ("claude-haiku*", "Claude-Haiku-4-5", true),
            ("claude-haiku*", "my-claude-haiku", false),
            ("*haiku*", "claude-3-5-haiku-latest", true),
            ("gpt-*-mini", "gpt-5-mini", true),
            ("gpt-*-mini", "gpt-mini", false),
            ("a*b*c*d", "a-c-b-d", false),
            ("qwen/*", "qwen/a/b", true),
            ("coder", "coder2", false),
        ];
        for (pattern, name, expected) in table {
            let route = Route {
                pattern: pattern.into(),
                targets: Vec::new(),
                escalate_to: None,
                body: None,
            };
            assert_eq!(route.matches(name), expected, "{pattern} {name}");
        }
    }
}
