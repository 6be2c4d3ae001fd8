//! Finds the tool that a model meant by a name.

use std::borrow::Cow;
use std::collections::BTreeSet;

use crate::json::walk;
use crate::schema::{Name, most_alike};
use crate::types::event::Repair;
use crate::types::tool::{ToolSpec, Tools};

/// How many of a call's keys are compared with the tools' keys.
const MAX_KEYS: usize = 64;
/// Added to the likeness of a tool that takes all of a call's keys. Agents differ more in their
/// tools' names than in their keys.
const TAKES_ALL_KEYS: usize = 50;

/// The tool with this name or alias, or else the only one that has it in another letter case.
pub(super) fn find<'a>(tools: &'a Tools, name: &str) -> Option<(&'a ToolSpec, Option<Repair>)> {
    let mut alike = tools.alike(name);
    let by_alias = alike.clone().find(|tool| tool.upstream_name() == name);
    if let Some(tool) = by_alias.or_else(|| tools.spec(name)) {
        return Some((tool, None));
    }
    match (alike.next(), alike.next()) {
        (Some(only), None) => Some((only, Some(Repair::NameCase))),
        _ => None,
    }
}

#[doc(hidden)]
impl Tools {
    /// The tool that a call to an undeclared `name` was most likely meant for. It is only a suggestion.
    pub fn nearest(&self, name: &str, arguments: &str) -> Option<&str> {
        let name = Name::new(name);
        let given = keys_in(arguments);
        let scored = self.iter().zip(self.comparable_names()).map(|(tool, own)| {
            let mut score = name.likeness(own);
            if !given.is_empty() && keys_taken(&tool.0, &given) == given.len() {
                score += TAKES_ALL_KEYS;
            }
            (score, tool.0.upstream_name())
        });
        most_alike(scored)
    }

    /// Whether `arguments` have keys, and no tool takes any of them.
    pub fn take_none_of(&self, arguments: &str) -> bool {
        let given = keys_in(arguments);
        !given.is_empty() && self.iter().all(|tool| keys_taken(&tool.0, &given) == 0)
    }
}

fn keys_in(arguments: &str) -> BTreeSet<Cow<'_, str>> {
    let members = walk::members(arguments).take(MAX_KEYS);
    members.map(|member| member.key).collect()
}

fn keys_taken(tool: &ToolSpec, given: &BTreeSet<Cow<'_, str>>) -> usize {
    let keys = tool.keys();
    let taken = keys.iter().filter(|key| given.contains(key.as_str()));
    taken.count()
}
