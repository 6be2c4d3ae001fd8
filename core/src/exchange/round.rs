//! One upstream request: from its sending to the parser's last event, within its time limits.

use std::time::Duration;

use super::action::UpstreamInput;
use super::fetch::{Fetch, is_success};
use super::outbox::Outbox;
use super::plan::TurnPlan;
use crate::settings::Settings;
use crate::upstream::request;
use crate::{Error, ErrorKind, Parser, Time};

/// How long to wait for the rest once the outcome is known: the usage, or an error's body.
const TRAILER_TIME: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub(super) struct UpstreamRound {
    pub(super) parser: Parser,
    stage: RoundStage,
    starts_at: Time,
    heard_at: Time,
    /// The size of the request's body, which the host holds while it sends it.
    request_bytes: usize,
}

#[derive(Debug)]
enum RoundStage {
    Unsent,
    OpeningChat(Fetch),
    /// Waits for the head, and reads the body of a refusal.
    Asking(Fetch),
    Streaming,
}

impl UpstreamRound {
    pub(super) fn new(parser: Parser, starts_at: Time) -> Self {
        Self { parser, stage: RoundStage::Unsent, starts_at, heard_at: starts_at, request_bytes: 0 }
    }

    /// Moves on by one input or by the clock. Events then wait in the parser.
    pub(super) fn advance(
        &mut self,
        input: Option<UpstreamInput<'_>>,
        plan: &TurnPlan,
        out: &mut Outbox,
    ) -> Result<(), Error> {
        if let Some(input) = input {
            self.heard_at = out.now;
            self.receive(input, plan, out)?;
        }
        if out.now < self.deadline(out) {
            return Ok(());
        }
        match &self.stage {
            RoundStage::Unsent if plan.upstream.profile.opens_chat => {
                self.stage = RoundStage::OpeningChat(Fetch::default());
                out.send(request::new_chat(&plan.conversation, &plan.upstream, out.now));
            }
            RoundStage::Unsent => plan.check_window().map(|()| self.ask(plan, "", out))?,
            RoundStage::Streaming if self.parser.has_stop_reason() => {
                out.close_upstream();
                self.parser.abort("the stream did not end");
            }
            RoundStage::Streaming => return Err(self.timeout(&plan.settings, out.now)),
            RoundStage::OpeningChat(fetch) | RoundStage::Asking(fetch) => {
                return Err(fetch.refusal().unwrap_or_else(|| self.timeout(&plan.settings, out.now)));
            }
        }
        Ok(())
    }

    pub(super) fn deadline(&self, out: &Outbox) -> Time {
        let settings = out.settings();
        let outcome_known = match &self.stage {
            RoundStage::Unsent => return self.starts_at,
            RoundStage::OpeningChat(fetch) | RoundStage::Asking(fetch) => fetch.is_refused(),
            RoundStage::Streaming => self.parser.has_stop_reason(),
        };
        let patience =
            if outcome_known { TRAILER_TIME.min(settings.idle_timeout) } else { settings.idle_timeout };
        let ends_by = self.starts_at + settings.round_timeout;
        out.listening_since().map_or(ends_by, |since| ends_by.min(since.max(self.heard_at) + patience))
    }

    /// Whether the next input belongs to the model's answer, and not to the opening of a chat.
    pub(super) fn has_asked(&self) -> bool {
        matches!(self.stage, RoundStage::Asking(_) | RoundStage::Streaming)
    }

    pub(super) fn is_streaming(&self) -> bool {
        matches!(self.stage, RoundStage::Streaming)
    }

    pub(super) fn held_bytes(&self) -> usize {
        match &self.stage {
            RoundStage::Unsent => 0,
            RoundStage::OpeningChat(fetch) | RoundStage::Asking(fetch) => {
                self.request_bytes + fetch.held_bytes()
            }
            RoundStage::Streaming => self.parser.held_bytes(),
        }
    }

    fn receive(&mut self, input: UpstreamInput<'_>, plan: &TurnPlan, out: &mut Outbox) -> Result<(), Error> {
        match (&mut self.stage, input) {
            (RoundStage::OpeningChat(fetch), input) => {
                if let Some(body) = fetch.handle(input, &plan.upstream.url, &plan.settings)? {
                    self.ask(plan, &request::chat_id(&body)?, out);
                }
            }
            (RoundStage::Asking(_), UpstreamInput::Head(status, _)) if is_success(status) => {
                self.stage = RoundStage::Streaming
            }
            (RoundStage::Asking(fetch), input) => {
                if fetch.handle(input, &plan.upstream.url, &plan.settings)?.is_some() {
                    return Err(Error::new(ErrorKind::Disconnected, "the upstream closed without an answer"));
                }
            }
            (RoundStage::Streaming, UpstreamInput::Bytes(bytes)) => self.parser.feed(bytes),
            (RoundStage::Streaming, UpstreamInput::End) => self.parser.finish(),
            (RoundStage::Streaming, UpstreamInput::Failure(cause)) => self.parser.abort(cause),
            (RoundStage::Streaming, UpstreamInput::Head(..)) | (RoundStage::Unsent, _) => {}
        }
        Ok(())
    }

    fn ask(&mut self, plan: &TurnPlan, chat_id: &str, out: &mut Outbox) {
        let request = request::round(&plan.conversation, &plan.upstream, &plan.earlier, chat_id, out.now);
        (self.stage, self.heard_at) = (RoundStage::Asking(Fetch::default()), out.now);
        self.request_bytes = request.body.len();
        out.send(request);
    }

    fn timeout(&self, settings: &Settings, now: Time) -> Error {
        let Settings { round_timeout, idle_timeout, .. } = settings;
        let message = match now >= self.starts_at + *round_timeout {
            true => format!("the round took longer than ROUND_TIMEOUT ({round_timeout:?})"),
            false => {
                format!("the upstream was silent for longer than UPSTREAM_IDLE_TIMEOUT ({idle_timeout:?})")
            }
        };
        Error::new(ErrorKind::Timeout, message)
    }
}
