//! What becomes of the calls that arrive in an API's own fields.
//!
//! A call that repeats an earlier one under its own index or id is a call of its own. It and the calls
//! after it are withdrawn if the round turns out to be a runaway. It may use the gate and the other
//! modules of `round`.

use super::MAX_REPEATS;
use super::admission::{Admission, BegunCalls};
use super::doubt::Doubt;
use super::judge::{duplicate, judge, label};
use super::ledger::{Entered, Origin};
use super::output::{CallRisk, DraftKey};
use crate::gate::{Arguments, Candidate, Standing};
use crate::types::event::{Call, Channel, Cut};
use crate::types::summary::LeftOutReason;

/// A native call of which no more can come.
#[derive(Debug)]
pub(crate) struct NativeCall<'a> {
    pub(crate) candidate: Candidate,
    /// Its arguments as they came, for a rejection.
    pub(crate) raw: &'a str,
    pub(crate) origin: Origin,
    /// The Anthropic block that opened it.
    pub(crate) block: Option<Box<str>>,
    /// Code running on the server made it and waits for its result, so it is never a twin or a runaway.
    pub(crate) is_programmatic: bool,
}

impl Admission {
    /// Called when a native call begins. If native calls take precedence in this dialect, the
    /// answer's blocks become text and no longer count toward the limit on calls.
    pub(super) fn give_way_to_native(&mut self) {
        let has_won = self.kept.as_ref().is_some_and(|kept| !kept.are_doubtful);
        if !self.native_wins || has_won || self.is_cut() {
            return;
        }
        let held = self.take_held();
        self.kept.get_or_insert_default().are_doubtful = false;
        self.begun = BegunCalls::default();
        if !held.calls.is_empty() {
            self.keep_held_as_text(held, Doubt::AfterDoubtfulBlock);
        }
    }

    pub(super) fn native_call(&mut self, native: NativeCall<'_>) {
        let mut judged = judge(
            &self.gate,
            native.candidate,
            Channel::Native,
            Standing::Intended,
            "",
        );
        let draft = self.drafts.take(DraftKey::Native(native.origin.index));
        label(&mut judged, draft.as_ref(), None);
        let mark = |call: &mut Call| {
            call.id = Some(native.origin.id.clone()).filter(|id| !id.is_empty());
            call.block = native.block;
        };
        let mut call = match judged {
            Ok(call) => call,
            Err(mut rejection) => {
                rejection.raw = native.raw.into();
                if let Some(call) = rejection.attempt.as_mut().and_then(|it| it.call.as_mut()) {
                    mark(call);
                }
                return self.reject(rejection);
            }
        };
        mark(&mut call);
        self.release_text_calls();
        if !self.has_native_call && !self.held.calls.is_empty() {
            // In strict prose, native calls supersede the text ones.
            self.take_held();
        }
        let mut risk = CallRisk::Refusal;
        if !native.is_programmatic {
            match self.ledger.enter(&call, native.origin) {
                Entered::TwinOf(_) => return self.reject(duplicate(&call, &call.arguments)),
                Entered::Times(_) if !self.gate.options().cut_repeats => {}
                Entered::Times(1) if self.has_repeat => risk = CallRisk::FollowsRepeat,
                Entered::Times(1) => {}
                Entered::Times(times) => {
                    self.has_repeat = true;
                    risk = CallRisk::IsRepeat;
                    if times > MAX_REPEATS {
                        self.cut(Cut::Duplicate);
                    }
                }
            }
        }
        self.has_native_call = true;
        self.prose.break_off(&mut self.out);
        self.prose.release(&mut self.out);
        self.keep_blank_text();
        self.drafts
            .complete(draft, &mut call, &self.gate, &mut self.out);
        self.out.call(call, risk);
    }

    /// Sends the whitespace that an answer starts with, if the host wants it even with no words.
    pub(super) fn keep_blank_text(&mut self) {
        if self.gate.options().request.keeps_blank_text {
            self.prose.release_blank(&mut self.out);
        }
    }

    /// Records a call that became whole only after the round was cut.
    pub(super) fn leave_out(&mut self, native: &NativeCall<'_>) {
        let arguments = match &native.candidate.arguments {
            Arguments::Json(text) | Arguments::Raw { text, .. } => text,
            Arguments::Tagged(_)
            | Arguments::Broken(_)
            | Arguments::BadJson(_)
            | Arguments::Truncated => "",
        };
        let reason = if self.cut == Some(Cut::Duplicate) {
            LeftOutReason::Runaway
        } else {
            LeftOutReason::Cut
        };
        let name = native.candidate.name.as_deref().unwrap_or_default();
        self.left_out.add(name, arguments, reason);
    }

    /// The round did not end by itself, so only the calls before the first repeat go out.
    pub(super) fn withdraw_repeats(&mut self) {
        let withdrawn = self.out.withdraw_calls(|risk| risk != CallRisk::Refusal);
        for (call, risk) in &withdrawn {
            if *risk == CallRisk::IsRepeat {
                self.reject(duplicate(call, &call.arguments));
            }
        }
        let calls = withdrawn.iter().map(|(it, _)| (&*it.name, &*it.arguments));
        self.left_out.add_earlier(calls, LeftOutReason::Runaway);
    }
}
