//! What the coding agents need: how each is started, and whether a model server can carry one.
//!
//! Only toolgate's own commands and the dashboard use it. It may use every module below `gateway`.

pub(crate) mod codex_catalog;
pub(crate) mod doctor;
pub(crate) mod recipe;
mod shell;
