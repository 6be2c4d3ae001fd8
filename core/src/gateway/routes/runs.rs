//! Reads the run ledger: this process's, and the shared one where there is Redis.

use std::cmp::Reverse;

use serde_json::json;

use super::Head;
use crate::error::{Error, ErrorKind};
use crate::gateway::SaveMode;
use crate::gateway::access::Caller;
use crate::gateway::job::{Context, Outcome, ask_store};
use crate::gateway::ledger::{MAX_LISTED, Progress, RunKey, Summary, shared};

pub(super) fn list(caller: Caller, cx: &mut Context) -> Outcome {
    let owner = (!caller.admin).then_some(caller.owner);
    if cx.state.settings.save_mode != SaveMode::Redis {
        return respond_list(Vec::new(), owner.as_deref(), cx);
    }
    ask_store(shared::index_request(), cx, move |reply, cx| {
        let keys = shared::recent_keys(reply, owner.as_deref());
        if keys.is_empty() {
            return respond_list(Vec::new(), owner.as_deref(), cx);
        }
        ask_store(shared::summaries_request(&keys), cx, move |reply, cx| {
            respond_list(shared::summaries(&keys, reply, cx.now), owner.as_deref(), cx)
        })
    })
}

pub(super) fn progress(id: String, head: &Head, caller: &Caller, cx: &mut Context) -> Outcome {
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
    if cx.state.settings.save_mode != SaveMode::Redis {
        return respond_progress(Vec::new(), &keys, &own, after, cx);
    }
    ask_store(shared::progress_request(&keys), cx, move |reply, cx| {
        respond_progress(shared::progress(&keys, reply, after, cx.now), &keys, &own, after, cx)
    })
}

fn respond_list(shared: Vec<Summary>, owner: Option<&str>, cx: &mut Context) -> Outcome {
    let local = cx.state.ledger.lock().recent(owner);
    let mut runs = merge(local, shared, |summary| summary);
    runs.sort_by_key(|run| Reverse(run.updated_ms));
    runs.truncate(MAX_LISTED);
    cx.respond_json(200, &json!({ "runs": runs }))
}

/// Where several keys use the id, the admin gets its own run, else the latest.
fn respond_progress(
    shared: Vec<Progress>,
    keys: &[RunKey],
    own: &str,
    after: u64,
    cx: &mut Context,
) -> Outcome {
    let local = keys.iter().filter_map(|key| cx.state.ledger.lock().progress(key, after)).collect();
    let runs = merge(local, shared, |run| &run.summary);
    match runs.iter().max_by_key(|run| (run.summary.key.owner == own, run.summary.updated_ms)) {
        Some(run) => cx.respond_json(200, run),
        None => Err(Error::new(ErrorKind::NotFound, "this key has no run with that id")),
    }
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
