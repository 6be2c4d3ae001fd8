//! What the coding agents need: how each is started, and whether a model server can carry one.

pub(crate) mod codex_catalog;
pub(crate) mod doctor;
pub(crate) mod recipe;
mod shell;
