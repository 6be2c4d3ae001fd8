//! Where saved settings live, and the requests that reach them.
//!
//! A saved setting is a name and a string. The file holds them as one JSON object and Redis as one
//! hash, and a save touches only the names it changes.
//!
//! `records` is the data folder's second file.
//!
//! It only builds requests and reads replies, and may use `config`.

pub(crate) mod records;

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::{Map, Value};

use self::records::FileRecord;
use crate::config::{SaveMode, Settings};
use crate::{Error, Time};

const VERSION: u64 = 1;
const FILE_NAME: &str = "settings.json";
const REDIS_KEY: &str = "toolgate:v1:settings";
const MODEL_MAP: &str = "modelMap";
const REVISION: &str = "revision";
/// Why a [`FileUpdate`] fails when another gateway on the same folder has just saved.
pub(crate) const OVERTAKEN: &str = "another gateway has changed the saved map";

/// Work for the store. The task times it out, so the host needs no timeout and no retry.
///
/// Answer a kind that you do not know with [`StoreReply::Failed`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum StoreRequest {
    /// Read this file, and answer [`StoreReply::File`].
    ReadFile(PathBuf),
    /// Create the file's folder, lock out other writers, read the file, pass it through
    /// [`FileUpdate::apply`] and replace it atomically. Answer [`StoreReply::Saved`].
    UpdateFile(FileUpdate),
    /// Run these commands, each a name and its arguments, in one `MULTI`/`EXEC`, connecting first if
    /// need be. Answer [`StoreReply::Redis`].
    Redis(Vec<Vec<String>>),
}

/// The outcome of a [`StoreRequest`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StoreReply {
    /// The file's contents, or `None` if it does not exist.
    File(Option<Vec<u8>>),
    /// The file was replaced.
    Saved,
    /// Each command's reply as a flat list of strings: none for nil, one for a scalar.
    Redis(Vec<Vec<String>>),
    /// Why the request failed. It must not quote the Redis URL, which may hold a password.
    Failed(String),
}

/// A change to a file in the data folder that leaves the rest of it alone.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FileUpdate {
    /// The file.
    pub path: PathBuf,
    change: FileChange,
}

#[derive(Clone, Debug)]
enum FileChange {
    ModelMap {
        model_map: Option<String>,
        /// What the file must still hold, for a change that was made to a known map.
        replaces: Option<Saved>,
    },
    Records {
        added: Vec<FileRecord>,
        now: Time,
    },
}

impl FileUpdate {
    /// The file's new contents, given what it holds now (`None` if it does not exist).
    ///
    /// # Errors
    /// When the file is damaged or from a newer version, or another gateway has just changed its
    /// map. It must then be left as it is.
    pub fn apply(&self, current: Option<&[u8]>) -> Result<Vec<u8>, Error> {
        let mut file = current
            .map(read_file)
            .transpose()
            .map_err(Error::invalid_request)?
            .unwrap_or_default();
        match &self.change {
            FileChange::ModelMap {
                model_map,
                replaces,
            } => {
                let saved_map = file.get(MODEL_MAP).and_then(Value::as_str);
                if let Some(known) = replaces
                    && current.is_some()
                    && known.model_map.as_deref() != saved_map
                {
                    return Err(Error::invalid_request(OVERTAKEN));
                }
                match model_map {
                    Some(map) => file.insert(MODEL_MAP.into(), map.as_str().into()),
                    None => file.remove(MODEL_MAP),
                };
            }
            FileChange::Records { added, now } => {
                records::add(&mut file, added, *now).map_err(Error::invalid_request)?;
            }
        }
        file.insert("version".into(), VERSION.into());
        Ok(format!("{:#}\n", Value::Object(file)).into_bytes())
    }
}

/// What a store holds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Saved {
    pub(crate) model_map: Option<String>,
    /// In Redis, new with every save. It tells a reset from a Redis that has lost its data.
    pub(crate) revision: Option<String>,
}

/// Why the saved settings could not be had.
#[derive(Debug)]
pub(crate) enum ReadError {
    Unreachable(String),
    Damaged(String),
}

/// Where the settings are saved, for messages.
pub(crate) fn place(settings: &Settings) -> String {
    match (settings.save_mode, file_path(settings)) {
        (SaveMode::File, Some(path)) => path.display().to_string(),
        _ => format!("the Redis key {REDIS_KEY}"),
    }
}

pub(crate) fn read_request(settings: &Settings) -> Option<StoreRequest> {
    match settings.save_mode {
        SaveMode::None => None,
        SaveMode::File => file_path(settings).map(StoreRequest::ReadFile),
        SaveMode::Redis => Some(StoreRequest::Redis(vec![command(["HGETALL", REDIS_KEY])])),
    }
}

