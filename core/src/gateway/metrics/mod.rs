//! Counts what the gateway has done since its start, for Prometheus and for the dashboard. It adds
//! up each turn's `Tally`, and reads the shared state for its gauges. No label holds a client's
//! text.

mod scorecard;
mod usage;

use std::collections::{BTreeMap, VecDeque};
use std::fmt::{Display, Write};
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use self::scorecard::Scorecard;
use self::usage::KeyUsage;
use super::state::Shared;
use crate::report::{Counts, RunState, Tally, Visit};
use crate::{Api, Error, ErrorKind, Time};

/// Upper bounds, in seconds.
const BUCKETS: [f64; 13] = [
    0.01, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0, 1800.0,
];
const MINUTE_MS: u64 = 60_000;
const CHARTED_MINUTES: usize = 60;
const MAX_MESSAGE_CHARS: usize = 300;

/// Each counter's name, less its prefix and suffix, and its help.
const COUNTERS: &[(&str, &str)] = &[
    ("turns", "Turns that ended, by client API and outcome."),
    ("rounds", "Requests for a model's answer."),
    ("calls", "Tool calls, by channel and verdict."),
    ("repairs", "Repairs made to delivered calls."),
    ("history_repairs", "Turns whose history needed a repair."),
    ("cuts", "Rounds ended early."),
    ("retries", "Rounds asked again."),
    ("rungs", "Uses of each recovery step."),
    ("pauses", "Paused rounds that were resumed."),
    ("tokens", "Tokens, as the upstream counted or as estimated."),
    (
        "relayed_requests",
        "Requests that passed through, by endpoint and outcome.",
    ),
    (
        "upstream_requests",
        "Turns and relayed requests that an upstream was asked for, by the reason.",
    ),
    (
        "upstream_failures",
        "Those on which the upstream failed, by the kind of failure.",
    ),
    (
        "refused_requests",
        "Requests that were refused before any round.",
    ),
];

#[derive(Debug, Default)]
pub(super) struct Metrics {
    /// By name, then by labels as they are printed.
    counters: BTreeMap<&'static str, BTreeMap<String, u64>>,
    pub(super) usage: KeyUsage,
    pub(super) scorecard: Scorecard,
    pub(super) lost_log_lines: u64,
    duration: Histogram,
    first_output: Histogram,
    /// Since the start, which is its time.
    totals: Point,
    minutes: VecDeque<Point>,
    /// By the kind of error.
    agent_refusals: BTreeMap<&'static str, Refusals>,
}

/// The agents' requests that were refused before any round, so that they are in no run.
#[derive(Debug, Default)]
struct Refusals {
    count: u64,
    latest_at: Time,
    latest_message: String,
}

/// The counts of the period that begins at a time.
#[derive(Debug, Default)]
struct Point {
    at_ms: u64,
    counts: Counts,
}

#[derive(Debug, Default)]
struct Histogram {
    /// Cumulative, as Prometheus has them.
    buckets: [u64; BUCKETS.len()],
    count: u64,
    sum: f64,
}

impl Metrics {
    pub(super) fn new(now: Time) -> Self {
        Self {
            totals: Point {
                at_ms: now.unix_millis(),
                ..Point::default()
            },
            ..Self::default()
        }
    }

    pub(super) fn add_refusal(&mut self, kind: ErrorKind) {
        self.count_by("refused_requests", "reason", [(kind, &1)]);
    }

    /// Notes the refusal for the overview too. The error's message has no key in it.
    pub(super) fn add_agent_refusal(&mut self, error: &Error, now: Time) {
        let refusals = self.agent_refusals.entry(error.kind.as_str()).or_default();
        refusals.count += 1;
        refusals.latest_at = now;
        refusals.latest_message = error.message.chars().take(MAX_MESSAGE_CHARS).collect();
    }

    pub(super) fn refusal_rows(&self) -> Vec<Value> {
        let row = |(reason, refusals): (&&str, &Refusals)| {
            json!({
                "reason": reason,
                "count": refusals.count,
                "atMs": refusals.latest_at.unix_millis(),
                "message": refusals.latest_message,
            })
        };
        self.agent_refusals.iter().map(row).collect()
    }

