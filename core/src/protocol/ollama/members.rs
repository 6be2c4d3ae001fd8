//! Where Ollama's API keeps the settings of a request, which chat completions have at the top level.

use toolgate_parser::json::walk;

use crate::base::write::ToJson;
use crate::json::Object;
use crate::protocol::request::LIMIT_KEYS;
use crate::upstreams::ModelServer;

pub(super) const OPTIONS: &str = "options";
pub(super) const LIMIT: &str = "num_predict";
/// The `format` that asks for JSON with no schema.
pub(super) const ANY_JSON: &str = "json";

/// The options that both APIs have under one name, and that every upstream can be given.
pub(super) const COMMON_OPTIONS: [&str; 4] = ["temperature", "top_p", "top_k", "stop"];
/// The other options for sampling, which chat servers such as llama.cpp have under the same names.
pub(super) const MORE_OPTIONS: [&str; 10] = [
    "seed",
    "frequency_penalty",
    "presence_penalty",
    "min_p",
    "typical_p",
    "repeat_penalty",
    "repeat_last_n",
    "mirostat",
    "mirostat_tau",
    "mirostat_eta",
];
/// Members of a chat request that Ollama has no place for. The turn enforces the first two itself.
const UNREAD: [&str; 4] = [
    "tool_choice",
    "parallel_tool_calls",
    "chat_template_kwargs",
    "stream_options",
];

/// Moves each member of a chat completions request to its place in Ollama's.
pub(super) fn place(body: &mut Object) {
    if let Some(one) = body.string("stop") {
        body.set("stop", (b"[", (one, b"]")));
    }
    for key in COMMON_OPTIONS.into_iter().chain(MORE_OPTIONS) {
        if let Some(value) = take(body, key) {
            body.set_inner(OPTIONS, key, value.as_bytes());
        }
    }
    for key in LIMIT_KEYS {
        if let Some(value) = take(body, key) {
            body.set_inner(OPTIONS, LIMIT, value.as_bytes());
        }
    }
    let nested = take(body, "reasoning").unwrap_or_default();
    let effort = take(body, "reasoning_effort");
    match walk::get(&nested, "effort").or(effort.as_deref()) {
        Some("\"none\"") => body.set("think", false),
        Some("null") | None => {}
        Some(level) => body.set("think", level.as_bytes()),
    }
    if let Some(format) = take(body, "response_format") {
        let schema = walk::get(&format, "json_schema").and_then(|it| walk::get(it, "schema"));
        if let Some(schema) = schema {
            body.set("format", schema.as_bytes());
        } else if walk::text(&format, "type").is_some_and(|kind| kind.starts_with("json")) {
            body.set("format", ANY_JSON);
        }
    }
    body.retain(|key| !UNREAD.contains(&key));
}

/// Makes Ollama refuse a prompt that is too long, and end a reply at the window's end. By default it drops the oldest
/// part of either without a word. A client that asks for that gets it.
pub(super) fn forbid_cuts(body: &mut Object) {
    body.fill("truncate", false);
    body.fill("shift", false);
}

/// Asks for the window that the user has set. Without that setting no window is named, not even the one that is
/// loaded: Ollama loads the model anew whenever the number changes, and its own default may have been raised.
pub(super) fn ask_for_window(body: &mut Object, upstream: &ModelServer, model: &str) {
    if upstream.context_window.is_some()
        && let Some(window) = upstream.model(model).context_window
    {
        fill_option(body, "num_ctx", window);
    }
}

/// Sets an option unless the client has.
pub(super) fn fill_option(body: &mut Object, key: &str, value: impl ToJson) {
    let given = body.get(OPTIONS).and_then(|json| walk::get(json, key));
    if given.is_none_or(|json| json == "null") {
        body.set_inner(OPTIONS, key, value);
    }
}

/// Removes a member, and returns its JSON unless that is null.
fn take(body: &mut Object, key: &str) -> Option<String> {
    let value = body.get(key).map(str::to_owned);
    body.remove(key);
    value
}
