//! Describes models to an Ollama client, for `/api/tags`, `/api/ps` and `/api/show`.
//!
//! A model of an Ollama upstream keeps that server's own description. Any other gets the same members, from what is
//! known of it.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::upstreams::{Ability, Model};

/// The release of Ollama whose API is served. Clients compare it with the first release that had a feature.
pub(crate) const VERSION: &str = "0.24.0";
/// Stands for an unknown architecture. Clients look for the window under that name.
const ARCHITECTURE: &str = "toolgate";

/// An entry of `/api/tags`. Clients abbreviate the digest, so it has to have its usual length.
pub(crate) fn entry(model: &Model) -> Value {
    let digest = Sha256::digest(&model.id);
    json!({
        "name": model.id,
        "model": model.id,
        "modified_at": "1970-01-01T00:00:00Z",
        "size": 0,
        "digest": String::from_iter(digest.iter().map(|byte| format!("{byte:02x}"))),
        "details": details(model),
    })
}

/// An entry of `/api/ps`, for a model that its server keeps ready.
pub(crate) fn running(model: &Model) -> Value {
    let mut entry = entry(model);
    entry["expires_at"] = "2999-01-01T00:00:00Z".into();
    entry["size_vram"] = 0.into();
    entry["context_length"] = model.context_window.into();
    entry
}

/// The entry that Ollama has for the model `id` in `list`, under the `name` that clients know it by.
pub(crate) fn own_entry(list: &Value, id: &str, name: &str) -> Option<Value> {
    let mut entries = list["models"].as_array()?.iter();
    let mut entry = entries.find(|entry| entry["name"] == id)?.clone();
    entry["name"] = name.into();
    entry["model"] = name.into();
    Some(entry)
}

/// An answer of `/api/show`, which [`adjust`] completes.
pub(crate) fn show(model: &Model) -> Value {
    let mut capabilities = vec![if model.chat {
        "completion"
    } else {
        "embedding"
    }];
    for (ability, name) in [
        (Ability::Images, "vision"),
        (Ability::Reasoning, "thinking"),
    ] {
        let is_known = model.facts.get(ability).is_some_and(|(has, _)| has);
        if is_known || ability == Ability::Reasoning && model.thinking {
            capabilities.push(name);
        }
    }
    json!({
        "modelfile": "",
        "parameters": "",
        "template": "",
        "details": details(model),
        "model_info": { "general.architecture": ARCHITECTURE, "general.basename": model.id },
        "capabilities": capabilities,
        "modified_at": "1970-01-01T00:00:00Z",
    })
}

/// Makes an answer of `/api/show` true of the model behind toolgate: every chat model takes tools, and the window is
/// the one that is served, where that is known.
pub(crate) fn adjust(answer: &mut Value, window: Option<u64>) {
    if let Some(Value::Array(capabilities)) = answer.get_mut("capabilities")
        && capabilities.contains(&"completion".into())
        && !capabilities.contains(&"tools".into())
    {
        capabilities.push("tools".into());
    }
    if let (Some(window), Some(Value::Object(info))) = (window, answer.get_mut("model_info"))
        && let Some(Value::String(architecture)) = info.get("general.architecture")
    {
        info.insert(format!("{architecture}.context_length"), window.into());
    }
}

fn details(model: &Model) -> Value {
    let size = match model.facts.parameters() {
        Some(count @ 1_000_000_000..) => format!("{:.1}B", count as f64 / 1e9),
        Some(count) => format!("{}M", count / 1_000_000),
        None => String::new(),
    };
    json!({
        "parent_model": "",
        "format": "",
        "family": "",
        "families": [],
        "parameter_size": size,
        "quantization_level": "",
    })
}
