//! Everything a user can set.

pub(crate) mod catalog;
mod config;
mod environment;
mod health;
mod lessons;
pub(crate) mod model_map;
mod options;
mod profile;
mod quirk;
mod routing;
mod secrets;
mod server;
mod sessions;
mod values;

use std::collections::BTreeMap;
use std::fmt;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub use catalog::Model;
pub(crate) use health::is_outage;
pub(crate) use lessons::Lesson;
pub use options::Setting;
pub(crate) use options::UPSTREAM_DIALECT;
pub(crate) use profile::Profile;
pub(crate) use quirk::{Quirk, Quirks};
pub(crate) use routing::{Target, Targets};
pub(crate) use server::ModelServer;
pub use server::ToolScope;
pub(crate) use sessions::{Sessions, Stay};

use self::config::Config;
use self::model_map::ModelMap;
use self::options::{BadValue, Lookup};
use self::secrets::ClientKey;
use crate::http::Uri;
use crate::{Dialect, Error, Families, ToolMode};
use toolgate_parser::internal::DEEPEST_JSON;
use toolgate_parser::internal::named_enum;

named_enum! {
    /// Where settings changed at run time are saved.
    pub enum SaveMode {
        /// Nowhere: they last until the process ends.
        None = "none",
        /// In a file in [`Settings::data_dir`].
        File = "file",
        /// In Redis, where replicas share them and their runs.
        Redis = "redis",
    }
}

named_enum! {
    /// How much a log line matters, most first.
    pub enum Level {
        /// Something failed.
        Error = "error",
        /// Something was refused, dropped or guessed.
        Warn = "warn",
        /// A turn ended, or a setting changed.
        Info = "info",
        /// A request came or went. Its body is never shown.
        Debug = "debug",
    }
}

named_enum! {
    /// How a host writes a log line.
    pub enum LogFormat {
        /// For people.
        Text = "text",
        /// One object on each line.
        Json = "json",
    }
}

/// Checked settings. The public fields are those that a host acts on or shows, and it may change them.
///
/// A value and its clones share what their turns learn of the upstream, so make one and keep it.
///
/// ```
/// use toolgate_core::gateway::Settings;
///
/// let settings = Settings::from_pairs(&[("UPSTREAM_URL", "http://127.0.0.1:8080")])?;
/// assert_eq!(settings.upstream_url, "http://127.0.0.1:8080/v1");
/// # Ok::<(), toolgate_core::Error>(())
/// ```
#[derive(Clone)]
#[non_exhaustive]
pub struct Settings {
    /// The model server's base URL, with no slash at the end, no query and no credentials.
    /// Where only a config file names upstreams, this and the next two just show its first.
    pub upstream_url: String,
    /// The model server's protocol.
    pub dialect: Dialect,
    /// How the model learns of its tools.
    pub tool_mode: ToolMode,
    /// The address to serve on.
    pub listen: SocketAddr,
    /// Where changed settings are saved.
    pub save_mode: SaveMode,
    /// The folder of the settings file.
    pub data_dir: Option<PathBuf>,
    /// The Redis server. It may hold a password.
    pub redis_url: Option<String>,
    /// The folder for recordings, if turns are recorded.
    pub record_dir: Option<PathBuf>,
    /// A file of model families. The core reads no file, so the host puts its rows in `families`.
    pub families_file: Option<PathBuf>,
    /// The config file. The core reads no file, so the host gives its text to [`read_config`](Self::read_config).
    pub config_file: Option<PathBuf>,
    /// The model families whose markup is read.
    pub families: Families,
    /// The least that the host should log.
    pub log_level: Level,
    /// How the host should log.
    pub log_format: LogFormat,
    /// The longest that a client may stall while sending. The host applies it to the request's head.
    pub client_timeout: Duration,
    /// The longest that a client may leave its reply unread.
    pub client_read_timeout: Duration,
    /// The most turns at once, by which a host can size its limit on open files.
    pub max_turns: usize,
    /// Whether clients are taken for agents, which tell their model of a bad call themselves.
    /// `None` goes by each request's header fields.
    pub hand_over: Option<bool>,
    /// The upstream as the flags gave it, before any write to a public field.
    flags: ModelServer,
    has_flags_upstream: bool,
    /// By variable, the given rules that hold for each of the file's upstreams unless it has its own.
    for_all_upstreams: BTreeMap<&'static str, String>,
    /// One for each given value that has no effect.
    pub(crate) warnings: Vec<String>,
    pub(crate) config: Arc<Config>,
    pub(crate) sessions: Sessions,
    api_keys: Vec<ClientKey>,
    pub(crate) model_map: ModelMap,
    pub(crate) max_calls: usize,
    pub(crate) max_attempts: usize,
    pub(crate) narration: bool,
    pub(crate) keeps_details: bool,
    pub(crate) max_body_bytes: usize,
    pub(crate) max_frame_bytes: usize,
    pub(crate) max_depth: usize,
    pub(crate) max_held_bytes: usize,
    pub(crate) round_timeout: Duration,
    pub(crate) keep_alive_interval: Duration,
    pub(crate) shutdown_timeout: Duration,
}

