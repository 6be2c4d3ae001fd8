//! The part of a turn's state that belongs to the reply: what the client has been given, and what is held back.
//!
//! It may use the rest of `turn`, the reply writers in `protocol`, and `io`.

mod holdback;
mod narration;
mod recipient;
mod responder;

pub(crate) use recipient::Recipient;
pub(crate) use responder::Responder;
use toolgate_parser::json::walk;

use self::holdback::Holdback;
use self::narration::Narrator;
use super::plan::TurnPlan;
use super::{Turn, TurnEvent};
use crate::base::ids::Ids;
use crate::protocol::reply::CallIds;
use crate::{Call, CallKey, Event, Part, Stop, Time};

#[derive(Debug)]
pub(super) struct ReplyState<R> {
    pub(super) recipient: R,
    pub(super) holdback: Holdback,
    pub(super) narrator: Narrator,
    pub(super) call_ids: CallIds,
    /// The stop reason of an answer that was retried on the guess that a call was meant. The turn
    /// ends with that answer unless a call comes.
    pub(super) first_answer: Option<Stop>,
    /// The reply holds content that the upstream has signed, or the work of the upstream's own tools.
    pub(super) is_signed: bool,
    /// The upstream has paused in the middle of this reply.
    pub(super) has_paused: bool,
    /// The calls of doubtful blocks that the model has been asked to confirm. Until it does, no call goes out.
    pub(super) doubtful_calls: Vec<CallKey>,
    /// The model replied with nothing, and has been asked to go on.
    pub(super) was_silent: bool,
    /// The client has prose, and has been told that it is complete because a call had begun.
    pub(super) has_ended_prose: bool,
    has_output: bool,
}

impl<R: Recipient> ReplyState<R> {
    pub(super) fn new(plan: &TurnPlan, run: &str, ids: &mut Ids, now: Time) -> Self {
        Self {
            recipient: R::new(plan, run, ids.draw(), now),
            holdback: Holdback::default(),
            narrator: Narrator::default(),
            call_ids: CallIds::new(ids.draw()),
            first_answer: None,
            is_signed: false,
            has_paused: false,
            doubtful_calls: Vec::new(),
            was_silent: false,
            has_ended_prose: false,
            has_output: false,
        }
    }

    pub(super) fn has_calls(&self) -> bool {
        !self.call_ids.given.is_empty()
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.holdback.held_bytes() + self.recipient.held_bytes()
    }
}

impl<R: Recipient> Turn<R> {
    /// Gives the client a call.
    pub(super) fn deliver(&mut self, call: Call) {
        self.backup.note_delivered(&call);
        let needs_words = self.backup.has_changed(&call)
            && !self
                .reply
                .narrator
                .has_said(&self.reply.holdback.waiting_words());
        for held in self.reply.holdback.on_call(needs_words) {
            self.show(&held);
        }
        let conversation = &self.target.plan.conversation;
        let is_same_protocol = self.target.plan.upstream.profile.api == Some(conversation.api);
        let id = self
            .reply
            .call_ids
            .assign(&call, conversation, is_same_protocol);
        let name = conversation.toolbox.upstream_name(&call.name);
        if let Some(signature) = self.round.extras.before_call(&id, name) {
            self.show(&signature);
        }
        self.reply.recipient.call(&call, &id);
        self.note_output();
        self.reply.narrator.add_call(&call);
        self.announce(TurnEvent::CallDelivered(call));
    }

    /// Gives the client an event that is not a call, unless it must be held back.
    pub(super) fn show(&mut self, event: &Event<'_>) {
        if !self.reply.holdback.passes(event) {
            return;
        }
        self.reply.recipient.event(event);
        if !matches!(
            event,
            Event::Opaque {
                part: Part::Chunk,
                ..
            }
        ) {
            self.note_output();
        }
        match event {
            Event::Text(text) | Event::Reasoning(text) => {
                self.round.has_shown = self.round.has_shown || !text.trim_start().is_empty();
                if matches!(event, Event::Text(_)) {
                    self.reply.narrator.add_prose(text, self.events.now);
                }
            }
            Event::Signature(signature) => self.reply.is_signed |= !signature.is_empty(),
            Event::Opaque {
                part: Part::BlockStart,
                json,
                ..
            } => self.note_block(json),
            _ => {}
        }
    }

    /// Gives the client what was held back, because the round stands.
    pub(super) fn release_held(&mut self) {
        for held in self.reply.holdback.on_accept() {
            self.show(&held);
        }
    }

    /// Notes the start of one of the upstream's own content blocks.
    fn note_block(&mut self, json: &str) {
        let kind = walk::text(json, "type").unwrap_or_default();
        if kind == "text" || kind == "thinking" {
            return;
        }
        // It is redacted thinking, or belongs to a tool that the upstream runs.
        self.round.has_shown = true;
        self.reply.is_signed = true;
        if (kind == "server_tool_use" || kind == "mcp_tool_use")
            && let Some(name) = walk::text(json, "name")
        {
            self.announce(TurnEvent::ServerToolCalled(name.into_owned()));
        }
    }

    fn note_output(&mut self) {
        if !self.reply.has_output {
            self.reply.has_output = true;
            self.events.push(TurnEvent::OutputBegan);
        }
    }
}
