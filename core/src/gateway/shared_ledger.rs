//! The ledger in Redis, where any replica can answer for any run.
//!
//! A run is a hash of its summary and a list of its latest entries, and a sorted set orders the
//! runs. A turn under way holds a lease in the hash, so a replica that dies leaves no run running.

use std::mem;
use std::time::Duration;

use super::ledger::{LedgerLine, MAX_ENTRIES, MAX_RUNS, RunKey, RunProgress};
use super::summary::{Summary, TurnEnd};
use super::task::job::{Input, StoreCall, TaskScope};
use crate::Time;
use crate::gateway::{StoreReply, StoreRequest};
use crate::report::{EntryKind, Outcome, RunState};
use crate::store::{command, hash};

const INDEX: &str = "toolgate:v1:runs";
/// The ids of the latest writes.
const RECEIPTS: &str = "toolgate:v1:writes";
const MAX_RECEIPTS: usize = 20_000;
const LEASE_PREFIX: &str = "lease:";
const TAG_PREFIX: &str = "tag:";
const LEASE_TIME: Duration = Duration::from_secs(15);
const RENEW_AFTER: Duration = Duration::from_secs(4);
const KEPT_SECONDS: &str = "86400";

pub(super) type Commands = Vec<Vec<String>>;

/// One transaction. It leaves its id in Redis, so that it can be sent again if it got no answer.
#[derive(Debug)]
pub(super) struct Write {
    id: String,
    pub(super) commands: Commands,
}

impl Write {
    fn new(id: String, mut commands: Commands, now: Time) -> Self {
        let receipt = [
            command(["ZADD", RECEIPTS, &now.unix_millis().to_string(), &id]),
            command([
                "ZREMRANGEBYRANK",
                RECEIPTS,
                "0",
                &format!("-{}", MAX_RECEIPTS + 1),
            ]),
            command(["EXPIRE", RECEIPTS, KEPT_SECONDS]),
        ];
        commands.splice(..0, receipt);
        Self { id, commands }
    }

    /// For commands that do no harm if they run twice.
    pub(super) fn repeatable(commands: Commands) -> Self {
        Self {
            id: String::new(),
            commands,
        }
    }

    /// Its reply is empty unless the write has been carried out.
    pub(super) fn receipt_request(&self) -> Vec<String> {
        command(["ZSCORE", RECEIPTS, &self.id])
    }

    pub(super) fn size(&self) -> usize {
        self.commands
            .iter()
            .flatten()
            .map(|word| size_of::<String>() + word.len())
            .sum()
    }
}

/// Copies one turn to Redis, one write at a time. A write that fails goes to the backlog.
#[derive(Debug)]
pub(super) struct Mirror {
    key: RunKey,
    turn_id: String,
    queued: Commands,
    writes: u64,
    write: Option<(StoreCall, Write)>,
    /// Whether the write under way ends by asking which runs are too many.
    asks_for_excess: bool,
    /// `None` once the turn is over.
    renew_at: Option<Time>,
}

impl Mirror {
    pub(super) fn begin(key: RunKey, turn_id: &str, model: &str, now: Time) -> Self {
        let run = key.hash_name();
        let queued = vec![
            command(["HSETNX", &run, "started_ms", &now.unix_millis().to_string()]),
            command(["HINCRBY", &run, "turns", "1"]),
            // The state that shows if the lease runs out.
            command([
                "HSET",
                &run,
                "model",
                model,
                "state",
                RunState::Failed.as_str(),
                "outcome",
                "",
            ]),
        ];
        let turn_id = turn_id.into();
        Self {
            key,
            turn_id,
            queued,
            writes: 0,
            write: None,
            asks_for_excess: true,
            renew_at: Some(now),
        }
    }

    pub(super) fn add(&mut self, lines: &[LedgerLine]) {
        let (run, list) = (self.key.hash_name(), self.key.list_name());
        let mut push = command(["RPUSH", &list]);
        push.extend(
            lines
                .iter()
                .filter_map(|line| serde_json::to_string(line).ok()),
        );
        let calls = lines
            .iter()
            .filter(|line| line.kind == EntryKind::Call)
            .count();
        self.queued.extend([
            push,
            command(["LTRIM", &list, &format!("-{MAX_ENTRIES}"), "-1"]),
            command(["HINCRBY", &run, "entries", &lines.len().to_string()]),
            command(["HINCRBY", &run, "calls", &calls.to_string()]),
        ]);
        if let Some(line) = lines.iter().rfind(|line| line.kind == EntryKind::Narration) {
            self.queued
                .push(command(["HSET", &run, "narration", &line.text]));
        }
    }

