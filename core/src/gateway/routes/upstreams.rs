//! Each upstream's health, and what has been learnt of it.

use serde_json::{Value, json};

use crate::ErrorKind::{Authentication, Disconnected, Timeout};
use crate::gateway::task::job::TaskScope;
use crate::upstreams::{ModelServer, is_upstream_failure};
use crate::{Error, Time};

/// The most models whose facts are shown.
const MAX_DESCRIBED: usize = 8;

/// Why an upstream is out of order.
struct Trouble {
    error: Error,
    at: Time,
    /// What failed: `list` for the model list, or `turn` for a client's request.
    source: &'static str,
}

/// The failure of the latest fetch of the model list, or else of the latest turn.
fn trouble(upstream: &ModelServer) -> Option<Trouble> {
    let has_answered_a_turn = !upstream.lessons.models(&upstream.url).is_empty();
    let turn_failure = upstream.health.last_failure();
    let cache = upstream.list_cache.lock();
    if let (Some(error), Some(at)) = (&cache.failure, cache.tried_at) {
        // Some servers answer turns and have no model list, and not all of them say so with a 404.
        let keeps_no_list = cache.models.is_empty() && has_answered_a_turn;
        if matches!(error.kind, Disconnected | Timeout | Authentication)
            || (is_upstream_failure(error) && !keeps_no_list)
        {
            return Some(Trouble {
                error: error.clone(),
                at,
                source: "list",
            });
        }
    }
    let (error, at) = turn_failure?;
    // A list alone proves little, since a proxy lists models whose server is down. But an outage
    // that took the list with it is over when the list is back.
    let is_over =
        cache.recovered_at >= Some(at) || (error.kind == Disconnected && cache.tried_at > Some(at));
    if is_over {
        return None;
    }
    Some(Trouble {
        error,
        at,
        source: "turn",
    })
}

pub(super) fn describe(upstream: &ModelServer, cx: &TaskScope) -> Value {
    let trouble = trouble(upstream);
    let status = match &trouble {
        Some(Trouble { error, .. }) if matches!(error.kind, Disconnected | Timeout) => {
            "unreachable"
        }
        Some(_) => "failing",
        None if upstream.list_cache.lock().tried_at.is_none() => "unknown",
        None => "ok",
    };
    let models = upstream.listed_models();
    let dialect = upstream.snapshot().dialect_in_use();
    let listed = match models.first() {
        // The list's quirks are those of Ollama's `/v1`.
        Some(model) if dialect != crate::Dialect::Ollama => model.quirks,
        _ => Default::default(),
    };
    let learnt = upstream.lessons.learnt(&upstream.url).into_iter();
    let learnt = learnt.map(
        |(model, quirks)| json!({ "model": cx.state.settings.redact(&model), "quirks": quirks.to_string() }),
    );
    json!({
        "name": &*upstream.name,
        "url": upstream.url,
        "dialect": dialect,
        "status": status,
        "error": trouble.as_ref().map(|it| cx.state.settings.redact(&it.error.message)),
        "errorAtMs": trouble.as_ref().map(|it| it.at.unix_millis()),
        "errorSource": trouble.as_ref().map(|it| it.source),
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
