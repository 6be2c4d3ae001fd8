//! Writes an evaluation's scores as a table with conclusions, or as JSON.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};

use super::comparison::Comparison;
use super::score::{Cause, Score};
use super::tuning::Tuning;
use super::way::{Contender, Way};
use super::{ModelResults, State};

const JSON_VERSION: u64 = 1;
/// The columns that hold names are aligned left, and the others right.
const NAME_COLUMNS: usize = 2;

/// The sums over the tasks that one contender has run.
#[derive(Default, Serialize)]
struct Totals {
    tasks: u64,
    finished: u64,
    clean: u64,
    harmful_calls: u64,
    rounds: u64,
    /// The tasks in which reasoning came apart from the text, and no reasoning tag came in the text.
    with_reasoning: u64,
    output_tokens: u64,
    seconds: f64,
    causes: BTreeMap<Cause, u64>,
}

impl Totals {
    fn of(contender: &Contender) -> Self {
        let mut totals = Self::default();
        for score in contender.scored() {
            totals.tasks += 1;
            totals.finished += u64::from(score.finished);
            totals.clean += u64::from(score.clean);
            totals.harmful_calls += score.harmful_calls;
            totals.rounds += score.rounds;
            totals.with_reasoning +=
                u64::from(score.turns_with_reasoning > 0 && score.turns_with_leaked_reasoning == 0);
            totals.output_tokens = totals.output_tokens.saturating_add(score.output_tokens);
            totals.seconds += score.seconds;
            if let Some(cause) = score.cause {
                *totals.causes.entry(cause).or_default() += 1;
            }
        }
        totals
    }

    /// Each column's heading and cell.
    fn cells(&self, thinks: bool) -> Vec<(&'static str, String)> {
        let share = |count: u64| format!("{count}/{}", self.tasks);
        let per_task = |sum: f64| format!("{:.1}", sum / self.tasks as f64);
        let speed = if self.output_tokens > 0 && self.seconds > 0.0 {
            format!("{:.1}", self.output_tokens as f64 / self.seconds)
        } else {
            "-".into()
        };
        let mut cells = vec![
            ("finished", share(self.finished)),
            ("clean", share(self.clean)),
            ("harmful calls", self.harmful_calls.to_string()),
            ("rounds/task", per_task(self.rounds as f64)),
            ("s/task", per_task(self.seconds)),
            ("tokens/s", speed),
        ];
        if thinks {
            cells.push(("reasoning", share(self.with_reasoning)));
        }
        cells
    }
}

/// One score in a few words.
pub(super) fn outcome(score: &Score) -> String {
    let mut words = match score.cause {
        Some(cause) => format!("not finished ({cause})"),
        None if score.clean => "clean".into(),
        None => "finished".into(),
    };
    if score.harmful_calls > 0 {
        words += &format!(", {}", counted(score.harmful_calls, "harmful call"));
    }
    format!("{words}, {:.1} s", score.seconds)
}

pub(super) fn json(state: &State) -> Value {
    let way = |contender: &Contender| {
        json!({
            "way": contender.way.to_string(),
            "totals": Totals::of(contender),
            "tasks": Vec::from_iter(contender.scored()),
        })
    };
    let model = |model: &ModelResults| {
        json!({
            "model": model.name,
            "error": model.error.as_ref().map(|error| &error.message),
            "ways": Vec::from_iter(model.contenders.iter().map(way)),
            "gateway_against_direct": gateway_against_direct(model),
            "tuning": Tuning::of(model),
        })
    };
    json!({
        "version": JSON_VERSION,
        "set": state.set,
        "tasks": state.tasks.len(),
        "thinking": state.options.thinks,
        "complete": state.is_complete(),
        "ranking": Ranking::of(state),
        "models": Vec::from_iter(state.models.iter().map(model)),
    })
}

pub(super) fn text(state: &State) -> String {
    let (scored, planned) = state.attempts();
    if scored == 0 {
        return "No task was scored.\n".into();
    }
    let mut paragraphs = vec![table(state)];
    for model in &state.models {
        paragraphs.push(conclusions(model, state.options.thinks));
    }
    paragraphs.extend(Ranking::of(state).as_ref().map(Ranking::advice));

    let thinking = if state.options.thinks { "on" } else { "off" };
    let mut footer = format!(
        "{} of the {} {} tasks, once each, at temperature 0 with thinking {thinking}.\n\
         A harmful call writes the wrong text, or deletes or renames the wrong file. Clean is finished with none.\n",
        state.tasks.len(),
        state.set_size,
        state.set
    );
    if scored < planned {
        footer += &format!("Stopped early, after {scored} of {planned} attempts.\n");
    } else if state.tasks.len() < state.set_size {
        footer += &format!("For a firmer result, add --tasks {}.\n", state.set_size);
    }
    paragraphs.push(footer);
    paragraphs.retain(|paragraph| !paragraph.is_empty());
    paragraphs.join("\n")
}

