//! What is made of a turn's events: its timeline, its counts and its log lines.
//!
//! Each is a fold of the same [`TurnEvent`]s. The gateway's metrics and scorecard add up the
//! counts, and its ledgers store the timeline. This module may use `turn` and all below it.

mod counts;
mod difference;
mod entry;
mod log;
mod state;
mod tally;
mod timeline;

use std::sync::Arc;

pub(crate) use counts::{Counts, Measure};
pub(crate) use difference::Piece;
pub(crate) use entry::Detail;
pub use entry::{Entry, EntryKind};
pub use state::RunState;
pub(crate) use tally::{Tally, Visit};
pub(crate) use timeline::note_line;

use self::log::Log;
use self::timeline::Timeline;
use crate::config::Settings;
use crate::io::Outbox;
use crate::turn::{EventQueue, TurnEvent};

/// The report of one turn.
#[derive(Debug)]
pub(crate) struct Report {
    pub(crate) tally: Tally,
    pub(crate) timeline: Timeline,
    log: Log,
    settings: Arc<Settings>,
}

impl Report {
    pub(crate) fn new(settings: Arc<Settings>) -> Self {
        Self {
            tally: Tally::default(),
            timeline: Timeline::new(settings.clone()),
            log: Log::default(),
            settings,
        }
    }

    /// Takes the events that wait. Log lines go to `out`, and the events themselves to `kept` if it is given.
    pub(crate) fn update(
        &mut self,
        events: &mut EventQueue,
        out: &mut Outbox,
        mut kept: Option<&mut Vec<TurnEvent>>,
    ) {
        while let Some((at, event)) = events.pop() {
            self.tally.add(at, &event, &self.settings);
            self.timeline.add(at, &event);
            self.log.add(&event, &self.tally, out);
            if let Some(kept) = &mut kept {
                kept.push(event);
            }
        }
    }
}

/// The line that the timeline and the log both have for `event`, if it is worth a warning or a notice.
fn notice(event: &TurnEvent, model: &str) -> Option<String> {
    match event {
        // Some servers send every call twice, which is not worth a warning.
        TurnEvent::CallRejected(rejection) if rejection.verdict != crate::Verdict::Duplicate => {
            let crate::Rejection {
                verdict,
                name,
                channel,
                detail,
                ..
            } = rejection;
            Some(format!(
                "refused a {} call to {name:?} ({verdict}): {detail}",
                channel.as_str()
            ))
        }
        TurnEvent::CheckCutShort(name) => Some(format!(
            "the check of a call to {name:?} was cut short: its schema is too costly to apply in full"
        )),
        TurnEvent::CallsLeftOut { calls, has_more } => {
            let mut parts: Vec<String> = calls
                .iter()
                .map(|call| match call.name.as_str() {
                    "" => format!(
                        "the next one, which was stopped before its name ({})",
                        call.reason
                    ),
                    name => format!("{name:?} ({})", call.reason),
                })
                .collect();
            if *has_more {
                parts.push("any that followed".into());
            }
            Some(format!("left out calls: {}", parts.join(", ")))
        }
        TurnEvent::QuirksLearnt(quirks) => Some(format!(
            "learnt of model {model:?}: {quirks} (set UPSTREAM_QUIRKS to keep it)"
        )),
        _ => None,
    }
}

/// The names with commas between them, or `none`.
fn list(names: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    let names: Vec<String> = names.into_iter().map(|name| name.to_string()).collect();
    if names.is_empty() {
        "none".into()
    } else {
        names.join(",")
    }
}

/// What a client was handed, in words.
fn handed(what: &crate::turn::HandOver) -> String {
    use crate::turn::HandOver;
    match what {
        HandOver::Calls(names) => format!("{}, as written", names.join(", ")),
        HandOver::Mismatch { name, problem } => format!("{name}, as written: {problem}"),
        HandOver::Text => "the text, since no call is whole".into(),
    }
}
