//! What is known of each upstream and its models, and which of them a request goes to.
//!
//! | Module | Holds |
//! | --- | --- |
//! | `server` | One upstream, with handles to everything below |
//! | `profile`, `quirk` | Facts about a dialect, and the changes that one server needs in its requests |
//! | `lessons` | The quirks that turns have learnt |
//! | `catalog`, `list_cache` | The models that an upstream lists, and when to ask it again |
//! | `facts`, `markup` | What a server publishes about a model, and the form in which that model writes a call |
//! | `health` | Which of its models have been failing, at which endpoint |
//! | `model_map`, `routing` | From the name that a client sends to the targets that may answer |
//! | `sessions` | The sessions that have left their route's first target |
//!
//! It may use `base`. It sends nothing itself, and `config` builds its values.

pub(crate) mod catalog;
mod facts;
mod health;
mod lessons;
mod list_cache;
mod markup;
pub(crate) mod model_map;
mod profile;
mod quirk;
mod routing;
mod server;
mod sessions;
mod tool_mode;

pub use catalog::Model;
pub(crate) use facts::{Ability, Facts, MODEL_LIST, Published, ServerKind};
pub(crate) use health::{TURN_ENDPOINT, TargetHealth, is_upstream_failure};
pub(crate) use lessons::{Lesson, Lessons};
pub(crate) use list_cache::ListCache;
pub(crate) use markup::CallMarkup;
pub(crate) use profile::Profile;
pub(crate) use quirk::{LOSSY, Pins, Quirk, Quirks};
pub(crate) use routing::{Match, ModelChoice, Route, Router, Target, TargetSpec, Targets};
pub(crate) use server::{FLAGS_UPSTREAM, ModelServer, ToolScope};
pub(crate) use sessions::{Detour, Sessions};
pub use tool_mode::ToolMode;
