//! `toolgate replay`: runs a recording or a saved stream through the parser, and prints the events.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use serde::Serialize;
use toolgate_core::cli::{ReplayOptions, replay_file};
use toolgate_core::exchange::{Replay, ReplayedRound};
use toolgate_core::{
    Call, Channel, Dialect, End, Event, Provisional, Rejection, Span, Stop, Tools,
};
use toolgate_host::{Error, read_families};

use super::output::{print, printable};

const LABEL_WIDTH: usize = 11;

#[derive(Debug, clap::Args)]
pub(crate) struct ReplayArgs {
    /// A recording from `serve --record`, or the bare body of a model server's stream (.sse)
    file: PathBuf,
    /// A JSON file with the tools: a request body, a `tools` list, or an object of names and schemas
    #[arg(long, value_name = "FILE")]
    tools: Option<PathBuf>,
    /// The stream's protocol: openai, qwen, anthropic or ollama (default: detected from the file)
    #[arg(long)]
    dialect: Option<Dialect>,
    /// A JSON file of more model families, as for `serve` (default: those in the recording)
    #[arg(long, value_name = "FILE", env = "FAMILIES_FILE")]
    families: Option<PathBuf>,
    /// The model's family, such as hermes, so that no other's markup counts
    #[arg(long, value_name = "NAME")]
    family: Option<String>,
    /// The prompt ended with an opener such as <think>, so the reply starts inside reasoning
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    starts_in_reasoning: Option<bool>,
    /// Whether a repeated call cuts the round (default: true)
    #[arg(long, value_name = "BOOL")]
    cut_repeats: Option<bool>,
    /// Whether prose after a call cuts the round (default: true)
    #[arg(long, value_name = "BOOL")]
    cut_prose: Option<bool>,
    /// Reject a call that does not fit its tool's whole schema
    #[arg(long)]
    check_schema: bool,
    /// Also print each call's start and the pieces of its arguments
    #[arg(long)]
    provisional: bool,
    /// Print the bytes of the model's text that each event stands for
    #[arg(long)]
    spans: bool,
    /// Print one JSON object for each event
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: &ReplayArgs) -> Result<ExitCode, Error> {
    let families = args
        .families
        .as_deref()
        .map(|path| read_families(Some(path)));
    let given = ReplayOptions {
        tools: args.tools.as_deref().map(read_tools).transpose()?,
        dialect: args.dialect,
        families: families.transpose()?,
        family: args.family.clone(),
        starts_in_reasoning: args.starts_in_reasoning,
        cut_repeats: args.cut_repeats,
        cut_prose: args.cut_prose,
        check_schema: args.check_schema,
        provisional: if args.provisional {
            Provisional::Arguments
        } else {
            Provisional::Off
        },
        spans: args.spans,
    };
    let replayed = replay_file(&read(&args.file)?, &given).map_err(about(&args.file))?;
    print(&if args.json {
        printable(&json_lines(&replayed)?)
    } else {
        readable(&replayed)
    })?;
    Ok(ExitCode::SUCCESS)
}

fn read(path: &Path) -> Result<Vec<u8>, Error> {
    fs::read(path).map_err(|error| Error::caused(format!("cannot read {}", path.display()), &error))
}

fn read_tools(path: &Path) -> Result<Tools, Error> {
    Tools::from_json(&String::from_utf8(read(path)?).map_err(about(path))?).map_err(about(path))
}

fn about<E: std::error::Error>(path: &Path) -> impl Fn(E) -> Error {
    move |error| Error::caused(path.display(), &error)
}

fn json_lines(replayed: &Replay) -> Result<String, Error> {
    #[derive(Serialize)]
    struct EventLine<'a> {
        round: usize,
        #[serde(flatten)]
        event: &'a Event<'a>,
        #[serde(skip_serializing_if = "Option::is_none")]
        span: Option<Span>,
    }
    let rounds = (1..).zip(&replayed.rounds);
    let lines = rounds.flat_map(|(round, replayed)| {
        let events = replayed.events.iter().zip(&replayed.spans);
        events.map(move |(event, &span)| EventLine { round, event, span })
    });
    let text: Result<String, _> = lines
        .map(|line| serde_json::to_string(&line).map(|json| json + "\n"))
        .collect();
    text.map_err(|error| Error::caused("cannot write an event as JSON", &error))
}

