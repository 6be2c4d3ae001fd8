//! Keeps notes and lessons in the data folder, when the store is a file.
//!
//! The file is read once, at the start. A turn that has changed such a record saves it. Only one
//! task saves at a time, and it takes along what other turns have added meanwhile.

use std::mem;

use super::{Kind, Name, Record};
use crate::Time;
use crate::config::Level;
use crate::gateway::task::job::{
    Input, JobResult, STORE_TIMEOUT, StoreCall, TaskScope, Then, ask_store,
};
use crate::store::StoreReply;
use crate::store::records::{self, FileRecord};

/// The changes that the file lacks.
#[derive(Debug, Default)]
pub(super) struct Unsaved {
    records: Vec<FileRecord>,
    /// Another task is saving, until this time at the latest.
    saving_until: Time,
    /// The last save failed, and that has been logged.
    is_failing: bool,
}

impl Unsaved {
    pub(super) fn add(&mut self, record: &Record, replaced: Option<&Record>, now: Time) {
        let expires = if record.belongs_in_file() {
            now + record.name.kind.lifetime()
        } else if replaced.is_some_and(Record::belongs_in_file) {
            // An expired record removes the one of its name.
            now
        } else {
            return;
        };
        self.records.push(FileRecord {
            owner: record.name.owner.clone(),
            kind: record.name.kind.to_string(),
            id: record.name.id.clone(),
            expires_ms: expires.unix_millis(),
            text: record.text.to_string(),
        });
    }
}

/// Reads the file into this process. The gateway can do without it, so no fault stops the start.
pub(in crate::gateway) fn load(cx: &mut TaskScope, then: impl Then<()>) -> JobResult {
    let Some(request) = records::read_request(&cx.state.settings) else {
        return then((), cx);
    };
    ask_store(request, cx, |reply, cx| {
        let saved = records::read(reply).unwrap_or_else(|cause| {
            warn("read", &cause, cx);
            Vec::new()
        });
        for record in saved {
            if let Ok(kind) = Kind::from_name(&record.kind) {
                let expires = Time::from_unix_millis(record.expires_ms);
                let record = Record::new(Name::new(&record.owner, kind, &record.id), record.text);
                cx.state.memory.lock().insert(&record, expires);
            }
        }
        then((), cx)
    })
}

/// One task's save.
#[derive(Debug)]
pub(super) struct Save(pub(super) StoreCall);

impl Save {
    /// `None` if nothing is unsaved, or if another task will save it.
    pub(super) fn start(cx: &mut TaskScope) -> Option<Self> {
        let mut memory = cx.state.memory.lock();
        let unsaved = memory.unsaved.as_mut()?;
        if unsaved.records.is_empty() || cx.now < unsaved.saving_until {
            return None;
        }
        unsaved.saving_until = cx.now + STORE_TIMEOUT;
        let added = mem::take(&mut unsaved.records);
        drop(memory);
        let request = records::save_request(&cx.state.settings, added, cx.now)?;
        Some(Self(StoreCall::start(request, cx)))
    }

    /// Gives the save that is under way after `input`: this one, the next, or none.
    pub(super) fn advance(self, input: Input<'_>, cx: &mut TaskScope) -> Option<Self> {
        let Some(reply) = self.0.reply(input, cx.now) else {
            return Some(self);
        };
        let mut memory = cx.state.memory.lock();
        let unsaved = memory.unsaved.as_mut()?;
        unsaved.saving_until = Time::default();
        let was_failing = mem::replace(&mut unsaved.is_failing, reply != StoreReply::Saved);
        drop(memory);
        if let StoreReply::Failed(cause) = reply
            && !was_failing
        {
            warn("save", &cause, cx);
        }
        Self::start(cx)
    }
}

fn warn(verb: &str, cause: &str, cx: &mut TaskScope) {
    let path = records::path(&cx.state.settings).unwrap_or_default();
    let line = format!(
        "cannot {verb} {}, so notes and learnt quirks will not outlast a restart: {cause}",
        path.display()
    );
    cx.out.log(Level::Warn, &line);
}
