//! Reads what servers publish about a model: in its entry of the model list, and at routes of their own.
//!
//! A member that is missing or has another type leaves its fact unknown, so an older or newer server changes nothing.

use serde_json::Value;

use crate::Families;
use crate::upstreams::Ability::{Images, ParallelCalls, PastCalls, Reasoning, SystemRole, Tools};
use crate::upstreams::{CallMarkup, MODEL_LIST, Published};

/// A route of a server's own API that describes a model.
#[derive(Debug)]
pub(crate) struct FactsRoute {
    pub(crate) path: &'static str,
    /// The model is named in the body of a POST. Otherwise a GET describes the server's only model.
    pub(crate) names_model: bool,
    read: fn(&Value, &mut Published),
}

pub(crate) const LLAMA_CPP: FactsRoute = FactsRoute {
    path: "/props",
    names_model: false,
    read: read_props,
};

pub(super) const OLLAMA: FactsRoute = FactsRoute {
    path: "/api/show",
    names_model: true,
    read: read_show,
};

impl FactsRoute {
    pub(crate) fn parse(&self, body: &[u8]) -> Published {
        let mut facts = Published::nothing(self.path);
        (self.read)(
            &serde_json::from_slice(body).unwrap_or_default(),
            &mut facts,
        );
        facts
    }
}

/// The members that OpenRouter's list has, and in part llama.cpp's.
pub(super) fn read_entry(entry: &Value) -> Published {
    let mut facts = Published::nothing(MODEL_LIST);
    let parameters = &entry["supported_parameters"];
    facts.set(
        Images,
        holds(&entry["architecture"]["input_modalities"], "image"),
    );
    facts.set(Tools, holds(parameters, "tools"));
    facts.trained_window = entry["meta"]["n_ctx_train"].as_u64();
    facts.parameters = entry["meta"]["n_params"].as_u64();
    // A model may think and yet take no parameter for it.
    if holds(parameters, "reasoning") == Some(true) {
        facts.set(Reasoning, Some(true));
    }
    facts
}

fn read_props(props: &Value, facts: &mut Published) {
    let window = props["default_generation_settings"]["n_ctx"].as_u64();
    facts.window = window.filter(|&tokens| tokens > 0);
    facts.set(Images, props["modalities"]["vision"].as_bool());
    facts.opens_reasoning = opens_reasoning(props["chat_template"].as_str().unwrap_or_default());
    // A request with tools gets that second template, and the capabilities may be those of the first.
    if props["chat_template_tool_use"]
        .as_str()
        .is_some_and(|it| !it.is_empty())
    {
        return;
    }
    let template = props["chat_template"].as_str().unwrap_or_default();
    let supports = |name: &str| props["chat_template_caps"][name].as_bool();
    facts.markup = CallMarkup::of_model(template, "");
    facts.set(SystemRole, supports("supports_system_role"));
    facts.set(Tools, supports("supports_tools"));
    // A template with no place for tools says nothing of how the model calls those that a prompt teaches.
    if supports("supports_tools") != Some(false) {
        facts.set(PastCalls, supports("supports_tool_calls"));
        facts.set(ParallelCalls, supports("supports_parallel_tool_calls"));
    }
    // A model can think without any of these, so their absence proves nothing.
    if supports("supports_preserve_reasoning") == Some(true)
        || supports("supports_reasoning_effort") == Some(true)
        || template.contains("enable_thinking")
    {
        facts.set(Reasoning, Some(true));
    }
}

fn read_show(show: &Value, facts: &mut Published) {
    let capabilities = &show["capabilities"];
    facts.set(Tools, holds(capabilities, "tools"));
    facts.set(Images, holds(capabilities, "vision"));
    facts.set(Reasoning, holds(capabilities, "thinking"));
    let info = &show["model_info"];
    let architecture = info["general.architecture"].as_str().unwrap_or_default();
    let trained = info[format!("{architecture}.context_length")].as_u64();
    facts.trained_window = trained.filter(|&tokens| tokens > 0);
    facts.parameters = info["general.parameter_count"].as_u64();
    let mut options = show["parameters"].as_str().unwrap_or_default().lines();
    facts.default_window = options.find_map(|it| it.strip_prefix("num_ctx")?.trim().parse().ok());
    // A model whose prompt Ollama builds in code does not use its template.
    let modelfile = show["modelfile"].as_str().unwrap_or_default();
    let has_renderer = modelfile.lines().any(|line| line.starts_with("RENDERER "));
    facts.always_parses_calls = modelfile.lines().any(|line| line.starts_with("PARSER "));
    let template = show["template"].as_str().unwrap_or_default();
    // With the capability, Ollama takes the reasoning out of the answer itself.
    facts.opens_reasoning =
        holds(capabilities, "thinking") != Some(true) && !has_renderer && opens_reasoning(template);
    if template.contains(".Tools") && !has_renderer {
        facts.set(PastCalls, Some(template.contains(".ToolCalls")));
    }
    if !has_renderer {
        let tokenizer = show["model_info"]["tokenizer.ggml.pre"].as_str();
        facts.markup = CallMarkup::of_model(template, tokenizer.unwrap_or_default());
    }
}

/// Whether the end of a chat template, where it starts the model's turn, may leave reasoning open.
/// A template that turns thinking off writes the closer in the same piece of text.
fn opens_reasoning(template: &str) -> bool {
    const LAST_BYTES: usize = 200;
    let last = template.floor_char_boundary(template.len().saturating_sub(LAST_BYTES));
    let end = &template[template.rfind("add_generation_prompt").unwrap_or(last)..];
    Families::default()
        .reasoning_markers()
        .any(|[opener, closer]| {
            end.split(['\'', '"', '{']).any(|text| {
                text.rsplit_once(&opener)
                    .is_some_and(|(_, rest)| !rest.contains(&closer))
            })
        })
}

/// Whether `list` holds `word`, or `None` if it lists nothing.
fn holds(list: &Value, word: &str) -> Option<bool> {
    let items = list.as_array().filter(|items| !items.is_empty())?;
    Some(items.iter().any(|item| item == word))
}
