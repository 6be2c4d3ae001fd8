//! Puts together the calls that arrive in an API's own structured fields.

mod arguments;
mod deltas;
mod snapshots;

pub(crate) use deltas::{CallHead, Deltas};
pub(crate) use snapshots::{Owner, SnapshotHead, Snapshots};
