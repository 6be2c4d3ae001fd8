//! The model that a name stands for, and `/v1/models`: one body with OpenAI's fields, Anthropic's, and the
//! catalog that Codex reads.

use serde_json::{Value, json};

use crate::agents::codex_catalog;
use crate::config::Level;
use crate::gateway::access::Caller;
use crate::gateway::models::mapping::record;
use crate::gateway::models::refresh::with_fresh_lists;
use crate::gateway::state::Shared;
use crate::gateway::task::job::{JobResult, TaskScope};
use crate::upstreams::Match;
use crate::upstreams::model_map::without_groups;
use crate::upstreams::{Model, Target, Targets, catalog};
use crate::{Error, ErrorKind};

pub(super) fn list(cx: &mut TaskScope) -> JobResult {
    with_fresh_lists(cx, |(), cx| {
        let models = offered(&cx.state);
        let body = json!({
            "object": "list",
            "data": models.iter().map(entry).collect::<Vec<_>>(),
            "has_more": false,
            "first_id": models.first().map(|model| &model.id),
            "last_id": models.last().map(|model| &model.id),
            "models": codex_catalog::entries(&models),
        });
        cx.respond_json(200, &body)
    })
}

pub(super) fn one(name: String, cx: &mut TaskScope) -> JobResult {
    with_fresh_lists(cx, move |(), cx| {
        known_target(&name, cx)?;
        cx.respond_json(200, &entry(&cx.state.offer(name)))
    })
}

/// The first target for `name`, unless its server is known to have no such model.
pub(super) fn known_target(name: &str, cx: &TaskScope) -> Result<Target, Error> {
    match cx.state.targets(name)?.first {
        Target {
            how: Match::Nothing,
            server,
            ..
        } if !server.catalog.is_empty() => Err(Error::new(
            ErrorKind::NotFound,
            format!("there is no model {name:?}; see GET /v1/models"),
        )),
        target => Ok(target),
    }
}

/// The targets for a turn. A name that fell through or a target that is not listed is warned of once.
pub(super) fn choose(
    requested: &str,
    caller: &Caller,
    cx: &mut TaskScope,
) -> Result<Targets, Error> {
    let mut targets = cx.state.targets(requested)?;
    targets.owner.clone_from(&caller.owner);
    let Target {
        model: id,
        how,
        server,
    } = &targets.first;
    let Shared {
        mapping, settings, ..
    } = &*cx.state;
    let consequence = match how {
        Match::Routed | Match::Alias | Match::Listed => None,
        Match::MapDefault => Some(format!("the fallback {id:?} is used")),
        Match::StandIn => Some(format!("the upstream's {id:?} is used")),
        Match::Nothing => Some("it is sent as it is".into()),
    };
    if let Some(consequence) = consequence
        && let Some(name) = record(
            &mut mapping.lock().unmapped,
            &settings.redact(without_groups(requested)),
        )
    {
        cx.out.log(
            Level::Warn,
            &format!(
                "model {name:?} is neither in MODEL_MAP nor listed upstream, so {consequence}"
            ),
        );
    }
    if matches!(how, Match::Alias | Match::MapDefault)
        && !server.catalog.is_empty()
        && catalog::find(&server.catalog, id).is_none()
        && let Some(name) = record(&mut mapping.lock().unlisted, &settings.redact(id))
    {
        cx.out.log(
            Level::Warn,
            &format!("the model map's target {name:?} is not listed upstream"),
        );
    }
    Ok(targets)
}

/// What a turn's timeline says if the map that the user gave would have chosen another model.
pub(super) fn override_note(requested: &str, chosen: &Target, state: &Shared) -> Option<String> {
    let given = state.mapping.lock().overridden()?;
    if state.is_spared_by_map(requested) {
        return None;
    }
    let wanted = state
        .settings
        .router
        .resolve(requested, &given)
        .ok()?
        .first
        .model;
    if wanted == chosen.model {
        return None;
    }
    Some(format!(
        "the saved model map overrides MODEL_MAP, which would choose {wanted}"
    ))
}

/// The routes' and the upstream's names, then the map's, each with the figures of the model that would answer.
pub(super) fn offered(state: &Shared) -> Vec<Model> {
    let mut names = state.settings.router.offered_names();
    let map = state.mapping.lock().active();
    let mut from_map = Vec::new();
    // With no list from the upstream, the map's targets are the only models that are known.
    if names.is_empty() {
        from_map.extend(map.targets());
    }
    from_map.extend(map.entries.iter().map(|row| row.alias.as_str()));
    for name in from_map {
        if !names.iter().any(|known| known.eq_ignore_ascii_case(name)) {
            names.push(name.into());
        }
    }
    names.into_iter().map(|name| state.offer(name)).collect()
}

fn entry(model: &Model) -> Value {
    json!({
        "id": model.id,
        "object": "model",
        "type": "model",
        "display_name": model.id,
        "lifecycle": "active",
        "owned_by": "toolgate",
        // Both vendors require a date, and Anthropic's docs give the epoch for an unknown one.
        "created": 0,
        "created_at": "1970-01-01T00:00:00Z",
        "context_window": model.context_window,
        "max_input_tokens": model.context_window,
        "max_tokens": model.max_output_tokens,
    })
}