    pub(super) fn end(&mut self, end: &TurnEnd) {
        let run = self.key.hash_name();
        let mut set = command([
            "HSET",
            &run,
            "state",
            end.state.as_str(),
            "outcome",
            end.outcome.as_str(),
        ]);
        set.extend(
            end.tags
                .iter()
                .flat_map(|tag| [format!("{TAG_PREFIX}{tag}"), String::new()]),
        );
        if end.outcome.is_failure() {
            set.extend(command(["error", &end.error]));
            self.queued
                .push(command(["HINCRBY", &run, "failed_turns", "1"]));
        }
        self.queued
            .extend([set, command(["HDEL", &run, &self.lease()])]);
        self.renew_at = None;
    }

    /// Takes the reply to the last write, and starts the next.
    pub(super) fn advance(&mut self, input: Input<'_>, cx: &mut TaskScope) {
        if let Some((call, _)) = &self.write {
            let Some(reply) = call.reply(input, cx.now) else {
                return;
            };
            match (
                reply,
                self.write.take(),
                mem::take(&mut self.asks_for_excess),
            ) {
                (StoreReply::Failed(_), Some((_, write)), _) => cx.state.backlog.lock().add(write),
                (reply, _, true) => self
                    .queued
                    .extend(forget_request(&replies(reply).pop().unwrap_or_default())),
                _ => {}
            }
        }
        if self.queued.is_empty() && self.renew_at.is_none_or(|at| cx.now < at) {
            return;
        }
        let write = self.take_write(cx.now);
        if let mut backlog = cx.state.backlog.lock()
            && backlog.is_waiting()
        {
            return backlog.add(write);
        }
        let commands = write
            .commands
            .iter()
            .cloned()
            .chain(self.asks_for_excess.then(excess_request));
        self.write = Some((
            StoreCall::start(StoreRequest::Redis(commands.collect()), cx),
            write,
        ));
    }

    /// `None` once the turn is over and all is written.
    pub(super) fn deadline(&self) -> Option<Time> {
        self.write
            .as_ref()
            .map(|(call, _)| call.deadline)
            .or(self.renew_at)
    }

    fn lease(&self) -> String {
        format!("{LEASE_PREFIX}{}", self.turn_id)
    }

    fn take_write(&mut self, now: Time) -> Write {
        let (run, lease, millis) = (
            self.key.hash_name(),
            self.lease(),
            now.unix_millis().to_string(),
        );
        let mut commands = mem::take(&mut self.queued);
        if let Some(renew_at) = &mut self.renew_at {
            *renew_at = now + RENEW_AFTER;
            let until = (now + LEASE_TIME).unix_millis().to_string();
            commands.push(command(["HSET", &run, &lease, &until]));
        }
        commands.extend([
            command(["HSET", &run, "updated_ms", &millis]),
            command(["ZADD", INDEX, &millis, &self.key.member()]),
            command(["EXPIRE", &run, KEPT_SECONDS]),
            command(["EXPIRE", &self.key.list_name(), KEPT_SECONDS]),
            command(["EXPIRE", INDEX, KEPT_SECONDS]),
        ]);
        self.writes += 1;
        Write::new(format!("{}:{}", self.turn_id, self.writes), commands, now)
    }
}

/// Asks which runs are too many.
pub(super) fn excess_request() -> Vec<String> {
    command(["ZRANGE", INDEX, "0", &format!("-{}", MAX_RUNS + 1)])
}

/// Deletes the runs in the reply to [`excess_request`].
pub(super) fn forget_request(members: &[String]) -> Commands {
    let keys = members
        .iter()
        .filter_map(|member| RunKey::from_member(member));
    keys.flat_map(|key| {
        [
            command(["DEL", &key.hash_name(), &key.list_name()]),
            command(["ZREM", INDEX, &key.member()]),
        ]
    })
    .collect()
}

