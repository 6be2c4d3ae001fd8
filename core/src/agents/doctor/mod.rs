//! Finds out whether a model server can carry an agent, and with which flags.

mod probe;
mod report;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::sync::Arc;

use self::probe::{Probe, ProbeResult};
use self::report::{FAIL, OK, WARN, finding};
use crate::config::Settings;
use crate::exchange::{Action, EntryKind, TurnRunner};
use crate::http::{Headers, Request};
use crate::io::UpstreamInput;
use crate::upstreams::Match;
use crate::upstreams::{Model, ModelServer, Quirk, Target, Targets};
use crate::{Api, Channel, Error, ErrorKind, Time, ToolMode};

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
        /// Whether a test call got through, and the server took it back.
        usable: bool,
    },
}

/// A check of the upstream: its models and context size, then a tool loop of two turns, in which its
/// quirks are learnt. If no call comes with native tools, they are taught by prompt. No call is ever run.
#[derive(Debug)]
pub struct Doctor {
    settings: Arc<Settings>,
    upstream: ModelServer,
    now: Time,
    /// The name an agent would ask for, and what it stands for upstream.
    subject: Option<(String, Model)>,
    untried: VecDeque<ToolMode>,
    probe: Option<(ToolMode, TurnRunner<Probe>)>,
    /// How the first turn's call came, while the second is under way.
    called: Option<Channel>,
    steps: VecDeque<Step>,
    usable: bool,
}

impl Doctor {
    /// `subject` is the name that an agent would ask for and what it stands for, or why there is none.
    pub(crate) fn start(
        settings: Arc<Settings>,
        upstream: ModelServer,
        listed: Result<(), Error>,
        subject: Result<(String, Model), Error>,
        now: Time,
    ) -> Self {
        // The mode that the settings choose comes first.
        let untried = match upstream.tool_mode {
            _ if upstream.profile.has(Quirk::NoTools) => [ToolMode::Prompt].into(),
            ToolMode::Prompt => [ToolMode::Prompt, ToolMode::Native].into(),
            _ => [ToolMode::Native, ToolMode::Prompt].into(),
        };
        let steps = VecDeque::new();
        let mut doctor = Self {
            settings,
            upstream,
            now,
            subject: None,
            untried,
            probe: None,
            called: None,
            steps,
            usable: false,
        };
        doctor.read_list(listed, subject);
        doctor
    }

    /// The next step. After a `Send`, call it again only once [`is_waiting`](Self::is_waiting) is false.
    pub fn poll(&mut self) -> Step {
        self.steps.pop_front().unwrap_or(Step::Done {
            usable: self.usable,
        })
    }

    /// Whether more of the response is wanted. Once it is not, drop the connection and poll.
    pub fn is_waiting(&self) -> bool {
        self.probe.is_some() && self.steps.is_empty()
    }

    /// The response's status and fields.
    pub fn handle_head(&mut self, status: u16, headers: &Headers) {
        self.advance(Some(UpstreamInput::Head(status, headers)));
    }

    /// A piece of the response's body.
    pub fn handle_bytes(&mut self, bytes: &[u8]) {
        self.advance(Some(UpstreamInput::Bytes(bytes)));
    }

    /// The body is complete.
    pub fn handle_end(&mut self) {
        self.advance(Some(UpstreamInput::End));
    }

    /// The request failed or took too long.
    pub fn handle_failure(&mut self, cause: &str) {
        self.conclude(&ProbeResult::Failed(Error::new(
            ErrorKind::Disconnected,
            cause,
        )));
    }

    fn read_list(&mut self, listed: Result<(), Error>, subject: Result<(String, Model), Error>) {
        if listed.is_ok() {
            let url = &self.upstream.url;
            let dialect = self.upstream.dialect_in_use();
            self.say(finding(
                OK,
                "server",
                &format!("{url} is reachable ({dialect} dialect)"),
            ));
            self.say(report::models(&self.upstream.catalog));
        }
        match (subject, listed) {
            (Err(error), Ok(())) => self.say(finding(FAIL, "model", &error.message)),
            (Err(error), Err(_)) => self.say(finding(FAIL, "server", &error.message)),
            (Ok((name, model)), listed) => {
                if let Err(error) = listed {
                    self.say(finding(WARN, "models", &error.message));
                }
                if self.settings.has_routes() && !model.chat {
                    self.usable = true;
                    return self.say(finding(
                        OK,
                        "model",
                        &format!("{} is listed, and is not for chat", model.id),
                    ));
                }
                self.say(report::window(&model));
                for line in report::facts(&self.upstream, &model) {
                    self.say(line);
                }
                self.subject = Some((name, model));
                self.try_next();
            }
        }
    }

