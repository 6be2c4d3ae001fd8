//! The recipient for an HTTP client. It decides when the response's head is sent, and writes
//! keep-alives and the reply's end.

use std::time::Duration;

use super::recipient::Recipient;
use crate::conversation::Conversation;
use crate::http::Headers;
use crate::io::Outbox;
use crate::protocol::reply::{Reply, ReplySpec, RunNotice};
use crate::turn::ANSWERED_BY;
use crate::turn::TurnPlan;
use crate::{Call, Error, Event, Stop, Time, ToolChoice, Usage};

const RUN_HEADER: &str = "x-toolgate-run";
/// The longest that a stream's head waits for the upstream's. qwen-code gives up after 120 s.
const MAX_HEAD_DELAY: Duration = Duration::from_secs(90);

/// Writes a turn's reply to the client. It delays the 200 until there is something to send, so that
/// an early failure keeps its own status: agents compact their history on a 400 and wait on a 429,
/// but do neither on an error event.
#[derive(Debug)]
pub(crate) struct Responder {
    reply: Reply,
    run: String,
    answered_by: String,
    head_due: Time,
}

impl Recipient for Responder {
    const IS_CLIENT: bool = true;

    fn new(plan: &TurnPlan, run: &str, seed: u64, now: Time) -> Self {
        let Conversation {
            api,
            stream,
            include_usage,
            stores_items,
            ..
        } = plan.conversation;
        let reply = Reply::new(ReplySpec {
            api,
            stream,
            include_usage,
            stores_items,
            model: plan.requested_model.clone(),
            tools: plan.conversation.tools(),
            legacy_functions: plan.conversation.legacy_functions,
            forces_call: matches!(
                plan.conversation.toolbox.gated_choice(),
                ToolChoice::Required | ToolChoice::Named(_)
            ),
            request: plan.conversation.options.members.clone(),
            input_estimate: plan.input_estimate,
            seed,
            now,
        });
        Self {
            reply,
            run: run.into(),
            answered_by: String::new(),
            head_due: now + MAX_HEAD_DELAY,
        }
    }

    fn event(&mut self, event: &Event<'_>) {
        self.reply.event(event);
    }

    fn call(&mut self, call: &Call, id: &str) {
        self.reply.call(call, id);
    }

    fn call_started(&mut self) {
        self.reply.call_started();
    }

    fn call_progress(&mut self, tool: &str, bytes: usize, new_bytes: usize) {
        self.reply.call_progress(tool, bytes, new_bytes);
    }

    fn refusal(&mut self, text: &str) {
        self.reply.refusal(text);
    }

    fn answered_by(&mut self, field: String) {
        self.answered_by = field;
    }

    fn is_unsent(&self) -> bool {
        !self.reply.stream
    }

    fn next_round(&mut self) {
        self.reply.next_round();
    }

    fn flush(&mut self, upstream_accepted: bool, out: &mut Outbox) {
        if !self.reply.stream {
            return;
        }
        if upstream_accepted {
            self.head_due = self
                .head_due
                .min(out.now + out.settings().keep_alive_interval);
        }
        self.reply.flush();
        if !self.reply.has_output() {
            if self.deadline(out).is_none_or(|due| out.now < due) {
                return;
            }
            self.reply.keep_alive();
        }
        self.send(out);
    }

    fn deadline(&self, out: &Outbox) -> Option<Time> {
        if !self.reply.stream {
            return None;
        }
        if !out.has_begun() {
            return Some(self.head_due);
        }
        Some(out.quiet_since()? + out.settings().keep_alive_interval)
    }

    fn finish(&mut self, stop: &Stop, usage: &Usage, narration: Option<&str>, out: &mut Outbox) {
        self.reply.finish(
            stop,
            usage,
            narration.map(|narration| RunNotice {
                run: &self.run,
                narration,
            }),
            out.now,
        );
        if self.reply.stream {
            self.send(out);
            out.end_response();
        } else {
            out.respond_whole(200, self.headers(), self.reply.take());
        }
    }

    fn fail(&mut self, error: &Error, out: &mut Outbox) {
        // If one read brought both output and the failure, the output is sent first. So the reply
        // does not depend on how the upstream's bytes were split.
        if self.reply.stream && (out.has_begun() || self.reply.has_output()) {
            self.reply.fail(error);
            self.send(out);
            out.end_response();
        } else {
            out.refuse(self.reply.api, error, &self.own_fields());
        }
    }

    fn held_bytes(&self) -> usize {
        self.reply.held_bytes()
    }
}

impl Responder {
    /// The finished reply as one JSON object, if the gateway is to store it.
    pub(crate) fn take_response(&mut self) -> Option<Vec<u8>> {
        self.reply.take_response()
    }

    fn send(&mut self, out: &mut Outbox) {
        if !out.has_begun() {
            let mut headers = self.headers();
            headers.push("cache-control", "no-cache");
            // Keeps nginx from collecting the stream.
            headers.push("x-accel-buffering", "no");
            out.respond(200, headers);
        }
        out.write(self.reply.take());
    }

    fn headers(&self) -> Headers {
        [("content-type", self.reply.content_type())]
            .into_iter()
            .chain(self.own_fields())
            .collect()
    }

    fn own_fields(&self) -> [(&str, &str); 2] {
        [(RUN_HEADER, &self.run), (ANSWERED_BY, &self.answered_by)]
    }
}