pub(super) fn index_request() -> Commands {
    vec![command(["ZREVRANGE", INDEX, "0", "-1"])]
}

/// The runs of one owner or of all, latest first, in the reply to [`index_request`].
pub(super) fn recent_keys(mut replies: Commands, owner: Option<&str>) -> Vec<RunKey> {
    let members = replies.pop().unwrap_or_default();
    let keys = members
        .iter()
        .filter_map(|member| RunKey::from_member(member));
    keys.filter(|key| owner.is_none_or(|owner| key.owner == owner))
        .collect()
}

pub(super) fn summaries_request(keys: &[RunKey]) -> Commands {
    keys.iter()
        .map(|key| command(["HGETALL", &key.hash_name()]))
        .collect()
}

pub(super) fn summaries(keys: &[RunKey], replies: Commands, now: Time) -> Vec<Summary> {
    keys.iter()
        .zip(replies)
        .filter_map(|(key, fields)| summary(key, &fields, now))
        .collect()
}

pub(super) fn progress_request(keys: &[RunKey]) -> Commands {
    let read = |key: &RunKey| {
        [
            command(["HGETALL", &key.hash_name()]),
            command(["LRANGE", &key.list_name(), "0", "-1"]),
        ]
    };
    keys.iter().flat_map(read).collect()
}

/// Those of `keys` that the reply to [`progress_request`] knows.
pub(super) fn progress(
    keys: &[RunKey],
    replies: Commands,
    after: u64,
    now: Time,
) -> Vec<RunProgress> {
    let read = |(key, [fields, lines]): (&RunKey, &[Vec<String>; 2])| {
        let total = hash(fields)
            .get("entries")
            .and_then(|total| total.parse().ok())
            .unwrap_or(0);
        let lines = lines
            .iter()
            .filter_map(|line| serde_json::from_str(line).ok());
        Some(RunProgress::new(
            summary(key, fields, now)?,
            lines,
            total,
            after,
        ))
    };
    keys.iter()
        .zip(replies.as_chunks().0)
        .filter_map(read)
        .collect()
}

fn summary(key: &RunKey, fields: &[String], now: Time) -> Option<Summary> {
    let fields = hash(fields);
    let text = |name: &str| fields.get(name).copied().unwrap_or_default();
    let number = |name: &str| text(name).parse::<u64>().ok();
    let leased = fields
        .keys()
        .any(|name| name.starts_with(LEASE_PREFIX) && number(name) > Some(now.unix_millis()));
    let last = RunState::ALL
        .iter()
        .copied()
        .find(|state| state.as_str() == text("state"));
    let updated_ms = number("updated_ms")?;
    let mut summary = Summary {
        model: text("model").into(),
        narration: text("narration").into(),
        error: text("error").into(),
        turns: number("turns").unwrap_or(0),
        failed_turns: number("failed_turns").unwrap_or(0),
        calls: number("calls").unwrap_or(0),
        tags: fields
            .keys()
            .filter_map(|name| name.strip_prefix(TAG_PREFIX))
            .map(Into::into)
            .collect(),
        updated_ms,
        ..Summary::new(key.clone(), number("started_ms").unwrap_or(updated_ms))
    };
    if !leased {
        let state = last.unwrap_or(RunState::Failed);
        let outcome = Outcome::ALL
            .iter()
            .copied()
            .find(|outcome| outcome.as_str() == text("outcome"));
        summary.stand_at(state, outcome.unwrap_or(state.into()));
    }
    Some(summary)
}

/// A Redis that is away knows nothing, and the process's own ledger answers.
pub(super) fn replies(reply: StoreReply) -> Commands {
    if let StoreReply::Redis(replies) = reply {
        replies
    } else {
        Vec::new()
    }
}

impl RunKey {
    fn member(&self) -> String {
        format!("{}:{}", self.owner, self.id)
    }

    fn from_member(member: &str) -> Option<Self> {
        member.split_once(':').map(|(owner, id)| Self {
            owner: owner.into(),
            id: id.into(),
        })
    }

    fn hash_name(&self) -> String {
        format!("toolgate:v1:run:{}", self.member())
    }

    fn list_name(&self) -> String {
        format!("toolgate:v1:entries:{}", self.member())
    }
}