    fn try_next(&mut self) {
        match self.untried.pop_front() {
            Some(mode) => self.ask(mode, None),
            None => self.say(report::NO_CALL.into()),
        }
    }

    /// Starts one turn with no retries. Calls that are left in the text are always looked for.
    /// `first` is the first turn, if this is the second.
    fn ask(&mut self, tool_mode: ToolMode, first: Option<&Probe>) {
        let Some((_, model)) = &self.subject else {
            return;
        };
        let mut settings = Settings::clone(&self.settings);
        settings.max_attempts = 1;
        let server = ModelServer {
            tool_mode,
            text_calls: Some(true),
            ..self.upstream.clone()
        };
        let targets = |_: &str| {
            Ok(Targets::only(Target {
                server,
                model: model.id.clone(),
                how: Match::Listed,
            }))
        };
        let body = probe::request_body(&model.id, first);
        // The two turns need different seeds, so that their call ids differ.
        let seed = u64::from(first.is_some());
        let probe = TurnRunner::on(
            targets,
            Api::Messages,
            &Headers::default(),
            body,
            settings.into(),
            seed,
            self.now,
        );
        self.probe = Some((tool_mode, probe));
        self.advance(None);
    }

    fn advance(&mut self, input: Option<UpstreamInput<'_>>) {
        let Some((mode, probe)) = &mut self.probe else {
            return;
        };
        probe.advance(input, self.now);
        let turn = match &mut probe.turn {
            Ok(turn) => turn,
            Err(error) => {
                let failed = ProbeResult::Failed(error.clone());
                return self.conclude(&failed);
            }
        };
        let changes = probe
            .report
            .timeline
            .entries
            .drain(..)
            .filter(|entry| entry.kind == EntryKind::Retry);
        let changes = changes.map(|entry| finding(WARN, "asked again", &entry.text));
        self.steps.extend(changes.map(Step::Say));
        if turn.target().0.teaches_by_prompt() {
            *mode = ToolMode::Prompt;
            self.untried.retain(|mode| *mode != ToolMode::Prompt);
        }
        let outcome = if self.called.is_some() {
            probe::second_outcome(turn)
        } else {
            probe::outcome(turn, *mode)
        };
        if let Some(outcome) = outcome {
            return self.conclude(&outcome);
        }
        while let Some(action) = probe.out.poll() {
            if let Action::Send(request) = action {
                self.steps.push_back(Step::Send(request));
            }
        }
    }

    fn conclude(&mut self, outcome: &ProbeResult) {
        let Some(((mode, probe), (name, model))) = self.probe.take().zip(self.subject.clone())
        else {
            return;
        };
        let called = self.called.take();
        let topic = if called.is_some() {
            "second turn".into()
        } else {
            format!("{mode} tools")
        };
        self.say(report::outcome(&topic, mode, outcome));
        match (outcome, called) {
            (ProbeResult::Called(channel), _) => {
                self.called = Some(*channel);
                return self.ask(mode, probe.turn.as_ref().ok().map(|turn| turn.recipient()));
            }
            (ProbeResult::Looped, Some(channel)) => {
                self.usable = true;
                self.say(report::lesson(&self.upstream, &model));
                let advice = if self.settings.has_routes() {
                    report::config_advice(&self.upstream, mode, channel)
                } else {
                    report::advice(&self.upstream, &name, &model, mode, channel)
                };
                return self.say(advice);
            }
            // Servers refuse a `tools` field with a 400 or a 500. Other failures would only repeat.
            (ProbeResult::Failed(error), _)
                if self.untried.is_empty()
                    || !matches!(error.kind, ErrorKind::InvalidRequest | ErrorKind::Upstream) =>
            {
                return;
            }
            _ if self.untried.is_empty() => self.say(report::lesson(&self.upstream, &model)),
            _ => {}
        }
        self.try_next();
    }

    fn say(&mut self, words: String) {
        self.steps
            .push_back(Step::Say(self.settings.redact(&words)));
    }
}
