//! Collects the calls that did not run in a round that delivered others. The client never sees
//! them, so the model would assume that they ran. The next request gets a note about them, after
//! the results of the others.

use std::sync::Arc;

use toolgate_parser::escape_markers;
use toolgate_parser::hints;

use crate::config::Settings;
use crate::io::excerpt;
use crate::turn::LeftOut;
use crate::{Rejection, Verdict};

/// The reason for leaving out the later calls of a model that is not made for parallel calls.
pub(super) const ONE_CALL: &str = "one_call";

const MAX_NAMED: usize = 8;
const MAX_LINE_CHARS: usize = 300;
const MAX_ARGUMENTS_CHARS: usize = 120;

/// The calls of one round that did not run.
#[derive(Debug, Default)]
pub(in crate::turn) struct MissedCalls {
    /// A sentence for each of the first.
    lines: Vec<String>,
    has_more: bool,
    /// The sentence for the last block that failed after prose. That block is only an example,
    /// unless the round is cut because of it.
    last_example: Option<String>,
}

impl MissedCalls {
    pub(super) fn add_rejection(&mut self, rejection: &Rejection, settings: &Settings) {
        if matches!(rejection.verdict, Verdict::Duplicate | Verdict::Quotation) {
            return;
        }
        let line = hints::failed_call(&rejection.name, rejection.verdict, &rejection.detail);
        self.last_example = Some(excerpt(&line, MAX_LINE_CHARS, settings));
        if rejection.hard {
            self.count_last_example();
        }
    }

    /// The last block that failed was a call that the model meant to make.
    pub(super) fn count_last_example(&mut self) {
        if let Some(line) = self.last_example.take() {
            self.push(line);
        }
    }

    pub(super) fn add_left_out(&mut self, calls: &[LeftOut], has_more: bool, settings: &Settings) {
        self.has_more |= has_more;
        for LeftOut {
            name,
            arguments,
            reason,
        } in calls
        {
            // Those arguments were written before the first result, and the model would copy what it had invented.
            let arguments = if *reason == ONE_CALL { "" } else { arguments };
            let arguments = excerpt(arguments, MAX_ARGUMENTS_CHARS, settings);
            let line = hints::left_out_call(name, &arguments, reason);
            self.push(excerpt(&line, MAX_LINE_CHARS, settings));
        }
    }

    /// The note quotes the model, so any markers in it are escaped.
    pub(in crate::turn) fn note(&self) -> Option<Arc<str>> {
        if self.lines.is_empty() && !self.has_more {
            return None;
        }
        Some(hints::missed_calls(&escape_markers(&self.lines.join(" ")), self.has_more).into())
    }

    fn push(&mut self, line: String) {
        if self.lines.len() == MAX_NAMED {
            self.has_more = true;
        } else if !self.lines.contains(&line) {
            self.lines.push(line);
        }
    }
}
