//! Small building blocks that know nothing about models or protocols.
//!
//! They use only the standard library, the parser's JSON helpers and each other.

mod bounded;
pub mod http;
pub(crate) mod ids;
mod locked;
pub(crate) mod time;
pub(crate) mod write;

pub(crate) use bounded::{BoundedMap, PerClientMap};
pub(crate) use locked::Locked;
