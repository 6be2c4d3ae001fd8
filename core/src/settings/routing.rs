//! From the model name that a client sends to the upstreams and models that may answer.

use std::fmt;
use std::sync::Arc;

use super::catalog::{self, Model};
use super::config::Config;
use super::model_map::{MAX_NAME_CHARS, Match, ModelMap, spelled_as_listed, without_groups};
use super::server::ModelServer;
use super::{SaveMode, Settings};
use crate::{Error, ErrorKind};

#[derive(Clone, Debug)]
pub(crate) struct Route {
    /// A name in which `*` stands for any text.
    pub(crate) pattern: String,
    /// Never empty.
    pub(crate) targets: Vec<TargetSpec>,
    pub(crate) escalate_to: Option<TargetSpec>,
    /// A JSON object.
    pub(crate) body: Option<Arc<str>>,
}

#[derive(Clone, Debug)]
pub(crate) struct TargetSpec {
    /// For [`Settings::upstream`].
    pub(crate) upstream: usize,
    /// `None` keeps the client's name.
    pub(crate) model: Option<String>,
}

/// One model at one upstream. It is shown as `upstream/model`.
#[derive(Clone, Debug)]
pub(crate) struct Target {
    pub(crate) server: ModelServer,
    pub(crate) model: String,
    /// How the name was chosen.
    pub(crate) how: Match,
}

/// Who may answer one request.
#[derive(Clone, Debug)]
pub(crate) struct Targets {
    pub(crate) first: Target,
    pub(crate) others: Vec<Target>,
    pub(crate) escalation: Option<Target>,
}

impl Route {
    pub(crate) fn matches(&self, name: &str) -> bool {
        let (pattern, name) = (self.pattern.to_lowercase(), name.to_lowercase());
        let Some((start, rest)) = pattern.split_once('*') else {
            return pattern == name;
        };
        let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
        let inside = name
            .strip_prefix(start)
            .and_then(|name| name.strip_suffix(end));
        inside.is_some_and(|inside| {
            middle
                .split('*')
                .try_fold(inside, |left, part| Some(left.split_once(part)?.1))
                .is_some()
        })
    }
}

impl Target {
    pub(crate) fn has_model_of(&self, other: &Self) -> bool {
        catalog::is_same_name(&self.model, &other.model)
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
        }
    }

    /// In the route's order, without the escalation.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &Target> {
        [&self.first].into_iter().chain(&self.others)
    }
}

impl Settings {
    pub(crate) fn has_routes(&self) -> bool {
        !self.config.routes.is_empty()
    }

    /// For each target of each route, its name and settings that send every request to it alone.
    /// With no routes, that is these settings.
    pub fn split_by_target(&self) -> Vec<(String, Self)> {
        let mut split: Vec<(String, Self)> = Vec::new();
        for route in &self.config.routes {
            for spec in route.targets.iter().chain(&route.escalate_to) {
                let server = self.upstream(spec.upstream, Arc::default());
                let model = spec
                    .model
                    .clone()
                    .or(Some(route.pattern.clone()).filter(|it| !it.contains('*')));
                let name = model
                    .as_ref()
                    .map_or_else(|| server.name.to_string(), |it| server.target(it));
                let targets = vec![TargetSpec { upstream: 0, model }];
                let only = Route {
                    pattern: "*".into(),
                    targets,
                    escalate_to: None,
                    body: route.body.clone(),
                };
                let config = Arc::new(Config::of(server, only));
                if split.iter().all(|(other, _)| *other != name) {
                    split.push((
                        name,
                        Self {
                            config,
                            has_flags_upstream: false,
                            ..self.without_map()
                        },
                    ));
                }
            }
        }
        if self.has_flags_upstream {
            split.push((
                self.flags.name.to_string(),
                Self {
                    config: Arc::default(),
                    ..self.clone()
                },
            ));
        }
        split
    }

    fn without_map(&self) -> Self {
        Self {
            model_map: ModelMap::default(),
            save_mode: SaveMode::None,
            warnings: Vec::new(),
            ..self.clone()
        }
    }

    /// The file's first route for `name`.
    pub(crate) fn route(&self, name: &str) -> Option<&Route> {
        self.config
            .routes
            .iter()
            .find(|route| route.matches(without_groups(name)))
    }

    /// The map's rows come first, then the file's routes, then the flags' route, which takes every name.
    /// Where there is none, the map's fallback stands in for a name that no route takes.
    pub(crate) fn targets(
        &self,
        requested: &str,
        map: &ModelMap,
        catalog: impl Fn(usize) -> Arc<[Model]>,
    ) -> Result<Targets, Error> {
        let server = |at| self.upstream(at, catalog(at));
        let name = map
            .row(requested)
            .map_or(without_groups(requested), |row| &row.target);
        let routed = |name| self.route(name).map(|route| (route, name));
        let (route, name) = match (routed(name), self.flags_upstream()) {
            (Some(routed), _) => routed,
            (None, Some(at)) => {
                let server = server(at);
                let (model, how) = map.resolve(requested, &server);
                return Ok(Targets::only(Target { server, model, how }));
            }
            (None, None) => Some(map.fallback.as_str())
                .filter(|fallback| !fallback.is_empty())
                .and_then(routed)
                .ok_or_else(|| no_route(requested))?,
        };
        let target = |spec: &TargetSpec| {
            let server = ModelServer {
                body: route.body.clone(),
                ..server(spec.upstream)
            };
            let model = spelled_as_listed(spec.model.as_deref().unwrap_or(name), &server.catalog);
            Target {
                server,
                model,
                how: Match::Routed,
            }
        };
        let mut targets = route.targets.iter().map(target);
        let first = targets.next().ok_or_else(|| no_route(requested))?;
        Ok(Targets {
            first,
            others: targets.collect(),
            escalation: route.escalate_to.as_ref().map(target),
        })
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
