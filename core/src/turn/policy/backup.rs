//! What the client gets if asking again brings nothing better, so that a retry never makes a turn worse.

use toolgate_parser::internal::json::walk;

use crate::turn::round::{Evidence, is_cut};
use crate::{Call, Error, Stop};

#[derive(Debug)]
pub(in crate::turn) struct Backup {
    /// The client tells its model of a bad call itself.
    pub(super) is_for_agent: bool,
    /// The latest whole calls that were not delivered, as written.
    pub(super) calls: Vec<Call>,
    /// The text to hand over if there is no such call.
    pub(super) text: Option<String>,
    /// How the turn would have ended if it had not gone on to another target or form. It stands if that fails.
    pub(in crate::turn) result: Option<Result<Stop, Error>>,
    /// The server has swallowed a reply in this turn.
    pub(in crate::turn) was_swallowed: bool,
}

impl Backup {
    pub(in crate::turn) fn new(is_for_agent: bool) -> Self {
        Self {
            is_for_agent,
            calls: Vec::new(),
            text: None,
            result: None,
            was_swallowed: false,
        }
    }

    /// Keeps a round's calls. Those that passed the gate may go to anyone, and the others only to an agent.
    pub(in crate::turn) fn keep(&mut self, round: &Evidence) {
        let refused = if self.is_for_agent {
            round.refused.as_slice()
        } else {
            &[]
        };
        let mut calls: Vec<Call> = round
            .withheld
            .iter()
            .map(|(call, _)| call.clone())
            .collect();
        if calls.is_empty() {
            for call in refused
                .iter()
                .filter_map(|(_, attempt)| attempt.call.as_ref())
            {
                if !calls.contains(call) {
                    calls.push(call.clone());
                }
            }
        }
        if !calls.is_empty() {
            self.calls = calls;
        }
        if let Some((verdict, attempt)) = refused.first() {
            self.text = Some(
                if attempt.is_native || is_cut(*verdict) || attempt.text.trim().is_empty() {
                    format!(
                        "(The model's call to {:?} did not run: {verdict}.)",
                        attempt.name
                    )
                } else {
                    attempt.text.clone()
                },
            );
        }
    }

    /// Whether the model has been asked about this very call, and makes it again.
    pub(super) fn has(&self, call: &Call) -> bool {
        self.calls.iter().any(|own| {
            own.name == call.name && walk::tokens(&own.arguments).eq(walk::tokens(&call.arguments))
        })
    }

    pub(in crate::turn) fn held_bytes(&self) -> usize {
        let calls: usize = self.calls.iter().map(|call| call.arguments.len()).sum();
        calls + self.text.as_ref().map_or(0, String::len)
    }
}
