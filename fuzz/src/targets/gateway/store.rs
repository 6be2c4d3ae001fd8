//! A settings file and a rough Redis, which keep what they are given or hold what the input says.

use std::collections::BTreeMap;

use toolgate_core::gateway::{StoreReply, StoreRequest};

use crate::input::PART;

#[derive(Default)]
pub struct Stores {
    /// The input has given an answer, which may be anything.
    pub forged: bool,
    file: Option<Vec<u8>>,
    /// Hashes, and sorted sets in no useful order.
    hashes: BTreeMap<String, BTreeMap<String, String>>,
    lists: BTreeMap<String, Vec<String>>,
}

impl Stores {
    pub fn answer(&mut self, request: StoreRequest) -> StoreReply {
        match request {
            StoreRequest::ReadFile(_) => StoreReply::File(self.file.clone()),
            StoreRequest::UpdateFile(update) => match update.apply(self.file.as_deref()) {
                Ok(contents) => {
                    assert!(
                        update.apply(Some(&contents)).is_ok(),
                        "a saved file does not open"
                    );
                    self.file = Some(contents);
                    StoreReply::Saved
                }
                Err(error) => StoreReply::Failed(error.message),
            },
            StoreRequest::Redis(commands) => {
                StoreReply::Redis(commands.iter().map(|words| self.run(words)).collect())
            }
            other => panic!("{other:?}"),
        }
    }

    /// `contents` are a file's bytes, or a line of words for each Redis command.
    pub fn answer_from(&mut self, contents: &[u8], request: StoreRequest) -> StoreReply {
        self.forged = true;
        if let StoreRequest::Redis(_) = request {
            let words = |line: &str| line.split_terminator(PART).map(Into::into).collect();
            return StoreReply::Redis(
                String::from_utf8_lossy(contents)
                    .split('\n')
                    .map(words)
                    .collect(),
            );
        }
        self.file = Some(contents.into());
        self.answer(request)
    }

    /// Nothing is counted, trimmed or expired.
    fn run(&mut self, words: &[String]) -> Vec<String> {
        let [name, key, rest @ ..] = words else {
            panic!("a command with no key: {words:?}")
        };
        let (hash, list) = (
            self.hashes.entry(key.clone()).or_default(),
            self.lists.entry(key.clone()).or_default(),
        );
        match (name.as_str(), rest) {
            ("HGETALL", []) => {
                return hash
                    .clone()
                    .into_iter()
                    .flat_map(<[String; 2]>::from)
                    .collect();
            }
            ("ZREVRANGE", _) => return hash.keys().cloned().collect(),
            ("LRANGE", _) => return list.clone(),
            ("HSET", pairs) => hash.extend(
                pairs
                    .chunks(2)
                    .map(|pair| (pair[0].clone(), pair[1].clone())),
            ),
            ("HSETNX", [field, value]) | ("ZADD", [value, field]) => {
                hash.entry(field.clone()).or_insert_with(|| value.clone());
            }
            ("HDEL", [field]) => drop(hash.remove(field)),
            ("RPUSH", items) => list.extend_from_slice(items),
            _ => {}
        }
        Vec::new()
    }
}
