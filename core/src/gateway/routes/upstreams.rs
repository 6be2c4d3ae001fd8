//! Each upstream's health, and what has been learnt of it.

use serde_json::{Value, json};

use crate::ErrorKind::{Authentication, Disconnected, Timeout};
use crate::gateway::task::job::TaskScope;
use crate::upstreams::ModelServer;

/// The most models whose facts are shown.
const MAX_DESCRIBED: usize = 8;

pub(super) fn describe(upstream: &ModelServer, cx: &TaskScope) -> Value {
    let (listed_at, list_failure) = {
        let cache = upstream.list_cache.lock();
        (cache.tried_at, cache.failure.clone())
    };
    let failure = match upstream.health.last_failure() {
        // A list that was fetched since then shows that the upstream can be reached again.
        Some((error, at)) if error.kind == Disconnected && listed_at > Some(at) => None,
        failure => failure.map(|(error, _)| error),
    };
    let list_failure =
        list_failure.filter(|error| matches!(error.kind, Disconnected | Timeout | Authentication));
    let error = list_failure.or(failure);
    let status = match &error {
        Some(error) if matches!(error.kind, Disconnected | Timeout) => "unreachable",
        Some(_) => "failing",
        None if listed_at.is_none() => "unknown",
        None => "ok",
    };
    let models = upstream.listed_models();
    let listed = models.first().map(|model| model.quirks).unwrap_or_default();
    let learnt = upstream.lessons.learnt(&upstream.url).into_iter();
    let learnt = learnt.map(
        |(model, quirks)| json!({ "model": cx.state.settings.redact(&model), "quirks": quirks.to_string() }),
    );
    json!({
        "name": &*upstream.name,
        "url": upstream.url,
        "dialect": upstream.dialect,
        "status": status,
        "error": error.map(|error| cx.state.settings.redact(&error.message)),
        "resting": cx.state.settings.has_routes() && upstream.health.has_resting_target(cx.now),
        "models": models.len(),
        "quirks": (upstream.profile.quirks | (listed - upstream.pins.off)).to_string(),
        "learnt": learnt.collect::<Vec<_>>(),
        "facts": facts(upstream, cx),
    })
}

/// What is known of each chat model. Of a long list, only the models that have answered a turn are described.
fn facts(upstream: &ModelServer, cx: &TaskScope) -> Vec<Value> {
    let upstream = upstream.snapshot();
    let mut models = Vec::from_iter(upstream.catalog.iter().filter(|model| model.chat));
    if models.len() > MAX_DESCRIBED {
        let used = upstream.lessons.models(&upstream.url);
        models.retain(|model| used.contains(&model.id));
    }
    let mut described = Vec::new();
    for model in models.into_iter().take(MAX_DESCRIBED) {
        let facts = upstream.facts_in_force(&model.id);
        if !facts.is_empty() {
            described.push(json!({ "model": cx.state.settings.redact(&model.id), "facts": facts }));
        }
    }
    described
}