impl Settings {
    /// Every setting, in the order that help should list them.
    pub const OPTIONS: &'static [Setting] = options::ALL;

    /// The default settings for the model server at `url`, which is sent `key`.
    ///
    /// ```
    /// use toolgate_core::exchange::{Action, Exchange};
    /// use toolgate_core::http::{Headers, Uri};
    /// use toolgate_core::{Api, Dialect, Time, gateway::Settings};
    ///
    /// let settings = Settings::new(&Uri::from_static("http://127.0.0.1:8080"), Dialect::Anthropic, None)?;
    /// let (body, none) = (r#"{"model": "m", "input": "Hello."}"#.into(), Headers::default());
    /// let mut exchange = Exchange::new(Api::Responses, &none, body, &settings, 7, Time::default());
    /// assert!(matches!(exchange.poll_action(), Some(Action::Send(to)) if to.url.ends_with("/v1/messages")));
    /// # Ok::<(), toolgate_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// When `url` is no plain `http` or `https` URL, or `key` cannot go in a header.
    pub fn new(url: &Uri, dialect: Dialect, key: Option<&str>) -> Result<Self, Error> {
        let (url, dialect, key) = (url.to_string(), dialect.as_str(), key.unwrap_or_default());
        Self::from_pairs(&[
            ("UPSTREAM_URL", &url),
            ("UPSTREAM_DIALECT", dialect),
            ("UPSTREAM_API_KEY", key),
        ])
    }

    /// Reads each setting by asking `lookup` for its variable. A blank value counts as none.
    ///
    /// Only the host knows the user's data folder, so it should answer `DATA_DIR` with that when
    /// the user gave none. With no folder at all, nothing is saved.
    ///
    /// # Errors
    /// When a value is bad or both `UPSTREAM_URL` and `TOOLGATE_CONFIG` are missing.
    /// The message names the variable and its flag.
    pub fn from_lookup(lookup: impl Fn(&str) -> Option<String>) -> Result<Self, Error> {
        Self::read(&Lookup(&lookup))?.checked()
    }

    fn read(read: &Lookup<'_>) -> Result<Self, BadValue> {
        use options::*;
        use values::{boolean, clamped, duration, named, size, within};

        let path = |text: &str| Ok(PathBuf::from(text));
        let flags = ModelServer::read(server::FLAGS_UPSTREAM, read)?;
        let has_flags_upstream = !flags.url.is_empty();
        let for_all = [
            TEXT_CALLS,
            TOOL_SCOPE,
            PARALLEL_TOOL_CALLS,
            UPSTREAM_IDLE_TIMEOUT,
            AGENT_TURN_ALLOW_PROSE_WITH_TOOLS,
        ];
        let for_one = [
            UPSTREAM_API_KEY,
            UPSTREAM_DIALECT,
            UPSTREAM_HEADERS,
            UPSTREAM_QUIRKS,
            TOOL_MODE,
            CONTEXT_WINDOW,
            MAX_OUTPUT_TOKENS,
        ];
        let data_dir = read.optional(DATA_DIR, path)?;
        let usual_save_mode = if data_dir.is_some() {
            SaveMode::File
        } else {
            SaveMode::None
        };
        let unused = for_one
            .into_iter()
            .filter(|it| !has_flags_upstream && read.given(it).is_some());
        let warn = |Setting { variable, flag, .. }: &Setting| {
            let why = "it describes --upstream, and the config file's upstreams have their own";
            format!("{variable} (--{flag}) is ignored: {why}")
        };
        Ok(Self {
            upstream_url: flags.url.clone(),
            dialect: flags.dialect,
            tool_mode: flags.tool_mode,
            data_dir,
            listen: read.required(LISTEN_ADDRESS, values::address)?,
            save_mode: read
                .optional(DATA_SAVE_MODE, named(SaveMode::ALL))?
                .unwrap_or(usual_save_mode),
            redis_url: read.optional(REDIS_URL, values::redis_url)?,
            record_dir: read.optional(RECORD_DIR, path)?,
            families_file: read.optional(FAMILIES_FILE, path)?,
            config_file: read.optional(TOOLGATE_CONFIG, path)?,
            families: Families::default(),
            log_level: read.required(LOG_LEVEL, named(Level::ALL))?,
            log_format: read.required(TOOLGATE_LOG_FORMAT, named(LogFormat::ALL))?,
            client_timeout: read.required(CLIENT_TIMEOUT, duration)?,
            client_read_timeout: read.required(CLIENT_READ_TIMEOUT, duration)?,
            max_turns: read.required(MAX_CONCURRENT_TURNS, within(1..=1_000_000))?,
            api_keys: ClientKey::numbered(
                read.optional(API_KEY, values::keys)?.unwrap_or_default(),
            ),
            model_map: read.optional(MODEL_MAP, str::parse)?.unwrap_or_default(),
            max_calls: read.required(AGENT_TURN_MAX_TOOL_CALLS, clamped(4..=256))?,
            max_attempts: read.required(AGENT_TURN_MAX_ATTEMPTS, within(1..=100))?,
            hand_over: read.optional(HAND_OVER, boolean)?,
            narration: read.required(RUN_NARRATION, boolean)?,
            keeps_details: read.required(RUN_DETAILS, boolean)?,
            max_body_bytes: read.required(MAX_BODY_BYTES, size)?,
            max_frame_bytes: read.required(MAX_FRAME_BYTES, size)?,
            max_depth: read.required(MAX_JSON_DEPTH, within(1..=DEEPEST_JSON))?,
            max_held_bytes: read.required(MAX_HELD_BYTES, size)?,
            round_timeout: read.required(ROUND_TIMEOUT, duration)?,
            keep_alive_interval: read.required(KEEP_ALIVE_INTERVAL, duration)?,
            shutdown_timeout: read.required(SHUTDOWN_TIMEOUT, duration)?,
            for_all_upstreams: for_all
                .iter()
                .filter_map(|it| Some((it.variable, read.given(it)?)))
                .collect(),
            warnings: unused.map(warn).collect(),
            config: Arc::default(),
            sessions: Sessions::default(),
            flags,
            has_flags_upstream,
        })
    }

