//! The whole server: routes, keys, limits, the model map, the run ledger and metrics.
//!
//! A [`Gateway`] makes a [`Task`] of each request. Tasks share its state but never wake each
//! other, so a host can drive each on its own, on any thread.
//!
//! | Module | Job |
//! | --- | --- |
//! | `task` | The state machine that a host drives, and the jobs that it is made of |
//! | `routes` | One file for each group of HTTP routes |
//! | `access` | Keys, and who may ask for what |
//! | `origins` | Which web pages may use the gateway |
//! | `models` | The model map in force, its saving, and the fetching of model lists |
//! | `memory` | What is remembered of earlier turns: responses, notes, runs of calls and learnt quirks |
//! | `metrics` | Counts since the start |
//! | `background` | The work that no request waits for |
//! | `evaluation` | The tasks of `toolgate eval` |
//!
//! It may use every other module but `cli`.

mod access;
mod background;
mod dashboard;
pub(crate) mod evaluation;
mod ledger;
mod memory;
mod metrics;
mod models;
mod origins;
mod routes;
mod state;
mod task;

use std::sync::Arc;

pub use task::Task;

use self::models::{refresh, saving};
use self::state::Shared;
use crate::base::Locked;
pub use crate::config::{LogFormat, SaveMode, Settings};
pub use crate::exchange::{Action, Level, Wait};
use crate::http::Headers;
pub use crate::store::{FileUpdate, StoreReply, StoreRequest};
pub use crate::upstreams::Model;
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
    /// When the file has a mistake or would remove the last key, and then nothing is changed.
    pub fn reload(
        &self,
        file: &str,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<(), Error> {
        let old = self.state();
        let mut settings = Settings::clone(&old.settings);
        settings.read_config(file, variable)?;
        if settings.client_keys.is_empty() && old.keys.required() {
            return Err(Error::invalid_request(
                "it removes the last key, which would open the gateway to every local process; \
                 keep a key, or restart",
            ));
        }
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
            .chain(state.settings.file_warnings.clone())
            .collect()
    }

    /// Tells the metrics how many lines the host's log has lost since the start.
    pub fn set_lost_log_lines(&self, total: u64) {
        self.state().metrics.lock().lost_log_lines = total;
    }

    /// Reads what was saved. Run it before serving; a [`Task::failure`] should stop the start.
    pub fn load(&self, now: Time) -> Task {
        Task::internal(self.state(), now, |cx| {
            memory::file::load(cx, |(), cx| saving::load(cx))
        })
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
        Task::internal(self.state(), now, refresh::refresh_all)
    }

    /// The model that a turn which asks for `name` would get first, with the map, routes and settings applied.
    pub fn resolve_model(&self, name: &str) -> Model {
        self.state().resolve(name)
    }

    /// The model to give an agent when the user names none: the target of the map's `*` row, else the
    /// model of the config file's main route, else the listed one that is best by tool support and size.
    pub fn default_model(&self) -> Option<Model> {
        self.state().default_model()
    }

    pub(crate) fn state(&self) -> Arc<Shared> {
        self.latest.lock().clone()
    }
}
