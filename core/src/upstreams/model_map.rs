//! The model map: the user's table of aliases, with its text form and its validation.
//!
//! `routing` applies it to the name that a client sends.

use std::fmt;
use std::str::FromStr;

use serde::Serialize;

use super::catalog::{self, Model};

const MAX_ROWS: usize = 200;
pub(crate) const MAX_NAME_CHARS: usize = 200;

/// Aliases in the order given, and the target of every other name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct ModelMap {
    pub(crate) entries: Vec<Row>,
    /// The target of the `*` row. Empty when there is none.
    pub(crate) default_target: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Row {
    pub(crate) alias: String,
    pub(crate) target: String,
}

/// What is wrong with one field of a map.
#[derive(Debug, Serialize)]
pub(crate) struct RowError {
    /// `None` for the `*` row and for the map as a whole.
    index: Option<usize>,
    field: &'static str,
    value: String,
    message: String,
}

impl ModelMap {
    /// The row whose alias is `name`.
    pub(crate) fn row(&self, name: &str) -> Option<&Row> {
        let key = alias_key(name);
        self.entries.iter().find(|row| alias_key(&row.alias) == key)
    }

    /// The target of the `*` row, if the map has one.
    pub(crate) fn default_target(&self) -> Option<&str> {
        if self.default_target.is_empty() {
            None
        } else {
            Some(&self.default_target)
        }
    }

    /// Every model that the map leads to.
    pub(crate) fn targets(&self) -> impl Iterator<Item = &str> {
        let of_rows = self.entries.iter().map(|row| row.target.as_str());
        of_rows.chain(self.default_target())
    }

    /// Every bad field. Targets are checked against `listed` unless it is empty.
    pub(crate) fn errors(&self, listed: &[Model]) -> Vec<RowError> {
        if self.entries.len() > MAX_ROWS {
            let count = self.entries.len().to_string();
            let message = format!("a map has at most {MAX_ROWS} rows");
            return vec![RowError::new(None, "entries", &count, message)];
        }
        let mut errors = Vec::new();
        let mut earlier_aliases = Vec::new();
        for (index, row) in self.entries.iter().enumerate() {
            if let Err(message) = check_alias(&row.alias, &earlier_aliases) {
                errors.push(RowError::new(Some(index), "alias", &row.alias, message));
            }
            if let Err(message) = check_target(&row.target, listed) {
                errors.push(RowError::new(Some(index), "target", &row.target, message));
            }
            earlier_aliases.push(alias_key(&row.alias));
        }
        if let Some(target) = self.default_target()
            && let Err(message) = check_target(target, listed)
        {
            // The HTTP API calls the target of the `*` row "fallback".
            errors.push(RowError::new(None, "fallback", target, message));
        }
        errors
    }
}

impl RowError {
    fn new(index: Option<usize>, field: &'static str, value: &str, message: String) -> Self {
        Self {
            index,
            field,
            value: value.chars().take(2 * MAX_NAME_CHARS).collect(),
            message,
        }
    }
}

/// Reads `alias=target,...,*=target`.
impl FromStr for ModelMap {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut map = Self::default();
        for pair in text.split([',', '\n']).map(str::trim) {
            if pair.is_empty() {
                continue;
            }
            let (alias, target) = pair.split_once('=').unwrap_or((pair, ""));
            let row = Row {
                alias: alias.trim().into(),
                target: target.trim().into(),
            };
            if row.target.is_empty() {
                return Err(format!("write {pair:?} as alias=target"));
            }
            if row.alias != "*" {
                map.entries.push(row);
            } else if map.default_target().is_some() {
                return Err("it has two * rows".into());
            } else {
                map.default_target = row.target;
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
        let mut rows = Vec::new();
        for row in &self.entries {
            rows.push(format!("{}={}", row.alias, row.target));
        }
        if let Some(target) = self.default_target() {
            rows.push(format!("*={target}"));
        }
        f.write_str(&rows.join(","))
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

fn check_alias(alias: &str, earlier_keys: &[String]) -> Result<(), String> {
    check_name(alias, "alias", &[',', '=', '*'])?;
    let key = alias_key(alias);
    if key.is_empty() {
        return Err("the alias is empty without its [...] group".into());
    }
    match earlier_keys.iter().position(|other| *other == key) {
        Some(at) => Err(format!("the alias is already used in row {}", at + 1)),
        None => Ok(()),
    }
}

fn check_target(target: &str, listed: &[Model]) -> Result<(), String> {
    check_name(target, "target", &[','])?;
    if !listed.is_empty() && catalog::spelling(listed, target).is_none() {
        return Err("the upstream does not list this model".into());
    }
    Ok(())
}

fn check_name(name: &str, field: &str, forbidden: &[char]) -> Result<(), String> {
    if name.is_empty() {
        return Err(format!("the {field} is empty or not a string"));
    }
    if name.chars().count() > MAX_NAME_CHARS {
        return Err(format!(
            "the {field} is longer than {MAX_NAME_CHARS} characters"
        ));
    }
    match name
        .chars()
        .find(|c| c.is_control() || forbidden.contains(c))
    {
        Some(bad) => Err(format!("the {field} cannot hold {bad:?}")),
        None => Ok(()),
    }
}