fn readable(replayed: &Replay) -> String {
    let continuation = format!("\n  {:LABEL_WIDTH$}", "");
    let mut text = String::new();
    for (number, round) in (1..).zip(&replayed.rounds) {
        text += &format!("round {number} ({})\n", replayed.dialect);
        for (label, words) in rows(round) {
            text += &format!(
                "  {label:LABEL_WIDTH$}{}\n",
                printable(&words).replace('\n', &continuation)
            );
        }
    }
    text
}

/// A label and its words for each event, with the pieces of prose and of reasoning joined unless
/// each has a span.
fn rows(round: &ReplayedRound) -> Vec<(&'static str, String)> {
    let mut rows: Vec<(&str, String)> = Vec::new();
    let described = round
        .events
        .iter()
        .zip(&round.spans)
        .flat_map(|(event, span)| {
            let span = span.map(|it| {
                (
                    "span",
                    format!("{} {}..{}", it.input.as_str(), it.start, it.end),
                )
            });
            describe(event).into_iter().chain(span)
        });
    for (label, words) in described {
        match rows.last_mut() {
            Some((last, joined)) if *last == label && matches!(label, "text" | "reasoning") => {
                *joined += &words
            }
            _ => rows.push((label, words)),
        }
    }
    rows
}

fn describe(event: &Event<'_>) -> Vec<(&'static str, String)> {
    match event {
        Event::Text(text) => vec![("text", text.to_string())],
        Event::Reasoning(text) => vec![("reasoning", text.to_string())],
        Event::Signature(signature) => vec![("signature", format!("{} bytes", signature.len()))],
        Event::Call(call) => vec![("call", describe_call(call))],
        Event::Rejected(Rejection {
            verdict,
            detail,
            raw,
            ..
        }) => vec![
            ("rejected", format!("{verdict}: {detail}")),
            ("raw", raw.clone()),
        ],
        Event::CallStarted { number, name, .. } => vec![("started", format!("#{number} {name}"))],
        Event::CallArguments { number, piece, .. } => {
            vec![("arguments", format!("#{number} {piece}"))]
        }
        Event::Cut(cut) => vec![("cut", cut.to_string())],
        Event::End(end) => describe_end(end),
        Event::Failed(error) => vec![("failed", format!("{}: {error}", error.kind))],
        _ => Vec::new(),
    }
}

fn describe_call(call: &Call) -> String {
    let channel = match call.channel {
        Channel::Text(format) | Channel::Reasoning(format) => {
            format!("{} ({format})", call.channel.as_str())
        }
        other => other.as_str().to_owned(),
    };
    let repairs: Vec<&str> = call.repairs.iter().map(|repair| repair.as_str()).collect();
    let repairs = if repairs.is_empty() {
        "none".into()
    } else {
        repairs.join(", ")
    };
    format!(
        "{} {}\nchannel: {channel}; repairs: {repairs}",
        call.name, call.arguments
    )
}

fn describe_end(end: &End) -> Vec<(&'static str, String)> {
    let stop = match &end.stop {
        Stop::EndTurn => "the answer is finished".into(),
        Stop::ToolUse => "waiting for tools".into(),
        Stop::MaxTokens => "the token limit".into(),
        Stop::Sequence(sequence) => format!("the stop sequence {sequence:?}"),
        Stop::Refusal => "a refusal".into(),
        Stop::Pause => "a pause".into(),
        Stop::Other(reason) => reason.clone(),
        other => format!("{other:?}"),
    };
    let about = if end.usage.estimated { "about " } else { "" };
    let summary = (
        "end",
        format!("{stop}; {about}{} tokens out", end.usage.output_tokens),
    );
    let fault = end
        .fault
        .iter()
        .map(|fault| ("retry", format!("{}: {}", fault.reason, fault.detail)));
    [summary].into_iter().chain(fault).collect()
}
