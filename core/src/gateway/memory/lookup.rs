//! Reads records for one request, from this process or else from Redis.
//!
//! A reader is a plain function that asks a [`Lookup`] for records. Whatever it asked for in vain is
//! fetched in one round trip, and then it runs again. So a reader can follow one record to the next
//! without knowing about Redis.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::ops::ControlFlow::{Break, Continue};
use std::time::Duration;

use super::{Kind, Memory, Name, Record, RedisState, redis};
use crate::base::Locked;
use crate::config::SaveMode;
use crate::gateway::task::job::{
    Input, JobResult, STORE_TIMEOUT, StoreCall, TaskScope, Then, Waiting, wait_for,
};
use crate::store::{StoreReply, StoreRequest};
use crate::{Error, ErrorKind, Time};

/// How long a request waits for records that it can do without.
const BRIEF_WAIT: Duration = Duration::from_millis(250);
/// The most records that one request may ask Redis for. Any others count as unknown.
const MAX_ASKED: usize = 50_000;
/// No record has a longer id.
const MAX_ID_BYTES: usize = 512;

pub(super) struct Lookup {
    pub(super) owner: String,
    memory: Locked<Memory>,
    now: Time,
    has_redis: bool,
    /// What Redis has said of each name. These records are safe from eviction while the lookup lasts.
    answers: BTreeMap<Name, Option<Record>>,
    /// For the next round trip.
    wanted: BTreeSet<Name>,
    /// The request cannot go on without one of `wanted`.
    is_needed: bool,
    /// Why Redis gave no answer. It is then not asked again.
    failure: Option<String>,
    /// The memory that the request holds while it waits.
    held_bytes: usize,
}

impl Lookup {
    pub(super) fn new(owner: &str, held_bytes: usize, cx: &TaskScope) -> Self {
        Self {
            owner: owner.into(),
            memory: cx.state.memory.clone(),
            now: cx.now,
            has_redis: cx.state.settings.save_mode == SaveMode::Redis,
            answers: BTreeMap::new(),
            wanted: BTreeSet::new(),
            is_needed: false,
            failure: None,
            held_bytes,
        }
    }

    /// A record that the request can do without.
    pub(super) fn get(&mut self, kind: Kind, id: &str) -> Option<Record> {
        let name = Name::new(&self.owner, kind, id);
        let record = self.known(&name);
        if record.is_none() {
            self.ask_for(name);
        }
        record
    }

    /// As [`get`](Self::get), for a record that another replica may have replaced.
    pub(super) fn latest(&mut self, name: Name) -> Option<Record> {
        let record = self.known(&name);
        self.ask_for(name);
        record
    }

    /// A record that the client has named, unless it has been deleted.
    pub(super) fn need(&mut self, kind: Kind, id: &str) -> Option<Record> {
        let name = Name::new(&self.owner, kind, id);
        if self.get(Kind::Deleted, id).is_some() {
            self.memory.lock().remove(&name);
            return None;
        }
        let record = self.known(&name);
        if record.is_none() {
            self.is_needed |= self.ask_for(name);
        }
        record
    }

    /// Fails if a record that was not found may be in a Redis that is away.
    pub(super) fn check_complete(&self) -> Result<(), Error> {
        self.failure
            .as_deref()
            .map_or(Ok(()), |cause| Err(away(cause)))
    }

    /// Runs `read` until Redis has nothing to add, and goes on with `subject` and the last result.
    pub(super) fn run<S: Send + 'static, T: 'static>(
        mut self,
        subject: S,
        read: fn(&S, &mut Self) -> T,
        cx: &mut TaskScope,
        then: impl Then<(S, T)>,
    ) -> JobResult {
        let result = read(&subject, &mut self);
        let Some(patience) = self.patience() else {
            return then((subject, result), cx);
        };
        let reads = self.wanted.iter().map(redis::read).collect();
        let call = StoreCall::within(patience, StoreRequest::Redis(reads), cx);
        let waiting = Waiting::until(call.deadline).holding(self.held_bytes);
        let poll = move |input: Input<'_>, cx: &mut TaskScope| match call.reply(input, cx.now) {
            Some(reply) => Break(reply),
            None => Continue(waiting),
        };
        wait_for(poll, move |reply, cx| {
            self.take_reply(reply);
            self.run(subject, read, cx, then)
        })
    }

    fn known(&self, name: &Name) -> Option<Record> {
        match self.answers.get(name) {
            Some(Some(record)) => Some(record.clone()),
            // Redis may have lost the record, or not have been sent it yet.
            _ => self.memory.lock().get(name, self.now),
        }
    }

    /// Says whether the next round trip will ask for it.
    fn ask_for(&mut self, name: Name) -> bool {
        let may_ask = self.has_redis
            && self.failure.is_none()
            && name.id.len() <= MAX_ID_BYTES
            && self.answers.len() + self.wanted.len() < MAX_ASKED
            && !self.answers.contains_key(&name);
        if may_ask {
            self.wanted.insert(name);
        }
        may_ask
    }

    /// How long to wait for the next round trip. `None` if there is to be none.
    fn patience(&mut self) -> Option<Duration> {
        if mem::take(&mut self.is_needed) {
            return Some(STORE_TIMEOUT);
        }
        if self.wanted.is_empty() || self.memory.lock().redis_state != RedisState::Answering {
            return None;
        }
        Some(BRIEF_WAIT)
    }

    fn take_reply(&mut self, reply: StoreReply) {
        let wanted = mem::take(&mut self.wanted);
        let mut memory = self.memory.lock();
        match reply {
            StoreReply::Redis(texts) if texts.len() == wanted.len() => {
                for (name, mut text) in wanted.into_iter().zip(texts) {
                    let record = text.pop().map(|text| Record::new(name.clone(), text));
                    if let Some(record) = &record {
                        memory.insert(record, self.now + name.kind.lifetime());
                    }
                    self.answers.insert(name, record);
                }
                return;
            }
            StoreReply::Failed(cause) => self.failure = Some(cause),
            _ => self.failure = Some("its reply does not fit the request".into()),
        }
        if memory.redis_state == RedisState::Answering {
            memory.redis_state = RedisState::Slow;
        }
    }
}

/// The error for a request that cannot do without Redis. Clients retry it.
pub(super) fn away(cause: &str) -> Error {
    let message = format!("stored responses are in Redis, which is away; try again: {cause}");
    Error::new(ErrorKind::Overloaded, message).with_retry_after(1)
}
