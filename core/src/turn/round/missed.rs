//! Collects the calls that did not run in a round that delivered others. The client never sees
//! them, so the model would assume that they ran. The next request gets a note about them, after
//! the results of the others.

use std::sync::Arc;

use toolgate_parser::hints;
use toolgate_parser::{LeftOutReason, escape_markers};

use crate::config::Settings;
use crate::io::excerpt;
use crate::turn::{LeftOut, TurnPlan};
use crate::upstreams::Quirk;
use crate::{Rejection, Verdict};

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
    /// The tool of the round's first call.
    first_tool: Option<String>,
    /// The tools of calls that must wait for the first call's result, each named once.
    postponed: Vec<String>,
    /// The marker that opens a call, if the model writes its calls as text.
    call_marker: Option<&'static str>,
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

    pub(super) fn add_left_out(&mut self, calls: &[LeftOut], has_more: bool, plan: &TurnPlan) {
        self.has_more |= has_more;
        for call in calls {
            let is_new_step =
                !call.name.is_empty() && call.reason != LeftOutReason::Runaway.as_str();
            if is_new_step && plan.quirks().has(Quirk::OneCall) {
                self.postpone(&call.name, plan);
                continue;
            }
            let arguments = excerpt(&call.arguments, MAX_ARGUMENTS_CHARS, &plan.settings);
            let line = hints::left_out_call(&call.name, &arguments, call.reason);
            self.push(excerpt(&line, MAX_LINE_CHARS, &plan.settings));
        }
    }

    pub(super) fn note_first_call(&mut self, tool: &str) {
        self.first_tool.get_or_insert_with(|| tool.to_owned());
    }

    /// Adds a call that the model wrote before it had the first call's result. Its arguments are not kept,
    /// because a model that is shown the values that it invented copies them.
    fn postpone(&mut self, tool: &str, plan: &TurnPlan) {
        self.call_marker = plan.call_marker();
        let name = plan.conversation.toolbox.upstream_name(tool);
        let name = excerpt(name, MAX_ARGUMENTS_CHARS, &plan.settings);
        let name = hints::postponed_tool(&name, self.first_tool.as_deref() == Some(tool));
        if self.postponed.len() < MAX_NAMED && !self.postponed.contains(&name) {
            self.postponed.push(name);
        }
    }

    /// The note quotes the model, so any markers in it are escaped.
    pub(in crate::turn) fn note(&self) -> Option<Arc<str>> {
        let mut parts = Vec::new();
        if !self.lines.is_empty() || self.has_more {
            let sentences = self.lines.join(" ");
            parts.push(hints::missed_calls(
                &escape_markers(&sentences),
                self.has_more,
            ));
        }
        if !self.postponed.is_empty() {
            let tools = self.postponed.join(", ");
            parts.push(hints::postponed_calls(
                &escape_markers(&tools),
                self.call_marker,
            ));
        }
        if parts.is_empty() {
            return None;
        }
        Some(parts.join("\n").into())
    }

    fn push(&mut self, line: String) {
        if self.lines.len() == MAX_NAMED {
            self.has_more = true;
        } else if !self.lines.contains(&line) {
            self.lines.push(line);
        }
    }
}
