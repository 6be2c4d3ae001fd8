//! Tools that an agent names in its prompt, and declares only once the model has searched for them.
//! Claude Code runs a direct call to such a tool even if it has not been declared yet.

use std::collections::BTreeSet;

use super::{Conversation, Role};
use toolgate_parser::ToolSpec;

const LOADER: &str = "ToolSearch";
/// A line that holds one of these opens a list of names.
const HEADINGS: [&str; 2] = [LOADER, "deferred"];
const MAX_TOOLS: usize = 4096;
const MAX_NAME_BYTES: usize = 256;
const ANY_OBJECT: &str = r#"{"type":"object"}"#;

/// Only the system prompt and the user's text are searched, so that neither a tool's output nor the model can add a tool.
pub(super) fn find(
    Conversation {
        system,
        messages,
        toolbox,
        ..
    }: &Conversation,
) -> Vec<ToolSpec> {
    if toolbox.client_tool(LOADER).is_none() {
        return Vec::new();
    }
    let said = messages
        .iter()
        .filter(|it| it.role != Role::Assistant)
        .flat_map(|it| it.content.texts());
    let mut names = BTreeSet::new();
    for text in system
        .texts()
        .chain(said)
        .filter(|text| is_heading(text.escaped()))
    {
        names.extend(
            listed(&text.decode())
                .take(MAX_TOOLS - names.len())
                .map(str::to_owned),
        );
    }
    let declared: BTreeSet<_> = toolbox
        .client_tools()
        .map(|it| it.tool.name.to_ascii_lowercase())
        .collect();
    names.retain(|name| !declared.contains(&name.to_ascii_lowercase()));
    names
        .iter()
        .filter_map(|name| ToolSpec::new(name, ANY_OBJECT).ok())
        .collect()
}

fn is_heading(text: &str) -> bool {
    HEADINGS.iter().any(|word| text.contains(word))
}

fn listed(text: &str) -> impl Iterator<Item = &str> {
    let mut in_list = false;
    text.lines()
        .filter(|line| !line.trim().is_empty())
        .flat_map(move |line| {
            let opens = is_heading(line);
            let list = if opens {
                line.rsplit_once(':').map_or("", |(_, rest)| rest)
            } else {
                line
            };
            let names = list
                .split(',')
                .map(|name| name.trim_matches([' ', '\t', '-', '*', '`', '.']));
            let is_list = (opens || in_list) && names.clone().all(is_name);
            in_list = opens || is_list;
            names.take(if is_list { MAX_TOOLS } else { 0 })
        })
}

fn is_name(word: &str) -> bool {
    (1..=MAX_NAME_BYTES).contains(&word.len()) && word.split('.').all(super::is_plain)
}
