//! Reads the run ledger: this process's, and the shared one where there is Redis.

use std::cmp::Reverse;

use serde_json::json;

use super::Head;
use crate::gateway::access::Caller;
use crate::gateway::ledger::redis::{self, Commands};
use crate::gateway::ledger::{Filter, MAX_RUNS, RunKey, RunProgress, Summary};
use crate::gateway::task::job::{JobResult, TaskScope, Then, ask_store};
use crate::gateway::{SaveMode, StoreReply, StoreRequest};
use crate::report::RunState;
use crate::{Error, ErrorKind};

const USUAL_LIMIT: usize = 100;
/// As a value of `outcome`, any run with a turn that failed.
const FAILURES: &str = "failures";

pub(super) fn list(head: &Head, caller: Caller, cx: &mut TaskScope) -> JobResult {
    let filter = filter(head)?;
    let offset = number(head, "offset", 0)?;
    let limit = number(head, "limit", USUAL_LIMIT)?;
    let owner = if caller.admin {
        None
    } else {
        Some(caller.owner)
    };
    let is_filtered = filter != Filter::default();
    ask_redis(vec![redis::index_request()], cx, move |replies, cx| {
        let mut keys = redis::recent_keys(&replies, owner.as_deref());
        let shared_total = keys.len();
        if !is_filtered {
            keys.truncate(offset + limit);
        }
        ask_redis(redis::summaries_request(&keys), cx, move |replies, cx| {
            let shared = redis::summaries(&keys, &replies, &filter, cx.now);
            let ledger = cx.state.ledger.lock();
            let (mut runs, total) = if is_filtered && !shared.is_empty() {
                // Another replica's turn may have changed whether a run matches, so every run is merged.
                let mut runs = merge(ledger.all(owner.as_deref(), &filter), shared);
                runs.retain(|run| run.is_match);
                let total = runs.len();
                (runs, total)
            } else {
                let (local, total) = ledger.matching(owner.as_deref(), &filter, offset + limit);
                let shared_total = if is_filtered { 0 } else { shared_total };
                (merge(local, shared), total.max(shared_total))
            };
            drop(ledger);
            runs.sort_by_key(|run| Reverse(run.updated_ms));
            let runs: Vec<_> = runs.iter().skip(offset).take(limit).collect();
            cx.respond_json(200, &json!({ "runs": runs, "total": total }))
        })
    })
}

fn number(head: &Head, name: &str, usual: usize) -> Result<usize, Error> {
    match head.parameter(name).map_or(Ok(usual), |text| text.parse()) {
        Ok(number) => Ok(number.min(MAX_RUNS)),
        Err(_) => Err(Error::invalid_request(format!(
            "`{name}` must be a whole number"
        ))),
    }
}

fn filter(head: &Head) -> Result<Filter, Error> {
    let mut names: Vec<_> = RunState::ALL.iter().map(|state| state.outcome()).collect();
    names.dedup();
    let wanted = head.parameter("outcome");
    let outcome = names
        .iter()
        .copied()
        .find(|name| Some(*name) == wanted.as_deref());
    let has_failures = wanted.as_deref() == Some(FAILURES);
    if wanted.is_some() && outcome.is_none() && !has_failures {
        let names = names.join(", ");
        return Err(Error::invalid_request(format!(
            "`outcome` must be {FAILURES} or one of {names}"
        )));
    }
    Ok(Filter {
        text: head.parameter("q").map(|text| text.trim().to_lowercase()),
        outcome,
        has_failures,
        tag: head.parameter("mark"),
    })
}

pub(super) fn recording(turn: &str, caller: &Caller, cx: &mut TaskScope) -> JobResult {
    let asker = if caller.admin {
        None
    } else {
        Some(&*caller.owner)
    };
    let Some(recording) = cx.state.failures.lock().get(turn, asker) else {
        let message =
            "this key has no recording of that turn here: only the last few failed turns are kept";
        return Err(Error::new(ErrorKind::NotFound, message));
    };
    cx.respond(200, "application/json", recording.to_file())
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
    let is_anonymous = caller.is_anonymous;
    let respond = move |run, cx: &mut TaskScope| respond_with(run, is_anonymous, cx);
    ask_redis(redis::summaries_request(&keys), cx, move |replies, cx| {
        let shared = redis::summaries(&keys, &replies, &Filter::default(), cx.now);
        let ledger = cx.state.ledger.lock();
        let local = keys.iter().filter_map(|key| ledger.progress(key, u64::MAX));
        let runs = merge(local.map(|run| run.summary).collect(), shared);
        // Where several keys use the id, the admin gets its own run, or else the latest.
        let latest = runs
            .into_iter()
            .max_by_key(|run| (run.key.owner == own, run.updated_ms));
        let Some(run) = latest else {
            return Err(Error::new(
                ErrorKind::NotFound,
                "this key has no run with that id",
            ));
        };
        let local = ledger.progress(&run.key, after);
        drop(ledger);
        match local {
            Some(local) if local.summary.turns >= run.turns => respond(local, cx),
            _ if run.entry_count <= after => respond(RunProgress::bare(run), cx),
            _ => read_entries(Some(run.entry_count - after), run, after, cx, respond),
        }
    })
}

fn respond_with(mut run: RunProgress, is_anonymous: bool, cx: &mut TaskScope) -> JobResult {
    if is_anonymous {
        run.hide_private_parts();
    } else {
        run.recordings = cx.state.failures.lock().turns_of(&run.summary.key);
    }
    cx.respond_json(200, &run)
}

/// Reads the entries after the number `after` from Redis. They are the last `count`, unless more
/// have been added since `run` was read. Then it reads again, and takes all.
fn read_entries(
    count: Option<u64>,
    run: Summary,
    after: u64,
    cx: &mut TaskScope,
    then: impl Then<RunProgress>,
) -> JobResult {
    ask_redis(
        redis::progress_request(&run.key, count),
        cx,
        move |replies, cx| match redis::progress(&run.key, &replies, after, cx.now) {
            Some(read) if count.is_some() && read.summary.entry_count > run.entry_count => {
                read_entries(None, run, after, cx, then)
            }
            Some(read) => then(read, cx),
            None => then(RunProgress::bare(run), cx),
        },
    )
}

/// Where there is no Redis, or it is away, there are no replies, and this process's ledger answers.
fn ask_redis(commands: Commands, cx: &mut TaskScope, then: impl Then<Commands>) -> JobResult {
    if commands.is_empty() || cx.state.settings.save_mode != SaveMode::Redis {
        return then(Vec::new(), cx);
    }
    ask_store(StoreRequest::Redis(commands), cx, |reply, cx| match reply {
        StoreReply::Redis(replies) => then(replies, cx),
        _ => then(Vec::new(), cx),
    })
}

/// Merges the runs from Redis into the local ones. Redis may have missed writes, so its copy of a
/// run is used only if it has more turns.
fn merge(mut runs: Vec<Summary>, shared: Vec<Summary>) -> Vec<Summary> {
    for theirs in shared {
        match runs.iter_mut().find(|local| local.key == theirs.key) {
            Some(local) if local.turns < theirs.turns => *local = theirs,
            Some(_) => {}
            None => runs.push(theirs),
        }
    }
    runs
}
