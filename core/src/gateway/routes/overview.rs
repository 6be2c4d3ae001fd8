//! What the gateway has done, for the dashboard and for Prometheus.

use serde_json::{Value, json};

use crate::gateway::access::Caller;
use crate::gateway::job::{JobResult, TaskScope};
use crate::gateway::refresh::with_fresh_models;
use crate::gateway::{Agent, Recipe, Settings};
use crate::http::Headers;
use crate::settings::ModelServer;

pub(super) fn metrics(cx: &mut TaskScope) -> JobResult {
    let page = cx.state.metrics.lock().prometheus(&cx.state);
    cx.respond(200, "text/plain; version=0.0.4; charset=utf-8", page.into_bytes())
}

pub(super) fn usage(caller: &Caller, cx: &mut TaskScope) -> JobResult {
    let rows = cx.state.metrics.lock().usage.rows((!caller.admin).then_some(&caller.name));
    cx.respond_json(200, &json!({ "usage": rows }))
}

pub(super) fn show(headers: Headers, cx: &mut TaskScope) -> JobResult {
    with_fresh_models(cx, move |(), cx| {
        let (totals, series) = cx.state.metrics.lock().chart(cx.now);
        let usage = cx.state.metrics.lock().usage.rows(None);
        let model = cx.state.default_model();
        let example = model.clone().unwrap_or_else(|| cx.state.offer("your-model".into()));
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
            "upstreams": cx.state.upstreams().map(|upstream| health(&upstream, cx)).collect::<Vec<_>>(),
            "usage": usage,
            "totals": totals,
            "series": series,
            "agents": agents.collect::<Vec<_>>(),
        });
        cx.respond_json(200, &body)
    })
}

fn health(upstream: &ModelServer, cx: &TaskScope) -> Value {
    let outage = upstream.health.outage();
    json!({
        "name": &*upstream.name,
        "url": upstream.url,
        "dialect": upstream.dialect,
        "resting": upstream.health.is_resting(cx.now),
        "failingSinceMs": outage.as_ref().map(|outage| outage.since.unix_millis()),
        "error": outage.map(|outage| outage.cause),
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
