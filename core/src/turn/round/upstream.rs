//! One upstream request: from its sending to the parser's last event, within its time limits.

use std::time::Duration;

use crate::http::Request;
use crate::io::{Fetch, Outbox, UpstreamInput, is_success};
use crate::protocol::request;
use crate::settings::{ModelServer, Settings};
use crate::turn::TurnPlan;
use crate::{Error, ErrorKind, Parser, Time};

/// How long to wait for the rest once the outcome is known: the usage, or an error's body.
const TRAILER_TIME: Duration = Duration::from_secs(2);
/// A kept-alive connection that the server has closed fails as soon as it is used.
const STALE_TIME: Duration = Duration::from_secs(3);

#[derive(Debug)]
pub(in crate::turn) struct UpstreamRound {
    pub(in crate::turn) parser: Parser,
    stage: RoundStage,
    limits: TimeLimits,
    /// The size of the request's body, which the host holds while it sends it.
    request_bytes: usize,
    needs_new_connection: bool,
    has_head: bool,
}

/// How long one request to an upstream may take, and may be silent.
#[derive(Debug)]
pub(crate) struct TimeLimits {
    starts_at: Time,
    pub(crate) heard_at: Time,
    idle: Duration,
    whole: Duration,
}

impl TimeLimits {
    pub(crate) fn new(upstream: &ModelServer, settings: &Settings, starts_at: Time) -> Self {
        Self {
            starts_at,
            heard_at: starts_at,
            idle: upstream.idle_timeout,
            whole: settings.round_timeout,
        }
    }

    pub(crate) fn deadline(&self, is_outcome_known: bool, out: &Outbox) -> Time {
        let patience = if is_outcome_known {
            TRAILER_TIME.min(self.idle)
        } else {
            self.idle
        };
        let ends_by = self.starts_at + self.whole;
        out.listening_since().map_or(ends_by, |since| {
            ends_by.min(since.max(self.heard_at) + patience)
        })
    }

    /// Whether a connection that is lost now, with no answer, may have been closed before the request was sent.
    fn may_be_stale(&self, now: Time) -> bool {
        now < self.heard_at + STALE_TIME
    }

    pub(crate) fn error(&self, now: Time) -> Error {
        let Self { whole, idle, .. } = self;
        let message = match now >= self.starts_at + *whole {
            true => format!("the round took longer than ROUND_TIMEOUT ({whole:?})"),
            false => {
                format!("the upstream was silent for longer than UPSTREAM_IDLE_TIMEOUT ({idle:?})")
            }
        };
        Error::new(ErrorKind::Timeout, message)
    }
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
    pub(in crate::turn) fn new(
        parser: Parser,
        plan: &TurnPlan,
        starts_at: Time,
        needs_new_connection: bool,
    ) -> Self {
        let limits = TimeLimits::new(&plan.upstream, &plan.settings, starts_at);
        Self {
            parser,
            stage: RoundStage::Unsent,
            limits,
            request_bytes: 0,
            needs_new_connection,
            has_head: false,
        }
    }

    /// Moves on by one input or by the clock. Events then wait in the parser.
    pub(in crate::turn) fn advance(
        &mut self,
        input: Option<UpstreamInput<'_>>,
        plan: &TurnPlan,
        out: &mut Outbox,
    ) -> Result<(), Error> {
        if let Some(input) = input {
            let may_be_stale =
                !self.has_head && !self.needs_new_connection && self.limits.may_be_stale(out.now);
            self.limits.heard_at = out.now;
            self.has_head |= matches!(input, UpstreamInput::Head(..));
            match input {
                // It says nothing of the server or the model, so it costs no attempt.
                UpstreamInput::Failure(_) if may_be_stale => {
                    (self.stage, self.needs_new_connection) = (RoundStage::Unsent, true);
                }
                input => self.receive(input, plan, out)?,
            }
        }
        if out.now < self.deadline(out) {
            return Ok(());
        }
        match &self.stage {
            RoundStage::Unsent if plan.upstream.profile.opens_chat => {
                self.stage = RoundStage::OpeningChat(Fetch::default());
                self.send(
                    request::new_chat(&plan.conversation, &plan.upstream, out.now),
                    out,
                );
            }
            RoundStage::Unsent => plan.check_window().map(|()| self.ask(plan, "", out))?,
            RoundStage::Streaming if self.parser.has_stop_reason() => {
                out.close_upstream();
                self.parser.abort("the stream did not end");
            }
            RoundStage::Streaming => return Err(self.limits.error(out.now)),
            RoundStage::OpeningChat(fetch) | RoundStage::Asking(fetch) => {
                return Err(fetch
                    .refusal()
                    .unwrap_or_else(|| self.limits.error(out.now)));
            }
        }
        Ok(())
    }

    pub(in crate::turn) fn deadline(&self, out: &Outbox) -> Time {
        let outcome_known = match &self.stage {
            RoundStage::Unsent => return self.limits.starts_at,
            RoundStage::OpeningChat(fetch) | RoundStage::Asking(fetch) => fetch.is_refused(),
            RoundStage::Streaming => self.parser.has_stop_reason(),
        };
        self.limits.deadline(outcome_known, out)
    }

    /// Whether the next input belongs to the model's answer, and not to the opening of a chat.
    pub(in crate::turn) fn has_asked(&self) -> bool {
        matches!(self.stage, RoundStage::Asking(_) | RoundStage::Streaming)
    }

    pub(in crate::turn) fn is_streaming(&self) -> bool {
        matches!(self.stage, RoundStage::Streaming)
    }

    pub(in crate::turn) fn held_bytes(&self) -> usize {
        match &self.stage {
            RoundStage::Unsent => 0,
            RoundStage::OpeningChat(fetch) | RoundStage::Asking(fetch) => {
                self.request_bytes + fetch.held_bytes()
            }
            RoundStage::Streaming => self.parser.held_bytes(),
        }
    }

    fn receive(
        &mut self,
        input: UpstreamInput<'_>,
        plan: &TurnPlan,
        out: &mut Outbox,
    ) -> Result<(), Error> {
        match (&mut self.stage, input) {
            (RoundStage::OpeningChat(fetch), input) => {
                if let Some(body) = fetch.handle(input, &plan.upstream, &plan.settings)? {
                    self.ask(plan, &request::chat_id(&body)?, out);
                }
            }
            (RoundStage::Asking(_), UpstreamInput::Head(status, _)) if is_success(status) => {
                self.stage = RoundStage::Streaming
            }
            (RoundStage::Asking(fetch), input) => {
                if fetch
                    .handle(input, &plan.upstream, &plan.settings)?
                    .is_some()
                {
                    return Err(Error::new(
                        ErrorKind::Disconnected,
                        "the upstream closed without an answer",
                    ));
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
        let request = request::round(
            &plan.conversation,
            &plan.upstream,
            &plan.earlier,
            chat_id,
            out.now,
        );
        self.stage = RoundStage::Asking(Fetch::default());
        self.request_bytes = request.body.len();
        self.send(request, out);
    }

    fn send(&mut self, request: Request, out: &mut Outbox) {
        (self.limits.heard_at, self.has_head) = (out.now, false);
        out.send(Request {
            needs_new_connection: self.needs_new_connection,
            ..request
        });
    }
}
