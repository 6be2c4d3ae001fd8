//! Reads what `launch` must respect in the user's own Claude Code settings.

use std::path::{Path, PathBuf};
use std::{env, fs};

use serde_json::Value;

/// The permission mode that Claude Code would take from its settings, given its own `args`.
pub(super) fn permission_mode(args: &[String]) -> Option<String> {
    let given = settings_argument(args).and_then(|value| {
        if value.trim_start().starts_with('{') {
            Some(value.to_owned())
        } else {
            fs::read_to_string(value).ok()
        }
    });
    let in_files = settings_files()
        .into_iter()
        .filter_map(|path| fs::read_to_string(path).ok());
    given.into_iter().chain(in_files).find_map(|text| {
        let settings: Value = serde_json::from_str(text.trim_start_matches('\u{feff}')).ok()?;
        Some(settings["permissions"]["defaultMode"].as_str()?.to_owned())
    })
}

/// The value of `--settings`, which is a path or JSON.
fn settings_argument(args: &[String]) -> Option<&str> {
    let mut words = args.iter();
    while let Some(word) = words.next() {
        if word == "--settings" {
            return words.next().map(String::as_str);
        }
        if let Some(value) = word.strip_prefix("--settings=") {
            return Some(value);
        }
    }
    None
}

/// The project's files and then the user's, which is their order of precedence.
fn settings_files() -> Vec<PathBuf> {
    let mut files = Vec::new();
    if let Ok(here) = env::current_dir() {
        let is_repository = |folder: &&Path| folder.join(".git").exists();
        let repository = here.ancestors().find(is_repository);
        for project in [here.as_path()].into_iter().chain(repository) {
            for name in ["settings.local.json", "settings.json"] {
                files.push(project.join(".claude").join(name));
            }
        }
    }
    let own_folder = match env::var_os("CLAUDE_CONFIG_DIR") {
        Some(folder) if !folder.is_empty() => Some(PathBuf::from(folder)),
        _ => env::home_dir().map(|home| home.join(".claude")),
    };
    files.extend(own_folder.map(|folder| folder.join("settings.json")));
    files
}
