//! Reads an upstream's model list: each model's limits, and the quirks of the servers that a list gives away.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::facts::{self, FactsRoute};
use crate::upstreams::Quirk::*;
use crate::upstreams::{Facts, Model, Quirks, ServerKind};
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
const MAX_OUTPUT: &[&str] = &[
    "/top_provider/max_completion_tokens",
    "/max_completion_tokens",
    "/max_tokens",
];

/// A server that ignores some members without an error. No refusal reveals its quirks, so it is recognised by its list.
struct KnownServer {
    kind: ServerKind,
    /// Whether an entry of a model list is this server's.
    lists: fn(&Value) -> bool,
    quirks: Quirks,
    /// Where its own API gives the windows of the models that are loaded.
    windows_path: Option<&'static str>,
    facts_route: Option<&'static FactsRoute>,
}

/// Where Ollama lists its loaded models.
const OLLAMA_WINDOWS: &str = "/api/ps";
const OLLAMA_VERSION: &str = "/api/version";
/// The first release of Ollama that can be told not to cut a prompt.
const FIRST_WITHOUT_CUTS: [u32; 3] = [0, 12, 6];

const KNOWN_SERVERS: &[KnownServer] = &[
    // Ollama, whose quirks apply only where its own API cannot be used. A model's owner is the namespace of its tagged name.
    KnownServer {
        kind: ServerKind::Ollama,
        lists: |entry| {
            let untagged = entry["id"].as_str().and_then(|id| id.rsplit_once(':'));
            entry["owned_by"] == "library"
                || untagged
                    .and_then(|(name, _)| name.rsplit('/').nth(1))
                    .is_some_and(|it| entry["owned_by"] == it)
        },
        quirks: Quirks::of(&[
            SilentOverflow,
            ReasoningField,
            NoRefs,
            CommonImages,
            NoToolChoice,
            MaxTokens,
            NoFormatBesideTools,
            NoLegacyFunctions,
            NoCustomTools,
        ]),
        windows_path: Some(OLLAMA_WINDOWS),
        facts_route: Some(&facts::OLLAMA),
    },
    KnownServer {
        kind: ServerKind::LmStudio,
        lists: |entry| entry["owned_by"] == "organization_owner",
        quirks: Quirks::of(&[
            SilentOverflow,
            NoFormatBesideTools,
            NoLegacyFunctions,
            NoCustomTools,
        ]),
        windows_path: Some("/api/v1/models"),
        facts_route: None,
    },
    KnownServer {
        kind: ServerKind::LlamaCpp,
        lists: |entry| entry["owned_by"] == "llamacpp",
        quirks: Quirks::of(&[
            TemplateEffort,
            NoNamedChoice,
            NoFormatBesideTools,
            NoLegacyFunctions,
            NoCustomTools,
        ]),
        windows_path: None,
        facts_route: Some(&facts::LLAMA_CPP),
    },
    KnownServer {
        kind: ServerKind::Vllm,
        lists: |entry| entry["owned_by"] == "vllm",
        quirks: Quirks::of(&[NoFormatBesideTools, NoLegacyFunctions, NoCustomTools]),
        windows_path: None,
        facts_route: None,
    },
    KnownServer {
        kind: ServerKind::Sglang,
        lists: |entry| entry["owned_by"] == "sglang",
        quirks: Quirks::of(&[NoFormatBesideTools, NoLegacyFunctions, NoCustomTools]),
        windows_path: None,
        facts_route: None,
    },
];

#[derive(Debug, Default)]
pub(crate) struct ModelList {
    pub(crate) models: Vec<Model>,
    /// The list has no windows, because the server knows only those of the models that it has loaded.
    pub(crate) loads_models: bool,
    /// Where to ask next for what the list lacks: first the windows, and then Ollama's version.
    pub(crate) next_path: Option<&'static str>,
    /// Where to ask for more about each model. Only a server that its list gives away is asked.
    pub(crate) facts_route: Option<&'static FactsRoute>,
}

impl ModelList {
    fn of(entries: &[Value]) -> Self {
        let mut models: Vec<Model> = entries.iter().filter_map(model).collect();
        let has_windows = models.iter().any(|model| model.context_window.is_some());
        let Some(server) = KNOWN_SERVERS
            .iter()
            .find(|server| entries.iter().any(server.lists))
        else {
            return Self {
                models,
                ..Self::default()
            };
        };
        for model in &mut models {
            model.quirks = server.quirks;
            model.facts.server = Some(server.kind);
        }
        let next_path = if has_windows {
            None
        } else {
            server.windows_path
        };
        // A llama.cpp that serves several models would load each one that it is asked about.
        let has_one_model = models.len() == 1;
        Self {
            models,
            facts_route: server
                .facts_route
                .filter(|route| route.names_model || has_one_model),
            loads_models: next_path.is_some(),
            next_path,
        }
    }

