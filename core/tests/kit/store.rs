//! A settings file, and as much of Redis as the gateway uses.

use std::collections::BTreeMap;
use std::path::PathBuf;

use toolgate_core::gateway::{StoreReply, StoreRequest};

const MEMORY_FILE: &str = "memory.json";

#[derive(Default)]
pub(crate) struct Store {
    pub(crate) file: Option<Vec<u8>>,
    /// The file of notes and lessons.
    pub(crate) memory_file: Option<Vec<u8>>,
    /// What another process writes to the file just after the next read.
    pub(crate) file_after_read: Option<Vec<u8>>,
    /// Every request fails.
    pub(crate) away: bool,
    /// No request is answered.
    pub(crate) mute: bool,
    /// Every request is carried out, but its answer is lost.
    pub(crate) forgetful: bool,
    /// Redis answers reads, and refuses every transaction that would write.
    pub(crate) full: bool,
    /// The bytes of all replies from Redis.
    pub(crate) sent_bytes: usize,
    /// The number of transactions that only read records.
    pub(crate) lookups: usize,
    /// The settings file that was last read.
    pub(crate) path: PathBuf,
    /// Hashes, and sorted sets as members and their scores.
    pub(crate) hashes: BTreeMap<String, BTreeMap<String, String>>,
    pub(crate) lists: BTreeMap<String, Vec<String>>,
    /// Strings, each with the seconds that it was last given to live.
    pub(crate) strings: BTreeMap<String, (String, u64)>,
}

impl Store {
    /// `None` if no answer comes.
    pub(crate) fn answer(&mut self, request: StoreRequest) -> Option<StoreReply> {
        let reply = match request {
            _ if self.mute => return None,
            _ if self.away => StoreReply::Failed("connection refused".into()),
            StoreRequest::ReadFile(path) if path.ends_with(MEMORY_FILE) => {
                StoreReply::File(self.memory_file.clone())
            }
            StoreRequest::UpdateFile(update) if update.path.ends_with(MEMORY_FILE) => {
                match update.apply(self.memory_file.as_deref()) {
                    Ok(bytes) => {
                        self.memory_file = Some(bytes);
                        StoreReply::Saved
                    }
                    Err(error) => StoreReply::Failed(error.message),
                }
            }
            StoreRequest::ReadFile(path) => {
                self.path = path;
                let read = self.file.clone();
                self.file = self.file_after_read.take().or(read.clone());
                StoreReply::File(read)
            }
            StoreRequest::UpdateFile(update) => match update.apply(self.file.as_deref()) {
                Ok(bytes) => {
                    let again = update.apply(Some(&bytes)).err().map(|error| error.message);
                    assert!(
                        again.is_none_or(|cause| cause.contains("another gateway")),
                        "a saved file does not open"
                    );
                    self.file = Some(bytes);
                    StoreReply::Saved
                }
                Err(error) => StoreReply::Failed(error.message),
            },
            StoreRequest::Redis(commands)
                if self.full && commands.iter().any(|words| words[0] == "ZADD") =>
            {
                StoreReply::Failed("OOM command not allowed when used memory > 'maxmemory'".into())
            }
            StoreRequest::Redis(commands) => {
                self.lookups += usize::from(commands.iter().all(|words| words[0] == "GET"));
                StoreReply::Redis(commands.iter().map(|words| self.run(words)).collect())
            }
            other => panic!("unknown request {other:?}"),
        };
        if self.forgetful { None } else { Some(reply) }
    }

    fn run(&mut self, words: &[String]) -> Vec<String> {
        let [name, key, rest @ ..] = words else {
            panic!("{words:?}")
        };
        let mut hash = self.hashes.remove(key).unwrap_or_default();
        let mut list = self.lists.remove(key).unwrap_or_default();
        let mut reply = Vec::new();
        match (name.as_str(), rest) {
            ("HSET", pairs) => hash.extend(
                pairs
                    .chunks(2)
                    .map(|pair| (pair[0].clone(), pair[1].clone())),
            ),
            ("HSETNX", [field, value]) => drop(hash.entry(field.clone()).or_insert(value.clone())),
            ("HINCRBY", [field, by]) => {
                let sum = hash.get(field).map_or(0, |count| number(count)) + number(by);
                hash.insert(field.clone(), sum.to_string());
                reply.push(sum.to_string());
            }
            ("HDEL" | "ZREM", fields) => {
                for field in fields {
                    hash.remove(field);
                }
            }
            ("SET", [text, _, seconds]) => {
                let string = (text.clone(), seconds.parse().unwrap());
                self.strings.insert(key.clone(), string);
            }
            ("GET", []) => reply.extend(self.strings.get(key).map(|(text, _)| text.clone())),
            ("HGETALL", []) => {
                reply = hash
                    .iter()
                    .flat_map(|(field, value)| [field.clone(), value.clone()])
                    .collect()
            }
            ("ZADD", pairs) => hash.extend(
                pairs
                    .chunks(2)
                    .map(|pair| (pair[1].clone(), pair[0].clone())),
            ),
            ("ZRANGE" | "ZREVRANGE", [start, stop]) => {
                let mut members: Vec<String> = hash.keys().cloned().collect();
                members.sort_by_cached_key(|member| {
                    number(&hash[member]) * if name == "ZRANGE" { 1 } else { -1 }
                });
                reply = range(&members, start, stop);
            }
            ("ZSCORE", [member]) => reply.extend(hash.get(member).cloned()),
            ("RPUSH", items) => list.extend_from_slice(items),
            ("LTRIM", [start, stop]) => list = range(&list, start, stop),
            ("LRANGE", [start, stop]) => reply = range(&list, start, stop),
            ("DEL", others) => {
                for key in others.iter().chain([key]) {
                    self.strings.remove(key);
                }
                hash.clear();
                list.clear();
            }
            ("EXPIRE", [seconds]) => {
                if let Some(string) = self.strings.get_mut(key) {
                    string.1 = seconds.parse().unwrap();
                }
            }
            ("ZREMRANGEBYRANK", [_, _]) => {}
            _ => panic!("unknown command {words:?}"),
        }
        if !hash.is_empty() {
            self.hashes.insert(key.clone(), hash);
        }
        if !list.is_empty() {
            self.lists.insert(key.clone(), list);
        }
        self.sent_bytes += reply.iter().map(String::len).sum::<usize>();
        reply
    }
}

fn number(text: &str) -> i64 {
    text.parse().unwrap()
}

/// Both ends are included, and a negative one counts from the back.
fn range(items: &[String], start: &str, stop: &str) -> Vec<String> {
    let place = |text: &str| {
        number(text)
            + if number(text) < 0 {
                items.len() as i64
            } else {
                0
            }
    };
    let wanted = place(start)..=place(stop);
    (0..)
        .zip(items)
        .filter(|(at, _)| wanted.contains(at))
        .map(|(_, item)| item.clone())
        .collect()
}
