//! Records a turn's request and the upstream's raw bytes, so that `replay` can run the parser on
//! them again. It may use the turn's plan, `io` and the settings.

mod replay;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::ser::SerializeSeq;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

pub use replay::{Replay, ReplayOptions, ReplayedRound, replay, replay_file};

use super::markup::{self, StartsInReasoning};
use super::policy::RetriesLeft;
use crate::io::{Action, Outbox, UpstreamInput};

use super::plan::TurnPlan;
use crate::base::ids::Ids;
use crate::config::Settings;
use crate::upstreams::{Quirk, Quirks};
use crate::{Api, ToolMode};

const VERSION: u64 = 1;
/// The size limit for a recording that the user has not asked for, and that is kept only in case
/// the turn fails.
const MAX_UNASKED_BYTES: usize = 4 << 20;
/// In the file, each byte that is not UTF-8 takes a line of its own. To bound the file's size, a
/// body is written as one Latin-1 string if it has more such bytes than this, and they are more
/// than one in this many.
const MANY_STRAY_BYTES: usize = 64;

/// The format of a recording's file. Header fields are left out, since they hold the keys.
#[derive(Debug, Serialize, Deserialize)]
struct Recording<Bytes> {
    toolgate_recording: u64,
    api: Api,
    /// The model that the upstream was asked for.
    model: String,
    /// The settings that decide how a round is read, by variable.
    settings: BTreeMap<String, String>,
    /// The file of the user's own model families.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    families: Option<Value>,
    request: Bytes,
    rounds: Vec<RecordedRound<Bytes>>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct RecordedRound<Bytes> {
    retries_left: RetriesLeft,
    #[serde(default, skip_serializing_if = "StartsInReasoning::is_no")]
    starts_in_reasoning: StartsInReasoning,
    /// `None` if no answer came.
    status: Option<u16>,
    body: Bytes,
    end: BodyEnd,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum BodyEnd {
    /// The gateway stopped reading.
    #[default]
    Closed,
    Eof,
    Failure(String),
}

/// A piece of a body in the file. The pieces are readable, and together give the exact bytes.
#[derive(Debug, Serialize, Deserialize)]
#[serde(untagged)]
enum Readable {
    Text(String),
    /// A byte that is not UTF-8.
    Byte(u8),
    /// Each character stands for the byte with its number.
    Latin1 {
        latin1: String,
    },
}

/// A body that is redacted and split into pieces while it is written.
struct Body<'a> {
    bytes: &'a [u8],
    settings: &'a Settings,
}

/// The model and the settings that a recording stores beside the bytes.
#[derive(Debug)]
struct Context {
    model: String,
    reading_settings: BTreeMap<String, String>,
    /// Used to redact keys.
    settings: Arc<Settings>,
}

/// The recording of a failed turn. It holds the raw bytes, since the file can be several times as large.
#[derive(Debug)]
pub(crate) struct KeptRecording {
    recorder: Recorder,
    context: Context,
}

impl KeptRecording {
    /// The file that `replay` reads.
    pub(crate) fn to_file(&self) -> Vec<u8> {
        self.recorder.to_file(&self.context)
    }
}

/// Collects a turn's request and the answers to its rounds.
#[derive(Debug)]
pub(super) struct Recorder {
    api: Api,
    /// The user wants a file of every turn.
    is_for_file: bool,
    request: Vec<u8>,
    rounds: Vec<RecordedRound<Vec<u8>>>,
}

impl Recorder {
    /// A recorder if `RECORD_DIR` is set, or if `in_case` asks for a recording to keep should the
    /// turn fail.
    pub(super) fn if_wanted(
        api: Api,
        request: &[u8],
        settings: &Settings,
        in_case: bool,
    ) -> Option<Self> {
        let is_for_file = settings.record_dir.is_some();
        let is_wanted =
            is_for_file || in_case && settings.keeps_details && request.len() <= MAX_UNASKED_BYTES;
        if !is_wanted {
            return None;
        }
        Some(Self {
            api,
            is_for_file,
            request: request.to_vec(),
            rounds: Vec::new(),
        })
    }

    pub(super) fn is_for_file(&self) -> bool {
        self.is_for_file
    }

    pub(super) fn is_too_large(&self) -> bool {
        !self.is_for_file && self.held_bytes() > MAX_UNASKED_BYTES
    }

    pub(super) fn begin_round(
        &mut self,
        retries_left: RetriesLeft,
        starts_in_reasoning: StartsInReasoning,
    ) {
        self.rounds.push(RecordedRound {
            retries_left,
            starts_in_reasoning,
            ..RecordedRound::default()
        });
    }

    pub(super) fn add(&mut self, input: UpstreamInput<'_>) {
        let Some(round) = self.rounds.last_mut() else {
            return;
        };
        match input {
            UpstreamInput::Head(status, _) => {
                round.status = Some(status);
                round.end = BodyEnd::default();
            }
            UpstreamInput::Bytes(bytes) => round.body.extend_from_slice(bytes),
            UpstreamInput::End => round.end = BodyEnd::Eof,
            UpstreamInput::Failure(cause) => round.end = BodyEnd::Failure(cause.into()),
        }
    }

    pub(super) fn forget_rounds(&mut self) {
        self.rounds.clear();
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.request.len()
            + self
                .rounds
                .iter()
                .map(|round| round.body.len())
                .sum::<usize>()
    }

