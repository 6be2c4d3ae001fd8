//! What one turn reads from the gateway's memory before it starts, and writes there when it ends.

use std::sync::Arc;

use super::calls::{CallRecord, PastCalls};
use super::file::Save;
use super::lookup::Lookup;
use super::responses::Referenced;
use super::{Change, Kind, Name, Record, RedisState, redis};
use crate::Time;
use crate::base::ids::fingerprint;
use crate::config::SaveMode;
use crate::conversation::add_notes;
use crate::conversation::call_id::HistoryDigest;
use crate::conversation::seal::restore_seals;
use crate::gateway::ledger::TurnWriter;
use crate::gateway::task::job::{Input, JobResult, TaskScope, Then};
use crate::json::Object;
use crate::turn::{Responder, Turn, TurnRequest};
use crate::upstreams::{Lessons, Target, Targets};

/// The owner of the records that all keys share. No key's owner has this form.
const EVERY_KEY: &str = "all";

/// A request with all that the gateway remembers for it.
pub(in crate::gateway) struct Recalled {
    pub(in crate::gateway) request: TurnRequest,
    pub(in crate::gateway) targets: Targets,
    /// The note that follows the latest results, if one does.
    pub(in crate::gateway) note: Option<Arc<str>>,
    pub(in crate::gateway) memory: TurnMemory,
}

/// Adds the notes and signatures of earlier turns to the history, joins the request to the run whose
/// calls it answers, and gives the targets what other processes have learnt of them.
pub(in crate::gateway) fn recall(
    request: TurnRequest,
    targets: Targets,
    referenced: Referenced,
    owner: &str,
    cx: &mut TaskScope,
    then: impl Then<Recalled>,
) -> JobResult {
    let models = match cx.state.settings.save_mode {
        SaveMode::None => Vec::new(),
        _ => targets.iter().map(TargetModel::of).collect(),
    };
    let read = |(request, models): &(TurnRequest, Vec<TargetModel>), lookup: &mut Lookup| {
        let lessons = models.iter().map(|it| lookup.latest(it.record.clone()));
        let lessons: Vec<_> = lessons.collect();
        let past = PastCalls::read(&request.conversation.messages, lookup);
        (lessons, past)
    };
    let lookup = Lookup::new(owner, 0, cx);
    lookup.run((request, models), read, cx, |(subject, found), cx| {
        let (mut request, models) = subject;
        let (lessons, past) = found;
        for (it, saved) in models.iter().zip(lessons) {
            if let Some(saved) = saved {
                it.lessons.adopt(&it.url, &it.model, &saved.text, cx.now);
            }
        }
        if let Some(run) = past.run {
            request.join(run);
        }
        let messages = &mut request.conversation.messages;
        restore_seals(messages, |key| past.signatures.get(key).cloned());
        let note = add_notes(messages, |key| past.notes.get(key).cloned());
        let memory = TurnMemory {
            request: request.conversation.options.members.clone(),
            referenced,
            used: past.used,
            said: past.said,
            models,
        };
        let recalled = Recalled {
            request,
            targets,
            note,
            memory,
        };
        then(recalled, cx)
    })
}

/// A model that the turn may ask, and so learn of.
struct TargetModel {
    lessons: Lessons,
    url: String,
    model: String,
    record: Name,
}

impl TargetModel {
    fn of(Target { server, model, .. }: &Target) -> Self {
        let id = fingerprint(&format!("{} {} {model}", server.dialect, server.url));
        Self {
            lessons: server.lessons.clone(),
            url: server.url.clone(),
            model: model.clone(),
            record: Name::new(EVERY_KEY, Kind::Lesson, &id),
        }
    }
}

/// What a turn needs in order to write its records when it ends.
pub(in crate::gateway) struct TurnMemory {
    /// The members of the client's request.
    request: Object,
    referenced: Referenced,
    /// The records of past calls that the prompt depends on.
    used: Vec<Record>,
    said: HistoryDigest,
    /// Empty if there is no store.
    models: Vec<TargetModel>,
}

impl TurnMemory {
    /// Keeps what the client's next request may need. With Redis, `ledger` takes it along in its last write.
    pub(in crate::gateway) fn write(
        self,
        turn: &mut Turn<Responder>,
        ledger: &mut TurnWriter,
        cx: &mut TaskScope,
    ) -> Writing {
        let owner = &ledger.run.owner;
        let used = self.referenced.records().cloned().chain(self.used);
        let mut changes: Vec<_> = used.map(Change::Renew).collect();

        let signature = turn.call_signature();
        let (keys, note) = turn.missed_calls_note();
        let call = CallRecord {
            run: ledger.run.id.clone(),
            turn: ledger.turn_id.clone(),
            note: note.map(|note| note.to_string()),
            is_signed: signature.is_some(),
        };
        changes.extend(call.put(owner, keys, self.said));
        if let Some(signature) = signature {
            let name = Name::new(owner, Kind::Item, &call.turn);
            changes.push(Change::Put(Record::new(name, signature)));
        }

        let response = turn.recipient_mut().take_response();
        if let Some(response) = &response {
            let response = String::from_utf8_lossy(response);
            changes.extend(self.referenced.record(owner, &self.request, &response));
        }
        for it in self.models {
            if let Some(lesson) = it.lessons.take_unsaved(&it.url, &it.model) {
                changes.push(Change::Put(Record::new(it.record, lesson)));
            }
        }

        let mut memory = cx.state.memory.lock();
        memory.apply(&changes, cx.now);
        let has_redis = cx.state.settings.save_mode == SaveMode::Redis;
        if has_redis {
            ledger.send_along(redis::write(&changes, &mut memory, cx.now));
        }
        let may_arrive = has_redis && memory.redis_state != RedisState::Away;
        drop(memory);
        Writing {
            is_worth_waiting_for: response.is_some() && may_arrive,
            save: Save::start(cx),
        }
    }
}

/// The rest of a turn's writing, once its records are in this process.
#[derive(Default)]
pub(in crate::gateway) struct Writing {
    /// A response is on its way to Redis, and the client may name it at any replica once it has the reply.
    pub(in crate::gateway) is_worth_waiting_for: bool,
    save: Option<Save>,
}

impl Writing {
    pub(in crate::gateway) fn advance(&mut self, input: Input<'_>, cx: &mut TaskScope) {
        self.save = self.save.take().and_then(|save| save.advance(input, cx));
    }

    /// `None` unless the file is being saved.
    pub(in crate::gateway) fn deadline(&self) -> Option<Time> {
        self.save.as_ref().map(|save| save.0.deadline)
    }
}
