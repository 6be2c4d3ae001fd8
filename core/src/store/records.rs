//! The file of records that outlast a restart, `memory.json`. The gateway's `memory` says what they mean.
//!
//! Several gateways may share the file, so a save adds to what it holds and does not replace it.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{FileChange, FileUpdate, StoreReply, StoreRequest, read_file};
use crate::Time;
use crate::config::{SaveMode, Settings};

const FILE_NAME: &str = "memory.json";
const RECORDS: &str = "records";
/// The file is rewritten for each save, so it keeps only the latest records up to this size.
const MAX_BYTES: usize = 1 << 20;
/// What a record takes in the file, beside its id and its text.
const ENTRY_BYTES: usize = 160;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct FileRecord {
    pub(crate) owner: String,
    pub(crate) kind: String,
    pub(crate) id: String,
    pub(crate) expires_ms: u64,
    pub(crate) text: String,
}

/// `None` unless the store is a file.
pub(crate) fn path(settings: &Settings) -> Option<PathBuf> {
    if settings.save_mode != SaveMode::File {
        return None;
    }
    Some(settings.data_dir.as_ref()?.join(FILE_NAME))
}

pub(crate) fn read_request(settings: &Settings) -> Option<StoreRequest> {
    path(settings).map(StoreRequest::ReadFile)
}

/// The records in the reply to [`read_request`], oldest first.
pub(crate) fn read(reply: StoreReply) -> Result<Vec<FileRecord>, String> {
    match reply {
        StoreReply::File(Some(bytes)) => take(&mut read_file(&bytes)?),
        StoreReply::Failed(cause) => Err(cause),
        _ => Ok(Vec::new()),
    }
}

pub(crate) fn save_request(
    settings: &Settings,
    added: Vec<FileRecord>,
    now: Time,
) -> Option<StoreRequest> {
    Some(StoreRequest::UpdateFile(FileUpdate {
        path: path(settings)?,
        change: FileChange::Records { added, now },
    }))
}

/// Adds records to the file's, and drops those that are replaced, expired or too old to fit.
pub(super) fn add(
    file: &mut Map<String, Value>,
    added: &[FileRecord],
    now: Time,
) -> Result<(), String> {
    let saved = take(file)?;
    let mut names = BTreeSet::new();
    let mut kept = Vec::new();
    let mut bytes = 0;
    for record in saved.iter().chain(added).rev() {
        let is_latest = names.insert((&record.owner, &record.kind, &record.id));
        if is_latest && record.expires_ms > now.unix_millis() {
            bytes += ENTRY_BYTES + record.id.len() + record.text.len();
            if bytes > MAX_BYTES {
                break;
            }
            kept.push(record);
        }
    }
    kept.reverse();
    file.insert(RECORDS.into(), json!(kept));
    Ok(())
}

fn take(file: &mut Map<String, Value>) -> Result<Vec<FileRecord>, String> {
    let Some(records) = file.remove(RECORDS) else {
        return Ok(Vec::new());
    };
    serde_json::from_value(records)
        .map_err(|error| format!("its {RECORDS:?} are damaged ({error})"))
}