    /// Reads the answer from `next_path`.
    pub(crate) fn add_answer(&mut self, body: Result<Vec<u8>, Error>) {
        let path = self.next_path.take();
        let is_passing = body.as_ref().is_err_and(|error| error.status >= 500);
        let answer: Value = serde_json::from_slice(&body.unwrap_or_default()).unwrap_or_default();
        if path == Some(OLLAMA_VERSION) {
            if answer["version"].as_str().is_some_and(always_cuts) {
                self.rule_out_native_api();
            }
            return;
        }
        self.add_windows(&answer, path);
        // A server that is slow or busy shows nothing of its routes.
        if path != Some(OLLAMA_WINDOWS) || is_passing {
            return;
        }
        if answer.get("models").is_some() {
            self.next_path = Some(OLLAMA_VERSION);
        } else {
            // A proxy in front of Ollama passes on only its `/v1`.
            self.rule_out_native_api();
        }
    }

    fn rule_out_native_api(&mut self) {
        for model in &mut self.models {
            model.quirks |= NoNativeApi;
        }
    }

    fn add_windows(&mut self, answer: &Value, path: Option<&'static str>) {
        let mut windows = BTreeMap::new();
        for entry in answer["models"].as_array().into_iter().flatten() {
            windows.extend(entry["name"].as_str().zip(entry["context_length"].as_u64()));
            for instance in entry["loaded_instances"].as_array().into_iter().flatten() {
                let window = instance["config"]["context_length"].as_u64();
                windows.extend(
                    [&entry["key"], &instance["id"]]
                        .iter()
                        .filter_map(|name| name.as_str().zip(window)),
                );
            }
        }
        for model in &mut self.models {
            model.context_window = windows
                .get(model.id.as_str())
                .copied()
                .filter(|&window| window > 0);
            model.facts.window_path = path;
        }
    }
}

/// Whether this release of Ollama cuts a long prompt whatever the request says. A build from source calls itself 0.0.0.
fn always_cuts(version: &str) -> bool {
    let numbers = version.split(['.', '-']).map_while(|it| it.parse().ok());
    let numbers: Vec<u32> = numbers.take(3).collect();
    numbers.len() == 3 && numbers != [0, 0, 0] && numbers[..] < FIRST_WITHOUT_CUTS[..]
}

/// Reads the body of any dialect's list.
pub(crate) fn parse(body: &[u8]) -> Result<ModelList, Error> {
    let list: Value = serde_json::from_slice(body).unwrap_or_default();
    // Together answers with a bare array, and Qwen sometimes with `data.data`.
    let entries = ["/data", "/data/data", ""]
        .iter()
        .find_map(|at| list.pointer(at)?.as_array());
    match entries {
        Some(entries) => Ok(ModelList::of(entries)),
        // Ollama's `/api/tags`, or its `/v1/models` when no model is installed.
        None if list["models"].is_array() || list["object"] == "list" => {
            let tags = list["models"].as_array().into_iter().flatten();
            Ok(ModelList {
                loads_models: true,
                ..ModelList::of(&Vec::from_iter(tags.map(entry_of_tag)))
            })
        }
        None if list.is_object() => Err(super::failure::from_frame(&list.to_string())),
        None => Err(Error::new(
            ErrorKind::Upstream,
            "the upstream's model list is not JSON; check UPSTREAM_URL",
        )),
    }
}

/// An entry of `/api/tags` as Ollama's `/v1/models` has it. Only changes of `created` matter, so the digest stands in.
fn entry_of_tag(tag: &Value) -> Value {
    let digest = tag["digest"].as_str().and_then(|hex| hex.get(..12));
    let version = digest.and_then(|hex| u64::from_str_radix(hex, 16).ok());
    json!({ "id": tag["name"], "owned_by": "library", "created": version })
}

fn model(entry: &Value) -> Option<Model> {
    let id = entry.get("id")?.as_str().filter(|id| !id.is_empty())?;
    let number = |places: &[&str]| {
        places
            .iter()
            .find_map(|at| entry.pointer(at)?.as_u64().filter(|&n| n > 0))
    };
    let chat = match entry
        .pointer("/info/meta/chat_type")
        .and_then(Value::as_array)
    {
        Some(types) => types.iter().any(|kind| kind == "t2t"),
        None => !["embed", "rerank"]
            .iter()
            .any(|word| id.to_ascii_lowercase().contains(word)),
    };
    let ability = entry.pointer("/info/meta/abilities/thinking");
    Some(Model {
        id: id.to_owned(),
        context_window: number(CONTEXT_WINDOW),
        max_output_tokens: number(MAX_OUTPUT),
        chat,
        quirks: Quirks::default(),
        facts: Facts {
            listed: facts::read_entry(entry),
            version: entry["created"].as_u64(),
            ..Facts::default()
        },
        thinking: ability
            .is_some_and(|level| level == true || level.as_u64().is_some_and(|n| n > 0)),
    })
}
