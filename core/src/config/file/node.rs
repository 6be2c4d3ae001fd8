//! A value of a TOML file with its place, so that every error names a line and a key.

use std::fmt::Display;

use serde_json::{Number, Value};
use toml::de::{DeTable, DeValue};

use crate::Error;

#[derive(Clone)]
pub(super) struct Node<'a> {
    source: &'a str,
    /// Where its key begins, or where it does if it has none.
    at: usize,
    /// Such as `routes[2].use`, with the first item as 1.
    path: String,
    pub(super) key: &'a str,
    value: &'a DeValue<'a>,
}

/// Parses the file. A syntax error is reworded, since the library's report quotes the whole line,
/// which may hold a key.
pub(super) fn parse(source: &str) -> Result<DeValue<'_>, Error> {
    let table = DeTable::parse(source).map_err(|error| {
        let line = line_at(source, error.span().map_or(0, |span| span.start));
        let text = source.lines().nth(line - 1).unwrap_or_default().trim();
        let key = match text.split_once('=') {
            Some((key, _)) => format!(", {:.80}", key.trim()),
            None if text.starts_with('[') => format!(", {text:.80}"),
            None => String::new(),
        };
        Error::invalid_request(format!(
            "line {line}{key}: this is not valid TOML: {}",
            error.message()
        ))
    })?;
    Ok(DeValue::Table(table.into_inner()))
}

fn line_at(source: &str, at: usize) -> usize {
    1 + source
        .bytes()
        .take(at)
        .filter(|&byte| byte == b'\n')
        .count()
}

impl<'a> Node<'a> {
    pub(super) fn root(source: &'a str, value: &'a DeValue<'a>) -> Self {
        Self {
            source,
            at: 0,
            path: String::new(),
            key: "",
            value,
        }
    }

    pub(super) fn fault(&self, words: impl Display) -> Error {
        let comma = if self.path.is_empty() { "" } else { ", " };
        let message = format!(
            "line {}{comma}{:.200}: {words}",
            line_at(self.source, self.at),
            self.path
        );
        Error::invalid_request(message.replace(char::is_control, " "))
    }

    /// A table's members, in the file's order.
    pub(super) fn members(&self) -> Result<Vec<Self>, Error> {
        let DeValue::Table(table) = self.value else {
            return Err(self.mistyped("a table"));
        };
        let dot = if self.path.is_empty() { "" } else { "." };
        let mut members = Vec::from_iter(table.iter().map(|(key, value)| Self {
            source: self.source,
            at: key.span().start,
            path: format!("{}{dot}{}", self.path, key.get_ref()),
            key: key.get_ref(),
            value: value.get_ref(),
        }));
        members.sort_by_key(|member| member.at);
        Ok(members)
    }

    /// A table that may have only the `known` keys, in any letter case.
    pub(super) fn fields(&self, known: &[&str]) -> Result<Fields<'a>, Error> {
        let members = self.members()?;
        for (at, member) in members.iter().enumerate() {
            let is_same = |other: &str| other.eq_ignore_ascii_case(member.key);
            if !known.iter().copied().any(is_same) {
                return Err(member.fault(format!(
                    "there is no such key; use one of {}",
                    known.join(", ")
                )));
            }
            if members.iter().take(at).any(|earlier| is_same(earlier.key)) {
                return Err(member.fault("the key is there twice; remove one"));
            }
        }
        Ok(Fields {
            table: self.clone(),
            members,
        })
    }

    /// A list's items. Anything else is a list of one.
    pub(super) fn items(&self) -> Vec<Self> {
        let DeValue::Array(items) = self.value else {
            return vec![self.clone()];
        };
        let items = items.iter().enumerate().map(|(at, item)| Self {
            at: item.span().start,
            path: format!("{}[{}]", self.path, at + 1),
            value: item.get_ref(),
            ..self.clone()
        });
        items.collect()
    }

    pub(super) fn string(&self) -> Result<&'a str, Error> {
        match self.value {
            DeValue::String(text) if text.trim().is_empty() => {
                Err(self.fault("it is empty; fill it in"))
            }
            DeValue::String(text) => Ok(text.trim()),
            _ => Err(self.mistyped("a string in quotes")),
        }
    }

    /// The value as a flag would have it, with commas between a list's items.
    pub(super) fn text(&self) -> Result<String, Error> {
        match self.value {
            DeValue::Array(_) => Ok(self
                .items()
                .iter()
                .map(Self::string)
                .collect::<Result<Vec<_>, _>>()?
                .join(",")),
            DeValue::Integer(_) | DeValue::Float(_) | DeValue::Boolean(_) => {
                Ok(self.json()?.to_string())
            }
            _ => self.string().map(Into::into),
        }
    }

    /// A single value as it is written, even if it is empty or has spaces at its ends.
    pub(super) fn exact_text(&self) -> Result<String, Error> {
        match self.value {
            DeValue::String(text) => Ok(text.to_string()),
            DeValue::Array(_) => Err(self.mistyped("a string in quotes")),
            _ => self.text(),
        }
    }

    /// The text, as `parse` reads it. The error leaves the value out, since it may be a key.
    pub(super) fn read<T>(&self, parse: impl Fn(&str) -> Result<T, String>) -> Result<T, Error> {
        parse(&self.text()?).map_err(|advice| self.fault(advice))
    }

    pub(super) fn json(&self) -> Result<Value, Error> {
        let value = match self.value {
            DeValue::String(text) => Some(text.as_ref().into()),
            DeValue::Boolean(flag) => Some((*flag).into()),
            DeValue::Integer(number) => i64::from_str_radix(number.as_str(), number.radix())
                .ok()
                .map(Into::into),
            DeValue::Float(number) => number
                .as_str()
                .parse()
                .ok()
                .and_then(Number::from_f64)
                .map(Into::into),
            DeValue::Datetime(_) => None,
            DeValue::Array(_) => Some(
                self.items()
                    .iter()
                    .map(Self::json)
                    .collect::<Result<_, _>>()?,
            ),
            DeValue::Table(_) => {
                let member = |node: &Self| Ok((node.key, node.json()?));
                Some(
                    self.members()?
                        .iter()
                        .map(member)
                        .collect::<Result<_, Error>>()?,
                )
            }
        };
        value.ok_or_else(|| self.fault("JSON has no such value; use a string or a plain number"))
    }

    fn mistyped(&self, wanted: &str) -> Error {
        self.fault(format!(
            "write {wanted} here, in place of this {}",
            self.value.type_str()
        ))
    }
}

pub(super) struct Fields<'a> {
    pub(super) table: Node<'a>,
    members: Vec<Node<'a>>,
}

impl<'a> Fields<'a> {
    pub(super) fn get(&self, key: &str) -> Option<&Node<'a>> {
        self.members
            .iter()
            .find(|member| member.key.eq_ignore_ascii_case(key))
    }

    pub(super) fn require(&self, key: &str, example: &str) -> Result<&Node<'a>, Error> {
        self.get(key).ok_or_else(|| {
            self.table
                .fault(format!("{key} is missing; add {key} = {example}"))
        })
    }

    /// The members of the table under `key`, if there is one.
    pub(super) fn members_of(&self, key: &str) -> Result<Vec<Node<'a>>, Error> {
        self.get(key).map_or(Ok(Vec::new()), Node::members)
    }
}
