//! The upstream's model list.

use serde_json::Value;

use crate::settings::Model;
use crate::{Error, ErrorKind};

/// Where each server puts the window that it really serves. llama.cpp's `n_ctx_train` is left out:
/// the server usually runs with far less.
const CONTEXT_WINDOW: &[&str] = &[
    "/meta/n_ctx",                   // llama.cpp
    "/max_model_len",                // vLLM, SGLang
    "/top_provider/context_length",  // OpenRouter
    "/context_length",               // OpenRouter, Together, Fireworks
    "/context_window",               // Groq, toolgate
    "/max_context_length",           // Mistral
    "/max_input_tokens",             // Anthropic
    "/info/meta/max_context_length", // Qwen
];
const MAX_OUTPUT: &[&str] = &["/top_provider/max_completion_tokens", "/max_completion_tokens", "/max_tokens"];

/// Reads the body of any dialect's list.
pub(crate) fn parse(body: &[u8]) -> Result<Vec<Model>, Error> {
    let list: Value = serde_json::from_slice(body).unwrap_or_default();
    // Together answers with a bare array, and Qwen sometimes with `data.data`.
    let entries = ["/data", "/data/data", ""].iter().find_map(|at| list.pointer(at)?.as_array());
    match entries {
        Some(entries) => Ok(entries.iter().filter_map(model).collect()),
        // Ollama's answer when no model is installed.
        None if list.get("object").is_some_and(|kind| kind == "list") => Ok(Vec::new()),
        None if list.is_object() => Err(super::failure::from_frame(&list.to_string())),
        None => {
            Err(Error::new(ErrorKind::Upstream, "the upstream's model list is not JSON; check UPSTREAM_URL"))
        }
    }
}

fn model(entry: &Value) -> Option<Model> {
    let id = entry.get("id")?.as_str().filter(|id| !id.is_empty())?;
    let number =
        |places: &[&str]| places.iter().find_map(|at| entry.pointer(at)?.as_u64().filter(|&n| n > 0));
    let chat = match entry.pointer("/info/meta/chat_type").and_then(Value::as_array) {
        Some(types) => types.iter().any(|kind| kind == "t2t"),
        None => !id.to_ascii_lowercase().contains("embed"),
    };
    let ability = entry.pointer("/info/meta/abilities/thinking");
    Some(Model {
        id: id.to_owned(),
        context_window: number(CONTEXT_WINDOW),
        max_output_tokens: number(MAX_OUTPUT),
        chat,
        thinking: ability.is_some_and(|level| level == true || level.as_u64().is_some_and(|n| n > 0)),
    })
}
