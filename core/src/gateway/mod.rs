//! The whole server: routes, keys, limits, the model map, the run ledger and metrics.
//!
//! A [`Gateway`] makes a [`Task`] of each request. Tasks share its state but never wake each
//! other, so a host can drive each on its own, on any thread.

mod access;
mod background;
mod capacity;
mod catalog;
mod dashboard;
mod job;
mod keepsakes;
mod launch;
mod ledger;
mod mapping;
mod metrics;
mod refresh;
mod routes;
mod saving;
mod shared_ledger;
mod state;
mod task;

use std::sync::Arc;

pub use task::Task;

use self::state::Shared;
use crate::Time;
pub use crate::agents::doctor::{Doctor, Step};
pub use crate::agents::recipe::{Agent, Launch, Recipe};
pub use crate::exchange::{Action, Level, Wait};
use crate::http::Headers;
pub use crate::settings::{Model, SaveMode, Setting, Settings, ToolScope};
pub use crate::store::{FileUpdate, StoreReply, StoreRequest};

/// The state that all requests share. Clones are handles to the same gateway.
///
/// A host runs [`load`](Self::load) to its end, keeps [`background`](Self::background) running,
/// and calls [`accept`](Self::accept) for each request. Each gives a task, and all are driven alike.
///
/// ```
/// use toolgate_core::gateway::{Action, Gateway, Settings};
/// use toolgate_core::{Time, http::Headers};
///
/// let now = Time::default();
/// let settings = Settings::from_pairs(&[("UPSTREAM_URL", "http://127.0.0.1:8080/v1")])?;
/// let gateway = Gateway::new(settings, 7, now);
///
/// let mut task = gateway.accept("GET", "/health", Headers::default(), now);
/// let mut body = Vec::new();
/// while let Some(action) = task.poll_action() {
///     match action {
///         Action::Respond { status, .. } => assert_eq!(status, 200),
///         Action::Write(bytes) => {
///             body.extend(bytes);
///             task.handle_written(now);
///         }
///         _ => {}
///     }
/// }
/// assert_eq!(body, br#"{"status":"ok"}"#);
/// # Ok::<(), toolgate_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Gateway(Arc<Shared>);

impl Gateway {
    /// Every id is drawn from `seed`, so it must be random and differ between processes.
    pub fn new(settings: Settings, seed: u64, now: Time) -> Self {
        Self(Arc::new(Shared::new(settings, seed, now)))
    }

    /// The settings that it was made with.
    pub fn settings(&self) -> &Settings {
        &self.0.settings
    }

    /// Reads the saved settings. Run it before serving; a [`Task::failure`] should stop the start.
    pub fn load(&self, now: Time) -> Task {
        Task::internal(&self.0, now, saving::load)
    }

    /// Keeps the model list and the shared settings fresh. After [`Task::handle_shutdown`] it ends
    /// once every request has.
    pub fn background(&self, now: Time) -> Task {
        Task::internal(&self.0, now, background::start)
    }

    /// Takes a request's head. `target` is its path and query; the task asks for the body.
    pub fn accept(&self, method: &str, target: &str, headers: Headers, now: Time) -> Task {
        Task::request(&self.0, routes::Head::new(method, target, headers), now)
    }

    /// Fetches the model list now; [`Task::failure`] says why it could not.
    pub fn refresh_models(&self, now: Time) -> Task {
        Task::internal(&self.0, now, refresh::refresh)
    }

    /// The upstream's models, as last fetched.
    pub fn models(&self) -> Vec<Model> {
        self.0.models().to_vec()
    }

    /// The model that a turn which asks for `name` would get, with the map and the settings applied.
    pub fn resolve_model(&self, name: &str) -> Model {
        self.0.resolve(name).0
    }

    /// The model to give an agent when the user names none: the map's fallback, else the
    /// upstream's first chat model.
    pub fn default_model(&self) -> Option<Model> {
        self.0.default_model()
    }
}
