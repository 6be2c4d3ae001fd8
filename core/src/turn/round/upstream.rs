//! A round's request: sends it through an [`UpstreamCall`], and feeds the answer to the parser.

use crate::conversation::Changes;
use crate::io::{Outbox, Progress, UpstreamCall, UpstreamInput};
use crate::protocol::request;
use crate::turn::TurnPlan;
use crate::{Error, Parser, Time};

#[derive(Debug)]
pub(in crate::turn) struct UpstreamRound {
    pub(in crate::turn) parser: Parser,
    /// How the request differs from the client's, from when it is sent until the turn has reported that.
    pub(super) changes: Changes,
    stage: RoundStage,
    call: UpstreamCall,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum RoundStage {
    /// Waits for the time at which the round starts.
    Unsent,
    /// Qwen answers only in a chat, which takes a request of its own to open.
    OpeningChat,
    /// Waits for the head of the model's answer.
    Asking,
    Streaming,
}

impl UpstreamRound {
    pub(in crate::turn) fn new(
        parser: Parser,
        plan: &TurnPlan,
        starts_at: Time,
        needs_new_connection: bool,
    ) -> Self {
        let mut call = UpstreamCall::new(&plan.upstream, &plan.settings, starts_at);
        if needs_new_connection {
            call.avoid_kept_connections();
        }
        Self {
            parser,
            changes: Changes::default(),
            stage: RoundStage::Unsent,
            call,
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
            self.receive(input, plan, out)?;
        }
        if out.now < self.deadline(out) {
            return Ok(());
        }
        match self.stage {
            RoundStage::Unsent if plan.upstream.profile.opens_chat => {
                self.stage = RoundStage::OpeningChat;
                let request = request::new_chat(&plan.conversation, &plan.upstream, out.now);
                self.call.fetch(request, out);
            }
            RoundStage::Unsent => {
                plan.check_window()?;
                self.ask(plan, "", out);
            }
            RoundStage::Streaming if self.parser.has_stop_reason() => {
                out.close_upstream();
                self.parser.abort("the stream did not end");
            }
            _ => self.call.check_time(out)?,
        }
        Ok(())
    }

    pub(in crate::turn) fn deadline(&self, out: &Outbox) -> Time {
        match self.stage {
            RoundStage::Unsent => self.call.starts_at(),
            RoundStage::Streaming if self.parser.has_stop_reason() => {
                self.call.trailer_deadline(out)
            }
            _ => self.call.deadline(out),
        }
    }

    /// Whether the next input belongs to the model's answer, and not to the opening of a chat.
    pub(in crate::turn) fn has_asked(&self) -> bool {
        matches!(self.stage, RoundStage::Asking | RoundStage::Streaming)
    }

    pub(in crate::turn) fn is_streaming(&self) -> bool {
        self.stage == RoundStage::Streaming
    }

    pub(in crate::turn) fn held_bytes(&self) -> usize {
        if self.is_streaming() {
            self.parser.held_bytes()
        } else {
            self.call.held_bytes()
        }
    }

    fn receive(
        &mut self,
        input: UpstreamInput<'_>,
        plan: &TurnPlan,
        out: &mut Outbox,
    ) -> Result<(), Error> {
        match (self.stage, input) {
            (RoundStage::Unsent, _) => return Ok(()),
            // Only the parser knows whether the answer was complete before the connection broke.
            (RoundStage::Streaming, UpstreamInput::Failure(cause)) => {
                self.parser.abort(cause);
                return Ok(());
            }
            _ => {}
        }
        match (self.stage, self.call.receive(input, &plan.upstream, out)?) {
            (_, Progress::Stale) => self.stage = RoundStage::Unsent,
            (RoundStage::OpeningChat, Progress::End(body)) => {
                self.ask(plan, &request::chat_id(&body)?, out);
            }
            (RoundStage::Asking, Progress::Accepted(..)) => self.stage = RoundStage::Streaming,
            (RoundStage::Streaming, Progress::Bytes(bytes)) => self.parser.feed(bytes),
            (RoundStage::Streaming, Progress::End(_)) => self.parser.finish(),
            _ => {}
        }
        Ok(())
    }

    fn ask(&mut self, plan: &TurnPlan, chat_id: &str, out: &mut Outbox) {
        let (request, changes) = plan.request(chat_id, out.now);
        self.changes = changes;
        self.stage = RoundStage::Asking;
        self.call.stream(request, out);
    }
}
