//! Turns a turn's events into the lines of its run's timeline.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;

use super::difference::difference;
use super::entry::{Detail, DetailKind, Entry, EntryKind};
use super::{handed, list, notice};
use crate::config::Settings;
use crate::conversation::Changes;
use crate::io::excerpt;
use crate::turn::{Hints, Reason, Rung, TurnEvent};
use crate::{Call, Cut, Time};

const MAX_RESULT_CHARS: usize = 200;
const MAX_ENTRY_CHARS: usize = 500;
/// A host that never takes the entries loses the oldest.
const MAX_QUEUED: usize = 1024;

#[derive(Debug)]
pub(crate) struct Timeline {
    settings: Arc<Settings>,
    /// The finished entries, until they are taken.
    pub(crate) entries: VecDeque<Entry>,
    /// The entry of a refused call waits here, with all entries after it, until it is known what the
    /// retry says about that call. A refused call's entry has the call's name beside it.
    waiting: Vec<(Entry, Option<String>)>,
    /// The time of the event that is being added.
    now: Time,
    rounds: u64,
    pauses: u64,
    model: String,
    /// How a round's line names the target.
    target: String,
}

impl Timeline {
    pub(super) fn new(settings: Arc<Settings>) -> Self {
        Self {
            settings,
            entries: VecDeque::new(),
            waiting: Vec::new(),
            now: Time::default(),
            rounds: 0,
            pauses: 0,
            model: String::new(),
            target: String::new(),
        }
    }

    pub(super) fn add(&mut self, at: Time, event: &TurnEvent) {
        self.now = at;
        match event {
            TurnEvent::ResultReceived { tool, failed, text } => {
                let failed = if *failed { " failed" } else { "" };
                let text = self.settings.redact(text);
                self.line(
                    EntryKind::Result,
                    &format!("{tool}{failed}: {text:.MAX_RESULT_CHARS$}"),
                );
            }
            TurnEvent::HistoryRepaired(repairs) => {
                let mut repairs = repairs.clone();
                repairs.sort_unstable();
                self.line(EntryKind::Repair, &format!("history: {}", list(repairs)));
            }
            TurnEvent::RepeatsPointedOut(note) => self.line(EntryKind::Result, &note_line(note)),
            TurnEvent::MissedCallsPointedOut(note) => {
                self.line(EntryKind::Repair, &note_line(note))
            }
            // A tool's alias is undone in the reply, so if that is the only change it is logged but
            // gets no entry.
            TurnEvent::RequestRewritten(changes) if changes == Changes::TOOL_RENAMED => {}
            TurnEvent::RequestRewritten(changes) => {
                self.line(EntryKind::Repair, &format!("request: {changes}"))
            }
            TurnEvent::RequestChanged(line) => self.line(EntryKind::Repair, line),
            TurnEvent::TargetChosen {
                model, target, why, ..
            } => {
                self.model.clone_from(model);
                self.target = if self.settings.has_routes() {
                    format!("{target} ({why})")
                } else {
                    model.clone()
                };
            }
            TurnEvent::RoundStarted { rung } => {
                self.release();
                self.rounds += 1;
                let rung = rung
                    .map(|rung| format!(", rung {rung}"))
                    .unwrap_or_default();
                self.line(
                    EntryKind::Round,
                    &format!("round {} on {}{rung}", self.rounds, self.target),
                );
            }
            TurnEvent::Narration(line) => self.line(EntryKind::Narration, line),
            TurnEvent::CallDelivered(call) => self.add_call(call),
            TurnEvent::CallRejected(rejection) => {
                let Some(line) = notice(event, &self.model) else {
                    return;
                };
                let written = rejection
                    .attempt
                    .as_deref()
                    .map_or("", |attempt| &attempt.text);
                if rejection.hard {
                    self.add_refusal(&rejection.name, &line, written);
                } else {
                    self.line_with(EntryKind::Error, &line, &[(DetailKind::Written, written)]);
                }
            }
            TurnEvent::CallHeldBack { call, problem } => {
                let line = format!(
                    "held back a call to {:?} (schema_mismatch): {problem}",
                    call.name
                );
                self.add_refusal(&call.name, &line, &call.arguments);
            }
            TurnEvent::ServerToolCalled(name) => {
                self.line(EntryKind::Call, &format!("{name} (run by the upstream)"))
            }
            TurnEvent::RoundCut {
                cut,
                dropped,
                repeated,
                max_calls,
            } => {
                let details = [
                    (DetailKind::Dropped, dropped.as_str()),
                    (DetailKind::Written, repeated.as_str()),
                ];
                self.line_with(EntryKind::Cut, &self.cut_line(*cut, *max_calls), &details);
            }
            TurnEvent::CallsLeftOut { calls, .. } => {
                let line = notice(event, &self.model).unwrap_or_default();
                let written: Vec<String> = calls
                    .iter()
                    .map(|call| format!("{} {}", call.name, call.arguments))
                    .collect();
                self.line_with(
                    EntryKind::Cut,
                    &line,
                    &[(DetailKind::Dropped, &written.join("\n"))],
                );
            }
            TurnEvent::Paused => {
                self.pauses += 1;
                self.line(
                    EntryKind::Pause,
                    &format!("the upstream paused; resume {}", self.pauses),
                );
            }
            TurnEvent::AskedAgain {
                reason,
                detail,
                hints,
            } => self.add_correction(*reason, detail, hints),
            TurnEvent::QuirkTried { quirk, cause } => {
                self.add_retry(event, &format!("{quirk}: {cause}"))
            }
            TurnEvent::Resent { cause } | TurnEvent::FellBack { cause, .. } => {
                self.add_retry(event, cause)
            }
            TurnEvent::QuirksLearnt(_) | TurnEvent::CheckCutShort(_) => {
                self.line(
                    EntryKind::Repair,
                    &notice(event, &self.model).unwrap_or_default(),
                );
            }
            TurnEvent::HandedOver(what) => {
                self.line(
                    EntryKind::Repair,
                    &format!("rung {}: {}", Rung::HandOver, handed(what)),
                );
            }
            TurnEvent::Ended { result, .. } => {
                self.release();
                if let Err(error) = result {
                    self.line(EntryKind::Error, &error.message);
                }
            }
            _ => {}
        }
    }

