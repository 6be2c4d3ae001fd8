//! One module for each subcommand.

pub(crate) mod demo;
mod output;
pub(crate) mod replay;
pub(crate) mod serve;
