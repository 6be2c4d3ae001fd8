//! The whole server: routes, keys, limits, the model map, the run ledger and metrics.
//!
//! A [`Gateway`] makes a [`Task`] of each request. Tasks share its state but never wake each
//! other, so a host can drive each on its own, on any thread.

mod access;
mod background;
mod backlog;
mod capacity;
mod catalog;
mod dashboard;
mod failures;
mod job;
mod keepsakes;
mod launch;
mod ledger;
mod mapping;
mod metrics;
mod offer;
mod refresh;
mod routes;
mod saving;
mod scorecard;
mod shared_ledger;
mod state;
mod summary;
mod task;
mod usage;

use std::sync::Arc;

pub use task::Task;

use self::state::{Locked, Shared};
pub use crate::agents::doctor::{Doctor, Step};
pub use crate::agents::recipe::{Agent, Launch, Recipe};
pub use crate::exchange::{Action, Level, Wait};
use crate::http::Headers;
pub use crate::settings::{LogFormat, Model, SaveMode, Setting, Settings, ToolScope};
pub use crate::store::{FileUpdate, StoreReply, StoreRequest};
use crate::{Error, Time};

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
pub struct Gateway {
    settings: Arc<Settings>,
    latest: Locked<Arc<Shared>>,
}

impl Gateway {
    /// Every id is drawn from `seed`, so it must be random and differ between processes.
    pub fn new(settings: Settings, seed: u64, now: Time) -> Self {
        let state = Arc::new(Shared::new(settings, seed, now));
        Self {
            settings: state.settings.clone(),
            latest: Locked::new(state),
        }
    }

    /// The settings that it was made with.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Takes a new text of the config file, as [`Settings::read_config`] does. Requests under way keep the old.
    ///
    /// # Errors
    /// When the file has a mistake, and then nothing is changed.
    pub fn reload(
        &self,
        file: &str,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<(), Error> {
        let old = self.state();
        let mut settings = Settings::clone(&old.settings);
        settings.read_config(file, variable)?;
        *self.latest.lock() = Arc::new(old.reloaded(settings));
        Ok(())
    }

    /// What the user has set that has no effect. Show these after [`load`](Self::load), whatever the log level.
    pub fn warnings(&self) -> Vec<String> {
        let state = self.state();
        let overridden = state.mapping.lock().override_warning(&state.settings);
        overridden
            .into_iter()
            .chain(state.settings.warnings.clone())
            .collect()
    }

    /// Tells the metrics how many lines the host's log has lost since the start.
    pub fn set_lost_log_lines(&self, total: u64) {
        self.state().metrics.lock().lost_log_lines = total;
    }

    /// Reads the saved settings. Run it before serving; a [`Task::failure`] should stop the start.
    pub fn load(&self, now: Time) -> Task {
        Task::internal(self.state(), now, saving::load)
    }

    /// Keeps the model lists and the shared settings fresh. After [`Task::handle_shutdown`] it ends
    /// once every request has.
    pub fn background(&self, now: Time) -> Task {
        Task::internal(self.state(), now, |cx| background::start(self.clone(), cx))
    }

    /// Takes a request's head. `target` is its path and query; the task asks for the body.
    pub fn accept(&self, method: &str, target: &str, headers: Headers, now: Time) -> Task {
        Task::request(
            self.state(),
            routes::Head::new(method, target, headers),
            now,
        )
    }

    /// Fetches each upstream's model list now; [`Task::failure`] says why none could be had.
    pub fn refresh_models(&self, now: Time) -> Task {
        Task::internal(self.state(), now, refresh::refresh)
    }

    /// The upstreams' models, as last fetched.
    pub fn models(&self) -> Vec<Model> {
        self.state()
            .upstreams()
            .flat_map(|upstream| upstream.catalog.to_vec())
            .collect()
    }

    /// The model that a turn which asks for `name` would get first, with the map, routes and settings applied.
    pub fn resolve_model(&self, name: &str) -> Model {
        self.state().resolve(name)
    }

    /// The model to give an agent when the user names none: the map's fallback, else the first that
    /// `/v1/models` lists.
    pub fn default_model(&self) -> Option<Model> {
        self.state().default_model()
    }

    fn state(&self) -> Arc<Shared> {
        self.latest.lock().clone()
    }
}
