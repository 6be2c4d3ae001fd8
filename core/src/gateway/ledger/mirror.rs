//! Copies one turn to Redis, one write at a time. A write that fails goes to the backlog.

use std::mem;
use std::time::Duration;

use super::RunKey;
use super::record::{Failure, RunChange, Update};
use super::redis::{self, Commands, Write};
use crate::Time;
use crate::gateway::task::job::{Input, StoreCall, TaskScope};
use crate::store::{StoreReply, StoreRequest};

const LEASE_TIME: Duration = Duration::from_secs(15);
const RENEW_AFTER: Duration = Duration::from_secs(4);

#[derive(Debug)]
pub(super) struct Mirror {
    run: RunKey,
    turn_id: String,
    /// For the next write.
    queued: Commands,
    /// It waits for the next write, by when Redis has usually told the turn's number.
    failure: Option<Failure>,
    /// The turn's place in its run, counted over all replicas.
    number: Option<u64>,
    writes: u64,
    under_way: Option<(StoreCall, Write)>,
    /// When the lease is next renewed. `None` once the turn is over.
    renew_at: Option<Time>,
}

impl Mirror {
    pub(super) fn new(run: RunKey, turn_id: &str, now: Time) -> Self {
        Self {
            queued: vec![redis::start(&run, now)],
            run,
            turn_id: turn_id.into(),
            failure: None,
            number: None,
            writes: 0,
            under_way: None,
            renew_at: Some(now),
        }
    }

    /// `updates` are what the ledger in memory has made of `change`.
    pub(super) fn queue(&mut self, change: RunChange<'_>, updates: &[Update]) {
        self.queued.extend(redis::update(&self.run, updates));
        match change {
            RunChange::TurnBegan { .. } | RunChange::Writing(_) => {}
            RunChange::Entries(entries) => self.queued.extend(redis::append(&self.run, entries)),
            RunChange::TurnFailed(failure) => self.failure = Some(failure.clone()),
            RunChange::TurnEnded(_) => {
                self.queued
                    .push(redis::lease(&self.run, &self.turn_id, None));
                self.renew_at = None;
            }
        }
    }

    pub(super) fn send_along(&mut self, commands: Commands) {
        self.queued.extend(commands);
    }

    /// Takes the reply to the last write, and starts the next.
    pub(super) fn advance(&mut self, input: Input<'_>, cx: &mut TaskScope) {
        if let Some((call, _)) = &self.under_way {
            let Some(reply) = call.reply(input, cx.now) else {
                return;
            };
            match (reply, self.under_way.take()) {
                (StoreReply::Redis(replies), Some((_, write))) => {
                    if self.writes == 1 {
                        self.number = redis::turn_number(&write.commands, &replies);
                    }
                    // The follow-up goes first, because it is based on the state before the queued
                    // commands.
                    let follow_up = redis::follow_up(&write.commands, &replies);
                    self.queued.splice(..0, follow_up);
                }
                (_, Some((_, write))) => cx.state.backlog.lock().add(write),
                (_, None) => {}
            }
        }
        if self.queued.is_empty() && self.renew_at.is_none_or(|at| cx.now < at) {
            return;
        }
        let mut write = self.take_write(cx.now);
        let mut backlog = cx.state.backlog.lock();
        if backlog.is_waiting() {
            return backlog.add(write);
        }
        // Only a turn's first write can add a run.
        if self.writes == 1 {
            write.commands.push(redis::count_check());
        }
        if backlog.is_size_check_due(write.size()) {
            write.commands.extend(redis::size_check());
        }
        drop(backlog);
        let call = StoreCall::start(StoreRequest::Redis(write.commands.clone()), cx);
        self.under_way = Some((call, write));
    }

    /// `None` once the turn is over and all is written.
    pub(super) fn deadline(&self) -> Option<Time> {
        match &self.under_way {
            Some((call, _)) => Some(call.deadline),
            None => self.renew_at,
        }
    }

    fn take_write(&mut self, now: Time) -> Write {
        let mut commands = mem::take(&mut self.queued);
        if self.renew_at.is_some() {
            self.renew_at = Some(now + RENEW_AFTER);
            let until = Some(now + LEASE_TIME);
            commands.push(redis::lease(&self.run, &self.turn_id, until));
        }
        if let Some(mut failure) = self.failure.take() {
            failure.number = self.number.unwrap_or(failure.number);
            commands.extend(redis::add_failure(&self.run, &failure));
        }
        commands.extend(redis::touch(&self.run, now));
        self.writes += 1;
        Write::new(format!("{}:{}", self.turn_id, self.writes), commands, now)
    }
}
