//! Loads and saves the model map.

use crate::config::{Level, SaveMode};
use crate::gateway::memory::RedisState;
use crate::gateway::task::job::{
    JobResult, JobStep, STORE_TIMEOUT, TaskScope, Then, ask_store, when,
};
use crate::store::{self, ReadError, Saved, StoreReply};
use crate::upstreams::model_map::ModelMap;
use crate::{Error, Time};

/// Reads the store at the start. Damage stops the start, but a Redis that is away does not.
pub(in crate::gateway) fn load(cx: &mut TaskScope) -> JobResult {
    let Some(request) = store::read_request(&cx.state.settings) else {
        return Ok(JobStep::Done);
    };
    ask_store(request, cx, |reply, cx| {
        let place = store::place(&cx.state.settings);
        let adopt = |stored| {
            cx.state
                .mapping
                .lock()
                .adopt(stored)
                .map_err(ReadError::Damaged)
        };
        match store::saved(reply).and_then(adopt) {
            Ok(false) => {}
            Ok(true) => {
                let map = cx.state.mapping.lock().active();
                cx.out.log(
                    Level::Info,
                    &format!("the model map saved in {place} overrides MODEL_MAP: {map}"),
                );
            }
            Err(ReadError::Unreachable(cause))
                if cx.state.settings.save_mode == SaveMode::Redis =>
            {
                cx.state.memory.lock().redis_state = RedisState::Away;
                cx.out.log(
                    Level::Warn,
                    &format!("cannot read {place}, so MODEL_MAP applies for now: {cause}"),
                );
            }
            Err(ReadError::Unreachable(cause)) => {
                let advice = "Set DATA_DIR to another folder, or DATA_SAVE_MODE=none";
                return Err(Error::invalid_request(format!(
                    "cannot read {place}: {cause}. {advice}"
                )));
            }
            Err(ReadError::Damaged(fault)) => {
                let advice = "It was left as it is; fix it or remove it";
                return Err(Error::invalid_request(format!(
                    "{place} is damaged: {fault}. {advice}"
                )));
            }
        }
        Ok(JobStep::Done)
    })
}

pub(in crate::gateway) enum SaveOutcome {
    Stored,
    /// The store failed, for this reason. The map is in force all the same.
    NotStored(String),
    /// The map is no longer the one that the change was made to, so nothing has changed.
    Conflict,
}

/// Stores `map`, or with `None` goes back to the environment's. A `revision` must be that of the map in force.
pub(in crate::gateway) fn save(
    map: Option<ModelMap>,
    revision: Option<String>,
    then: impl Then<SaveOutcome>,
) -> JobResult {
    let take_turn = |cx: &TaskScope| {
        let mut mapping = cx.state.mapping.lock();
        let free = cx.now >= mapping.saving_until;
        if free {
            // Long enough for a read, a claim and a write.
            mapping.saving_until = cx.now + 3 * STORE_TIMEOUT;
        }
        free
    };
    when(take_turn, |(), cx| {
        let Some(revision) = revision else {
            return write(map, None, cx, then);
        };
        claim(revision, cx, |is_ours, cx| {
            if is_ours {
                let known = cx.state.mapping.lock().stored.clone();
                return write(map, Some(known), cx, then);
            }
            conflict(cx, then)
        })
    })
}

fn conflict(cx: &mut TaskScope, then: impl Then<SaveOutcome>) -> JobResult {
    cx.state.mapping.lock().saving_until = Time::default();
    then(SaveOutcome::Conflict, cx)
}

/// Tells whether `revision` is that of the map in force, and no other gateway is about to replace it.
fn claim(revision: String, cx: &mut TaskScope, then: impl Then<bool>) -> JobResult {
    let is_current = move |cx: &TaskScope| cx.state.mapping.lock().revision() == revision;
    let Some(read) = store::read_request(&cx.state.settings) else {
        return then(is_current(cx), cx);
    };
    // Read first, since a claim that is not followed by a write would block the next save until it
    // expires.
    ask_store(read, cx, |reply, cx| {
        let is_away = matches!(reply, StoreReply::Failed(_));
        adopt_shared(reply, cx);
        // A file needs no claim, since its update checks what it replaces.
        let is_file = cx.state.settings.save_mode == SaveMode::File;
        if is_away || is_file || !is_current(cx) {
            return then(is_current(cx), cx);
        }
        let request =
            store::claim_request(&cx.state.mapping.lock().stored, STORE_TIMEOUT.as_secs());
        ask_store(request, cx, move |reply, cx| {
            let is_claimed = store::is_claimed(&reply);
            adopt_shared(reply, cx);
            then(!is_claimed && is_current(cx), cx)
        })
    })
}

/// Takes over another gateway's save. A map that is not valid leaves the one in force.
fn adopt_shared(reply: StoreReply, cx: &TaskScope) {
    // A file that is there and has no map has been reset, not lost.
    let has_file = matches!(reply, StoreReply::File(Some(_)));
    let Ok(stored) = store::saved(reply) else {
        return;
    };
    let mut mapping = cx.state.mapping.lock();
    if has_file || !mapping.is_lost(&stored) {
        let _ = mapping.adopt(stored);
    }
}

fn write(
    map: Option<ModelMap>,
    replaces: Option<Saved>,
    cx: &mut TaskScope,
    then: impl Then<SaveOutcome>,
) -> JobResult {
    let saved = Saved {
        model_map: map.as_ref().map(ModelMap::to_string),
        revision: match cx.state.settings.save_mode {
            SaveMode::Redis => Some(cx.state.ids.lock().mint("")),
            _ => None,
        },
    };
    let Some(request) = store::save_request(&cx.state.settings, &saved, replaces) else {
        let outcome = finish_save(map, Err("DATA_SAVE_MODE is none".into()), cx);
        return then(outcome, cx);
    };
    ask_store(request, cx, |reply, cx| match reply {
        StoreReply::Failed(cause) if cause.contains(store::OVERTAKEN) => {
            let Some(read) = store::read_request(&cx.state.settings) else {
                return conflict(cx, then);
            };
            ask_store(read, cx, |reply, cx| {
                adopt_shared(reply, cx);
                conflict(cx, then)
            })
        }
        StoreReply::Failed(cause) => then(finish_save(map, Err(cause), cx), cx),
        _ => then(finish_save(map, Ok(saved), cx), cx),
    })
}

fn finish_save(
    map: Option<ModelMap>,
    stored: Result<Saved, String>,
    cx: &mut TaskScope,
) -> SaveOutcome {
    let mut mapping = cx.state.mapping.lock();
    let stored = stored.map(|saved| mapping.stored = saved);
    // With no store, a restart goes back to the environment's map too.
    let is_lasting = map.is_none() && cx.state.settings.save_mode == SaveMode::None;
    mapping.unstored = if is_lasting {
        None
    } else {
        stored.clone().err()
    };
    mapping.apply(map);
    mapping.saves += 1;
    mapping.saving_until = Time::default();
    let map = mapping.active().to_string();
    match &stored {
        Ok(()) => cx
            .out
            .log(Level::Info, &format!("the model map is now {map:?}")),
        Err(cause) => cx.out.log(
            Level::Warn,
            &format!("the model map was not stored ({cause}), but is now {map:?}"),
        ),
    }
    stored.map_or_else(SaveOutcome::NotStored, |()| SaveOutcome::Stored)
}
