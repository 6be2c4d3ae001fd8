//! Takes a round's events to the client, and keeps back what may yet be asked for again.

use toolgate_parser::internal::{ChatExtras, estimate_tokens};

use super::Turn;
use crate::exchange::action::UpstreamInput;
use crate::exchange::audience::Audience;
use crate::exchange::ladder::RetriesLeft;
use crate::exchange::outbox::Outbox;
use crate::exchange::round::UpstreamRound;
use crate::exchange::{rereading, schema};
use crate::settings::Quirk;
use crate::{Call, Channel, Cut, End, Error, ErrorKind, Event, Format, Parser, Stop};

impl<A: Audience> Turn<A> {
    /// Passes on what one input brings. The round's end is returned, not passed on.
    pub(super) fn drive(
        &mut self,
        round: &mut UpstreamRound,
        input: Option<UpstreamInput<'_>>,
        out: &mut Outbox,
    ) -> Result<Option<End>, Error> {
        if let Some((recorder, input)) = self
            .recorder
            .as_mut()
            .zip(input)
            .filter(|_| round.has_asked())
        {
            recorder.add(input);
        }
        self.recorder.take_if(|recorder| recorder.is_too_large());
        let read = round.advance(input, &self.plan, out).and_then(|()| {
            if round.parser.has_content() {
                self.report.note_content();
            }
            self.take_extras(round.parser.chat_extras());
            self.read(&mut round.parser, self.plan.constraint().is_some(), out)
        });
        match read {
            Ok(Some(end)) => {
                self.evidence.promised_calls = round.parser.was_promised_calls();
                self.read_constrained(end, out).map(Some)
            }
            Err(error) => self.read_quotation(error, out).map(Some),
            Ok(None) => Ok(None),
        }
    }

    pub(super) fn deliver(&mut self, call: &Call) {
        self.holdback
            .on_call()
            .iter()
            .for_each(|held| self.show(held));
        let id = self
            .call_ids
            .assign(call, |id| self.plan.conversation.has_call_id(id));
        let name = self.plan.conversation.toolbox.upstream_name(&call.name);
        self.extras
            .before_call(&id, name)
            .inspect(|seal| self.show(seal));
        self.audience.call(call, &id);
        self.report.call(call);
    }

    pub(super) fn show(&mut self, event: &Event<'_>) {
        if self.holdback.passes(event) {
            self.shown.note(event);
            self.audience.event(event);
            self.report.shown(event);
        }
    }

