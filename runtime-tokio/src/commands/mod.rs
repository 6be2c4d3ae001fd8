//! One module for each subcommand.

mod child;
pub(crate) mod demo;
pub(crate) mod doctor;
pub(crate) mod launch;
mod output;
pub(crate) mod replay;
pub(crate) mod serve;
