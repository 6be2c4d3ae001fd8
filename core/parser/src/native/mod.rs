//! Assembles the calls that arrive in an API's own structured fields.
//!
//! `deltas` and `snapshots` handle the two ways in which servers stream a call. Each finished call
//! goes to the round. This module may use `json`, `gate`, `round` and `types`.

mod arguments;
mod deltas;
mod objects;
mod snapshots;

use std::collections::VecDeque;

pub(crate) use deltas::{CallHead, Deltas};
pub(crate) use snapshots::{SnapshotHead, Snapshots};

use self::objects::Objects;
use crate::gate::{Arguments, Candidate, without_trailing_markup};
use crate::json::repair::may_go_on;
use crate::json::walk::is_empty_object;
use crate::round::{NativeCall, Origin, Round};
use crate::text::Flow;
use crate::types::event::{Cut, Repair};

/// Some servers resend a whole call a few times. Copies beyond this many are taken for the model
/// repeating itself, and count as calls.
const MAX_COPIES: usize = 8;
/// How many calls are kept for matching later fragments. Only calls that are exempt from the limit
/// on calls can be so many.
const MAX_REMEMBERED: usize = 512;

/// Gives a finished call to the round. If `text` is several valid objects, each becomes a call. If
/// any part of it is not, the whole text goes to the gate as one call, so that nothing is dropped
/// unseen.
fn judge(head: &mut CallHead, text: &str, objects: &Objects, flow: Flow, round: &mut Round) {
    let has_rest = || {
        !without_trailing_markup(objects.rest(text))
            .trim()
            .is_empty()
    };
    let whole = if objects.count() > 0 && !has_rest() {
        objects.whole(text)
    } else {
        None
    };
    let mut calls: Vec<&str> = whole
        .iter()
        .flatten()
        .copied()
        .filter(|json| !is_empty_object(json))
        .collect();
    calls.dedup();
    let is_truncated = flow == Flow::Truncated && calls.last().is_none_or(|last| may_go_on(last));
    let name = head.name.as_str();
    let mut deliver = |arguments, raw: &str, repairs, round: &mut Round| {
        round.native_call(NativeCall {
            candidate: Candidate {
                repairs,
                ..Candidate::new(Some(name), arguments)
            },
            raw,
            origin: Origin {
                index: head.index,
                id: head.id.clone(),
            },
            block: head.block.take(),
            is_programmatic: head.is_programmatic,
        });
    };
    match whole {
        _ if is_truncated => deliver(Arguments::Truncated, text, Vec::new(), round),
        None => deliver(
            Arguments::Raw {
                text: text.into(),
                at_round_end: flow.has_ended(),
            },
            text,
            Vec::new(),
            round,
        ),
        Some(_) => {
            let mut repairs = Vec::new();
            if objects.has_debris(text) {
                repairs.push(Repair::Debris);
            }
            let first = calls.first().copied().unwrap_or("{}");
            deliver(Arguments::Json(first.into()), first, repairs, round);
            for json in calls.into_iter().skip(1) {
                if !round.begin_native(name, json, false) {
                    return round.cut(Cut::Cap);
                }
                deliver(Arguments::Json(json.into()), json, Vec::new(), round);
            }
        }
    }
}

fn remember<T>(calls: &mut VecDeque<T>, call: T) {
    if calls.len() == MAX_REMEMBERED {
        calls.pop_front();
    }
    calls.push_back(call);
}
