//! What a turn tells its watchers: the timeline, the counts and the log.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{Display, Write};
use std::sync::Arc;
use std::time::Duration;

use super::detail::Aspect;
use super::itinerary::Why;
use super::journal::{Journal, Told};
use super::ladder::Rung;
use super::missed::told;
use super::narration::{self, RecentProse};
use super::outbox::{HUNG_UP, Outbox};
use super::plan::TurnPlan;
use super::score::{Mark, Outcome};
use super::timeline::{EntryKind, excerpt};
use super::turn::add_usage;
use super::visit::Visit;
use crate::settings::model_map::MAX_NAME_CHARS;
use crate::settings::{Level, Quirks, Settings};
use crate::{Call, Channel, Cut, Error, Event, Part, Rejection, Repair, Time, Usage};
use toolgate_parser::internal::json::walk;

const ADMITTED: &str = "admitted";
const MAX_ERROR_CHARS: usize = 300;
const MAX_TOOL_CHARS: usize = 80;
/// Prose that stops for this long is followed by something slow, such as a long call.
const NARRATION_LULL: Duration = Duration::from_millis(500);

/// Counts, of one turn or of many.
#[derive(Clone, Debug, Default)]
pub(crate) struct Tally {
    pub(crate) rounds: u64,
    pub(crate) pauses: u64,
    /// By channel and verdict.
    pub(crate) calls: BTreeMap<(&'static str, &'static str), u64>,
    pub(crate) delivered: u64,
    /// Delivered calls that were written as text.
    pub(crate) recovered: u64,
    /// Delivered calls with at least one repair.
    pub(crate) repaired: u64,
    pub(crate) repairs: BTreeMap<Repair, u64>,
    pub(crate) history_repairs: BTreeMap<&'static str, u64>,
    pub(crate) cuts: BTreeMap<Cut, u64>,
    pub(crate) retries: BTreeMap<&'static str, u64>,
    pub(crate) rungs: BTreeMap<Rung, u64>,
    /// Of every round.
    pub(crate) usage: Usage,
    /// Each target that was asked, in order.
    pub(crate) visits: Vec<Visit>,
    /// The names that calls gave, delivered or not.
    pub(crate) tools: BTreeSet<String>,
    /// Where the turn's state does not tell it.
    pub(crate) outcome: Option<Outcome>,
    /// Why the turn failed or was given up.
    pub(crate) error: String,
    /// From the turn's start to the model's first output.
    pub(crate) first_output: Option<Duration>,
    pub(crate) duration: Duration,
}

#[derive(Debug)]
pub(crate) struct TurnReport {
    pub(crate) tally: Tally,
    run: String,
    settings: Arc<Settings>,
    pub(crate) journal: Journal,
    started_at: Time,
    /// When the present target was first asked, and the latest rung taken there.
    arrived_at: Time,
    rung: Option<Rung>,
    /// The time of the input being handled.
    pub(super) now: Time,
    prose: RecentProse,
    prose_at: Time,
    called: Vec<String>,
}

impl TurnReport {
    pub(super) fn new(plan: &TurnPlan, run: String, now: Time) -> Self {
        let mut report = Self {
            tally: Tally::default(),
            run,
            settings: plan.settings.clone(),
            journal: Journal::new(plan.settings.clone()),
            arrived_at: now,
            rung: None,
            started_at: now,
            now,
            prose: RecentProse::default(),
            prose_at: now,
            called: Vec::new(),
        };
        for (tool, failed, text) in plan.conversation.latest_results() {
            report.add(
                EntryKind::Result,
                &format!("{tool}{}: {text}", if failed { " failed" } else { "" }),
            );
        }
        if !plan.conversation.repairs.is_empty() {
            report.tally.history_repairs = plan
                .conversation
                .repairs
                .iter()
                .map(|repair| (repair.as_str(), 1))
                .collect();
            report.add(
                EntryKind::Repair,
                &format!("history: {}", list(report.tally.history_repairs.keys())),
            );
        }
        report
    }

    pub(super) fn run(&self) -> &str {
        &self.run
    }

