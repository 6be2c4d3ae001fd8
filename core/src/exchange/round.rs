//! One upstream request: from its sending to the parser's last event, within its time limits.

use std::time::Duration;

use super::action::Upstream;
use super::fetch::{Fetch, is_success};
use super::outbox::Outbox;
use super::plan::Plan;
use crate::error::{Error, ErrorKind};
use crate::settings::Settings;
use crate::upstream::request;
use crate::{Parser, Time};

/// How long to wait for the rest once the outcome is known: the usage, or an error's body.
const TRAILER_TIME: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub(super) struct Round {
    pub(super) parser: Parser,
    stage: Stage,
    starts_at: Time,
    heard_at: Time,
    /// The size of the request's body, which the host holds while it sends it.
    request_bytes: usize,
}

#[derive(Debug)]
enum Stage {
    Unsent,
    OpeningChat(Fetch),
    /// Waits for the head, and reads the body of a refusal.
    Asking(Fetch),
    Streaming,
}

impl Round {
    pub(super) fn new(parser: Parser, starts_at: Time) -> Self {
        Self { parser, stage: Stage::Unsent, starts_at, heard_at: starts_at, request_bytes: 0 }
    }

    /// Moves on by one input or by the clock. Events then wait in the parser.
    pub(super) fn advance(
        &mut self,
        input: Option<Upstream<'_>>,
        plan: &Plan,
        out: &mut Outbox,
        now: Time,
    ) -> Result<(), Error> {
        if let Some(input) = input {
            self.heard_at = now;
            self.receive(input, plan, out, now)?;
        }
        if now < self.deadline(out) {
            return Ok(());
        }
        match &self.stage {
            Stage::Unsent if plan.upstream.profile.opens_chat => {
                self.stage = Stage::OpeningChat(Fetch::default());
                out.send(request::new_chat(&plan.conversation, &plan.upstream, now));
            }
            Stage::Unsent => self.ask(plan, None, out, now),
            Stage::Streaming if self.parser.has_stop_reason() => {
                out.close_upstream();
                self.parser.abort("the stream did not end");
            }
            Stage::Streaming => return Err(self.timeout(&plan.settings, now)),
            Stage::OpeningChat(fetch) | Stage::Asking(fetch) => {
                return Err(fetch.refusal().unwrap_or_else(|| self.timeout(&plan.settings, now)));
            }
        }
        Ok(())
    }

    pub(super) fn deadline(&self, out: &Outbox) -> Time {
        let settings = out.settings();
        let outcome_known = match &self.stage {
            Stage::Unsent => return self.starts_at,
            Stage::OpeningChat(fetch) | Stage::Asking(fetch) => fetch.is_refused(),
            Stage::Streaming => self.parser.has_stop_reason(),
        };
        let patience =
            if outcome_known { TRAILER_TIME.min(settings.idle_timeout) } else { settings.idle_timeout };
        let ends_by = self.starts_at + settings.round_timeout;
        out.listening_since().map_or(ends_by, |since| ends_by.min(since.max(self.heard_at) + patience))
    }

    /// Whether the next input belongs to the model's answer, and not to the opening of a chat.
    pub(super) fn has_asked(&self) -> bool {
        matches!(self.stage, Stage::Asking(_) | Stage::Streaming)
    }

    pub(super) fn is_streaming(&self) -> bool {
        matches!(self.stage, Stage::Streaming)
    }

    pub(super) fn held_bytes(&self) -> usize {
        match &self.stage {
            Stage::Unsent => 0,
            Stage::OpeningChat(fetch) | Stage::Asking(fetch) => self.request_bytes + fetch.held_bytes(),
            Stage::Streaming => self.parser.held_bytes(),
        }
    }

    fn receive(
        &mut self,
        input: Upstream<'_>,
        plan: &Plan,
        out: &mut Outbox,
        now: Time,
    ) -> Result<(), Error> {
        match (&mut self.stage, input) {
            (Stage::OpeningChat(fetch), input) => {
                if let Some(body) = fetch.handle(input, &plan.upstream.url, &plan.settings)? {
                    self.ask(plan, Some(&request::chat_id(&body)?), out, now);
                }
            }
            (Stage::Asking(_), Upstream::Head(status, _)) if is_success(status) => {
                self.stage = Stage::Streaming
            }
            (Stage::Asking(fetch), input) => {
                if fetch.handle(input, &plan.upstream.url, &plan.settings)?.is_some() {
                    return Err(Error::new(ErrorKind::Disconnected, "the upstream closed without an answer"));
                }
            }
            (Stage::Streaming, Upstream::Bytes(bytes)) => self.parser.feed(bytes),
            (Stage::Streaming, Upstream::End) => self.parser.finish(),
            (Stage::Streaming, Upstream::Failure(cause)) => self.parser.abort(cause),
            (Stage::Streaming, Upstream::Head(..)) | (Stage::Unsent, _) => {}
        }
        Ok(())
    }

    fn ask(&mut self, plan: &Plan, chat_id: Option<&str>, out: &mut Outbox, now: Time) {
        let request = plan.request(chat_id, now);
        (self.stage, self.heard_at) = (Stage::Asking(Fetch::default()), now);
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
