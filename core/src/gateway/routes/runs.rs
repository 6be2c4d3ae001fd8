//! Reads the run ledger: this process's, and the shared one where there is Redis.

use std::cmp::Reverse;

use serde_json::json;

use super::Head;
use crate::gateway::access::Caller;
use crate::gateway::job::{JobResult, TaskScope, Then, ask_store};
use crate::gateway::ledger::{MAX_LISTED, RunKey, Summary};
use crate::gateway::shared_ledger::{self as shared, Commands};
use crate::gateway::{SaveMode, StoreRequest};
use crate::{Error, ErrorKind};

pub(super) fn list(caller: Caller, cx: &mut TaskScope) -> JobResult {
    let owner = (!caller.admin).then_some(caller.owner);
    ask_redis(shared::index_request(), cx, move |replies, cx| {
        let keys = shared::recent_keys(replies, owner.as_deref());
        ask_redis(shared::summaries_request(&keys), cx, move |replies, cx| {
            let local = cx.state.ledger.lock().recent(owner.as_deref());
            let mut runs = merge(local, shared::summaries(&keys, replies, cx.now), |summary| summary);
            runs.sort_by_key(|run| Reverse(run.updated_ms));
            runs.truncate(MAX_LISTED);
            cx.respond_json(200, &json!({ "runs": runs }))
        })
    })
}

pub(super) fn progress(id: String, head: &Head, caller: &Caller, cx: &mut TaskScope) -> JobResult {
    let after = head.parameter("after").map_or(Ok(0), |after| after.parse()).map_err(|_| {
        Error::invalid_request("`after` must be the `seq` of an entry, which is a whole number")
    })?;
    let owners: Vec<String> = match head.parameter("owner") {
        Some(owner) if caller.admin && !owner.contains(':') => vec![owner],
        None if caller.admin && cx.state.keys.required() => cx.state.keys.owners().map(Into::into).collect(),
        _ => vec![caller.owner.clone()],
    };
    let keys: Vec<RunKey> = owners.into_iter().map(|owner| RunKey { id: id.clone(), owner }).collect();
    let own = caller.owner.clone();
    ask_redis(shared::progress_request(&keys), cx, move |replies, cx| {
        let local = keys.iter().filter_map(|key| cx.state.ledger.lock().progress(key, after)).collect();
        let runs = merge(local, shared::progress(&keys, replies, after, cx.now), |run| &run.summary);
        // Where several keys use the id, the admin gets its own run, else the latest.
        match runs.iter().max_by_key(|run| (run.summary.key.owner == own, run.summary.updated_ms)) {
            Some(run) => cx.respond_json(200, run),
            None => Err(Error::new(ErrorKind::NotFound, "this key has no run with that id")),
        }
    })
}

/// Where there is no Redis, there is no reply either.
fn ask_redis(commands: Commands, cx: &mut TaskScope, then: impl Then<Commands>) -> JobResult {
    if commands.is_empty() || cx.state.settings.save_mode != SaveMode::Redis {
        return then(Vec::new(), cx);
    }
    ask_store(StoreRequest::Redis(commands), cx, |reply, cx| then(shared::replies(reply), cx))
}

/// The local copy of a run serves unless another replica has had a turn of it, since Redis may
/// have missed writes.
fn merge<T>(mut runs: Vec<T>, shared: Vec<T>, summary: impl Fn(&T) -> &Summary) -> Vec<T> {
    for run in shared {
        let theirs = summary(&run);
        match runs.iter_mut().find(|local| summary(local).key == theirs.key) {
            Some(local) if summary(local).turns < theirs.turns => *local = run,
            Some(_) => {}
            None => runs.push(run),
        }
    }
    runs
}
