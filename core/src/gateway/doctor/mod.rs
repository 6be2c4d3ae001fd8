//! Finds out whether a model server can carry an agent, and with which flags.

mod probe;
mod report;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;

use self::probe::{Outcome, Probe, Progress};
use self::report::{Mark, finding};
use super::{Gateway, Model, Settings};
use crate::http::{Headers, Request};
use crate::upstream::request::Target;
use crate::{Dialect, Error, ErrorKind, Time, ToolMode};

/// One thing for a [`Doctor`]'s host to do.
#[derive(Debug)]
#[non_exhaustive]
pub enum Step {
    /// Print this, and a line break.
    Say(String),
    /// Send this upstream, and report the response for as long as [`Doctor::is_waiting`].
    Send(Request),
    /// Nothing follows.
    Done {
        /// Whether a test call got through.
        usable: bool,
    },
}

/// A check of the upstream: its models and context size, then a test call with native tools, and
/// if that fails, one with tools taught by prompt. No call is ever run.
#[derive(Debug)]
pub struct Doctor {
    settings: Settings,
    now: Time,
    /// The name an agent would ask for, and what it stands for upstream.
    subject: Option<(String, Model)>,
    untried: VecDeque<ToolMode>,
    probe: Option<Probe>,
    steps: VecDeque<Step>,
    usable: bool,
}

impl Doctor {
    /// Starts after [`Gateway::refresh_models`], whose result is `listed`. `name` is the user's choice of model.
    pub fn new(gateway: &Gateway, name: Option<&str>, listed: Result<(), Error>, now: Time) -> Self {
        let settings = gateway.settings().clone();
        // The mode that the settings choose comes first. Qwen's web API takes no native tools.
        let untried = match (settings.dialect, settings.tool_mode) {
            (Dialect::Qwen, _) => vec![ToolMode::Prompt],
            (_, ToolMode::Prompt) => vec![ToolMode::Prompt, ToolMode::Native],
            _ => vec![ToolMode::Native, ToolMode::Prompt],
        };
        let (subject, probe, steps) = Default::default();
        let mut doctor =
            Self { settings, now, subject, untried: untried.into(), probe, steps, usable: false };
        doctor.read_list(gateway, name, listed);
        doctor
    }

    /// The next step. After a `Send`, call it again only once [`is_waiting`](Self::is_waiting) is false.
    pub fn poll(&mut self) -> Step {
        self.steps.pop_front().unwrap_or(Step::Done { usable: self.usable })
    }

    /// Whether more of the response is wanted. Once it is not, drop the connection and poll.
    pub fn is_waiting(&self) -> bool {
        self.probe.is_some() && self.steps.is_empty()
    }

    /// The response's status and fields.
    pub fn handle_head(&mut self, status: u16, headers: &Headers) {
        if let Some(probe) = &mut self.probe {
            probe.head(status, headers);
        }
    }

    /// A piece of the response's body.
    pub fn handle_bytes(&mut self, bytes: &[u8]) {
        let progress = self.probe.as_mut().and_then(|probe| probe.bytes(bytes));
        self.advance(progress);
    }

    /// The body is complete.
    pub fn handle_end(&mut self) {
        let progress = self.probe.as_mut().map(Probe::end);
        self.advance(progress);
    }

    /// The request failed or took too long.
    pub fn handle_failure(&mut self, cause: &str) {
        self.advance(Some(Progress::Over(Outcome::Failed(Error::new(ErrorKind::Disconnected, cause)))));
    }

    fn read_list(&mut self, gateway: &Gateway, name: Option<&str>, listed: Result<(), Error>) {
        if listed.is_ok() {
            let Settings { upstream_url, dialect, .. } = &self.settings;
            self.say(finding(
                Mark::Ok,
                "server",
                &format!("{upstream_url} is reachable ({dialect} dialect)"),
            ));
            self.say(report::models(&gateway.models()));
        }
        let chosen = match gateway.model_for_agent(name, listed.clone()) {
            Ok(chosen) => chosen,
            Err(error) => {
                let topic = if listed.is_ok() { "model" } else { "server" };
                return self.say(finding(Mark::Fail, topic, &error.message));
            }
        };
        if let Err(error) = listed {
            self.say(finding(Mark::Warn, "models", &error.message));
        }
        let model = gateway.resolve_model(&chosen.id);
        self.say(report::window(&model));
        self.subject = Some((chosen.id, model));
        self.try_next();
    }

    fn try_next(&mut self) {
        let (Some(tool_mode), Some((_, model))) = (self.untried.pop_front(), &self.subject) else {
            return self.say(report::NO_CALL.into());
        };
        let target = Target { tool_mode, strict_prose: false, ..self.settings.target(Some(model)) };
        match Probe::start(&model.id, target, self.now) {
            Ok((probe, request)) => {
                self.probe = Some(probe);
                self.steps.push_back(Step::Send(request));
            }
            Err(error) => self.conclude(tool_mode, &Outcome::Failed(error)),
        }
    }

    fn advance(&mut self, progress: Option<Progress>) {
        match progress {
            Some(Progress::Send(request)) => self.steps.push_back(Step::Send(request)),
            Some(Progress::Over(outcome)) => {
                if let Some(probe) = self.probe.take() {
                    self.conclude(probe.mode(), &outcome);
                }
            }
            None => {}
        }
    }

    fn conclude(&mut self, mode: ToolMode, outcome: &Outcome) {
        self.say(report::outcome(mode, outcome));
        match (outcome, &self.subject) {
            (Outcome::Called(channel), Some((name, model))) => {
                self.usable = true;
                self.say(report::advice(&self.settings, name, model, mode, *channel));
            }
            // Servers refuse a `tools` field with a 400 or a 500. Other failures would only repeat.
            (Outcome::Failed(error), _)
                if !matches!(error.kind, ErrorKind::InvalidRequest | ErrorKind::Upstream) => {}
            (Outcome::Failed(_), _) if self.untried.is_empty() => {}
            _ => self.try_next(),
        }
    }

    fn say(&mut self, words: String) {
        self.steps.push_back(Step::Say(self.settings.redact(&words)));
    }
}
