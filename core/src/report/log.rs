//! Writes a turn's log lines: a warning for each refused call, and one line at the end.

use std::fmt::Write;

use super::tally::{Tally, Visit};
use super::{list, notice};
use crate::config::Level;
use crate::io::{Outbox, excerpt};
use crate::protocol::reply::stop_name;
use crate::turn::{ClientPresence, TurnEvent};
use crate::upstreams::model_map::MAX_NAME_CHARS;

#[derive(Debug, Default)]
pub(super) struct Log {
    api: &'static str,
    run: String,
    model: String,
    /// How the last round's request differed from the client's.
    changes: String,
}

impl Log {
    /// `tally` has counted `event` already.
    pub(super) fn add(&mut self, event: &TurnEvent, tally: &Tally, out: &mut Outbox) {
        match event {
            TurnEvent::Started { api, run } => {
                self.api = api.as_str();
                self.run.clone_from(run);
            }
            TurnEvent::TargetChosen { model, .. } => self.model.clone_from(model),
            TurnEvent::RequestRewritten(changes) => self.changes.clone_from(changes),
            TurnEvent::RequestChanged(line) => {
                out.log(Level::Info, &format!("{line} run={}", self.run))
            }
            TurnEvent::StopCorrected => {
                let line = "corrected a stop reason that did not announce the reply's calls";
                out.log(Level::Info, &format!("{line} run={}", self.run));
            }
            TurnEvent::QuirksLearnt(_) => {
                out.log(Level::Info, &notice(event, &self.model).unwrap_or_default())
            }
            TurnEvent::Ended {
                result: Ok(stop), ..
            } => {
                let summary = self.summary(tally, out);
                out.log(Level::Info, &format!("{summary} stop={}", stop_name(stop)));
            }
            TurnEvent::Ended {
                result: Err(error),
                client,
            } => {
                let level = if *client == ClientPresence::Present {
                    Level::Error
                } else {
                    Level::Warn
                };
                let summary = self.summary(tally, out);
                out.log(level, &format!("{summary} error={}: {error}", error.kind));
            }
            event => {
                if let Some(line) = notice(event, &self.model) {
                    out.log(Level::Warn, &format!("{line} run={}", self.run));
                }
            }
        }
    }

    fn summary(&self, tally: &Tally, out: &Outbox) -> String {
        let Tally {
            rounds, duration, ..
        } = tally;
        let calls = tally.calls_sent();
        let usage = tally.counts().usage;
        let mut line = format!(
            "turn model={} api={} rounds={rounds} calls={calls} repairs={} cut={}",
            excerpt(&self.model, MAX_NAME_CHARS, out.settings()),
            self.api,
            list(tally.repairs.keys()),
            list(tally.cuts.keys()),
        );
        for (name, counts) in [
            ("retries", &tally.retries),
            ("history", &tally.history_repairs),
        ] {
            if !counts.is_empty() {
                let _ = write!(line, " {name}={}", list(counts.keys()));
            }
        }
        if !self.changes.is_empty() {
            let _ = write!(line, " changed={}", self.changes);
        }
        if out.settings().has_routes()
            && let Some(Visit { upstream, why, .. }) = tally.visits.last()
        {
            let _ = write!(line, " upstream={upstream} reason={why}");
        }
        let _ = write!(
            line,
            " tokens={}+{}",
            usage.input_tokens, usage.output_tokens
        );
        let _ = write!(line, " time={}ms run={}", duration.as_millis(), self.run);
        line
    }
}
