//! Reads a round's events. It passes on what may go to the client, and keeps the rest as evidence.

use std::mem;

use toolgate_parser::json::walk;

use super::rereading;
use super::upstream::UpstreamRound;
use crate::conversation::is_plain;
use crate::io::{Outbox, UpstreamInput};
use crate::protocol::reply::chunk::{Chunk, says_something};
use crate::turn::reply::Recipient;
use crate::turn::{Turn, TurnEvent};
use crate::upstreams::{CallMarkup, Quirk};
use crate::{
    Call, Channel, Cut, End, Error, ErrorKind, Event, Format, Parser, Rejection, Stop, ToolChoice,
};

impl<R: Recipient> Turn<R> {
    /// Handles one input, and returns the round's end if it has come.
    pub(in crate::turn) fn read_round(
        &mut self,
        upstream: &mut UpstreamRound,
        input: Option<UpstreamInput<'_>>,
        out: &mut Outbox,
    ) -> Result<Option<End>, Error> {
        if let (Some(recorder), Some(input)) = (&mut self.recorder, input)
            && upstream.has_asked()
        {
            recorder.add(input);
        }
        self.recorder.take_if(|recorder| recorder.is_too_large());

        let advanced = upstream.advance(input, &self.target.plan, out);
        let changes = std::mem::take(&mut upstream.changes);
        if !changes.is_empty() && changes != self.target.reported_changes {
            self.events
                .push(TurnEvent::RequestRewritten(changes.to_string()));
            self.target.reported_changes = changes;
        }
        self.round.evidence.has_content = upstream.parser.has_content();
        if self.round.evidence.has_content && !self.target.has_responded {
            self.target.has_responded = true;
            self.events.push(TurnEvent::ModelResponded);
        }
        let read = advanced.and_then(|()| {
            let is_constrained = self.target.plan.constraint().is_some();
            self.read_events(&mut upstream.parser, is_constrained, out)
        });
        let call_bytes = match (&read, self.round.evidence.constrained.len()) {
            (Ok(None), 0) => upstream.parser.call_bytes(),
            (Ok(None), constrained_bytes) => Some(constrained_bytes),
            _ => None,
        };
        self.follow_call(call_bytes);
        let mut end = match read {
            Ok(None) => return Ok(None),
            Ok(Some(end)) => self.read_constrained(end, out)?,
            Err(error) => self.read_unparsed_reply(error, out)?,
        };
        self.round.evidence.ends_with_failed_block = end.summary.ends_with_failed_block;
        self.conclude_calls(&mut end);
        self.note_how_round_ended(&end);
        if let Some(watch) = self.round.stray_call_watch.take() {
            self.round.evidence.is_stray_call = watch.finish();
        }
        Ok(Some(end))
    }

    /// Notes what a whole round shows of the server.
    fn note_how_round_ended(&mut self, end: &End) {
        let (plan, evidence) = (&self.target.plan, &self.round.evidence);
        if let Some(format) = evidence.text_format {
            self.target.learner.seen.markup =
                CallMarkup::written_as(format, end.summary.has_call_list);
        }
        if end.summary.cut.is_some() || evidence.is_looping {
            return;
        }
        // A signature follows its thinking, so only a round that went on after that can show that there is none.
        if plan.upstream.profile.signs_thinking
            && evidence.reasoning.len() > 0
            && !evidence.has_signature
            && (evidence.has_prose() || end.stop == Stop::ToolUse)
        {
            self.target.learner.seen.learnt |= Quirk::UnsignedThinking;
        }
        if evidence.has_native_call
            && end.stop == Stop::ToolUse
            && !end.summary.promised_calls
            && plan.pairing().same_protocol()
            && plan.conversation.toolbox.gated_choice() == ToolChoice::Auto
        {
            self.events.push(TurnEvent::StopCorrected);
        }
    }

    fn note_native_call(&mut self, call: &Call) {
        self.round.evidence.has_native_call = true;
        let seen = &mut self.target.learner.seen;
        seen.calls_natively = true;
        if self.target.plan.upstream.profile.plain_ids
            && call.id.as_deref().is_some_and(|id| !is_plain(id))
        {
            seen.learnt |= Quirk::AnyIds;
        }
    }

    /// The call of `rejection`, if the gate only suspects it and the model has now made it a second time.
    fn repeated_call(&self, rejection: &Rejection) -> Option<Call> {
        let attempt = rejection.attempt.as_deref()?;
        let call = attempt.call.as_ref()?;
        if rejection.hard && attempt.runs_if_repeated && self.backup.was_asked_about(call) {
            return Some(call.clone());
        }
        None
    }