    pub(super) fn arrive(&mut self, plan: &TurnPlan, why: Why) {
        let model = if self.settings.has_routes() {
            &plan.target()
        } else {
            &plan.conversation.model
        };
        let model = excerpt(model, MAX_NAME_CHARS, &self.settings);
        self.tally.visits.push(Visit {
            model,
            ..Visit::new(&plan.upstream, why)
        });
        (self.arrived_at, self.rung) = (self.now, None);
        self.mark(Mark::Turns);
    }

    pub(super) fn round(&mut self, plan: &TurnPlan, rung: Option<Rung>) {
        self.tally.rounds += 1;
        self.rung = rung.or(self.rung);
        self.journal.release();
        let by = rung
            .inspect(|rung| self.count(*rung))
            .map(|rung| format!(", rung {rung}"));
        let on = match self.routed_visit() {
            Some(visit) => format!("{} ({})", plan.target(), visit.why),
            None => plan.conversation.model.clone(),
        };
        self.add(
            EntryKind::Round,
            &format!(
                "round {} on {on}{}",
                self.tally.rounds,
                by.unwrap_or_default()
            ),
        );
    }

    pub(super) fn paid(&mut self, usage: &Usage) {
        add_usage(&mut self.tally.usage, usage);
        self.tally
            .visits
            .last_mut()
            .into_iter()
            .for_each(|visit| add_usage(&mut visit.usage, usage));
    }

    pub(super) fn upstream_answered(&mut self, plan: &TurnPlan, out: &mut Outbox) {
        self.tally
            .visits
            .last_mut()
            .into_iter()
            .for_each(|visit| visit.answered(&plan.upstream, out));
    }

    pub(super) fn upstream_failed(&mut self, error: &Error, plan: &TurnPlan, out: &mut Outbox) {
        self.tally
            .visits
            .last_mut()
            .into_iter()
            .for_each(|visit| visit.failed(error, &plan.upstream, out));
    }

    /// The reply that held the calls so far is not sent.
    pub(super) fn retract_calls(&mut self) {
        self.tally
            .calls
            .retain(|&(_, verdict), _| verdict != ADMITTED);
        (
            self.tally.delivered,
            self.tally.recovered,
            self.tally.repaired,
        ) = (0, 0, 0);
        (self.called, self.prose) = Default::default();
        self.tally
            .visits
            .last_mut()
            .into_iter()
            .for_each(|visit| visit.marks.retain(|mark, _| *mark >= Mark::Turns));
    }

    /// Notes an event that went to the client.
    pub(super) fn shown(&mut self, event: &Event<'_>) {
        self.note_output();
        match event {
            Event::Text(text) => {
                self.prose.push(text);
                self.prose_at = self.now;
            }
            Event::Opaque {
                part: Part::BlockStart,
                json,
                ..
            } => {
                if let Some("server_tool_use" | "mcp_tool_use") =
                    walk::text(json, "type").as_deref()
                    && let Some(name) = walk::text(json, "name")
                {
                    self.narrate();
                    self.add(EntryKind::Call, &format!("{name} (run by the upstream)"));
                }
            }
            _ => {}
        }
    }

    pub(super) fn call(&mut self, call: &Call) {
        self.note_output();
        self.narrate();
        *self
            .tally
            .calls
            .entry((call.channel.as_str(), ADMITTED))
            .or_default() += 1;
        self.tally.delivered += 1;
        self.tally.recovered += u64::from(call.channel != Channel::Native);
        self.called.push(narration::describe(call));
        self.note_tool(&call.name);
        self.journal.release();
        if self.tally.outcome != Some(Outcome::GaveUp) {
            self.mark(Mark::of_call(self.rung, !call.repairs.is_empty()));
        }
        let delivered = format!("{} {}", call.name, call.arguments);
        self.add(EntryKind::Call, &delivered);
        if !call.repairs.is_empty() {
            self.tally.repaired += 1;
            self.count(Rung::Repair);
            call.repairs
                .iter()
                .for_each(|repair| *self.tally.repairs.entry(*repair).or_default() += 1);
            let change = [
                (Aspect::Written, call.written().unwrap_or_default()),
                (Aspect::Delivered, &delivered),
            ];
            self.journal.add(
                self.now,
                EntryKind::Repair,
                &format!("{}: {}", call.name, list(&call.repairs)),
                &change,
            );
        }
    }

