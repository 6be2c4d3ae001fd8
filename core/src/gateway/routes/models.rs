//! `/v1/models`: one body with OpenAI's fields, Anthropic's, and the catalog that Codex reads.

use serde_json::{Value, json};

use super::settings::chat_names;
use crate::agents::codex_catalog;
use crate::error::{Error, ErrorKind};
use crate::gateway::Model;
use crate::gateway::catalog::with_fresh_models;
use crate::gateway::job::{Context, Outcome};
use crate::gateway::state::State;
use crate::settings::model_map::Match;

pub(super) fn list(cx: &mut Context) -> Outcome {
    with_fresh_models(cx, |cx| {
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

pub(super) fn one(name: String, cx: &mut Context) -> Outcome {
    with_fresh_models(cx, move |cx| match cx.state.resolve(&name) {
        (_, Match::Nothing) if !cx.state.models().is_empty() => {
            Err(Error::new(ErrorKind::NotFound, format!("there is no model {name:?}; see GET /v1/models")))
        }
        (model, _) => cx.respond_json(200, &entry(&Model { id: name, ..model })),
    })
}

/// The upstream's names, then the map's, each with the figures of the model that would answer.
fn offered(state: &State) -> Vec<Model> {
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
