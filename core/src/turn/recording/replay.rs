//! Runs a recording, or a bare stream, through the parser.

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
use crate::{
    Dialect, Error, ErrorKind, Event, Families, Parser, ParserOptions, Provisional, Span, Tools,
};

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
    /// The span of each event. All are `None` unless spans were asked for.
    pub spans: Vec<Option<Span>>,
}

/// What the `replay` command may change. `None` keeps what a recording has, or else the default.
#[derive(Debug, Default)]
pub struct ReplayOptions {
    /// The tools.
    pub tools: Option<Tools>,
    /// The stream's protocol.
    pub dialect: Option<Dialect>,
    /// The user's own families, and the built-in ones.
    pub families: Option<Families>,
    /// The name for [`Families::only`].
    pub family: Option<String>,
    /// This and the rest are as in [`ParserOptions`].
    pub starts_in_reasoning: Option<bool>,
    /// Whether a repeated call cuts the round.
    pub cut_repeats: Option<bool>,
    /// Whether prose after a call cuts the round.
    pub cut_prose: Option<bool>,
    /// Whether a call must fit its whole schema.
    pub check_schema: bool,
    /// Whether calls are reported while they are written.
    pub provisional: Provisional,
    /// Whether events have spans.
    pub spans: bool,
}

impl ReplayOptions {
    fn apply(&self, mut options: ParserOptions) -> ParserOptions {
        if let Some(starts) = self.starts_in_reasoning {
            options.starts_in_reasoning = starts;
            options.request.may_start_in_reasoning = false;
        }
        options.cut_repeats = self.cut_repeats.unwrap_or(options.cut_repeats);
        options.cut_prose = self.cut_prose.unwrap_or(options.cut_prose);
        options.check_schema = self.check_schema;
        options.provisional = self.provisional;
        options.spans = self.spans;
        options
    }
}

impl ReplayedRound {
    fn of(mut parser: Parser) -> Self {
        let (mut events, mut spans) = (Vec::new(), Vec::new());
        while let Some((event, span)) = parser.poll_with_span() {
            // This only tells a turn to hold text back, and is no documented event.
            if event != Event::MaybeCall {
                events.push(event.into_owned());
                spans.push(span);
            }
        }
        Self { events, spans }
    }

    fn failed(error: Error) -> Self {
        Self {
            events: vec![Event::Failed(error)],
            spans: vec![None],
        }
    }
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
    let given = ReplayOptions {
        tools,
        dialect,
        ..ReplayOptions::default()
    };
    replay_file(file, &given)
}

/// What [`replay`] and the `replay` command do.
///
/// # Errors
/// As [`replay`].
pub fn replay_file(file: &[u8], given: &ReplayOptions) -> Result<Replay, Error> {
    let text = file
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(file)
        .trim_ascii_start();
    if text.starts_with(b"{") && memchr::memmem::find(text, b"\"toolgate_recording\"").is_some() {
        return replay_recording(text, given);
    }
    let dialect = given.dialect.or_else(|| detect(text)).ok_or_else(|| {
        Error::invalid_request(
            "the file is neither a toolgate recording nor a stream with `data:` lines",
        )
    })?;
    let mut options = ParserOptions::default();
    options.families = given.families.clone().unwrap_or_default();
    if let Some(family) = &given.family {
        options.families = options.families.only(family)?;
    }
    let tools = given.tools.clone().unwrap_or_default();
    let mut parser = Parser::new(dialect, tools, given.apply(options));
    parser.feed(text);
    // Add the blank line that ends the last frame, which editors and terminals often remove.
    parser.feed(b"\n\n");
    parser.finish();
    Ok(Replay {
        dialect,
        rounds: vec![ReplayedRound::of(parser)],
    })
}

fn replay_recording(file: &[u8], given: &ReplayOptions) -> Result<Replay, Error> {
    let recording = read(file)?;
    let recorded = recording
        .settings
        .iter()
        .map(|(name, value)| (name.as_str(), value.as_str()));
    let dialect = given.dialect.map(|it| ("UPSTREAM_DIALECT", it.as_str()));
    let family = given.family.as_deref().map(|it| ("MODEL_FAMILY", it));
    let pairs: Vec<_> = recorded
        .chain(dialect)
        .chain(family)
        .chain([("UPSTREAM_URL", "http://replay.invalid")])
        .collect();
    let mut settings = Settings::from_pairs(&pairs)?;
    if let Some(families) = &given.families {
        settings.families = families.clone();
    } else if let Some(file) = &recording.families {
        settings.families = Families::from_json(&file.to_string())?;
    }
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
    let tools = given
        .tools
        .clone()
        .unwrap_or_else(|| plan.conversation.tools());
    let rounds = recording.rounds.iter().map(|round| {
        let mut options = plan.parser_options(round.retries_left);
        round.starts_in_reasoning.apply(&mut options);
        let parser = Parser::new(settings.dialect(), tools.clone(), given.apply(options));
        replay_round(round, parser)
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

fn replay_round(round: &RecordedRound<Vec<Readable>>, mut parser: Parser) -> ReplayedRound {
    let body = to_bytes(&round.body);
    let cause = match &round.end {
        BodyEnd::Failure(cause) => cause,
        BodyEnd::Eof | BodyEnd::Closed => "the recording ends here",
    };
    match round.status {
        None => ReplayedRound::failed(Error::new(
            ErrorKind::Disconnected,
            format!("no answer: {cause}"),
        )),
        Some(status) if !is_success(status) => {
            ReplayedRound::failed(failure::from_response(status, &Headers::default(), &body))
        }
        Some(_) => {
            parser.feed(&body);
            match round.end {
                BodyEnd::Eof => parser.finish(),
                BodyEnd::Closed | BodyEnd::Failure(_) => parser.abort(cause),
            }
            ReplayedRound::of(parser)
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
