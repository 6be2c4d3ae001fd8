//! Takes a user from nothing to a coding agent that works.
//!
//! | Module | Job |
//! | --- | --- |
//! | `discovery` | Finds a model server on this machine |
//! | `choice`, `remembered` | Ranks that server's models, and keeps the one that the user picked |
//! | `window` | Decides whether the model's context window will do for the agent |
//! | `recipe`, `codex_catalog` | Points an agent at the gateway |
//! | `summary` | Says what the gateway did in a session |
//! | `doctor` | Checks whether a model server works well enough for an agent |
//! | `command_line`, `shell`, `figures` | Write commands and numbers for the user |
//!
//! Only toolgate's own commands and the dashboard use it. It may use every module below `gateway`.

pub(crate) mod choice;
pub(crate) mod codex_catalog;
pub(crate) mod command_line;
pub(crate) mod discovery;
pub(crate) mod doctor;
mod figures;
pub(crate) mod recipe;
pub(crate) mod remembered;
mod shell;
pub(crate) mod summary;
pub(crate) mod window;
