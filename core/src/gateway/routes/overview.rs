//! What the gateway has done, for the dashboard and for Prometheus.

use serde_json::json;

use crate::gateway::job::{JobResult, TaskScope};
use crate::gateway::refresh::with_fresh_models;
use crate::gateway::{Agent, Recipe, Settings};
use crate::http::Headers;

pub(super) fn metrics(cx: &mut TaskScope) -> JobResult {
    let page = cx.state.metrics.lock().prometheus(&cx.state.capacity);
    cx.respond(200, "text/plain; version=0.0.4; charset=utf-8", page.into_bytes())
}

pub(super) fn show(headers: Headers, cx: &mut TaskScope) -> JobResult {
    with_fresh_models(cx, move |(), cx| {
        let (totals, series) = cx.state.metrics.lock().chart(cx.now);
        let model = cx.state.default_model();
        let example = model.clone().unwrap_or_else(|| cx.state.resolve("your-model").0);
        let root = root_url(&headers, &cx.state.settings);
        let agents = Agent::ALL.iter().map(|&agent| {
            let snippet = Recipe::new(agent, &root, &example).snippet(cx.state.keys.required());
            json!({ "name": agent.facts().title, "snippet": snippet })
        });
        let body = json!({
            "version": env!("CARGO_PKG_VERSION"),
            "dialect": cx.state.settings.dialect,
            "toolMode": cx.state.settings.tool_mode,
            "keyRequired": cx.state.keys.required(),
            "model": model.as_ref().map(|model| &model.id),
            "contextWindow": model.as_ref().and_then(|model| model.context_window),
            "totals": totals,
            "series": series,
            "agents": agents.collect::<Vec<_>>(),
        });
        cx.respond_json(200, &body)
    })
}

/// The gateway's address as the browser knows it, which behind a proxy is not the one it listens on.
fn root_url(headers: &Headers, settings: &Settings) -> String {
    let plain =
        |host: &&str| host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_:[]".contains(&byte));
    let host = headers.get("host").filter(plain).map_or_else(|| settings.listen.to_string(), Into::into);
    let scheme = if headers.get("x-forwarded-proto") == Some("https") { "https" } else { "http" };
    format!("{scheme}://{host}")
}
