//! What the client gets if asking again brings nothing better, so that a retry never makes a turn worse.

use super::evidence::{Evidence, is_cut};
use crate::http::Headers;
use crate::{Call, Error, Stop};

/// How the agents that tell their model of a bad call begin a header field, in lower case.
const AGENTS: &[(&str, &str)] = &[
    ("user-agent", "claude-cli/"),
    ("user-agent", "codex_"),
    ("user-agent", "codex-"),
    ("originator", "codex"),
    ("user-agent", "opencode/"),
    ("user-agent", "qwencode/"),
];

pub(super) fn is_agent(headers: &Headers) -> bool {
    AGENTS.iter().any(|(field, start)| {
        headers
            .get(field)
            .is_some_and(|it| it.to_ascii_lowercase().starts_with(start))
    })
}

#[derive(Debug, Default)]
pub(super) struct Fallback {
    /// The latest whole calls, as written.
    pub(super) calls: Vec<Call>,
    /// How the answer ended that a mere sign has called into doubt.
    pub(super) first_answer: Option<Stop>,
    /// How the turn would have ended, had it not gone on to another target or form. It stands if that fails.
    pub(super) ending: Option<Result<Stop, Error>>,
    pub(super) was_swallowed: bool,
    /// For an agent, what tells of a call that cannot go out.
    pub(super) words: Option<String>,
}

impl Fallback {
    /// Calls that passed the gate may go to anyone, and those that failed it only to an agent.
    pub(super) fn keep(&mut self, round: &Evidence, is_for_agent: bool) {
        let refused = round.refused.iter().filter(|_| is_for_agent);
        let mut calls: Vec<Call> = round
            .withheld
            .iter()
            .map(|(call, _)| call.clone())
            .collect();
        if calls.is_empty() {
            for call in refused
                .clone()
                .filter_map(|(_, attempt)| attempt.call.as_ref())
            {
                calls.extend((!calls.contains(call)).then(|| call.clone()));
            }
        }
        if !calls.is_empty() {
            self.calls = calls;
        }
        if let Some((verdict, attempt)) = refused.clone().next() {
            self.words = Some(
                match attempt.is_native || is_cut(*verdict) || attempt.text.trim().is_empty() {
                    true => format!(
                        "(The model's call to {:?} did not run: {verdict}.)",
                        attempt.name
                    ),
                    false => attempt.text.clone(),
                },
            );
        }
    }

    /// Whether the model has been asked about this very call, and makes it again.
    pub(super) fn has(&self, call: &Call) -> bool {
        let tokens = toolgate_parser::internal::json::walk::tokens;
        self.calls
            .iter()
            .any(|own| own.name == call.name && tokens(&own.arguments).eq(tokens(&call.arguments)))
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.calls
            .iter()
            .map(|call| call.arguments.len())
            .sum::<usize>()
            + self.words.as_ref().map_or(0, String::len)
    }
}
