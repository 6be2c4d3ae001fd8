//! What the gateway has done, for the dashboard and for Prometheus.

use std::time::Duration;

use serde_json::{Value, json};

use super::{Head, upstreams};
use crate::agents::recipe::{Recipe, known};
use crate::config::Settings;
use crate::gateway::access::Caller;
use crate::gateway::models::refresh::with_lists;
use crate::gateway::task::job::{JobResult, TaskScope};

pub(super) fn metrics(caller: &Caller, cx: &mut TaskScope) -> JobResult {
    let page = cx
        .state
        .metrics
        .lock()
        .prometheus(&cx.state, caller.visible_key());
    cx.respond(
        200,
        "text/plain; version=0.0.4; charset=utf-8",
        page.into_bytes(),
    )
}

pub(super) fn usage(caller: &Caller, cx: &mut TaskScope) -> JobResult {
    let rows = cx.state.metrics.lock().usage.rows(caller.visible_key());
    cx.respond_json(200, &json!({ "usage": rows }))
}

pub(super) fn show(head: &Head, cx: &mut TaskScope) -> JobResult {
    let root = root_url(head, &cx.state.settings);
    let due = cx.state.upstreams().filter(|upstream| {
        // A hosted API's list may be large, and the page asks every few seconds.
        let is_hosted = upstream.url.starts_with("https:");
        let mut age = Duration::from_secs(if is_hosted { 15 } else { 1 });
        // Only a list from after a failed turn shows whether the whole server is down.
        if let Some((_, failed_at)) = upstream.health.last_failure() {
            age = age.min(cx.now.since(failed_at));
        }
        upstream.list_cache.lock().is_worth_checking(age, cx.now)
    });
    with_lists(due.cloned().collect(), cx, move |(), cx| {
        let totals = cx.state.metrics.lock().totals();
        let series = cx.state.metrics.lock().chart(cx.now);
        let counts = cx.state.counts();
        let refusals = cx.state.metrics.lock().refusal_rows();
        let usage = cx.state.metrics.lock().usage.rows(None);
        let model = cx.state.default_model();
        let scores = cx.state.metrics.lock().scorecard.rows();
        let mut agents = Vec::new();
        // A command that named no real model would fail when it is pasted.
        if let Some(model) = &model {
            for agent in known::all(&cx.state.settings.agents) {
                let snippet = Recipe::new(agent, &root, model).snippet(cx.state.keys.required());
                agents.push(json!({ "name": agent.title, "snippet": snippet }));
            }
        }
        let body = json!({
            "version": env!("CARGO_PKG_VERSION"),
            "dialect": cx.state.settings.dialect(),
            "toolMode": cx.state.settings.tool_mode(),
            "keyRequired": cx.state.keys.required(),
            "model": model.as_ref().map(|model| &model.id),
            "contextWindow": model.as_ref().and_then(|model| model.context_window),
            "upstreams": cx.state.upstreams().map(|upstream| upstreams::describe(upstream, cx)).collect::<Vec<_>>(),
            "usage": usage,
            "scores": scores,
            "totals": totals,
            "tokens": {
                "input": counts.usage.input_tokens,
                "output": counts.usage.output_tokens,
                "cachedPercent": counts.cached_percent(),
            },
            "latestFailure": latest_failure(cx),
            "refusals": refusals,
            "series": series,
            "agents": agents,
        });
        cx.respond_json(200, &body)
    })
}

/// The run and the turn that failed last, if the ledger still has them.
fn latest_failure(cx: &TaskScope) -> Option<Value> {
    let ledger = cx.state.ledger.lock();
    let (run, turn) = ledger.latest_failure()?;
    Some(json!({ "id": run.id, "owner": run.owner, "turn": turn }))
}

/// The gateway's address as the browser knows it, which behind a proxy is not the one it listens on.
fn root_url(head: &Head, settings: &Settings) -> String {
    let is_plain = |text: &str, marks: &[u8]| {
        text.bytes()
            .all(|it| it.is_ascii_alphanumeric() || marks.contains(&it))
    };
    let is_url = |root: &String| root.starts_with("http") && is_plain(root, b".-_:[]/~%+@");
    head.parameter("root").filter(is_url).unwrap_or_else(|| {
        let host = head
            .headers
            .get("host")
            .filter(|host| is_plain(host, b".-_:[]"));
        let scheme = if head.headers.get("x-forwarded-proto") == Some("https") {
            "https"
        } else {
            "http"
        };
        format!(
            "{scheme}://{}",
            host.map_or_else(|| settings.listen.to_string(), Into::into)
        )
    })
}
