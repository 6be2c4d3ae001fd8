//! The work that no request waits for: it refreshes the model lists, reads what other replicas
//! have saved in Redis, and writes the runs that Redis has missed.

use std::time::Duration;

use super::ledger::CatchUp;
use super::memory::RedisState;
use super::models::refresh::{LONG_LIMIT, Refresh};
use super::task::job::{Input, Job, JobResult, JobStep, StoreCall, TaskScope, until, when};
use super::{Gateway, Level, SaveMode, StoreReply, Wait};
use crate::Time;
use crate::store::{self, ReadError};
use crate::upstreams::ListCache;

/// How often the task looks for work, and so how soon another replica's map applies.
const INTERVAL: Duration = Duration::from_secs(1);

pub(super) fn start(gateway: Gateway, cx: &mut TaskScope) -> JobResult {
    Ok(JobStep::Next(Box::new(Background {
        gateway,
        due: cx.now,
        refresh: None,
        read: None,
        catch_up: None,
        is_read_due: false,
        store_away: false,
    })))
}

struct Background {
    gateway: Gateway,
    due: Time,
    refresh: Option<Refresh>,
    /// A read of the shared settings, and the count of saves when it began.
    read: Option<(StoreCall, u64)>,
    /// It takes turns with `read`, since a task has one request to the store at a time.
    catch_up: Option<CatchUp>,
    is_read_due: bool,
    store_away: bool,
}

impl Job for Background {
    fn advance(&mut self, input: Input<'_>, cx: &mut TaskScope) -> JobResult {
        if cx.stop_by.is_some() {
            cx.out.close_upstream();
            return when(
                |cx| cx.state.capacity.requests.get() == 0,
                |(), _| Ok(JobStep::Done),
            );
        }
        if let Some(refresh) = &mut self.refresh
            && refresh.advance(input.upstream(), cx).is_some()
        {
            // An upstream that has never been asked does not wait for the next interval.
            self.refresh_next(|cache| cache.tried_at.is_none(), cx);
        }
        let has_answered = self.take_store_reply(input, cx);
        if cx.now >= self.due {
            self.due = cx.now + INTERVAL;
            self.is_read_due = cx.state.settings.save_mode == SaveMode::Redis;
            self.renew_lists(cx);
        }
        if self.read.is_none() && self.catch_up.is_none() {
            self.ask_redis(has_answered, cx);
        }
        Ok(JobStep::Pending)
    }

    fn wait(&self, cx: &TaskScope) -> Wait {
        until(self.due)
            .or_until(self.refresh.as_ref().map(|refresh| refresh.deadline(cx)))
            .or_until(self.read.as_ref().map(|(call, _)| call.deadline))
            .or_until(
                self.catch_up
                    .as_ref()
                    .map(|catch_up| catch_up.call.deadline),
            )
    }
}

impl Background {
    /// Handles the store's reply, if that is what `input` is. Says whether Redis has just answered.
    fn take_store_reply(&mut self, input: Input<'_>, cx: &mut TaskScope) -> bool {
        if let Some(catch_up) = &mut self.catch_up {
            let Some(has_answered) = catch_up.advance(input, cx) else {
                return false;
            };
            self.catch_up = None;
            return has_answered;
        }
        let Some((call, saves)) = &self.read else {
            return false;
        };
        let saves = *saves;
        let Some(reply) = call.reply(input, cx.now) else {
            return false;
        };
        self.read = None;
        self.is_read_due = false;
        self.apply(reply, saves, cx);
        !self.store_away
    }

    /// Fetches the oldest of the `wanted` lists that are due, so that one upstream cannot starve
    /// the others.
    fn refresh_next(&mut self, wanted: impl Fn(&ListCache) -> bool, cx: &mut TaskScope) {
        let state = cx.state.clone();
        let oldest = state
            .upstreams()
            .filter(|upstream| {
                let cache = upstream.list_cache.lock();
                wanted(&cache) && cache.is_due(cx.now)
            })
            .min_by_key(|upstream| upstream.list_cache.lock().tried_at);
        self.refresh = oldest.map(|upstream| Refresh::start(upstream, LONG_LIMIT, cx));
    }

    /// Between fetches, the task also takes over the settings of any reload.
    fn renew_lists(&mut self, cx: &mut TaskScope) {
        if self.refresh.is_none() {
            cx.state = self.gateway.state();
            cx.out.set_settings(cx.state.settings.clone());
            self.refresh_next(|_| true, cx);
        }
    }

    fn ask_redis(&mut self, has_just_answered: bool, cx: &mut TaskScope) {
        if self.is_read_due
            && let Some(request) = store::read_request(&cx.state.settings)
        {
            let saves = cx.state.mapping.lock().saves;
            self.read = Some((StoreCall::start(request, cx), saves));
        } else if has_just_answered {
            self.catch_up = CatchUp::start(cx);
        }
    }

    fn apply(&mut self, reply: StoreReply, saves_before: u64, cx: &mut TaskScope) {
        let read = store::saved(reply);
        let was_away = std::mem::replace(&mut self.store_away, read.is_err());
        cx.state.memory.lock().redis_state = match read {
            Ok(_) => RedisState::Answering,
            Err(_) => RedisState::Away,
        };
        let stored = match read {
            Ok(stored) => stored,
            Err(_) if was_away => return,
            Err(ReadError::Unreachable(cause) | ReadError::Damaged(cause)) => {
                // Since version 7, a full Redis refuses even the reads in a transaction.
                let state = if cause.contains("maxmemory") {
                    "full"
                } else {
                    "away"
                };
                return cx.out.log(
                    Level::Warn,
                    &format!("Redis is {state}, so nothing is shared for now: {cause}"),
                );
            }
        };
        if was_away {
            cx.out.log(Level::Info, "Redis is back");
        }
        let state = cx.state.clone();
        let mut mapping = state.mapping.lock();
        if mapping.saves != saves_before {
            return;
        }
        if mapping.is_lost(&stored) {
            cx.out.log(
                Level::Warn,
                "Redis has lost the saved settings, so they are put back",
            );
            self.read = Some((
                StoreCall::start(store::restore_request(&mapping.stored), cx),
                saves_before,
            ));
            return;
        }
        match mapping.adopt(stored) {
            Ok(false) => {}
            Ok(true) => {
                cx.out.log(
                    Level::Info,
                    &format!(
                        "the shared model map is now {:?}",
                        mapping.active().to_string()
                    ),
                );
            }
            Err(fault) => cx.out.log(
                Level::Warn,
                &format!("{} is ignored: {fault}", store::place(&cx.state.settings)),
            ),
        }
    }
}