    pub(super) fn rejection(&mut self, rejection: &Rejection, out: &mut Outbox) {
        let Rejection {
            verdict,
            name,
            channel,
            detail,
            ..
        } = rejection;
        *self
            .tally
            .calls
            .entry((channel.as_str(), verdict.as_str()))
            .or_default() += 1;
        // Some servers send every call twice, which is not worth a warning.
        if *verdict == crate::Verdict::Duplicate {
            return;
        }
        let line = format!(
            "refused a {} call to {name:?} ({verdict}): {detail}",
            channel.as_str()
        );
        out.log(Level::Warn, &format!("{line} run={}", self.run));
        self.note_tool(name);
        let written = rejection.attempt().map_or("", |attempt| &attempt.text);
        match rejection.hard {
            true => self.journal.add_refusal(self.now, name, &line, written),
            false => self.journal.add(
                self.now,
                EntryKind::Error,
                &line,
                &[(Aspect::Written, written)],
            ),
        }
    }

    /// A call has passed the gate, and is kept back since it does not fit its schema.
    pub(super) fn misfit(&mut self, call: &Call, problem: &str) {
        self.note_tool(&call.name);
        let line = format!(
            "held back a call to {:?} (schema_mismatch): {problem}",
            call.name
        );
        self.journal
            .add_refusal(self.now, &call.name, &line, &call.arguments);
    }

    pub(super) fn cut(&mut self, cut: Cut, dropped: &str) {
        self.narrate();
        *self.tally.cuts.entry(cut).or_default() += 1;
        self.journal.add(
            self.now,
            EntryKind::Cut,
            cut.as_str(),
            &[(Aspect::Dropped, dropped)],
        );
    }

    pub(super) fn retry(&mut self, reason: &'static str, detail: &str) {
        self.journal.release();
        self.correction(reason, detail, Told::default());
    }

    /// A retry that tells the model something. A refused call's own entry has the fault, so it is not said again.
    pub(super) fn correction(&mut self, reason: &'static str, detail: &str, told: Told) {
        let names = list(told.of_calls.iter().map(|(name, _)| name));
        let has_calls = !told.of_calls.is_empty();
        let (hint, has_refusals) = self.journal.add_hints(told);
        self.narrate();
        *self.tally.retries.entry(reason).or_default() += 1;
        let line = format!(
            "{reason}: {}",
            if has_refusals && has_calls {
                &names
            } else {
                detail
            }
        );
        self.journal
            .add(self.now, EntryKind::Retry, &line, &[(Aspect::Hint, &hint)]);
    }

    /// The attempts are spent for this reason, and no other model is left.
    pub(super) fn give_up(&mut self, why: &str) {
        self.tally.outcome = Some(Outcome::GaveUp);
        self.tally.error = excerpt(why, MAX_ERROR_CHARS, &self.settings);
    }

    pub(super) fn hand_over(&mut self, what: &str) {
        self.count(Rung::HandOver);
        if self.tally.outcome.is_none() {
            self.give_up(what);
        }
        self.add(
            EntryKind::Repair,
            &format!("rung {}: {what}", Rung::HandOver),
        );
    }

    pub(super) fn mark(&mut self, mark: Mark) {
        self.tally
            .visits
            .last_mut()
            .into_iter()
            .for_each(|visit| *visit.marks.entry(mark).or_default() += 1);
    }

    pub(super) fn learnt(&mut self, news: Quirks, model: &str, out: &mut Outbox) {
        if !news.is_empty() {
            let line = format!("learnt of model {model:?}: {news} (UPSTREAM_QUIRKS pins it)");
            out.log(Level::Info, &line);
            self.add(EntryKind::Repair, &line);
        }
    }

    /// The latest results are followed by this note on their repeating.
    pub(super) fn repeats(&mut self, note: &str) {
        self.add(EntryKind::Result, &told(note));
    }

    /// The request holds this note on the last turn's failed calls.
    pub(crate) fn note(&mut self, note: &str) {
        self.remark(&told(note));
    }

    pub(crate) fn remark(&mut self, line: &str) {
        self.add(EntryKind::Repair, line);
    }

    pub(super) fn pause(&mut self) {
        self.narrate();
        self.tally.pauses += 1;
        self.add(
            EntryKind::Pause,
            &format!("the upstream paused; resume {}", self.tally.pauses),
        );
    }

