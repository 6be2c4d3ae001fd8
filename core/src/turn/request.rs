//! A client's request before it has a target, and what its header fields say of the client.

use super::policy::HandOverMode;
use super::recording::Recorder;
use crate::base::ids::{Ids, fingerprint};
use crate::config::Settings;
use crate::conversation::Conversation;
use crate::http::Headers;
use crate::protocol::decode::{KeptItems, decode_with};
use crate::{Api, Error};

/// The fields in which clients name their session.
const RUN_HEADERS: [&str; 3] = ["x-session-id", "x-claude-code-session-id", "session-id"];
/// Starts the id of a run that toolgate has named itself.
const OWN_RUN_PREFIX: &str = "run_";
const MAX_RUN_ID_BYTES: usize = 256;

/// The known agents, each as a header field and the start of its value in lower case. They are
/// known to tell their model of a bad call and to go on.
const AGENTS: &[(&str, &str)] = &[
    ("user-agent", "claude-cli/"),
    ("user-agent", "codex_"),
    ("user-agent", "codex-"),
    ("originator", "codex"),
    ("user-agent", "opencode/"),
    ("user-agent", "qwencode/"),
];

/// The terminal interfaces of Claude Code and Codex, each as a header field and the start and the end of its
/// value. They display the progress of a call, and do not store it. Their headless modes send other values.
const TERMINAL_AGENTS: &[(&str, &str, &str)] = &[
    ("user-agent", "claude-cli/", "(external, cli)"),
    ("originator", "codex-tui", ""),
];

pub(crate) struct TurnRequest {
    pub(crate) conversation: Conversation,
    /// The id of the run that the turn belongs to.
    pub(crate) run: String,
    /// The client has named the run.
    pub(super) is_session: bool,
    pub(super) hand_over: HandOverMode,
    pub(super) is_terminal_agent: bool,
    pub(super) recorder: Option<Recorder>,
    pub(super) ids: Ids,
}

impl TurnRequest {
    /// `records_failure` asks for a recording that can be downloaded if the turn fails.
    pub(crate) fn read(
        api: Api,
        headers: &Headers,
        body: Vec<u8>,
        settings: &Settings,
        kept: &KeptItems<'_>,
        seed: u64,
        records_failure: bool,
    ) -> Result<Self, Error> {
        let recorder = Recorder::if_wanted(api, &body, settings, records_failure);
        let mut ids = Ids::new(seed);
        Ok(Self {
            conversation: decode_with(api, headers, body, settings.max_depth, kept)?,
            run: run_id(headers, &mut ids, settings),
            is_session: named_run(headers).is_some(),
            hand_over: match settings.hand_over {
                Some(false) => HandOverMode::Never,
                None if !is_agent(headers) => HandOverMode::AsWritten,
                Some(true) | None => HandOverMode::ToAgent,
            },
            is_terminal_agent: is_terminal_agent(headers),
            recorder,
            ids,
        })
    }

    /// Makes the turn a part of `run`, unless the client has named its run itself.
    pub(crate) fn join(&mut self, run: String) {
        if !self.is_session {
            self.run = run;
        }
    }
}

/// The run that a request belongs to: the one that it names, or else a new one.
pub(crate) fn run_id(headers: &Headers, ids: &mut Ids, settings: &Settings) -> String {
    let Some(id) = named_run(headers) else {
        return ids.mint(OWN_RUN_PREFIX);
    };
    let is_printable =
        id.len() <= MAX_RUN_ID_BYTES && id.bytes().all(|byte| matches!(byte, b' '..=b'~'));
    if is_printable && settings.redact(id) == id {
        id.into()
    } else {
        // The name cannot go in a header or a log, but its turns still belong together.
        format!("{OWN_RUN_PREFIX}{}", fingerprint(id))
    }
}

/// The client's own id for its session, if that is what the id of this `run` is.
pub(crate) fn session_of(run: &str) -> Option<&str> {
    if run.starts_with(OWN_RUN_PREFIX) {
        return None;
    }
    Some(run)
}

fn named_run(headers: &Headers) -> Option<&str> {
    RUN_HEADERS
        .iter()
        .filter_map(|name| headers.get(name))
        .map(str::trim)
        .find(|id| !id.is_empty())
}

fn is_agent(headers: &Headers) -> bool {
    AGENTS.iter().any(|(field, start)| {
        headers
            .get(field)
            .is_some_and(|value| value.to_ascii_lowercase().starts_with(start))
    })
}

fn is_terminal_agent(headers: &Headers) -> bool {
    TERMINAL_AGENTS.iter().any(|(field, start, end)| {
        let value = headers.get(field).unwrap_or_default();
        value.starts_with(start) && value.ends_with(end)
    })
}