    /// Holds the answer back for as long as it may be a call in place of an answer.
    fn watch_for_stray_call(&mut self, text: &str) {
        let Some(watch) = &mut self.round.stray_call_watch else {
            return;
        };
        if watch.push(text) {
            return self.show(&Event::MaybeCall);
        }
        self.round.stray_call_watch = None;
        for held in self.reply.holdback.on_plain_text() {
            self.show(&held);
        }
    }

    /// Drains `parser`. If the round `is_constrained`, its text is kept to be read as a call's arguments.
    fn read_events(
        &mut self,
        parser: &mut Parser,
        is_constrained: bool,
        out: &mut Outbox,
    ) -> Result<Option<End>, Error> {
        while let Some(event) = parser.poll() {
            match event {
                Event::End(end) => return Ok(Some(end)),
                Event::Failed(error) => return Err(error),
                Event::Rejected(ref rejection) => {
                    if let Some(call) = self.repeated_call(rejection) {
                        self.admit(call);
                        continue;
                    }
                    self.round
                        .missed
                        .add_rejection(rejection, &self.target.plan.settings);
                    self.round.evidence.add_rejection(rejection);
                    self.events.push(TurnEvent::CallRejected(rejection.clone()));
                    self.reply.recipient.event(&event);
                }
                Event::Cut(cut) => {
                    out.close_upstream();
                    let mut dropped = String::new();
                    if cut == Cut::Rejected {
                        // The refused call has been reported with its text, so `dropped` is left
                        // empty.
                        self.round.missed.count_last_example();
                    } else {
                        dropped = parser.summary().cut_text;
                    }
                    self.announce_cut(cut, dropped, String::new());
                }
                Event::Call(mut call) => {
                    let is_from_constrained_text =
                        self.target.plan.constraint().is_some() && !is_constrained;
                    if is_from_constrained_text && call.channel == Channel::Native {
                        call.channel = Channel::Text(Format::BareJson);
                    }
                    if call.channel == Channel::Native {
                        self.note_native_call(&call);
                    } else if let Channel::Text(format) = call.channel {
                        self.round.evidence.text_format = Some(format);
                    }
                    self.admit(call);
                }
                Event::Opaque {
                    part: crate::Part::Chunk,
                    ref json,
                    ..
                } => {
                    self.read_chunk(Chunk::read(json));
                    if R::IS_CLIENT {
                        self.show(&event);
                    }
                }
                Event::CallStarted { name, .. } => self.start_call(name),
                Event::Text(text) if is_constrained => self.keep_constrained(&text)?,
                // This is the reply that the server's error quotes. The server has sent its prose already.
                Event::Text(_) | Event::Reasoning(_)
                    if self.round.evidence.server_failure.is_some() => {}
                event => {
                    if let Some(end) = self.pass_on(&event, out) {
                        return Ok(Some(end));
                    }
                }
            }
        }
        Ok(None)
    }

    /// Passes `event` on. If a loop shows in it, only its start is passed on, and the round's end is returned.
    fn pass_on(&mut self, event: &Event<'_>, out: &mut Outbox) -> Option<End> {
        let evidence = &mut self.round.evidence;
        evidence.has_signature |= matches!(event, Event::Signature(it) if !it.is_empty());
        let before_cut = match event {
            Event::Text(text) => evidence
                .prose
                .push(text, true)
                .map(|start| Event::Text(start.into())),
            Event::Reasoning(text) => evidence
                .reasoning
                .push(text, false)
                .map(|start| Event::Reasoning(start.into())),
            _ => None,
        };
        let event = before_cut.as_ref().unwrap_or(event);
        let is_prose = matches!(event, Event::Text(_));
        if is_prose && let Some(signature) = self.round.extras.before_prose() {
            self.show(&signature);
        }
        if let Event::Text(text) = event {
            self.watch_for_stray_call(text);
        }
        if self.target.plan.upstream.profile.runs_tools {
            self.round.blocks.event(event);
        }
        self.show(event);
        if before_cut.is_some() {
            Some(self.cut_loop(is_prose, out))
        } else {
            None
        }
    }