    /// What the turn's calls are for.
    pub(super) fn narration(&mut self) -> String {
        self.prose.last_words().unwrap_or_else(|| {
            let line = format!("Calling {}", self.called.join(", "));
            let line = excerpt(&line, narration::MAX_CHARS, &self.settings);
            self.add(EntryKind::Narration, &line);
            line
        })
    }

    pub(super) fn deadline(&self) -> Option<Time> {
        self.prose
            .has_new_sentence()
            .then(|| self.prose_at + NARRATION_LULL)
    }

    pub(super) fn check_timer(&mut self) {
        if self.deadline().is_some_and(|deadline| self.now >= deadline) {
            self.narrate();
        }
    }

    /// Ends the timeline and writes the turn's one log line.
    pub(super) fn close(
        &mut self,
        outcome: Result<&str, &Error>,
        plan: &TurnPlan,
        out: &mut Outbox,
    ) {
        self.narrate();
        self.journal.release();
        match outcome {
            Err(_) if out.lost() == Some(HUNG_UP) => self.tally.outcome = Some(Outcome::Cancelled),
            Err(error) => {
                (self.tally.outcome, self.tally.error) = (
                    None,
                    excerpt(&error.message, MAX_ERROR_CHARS, &self.settings),
                );
                self.mark(Mark::Failed);
            }
            Ok(_) if self.tally.outcome.is_some() => self.mark(Mark::HandedOver),
            Ok(_) => {}
        }
        self.tally.duration = self.now.since(self.started_at);
        let Tally {
            rounds,
            delivered,
            repairs,
            history_repairs,
            cuts,
            retries,
            usage,
            duration,
            ..
        } = &self.tally;
        let model = excerpt(&plan.conversation.model, MAX_NAME_CHARS, &self.settings);
        let mut line = format!(
            "turn model={model} api={} rounds={rounds} calls={delivered} repairs={} cut={}",
            plan.conversation.api,
            list(repairs.keys()),
            list(cuts.keys()),
        );
        for (name, counts) in [("retries", retries), ("history", history_repairs)] {
            if !counts.is_empty() {
                let _ = write!(line, " {name}={}", list(counts.keys()));
            }
        }
        if let Some(Visit { upstream, why, .. }) = self.routed_visit() {
            let _ = write!(line, " upstream={upstream} reason={why}");
        }
        let _ = write!(
            line,
            " tokens={}+{}",
            usage.input_tokens, usage.output_tokens
        );
        let _ = write!(line, " time={}ms run={}", duration.as_millis(), self.run);
        match outcome {
            Ok(stop) => out.log(Level::Info, &format!("{line} stop={stop}")),
            Err(error) => {
                let level = if out.lost().is_some() {
                    Level::Warn
                } else {
                    Level::Error
                };
                out.log(level, &format!("{line} error={}: {error}", error.kind));
                self.add(EntryKind::Error, &error.message);
            }
        }
    }

    /// With one upstream and no routes, there is nothing to tell.
    fn routed_visit(&self) -> Option<&Visit> {
        self.tally
            .visits
            .last()
            .filter(|_| self.settings.has_routes())
    }

    fn count(&mut self, rung: Rung) {
        *self.tally.rungs.entry(rung).or_default() += 1;
    }

    fn note_output(&mut self) {
        self.tally
            .first_output
            .get_or_insert(self.now.since(self.started_at));
    }

    /// The model has produced something, whether or not it is shown.
    pub(super) fn note_content(&mut self) {
        if let Some(visit) = self.tally.visits.last_mut() {
            visit
                .first_output
                .get_or_insert(self.now.since(self.arrived_at));
        }
    }

    fn note_tool(&mut self, name: &str) {
        self.tally
            .tools
            .insert(excerpt(name, MAX_TOOL_CHARS, &self.settings));
    }

    fn narrate(&mut self) {
        if let Some(line) = self.prose.tell() {
            self.add(EntryKind::Narration, &line);
        }
    }

    fn add(&mut self, kind: EntryKind, text: &str) {
        self.journal.add(self.now, kind, text, &[]);
    }
}

fn list(names: impl IntoIterator<Item = impl Display>) -> String {
    let names: Vec<String> = names.into_iter().map(|name| name.to_string()).collect();
    if names.is_empty() {
        "none".into()
    } else {
        names.join(",")
    }
}
