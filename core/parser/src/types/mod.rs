//! What goes into a parser and what comes out of it.

pub(crate) mod attempt;
pub(crate) mod call_key;
pub(crate) mod dialect;
pub(crate) mod error;
pub(crate) mod event;
pub(crate) mod named;
pub(crate) mod summary;
pub(crate) mod tool;
