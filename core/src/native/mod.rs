//! Puts together the calls that arrive in an API's own structured fields.

mod arguments;
mod deltas;
mod snapshots;

pub(crate) use deltas::{CallHead, Deltas};
pub(crate) use snapshots::{Owner, SnapshotHead, Snapshots};

/// Servers send a whole call again a few times. More copies are the model repeating itself, and count.
const MAX_COPIES: usize = 8;