    pub(super) fn add_relayed(
        &mut self,
        endpoint: &str,
        is_done: bool,
        key: &Arc<str>,
        visits: &[Visit],
    ) {
        let outcome = if is_done {
            RunState::Done
        } else {
            RunState::Failed
        };
        self.count(
            "relayed_requests",
            format!(r#"{{endpoint="{endpoint}",outcome="{outcome}"}}"#),
            1,
        );
        self.add_visits(key, visits);
    }

    pub(super) fn add_turn(
        &mut self,
        api: Api,
        outcome: RunState,
        key: &Arc<str>,
        tally: &Tally,
        now: Time,
    ) {
        let counts = tally.counts();
        self.add_visits(key, &tally.visits);
        for visit in &tally.visits {
            self.scorecard.add(visit);
        }
        self.count(
            "turns",
            format!(r#"{{api="{api}",outcome="{outcome}"}}"#),
            1,
        );
        self.count("rounds", String::new(), tally.rounds);
        self.count("pauses", String::new(), tally.pauses);
        for ((channel, verdict), count) in &tally.calls {
            self.count(
                "calls",
                format!(r#"{{channel="{channel}",verdict="{verdict}"}}"#),
                *count,
            );
        }
        self.count_by("repairs", "repair", &tally.repairs);
        self.count_by("history_repairs", "repair", &tally.history_repairs);
        self.count_by("cuts", "reason", &tally.cuts);
        self.count_by("rungs", "rung", &tally.rungs);
        self.count_by("retries", "reason", &tally.retries);
        self.count_by(
            "tokens",
            "kind",
            [
                ("input", &counts.usage.input_tokens),
                ("output", &counts.usage.output_tokens),
            ],
        );
        self.duration.observe(tally.duration);
        if let Some(wait) = tally.first_output {
            self.first_output.observe(wait);
        }
        self.totals.counts += &counts;
        self.advance_chart(now);
        if let Some(minute) = self.minutes.back_mut() {
            minute.counts += &counts;
        }
    }

    /// The last hour by the minute. The last point is always the present minute.
    pub(super) fn chart(&mut self, now: Time) -> Vec<Value> {
        self.advance_chart(now);
        self.minutes.iter().map(Point::to_json).collect()
    }

    /// The counts since the start, as the overview has them.
    pub(super) fn totals(&self) -> Value {
        self.totals.to_json()
    }

    /// The page for Prometheus. With `only_key`, other keys' rows are left out.
    pub(super) fn prometheus(&self, state: &Shared, only_key: Option<&str>) -> String {
        let mut page = String::new();
        let capacity = &state.capacity;
        for (name, help) in COUNTERS {
            let samples = self.counters.get(name).into_iter().flatten();
            family(
                &mut page,
                &format!("{name}_total"),
                "counter",
                help,
                samples,
            );
        }
        let help = "Turns and relayed requests, by client key and the upstream that they ended at.";
        family(
            &mut page,
            "key_turns_total",
            "counter",
            help,
            self.usage.turn_samples(only_key),
        );
        family(
            &mut page,
            "key_tokens_total",
            "counter",
            "Tokens, by client key and upstream.",
            self.usage.token_samples(only_key),
        );
        let health = state.upstreams().map(|it| {
            (
                format!(r#"{{upstream="{}"}}"#, it.name),
                u8::from(it.health.last_failure().is_none()),
            )
        });
        family(
            &mut page,
            "upstream_up",
            "gauge",
            "0 from an upstream's failure to its next answer.",
            health,
        );
        let lost = [("", self.lost_log_lines)];
        family(
            &mut page,
            "lost_log_lines_total",
            "counter",
            "Lines that the log did not take.",
            lost,
        );
        let gauges = [
            (
                "turns_in_flight",
                "Turns under way.",
                capacity.turns.get() as u64,
            ),
            (
                "held_bytes",
                "Memory that counts toward MAX_HELD_BYTES.",
                capacity.held_bytes.get() as u64,
            ),
            (
                "start_time_seconds",
                "When the gateway started.",
                self.totals.at_ms / 1000,
            ),
        ];
        for (name, help, value) in gauges {
            family(&mut page, name, "gauge", help, [("", value)]);
        }
        let histograms = [
            (
                "turn_duration_seconds",
                "Time from a turn's start to its end.",
                &self.duration,
            ),
            (
                "first_output_seconds",
                "Time from a turn's start to the model's first output.",
                &self.first_output,
            ),
        ];
        for (name, help, histogram) in histograms {
            family(&mut page, name, "histogram", help, histogram.samples());
        }
        page
    }

    fn add_visits(&mut self, key: &Arc<str>, visits: &[Visit]) {
        self.usage.add(key, visits);
        for Visit {
            upstream,
            why,
            outage,
            ..
        } in visits
        {
            self.count(
                "upstream_requests",
                format!(r#"{{upstream="{upstream}",reason="{why}"}}"#),
                1,
            );
            if let Some(kind) = outage {
                self.count(
                    "upstream_failures",
                    format!(r#"{{upstream="{upstream}",kind="{kind}"}}"#),
                    1,
                );
            }
        }
    }

    fn count(&mut self, name: &'static str, labels: String, by: u64) {
        let count = self
            .counters
            .entry(name)
            .or_default()
            .entry(labels)
            .or_default();
        *count = count.saturating_add(by);
    }

    fn count_by<'a>(
        &mut self,
        name: &'static str,
        label: &str,
        counts: impl IntoIterator<Item = (impl Display, &'a u64)>,
    ) {
        for (value, count) in counts {
            self.count(name, format!(r#"{{{label}="{value}"}}"#), *count);
        }
    }

    /// Starts a new point of the chart if the minute has changed, and drops those that are too old.
    fn advance_chart(&mut self, now: Time) {
        let at_ms = now.unix_millis() / MINUTE_MS * MINUTE_MS;
        if self
            .minutes
            .back()
            .is_none_or(|minute| minute.at_ms < at_ms)
        {
            self.minutes
                .retain(|minute| (at_ms - minute.at_ms) / MINUTE_MS < CHARTED_MINUTES as u64);
            self.minutes.push_back(Point {
                at_ms,
                ..Point::default()
            });
        }
    }
}

impl Shared {
    /// The counts of every turn that has ended since the start.
    pub(crate) fn counts(&self) -> Counts {
        self.metrics.lock().totals.counts
    }
}

impl Point {
    fn to_json(&self) -> Value {
        let mut point = self.counts.by_name();
        point.insert("at_ms".into(), self.at_ms.into());
        point.into()
    }
}

impl Histogram {
    fn observe(&mut self, time: Duration) {
        let seconds = time.as_secs_f64();
        for (count, bound) in self.buckets.iter_mut().zip(BUCKETS) {
            *count += u64::from(seconds <= bound);
        }
        self.count += 1;
        self.sum += seconds;
    }

    fn samples(&self) -> impl Iterator<Item = (String, f64)> {
        let bounds = BUCKETS.iter().map(f64::to_string).chain(["+Inf".into()]);
        let counts = self.buckets.into_iter().chain([self.count]);
        let buckets = bounds
            .zip(counts)
            .map(|(bound, count)| (format!(r#"_bucket{{le="{bound}"}}"#), count as f64));
        buckets.chain([
            ("_sum".into(), self.sum),
            ("_count".into(), self.count as f64),
        ])
    }
}

/// Each sample is what follows the name, and the value.
fn family(
    page: &mut String,
    name: &str,
    kind: &str,
    help: &str,
    samples: impl IntoIterator<Item = (impl Display, impl Display)>,
) {
    let _ = writeln!(
        page,
        "# HELP toolgate_{name} {help}\n# TYPE toolgate_{name} {kind}"
    );
    for (labels, value) in samples {
        let _ = writeln!(page, "toolgate_{name}{labels} {value}");
    }
}
