//! Tracks which targets have been failing, so that requests try the others first.
//!
//! Health is kept for each model and endpoint of an upstream. A rate limit is often one model's,
//! and a server that cannot embed can still chat. A target that has failed *rests*: it goes to the
//! back of every route for a while, and then one request probes it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::model_map::MAX_NAME_CHARS;
use super::server::ModelServer;
use crate::base::{BoundedMap, Locked};
use crate::{Error, ErrorKind, Time};

/// The endpoint that turns count under, whatever the upstream's dialect calls it.
pub(crate) const TURN_ENDPOINT: &str = "chat/completions";

const FIRST_REST: Duration = Duration::from_secs(5);
const LONGEST_REST: Duration = Duration::from_secs(30);
/// The longest `Retry-After` that is followed.
const LONGEST_ASKED_REST: Duration = Duration::from_secs(300);
/// An error that one request can cause is blamed on the target once this many conversations have
/// had it, with no answer in between.
const CONVERSATIONS_TO_REST: usize = 3;
/// A model's name may be a client's text, so the number of records needs a limit.
const MAX_RECORDS: usize = 256;

/// Whether `error` is the upstream's failure, which another target may not have. Any other error
/// is its answer to the request.
pub(crate) fn is_upstream_failure(error: &Error) -> bool {
    use ErrorKind::{Disconnected, Overloaded, RateLimited, Timeout, Upstream};

    error.is_out_of_credit
        || matches!(
            error.kind,
            Disconnected | Timeout | RateLimited | Overloaded | Upstream
        )
}

/// Whether a failure may be caused by one request alone. Servers answer 500 to an input that their
/// template or batch cannot take, and Groq 413 to a request that is larger than its rate limit.
fn may_be_about_the_request(error: &Error) -> bool {
    match error.kind {
        ErrorKind::Upstream => error.retry_after.is_none(),
        _ => error.status == 413,
    }
}

/// The health of all of one upstream's targets. Clones share it.
#[derive(Clone, Debug)]
pub(crate) struct Health {
    /// By endpoint and model. A target that is well has no record.
    records: Locked<BoundedMap<(&'static str, String), Record>>,
    /// The upstream's latest failure and its time, until its next answer.
    last_failure: Locked<Option<(Error, Time)>>,
}

#[derive(Debug)]
enum Record {
    /// These conversations have had errors that may be their own fault.
    Suspected(BTreeSet<u64>),
    Down {
        rests_until: Time,
        /// The length of the next rest.
        rest: Duration,
        /// A request has been let through since the last failure.
        is_probed: bool,
    },
}

impl Default for Health {
    fn default() -> Self {
        Self {
            records: Locked::new(BoundedMap::new(MAX_RECORDS)),
            last_failure: Locked::default(),
        }
    }
}

impl Health {
    pub(crate) fn last_failure(&self) -> Option<(Error, Time)> {
        self.last_failure.lock().clone()
    }

    pub(crate) fn has_resting_target(&self, now: Time) -> bool {
        let records = self.records.lock();
        records.iter().any(|(_, record)| record.is_resting(now))
    }
}

impl Record {
    fn is_resting(&self, now: Time) -> bool {
        matches!(self, Self::Down { rests_until, .. } if now < *rests_until)
    }
}

/// The health of one model at one endpoint of one upstream.
#[derive(Clone, Debug)]
pub(crate) struct TargetHealth {
    pub(crate) upstream: Arc<str>,
    /// The endpoint and the model.
    pub(crate) key: (&'static str, String),
    health: Health,
}

impl TargetHealth {
    pub(crate) fn of(server: &ModelServer, model: &str, endpoint: &'static str) -> Self {
        Self {
            upstream: server.name.clone(),
            key: (endpoint, model.chars().take(MAX_NAME_CHARS).collect()),
            health: server.health.clone(),
        }
    }

    /// Whether it has been rested and has not answered since. The rest itself may be over.
    pub(crate) fn is_down(&self) -> bool {
        let mut records = self.health.records.lock();
        matches!(records.get(&self.key), Some(Record::Down { .. }))
    }

    pub(crate) fn is_resting(&self, now: Time) -> bool {
        let mut records = self.health.records.lock();
        records.get(&self.key).is_some_and(|it| it.is_resting(now))
    }

    /// Whether a request may go ahead. After a rest only one does, as the probe, and the rest begins again.
    pub(crate) fn admit(&self, now: Time) -> bool {
        let mut records = self.health.records.lock();
        let Some(Record::Down {
            rests_until,
            rest,
            is_probed,
        }) = records.get(&self.key)
        else {
            return true;
        };
        if now < *rests_until {
            return false;
        }
        *rests_until = now + *rest;
        *is_probed = true;
        true
    }

    /// Notes an [upstream's failure](is_upstream_failure) in the conversation with this digest.
    /// Says whether the target has gone down by it.
    pub(crate) fn note_failure(&self, error: &Error, conversation: u64, now: Time) -> bool {
        *self.health.last_failure.lock() = Some((error.clone(), now));
        let mut records = self.health.records.lock();
        let record = records.remove(&self.key);
        let was_down = matches!(record, Some(Record::Down { .. }));
        let rest = match record.unwrap_or(Record::Suspected(BTreeSet::new())) {
            // One fault fails all the requests under way at once, so only a probe's failure
            // makes the rest longer.
            Record::Down {
                rest,
                is_probed: true,
                ..
            } => LONGEST_REST.min(2 * rest),
            Record::Down { rest, .. } => rest,
            Record::Suspected(mut failed) => {
                failed.insert(conversation);
                if may_be_about_the_request(error) && failed.len() < CONVERSATIONS_TO_REST {
                    records.insert(self.key.clone(), Record::Suspected(failed));
                    return false;
                }
                FIRST_REST
            }
        };
        let this_rest = match error.retry_after {
            Some(seconds) => LONGEST_ASKED_REST.min(Duration::from_secs(seconds)),
            None => rest,
        };
        let record = Record::Down {
            rests_until: now + this_rest,
            rest,
            is_probed: false,
        };
        records.insert(self.key.clone(), record);
        !was_down
    }

    /// Notes that the target has answered, and says whether it was down.
    pub(crate) fn note_answer(&self) -> bool {
        *self.health.last_failure.lock() = None;
        let record = self.health.records.lock().remove(&self.key);
        matches!(record, Some(Record::Down { .. }))
    }
}