    /// After the values, so that a bad one is named even when the URL is missing.
    fn checked(self) -> Result<Self, Error> {
        match (&self.config_file, self.has_flags_upstream) {
            // A file may yet bring both URL and keys.
            (Some(_), _) => {}
            (None, true) => self.check_listen()?,
            (None, false) => return Err(BadValue::missing(options::UPSTREAM_URL).into()),
        }
        let lacking = match self.save_mode {
            SaveMode::File if self.data_dir.is_none() => {
                "DATA_SAVE_MODE=file needs DATA_DIR (--data-dir)"
            }
            SaveMode::Redis if self.redis_url.is_none() => {
                "DATA_SAVE_MODE=redis needs REDIS_URL (--redis-url)"
            }
            _ => return Ok(self),
        };
        Err(Error::invalid_request(lacking))
    }

    /// Reads settings from variables and their values. The last value of a variable wins.
    ///
    /// # Errors
    /// As [`from_lookup`](Self::from_lookup), and when a variable is not one of [`OPTIONS`](Self::OPTIONS).
    pub fn from_pairs(pairs: &[(&str, &str)]) -> Result<Self, Error> {
        let known = |name: &str| Self::OPTIONS.iter().any(|option| option.variable == name);
        if let Some((name, _)) = pairs.iter().find(|(name, _)| !known(name)) {
            return Err(Error::invalid_request(format!("{name} is not a setting")));
        }
        Self::from_lookup(|variable| {
            pairs
                .iter()
                .rfind(|(name, _)| *name == variable)
                .map(|&(_, value)| value.into())
        })
    }

    /// Call this before binding [`listen`](Self::listen), which may have been changed since it was read.
    ///
    /// # Errors
    /// When other machines could reach the address and clients need no key.
    pub fn check_listen(&self) -> Result<(), Error> {
        if self.client_keys().next().is_some() || self.listen.ip().to_canonical().is_loopback() {
            return Ok(());
        }
        Err(Error::invalid_request(format!(
            "LISTEN_ADDRESS (--listen) is {}, which other machines can reach: \
             set API_KEY (--api-key), or listen on 127.0.0.1",
            self.listen
        )))
    }

    /// The place of the flags' upstream, which is after the config file's.
    pub(crate) fn flags_upstream(&self) -> Option<usize> {
        self.has_flags_upstream
            .then_some(self.config.upstreams.len())
    }

    pub(crate) fn upstream_count(&self) -> usize {
        self.config.upstreams.len() + usize::from(self.has_flags_upstream)
    }

    /// Made when it is wanted, so that a write to a public field takes effect.
    pub(crate) fn upstream(&self, at: usize, catalog: Arc<[Model]>) -> ModelServer {
        let server = self.config.upstreams.get(at).cloned().unwrap_or_else(|| {
            let (url, dialect, tool_mode) =
                (self.upstream_url.clone(), self.dialect, self.tool_mode);
            ModelServer {
                url,
                dialect,
                tool_mode,
                ..self.flags.clone()
            }
        });
        ModelServer {
            place: at,
            catalog,
            ..server
        }
        .with_profile()
    }
}

/// Leaves out everything that could be a key.
impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings")
            .field("upstream_url", &self.upstream_url)
            .field("dialect", &self.dialect)
            .field("tool_mode", &self.tool_mode)
            .field("listen", &self.listen)
            .field("save_mode", &self.save_mode)
            .finish_non_exhaustive()
    }
}
