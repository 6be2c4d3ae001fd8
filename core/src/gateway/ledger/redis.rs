//! The ledger's keys in Redis, and the commands that write, read and trim them.
//!
//! | Key, after `toolgate:v1:` | Type | Holds |
//! | --- | --- | --- |
//! | `run:OWNER:ID` | hash | A run's record, its latest failures, and a lease for each of its turns that is under way |
//! | `entries:OWNER:ID` | list | Its latest entries, as JSON |
//! | `runs` | sorted set | Every run, by the time of its last change |
//! | `sizes` | hash | The bytes in each run's list |
//! | `writes` | sorted set | The ids of the latest writes |
//!
//! A lease runs out unless its turn renews it, so a replica that dies leaves no run running.

use std::collections::BTreeSet;

use super::record::{COUNTS, Failure, MAX_FAILURES, RunRecord, TEXTS, TOOL_TAG, TURNS, Update};
use super::{Filter, MAX_BYTES, MAX_ENTRIES, MAX_RUNS, RunKey, RunProgress, StoredEntry, Summary};
use crate::Time;
use crate::gateway::memory;
use crate::store::{command, hash};

const INDEX: &str = "toolgate:v1:runs";
const SIZES: &str = "toolgate:v1:sizes";
const RECEIPTS: &str = "toolgate:v1:writes";
const RUN_PREFIX: &str = "toolgate:v1:run:";
const ENTRIES_PREFIX: &str = "toolgate:v1:entries:";
const LEASE_PREFIX: &str = "lease:";
const FAILURE_PREFIX: &str = "failure:";
const TAG_PREFIX: &str = "tag:";
const MAX_RECEIPTS: usize = 20_000;
const KEPT_SECONDS: &str = "86400";

/// Commands, each a name and its arguments. Also their replies, each a flat list of strings.
pub(in crate::gateway) type Commands = Vec<Vec<String>>;

/// One transaction. It leaves its id in Redis, so that after a lost reply the gateway can find out
/// whether to send it again.
#[derive(Debug)]
pub(super) struct Write {
    id: String,
    pub(super) commands: Commands,
}

impl Write {
    pub(super) fn new(id: String, mut commands: Commands, now: Time) -> Self {
        let too_old = format!("-{}", MAX_RECEIPTS + 1);
        let receipt = [
            command(["ZADD", RECEIPTS, &now.unix_millis().to_string(), &id]),
            command(["ZREMRANGEBYRANK", RECEIPTS, "0", &too_old]),
            command(["EXPIRE", RECEIPTS, KEPT_SECONDS]),
        ];
        commands.splice(..0, receipt);
        Self { id, commands }
    }

    /// Its reply is empty unless the write has been carried out.
    pub(super) fn receipt_request(&self) -> Vec<String> {
        command(["ZSCORE", RECEIPTS, &self.id])
    }

    pub(super) fn size(&self) -> usize {
        let words = self.commands.iter().flatten();
        words.map(|word| size_of::<String>() + word.len()).sum()
    }
}

pub(super) fn start(run: &RunKey, now: Time) -> Vec<String> {
    let millis = now.unix_millis().to_string();
    command(["HSETNX", &run.hash_name(), "started_ms", &millis])
}

pub(super) fn update(run: &RunKey, updates: &[Update]) -> Commands {
    let name = run.hash_name();
    let mut commands = Vec::new();
    let mut fields = Vec::new();
    for update in updates {
        match update {
            Update::Add(field, amount) => {
                commands.push(command(["HINCRBY", &name, field, &amount.to_string()]));
            }
            Update::Set(field, text) => fields.extend([field.to_string(), text.clone()]),
            Update::Tag(tag) => fields.extend([format!("{TAG_PREFIX}{tag}"), String::new()]),
            // `add_failure` writes it, once the turn's number is known.
            Update::Failure(_) => {}
        }
    }
    if !fields.is_empty() {
        commands.push([command(["HSET", &name]), fields].concat());
    }
    commands
}

/// Adds entries. It reads those that they push out, so that [`follow_up`] can subtract their size.
pub(super) fn append(run: &RunKey, entries: &[StoredEntry]) -> Commands {
    let list = run.list_name();
    let mut push = command(["RPUSH", &list]);
    let texts = entries.iter().map(serde_json::to_string);
    push.extend(texts.filter_map(Result::ok));
    let bytes: usize = push[2..].iter().map(String::len).sum();
    vec![
        push,
        command(["HINCRBY", SIZES, &run.member(), &bytes.to_string()]),
        command(["LRANGE", &list, "0", &format!("-{}", MAX_ENTRIES + 1)]),
        command(["LTRIM", &list, &format!("-{MAX_ENTRIES}"), "-1"]),
    ]
}

