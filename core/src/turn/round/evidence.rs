//! What one round has shown. The policy reads it when the round ends.

use toolgate_parser::Attempt;

use super::repetition::WatchedText;
use crate::{Call, CallKey, Channel, Error, Format, Rejection, Stop, Verdict};

#[derive(Debug, Default)]
pub(in crate::turn) struct Evidence {
    /// The model has produced something, whether or not it was shown.
    pub(in crate::turn) has_content: bool,
    pub(in crate::turn) prose: WatchedText,
    pub(in crate::turn) reasoning: WatchedText,
    pub(super) has_signature: bool,
    pub(super) has_native_call: bool,
    /// The markup of the last valid call in the answer's text.
    pub(super) text_format: Option<Format>,
    /// The round was cut because one of those two repeats without end.
    pub(in crate::turn) is_looping: bool,
    /// No tool may be called, and the whole answer is a call.
    pub(in crate::turn) is_stray_call: bool,
    /// The calls of blocks that the model may only have quoted.
    pub(in crate::turn) doubtful: Vec<Call>,
    /// The calls of a round that was asked to confirm such blocks. They wait for its end.
    pub(super) unconfirmed: Vec<Call>,
    /// The retry of an empty reply made the model repeat a call whose result it has just had.
    pub(in crate::turn) has_repeated_answered_call: bool,
    /// Calls that were surely meant, and failed the gate.
    pub(in crate::turn) refused: Vec<(Verdict, Attempt)>,
    /// The last block that failed after prose. It may be only an example.
    last_example: Option<Attempt>,
    pub(super) ends_with_failed_block: bool,
    /// A call that does not fit its schema and all calls after it, each with its mismatch if it has one.
    pub(in crate::turn) withheld: Vec<(Call, Option<String>)>,
    /// Each text call that passed the gate, and whether it was repaired after that.
    text_calls: Vec<(CallKey, bool)>,
    /// What the server said when its own call parser failed.
    pub(in crate::turn) server_failure: Option<String>,
    /// The whole answer of a constrained round.
    pub(super) constrained: String,
}

impl Evidence {
    pub(super) fn add_rejection(&mut self, rejection: &Rejection) {
        let Some(attempt) = rejection.attempt.as_deref().cloned() else {
            return;
        };
        if rejection.verdict == Verdict::Quotation {
            self.doubtful.extend(attempt.call);
        } else if rejection.hard {
            self.refused.push((rejection.verdict, attempt));
        } else if rejection.channel != Channel::Text(Format::BareJson) {
            self.last_example = Some(attempt);
        }
    }

    /// Notes a call, and says whether a repair has made it equal to an earlier one. Native calls
    /// are separate calls even if they are equal.
    pub(super) fn is_mended_twin(&mut self, call: &Call, is_mended: bool) -> bool {
        if call.channel == Channel::Native {
            return false;
        }
        let key = call.key();
        let is_twin = self
            .text_calls
            .iter()
            .any(|(other, was_mended)| *other == key && (is_mended || *was_mended));
        self.text_calls.push((key, is_mended));
        is_twin
    }

    pub(in crate::turn) fn has_prose(&self) -> bool {
        !self.prose.tail().trim().is_empty()
    }

    /// Whether the round, which ended with `result`, is an answer in words and not an attempt at a call.
    pub(in crate::turn) fn is_answer(&self, result: &Result<Stop, Error>) -> bool {
        match result {
            Ok(Stop::Refusal | Stop::Pause) => true,
            Ok(_) => self.has_prose() && !self.is_looping && self.refused.is_empty(),
            Err(_) => false,
        }
    }

    pub(in crate::turn) fn has_cut_call(&self) -> bool {
        self.refused.iter().any(|(verdict, _)| is_cut(*verdict))
    }

    /// The failed block that the prose ends with.
    pub(in crate::turn) fn last_block(&self) -> Option<&Attempt> {
        if self.ends_with_failed_block {
            self.last_example.as_ref()
        } else {
            None
        }
    }

    /// The declared tool that the round's one failed call was plainly meant for. Several failed calls
    /// count as one if all are to the tool that the model meant `before`, because a small model
    /// that is asked again often tries several forms of its call.
    pub(in crate::turn) fn meant_tool(&self, before: Option<&str>) -> Option<&str> {
        let mut tools = self.refused.iter().map(|(verdict, attempt)| match verdict {
            Verdict::SchemaMismatch | Verdict::InvalidArguments => attempt.tool.as_deref(),
            _ => None,
        });
        let first = tools.next()??;
        if !tools.all(|tool| tool == Some(first) && tool == before) {
            return None;
        }
        Some(first)
    }

    /// Whether a refused call lacks a value that a grammar would force the model to invent.
    pub(in crate::turn) fn lacks_values(&self) -> bool {
        self.refused.iter().any(|(_, attempt)| attempt.lacks_values)
    }

    /// Whether the model has replied with nothing.
    pub(in crate::turn) fn is_silent(&self) -> bool {
        !self.has_prose() && !self.is_looping && self.refused.is_empty() && self.withheld.is_empty()
    }

    pub(super) fn held_bytes(&self) -> usize {
        let attempts = self
            .refused
            .iter()
            .map(|(_, attempt)| attempt)
            .chain(&self.last_example);
        let withheld = self.withheld.iter().map(|(call, _)| call);
        let calls = attempts
            .clone()
            .flat_map(|attempt| &attempt.call)
            .chain(withheld)
            .chain(&self.doubtful)
            .chain(&self.unconfirmed);
        self.prose.held_bytes()
            + self.reasoning.held_bytes()
            + self.constrained.len()
            + attempts.map(|attempt| attempt.text.len()).sum::<usize>()
            + calls.map(|call| call.arguments.len()).sum::<usize>()
    }
}

/// Whether the reply ended inside the call.
pub(in crate::turn) fn is_cut(verdict: Verdict) -> bool {
    matches!(
        verdict,
        Verdict::TruncatedCall | Verdict::TruncatedNativeCall
    )
}
