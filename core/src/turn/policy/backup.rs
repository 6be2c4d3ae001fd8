//! What a turn remembers of its failed rounds: what the client gets if asking again brings nothing
//! better, and the calls that the model has been asked about.

use toolgate_parser::Attempt;

use super::values::CallValues;
use crate::turn::round::{Evidence, is_cut};
use crate::{Call, CallKey, Error, Stop, Verdict};

/// What a client is given when the retries are spent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::turn) enum HandOverMode {
    /// The client gets an error.
    Never,
    /// What it would have had with no gateway: a whole native call as written, or the text.
    AsWritten,
    /// The same, and a whole call that was written as text becomes a call too. The client is known
    /// to tell its model of a bad call.
    ToAgent,
}

#[derive(Debug)]
pub(in crate::turn) struct Backup {
    pub(super) mode: HandOverMode,
    /// The latest whole calls that were not delivered and that the client may get, as written.
    pub(super) calls: Vec<Call>,
    /// The text to hand over if there is no such call.
    pub(super) text: Option<String>,
    /// How the turn would have ended without its last retry or change of target. It is used if that
    /// fails too.
    pub(in crate::turn) result: Option<Result<Stop, Error>>,
    /// In this turn, the server has counted tokens for a reply and sent none of them.
    pub(in crate::turn) was_swallowed: bool,
    /// Valid calls that were withheld because a call before them was not, and that have not come again.
    pub(in crate::turn) valid_siblings: Vec<Call>,
    /// The calls that go out as written if the model repeats them.
    asked_about: Vec<CallKey>,
    /// The values of the first calls that failed, which the prose that the client has had refers
    /// to.
    first_values: Vec<CallValues>,
}

impl Backup {
    pub(in crate::turn) fn new(mode: HandOverMode) -> Self {
        Self {
            mode,
            calls: Vec::new(),
            text: None,
            result: None,
            was_swallowed: false,
            valid_siblings: Vec::new(),
            asked_about: Vec::new(),
            first_values: Vec::new(),
        }
    }

    /// Remembers the calls of a round that has failed.
    pub(in crate::turn) fn keep(&mut self, round: &Evidence) {
        let withheld = round.withheld.iter().map(|(call, _)| call);
        let attempts = round.refused.iter().map(|(_, attempt)| attempt);

        let mut calls: Vec<Call> = withheld.clone().cloned().collect();
        if calls.is_empty() {
            for call in attempts
                .clone()
                .filter_map(|attempt| self.call_to_hand_over(attempt))
            {
                if !calls.contains(call) {
                    calls.push(call.clone());
                }
            }
        }
        if !calls.is_empty() {
            self.calls = calls;
        }
        if let Some((verdict, attempt)) = round.refused.first() {
            let is_whole_text =
                !attempt.is_native && !is_cut(*verdict) && !attempt.text.trim().is_empty();
            self.text = Some(if is_whole_text {
                attempt.text.clone()
            } else {
                did_not_run(&attempt.name, *verdict)
            });
        } else if let Some((call, _)) = round.withheld.first() {
            self.text = Some(did_not_run(&call.name, Verdict::SchemaMismatch));
        }

        for (call, mismatch) in &round.withheld {
            if mismatch.is_none() && !self.was_asked_about(call) {
                self.valid_siblings.push(call.clone());
            }
        }
        let repeatable = attempts
            .clone()
            .filter(|attempt| attempt.runs_if_repeated)
            .flat_map(|attempt| &attempt.call);
        self.asked_about
            .extend(withheld.clone().chain(repeatable).map(Call::key));
        if self.first_values.is_empty() {
            let failed = attempts
                .chain(round.last_block())
                .map(CallValues::of_attempt);
            self.first_values = withheld.map(CallValues::of_call).chain(failed).collect();
        }
    }

    /// Whether the model has been asked about this very call. If it makes it again, it means it.
    pub(in crate::turn) fn was_asked_about(&self, call: &Call) -> bool {
        !self.asked_about.is_empty() && self.asked_about.contains(&call.key())
    }

    /// Whether `call` has other values than the calls that it replaces.
    pub(in crate::turn) fn has_changed(&self, call: &Call) -> bool {
        !self.first_values.is_empty()
            && !self
                .first_values
                .iter()
                .any(|values| values.are_those_of(call))
    }

    pub(in crate::turn) fn note_delivered(&mut self, call: &Call) {
        if self.valid_siblings.is_empty() {
            return;
        }
        let key = call.key();
        if let Some(at) = self
            .valid_siblings
            .iter()
            .position(|sibling| sibling.key() == key)
        {
            self.valid_siblings.remove(at);
        }
    }

    pub(in crate::turn) fn held_bytes(&self) -> usize {
        let calls = self.calls.iter().chain(&self.valid_siblings);
        // The keys and the values are about as large as the calls.
        3 * calls.map(|call| call.arguments.len()).sum::<usize>()
            + self.text.as_ref().map_or(0, String::len)
    }

    fn call_to_hand_over<'a>(&self, attempt: &'a Attempt) -> Option<&'a Call> {
        match self.mode {
            HandOverMode::ToAgent => attempt.call.as_ref(),
            HandOverMode::AsWritten if attempt.is_native => attempt.call.as_ref(),
            HandOverMode::AsWritten | HandOverMode::Never => None,
        }
    }
}

/// What the client reads in place of a call that cannot go out in any form.
fn did_not_run(name: &str, verdict: Verdict) -> String {
    format!("(The model's call to {name:?} did not run: {verdict}.)")
}