/// Adds a failure. It reads the record, so that [`follow_up`] can delete the failures that are too old.
pub(super) fn add_failure(run: &RunKey, failure: &Failure) -> Commands {
    let name = run.hash_name();
    // The fields' names sort by time.
    let Failure {
        at_ms,
        number,
        turn,
        ..
    } = failure;
    let field = format!("{FAILURE_PREFIX}{at_ms:015}:{number:09}:{turn}");
    let json = serde_json::to_string(failure).unwrap_or_default();
    vec![
        command(["HSET", &name, &field, &json]),
        command(["HGETALL", &name]),
    ]
}

/// The fields of a run's hash that hold its failures, with their values, oldest first.
fn failure_fields(fields: &[String]) -> Vec<(&str, &str)> {
    let mut failures = Vec::from_iter(hash(fields));
    failures.retain(|(field, _)| field.starts_with(FAILURE_PREFIX));
    failures.sort_unstable();
    failures
}

/// How many turns the run has, in the replies to the write that has added one.
pub(super) fn turn_number(sent: &[Vec<String>], replies: &[Vec<String>]) -> Option<u64> {
    let adds_turn = |words: &Vec<String>| matches!(&words[..], [name, _, field, _] if name == "HINCRBY" && field == TURNS);
    replies
        .get(sent.iter().position(adds_turn)?)?
        .first()?
        .parse()
        .ok()
}

/// With no time, the lease is given back.
pub(super) fn lease(run: &RunKey, turn_id: &str, until: Option<Time>) -> Vec<String> {
    let field = format!("{LEASE_PREFIX}{turn_id}");
    match until.map(|time| time.unix_millis().to_string()) {
        Some(until) => command(["HSET", &run.hash_name(), &field, &until]),
        None => command(["HDEL", &run.hash_name(), &field]),
    }
}

/// Marks the run as changed now, and keeps its keys for another day.
pub(super) fn touch(run: &RunKey, now: Time) -> Commands {
    let millis = now.unix_millis().to_string();
    let mut commands = vec![
        command(["HSET", &run.hash_name(), "updated_ms", &millis]),
        command(["ZADD", INDEX, &millis, &run.member()]),
    ];
    for key in [&run.hash_name(), &run.list_name(), INDEX, SIZES] {
        commands.push(command(["EXPIRE", key, KEPT_SECONDS]));
    }
    commands
}

/// Asks which runs are too many. [`follow_up`] deletes them.
pub(super) fn count_check() -> Vec<String> {
    command(["ZRANGE", INDEX, "0", &format!("-{}", MAX_RUNS + 1)])
}

/// Asks for the size of every run. If they are too large together, [`follow_up`] deletes entries.
pub(super) fn size_check() -> [Vec<String>; 2] {
    [command(["HGETALL", SIZES]), index_request()]
}

/// The commands that the replies to a write call for.
pub(super) fn follow_up(sent: &[Vec<String>], replies: &[Vec<String>]) -> Commands {
    let mut commands = Vec::new();
    let mut sizes: &[String] = &[];
    // Deletions come last, so that no later command brings a size back.
    let mut deletions = Vec::new();
    for (words, reply) in sent.iter().zip(replies) {
        let [name, key, ..] = &words[..] else {
            continue;
        };
        match (name.as_str(), key.strip_prefix(ENTRIES_PREFIX)) {
            ("LRANGE", Some(member)) if !reply.is_empty() => {
                let bytes: usize = reply.iter().map(String::len).sum();
                commands.push(command(["HINCRBY", SIZES, member, &format!("-{bytes}")]));
            }
            ("ZRANGE", _) => {
                for member in reply {
                    deletions.extend(delete_entries(member));
                    deletions.push(command(["DEL", &format!("{RUN_PREFIX}{member}")]));
                    deletions.push(command(["ZREM", INDEX, member]));
                }
            }
            ("HGETALL", _) if key == SIZES => sizes = reply,
            ("HGETALL", _) => {
                for (field, _) in failure_fields(reply).iter().rev().skip(MAX_FAILURES) {
                    commands.push(command(["HDEL", key, field]));
                }
            }
            ("ZREVRANGE", _) if key == INDEX => deletions.extend(fit_sizes(sizes, reply)),
            _ => {}
        }
    }
    commands.extend(deletions);
    commands.extend(memory::redis::evict(sent, replies));
    commands
}

