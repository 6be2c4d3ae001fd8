//! From the name a model gave to the tool it meant.

use crate::types::event::Repair;
use crate::types::tool::{ToolSpec, Tools};

/// The tool with this name or alias, else the only one that has it in another letter case.
pub(super) fn find<'a>(tools: &'a Tools, name: &str) -> Option<(&'a ToolSpec, Option<Repair>)> {
    let mut alike = tools.alike(name);
    if let Some(tool) = alike
        .clone()
        .find(|tool| tool.upstream_name() == name)
        .or_else(|| tools.get(name))
    {
        return Some((tool, None));
    }
    alike
        .next()
        .filter(|_| alike.next().is_none())
        .map(|tool| (tool, Some(Repair::NameCase)))
}
