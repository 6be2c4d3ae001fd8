//! The variables, arguments and settings that point each agent at a gateway.

use serde_json::{Map, Value, json};

use super::{AgentSetup, Recipe};
use crate::agents::codex_catalog;
use crate::upstreams::Model;

/// The output limit that agents ask for when they know nothing of the model.
const USUAL_OUTPUT_TOKENS: u64 = 32_000;

/// The agent's idle timeout. It is long because the gateway ends a silent or endless round itself,
/// with a message that says why.
const PATIENCE_MILLIS: u64 = 3_600_000;

const KEY_VARIABLE: &str = "TOOLGATE_API_KEY";

pub(super) fn claude(recipe: &Recipe) -> AgentSetup {
    // Subagents and background tasks ask for a model by its tier.
    const MODELS: [&str; 4] = [
        "ANTHROPIC_MODEL",
        "ANTHROPIC_DEFAULT_SONNET_MODEL",
        "ANTHROPIC_DEFAULT_OPUS_MODEL",
        "ANTHROPIC_DEFAULT_FABLE_MODEL",
    ];
    // If these stayed set, Claude Code would send the user's real key to the gateway, or its
    // requests to another provider.
    const CLEARED: [&str; 4] = [
        "ANTHROPIC_API_KEY",
        "CLAUDE_CODE_USE_BEDROCK",
        "CLAUDE_CODE_USE_VERTEX",
        "CLAUDE_CODE_USE_FOUNDRY",
    ];

    let mut env = vec![("ANTHROPIC_BASE_URL", recipe.root.clone())];
    env.extend(MODELS.map(|name| (name, recipe.model.id.clone())));
    env.push((
        "ANTHROPIC_DEFAULT_HAIKU_MODEL",
        recipe.background.id.clone(),
    ));
    env.extend(
        recipe
            .model
            .context_window
            .map(|window| ("CLAUDE_CODE_MAX_CONTEXT_TOKENS", window.to_string())),
    );
    env.extend(
        output_tokens(&recipe.model)
            .map(|tokens| ("CLAUDE_CODE_MAX_OUTPUT_TOKENS", tokens.to_string())),
    );
    env.push(("CLAUDE_STREAM_IDLE_TIMEOUT_MS", PATIENCE_MILLIS.to_string()));
    env.push(("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1".into()));
    env.extend(CLEARED.map(|name| (name, String::new())));
    // The default mode, `auto`, waits for a safety verdict that only Anthropic's own API gives.
    // A flag would beat the user's settings, so it is passed only if they choose no mode.
    let has_mode = recipe.permission_mode.is_some()
        || recipe.has_flag("--permission-mode")
        || recipe.has_flag("--dangerously-skip-permissions");
    let args = if has_mode {
        Vec::new()
    } else {
        vec!["--permission-mode".into(), "default".into()]
    };
    AgentSetup {
        env,
        key_variables: &["ANTHROPIC_AUTH_TOKEN"],
        args,
        ..AgentSetup::default()
    }
}

pub(super) fn claude_settings(env: &[(&str, String)]) -> String {
    let env: Map<String, Value> = env
        .iter()
        .map(|(name, value)| ((*name).into(), json!(value)))
        .collect();
    json!({ "env": env }).to_string()
}

pub(super) fn codex(recipe: &Recipe) -> AgentSetup {
    let mut config = vec![
        ("model", json!(recipe.model.id)),
        ("model_provider", json!("toolgate")),
        ("model_providers.toolgate.name", json!("toolgate")),
        (
            "model_providers.toolgate.base_url",
            json!(format!("{}/v1", recipe.root)),
        ),
        ("model_providers.toolgate.env_key", json!(KEY_VARIABLE)),
        ("model_providers.toolgate.wire_api", json!("responses")),
    ];
    // Codex ends its run when the context overflows, so it needs the window in order to compact in
    // time.
    config.extend(
        recipe
            .model
            .context_window
            .map(|window| ("model_context_window", json!(window))),
    );
    let args = config
        .into_iter()
        .flat_map(|(key, value)| codex_config(key, value))
        .collect();
    let catalog = json!(format!("{}/v1/models", recipe.root));
    let printed_args = codex_config("model_providers.toolgate.model_catalog_url", catalog).into();
    AgentSetup {
        key_variables: &[KEY_VARIABLE],
        args,
        printed_args,
        ..AgentSetup::default()
    }
}

