//! Reads the fields that several dialects share, such as the finish reason and the usage. Servers
//! leave them out, set them to null or give them another type, so all are read leniently.

use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::gate::shorten;
use crate::json::{string, walk};
use crate::text::Flow;
use crate::types::error::{Error, ErrorKind};
use crate::types::event::{Stop, Usage};

/// A value as written. Empty when it is absent or null.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Raw<'a>(pub(super) &'a str);

impl<'de: 'a, 'a> Deserialize<'de> for Raw<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(
            Option::<&RawValue>::deserialize(deserializer)?.map_or("", RawValue::get),
        ))
    }
}

impl<'a> Raw<'a> {
    /// The value, unless it is absent, null or an empty string.
    pub(super) fn get(self) -> Option<&'a str> {
        Some(self.0).filter(|json| !matches!(*json, "" | "\"\""))
    }

    /// A keyword, which needs no unescaping.
    pub(super) fn word(self) -> &'a str {
        string::inside(self.0).unwrap_or(self.0)
    }

    pub(super) fn text(self) -> String {
        string::decode(self.0).map_or_else(|| self.0.to_owned(), String::from)
    }

    pub(super) fn number(self) -> Option<u64> {
        self.word().parse().ok()
    }

    pub(super) fn member(self, key: &str) -> Self {
        Self(
            walk::get(self.0, key)
                .filter(|json| *json != "null")
                .unwrap_or_default(),
        )
    }
}

pub(super) fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, Error> {
    serde_json::from_str(json).map_err(|error| {
        let message = format!(
            "the upstream sent a frame that cannot be read ({error}): {:?}",
            shorten(json)
        );
        Error::new(ErrorKind::Upstream, message)
    })
}

/// What a finish reason says of a reply that the model did not finish.
#[derive(Clone, Copy, Debug)]
enum Unfinished {
    Full,
    Refused,
    Failed,
}

/// Servers spell their reasons freely, so a reason is searched for these letters. The first row wins.
#[rustfmt::skip]
const UNFINISHED: &[(&[&str], Unfinished)] = &[
    (&["ratelimit"], Unfinished::Failed),
    (&["length", "max", "limit", "context", "window", "truncat", "incomplete"], Unfinished::Full),
    (&["filter", "sensitive", "safety", "refus", "recitation", "block", "prohibited", "guardrail"], Unfinished::Refused),
    (&["err", "abort", "fail", "cancel", "timeout", "insufficient", "malformed"], Unfinished::Failed),
];
/// The reasons that prove that the model finished.
const FINISHED: &[&str] = &[
    "stop",
    "stopsequence",
    "eos",
    "eostoken",
    "end",
    "endturn",
    "complete",
    "completed",
    "finished",
    "normal",
];
/// These reasons also prove that the model finished, and say that the reply has calls.
const CALLED: &[&str] = &["toolcall", "toolcalls", "tooluse", "functioncall"];

/// What an OpenAI `finish_reason` means. An unknown one ends the turn, but completes no call.
pub(super) fn stop(finish_reason: Raw<'_>) -> Result<Option<(Stop, Flow)>, Error> {
    let reason = finish_reason.word();
    if matches!(reason, "" | "null") {
        return Ok(None);
    }
    let letters = reason
        .replace(|mark: char| !mark.is_ascii_alphabetic(), "")
        .to_ascii_lowercase();
    let named = UNFINISHED
        .iter()
        .find(|(words, _)| words.iter().any(|word| letters.contains(word)));
    Ok(Some(match named.map(|(_, kind)| kind) {
        Some(Unfinished::Full) => (Stop::MaxTokens, Flow::Truncated),
        Some(Unfinished::Refused) => (Stop::Refusal, Flow::Truncated),
        Some(Unfinished::Failed) => {
            let message = format!("the upstream gave up on the reply ({})", shorten(reason));
            return Err(Error::new(ErrorKind::Upstream, message));
        }
        None if CALLED.contains(&&*letters) => (Stop::ToolUse, Flow::Stopped),
        None if FINISHED.contains(&&*letters) => (Stop::EndTurn, Flow::Stopped),
        None => (Stop::EndTurn, Flow::Truncated),
    }))
}

/// Takes the counts of an OpenAI or a Qwen `usage` object.
pub(super) fn add_usage(json: Option<&str>, usage: &mut Option<Usage>) {
    let Some(json) = json.filter(|json| json.starts_with('{')) else {
        return;
    };
    let usage = usage.insert(Usage::default());
    for walk::Member { key, value, .. } in walk::members(json) {
        let (count, value) = match &*key {
            "prompt_tokens" | "input_tokens" => (&mut usage.input_tokens, Raw(value)),
            "completion_tokens" | "output_tokens" => (&mut usage.output_tokens, Raw(value)),
            "prompt_cache_hit_tokens" => (&mut usage.cache_read_tokens, Raw(value)),
            "prompt_tokens_details" | "input_tokens_details" => (
                &mut usage.cache_read_tokens,
                Raw(value).member("cached_tokens"),
            ),
            "completion_tokens_details" | "output_tokens_details" => (
                &mut usage.reasoning_tokens,
                Raw(value).member("reasoning_tokens"),
            ),
            _ => continue,
        };
        *count = value.number().unwrap_or(*count);
    }
}