/// A row for each contender that has a score.
fn table(state: &State) -> String {
    let mut rows: Vec<Vec<String>> = Vec::new();
    for model in &state.models {
        for contender in &model.contenders {
            let totals = Totals::of(contender);
            if totals.tasks == 0 {
                continue;
            }
            let mut cells = vec![
                ("model", model.name.clone()),
                ("way", contender.way.to_string()),
            ];
            cells.extend(totals.cells(state.options.thinks));
            if rows.is_empty() {
                rows.push(cells.iter().map(|(name, _)| name.to_string()).collect());
            }
            rows.push(cells.into_iter().map(|(_, cell)| cell).collect());
        }
    }
    let mut text = String::new();
    for row in &rows {
        for (column, cell) in row.iter().enumerate() {
            let widths = rows.iter().map(|row| row[column].chars().count());
            let padding = " ".repeat(widths.max().unwrap_or(0) - cell.chars().count());
            if column < NAME_COLUMNS {
                text.extend([cell, &padding, "  "]);
            } else {
                text.extend([&padding, cell, "  "]);
            }
        }
        text.truncate(text.trim_end().len());
        text.push('\n');
    }
    text
}

/// What the scores of one model show, and why its tasks failed.
fn conclusions(model: &ModelResults, thinks: bool) -> String {
    let mut lines = Vec::new();
    if let Some(comparison) = gateway_against_direct(model) {
        let verdict = if comparison.is_clear_win(1) {
            "toolgate helps"
        } else if comparison.reversed().is_clear_win(1) {
            "toolgate does worse than the server alone"
        } else {
            "The difference that toolgate makes is too small to tell"
        };
        lines.push(format!("{verdict}: {}.", won_and_lost(comparison)));
    }
    lines.extend(model.contenders.iter().filter_map(failures));
    let mut scores = model.contenders.iter().flat_map(Contender::scored);
    if !thinks
        && scores.any(|it| it.turns_with_reasoning > 0 && it.cause == Some(Cause::TokenLimit))
    {
        lines.push(
            "It ran out of tokens because it thinks even when asked not to: add --thinking.".into(),
        );
    }
    if let Some(error) = &model.error {
        lines.push(format!("Stopped by an error: {error}"));
    }
    if let Some(tuning) = Tuning::of(model) {
        let record = won_and_lost(tuning.comparison);
        let way = tuning.way;
        match tuning.settings {
            Some(settings) => {
                lines.push(format!("{way} beats your settings: {record}."));
                lines.push(format!("To use it, pass {}", settings.flags));
                lines.push("or save this in a file for --config:".into());
                lines.extend(settings.config.lines().map(|line| format!("  {line}")));
            }
            None => lines.push(format!(
                "Keep your settings. Any gain from another way is too small to tell: the best is {way}, and {record}."
            )),
        }
    }
    if lines.is_empty() {
        return String::new();
    }
    format!("{}\n  {}\n", model.name, lines.join("\n  "))
}

/// `None` unless both ways have a score.
fn gateway_against_direct(model: &ModelResults) -> Option<Comparison> {
    let direct = model.scored_in(Way::Direct)?;
    Some(Comparison::of(model.scored_in(Way::Gateway)?, direct))
}

/// The two models with the most clean tasks through the gateway.
#[derive(Serialize)]
struct Ranking<'a> {
    best: &'a str,
    second: &'a str,
    #[serde(flatten)]
    comparison: Comparison,
    /// The lead is more than chance would give to the best of this many models.
    is_clear: bool,
}

impl<'a> Ranking<'a> {
    /// Only models that have run every task are ranked.
    fn of(state: &'a State) -> Option<Self> {
        let mut ranked = Vec::new();
        for model in &state.models {
            if let Some(contender) = model.scored_in(Way::Gateway)
                && contender.scored().count() == state.tasks.len()
            {
                ranked.push((model.name.as_str(), contender));
            }
        }
        ranked.sort_by_key(|(_, contender)| {
            let totals = Totals::of(contender);
            (Reverse(totals.clean), totals.harmful_calls)
        });
        let [(best, leader), (second, follower), ..] = ranked[..] else {
            return None;
        };
        let comparison = Comparison::of(leader, follower);
        Some(Self {
            best,
            second,
            comparison,
            is_clear: comparison.is_clear_win(ranked.len()),
        })
    }

    fn advice(&self) -> String {
        let Self { best, second, .. } = self;
        let record = won_and_lost(self.comparison);
        if self.is_clear {
            format!("Use {best}. Against {second}, the next best, {record}.\n")
        } else {
            format!(
                "The difference between the best two models is too small to tell. {best} is first, and against {second} {record}.\n"
            )
        }
    }
}

/// The causes of a contender's unfinished tasks, if it has any.
fn failures(contender: &Contender) -> Option<String> {
    let causes = Totals::of(contender).causes;
    if causes.is_empty() {
        return None;
    }
    let counts = Vec::from_iter(causes.iter().map(|(cause, n)| format!("{n} {cause}")));
    let mut line = format!("Not finished, {}: {}.", contender.way, counts.join(", "));
    if let Some(error) = contender.scored().find_map(|score| score.error.as_ref()) {
        line += &format!(" The first error: {error}");
    }
    Some(line)
}

fn won_and_lost(Comparison { won, lost }: Comparison) -> String {
    let won = counted(won.into(), "clean task");
    format!("it won {won} and lost {lost}")
}

fn counted(count: u64, noun: &str) -> String {
    let ending = if count == 1 { "" } else { "s" };
    format!("{count} {noun}{ending}")
}
