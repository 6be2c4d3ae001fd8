//! The test kit: a host, a model server, a store and four clients, all in memory.
//!
//! Test targets include it by its path. The fuzz targets include only `seen` and `store`, so those
//! two use nothing else of the kit.

mod client;
mod host;
mod seen;
mod store;
mod upstream;

pub(crate) use client::{APIS, Answer, path, request};
pub(crate) use host::{ADMIN, Host, Session, USER, variable};
use serde_json::{Value, json};
pub(crate) use store::Store;
pub(crate) use upstream::{MODEL, WireStep};

pub(crate) fn fixture(name: &str) -> String {
    let folders = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).ancestors();
    let fixtures = folders.map(|it| it.join("fixtures")).find(|it| it.is_dir());
    let path = fixtures.expect("the checkout's fixtures").join(name);
    std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

/// A call in the bracket form.
pub(crate) fn written(name: &str, arguments: &Value) -> String {
    format!("[TOOL CALL]\n{{\"name\": \"{name}\", \"arguments\": {arguments}}}\n[END TOOL CALL]")
}

pub(crate) fn bash(command: &str) -> String {
    written("Bash", &json!({ "command": command }))
}

/// A script's step that holds one whole native call.
pub(crate) fn native(index: usize, name: &str, arguments: &str) -> Value {
    let function = json!({ "name": name, "arguments": arguments });
    json!({ "delta": { "tool_calls": [{ "index": index, "id": format!("c{index}"), "function": function }] } })
}

/// A round that is an HTTP error.
pub(crate) fn refusal(status: u16, message: &str) -> Value {
    json!([{ "http": { "status": status, "body": { "error": { "message": message } } } }])
}

/// Three upstreams, and `routes`.
pub(crate) fn config(routes: &str) -> String {
    let upstreams = r#"
        box = { url = "http://box.test/v1", context_window = 8192 }
        cloud = { url = "https://cloud.test/v1", key_env = "CLOUD_KEY", context_window = 131072 }
        claude = { url = "https://claude.test", dialect = "anthropic", key_env = "CLAUDE_KEY" }
    "#;
    format!("version = 1\nroutes = [{routes}]\n[upstreams]{upstreams}")
}
