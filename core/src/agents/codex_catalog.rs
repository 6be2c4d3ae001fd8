//! Writes the model catalog from which Codex learns a model's context window and enables its
//! `apply_patch` tool.

use serde_json::{Value, json};

use crate::upstreams::Model;

/// Codex uses a catalog entry's instructions in place of its own system prompt.
const INSTRUCTIONS: &str = "You are a coding agent that works in the user's project from a terminal. \
    Use the tools to read files, edit them and run commands; never guess what a file holds or what a command \
    printed. Follow the project's conventions and any AGENTS.md. Make the smallest change that does the job, \
    check it by running the project's tests or build, and do not undo changes that you did not make. \
    Keep going until the task is done or you need the user, then say briefly what you did.";

pub(crate) fn entries(models: &[Model]) -> Value {
    models.iter().enumerate().map(entry).collect()
}

fn entry((priority, model): (usize, &Model)) -> Value {
    json!({
        "slug": model.id,
        "display_name": model.id,
        "context_window": model.context_window,
        "priority": priority,
        "visibility": "list",
        "supported_in_api": true,
        "supported_reasoning_levels": [],
        "support_verbosity": false,
        "shell_type": "unified_exec",
        "apply_patch_tool_type": "freeform",
        "truncation_policy": { "mode": "tokens", "limit": 10_000 },
        "experimental_supported_tools": [],
        "base_instructions": INSTRUCTIONS,
    })
}
