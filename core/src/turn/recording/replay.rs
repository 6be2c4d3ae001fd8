//! Runs a recording, or a bare stream, through the parser.

use std::io::Read;
use std::iter;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::{BodyEnd, Readable, RecordedRound, Recording, VERSION, to_bytes};
use crate::config::Settings;
use crate::http::Headers;
use crate::io::is_success;
use crate::protocol::decode::{KeptItems, decode_with};
use crate::protocol::failure;
use crate::turn::TurnPlan;
use crate::{Dialect, Error, ErrorKind, Event, Events, Families, Parser, ParserOptions, Tools};

/// How many frames are examined to detect a bare stream's dialect.
const TELLING_FRAMES: usize = 8;

/// What the core makes of a file.
#[derive(Debug)]
#[non_exhaustive]
pub struct Replay {
    /// The dialect that it was read as.
    pub dialect: Dialect,
    /// One for each upstream request. A bare stream has one.
    pub rounds: Vec<ReplayedRound>,
}

/// One round of a [`Replay`].
#[derive(Debug)]
#[non_exhaustive]
pub struct ReplayedRound {
    /// The parser's events. The last is `End` or `Failed`.
    pub events: Vec<Event<'static>>,
}

/// Reads `file`, which is a recording or the bare body of an upstream's stream.
///
/// `tools` and `dialect` replace a recording's own. A bare stream has no tools unless they are
/// given, and its dialect is detected from its first frames.
///
/// # Errors
/// When the file is neither, or is a recording that is damaged or from a newer version.
pub fn replay(
    file: &[u8],
    tools: Option<Tools>,
    dialect: Option<Dialect>,
) -> Result<Replay, Error> {
    replay_file(file, tools, dialect, Families::default())
}

/// What [`replay`] and the `replay` command do. The command also has a file of model families.
///
/// # Errors
/// As [`replay`].
pub fn replay_file(
    file: &[u8],
    tools: Option<Tools>,
    dialect: Option<Dialect>,
    families: Families,
) -> Result<Replay, Error> {
    let text = file
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(file)
        .trim_ascii_start();
    if text.starts_with(b"{") && memchr::memmem::find(text, b"\"toolgate_recording\"").is_some() {
        return replay_recording(text, tools, dialect, families);
    }
    let dialect = dialect.or_else(|| detect(text)).ok_or_else(|| {
        Error::invalid_request(
            "the file is neither a toolgate recording nor a stream with `data:` lines",
        )
    })?;
    let mut options = ParserOptions::default();
    options.families = families;
    let parser = Parser::new(dialect, tools.unwrap_or_default(), options);
    // Add the blank line that ends the last frame, which editors and terminals often remove.
    let events = Events::new(parser, text.chain(&b"\n\n"[..])).collect();
    Ok(Replay {
        dialect,
        rounds: vec![ReplayedRound { events }],
    })
}

fn replay_recording(
    file: &[u8],
    tools: Option<Tools>,
    dialect: Option<Dialect>,
    families: Families,
) -> Result<Replay, Error> {
    let recording = read(file)?;
    let recorded = recording
        .settings
        .iter()
        .map(|(name, value)| (name.as_str(), value.as_str()));
    let given = dialect.map(|dialect| ("UPSTREAM_DIALECT", dialect.as_str()));
    let pairs: Vec<_> = recorded
        .chain(given)
        .chain([("UPSTREAM_URL", "http://replay.invalid")])
        .collect();
    let mut settings = Settings::from_pairs(&pairs)?;
    settings.families = families;
    let settings = Arc::new(settings);
    // A recording lacks the stored items that its request refers to. They do not affect parsing, so
    // a placeholder is used.
    let kept = KeptItems {
        find: &|_| Some(r#"{"role":"assistant","content":"(a stored item)"}"#.into()),
        max_body_bytes: usize::MAX,
    };
    let request = to_bytes(&recording.request);
    let conversation = decode_with(
        recording.api,
        &Headers::default(),
        request,
        settings.max_depth,
        &kept,
    )?;
    let target = settings
        .router
        .resolve(&recording.model, &settings.model_map)?
        .first;
    let plan = TurnPlan::new(Arc::new(conversation), target, settings.clone())?;
    let tools = tools.unwrap_or_else(|| plan.conversation.tools());
    let rounds = recording.rounds.iter().map(|round| {
        let parser = Parser::new(
            settings.dialect(),
            tools.clone(),
            plan.parser_options(round.retries_left),
        );
        ReplayedRound {
            events: replay_round(round, parser),
        }
    });
    Ok(Replay {
        dialect: settings.dialect(),
        rounds: rounds.collect(),
    })
}

fn read(file: &[u8]) -> Result<Recording<Vec<Readable>>, Error> {
    #[derive(Deserialize)]
    struct Versioned {
        toolgate_recording: u64,
    }
    let damaged = |error| Error::invalid_request(format!("the recording is damaged: {error}"));
    match serde_json::from_slice::<Versioned>(file)
        .map_err(damaged)?
        .toolgate_recording
    {
        VERSION => serde_json::from_slice(file).map_err(damaged),
        other => Err(Error::invalid_request(format!(
            "the recording has version {other}, and this toolgate reads version {VERSION}"
        ))),
    }
}

fn replay_round(round: &RecordedRound<Vec<Readable>>, mut parser: Parser) -> Vec<Event<'static>> {
    let body = to_bytes(&round.body);
    let cause = match &round.end {
        BodyEnd::Failure(cause) => cause,
        BodyEnd::Eof | BodyEnd::Closed => "the recording ends here",
    };
    match round.status {
        None => vec![Event::Failed(Error::new(
            ErrorKind::Disconnected,
            format!("no answer: {cause}"),
        ))],
        Some(status) if !is_success(status) => {
            vec![Event::Failed(failure::from_response(
                status,
                &Headers::default(),
                &body,
            ))]
        }
        Some(_) => {
            let drain = |parser: &mut Parser| {
                iter::from_fn(|| parser.poll().map(Event::into_owned))
                    // This only tells a turn to hold text back, and is no documented event.
                    .filter(|event| *event != Event::MaybeCall)
                    .collect()
            };
            parser.feed(&body);
            let fed: Vec<_> = drain(&mut parser);
            match round.end {
                BodyEnd::Eof => parser.finish(),
                BodyEnd::Closed | BodyEnd::Failure(_) => parser.abort(cause),
            }
            [fed, drain(&mut parser)].concat()
        }
    }
}

fn detect(stream: &[u8]) -> Option<Dialect> {
    let lines = stream.split(|byte| matches!(byte, b'\n' | b'\r'));
    let first = lines.clone().find(|line| !line.trim_ascii().is_empty())?;
    if serde_json::from_slice::<Value>(first).is_ok_and(|line| line["done"].is_boolean()) {
        return Some(Dialect::Ollama);
    }
    let mut payloads = lines
        .filter_map(|line| line.strip_prefix(b"data:"))
        .take(TELLING_FRAMES)
        .peekable();
    payloads.peek()?;
    let telling = payloads.find_map(|payload| {
        let frame: Value = serde_json::from_slice(payload).ok()?;
        if frame
            .get("response.created")
            .or(frame.pointer("/choices/0/delta/phase"))
            .is_some()
        {
            return Some(Dialect::Qwen);
        }
        let kind = frame.get("type")?.as_str()?;
        if kind.starts_with("message_") || kind.starts_with("content_block_") {
            return Some(Dialect::Anthropic);
        }
        None
    });
    Some(telling.unwrap_or(Dialect::OpenAi))
}
