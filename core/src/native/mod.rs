//! Puts together the calls that arrive in an API's own structured fields.

mod arguments;
mod deltas;
mod snapshots;

use std::collections::VecDeque;

pub(crate) use deltas::{CallHead, Deltas};
pub(crate) use snapshots::{Owner, SnapshotHead, Snapshots};

/// Servers send a whole call again a few times. More copies are the model repeating itself, and count.
const MAX_COPIES: usize = 8;
/// How far back a fragment's call is looked for. Only calls that the cap does not count get so many.
const MAX_REMEMBERED: usize = 512;

fn remember<T>(calls: &mut VecDeque<T>, call: T) {
    if calls.len() == MAX_REMEMBERED {
        calls.pop_front();
    }
    calls.push_back(call);
}