    fn add_call(&mut self, call: &Call) {
        self.release();
        let delivered = format!("{} {}", call.name, call.arguments);
        self.line(EntryKind::Call, &delivered);
        if call.repairs.is_empty() {
            return;
        }
        let line = format!("{}: {}", call.name, list(&call.repairs));
        let written = call.written.as_deref().unwrap_or_default();
        let texts = [
            (DetailKind::Written, written),
            (DetailKind::Delivered, &delivered),
        ];
        let mut entry = self.entry(EntryKind::Repair, &line, &texts);
        if self.settings.keeps_details {
            let redact = |text| self.settings.redact(text);
            entry.difference = difference(&redact(written), &redact(&call.arguments));
        }
        self.publish(entry);
    }

    /// The cut's name. A cap also gives its limit, and says who set it.
    fn cut_line(&self, cut: Cut, max_calls: usize) -> String {
        if cut != Cut::Cap {
            cut.as_str().into()
        } else if max_calls < self.settings.max_calls {
            format!("{cut}: the client's request allows {max_calls} call in a reply")
        } else {
            format!("{cut}: AGENT_TURN_MAX_TOOL_CALLS allows {max_calls} calls in a reply")
        }
    }

    fn add_refusal(&mut self, name: &str, line: &str, written: &str) {
        let entry = self.entry(EntryKind::Error, line, &[(DetailKind::Written, written)]);
        self.wait(entry, Some(name.into()));
    }

    fn add_retry(&mut self, event: &TurnEvent, cause: &str) {
        self.release();
        let reason = event.retry_reason().unwrap_or_default();
        self.line(EntryKind::Retry, &format!("{reason}: {cause}"));
    }

    /// Puts each hint beside the entry of its call, and the other hints beside the retry's own entry.
    fn add_correction(&mut self, reason: Reason, detail: &str, hints: &Hints) {
        // A refused call's entry has the fault already, so the retry's entry names only the calls.
        let line = if self.waiting.is_empty() || hints.of_calls.is_empty() {
            format!("{reason}: {detail}")
        } else {
            format!(
                "{reason}: {}",
                list(hints.of_calls.iter().map(|(name, _)| name))
            )
        };
        let mut unplaced: Vec<_> = hints.of_calls.iter().collect();
        for (entry, name) in &mut self.waiting {
            if let Some(at) = unplaced
                .iter()
                .position(|(other, _)| Some(other) == name.as_ref())
            {
                let (_, hint) = unplaced.remove(at);
                entry
                    .details
                    .extend(Detail::new(DetailKind::Hint, hint, &self.settings));
            }
        }
        let mut rest = hints.general.clone();
        for (_, hint) in unplaced {
            rest.extend(["\n", hint]);
        }
        self.release();
        self.line_with(EntryKind::Retry, &line, &[(DetailKind::Hint, rest.trim())]);
    }

    fn line(&mut self, kind: EntryKind, text: &str) {
        self.line_with(kind, text, &[]);
    }

    fn line_with(&mut self, kind: EntryKind, text: &str, details: &[(DetailKind, &str)]) {
        let entry = self.entry(kind, text, details);
        if self.waiting.is_empty() {
            self.publish(entry);
        } else {
            self.wait(entry, None);
        }
    }

    fn entry(&self, kind: EntryKind, whole: &str, details: &[(DetailKind, &str)]) -> Entry {
        let text = excerpt(whole, MAX_ENTRY_CHARS, &self.settings);
        let is_shortened = text.ends_with('…') && text != whole;
        let full = if is_shortened {
            Some((DetailKind::Full, whole))
        } else {
            None
        };
        let details = full
            .iter()
            .chain(details)
            .filter_map(|&(part, text)| Detail::new(part, text, &self.settings));
        Entry {
            at: self.now,
            kind,
            text,
            details: details.collect(),
            difference: Vec::new(),
        }
    }

    fn wait(&mut self, entry: Entry, name: Option<String>) {
        if self.waiting.len() == MAX_QUEUED {
            self.release();
        }
        self.waiting.push((entry, name));
    }

    /// Publishes the entries that wait, because no more hints will come for them.
    fn release(&mut self) {
        for (entry, _) in mem::take(&mut self.waiting) {
            self.publish(entry);
        }
    }

    fn publish(&mut self, entry: Entry) {
        if self.entries.len() == MAX_QUEUED {
            self.entries.pop_front();
        }
        self.entries.push_back(entry);
    }
}

/// The line for a note that the model is given.
pub(crate) fn note_line(note: &str) -> String {
    format!("told the model: {note}")
}
