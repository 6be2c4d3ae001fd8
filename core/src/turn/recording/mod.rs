//! A turn's request and raw upstream bytes, saved so that the core can be run on them again.

mod replay;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use replay::{Replay, ReplayedRound, replay, replay_file};

use super::policy::RetriesLeft;
use crate::io::{Action, Outbox, UpstreamInput};

use super::plan::TurnPlan;
use crate::base::ids::Ids;
use crate::config::Settings;
use crate::{Api, ToolMode};

const VERSION: u64 = 1;
/// Of a turn that is recorded only in case it fails.
pub(super) const MAX_UNASKED_BYTES: usize = 4 << 20;

/// The file. Header fields are left out, since they hold the keys.
#[derive(Debug, Serialize, Deserialize)]
struct Recording<Bytes> {
    toolgate_recording: u64,
    api: Api,
    /// The model that the upstream was asked for.
    model: String,
    /// The settings that decide how a round is read, by variable.
    settings: BTreeMap<String, String>,
    request: Bytes,
    rounds: Vec<RecordedRound<Bytes>>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct RecordedRound<Bytes> {
    retries_left: RetriesLeft,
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

/// A line of text or a byte that is no UTF-8, so that a file is both readable and exact.
#[derive(Debug, Serialize, Deserialize)]
#[serde(untagged)]
enum Readable {
    Text(String),
    Byte(u8),
}

#[derive(Debug)]
pub(super) struct Recorder {
    api: Api,
    /// The user wants a file of every turn.
    is_for_file: bool,
    request: Vec<u8>,
    rounds: Vec<RecordedRound<Vec<u8>>>,
}

impl Recorder {
    /// `in_case` asks for one that can be had should the turn fail.
    pub(super) fn if_wanted(
        api: Api,
        request: &[u8],
        settings: &Settings,
        in_case: bool,
    ) -> Option<Self> {
        let is_for_file = settings.record_dir.is_some();
        let is_wanted =
            is_for_file || in_case && settings.keeps_details && request.len() <= MAX_UNASKED_BYTES;
        is_wanted.then(|| Self {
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

    pub(super) fn begin_round(&mut self, retries_left: RetriesLeft) {
        self.rounds.push(RecordedRound {
            retries_left,
            ..RecordedRound::default()
        });
    }

    pub(super) fn add(&mut self, input: UpstreamInput<'_>) {
        let Some(round) = self.rounds.last_mut() else {
            return;
        };
        match input {
            UpstreamInput::Head(status, _) => {
                (round.status, round.end) = (Some(status), BodyEnd::default())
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
                bytes: self.to_file(plan),
            });
        }
    }

    pub(super) fn to_file(&self, plan: &TurnPlan) -> Vec<u8> {
        let settings = &*plan.settings;
        let readable = |RecordedRound {
                            retries_left,
                            status,
                            body,
                            end,
                        }: &RecordedRound<Vec<u8>>| {
            let end = match end {
                BodyEnd::Failure(cause) => BodyEnd::Failure(settings.redact(cause)),
                end => end.clone(),
            };
            RecordedRound {
                retries_left: *retries_left,
                status: *status,
                body: to_pieces(body, settings),
                end,
            }
        };
        let recording = Recording {
            toolgate_recording: VERSION,
            api: self.api,
            model: settings.redact(&plan.conversation.model),
            settings: reading_settings(plan),
            request: to_pieces(&self.request, settings),
            rounds: self.rounds.iter().map(readable).collect(),
        };
        let mut bytes = serde_json::to_vec_pretty(&recording).unwrap_or_default();
        bytes.push(b'\n');
        bytes
    }
}

fn reading_settings(
    TurnPlan {
        settings, upstream, ..
    }: &TurnPlan,
) -> BTreeMap<String, String> {
    let scope = upstream
        .tool_scope
        .map(|scope| ("TOOL_SCOPE", scope.to_string()));
    let always = [
        ("UPSTREAM_DIALECT", upstream.dialect.to_string()),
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
        .map(|(name, value)| (name.to_owned(), value))
        .collect()
}

fn to_pieces(bytes: &[u8], settings: &Settings) -> Vec<Readable> {
    let mut pieces = Vec::new();
    for chunk in bytes.utf8_chunks() {
        let text = settings.redact(chunk.valid());
        pieces.extend(
            text.split_inclusive("\n\n")
                .map(|frame| Readable::Text(frame.into())),
        );
        pieces.extend(chunk.invalid().iter().copied().map(Readable::Byte));
    }
    pieces
}

fn to_bytes(pieces: &[Readable]) -> Vec<u8> {
    let bytes = pieces.iter().map(|piece| match piece {
        Readable::Text(text) => text.as_bytes(),
        Readable::Byte(byte) => std::slice::from_ref(byte),
    });
    bytes.collect::<Vec<_>>().concat()
}
