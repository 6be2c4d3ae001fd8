//! Assembles calls that arrive as fragments to append: OpenAI's `tool_calls` and Anthropic's
//! `tool_use`.
//!
//! Servers leave out, repeat and reuse indexes, ids and names, so none of them alone shows where a
//! new call starts. Balanced JSON does not end a call either, since it may be only a prefix. A call
//! is released when it is whole and the next has begun, or at the round's end. Calls are released
//! in the order they began.

use std::collections::VecDeque;

use super::arguments::Fragments;
use super::{MAX_COPIES, MAX_REMEMBERED, judge, remember};
use crate::gate::Gate;
use crate::round::Round;
use crate::text::Flow;
use crate::types::event::Cut;

/// The fields of a fragment that identify its call. An absent id or name is empty.
#[derive(Clone, Debug, Default)]
pub(crate) struct CallHead {
    pub(crate) index: Option<u64>,
    pub(crate) id: String,
    pub(crate) name: String,
    /// The Anthropic block that opened the call.
    pub(crate) block: Option<Box<str>>,
    /// Code running on the server made the call and waits for its result, so it is exempt from the
    /// limit on calls and from the check for duplicates.
    pub(crate) is_programmatic: bool,
}

#[derive(Clone, Debug)]
struct Pending {
    head: CallHead,
    arguments: Fragments,
    /// Another call has taken its index.
    superseded: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Deltas {
    pending: VecDeque<Pending>,
    /// The calls that have been released, or that began after the limit on calls was reached.
    gone: VecDeque<CallHead>,
    /// The arguments of the last call that was released. Some servers send them a second time.
    last_arguments: String,
    copies: usize,
    /// A head that repeats that of a released call. It starts a new call only if arguments follow.
    repeated: Option<CallHead>,
    past_cap: usize,
}

impl Deltas {
    #[inline]
    pub(crate) fn push(&mut self, head: &CallHead, fragment: &str, round: &mut Round) {
        self.add(head, fragment, round);
        if round.reports_progress() {
            self.report_progress(round);
        }
    }

    #[inline(never)]
    fn report_progress(&self, round: &mut Round) {
        for Pending {
            head, arguments, ..
        } in self.pending.iter().filter(|call| !call.superseded)
        {
            let bytes = arguments.as_str().len();
            round.native_progress(head.index, &head.name, bytes, || arguments.settled().into());
        }
    }

    #[inline(always)]
    fn add(&mut self, head: &CallHead, fragment: &str, round: &mut Round) {
        match self.pending.back_mut() {
            // Nearly every fragment has no name and continues the last call.
            Some(call) if head.name.is_empty() && call.is_open_to(head) => {
                call.extend(head, fragment, round);
                if self.past_cap == 0 && !call.runs_away(round) && !call.arguments.is_too_deep() {
                    return;
                }
            }
            _ => self.route(head, fragment, round),
        }
        self.release_followed(round);
    }

    /// Called before text of the answer. Such text shows that the whole calls before it have ended,
    /// so they are released.
    #[inline(always)]
    pub(crate) fn before_text(&mut self, text: &str, round: &mut Round) {
        if !self.pending.is_empty() && !text.trim().is_empty() {
            self.release_over(round);
        }
    }

    #[inline(never)]
    fn release_over(&mut self, round: &mut Round) {
        self.release_while(round, |call, _, _| call.is_over());
    }

    fn route(&mut self, head: &CallHead, fragment: &str, round: &mut Round) {
        let open = self.pending.iter().rposition(|call| call.is_open_to(head));
        if let Some(at) = open
            && self.pending[at].has_name_continued_by(head, fragment, round.gate())
        {
            return self.pending[at].extend(head, fragment, round);
        }
        if open.is_some_and(|at| self.pending[at].is_ended_by(head, fragment)) {
            self.release_over(round);
        }
        let open = self.pending.iter().rposition(|call| call.is_open_to(head));
        let Some(call) = open.and_then(|at| self.pending.get_mut(at)) else {
            return self.push_with_none_open(head, fragment, round);
        };
        if call.is_followed_by(head, fragment, round.gate()) {
            call.superseded = true;
            return self.begin(head, fragment, round);
        }
        call.extend(head, fragment, round);
    }

