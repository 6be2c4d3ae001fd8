//! Reads the run ledger: this process's, and the shared one where there is Redis.

use std::cmp::Reverse;

use serde_json::json;

use super::Head;
use crate::gateway::access::Caller;
use crate::gateway::ledger::{MAX_LISTED, MAX_RUNS, RunKey};
use crate::gateway::shared_ledger::{self as shared, Commands};
use crate::gateway::summary::{Filter, Summary};
use crate::gateway::task::job::{JobResult, TaskScope, Then, ask_store};
use crate::gateway::{SaveMode, StoreRequest};
use crate::report::Outcome;
use crate::{Error, ErrorKind};

pub(super) fn list(head: &Head, caller: Caller, cx: &mut TaskScope) -> JobResult {
    let number = |name, usual| match head
        .parameter(name)
        .map_or(Ok(usual), |text| text.parse::<usize>())
    {
        Ok(number) => Ok(number.min(MAX_RUNS)),
        Err(_) => Err(Error::invalid_request(format!(
            "`{name}` must be a whole number"
        ))),
    };
    let (filter, offset, limit) = (
        filter(head)?,
        number("offset", 0)?,
        number("limit", MAX_LISTED)?,
    );
    let owner = (!caller.admin).then_some(caller.owner);
    ask_redis(shared::index_request(), cx, move |replies, cx| {
        let mut keys = shared::recent_keys(replies, owner.as_deref());
        let unread = if filter == Filter::default() {
            keys.drain(keys.len().min(offset + limit)..).len()
        } else {
            0
        };
        ask_redis(shared::summaries_request(&keys), cx, move |replies, cx| {
            let shared = shared::summaries(&keys, replies, cx.now);
            // Another replica's turn may have changed what a run is found by, so each is judged after the merge.
            let is_merged = !shared.is_empty() && filter != Filter::default();
            let (early, most) = if is_merged {
                (&Filter::default(), usize::MAX)
            } else {
                (&filter, offset + limit)
            };
            let (local, local_total) = cx.state.ledger.lock().recent(owner.as_deref(), early, most);
            let mut runs = merge(local, shared, |summary| summary);
            runs.retain(|run| filter.admits(run));
            runs.sort_by_key(|run| Reverse(run.updated_ms));
            let total = if is_merged {
                runs.len()
            } else {
                local_total.max(keys.len() + unread)
            };
            let runs: Vec<_> = runs.iter().skip(offset).take(limit).collect();
            cx.respond_json(200, &json!({ "runs": runs, "total": total }))
        })
    })
}

fn filter(head: &Head) -> Result<Filter, Error> {
    const FAILURES: &str = "failures";
    let wanted = head.parameter("outcome");
    let outcome = Outcome::ALL
        .iter()
        .copied()
        .find(|outcome| Some(outcome.as_str()) == wanted.as_deref());
    let has_failures = wanted.as_deref() == Some(FAILURES);
    if wanted.is_some() && outcome.is_none() && !has_failures {
        let names: Vec<_> = Outcome::ALL
            .iter()
            .map(|outcome| outcome.as_str())
            .collect();
        return Err(Error::invalid_request(format!(
            "`outcome` must be {FAILURES} or one of {}",
            names.join(", ")
        )));
    }
    let text = head.parameter("q").map(|text| text.trim().to_lowercase());
    Ok(Filter {
        text,
        outcome,
        has_failures,
        tag: head.parameter("mark"),
    })
}

pub(super) fn recording(turn: &str, caller: &Caller, cx: &mut TaskScope) -> JobResult {
    let found = cx
        .state
        .failures
        .lock()
        .get(turn, (!caller.admin).then_some(&caller.owner));
    let missing =
        "this key has no recording of that turn here: only the last few failed turns are kept";
    cx.respond(
        200,
        "application/json",
        found
            .ok_or_else(|| Error::new(ErrorKind::NotFound, missing))?
            .to_vec(),
    )
}

pub(super) fn progress(id: String, head: &Head, caller: &Caller, cx: &mut TaskScope) -> JobResult {
    let after = head
        .parameter("after")
        .map_or(Ok(0), |after| after.parse())
        .map_err(|_| {
            Error::invalid_request("`after` must be the `seq` of an entry, which is a whole number")
        })?;
    let owners: Vec<String> = match head.parameter("owner") {
        Some(owner) if caller.admin && !owner.contains(':') => vec![owner],
        None if caller.admin && cx.state.keys.required() => {
            cx.state.keys.owners().map(Into::into).collect()
        }
        _ => vec![caller.owner.clone()],
    };
    let keys: Vec<RunKey> = owners
        .into_iter()
        .map(|owner| RunKey {
            id: id.clone(),
            owner,
        })
        .collect();
    let own = caller.owner.clone();
    ask_redis(shared::progress_request(&keys), cx, move |replies, cx| {
        let local = keys
            .iter()
            .filter_map(|key| cx.state.ledger.lock().progress(key, after))
            .collect();
        let runs = merge(
            local,
            shared::progress(&keys, replies, after, cx.now),
            |run| &run.summary,
        );
        // Where several keys use the id, the admin gets its own run, else the latest.
        match runs
            .into_iter()
            .max_by_key(|run| (run.summary.key.owner == own, run.summary.updated_ms))
        {
            Some(mut run) => {
                run.recordings = cx.state.failures.lock().turns_of(&run.summary.key);
                cx.respond_json(200, &run)
            }
            None => Err(Error::new(
                ErrorKind::NotFound,
                "this key has no run with that id",
            )),
        }
    })
}

/// Where there is no Redis, there is no reply either.
fn ask_redis(commands: Commands, cx: &mut TaskScope, then: impl Then<Commands>) -> JobResult {
    if commands.is_empty() || cx.state.settings.save_mode != SaveMode::Redis {
        return then(Vec::new(), cx);
    }
    ask_store(StoreRequest::Redis(commands), cx, |reply, cx| {
        then(shared::replies(reply), cx)
    })
}

/// The local copy of a run serves unless another replica has had a turn of it, since Redis may
/// have missed writes.
fn merge<T>(mut runs: Vec<T>, shared: Vec<T>, summary: impl Fn(&T) -> &Summary) -> Vec<T> {
    for run in shared {
        let theirs = summary(&run);
        match runs
            .iter_mut()
            .find(|local| summary(local).key == theirs.key)
        {
            Some(local) if summary(local).turns < theirs.turns => *local = run,
            Some(_) => {}
            None => runs.push(run),
        }
    }
    runs
}
