//! Whether a round stands, or the turn takes another.

#[cfg(test)]
mod tests;

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::error::{Error, ErrorKind};
use crate::{Dialect, End, Fault, RetryReason, Stop};

pub(super) const MAX_RESUMES: usize = 8;
const RESEND_DELAY: Duration = Duration::from_millis(250);

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Decision<'a> {
    Accept,
    /// Send the paused content back and go on.
    Resume,
    Retry(&'a Fault),
    GiveUp(Error),
}

/// Which faults of the coming round would get a retry.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum RetriesLeft {
    #[default]
    All,
    /// The one retry that some reasons share has been used.
    NotShared,
    None,
}

/// What a turn has used of its allowance of rounds.
#[derive(Clone, Debug)]
pub(super) struct Attempts {
    dialect: Dialect,
    limit: usize,
    /// The rounds begun, resumed pauses aside.
    made: usize,
    resumes: usize,
    resent: bool,
    shared_retry_used: bool,
}

impl Attempts {
    pub(super) fn new(dialect: Dialect, limit: usize) -> Self {
        Self { dialect, limit, made: 1, resumes: 0, resent: false, shared_retry_used: false }
    }

    pub(super) fn retries_left(&self) -> RetriesLeft {
        match (self.is_last(), self.shared_retry_used) {
            (true, _) => RetriesLeft::None,
            (false, true) => RetriesLeft::NotShared,
            (false, false) => RetriesLeft::All,
        }
    }

    pub(super) fn after_end<'a>(&mut self, end: &'a End) -> Decision<'a> {
        match (&end.stop, &end.fault) {
            (Stop::Pause, _) if self.resumes < MAX_RESUMES => {
                self.resumes += 1;
                Decision::Resume
            }
            (Stop::Pause | Stop::ToolUse | Stop::MaxTokens | Stop::Refusal, _) | (_, None) => {
                Decision::Accept
            }
            (_, Some(fault)) => self.after_fault(fault),
        }
    }

    /// How long to wait before sending the round again, if that is safe and allowed.
    pub(super) fn after_failure(&mut self, error: &Error, had_content: bool) -> Option<Duration> {
        if error.kind != ErrorKind::Disconnected || had_content || self.is_last() {
            return None;
        }
        self.made += 1;
        // The first loss is most often a pooled connection that the server had already closed.
        Some(if std::mem::replace(&mut self.resent, true) { RESEND_DELAY } else { Duration::ZERO })
    }

    fn is_last(&self) -> bool {
        self.made >= self.limit
    }

    fn after_fault<'a>(&mut self, fault: &'a Fault) -> Decision<'a> {
        use RetryReason::*;
        let worth_retrying = match fault.reason {
            Required | ToolError if self.is_last() => return Decision::GiveUp(self.exhausted(fault)),
            Required | ToolError | ProseWithTools => true,
            // Anthropic's models end a turn with nothing on purpose, and would again.
            Empty => self.dialect != Dialect::Anthropic,
            Intercepted | MalformedProtocol | ThoughtToolCall => {
                !std::mem::replace(&mut self.shared_retry_used, true)
            }
        };
        if !worth_retrying || self.is_last() {
            return Decision::Accept;
        }
        self.made += 1;
        Decision::Retry(fault)
    }

    fn exhausted(&self, Fault { reason, detail, .. }: &Fault) -> Error {
        let message = format!(
            "the model made no usable tool call within AGENT_TURN_MAX_ATTEMPTS ({}); {reason}: {detail}",
            self.limit
        );
        Error::new(ErrorKind::AttemptsExhausted, message)
    }
}