    pub(super) fn save(&self, plan: &TurnPlan, ids: &mut Ids, out: &mut Outbox) {
        if self.is_for_file {
            let name = format!("{}-{}.json", out.now.unix_millis(), ids.mint(""));
            out.push(Action::Record {
                name,
                bytes: self.to_file(&Context::of(plan)),
            });
        }
    }

    /// Turns the recorder into a recording to keep in memory. `None` if it is too large.
    pub(super) fn keep(mut self, plan: &TurnPlan) -> Option<KeptRecording> {
        if self.held_bytes() > MAX_UNASKED_BYTES {
            return None;
        }
        for round in &mut self.rounds {
            round.body.shrink_to_fit();
        }
        Some(KeptRecording {
            recorder: self,
            context: Context::of(plan),
        })
    }

    fn to_file(&self, context: &Context) -> Vec<u8> {
        let settings = &*context.settings;
        let rounds = self.rounds.iter().map(|round| RecordedRound {
            retries_left: round.retries_left,
            starts_in_reasoning: round.starts_in_reasoning,
            status: round.status,
            body: Body {
                bytes: &round.body,
                settings,
            },
            end: match &round.end {
                BodyEnd::Failure(cause) => BodyEnd::Failure(settings.redact(cause)),
                end => end.clone(),
            },
        });
        let recording = Recording {
            toolgate_recording: VERSION,
            api: self.api,
            model: settings.redact(&context.model),
            settings: context.reading_settings.clone(),
            families: settings
                .families
                .source()
                .and_then(|json| serde_json::from_str(json).ok()),
            request: Body {
                bytes: &self.request,
                settings,
            },
            rounds: rounds.collect(),
        };
        let mut bytes = serde_json::to_vec_pretty(&recording).unwrap_or_default();
        bytes.push(b'\n');
        bytes.shrink_to_fit();
        bytes
    }
}

impl Context {
    fn of(plan: &TurnPlan) -> Self {
        Self {
            model: plan.conversation.model.clone(),
            reading_settings: reading_settings(plan),
            settings: plan.settings.clone(),
        }
    }
}

fn reading_settings(
    TurnPlan {
        settings,
        upstream,
        conversation,
        ..
    }: &TurnPlan,
) -> BTreeMap<String, String> {
    let scope = upstream
        .tool_scope
        .map(|scope| ("TOOL_SCOPE", scope.to_string()));
    // These change how the markers in a reply are read.
    let mut quirks = None;
    let in_force = upstream.profile.quirks & Quirks::of(&[Quirk::CallsAsText, Quirk::BracketCalls]);
    if !in_force.is_empty() {
        quirks = Some(("UPSTREAM_QUIRKS", in_force.to_string()));
    }
    let family = markup::family_names(upstream, &conversation.model).map(|it| ("MODEL_FAMILY", it));
    let always = [
        ("UPSTREAM_DIALECT", upstream.profile.dialect.to_string()),
        (
            "TOOL_MODE",
            if upstream.teaches_by_prompt() {
                ToolMode::Prompt
            } else {
                ToolMode::Native
            }
            .to_string(),
        ),
        ("TEXT_CALLS", upstream.reads_text_calls().to_string()),
        ("PARALLEL_TOOL_CALLS", upstream.parallel_calls.to_string()),
        ("AGENT_TURN_MAX_TOOL_CALLS", settings.max_calls.to_string()),
        (
            "AGENT_TURN_ALLOW_PROSE_WITH_TOOLS",
            (!upstream.strict_prose).to_string(),
        ),
        ("MAX_FRAME_BYTES", settings.max_frame_bytes.to_string()),
        ("MAX_JSON_DEPTH", settings.max_depth.to_string()),
    ];
    always
        .into_iter()
        .chain(scope)
        .chain(quirks)
        .chain(family)
        .map(|(name, value)| (name.to_owned(), value))
        .collect()
}

impl Serialize for Body<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let chunks = self.bytes.utf8_chunks();
        let redacted = |text: &str| {
            if text.is_empty() {
                String::new()
            } else {
                self.settings.redact(text)
            }
        };
        let strays: usize = chunks.clone().map(|chunk| chunk.invalid().len()).sum();
        let mut pieces = serializer.serialize_seq(None)?;
        if strays > MANY_STRAY_BYTES.max(self.bytes.len() / MANY_STRAY_BYTES) {
            let mut latin1 = String::with_capacity(self.bytes.len() + strays);
            for chunk in chunks {
                latin1.extend(redacted(chunk.valid()).bytes().map(char::from));
                latin1.extend(chunk.invalid().iter().copied().map(char::from));
            }
            pieces.serialize_element(&Readable::Latin1 { latin1 })?;
            return pieces.end();
        }
        for chunk in chunks {
            for frame in redacted(chunk.valid()).split_inclusive("\n\n") {
                pieces.serialize_element(frame)?;
            }
            for byte in chunk.invalid() {
                pieces.serialize_element(byte)?;
            }
        }
        pieces.end()
    }
}

fn to_bytes(pieces: &[Readable]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for piece in pieces {
        match piece {
            Readable::Text(text) => bytes.extend_from_slice(text.as_bytes()),
            Readable::Byte(byte) => bytes.push(*byte),
            Readable::Latin1 { latin1 } => {
                bytes.extend(latin1.chars().map(|it| u8::try_from(it).unwrap_or(b'?')));
            }
        }
    }
    bytes
}
