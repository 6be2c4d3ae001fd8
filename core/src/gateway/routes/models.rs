//! The model that a name stands for, and `/v1/models`: one body with OpenAI's fields, Anthropic's, and the
//! catalog that Codex reads.

use serde_json::{Value, json};

use super::settings::chat_names;
use crate::agents::codex_catalog;
use crate::gateway::job::{JobResult, TaskScope};
use crate::gateway::refresh::with_fresh_models;
use crate::gateway::state::Shared;
use crate::settings::model_map::{Match, without_groups};
use crate::settings::{Level, Model, catalog};
use crate::{Error, ErrorKind};

pub(super) fn list(cx: &mut TaskScope) -> JobResult {
    with_fresh_models(cx, |(), cx| {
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
    with_fresh_models(cx, move |(), cx| match cx.state.resolve(&name) {
        (_, Match::Nothing) if !cx.state.models().is_empty() => {
            Err(Error::new(ErrorKind::NotFound, format!("there is no model {name:?}; see GET /v1/models")))
        }
        (model, _) => cx.respond_json(200, &entry(&Model { id: name, ..model })),
    })
}

/// The model for a turn. A name that fell through or a target that is not listed is warned of once.
pub(super) fn choose(requested: &str, cx: &mut TaskScope) -> Model {
    let (model, how) = cx.state.resolve(requested);
    let record = |name: &str| cx.state.mapping.lock().record(&cx.state.settings.redact(name));
    let id = &model.id;
    let fate = match how {
        Match::Alias | Match::Listed => None,
        Match::Fallback => Some(format!("the fallback {id:?} is used")),
        Match::FirstModel => Some(format!("the upstream's {id:?} is used")),
        Match::Nothing => Some("it is sent as it is".into()),
    };
    if let Some(fate) = fate
        && let Some(name) = record(without_groups(requested))
    {
        cx.out.log(
            Level::Warn,
            &format!("model {name:?} is neither in MODEL_MAP nor listed upstream, so {fate}"),
        );
    }
    let listed = cx.state.models();
    if matches!(how, Match::Alias | Match::Fallback)
        && !listed.is_empty()
        && catalog::find(&listed, id).is_none()
        && let Some(name) = record(id)
    {
        cx.out.log(Level::Warn, &format!("the model map's target {name:?} is not listed upstream"));
    }
    model
}

/// The upstream's names, then the map's, each with the figures of the model that would answer.
fn offered(state: &Shared) -> Vec<Model> {
    let (listed, map) = (state.models(), state.mapping.lock().active());
    let mut names: Vec<String> = chat_names(&listed).collect();
    let unlisted_targets = map.targets().filter(|_| listed.is_empty());
    for name in unlisted_targets.chain(map.entries.iter().map(|row| row.alias.as_str())) {
        if !names.iter().any(|known| known.eq_ignore_ascii_case(name)) {
            names.push(name.into());
        }
    }
    names.into_iter().map(|id| Model { id: id.clone(), ..state.resolve(&id).0 }).collect()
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
