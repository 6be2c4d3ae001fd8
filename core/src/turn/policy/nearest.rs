//! The declared name or key that a wrong one was most likely meant for. It is only ever a suggestion.

use std::collections::BTreeSet;

use crate::Tools;
use toolgate_parser::internal::json::walk;

const MAX_QUOTED_BYTES: usize = 80;
const MAX_KEYS: usize = 64;
const MAX_SUGGESTIONS: usize = 4;
/// The share of letter pairs, in percent, that makes two names alike.
const LEAST_LIKENESS: usize = 35;

pub(in crate::turn) fn clip(text: &str) -> &str {
    text.split_at(text.floor_char_boundary(MAX_QUOTED_BYTES)).0
}

/// The keys that a tool's schema declares.
pub(in crate::turn) fn keys_of(schema: &str) -> Vec<String> {
    walk::members(walk::get(schema, "properties").unwrap_or_default())
        .map(|it| it.key.into_owned())
        .collect()
}

/// A tool that takes all the call's keys counts as half alike, since agents differ most in their tools' names.
pub(in crate::turn) fn nearest_tool<'a>(
    name: &str,
    arguments: &str,
    tools: &'a Tools,
) -> Option<&'a str> {
    let given: Vec<_> = walk::members(arguments)
        .take(MAX_KEYS)
        .map(|member| member.key)
        .collect();
    let scored = tools
        .iter()
        .filter_map(|tool| tools.spec(tool.name()))
        .map(|tool| {
            let keys = keys_of(tool.schema.as_ref().map_or("", |schema| schema.get()));
            let takes_all =
                !given.is_empty() && given.iter().all(|key| keys.iter().any(|own| own == key));
            (
                likeness(name, &tool.name) + if takes_all { 50 } else { 0 },
                tool.upstream_name(),
            )
        });
    best(scored)
}

/// Whether no tool takes any of the call's keys.
pub(in crate::turn) fn is_foreign(arguments: &str, tools: &Tools) -> bool {
    let given: Vec<_> = walk::members(arguments)
        .take(MAX_KEYS)
        .map(|member| member.key)
        .collect();
    let schemas = tools
        .iter()
        .filter_map(|tool| tools.spec(tool.name())?.schema.as_ref());
    !given.is_empty()
        && schemas
            .flat_map(|schema| keys_of(schema.get()))
            .all(|key| !given.contains(&key.into()))
}

/// Names the valid keys, and the nearest of them to each of `given` that is none.
pub(in crate::turn) fn key_advice<'a>(
    mut valid: Vec<&str>,
    given: impl IntoIterator<Item = &'a str>,
) -> String {
    valid.truncate(MAX_KEYS);
    let suggestions = given
        .into_iter()
        .filter(|key| !valid.contains(key))
        .take(MAX_SUGGESTIONS)
        .filter_map(|key| {
            let nearest = best(valid.iter().map(|own| (likeness(key, own), *own)))?;
            Some(format!(
                "; the nearest to {:?} is {:?}",
                clip(key),
                clip(nearest)
            ))
        });
    let names: Vec<_> = valid.iter().map(|key| clip(key)).collect();
    let names = if names.is_empty() {
        "none".into()
    } else {
        names.join(", ")
    };
    format!("valid keys: {names}{}", suggestions.collect::<String>())
}

fn best<'a>(scored: impl Iterator<Item = (usize, &'a str)>) -> Option<&'a str> {
    let alike = scored.filter(|(score, _)| *score >= LEAST_LIKENESS);
    alike
        .min_by_key(|(score, _)| usize::MAX - score)
        .map(|(_, name)| name)
}

/// Dice's coefficient over pairs of letters, with the two ends counted as letters.
fn likeness(one: &str, other: &str) -> usize {
    let [one, other] = [one, other].map(|name| {
        let letters = clip(name)
            .chars()
            .filter(|c| c.is_alphanumeric())
            .flat_map(char::to_lowercase);
        let letters: Vec<char> = [' '].into_iter().chain(letters).chain([' ']).collect();
        letters
            .windows(2)
            .map(|pair| (pair[0], pair[1]))
            .collect::<BTreeSet<_>>()
    });
    200 * one.intersection(&other).count() / (one.len() + other.len())
}
