//! Shows and changes the model map.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::gateway::job::{JobResult, TaskScope, read_body};
use crate::gateway::refresh::{stale, with_fresh_models, with_models};
use crate::gateway::{Model, saving};
use crate::http::Headers;
use crate::settings::catalog;
use crate::settings::model_map::{ModelMap, Row, RowError};

const SHAPE: &str =
    r#"send {"entries": [{"alias": "...", "target": "..."}], "fallback": ""} or {"reset": true}"#;

pub(super) fn show(cx: &mut TaskScope) -> JobResult {
    with_fresh_models(cx, |(), cx| {
        let names = cx.state.names();
        let mapping = cx.state.mapping.lock();
        let body = json!({
            "modelMap": mapping.active().to_string(),
            "modelMapEnv": cx.state.settings.model_map.to_string(),
            "modelMapSaved": mapping.is_saved(),
            "unmappedModels": mapping.unmapped,
            "modelMapTargets": names,
            "dataSaveMode": cx.state.settings.save_mode,
        });
        drop(mapping);
        cx.respond_json(200, &body)
    })
}

pub(super) fn set_model_map(headers: &Headers, cx: &mut TaskScope) -> JobResult {
    read_body(headers, cx, |body, cx| {
        let map = match read_change(&body) {
            Ok(Some(map)) => map,
            Ok(None) => return save(None),
            Err(fault) => return refuse(&format!("{fault}; {SHAPE}"), &[], cx),
        };
        // A model that was added a moment ago makes even a young list stale.
        let listed = valid_targets(cx);
        let unlisted = map.targets().any(|target| catalog::find(&listed, target).is_none());
        let places = if unlisted && !cx.state.settings.has_routes() { vec![0] } else { stale(cx) };
        with_models(places, cx, |(), cx| match map.errors(&valid_targets(cx)).as_slice() {
            [] => save(Some(map)),
            errors => refuse("the model map has errors, so nothing was changed", errors, cx),
        })
    })
}

/// Empty where any name may be one: a route's pattern takes names that no list has.
fn valid_targets(cx: &TaskScope) -> Arc<[Model]> {
    if cx.state.settings.has_routes() { Arc::default() } else { cx.state.models(0) }
}

fn save(map: Option<ModelMap>) -> JobResult {
    saving::save(map, |stored, cx| {
        let map = cx.state.mapping.lock().active().to_string();
        let mut body = json!({ "status": true, "persisted": stored.is_ok(), "modelMap": map });
        if let Err(cause) = stored {
            body["warning"] =
                format!("the map applies here until a restart, but was not stored: {cause}").into();
        }
        cx.respond_json(200, &body)
    })
}

fn refuse(message: &str, errors: &[RowError], cx: &mut TaskScope) -> JobResult {
    cx.respond_json(400, &json!({ "error": message, "errors": errors }))
}

/// The new map, or `None` for a reset. A row's bad field is left blank, to be reported on its row.
fn read_change(body: &[u8]) -> Result<Option<ModelMap>, String> {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    let change: Value =
        serde_json::from_slice(body).map_err(|error| format!("the body is not JSON ({error})"))?;
    if change["reset"] == true {
        return Ok(None);
    }
    let rows = change["entries"].as_array().ok_or("`entries` is not a list")?;
    if !matches!(change["fallback"], Value::String(_) | Value::Null) {
        return Err("`fallback` is not a string".into());
    }
    let text = |value: &Value| value.as_str().unwrap_or_default().trim().to_owned();
    let entries = rows.iter().map(|row| Row { alias: text(&row["alias"]), target: text(&row["target"]) });
    Ok(Some(ModelMap { entries: entries.collect(), fallback: text(&change["fallback"]) }))
}
