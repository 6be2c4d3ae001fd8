//! Supports the coding agents: how each is started, and whether a model server works well enough
//! for one.
//!
//! Only toolgate's own commands and the dashboard use it. It may use every module below `gateway`.

pub(crate) mod codex_catalog;
pub(crate) mod doctor;
pub(crate) mod recipe;
mod shell;