    /// Releases all pending calls, because no more fragments will come for them.
    pub(crate) fn finish(&mut self, flow: Flow, round: &mut Round) {
        while let Some(call) = self.pending.pop_front() {
            let was_followed = !self.pending.is_empty() || self.past_cap > 0;
            self.release(call, if was_followed { Flow::Stopped } else { flow }, round);
        }
    }

    pub(crate) fn held_bytes(&self) -> usize {
        self.pending
            .iter()
            .map(|call| call.arguments.as_str().len())
            .sum::<usize>()
            + self.last_arguments.len()
    }

    /// Handles a fragment that belongs to no pending call. It either starts a new call, or repeats
    /// part of a released one and is ignored.
    fn push_with_none_open(&mut self, head: &CallHead, fragment: &str, round: &mut Round) {
        let starts_arguments = fragment.trim_start().starts_with('{');
        let is_copy = starts_arguments && fragment == self.last_arguments;
        self.copies += usize::from(is_copy);
        let is_resent = is_copy && self.copies <= MAX_COPIES;
        let is_new = match self.gone.iter().rfind(|gone| gone.has_place_of(head)) {
            None => !(head.name.is_empty() && head.id.is_empty() && fragment.is_empty()),
            Some(_) if head.name.is_empty() => starts_arguments && !is_resent && self.past_cap == 0,
            Some(gone) if head.name != gone.name || gone.has_other_id_than(head) => true,
            Some(gone) => {
                starts_arguments && !(is_resent && !head.id.is_empty() && head.id == gone.id)
            }
        };
        let mut repeated = self.repeated.take();
        if !head.name.is_empty() {
            repeated = None;
        }
        if is_new {
            self.begin(repeated.as_ref().unwrap_or(head), fragment, round);
        } else if fragment.is_empty() {
            self.repeated = repeated.or_else(|| Some(head.clone()));
        }
    }

    fn begin(&mut self, head: &CallHead, fragment: &str, round: &mut Round) {
        if !round.begin_native(&head.name, fragment, head.is_programmatic) {
            self.past_cap += 1;
            return remember(&mut self.gone, head.clone());
        }
        if self.pending.len() == MAX_REMEMBERED
            && let Some(oldest) = self.pending.pop_front()
        {
            self.release(oldest, Flow::Stopped, round);
        }
        let arguments = Fragments::new(round.gate().options().max_depth);
        let mut call = Pending {
            head: head.clone(),
            arguments,
            superseded: false,
        };
        call.extend(head, fragment, round);
        self.pending.push_back(call);
    }

    fn release_followed(&mut self, round: &mut Round) {
        let at_cap = self.past_cap > 0;
        self.release_while(round, |call, is_last, round| {
            call.is_over() && !is_last
                || call.arguments.is_too_deep()
                || at_cap && (call.superseded || call.may_be_whole(round))
        });
        let runs_away = self.pending.iter().any(|call| call.runs_away(round));
        // Interleaved calls may finish before the round is cut, unless the model starts many more
        // calls in the meantime.
        let outlasts = self.past_cap > round.gate().options().max_calls.max(4);
        if runs_away || outlasts || at_cap && self.pending.is_empty() {
            for call in &mut self.pending {
                if call.runs_away(round) {
                    call.arguments.drop_rest();
                }
            }
            self.finish(Flow::Truncated, round);
            round.cut(Cut::Cap);
        }
    }

    fn release_while(
        &mut self,
        round: &mut Round,
        is_due: impl Fn(&Pending, bool, &Round) -> bool,
    ) {
        while self
            .pending
            .front()
            .is_some_and(|call| is_due(call, self.pending.len() == 1, round))
            && let Some(call) = self.pending.pop_front()
        {
            self.release(call, Flow::Interrupted, round);
        }
    }

    fn release(&mut self, call: Pending, flow: Flow, round: &mut Round) {
        let Pending {
            mut head,
            arguments,
            ..
        } = call;
        let (text, objects) = arguments.finish();
        judge(&mut head, &text, &objects, flow, round);
        if self.last_arguments != text {
            self.last_arguments = text;
            self.copies = 0;
        }
        remember(&mut self.gone, head);
    }
}

impl CallHead {
    /// Whether a fragment with head `other` may belong to this call.
    #[inline]
    fn has_place_of(&self, other: &Self) -> bool {
        other.index.is_none()
            || other.index == self.index
            || self.index.is_none() && other.name.is_empty()
    }