    fn read(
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
                    self.missed.add(rejection, &self.plan.settings);
                    self.evidence.add_rejection(rejection);
                    self.report.rejection(rejection, out);
                    self.audience.event(&event);
                }
                Event::Cut(cut) => {
                    out.close_upstream();
                    // A refused call has an entry of its own.
                    self.report.cut(
                        cut,
                        if cut == Cut::Rejected {
                            ""
                        } else {
                            parser.dropped()
                        },
                    );
                    if cut == Cut::Rejected {
                        self.missed.count_last();
                    }
                }
                Event::Call(mut call) => {
                    if self.plan.constraint().is_some()
                        && !is_constrained
                        && call.channel == Channel::Native
                    {
                        call.channel = Channel::Text(Format::BareJson);
                    }
                    self.learner.seen.calls_natively |= call.channel == Channel::Native;
                    self.admit(call);
                }
                Event::Text(text) if is_constrained => self.keep_constrained(&text)?,
                // The server has sent the prose that it could read.
                Event::Text(_) | Event::Reasoning(_) if self.evidence.server_failure.is_some() => {}
                event => {
                    if let Some(end) = self.watch(&event, out) {
                        return Ok(Some(end));
                    }
                }
            }
        }
        Ok(None)
    }

    /// Passes `event` on, or its start if a loop shows in it. That ends the round.
    fn watch(&mut self, event: &Event<'_>, out: &mut Outbox) -> Option<End> {
        let start = match event {
            Event::Text(text) => self
                .evidence
                .prose
                .push(text, true)
                .map(|start| Event::Text(start.into())),
            Event::Reasoning(text) => self
                .evidence
                .reasoning
                .push(text, false)
                .map(|start| Event::Reasoning(start.into())),
            _ => None,
        };
        let event = start.as_ref().unwrap_or(event);
        if matches!(event, Event::Text(_)) {
            self.extras.before_prose().inspect(|seal| self.show(seal));
        }
        if self.plan.upstream.profile.runs_tools {
            self.content.event(event);
        }
        self.show(event);
        start.as_ref()?;
        out.close_upstream();
        let looping = if matches!(event, Event::Text(_)) {
            &self.evidence.prose
        } else {
            &self.evidence.reasoning
        };
        self.report.cut(Cut::Loop, looping.tail());
        self.evidence.is_looping = true;
        // Without the cut, the token limit would have ended it.
        let stop = if self.call_ids.given.is_empty() {
            Stop::MaxTokens
        } else {
            Stop::ToolUse
        };
        let written = self.evidence.prose.len() + self.evidence.reasoning.len();
        Some(End::estimated(stop, estimate_tokens(written)))
    }

    /// A call that does not fit its schema waits, with all after it, while the model can be asked again.
    fn admit(&mut self, mut call: Call) {
        let (tool, repairs) = (
            self.plan.conversation.toolbox.client_tool(&call.name),
            call.repairs.len(),
        );
        let before = self
            .plan
            .settings
            .keeps_details
            .then(|| call.arguments.clone());
        let problem =
            tool.and_then(|tool| schema::fit(&mut call, tool.schema.as_ref()?.get()).err());
        if let Some(before) = before.filter(|_| call.repairs.len() > repairs) {
            call.note_written(&format!("{} {before}", call.name));
        }
        if self
            .evidence
            .is_mended_twin(&call, call.repairs.len() > repairs)
        {
            return;
        }
        // Running code waits for the call that it made.
        let is_by_code = call.block().is_some_and(|block| block.contains("tool_id"));
        let may_retry =
            || self.attempts.retries_left() != RetriesLeft::None && !self.fallback.has(&call);
        let may_ask = || self.call_ids.given.is_empty() && (may_retry() || self.can_escalate());
        if !self.evidence.withheld.is_empty() || problem.is_some() && may_ask() && !is_by_code {
            problem
                .iter()
                .for_each(|problem| self.report.misfit(&call, problem));
            return self.evidence.withheld.push((call, problem));
        }
        problem.inspect(|problem| {
            self.report
                .hand_over(&format!("{}, as written: {problem}", call.name))
        });
        self.deliver(&call);
    }

    fn keep_constrained(&mut self, text: &str) -> Result<(), Error> {
        self.evidence.constrained.push_str(text);
        let limit = self.plan.settings.max_frame_bytes;
        if self.evidence.constrained.len() <= limit {
            return Ok(());
        }
        let message =
            format!("a held call from the upstream is larger than {limit} bytes (MAX_FRAME_BYTES)");
        Err(Error::new(ErrorKind::Upstream, message).with(|error| error.permanent = true))
    }

    fn read_constrained(&mut self, end: End, out: &mut Outbox) -> Result<End, Error> {
        let text = std::mem::take(&mut self.evidence.constrained);
        let is_unread = end.stop != Stop::ToolUse
            && self.evidence.refused.is_empty()
            && !text.trim().is_empty();
        let Some(tool) = self.plan.constraint().filter(|_| is_unread) else {
            return Ok(end);
        };
        let (tools, options) = (
            self.plan.conversation.tools(),
            self.plan.rereading_options(),
        );
        let mut parser = rereading::constrained(&text, tool, end.stop.clone(), tools, options);
        let mut reread = self
            .read(&mut parser, false, out)?
            .unwrap_or_else(|| end.clone());
        reread.usage = end.usage;
        Ok(reread)
    }

    /// Where the server's own parser has failed, toolgate's may still read the call.
    fn read_quotation(&mut self, error: Error, out: &mut Outbox) -> Result<End, Error> {
        let is_open = self.plan.conversation.toolbox.may_be_called()
            && self.call_ids.given.is_empty()
            && self.evidence.withheld.is_empty();
        let Some(text) = error.unparsed_reply().filter(|_| is_open) else {
            return Err(error);
        };
        let mut parser = rereading::quotation(
            text,
            self.plan.conversation.tools(),
            self.plan.rereading_options(),
        );
        self.evidence.server_failure = Some(error.message.clone());
        match self.read(&mut parser, false, out) {
            Ok(Some(end)) if end.stop == Stop::ToolUse => {
                self.evidence.server_failure = None;
                self.plan.is_recast = true;
                Ok(end)
            }
            _ => Err(error),
        }
    }

    fn take_extras(&mut self, extras: &mut ChatExtras) {
        if extras.renames_reasoning {
            self.learner.seen.learnt |= Quirk::ReasoningField;
        }
        for list in extras
            .logprobs
            .drain(..)
            .filter(|_| self.holdback.shows_prose())
        {
            self.audience.logprobs(&list);
        }
        self.extras.collect(extras);
    }
}
