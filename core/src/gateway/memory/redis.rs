//! The records' keys in Redis, and the commands that write, read and evict them.
//!
//! | Key, after `toolgate:v1:` | Type | Holds |
//! | --- | --- | --- |
//! | `record:OWNER:KIND:ID` | string | A record's text. It expires with the record |
//! | `shelf:OWNER:KIND` | sorted set | Each record of the shelf as `BYTES:ID`, by the time of its last use |
//!
//! A turn sends its commands in the ledger's last write, so they share its backlog.

use std::collections::BTreeMap;

use super::{Change, Kind, Memory, Name};
use crate::Time;
use crate::store::command;

const RECORD_PREFIX: &str = "toolgate:v1:record:";
const SHELF_PREFIX: &str = "toolgate:v1:shelf:";
/// A process checks a shelf's size in Redis this often while it writes as much as the shelf holds.
const CHECKS_PER_SHELF: usize = 8;

pub(super) fn read(name: &Name) -> Vec<String> {
    command(["GET", &key(name)])
}

/// The commands that make `changes` in Redis. [`evict`] takes the replies to them.
pub(super) fn write(changes: &[Change], memory: &mut Memory, now: Time) -> Vec<Vec<String>> {
    let mut commands = Vec::new();
    // For each shelf: its kind, the scores and members of the records used, and the bytes added.
    let mut shelves: BTreeMap<String, (Kind, Vec<String>, usize)> = BTreeMap::new();
    for change in changes {
        let (record, added) = match change {
            Change::Put(record) => {
                let seconds = seconds(record.name.kind);
                let key = key(&record.name);
                commands.push(command(["SET", &key, &record.text, "EX", &seconds]));
                (record, record.bytes())
            }
            Change::Renew(record) => {
                let seconds = seconds(record.name.kind);
                commands.push(command(["EXPIRE", &key(&record.name), &seconds]));
                (record, 0)
            }
            Change::Remove(name) => {
                commands.push(command(["DEL", &key(name)]));
                continue;
            }
        };
        let name = &record.name;
        let shelf = shelves.entry(name.shelf());
        let (_, used, bytes) = shelf.or_insert((name.kind, Vec::new(), 0));
        used.push(now.unix_millis().to_string());
        used.push(format!("{}:{}", record.bytes(), name.id));
        *bytes += added;
    }
    for (shelf, (kind, used, bytes)) in shelves {
        let index = format!("{SHELF_PREFIX}{shelf}");
        commands.push([command(["ZADD", &index]), used].concat());
        commands.push(command(["EXPIRE", &index, &seconds(kind)]));
        let until_check = memory.bytes_until_size_check.entry(shelf).or_default();
        if bytes > *until_check {
            *until_check = kind.shelf_bytes() / CHECKS_PER_SHELF;
            commands.push(command(["ZREVRANGE", &index, "0", "-1"]));
        } else {
            *until_check -= bytes;
        }
    }
    commands
}

/// The commands that delete what the shelves have no room for, by the replies to their size checks.
pub(in crate::gateway) fn evict(sent: &[Vec<String>], replies: &[Vec<String>]) -> Vec<Vec<String>> {
    let mut commands = Vec::new();
    for (words, reply) in sent.iter().zip(replies) {
        if let [name, index, ..] = &words[..]
            && name == "ZREVRANGE"
        {
            commands.extend(fit_shelf(index, reply).into_iter().flatten());
        }
    }
    commands
}

/// `None` if all the members fit, or if `index` is not a shelf's key.
fn fit_shelf(index: &str, latest_first: &[String]) -> Option<[Vec<String>; 2]> {
    let shelf = index.strip_prefix(SHELF_PREFIX)?;
    let limit = Kind::from_name(shelf.rsplit_once(':')?.1)
        .ok()?
        .shelf_bytes();
    let mut delete = command(["DEL"]);
    let mut unlist = command(["ZREM", index]);
    let mut total = 0usize;
    for member in latest_first {
        let (bytes, id) = member.split_once(':').unwrap_or_default();
        let bytes = bytes.parse().unwrap_or(usize::MAX);
        // A record that is too large by itself does not cost the others their place.
        if bytes <= limit {
            total = total.saturating_add(bytes);
        }
        if bytes.max(total) > limit {
            delete.push(format!("{RECORD_PREFIX}{shelf}:{id}"));
            unlist.push(member.clone());
        }
    }
    if delete.len() == 1 {
        return None;
    }
    Some([delete, unlist])
}

fn key(name: &Name) -> String {
    format!("{RECORD_PREFIX}{}:{}", name.shelf(), name.id)
}

fn seconds(kind: Kind) -> String {
    kind.lifetime().as_secs().to_string()
}