    fn cut_loop(&mut self, is_prose: bool, out: &mut Outbox) -> End {
        out.close_upstream();
        let evidence = &mut self.round.evidence;
        evidence.is_looping = true;
        let written = evidence.prose.len() + evidence.reasoning.len();
        let looping = if is_prose {
            &evidence.prose
        } else {
            &evidence.reasoning
        };
        let repeated = looping.tail().to_owned();
        self.announce_cut(Cut::Loop, String::new(), repeated);
        // Without the cut, the token limit would have ended the round.
        let stop = if self.reply.has_calls() {
            Stop::ToolUse
        } else {
            Stop::MaxTokens
        };
        End::new(stop, crate::Usage::estimate(written))
    }

    fn announce_cut(&mut self, cut: Cut, dropped: String, repeated: String) {
        let max_calls = self.target.plan.rereading_options().max_calls;
        self.announce(TurnEvent::RoundCut {
            cut,
            dropped,
            repeated,
            max_calls,
        });
    }

    fn keep_constrained(&mut self, text: &str) -> Result<(), Error> {
        if self.round.evidence.constrained.is_empty()
            && let Some(tool) = self.target.plan.constraint()
        {
            self.start_call(tool.to_owned());
        }
        self.round.evidence.constrained.push_str(text);
        let limit = self.target.plan.settings.max_frame_bytes;
        if self.round.evidence.constrained.len() <= limit {
            return Ok(());
        }
        let message =
            format!("a held call from the upstream is larger than {limit} bytes (MAX_FRAME_BYTES)");
        let mut error = Error::new(ErrorKind::Upstream, message);
        error.permanent = true;
        Err(error)
    }

    /// Reads a constrained round's text as the arguments of its tool. Any other round keeps its `end`.
    fn read_constrained(&mut self, end: End, out: &mut Outbox) -> Result<End, Error> {
        let plan = &self.target.plan;
        let text = mem::take(&mut self.round.evidence.constrained);
        let Some(tool) = plan.constraint() else {
            return Ok(end);
        };
        let has_native_attempt =
            end.stop == Stop::ToolUse || !self.round.evidence.refused.is_empty();
        if has_native_attempt || text.trim().is_empty() {
            return Ok(end);
        }
        let tools = plan.conversation.tools();
        let mut parser = rereading::constrained(
            &text,
            tool,
            end.stop.clone(),
            tools,
            plan.rereading_options(),
        );
        let usage = end.usage;
        let mut reread = self.read_events(&mut parser, false, out)?.unwrap_or(end);
        reread.usage = usage;
        Ok(reread)
    }

    /// If `error` comes from the server's own call parser and quotes the reply, reads the call from that quotation.
    fn read_unparsed_reply(&mut self, mut error: Error, out: &mut Outbox) -> Result<End, Error> {
        let plan = &self.target.plan;
        if self.round.evidence.has_content && plan.hides_parser_failure(&error) {
            error.unparsed_reply = Some("".into());
        }
        let Some(text) = error.unparsed_reply.as_deref() else {
            return Err(error);
        };
        let has_call = self.reply.has_calls() || !self.round.evidence.withheld.is_empty();
        if has_call || !plan.conversation.toolbox.may_be_called() {
            return Err(error);
        }
        let mut parser =
            rereading::quotation(text, plan.conversation.tools(), plan.rereading_options());
        self.round.evidence.server_failure = Some(error.message.clone());
        match self.read_events(&mut parser, false, out) {
            Ok(Some(end)) if end.stop == Stop::ToolUse => {
                self.round.evidence.server_failure = None;
                self.target.plan.is_changed_for_retry = true;
                Ok(end)
            }
            _ => Err(error),
        }
    }

    /// Takes from a chat server's chunk what the turn itself needs.
    fn read_chunk(&mut self, chunk: Chunk<'_>) {
        let member = |key| walk::get(chunk.delta, key).unwrap_or("null");
        let is_chat_server = self.target.plan.upstream.profile.api == Some(crate::Api::Chat);
        if is_chat_server
            && says_something(member("reasoning"))
            && member("reasoning_content") == "null"
        {
            self.target.learner.seen.learnt |= Quirk::ReasoningField;
        }
        self.round.extras.collect(chunk);
        let api = self.target.plan.conversation.api;
        if let Some(carries) = api.protocol().chat_members {
            for key in self.round.extras.newly_left_out(chunk, carries) {
                let line =
                    format!("left out the reply's {key:?}, which {api} clients cannot be given");
                self.events.push(TurnEvent::RequestChanged(line));
            }
        }
    }
}
