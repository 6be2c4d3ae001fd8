//! Each upstream's health, and what has been learnt of it.

use serde_json::{Value, json};

use crate::ErrorKind::{Authentication, Disconnected, Timeout};
use crate::gateway::job::TaskScope;
use crate::settings::ModelServer;

pub(super) fn describe(upstream: &ModelServer, cx: &TaskScope) -> Value {
    let (listed_at, list_failure) = {
        let catalog = cx.state.catalog(upstream.place);
        let catalog = catalog.lock();
        (catalog.tried_at, catalog.failure.clone())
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
    let listed = upstream
        .catalog
        .first()
        .map(|model| model.quirks)
        .unwrap_or_default();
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
        "models": upstream.catalog.len(),
        "quirks": (upstream.profile.quirks | (listed - upstream.pins.off)).to_string(),
        "learnt": learnt.collect::<Vec<_>>(),
    })
}
