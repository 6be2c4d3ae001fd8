//! How each family marks its reasoning.
//!
//! Many templates put the opener in the prompt, so a closer may also come alone.

use super::{Hidden, Opening};
use crate::text::Context;
use crate::text::cursor::{Cursor, Marker, Miss, Scan, nothing};

struct Pair {
    opener: Marker,
    closer: Marker,
    /// False where the closer also ends what is not reasoning.
    may_close_alone: bool,
}

const fn pair(opener: Marker, closer: Marker) -> Pair {
    Pair { opener, closer, may_close_alone: true }
}

const PAIRS: &[Pair] = &[
    pair(|cursor| think_tag(cursor, "<"), |cursor| think_tag(cursor, "</")),
    // Mistral
    pair(|cursor| cursor.exact_tag("[THINK]"), |cursor| cursor.exact_tag("[/THINK]")),
    // Gemma
    pair(|cursor| cursor.tag("<|channel>thought"), |cursor| cursor.tag("<channel|>")),
    // Cohere
    pair(|cursor| cursor.tag("<|START_THINKING|>"), |cursor| cursor.tag("<|END_THINKING|>")),
    // PLaMo
    pair(
        |cursor| cursor.tag("<|plamo:begin_think:plamo|>"),
        |cursor| cursor.tag("<|plamo:end_think:plamo|>"),
    ),
    // Kimi K3
    pair(|cursor| cursor.tag("<|open|>think<|sep|>"), |cursor| cursor.tag("<|close|>think<|sep|>")),
    // Apriel
    pair(nothing, |cursor| cursor.exact_tag("[BEGIN FINAL RESPONSE]")),
    // Inkling
    Pair {
        opener: |cursor| {
            cursor.maybe_tag("<|message_model|>").and_then(|_| cursor.tag("<|content_thinking|>"))
        },
        closer: |cursor| cursor.tag("<|end_message|>"),
        may_close_alone: false,
    },
    // Muse
    Pair {
        opener: |cursor| cursor.tag("to=self<|message|>"),
        closer: |cursor| cursor.any(&["<|eom|>", "<|eot|>"]),
        may_close_alone: false,
    },
];

pub(super) fn open(cursor: &mut Cursor<'_>, context: &Context<'_>) -> Scan<Opening> {
    let position = context.position;
    for Pair { opener, closer, .. } in PAIRS {
        if cursor.maybe(opener)?.is_some() {
            return Ok(match position {
                _ if position.after_prose => Opening::NamedReasoning,
                _ if position.in_reasoning => Opening::Hidden(Hidden::Other),
                _ => Opening::Aside(*closer, Hidden::Other),
            });
        }
    }
    lone_closer(cursor).map(|()| Opening::Hidden(Hidden::LoneEndOfReasoning))
}

pub(in crate::text) fn lone_closer(cursor: &mut Cursor<'_>) -> Scan {
    for Pair { closer, .. } in PAIRS.iter().filter(|pair| pair.may_close_alone) {
        if cursor.maybe(closer)?.is_some() {
            return Ok(());
        }
    }
    Err(Miss::No)
}

/// `think`, perhaps with a family's prefix or a checkpoint's suffix.
fn think_tag(cursor: &mut Cursor<'_>, start: &str) -> Scan {
    cursor.tag(start)?;
    cursor.maybe(|cursor| cursor.any(&["seed:", "mm:", "ifm|"]))?;
    cursor.tag("think")?;
    if cursor.maybe_tag(":")? {
        cursor.take_while(|byte| byte.is_ascii_alphanumeric())?;
    }
    cursor.tag(">")
}
