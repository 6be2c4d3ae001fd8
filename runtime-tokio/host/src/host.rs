//! A gateway joined to a runtime.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;

use futures_channel::{mpsc, oneshot};
use futures_util::future::Shared;
use futures_util::{FutureExt, Stream, StreamExt, future};
use toolgate_core::gateway::{Gateway, Level, Settings, Task};
use toolgate_core::{Time, cli};

use crate::clock::Clock;
use crate::drive::Driver;
use crate::recordings::Recordings;
use crate::{Error, Runtime, files, flags, log};

/// A [`Gateway`] and the [`Runtime`] that carries out its actions. Cloning is cheap.
pub struct Host<R>(Arc<Parts<R>>);

struct Parts<R> {
    gateway: Gateway,
    runtime: R,
    clock: Clock,
    recordings: Recordings,
}

impl<R: Runtime> Host<R> {
    /// Makes a gateway and loads its saved settings.
    ///
    /// # Errors
    /// When the saved settings are damaged, or the folder for recordings cannot be written.
    pub async fn start(settings: Settings, runtime: R) -> Result<Self, Error> {
        if let Some(folder) = &settings.record_dir {
            files::prepare_folder(folder).map_err(|error| {
                Error::caused(
                    format!(
                        "RECORD_DIR (--record): cannot write in {}",
                        folder.display()
                    ),
                    &error,
                )
            })?;
        }
        let seed =
            getrandom::u64().map_err(|error| Error::new(format!("no random seed: {error}")))?;
        let clock = Clock::start();
        let gateway = Gateway::new(settings, seed, clock.now());
        let host = Self(Arc::new(Parts {
            gateway,
            runtime,
            clock,
            recordings: Recordings::default(),
        }));
        host.run(Gateway::load).await?;
        Ok(host)
    }

    /// The state machine.
    pub fn gateway(&self) -> &Gateway {
        &self.0.gateway
    }

    /// The runtime.
    pub fn runtime(&self) -> &R {
        &self.0.runtime
    }

    pub(crate) fn recordings(&self) -> &Recordings {
        &self.0.recordings
    }

    /// The current time, as it is given to the gateway.
    pub fn now(&self) -> Time {
        self.0.clock.now()
    }

    /// Prints each of [`Gateway::warnings`] to standard error, where no log level or log file hides it.
    pub fn print_warnings(&self) {
        for warning in self.gateway().warnings() {
            eprintln!("warning: {warning}");
        }
    }

    /// Logs each of [`Gateway::warnings`], at a level that the log shows.
    pub fn log_warnings(&self) {
        for warning in self.gateway().warnings() {
            self.log_visibly(Level::Warn, &warning);
        }
    }

    /// Logs what [`find_server`](crate::find_server) has found, at a level that the log shows.
    pub fn log_findings(&self, notes: &[String]) {
        for note in notes {
            self.log_visibly(Level::Info, note);
        }
    }

    /// Logs the link that opens the dashboard with the admin token, if there is a token.
    pub fn log_dashboard_link(&self, address: SocketAddr) {
        // Browsers do not send what follows the `#`, so no proxy can log the token.
        if let Some(token) = cli::admin_token(self.gateway().settings()) {
            let line = format!("the dashboard is at http://{address}/#token={token}");
            self.log_visibly(Level::Info, &line);
        }
    }

    /// From now on, reads the config file again at each of `signals`. A bad file is logged, and changes nothing.
    pub fn reload_on(&self, signals: impl Stream<Item: Send> + Send + 'static) {
        let Some(path) = self.gateway().settings().config_file.clone() else {
            return;
        };
        let host = self.clone();
        self.runtime().spawn(signals.for_each(move |_| {
            match flags::read_config(&path, |file| host.gateway().reload(file, flags::variable)) {
                Ok(()) => {
                    tracing::info!("reloaded {}", path.display());
                    host.log_warnings();
                }
                Err(error) => tracing::error!("not reloaded, so nothing has changed: {error}"),
            }
            future::ready(())
        }));
    }

    /// Logs `line` at `level`, or at the least level that `LOG_LEVEL` lets through.
    fn log_visibly(&self, level: Level, line: &str) {
        log::emit(level.min(self.gateway().settings().log_level), line);
    }

    /// Runs a task that has no client, such as [`Gateway::refresh_models`], to its end.
    ///
    /// # Errors
    /// The task's [`failure`](Task::failure).
    pub async fn run(
        &self,
        task: impl FnOnce(&Gateway, Time) -> Task,
    ) -> Result<(), toolgate_core::Error> {
        let task = Driver::new(self.clone(), None, None)
            .run(task(self.gateway(), self.now()))
            .await;
        task.as_ref()
            .and_then(Task::failure)
            .cloned()
            .map_or(Ok(()), Err)
    }
}

impl<R> Clone for Host<R> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<R> fmt::Debug for Host<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Host")
            .field("gateway", &self.0.gateway)
            .finish_non_exhaustive()
    }
}

/// A handle for each task and connection. A shutdown signals every holder, and then waits until
/// all handles are dropped.
#[derive(Clone)]
pub(crate) struct Membership {
    pub(crate) stopping: Stopping,
    _alive: mpsc::UnboundedSender<()>,
}

pub(crate) type Stopping = Shared<oneshot::Receiver<()>>;

impl Membership {
    /// The first member, and a future that tells all of them to stop and waits until they are gone.
    pub(crate) fn first() -> (Self, impl Future<Output = ()>) {
        let (stop, stopping) = oneshot::channel();
        let (alive, mut members) = mpsc::unbounded();
        let shut_down = async move {
            drop(stop);
            members.next().await;
        };
        (
            Self {
                stopping: stopping.shared(),
                _alive: alive,
            },
            shut_down,
        )
    }
}
