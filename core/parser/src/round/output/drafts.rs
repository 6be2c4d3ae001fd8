//! The provisional events: that a call has begun, and its arguments as they grow.
//!
//! A draft is what has been said about one call that is still being written. It only watches: nothing
//! here changes which calls are released. When the round admits a call, its draft is completed, so that
//! the pieces join to exactly the call's arguments. If a repair has changed bytes that went out already,
//! the draft is dropped and the call starts again under a new number.
//!
//! It uses the gate, which turns an unfinished call into the start of its JSON, and the event queue.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::EventQueue;
use crate::gate::Gate;
use crate::options::Provisional;
use crate::text::Preview;
use crate::types::event::{Call, Event};
use crate::types::span::{Input, Span};

/// An unfinished call is read from its start each time. To keep the time linear, it is read again only
/// when it has grown by a fraction of its length. Up to `SHORT_CALL` bytes, that is every few tokens.
const SHORT_CALL: usize = 64 << 10;
const FINE_FRACTION: usize = 256;
const COARSE_FRACTION: usize = 16;

/// Which call a draft is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::round) enum DraftKey {
    /// The native call that is open under this index.
    Native(Option<u64>),
    /// A call of the block that starts at this offset of the text. A list has several.
    Text { start: usize, position: usize },
}

#[derive(Clone, Debug)]
pub(in crate::round) struct Draft {
    pub(in crate::round) number: usize,
    name: String,
    /// The pieces so far, joined.
    sent: String,
    /// How much the model has written for the call.
    bytes: usize,
    /// At how many `bytes` a native call is read again.
    due_at: usize,
}

#[derive(Clone, Debug, Default)]
pub(in crate::round) struct Drafts {
    open: BTreeMap<DraftKey, Draft>,
    started: usize,
    /// Where the held text started when it was last read, and at which length it is read again.
    text_start: usize,
    text_due_at: usize,
}

impl Drafts {
    /// A native call has grown to so many `bytes`. `arguments` gives them as far as they are certain.
    pub(in crate::round) fn native<'a>(
        &mut self,
        index: Option<u64>,
        name: &str,
        bytes: usize,
        arguments: impl FnOnce() -> Cow<'a, str>,
        gate: &Gate,
        out: &mut EventQueue,
    ) {
        let Some(draft) = self.find_or_start(DraftKey::Native(index), name, None, gate, out) else {
            return;
        };
        draft.bytes = bytes;
        if gate.options().provisional == Provisional::Arguments && bytes >= draft.due_at {
            draft.due_at = bytes + step(bytes, true);
            draft.grow(gate.settled_json(&arguments()), None, out);
        }
    }

    /// The answer's text from `start` to `end` is held, and all before it is settled. `previews` reads
    /// the calls in it. Its ranges count from `start`.
    pub(in crate::round) fn text(
        &mut self,
        start: usize,
        end: usize,
        previews: impl FnOnce() -> Vec<Preview>,
        gate: &Gate,
        out: &mut EventQueue,
    ) {
        self.open.retain(|key, draft| match *key {
            DraftKey::Native(_) => true,
            DraftKey::Text { start: own, .. } => {
                draft.bytes = end - own;
                own >= start
            }
        });
        let len = end - start;
        if len == 0 || start == self.text_start && len < self.text_due_at {
            return;
        }
        let wants_arguments = gate.options().provisional == Provisional::Arguments;
        for Preview { range, calls } in previews() {
            let block_start = start + range.start;
            let span = gate.options().span(Input::Text, block_start, range.len());
            for (position, call) in calls.into_iter().enumerate() {
                let key = DraftKey::Text {
                    start: block_start,
                    position,
                };
                let name = call.name.as_deref().unwrap_or_default();
                let Some(draft) = self.find_or_start(key, name, span, gate, out) else {
                    continue;
                };
                draft.bytes = end - block_start;
                if wants_arguments {
                    draft.grow(&gate.settled_arguments(&call), span, out);
                }
            }
        }
        self.text_start = start;
        self.text_due_at = len + step(len, wants_arguments || self.open.is_empty());
    }

    /// The call has ended. Gives its draft, if it had one.
    pub(in crate::round) fn take(&mut self, key: DraftKey) -> Option<Draft> {
        self.open.remove(&key)
    }

    /// The round admits `call`. Sends what its `draft` still lacks, and gives the call its number.
    pub(in crate::round) fn complete(
        &mut self,
        draft: Option<Draft>,
        call: &mut Call,
        gate: &Gate,
        out: &mut EventQueue,
    ) {
        let wanted = gate.options().provisional;
        if wanted == Provisional::Off {
            return;
        }
        let mut draft = match draft {
            Some(draft) if draft.name == call.name && call.arguments.starts_with(&draft.sent) => {
                draft
            }
            _ => self.start(&call.name, call.span, out),
        };
        if wanted == Provisional::Arguments {
            draft.grow(&call.arguments, call.span, out);
        }
        call.provisional = Some(draft.number);
    }

    /// How much the model has written for the last call that has started and not ended.
    pub(in crate::round) fn call_bytes(&self) -> Option<usize> {
        let last = self.open.values().max_by_key(|draft| draft.number)?;
        Some(last.bytes)
    }

    pub(in crate::round) fn held_bytes(&self) -> usize {
        self.open.values().map(|draft| draft.sent.len()).sum()
    }

    /// `None` until `name` is that of a tool which the model may call.
    fn find_or_start(
        &mut self,
        key: DraftKey,
        name: &str,
        span: Option<Span>,
        gate: &Gate,
        out: &mut EventQueue,
    ) -> Option<&mut Draft> {
        if !self.open.contains_key(&key) {
            let draft = self.start(gate.callable_name(name)?, span, out);
            self.open.insert(key, draft);
        }
        self.open.get_mut(&key)
    }

    fn start(&mut self, name: &str, span: Option<Span>, out: &mut EventQueue) -> Draft {
        let number = self.started;
        self.started += 1;
        let event = Event::CallStarted {
            number,
            name: name.to_owned(),
        };
        out.push_ahead(event, span);
        Draft {
            number,
            name: name.to_owned(),
            sent: String::new(),
            bytes: 0,
            due_at: 0,
        }
    }
}

impl Draft {
    /// Sends what `arguments` has beyond the pieces so far. If it disagrees with them, the draft waits.
    fn grow(&mut self, arguments: &str, span: Option<Span>, out: &mut EventQueue) {
        let piece = arguments.strip_prefix(&self.sent).unwrap_or_default();
        if piece.is_empty() {
            return;
        }
        self.sent.push_str(piece);
        let event = Event::CallArguments {
            number: self.number,
            piece: piece.to_owned().into(),
        };
        out.push_ahead(event, span);
    }
}

/// By how much a call of `len` bytes must grow before it is read again.
fn step(len: usize, is_urgent: bool) -> usize {
    if is_urgent && len <= SHORT_CALL {
        1 + len / FINE_FRACTION
    } else {
        1 + len / COARSE_FRACTION
    }
}