    fn has_other_id_than(&self, other: &Self) -> bool {
        !self.id.is_empty() && !other.id.is_empty() && self.id != other.id
    }
}

impl Pending {
    #[inline]
    fn is_open_to(&self, head: &CallHead) -> bool {
        !self.superseded && self.head.has_place_of(head)
    }

    /// Whether a fragment for this call continues its name, which is not yet a declared tool's. The
    /// fragment may hold the next piece of the name or all of it so far.
    fn has_name_continued_by(&self, head: &CallHead, fragment: &str, gate: &Gate) -> bool {
        let (so_far, piece) = (&self.head.name, &head.name);
        if so_far.is_empty() || piece.is_empty() || self.head.has_other_id_than(head) {
            return false;
        }
        if self.arguments.looks_whole() && fragment.trim_start().starts_with('{') {
            return false;
        }
        if piece.len() > so_far.len() && piece.starts_with(so_far) {
            return !gate.knows(so_far) && gate.may_know(piece);
        }
        !(gate.knows(so_far) && gate.knows(piece)) && gate.may_know(&format!("{so_far}{piece}"))
    }

    /// Whether a fragment with this call's index ends it, by naming a tool without continuing its
    /// arguments.
    fn is_ended_by(&self, head: &CallHead, fragment: &str) -> bool {
        let text = self.arguments.as_str();
        let extends = fragment.len() > text.len() && fragment.starts_with(text);
        let may_be_new = fragment.is_empty() || fragment.trim_start().starts_with('{') && !extends;
        !head.name.is_empty() && may_be_new && self.is_over()
    }

    /// Whether a fragment with this call's index starts another call.
    fn is_followed_by(&mut self, head: &CallHead, fragment: &str, gate: &Gate) -> bool {
        if head.name.is_empty() || self.head.name.is_empty() {
            return false;
        }
        let has_new_id = self.head.has_other_id_than(head);
        if head.name != self.head.name {
            // A name may itself come in pieces, before any arguments.
            let both_whole = gate.knows(&self.head.name) && gate.knows(&head.name);
            return has_new_id || both_whole || !self.arguments.as_str().is_empty();
        }
        let starts_over =
            fragment.starts_with('{') && !fragment.starts_with(self.arguments.as_str());
        let is_object = starts_over && fragment.ends_with('}') && fragment.contains(':');
        if !has_new_id {
            let has_ended = self.arguments.is_valid()
                || self.arguments.looks_whole() && fragment.ends_with('}');
            starts_over && !self.arguments.is_placeholder() && has_ended
        } else if self.arguments.is_placeholder() {
            true
        } else if self.arguments.looks_whole() {
            fragment.is_empty() || fragment.trim_start().starts_with('{')
        } else {
            is_object && !self.arguments.can_take(fragment)
        }
    }

    #[inline]
    fn extend(&mut self, head: &CallHead, fragment: &str, round: &mut Round) {
        if !head.name.is_empty() {
            self.extend_name(&head.name);
        }
        if !head.id.is_empty() {
            self.head.id.clone_from(&head.id);
        }
        round.count_generated(fragment.len());
        self.arguments.push(fragment);
        round.check_held(self.arguments.as_str().len() + self.head.name.len());
    }

    fn extend_name(&mut self, piece: &str) {
        if piece.starts_with(&self.head.name) {
            self.head.name.clear();
        }
        self.head.name.push_str(piece);
    }

    fn is_over(&self) -> bool {
        self.superseded || self.arguments.is_whole() && !self.head.name.is_empty()
    }

    /// Whether its arguments hold more concatenated objects than a round may have calls.
    #[inline]
    fn runs_away(&self, round: &Round) -> bool {
        self.arguments.object_count() > round.gate().options().max_calls.saturating_add(MAX_COPIES)
    }

    fn may_be_whole(&self, round: &Round) -> bool {
        self.arguments.looks_whole()
            || self.arguments.is_blank() && round.gate().keys_of(&self.head.name).is_empty()
    }
}
