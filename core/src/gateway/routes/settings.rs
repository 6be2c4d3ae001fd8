//! Shows and changes the model map.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::gateway::Model;
use crate::gateway::models::refresh::{stale_upstreams, with_fresh_lists, with_lists};
use crate::gateway::models::saving::{self, SaveOutcome};
use crate::gateway::task::job::{JobResult, TaskScope, read_body};
use crate::http::Headers;
use crate::io::limits;
use crate::upstreams::catalog;
use crate::upstreams::model_map::{ModelMap, Row, RowError};

const SHAPE: &str =
    r#"send {"entries": [{"alias": "...", "target": "..."}], "fallback": ""} or {"reset": true}"#;

pub(super) fn show(cx: &mut TaskScope) -> JobResult {
    with_fresh_lists(cx, |(), cx| cx.respond_json(200, &described(cx)))
}

fn described(cx: &TaskScope) -> Value {
    let names = cx.state.settings.router.offered_names();
    let listed = valid_targets(cx);
    let mapping = cx.state.mapping.lock();
    let map = mapping.active();
    let unlisted = map
        .targets()
        .filter(|target| !listed.is_empty() && catalog::find(&listed, target).is_none());
    json!({
        "modelMap": map.to_string(),
        "modelMapEnv": cx.state.settings.model_map.to_string(),
        "modelMapSaved": mapping.is_saved(),
        "revision": mapping.revision(),
        "notStored": mapping.unstored,
        "unmappedModels": mapping.unmapped,
        "unlistedTargets": unlisted.collect::<Vec<_>>(),
        "modelMapTargets": names,
        "dataSaveMode": cx.state.settings.save_mode,
    })
}

pub(super) fn set_model_map(headers: &Headers, cx: &mut TaskScope) -> JobResult {
    read_body(headers, cx, |body, cx| {
        limits::decoding_bytes(&body, &cx.state.settings)?;
        let (map, revision) = match read_change(&body) {
            Ok((Some(map), revision)) => (map, revision),
            Ok((None, revision)) => return save(None, revision),
            Err(fault) => return refuse(&format!("{fault}; {SHAPE}"), &[], cx),
        };
        // A model that was added a moment ago makes even a young list stale.
        let listed = valid_targets(cx);
        let unlisted = map
            .targets()
            .any(|target| catalog::find(&listed, target).is_none());
        let upstreams = match cx.state.settings.router.sole_upstream() {
            Some(upstream) if unlisted => vec![upstream.clone()],
            _ => stale_upstreams(cx),
        };
        with_lists(upstreams, cx, |(), cx| {
            match map.errors(&valid_targets(cx)).as_slice() {
                [] => save(Some(map), revision),
                errors => refuse(
                    "the model map has errors, so nothing was changed",
                    errors,
                    cx,
                ),
            }
        })
    })
}

/// The models that a map may lead to. Empty means any name, since a route's pattern can take names
/// that no upstream lists.
fn valid_targets(cx: &TaskScope) -> Arc<[Model]> {
    match cx.state.settings.router.sole_upstream() {
        Some(upstream) => upstream.listed_models(),
        None => Arc::default(),
    }
}

fn save(map: Option<ModelMap>, revision: Option<String>) -> JobResult {
    saving::save(map, revision, |outcome, cx| {
        let mut body = described(cx);
        let is_conflict = matches!(outcome, SaveOutcome::Conflict);
        body["status"] = (!is_conflict).into();
        body["persisted"] = matches!(outcome, SaveOutcome::Stored).into();
        match outcome {
            SaveOutcome::Stored => {}
            SaveOutcome::NotStored(cause) => {
                body["warning"] =
                    format!("the map applies here until a restart, but was not stored: {cause}")
                        .into()
            }
            SaveOutcome::Conflict => {
                body["error"] =
                    "another save has come since this revision, so nothing was changed".into()
            }
        }
        cx.respond_json(if is_conflict { 409 } else { 200 }, &body)
    })
}

fn refuse(message: &str, errors: &[RowError], cx: &mut TaskScope) -> JobResult {
    cx.respond_json(400, &json!({ "error": message, "errors": errors }))
}

/// The new map, or `None` for a reset, and the revision that it is based on.
/// A row's bad field is left blank, to be reported on its row.
fn read_change(body: &[u8]) -> Result<(Option<ModelMap>, Option<String>), String> {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    let change: Value =
        serde_json::from_slice(body).map_err(|error| format!("the body is not JSON ({error})"))?;
    let revision = match &change["revision"] {
        Value::Null => None,
        given => Some(
            given
                .as_str()
                .ok_or("`revision` is not a string")?
                .to_owned(),
        ),
    };
    if change["reset"] == true {
        return Ok((None, revision));
    }
    let rows = change["entries"]
        .as_array()
        .ok_or("`entries` is not a list")?;
    if !matches!(change["fallback"], Value::String(_) | Value::Null) {
        return Err("`fallback` is not a string".into());
    }
    let text = |value: &Value| value.as_str().unwrap_or_default().trim().to_owned();
    let entries = rows.iter().map(|row| Row {
        alias: text(&row["alias"]),
        target: text(&row["target"]),
    });
    Ok((
        Some(ModelMap {
            entries: entries.collect(),
            default_target: text(&change["fallback"]),
        }),
        revision,
    ))
}
