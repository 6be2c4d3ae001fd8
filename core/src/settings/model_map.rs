//! Turns the model name that a client sends into one that the upstream has.

use std::fmt;
use std::str::FromStr;

use serde::Serialize;

use super::catalog::{self, Model};
use super::server::ModelServer;

const MAX_ROWS: usize = 200;
pub(crate) const MAX_NAME_CHARS: usize = 200;

/// Aliases in the order given, and the target of every other name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct ModelMap {
    pub(crate) entries: Vec<Row>,
    /// Empty when there is none.
    pub(crate) fallback: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Row {
    pub(crate) alias: String,
    pub(crate) target: String,
}

/// What is wrong with one field of a map.
#[derive(Debug, Serialize)]
pub(crate) struct RowError {
    /// `None` for the fallback and for the map as a whole.
    index: Option<usize>,
    field: &'static str,
    value: String,
    message: String,
}

/// The step that chose a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Match {
    /// A route of the config file.
    Routed,
    Alias,
    Listed,
    Fallback,
    FirstModel,
    Nothing,
}

impl ModelMap {
    pub(crate) fn resolve(&self, requested: &str, upstream: &ModelServer) -> (String, Match) {
        let (listed, takes_any) = (&*upstream.catalog, upstream.profile.takes_any_model);
        let name = without_groups(requested);
        if let Some(row) = self.row(name) {
            return (spelled_as_listed(&row.target, listed), Match::Alias);
        }
        if let Some(found) =
            catalog::spelling(listed, requested).or_else(|| catalog::spelling(listed, name))
        {
            return (found, Match::Listed);
        }
        if takes_any && listed.is_empty() {
            return (name.to_owned(), Match::Listed);
        }
        if !self.fallback.is_empty() {
            return (spelled_as_listed(&self.fallback, listed), Match::Fallback);
        }
        let mut chat_models = listed.iter().filter(|model| model.chat);
        match (chat_models.next(), chat_models.next()) {
            (Some(first), second) if takes_any || second.is_none() => {
                (first.id.clone(), Match::FirstModel)
            }
            _ => (name.to_owned(), Match::Nothing),
        }
    }

    /// The row whose alias is `name`.
    pub(crate) fn row(&self, name: &str) -> Option<&Row> {
        let key = alias_key(name);
        self.entries.iter().find(|row| alias_key(&row.alias) == key)
    }

    pub(crate) fn targets(&self) -> impl Iterator<Item = &str> {
        let fallback = Some(self.fallback.as_str()).filter(|name| !name.is_empty());
        self.entries
            .iter()
            .map(|row| row.target.as_str())
            .chain(fallback)
    }

    /// Every bad field. Targets are checked against `listed` unless it is empty.
    pub(crate) fn errors(&self, listed: &[Model]) -> Vec<RowError> {
        let mut errors = Vec::new();
        let mut report = |index, field, value: &str, message: Option<String>| {
            let value = value.chars().take(2 * MAX_NAME_CHARS).collect();
            errors.extend(message.map(|message| RowError {
                index,
                field,
                value,
                message,
            }));
        };
        if self.entries.len() > MAX_ROWS {
            let message = format!("a map has at most {MAX_ROWS} rows");
            report(
                None,
                "entries",
                &self.entries.len().to_string(),
                Some(message),
            );
            return errors;
        }
        let keys: Vec<String> = self
            .entries
            .iter()
            .map(|row| alias_key(&row.alias))
            .collect();
        for (index, (row, key)) in self.entries.iter().zip(&keys).enumerate() {
            let earlier = keys.iter().take(index).position(|other| other == key);
            let fault = name_fault(&row.alias, "alias", &[',', '=', '*'])
                .or_else(|| {
                    key.is_empty()
                        .then(|| "the alias is empty without its [...] group".into())
                })
                .or_else(|| {
                    earlier.map(|at| format!("the alias is already used in row {}", at + 1))
                });
            report(Some(index), "alias", &row.alias, fault);
            report(
                Some(index),
                "target",
                &row.target,
                target_fault(&row.target, listed),
            );
        }
        if !self.fallback.is_empty() {
            report(
                None,
                "fallback",
                &self.fallback,
                target_fault(&self.fallback, listed),
            );
        }
        errors
    }
}

impl FromStr for ModelMap {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut map = Self::default();
        for pair in text
            .split([',', '\n'])
            .map(str::trim)
            .filter(|pair| !pair.is_empty())
        {
            match pair
                .split_once('=')
                .map(|(alias, target)| (alias.trim(), target.trim()))
            {
                None | Some((_, "")) => return Err(format!("write {pair:?} as alias=target")),
                Some(("*", _)) if !map.fallback.is_empty() => {
                    return Err("it has two * rows".into());
                }
                Some(("*", target)) => map.fallback = target.into(),
                Some((alias, target)) => map.entries.push(Row {
                    alias: alias.into(),
                    target: target.into(),
                }),
            }
        }
        match map.errors(&[]).first() {
            Some(error) => Err(format!("{} ({:?})", error.message, error.value)),
            None => Ok(map),
        }
    }
}

impl fmt::Display for ModelMap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = self
            .entries
            .iter()
            .map(|row| format!("{}={}", row.alias, row.target));
        let fallback = (!self.fallback.is_empty()).then(|| format!("*={}", self.fallback));
        f.write_str(&rows.chain(fallback).collect::<Vec<_>>().join(","))
    }
}

/// Takes off trailing groups, such as the `[1m]` that Claude Code adds.
pub(crate) fn without_groups(name: &str) -> &str {
    let mut name = name.trim();
    while let Some((before, _)) = name
        .strip_suffix(']')
        .and_then(|open| open.rsplit_once('['))
    {
        name = before.trim_end();
    }
    name
}

fn alias_key(alias: &str) -> String {
    without_groups(alias).to_lowercase()
}

pub(super) fn spelled_as_listed(target: &str, listed: &[Model]) -> String {
    catalog::spelling(listed, target).unwrap_or_else(|| target.to_owned())
}

fn name_fault(name: &str, field: &str, forbidden: &[char]) -> Option<String> {
    if name.is_empty() {
        return Some(format!("the {field} is empty or not a string"));
    }
    if name.chars().count() > MAX_NAME_CHARS {
        return Some(format!(
            "the {field} is longer than {MAX_NAME_CHARS} characters"
        ));
    }
    let bad = name
        .chars()
        .find(|c| c.is_control() || forbidden.contains(c))?;
    Some(format!("the {field} cannot hold {bad:?}"))
}

fn target_fault(target: &str, listed: &[Model]) -> Option<String> {
    let unknown = || !listed.is_empty() && catalog::spelling(listed, target).is_none();
    name_fault(target, "target", &[','])
        .or_else(|| unknown().then(|| "the upstream does not list this model".into()))
}
