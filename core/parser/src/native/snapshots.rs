//! Assembles calls that arrive as snapshots, each holding all the arguments so far: Qwen's
//! `function_call`.
//!
//! Qwen's platform tries to run each call itself, answers that the tool does not exist, and lets
//! the model apologise. So this module matches calls with those result frames, and has the round
//! withhold the text that follows them.

use std::collections::VecDeque;

use super::{CallHead, MAX_COPIES, Objects, judge, remember};
use crate::json::is_valid;
use crate::round::{Owner, Round};
use crate::text::Flow;
use crate::types::event::Cut;

/// The fields of a snapshot that identify its call. An absent id or name is empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SnapshotHead {
    pub(crate) owner: Owner,
    pub(crate) id: String,
    pub(crate) name: String,
}

#[derive(Clone, Debug)]
struct Snapshot {
    head: SnapshotHead,
    arguments: String,
    /// How often its last snapshot has come again.
    copies: usize,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Snapshots {
    open: Option<Snapshot>,
    closed: VecDeque<Snapshot>,
    /// The client's calls that have had no result frame, by name.
    unanswered: Vec<String>,
    has_result: bool,
}

impl Snapshots {
    pub(crate) fn push(&mut self, head: &SnapshotHead, arguments: &str, round: &mut Round) {
        self.add(head, arguments, round);
        if round.reports_progress()
            && let Some(Snapshot {
                head, arguments, ..
            }) = &self.open
            && head.owner == Owner::Client
        {
            round.native_progress(None, &head.name, arguments.len(), || arguments.into());
        }
    }

    fn add(&mut self, head: &SnapshotHead, arguments: &str, round: &mut Round) {
        let max_depth = round.gate().options().max_depth;
        if let Some(open) = self
            .open
            .as_mut()
            .filter(|open| !open.is_followed_by(head, arguments, max_depth))
        {
            return open.update(head, arguments, max_depth);
        }
        if let Some(closed) = self
            .closed
            .iter_mut()
            .find(|closed| closed.is_copied_by(head, arguments))
        {
            closed.copies += 1;
            if closed.copies <= MAX_COPIES {
                return;
            }
        }
        self.close(Flow::Interrupted, round);
        if !round.begin_snapshot(head.owner, &head.name) {
            return round.cut(Cut::Cap);
        }
        self.open = Some(Snapshot {
            head: head.clone(),
            arguments: arguments.to_owned(),
            copies: 0,
        });
    }

    /// Handles a result frame, which has the role `function`. The results of the platform's own
    /// tools have an id.
    pub(crate) fn result(&mut self, name: &str, has_id: bool, round: &mut Round) {
        if self.open.as_ref().is_some_and(|open| {
            open.head.name == name || open.head.name.is_empty() || name.is_empty()
        }) {
            self.close(Flow::Interrupted, round);
        }
        if has_id {
            return;
        }
        self.has_result = true;
        if let Some(at) = self
            .unanswered
            .iter()
            .position(|call| call == name || name.is_empty())
        {
            self.unanswered.remove(at);
        }
        round.intercepted(name);
    }

    /// Called before text of the answer or the reasoning. It cuts the round if every call has had
    /// its result frame.
    #[inline(always)]
    pub(crate) fn before_text(&mut self, is_answer: bool, round: &mut Round) {
        if is_answer && self.open.is_some() {
            self.close(Flow::Interrupted, round);
        }
        let is_waiting = || {
            self.open
                .as_ref()
                .is_some_and(|open| open.head.owner == Owner::Client)
        };
        if self.has_result && round.has_admitted() && self.unanswered.is_empty() && !is_waiting() {
            round.cut(Cut::EarlyStop);
        }
    }

    pub(crate) fn close(&mut self, flow: Flow, round: &mut Round) {
        let Some(call) = self.open.take() else { return };
        let name = &call.head.name;
        round.count_generated(call.arguments.len());
        match call.head.owner {
            Owner::Thought => round.thought_call(),
            Owner::Platform => round.platform_call(name),
            Owner::Client => {
                let mut objects = Objects::new(round.gate().options().max_depth);
                objects.read(&call.arguments);
                let mut head = CallHead {
                    name: name.clone(),
                    ..CallHead::default()
                };
                judge(&mut head, &call.arguments, &objects, flow, round);
                if round.has_admitted() {
                    round.withhold_prose();
                }
                self.unanswered.push(name.clone());
            }
        }
        remember(&mut self.closed, call);
    }

    pub(crate) fn held_bytes(&self) -> usize {
        self.closed
            .iter()
            .chain(&self.open)
            .map(|call| call.arguments.len())
            .sum()
    }
}

impl Snapshot {
    fn is_followed_by(&self, head: &SnapshotHead, arguments: &str, max_depth: usize) -> bool {
        let differs = |open: &str, new: &str| !open.is_empty() && !new.is_empty() && open != new;
        differs(&self.head.id, &head.id)
            || differs(&self.head.name, &head.name)
            || self.head.owner == Owner::Thought && head.owner == Owner::Client
            || self.copies > MAX_COPIES
                && self.head.owner == Owner::Client
                && is_valid(arguments, max_depth)
            || !arguments.starts_with(&self.arguments)
                && (arguments.is_empty() || is_valid(&self.arguments, max_depth))
    }

    fn update(&mut self, head: &SnapshotHead, arguments: &str, max_depth: usize) {
        if self.head.name.is_empty() {
            self.head.name.clone_from(&head.name);
        }
        if !head.id.is_empty() {
            self.head.id.clone_from(&head.id);
            self.head.owner = head.owner;
        }
        self.copies = if arguments == self.arguments {
            self.copies + 1
        } else {
            0
        };
        if arguments.len() >= self.arguments.len() || is_valid(arguments, max_depth) {
            arguments.clone_into(&mut self.arguments);
        }
    }

    /// Whether a snapshot repeats this call. An empty one never does, since every call starts with
    /// one.
    fn is_copied_by(&self, head: &SnapshotHead, arguments: &str) -> bool {
        let same_head = *head == self.head || head.name.is_empty() && head.owner == self.head.owner;
        same_head && self.arguments == arguments && !arguments.is_empty()
    }
}
