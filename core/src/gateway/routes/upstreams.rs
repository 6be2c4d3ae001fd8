//! Each upstream's health, and what has been learnt of it.

use serde_json::{Value, json};

use crate::ErrorKind::{Authentication, Disconnected, Timeout};
use crate::gateway::task::job::TaskScope;
use crate::upstreams::ModelServer;

pub(super) fn describe(upstream: &ModelServer, cx: &TaskScope) -> Value {
    let (listed_at, list_failure) = {
        let cache = upstream.list_cache.lock();
        (cache.tried_at, cache.failure.clone())
    };
    // An answer of any kind since then shows that it can be reached.
    let outage = upstream
        .health
        .outage()
        .filter(|it| it.error.kind != Disconnected || listed_at <= Some(it.at));
    let list_failure =
        list_failure.filter(|error| matches!(error.kind, Disconnected | Timeout | Authentication));
    let error = list_failure.or(outage.map(|outage| outage.error));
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
        "resting": cx.state.settings.has_routes() && upstream.health.is_resting(cx.now),
        "models": models.len(),
        "quirks": (upstream.profile.quirks | (listed - upstream.pins.off)).to_string(),
        "learnt": learnt.collect::<Vec<_>>(),
    })
}
