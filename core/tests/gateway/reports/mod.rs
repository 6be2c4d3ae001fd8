//! What the gateway records and reports about its turns.

mod details;
pub(crate) mod ledger;
mod metrics;
mod outcomes;
mod overview;
mod recordings;
mod replicas;