/// Puts back what Redis has lost, unless something has been saved since. It is answered as a read.
pub(crate) fn restore_request(saved: &Saved) -> StoreRequest {
    let fields = [(MODEL_MAP, &saved.model_map), (REVISION, &saved.revision)];
    let restore = |(name, value): (_, &Option<String>)| {
        Some(command(["HSETNX", REDIS_KEY, name, value.as_ref()?]))
    };
    StoreRequest::Redis(
        fields
            .into_iter()
            .filter_map(restore)
            .chain([command(["HGETALL", REDIS_KEY])])
            .collect(),
    )
}

/// Asks to be the one replica that replaces `saved`, for long enough to do so. It is answered as a read.
pub(crate) fn claim_request(saved: &Saved, seconds: u64) -> StoreRequest {
    let key = format!(
        "{REDIS_KEY}:claim:{}",
        saved.revision.as_deref().unwrap_or_default()
    );
    let claim = command(["HINCRBY", &key, "claims", "1"]);
    StoreRequest::Redis(vec![
        claim,
        command(["EXPIRE", &key, &seconds.to_string()]),
        command(["HGETALL", REDIS_KEY]),
    ])
}

/// Whether the reply to [`claim_request`] says that another was first.
pub(crate) fn is_claimed(reply: &StoreReply) -> bool {
    matches!(reply, StoreReply::Redis(replies) if replies.first().is_some_and(|count| count != &["1"]))
}

/// With `replaces`, a file is changed only if it still holds that. Redis has [`claim_request`] for this.
pub(crate) fn save_request(
    settings: &Settings,
    saved: &Saved,
    replaces: Option<Saved>,
) -> Option<StoreRequest> {
    let write = |(name, value): (_, &Option<String>)| match value {
        Some(value) => command(["HSET", REDIS_KEY, name, value]),
        None => command(["HDEL", REDIS_KEY, name]),
    };
    match settings.save_mode {
        SaveMode::None => None,
        SaveMode::File => {
            let model_map = saved.model_map.clone();
            file_path(settings).map(|path| {
                StoreRequest::UpdateFile(FileUpdate {
                    path,
                    change: FileChange::ModelMap {
                        model_map,
                        replaces,
                    },
                })
            })
        }
        SaveMode::Redis => Some(StoreRequest::Redis(
            [(MODEL_MAP, &saved.model_map), (REVISION, &saved.revision)]
                .map(write)
                .into(),
        )),
    }
}

/// Reads the reply to [`read_request`].
pub(crate) fn saved(reply: StoreReply) -> Result<Saved, ReadError> {
    match reply {
        StoreReply::File(Some(bytes)) => {
            let file = read_file(&bytes).map_err(ReadError::Damaged)?;
            Ok(Saved {
                model_map: file.get(MODEL_MAP).and_then(Value::as_str).map(Into::into),
                revision: None,
            })
        }
        StoreReply::Redis(replies) => {
            let fields = replies.last().map(|flat| hash(flat)).unwrap_or_default();
            let field = |name| fields.get(name).map(|&value| value.to_owned());
            Ok(Saved {
                model_map: field(MODEL_MAP),
                revision: field(REVISION),
            })
        }
        StoreReply::File(None) | StoreReply::Saved => Ok(Saved::default()),
        StoreReply::Failed(cause) => Err(ReadError::Unreachable(cause)),
    }
}

pub(crate) fn command<'a>(words: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    words.into_iter().map(str::to_owned).collect()
}

/// The fields in a reply to `HGETALL`.
pub(crate) fn hash(flat: &[String]) -> BTreeMap<&str, &str> {
    flat.as_chunks()
        .0
        .iter()
        .map(|[field, value]| (field.as_str(), value.as_str()))
        .collect()
}

fn file_path(settings: &Settings) -> Option<PathBuf> {
    settings.data_dir.as_ref().map(|dir| dir.join(FILE_NAME))
}

fn read_file(bytes: &[u8]) -> Result<Map<String, Value>, String> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let file: Map<String, Value> = serde_json::from_slice(bytes)
        .map_err(|error| format!("it is not a JSON object ({error})"))?;
    match file.get("version").and_then(Value::as_u64) {
        Some(VERSION) => {}
        Some(other) => {
            return Err(format!(
                "it has version {other}, and this toolgate reads version {VERSION}"
            ));
        }
        None => return Err("it has no \"version\" number".into()),
    }
    match file.get(MODEL_MAP) {
        None | Some(Value::String(_) | Value::Null) => Ok(file),
        Some(_) => Err(format!("its {MODEL_MAP:?} is not a string")),
    }
}