/// The value is TOML, which reads JSON's strings and integers.
pub(super) fn codex_config(key: &str, value: Value) -> [String; 2] {
    ["-c".into(), format!("{key}={value}")]
}

pub(super) fn codex_settings(recipe: &Recipe) -> String {
    json!({"models": codex_catalog::entries(std::slice::from_ref(&recipe.model))}).to_string()
}

pub(super) fn opencode(recipe: &Recipe) -> AgentSetup {
    let entry = |model: &Model| {
        let limit = model.context_window.zip(output_tokens(model));
        limit.map_or(
            json!({}),
            |(context, output)| json!({"limit": {"context": context, "output": output}}),
        )
    };
    let Recipe {
        model, background, ..
    } = recipe;
    let provider = json!({
        "npm": "@ai-sdk/openai-compatible",
        "env": [KEY_VARIABLE],
        "options": {"baseURL": format!("{}/v1", recipe.root)},
        "models": {&background.id: entry(background), &model.id: entry(model)},
    });
    let config = json!({
        "model": format!("toolgate/{}", model.id),
        "small_model": format!("toolgate/{}", background.id),
        "enabled_providers": ["toolgate"],
        "provider": {"toolgate": provider},
    });
    // opencode expands these placeholders anywhere in its config. A model's name comes from the
    // upstream, so they are escaped.
    let config = config
        .to_string()
        .replace("{file:", "\\u007bfile:")
        .replace("{env:", "\\u007benv:");
    AgentSetup {
        env: vec![("OPENCODE_CONFIG_CONTENT", config)],
        key_variables: &[KEY_VARIABLE],
        ..AgentSetup::default()
    }
}

pub(super) fn qwen(recipe: &Recipe) -> AgentSetup {
    let mut env = vec![
        ("OPENAI_BASE_URL", format!("{}/v1", recipe.root)),
        ("OPENAI_MODEL", recipe.model.id.clone()),
    ];
    env.extend(
        output_tokens(&recipe.model)
            .map(|tokens| ("QWEN_CODE_MAX_OUTPUT_TOKENS", tokens.to_string())),
    );
    // The user's settings.json overrides the variables, and only flags override that file.
    let mut args = Vec::new();
    if !recipe.has_flag("--auth-type") {
        args.extend(["--auth-type".into(), "openai".into()]);
    }
    if !recipe.has_flag("--model") && !recipe.has_flag("-m") {
        args.extend(["--model".into(), recipe.model.id.clone()]);
    }
    // The window has no variable or flag. It goes in the system defaults file, which overrides none
    // of the user's own settings.
    let file = recipe.model.context_window.map(|window| {
        let settings = json!({"model": {"generationConfig": {"contextWindowSize": window}}});
        ("QWEN_CODE_SYSTEM_DEFAULTS_PATH", settings.to_string())
    });
    AgentSetup {
        env,
        key_variables: &["OPENAI_API_KEY"],
        args,
        file,
        ..AgentSetup::default()
    }
}

pub(super) fn any_program(
    Recipe {
        root,
        model,
        background,
        ..
    }: &Recipe,
) -> AgentSetup {
    let env = vec![
        ("ANTHROPIC_BASE_URL", root.clone()),
        ("ANTHROPIC_MODEL", model.id.clone()),
        ("ANTHROPIC_DEFAULT_HAIKU_MODEL", background.id.clone()),
        ("OPENAI_BASE_URL", format!("{root}/v1")),
        // LiteLLM's and LangChain's name for it.
        ("OPENAI_API_BASE", format!("{root}/v1")),
        ("OPENAI_MODEL", model.id.clone()),
    ];
    // All of these are overwritten, so that the program sends none of the user's real keys.
    let key_variables = &[
        "ANTHROPIC_API_KEY",
        "ANTHROPIC_AUTH_TOKEN",
        "OPENAI_API_KEY",
    ];
    AgentSetup {
        env,
        key_variables,
        ..AgentSetup::default()
    }
}

/// The output limit to give an agent. Agents keep that much of the window free, so it is at most a
/// quarter of the window.
fn output_tokens(model: &Model) -> Option<u64> {
    let share = model
        .context_window
        .map(|window| (window / 4).clamp(1, USUAL_OUTPUT_TOKENS));
    share.into_iter().chain(model.max_output_tokens).min()
}