/// Deletes the entries of the runs that have been idle longest, until the rest fit. Their records remain.
fn fit_sizes(sizes: &[String], latest_first: &[String]) -> Commands {
    let sizes = hash(sizes);
    let mut kept = BTreeSet::new();
    let mut total = 0usize;
    for member in latest_first {
        let size = sizes.get(member.as_str()).and_then(|it| it.parse().ok());
        // A size is missing or negative only if an earlier release wrote the list.
        let size: usize = size.unwrap_or(0);
        // A run that is too large by itself does not cost the others their entries.
        if size <= MAX_BYTES {
            total = total.saturating_add(size);
            if total <= MAX_BYTES {
                kept.insert(member.as_str());
            }
        }
    }
    let unwanted = sizes.keys().filter(|member| !kept.contains(*member));
    unwanted.flat_map(|member| delete_entries(member)).collect()
}

fn delete_entries(member: &str) -> [Vec<String>; 2] {
    [
        command(["DEL", &format!("{ENTRIES_PREFIX}{member}")]),
        command(["HDEL", SIZES, member]),
    ]
}

pub(in crate::gateway) fn index_request() -> Vec<String> {
    command(["ZREVRANGE", INDEX, "0", "-1"])
}

/// The runs of one owner or of all, latest first, in the reply to [`index_request`].
pub(in crate::gateway) fn recent_keys(replies: &[Vec<String>], owner: Option<&str>) -> Vec<RunKey> {
    let members = replies.iter().flatten();
    let keys = members.filter_map(|member| RunKey::from_member(member));
    keys.filter(|key| owner.is_none_or(|owner| key.owner == owner))
        .collect()
}

pub(in crate::gateway) fn summaries_request(keys: &[RunKey]) -> Commands {
    let read = |key: &RunKey| command(["HGETALL", &key.hash_name()]);
    keys.iter().map(read).collect()
}

/// Those of `keys` that the reply to [`summaries_request`] knows.
pub(in crate::gateway) fn summaries(
    keys: &[RunKey],
    replies: &[Vec<String>],
    filter: &Filter,
    now: Time,
) -> Vec<Summary> {
    let runs = keys.iter().zip(replies);
    runs.filter_map(|(key, fields)| summary(key, fields, filter, now))
        .collect()
}

/// Reads a run and its last `count` entries, or with `None` all of them.
pub(in crate::gateway) fn progress_request(key: &RunKey, count: Option<u64>) -> Commands {
    let first = count.map_or("0".into(), |count| format!("-{count}"));
    vec![
        command(["HGETALL", &key.hash_name()]),
        command(["LRANGE", &key.list_name(), &first, "-1"]),
    ]
}

/// Reads the reply to [`progress_request`].
pub(in crate::gateway) fn progress(
    key: &RunKey,
    replies: &[Vec<String>],
    after: u64,
    now: Time,
) -> Option<RunProgress> {
    let [fields, entries] = replies else {
        return None;
    };
    let summary = summary(key, fields, &Filter::default(), now)?;
    let entries = entries
        .iter()
        .filter_map(|it| serde_json::from_str(it).ok());
    Some(RunProgress::new(summary, entries, after))
}

fn summary(key: &RunKey, fields: &[String], filter: &Filter, now: Time) -> Option<Summary> {
    let failures = failure_fields(fields);
    let fields = hash(fields);
    let number = |name: &str| fields.get(name)?.parse::<u64>().ok();
    let mut record = RunRecord::default();
    record.updated_ms = number("updated_ms")?;
    record.started_ms = number("started_ms").unwrap_or(record.updated_ms);
    for field in COUNTS {
        record.apply(&Update::Add(field, number(field).unwrap_or(0)));
    }
    for field in TEXTS {
        let text = fields.get(field).copied().unwrap_or_default();
        record.apply(&Update::Set(field, text.into()));
    }
    // Tools first, since they have less room than marks.
    let mut tags: Vec<_> = fields
        .keys()
        .filter_map(|it| it.strip_prefix(TAG_PREFIX))
        .collect();
    tags.sort_by_key(|tag| !tag.starts_with(TOOL_TAG));
    for tag in tags {
        record.apply(&Update::Tag(tag.into()));
    }
    for (_, json) in failures {
        if let Ok(failure) = serde_json::from_str(json) {
            record.apply(&Update::Failure(failure));
        }
    }
    let mut leases = fields.keys().filter(|name| name.starts_with(LEASE_PREFIX));
    let is_running = leases.any(|name| number(name) > Some(now.unix_millis()));
    Some(record.summary(key, is_running, filter))
}

impl RunKey {
    fn member(&self) -> String {
        format!("{}:{}", self.owner, self.id)
    }

    fn from_member(member: &str) -> Option<Self> {
        let (owner, id) = member.split_once(':')?;
        Some(Self {
            owner: owner.into(),
            id: id.into(),
        })
    }

    fn hash_name(&self) -> String {
        format!("{RUN_PREFIX}{}", self.member())
    }

    fn list_name(&self) -> String {
        format!("{ENTRIES_PREFIX}{}", self.member())
    }
}
