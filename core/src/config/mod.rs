//! Everything a user can set, read into one [`Settings`] value that a gateway never changes.
//!
//! `options` is the table of settings, `values` parses one value, `environment` and `file` are the
//! two sources, and `upstream` builds an upstream from either. The flags and the config file end
//! up as one [`Router`]. `agent` and `template` hold the recipes that `launch` follows. This module may use `base`, `upstreams` and the table in `protocol`.

pub(crate) mod agent;
mod environment;
mod file;
mod options;
mod secrets;
pub(crate) mod template;
mod upstream;
mod values;

use std::collections::BTreeMap;
use std::fmt;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub use agent::Agent;
pub use environment::read_environment;
pub(crate) use file::read_agents;
pub(crate) use options::UPSTREAM_DIALECT;
pub use options::{OPTIONS, Setting};
use toolgate_parser::{json::DEEPEST_JSON, named_enum};

use self::file::ConfigFile;
use self::options::{BadValue, Lookup};
use self::secrets::{ClientKey, Redactor};
use crate::http::Uri;
use crate::upstreams::model_map::ModelMap;
use crate::upstreams::{FLAGS_UPSTREAM, ModelChoice, ModelServer, Route, Router};
use crate::{Dialect, Error, Families, ToolMode};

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

/// Validated settings. The public fields are those that a host acts on.
///
/// A gateway, an exchange and a run each take a copy, and never change it. Copies share what their
/// turns learn of the upstreams, so make one value and keep it.
///
/// ```
/// use toolgate_core::gateway::Settings;
///
/// let settings = Settings::from_pairs(&[("UPSTREAM_URL", "http://127.0.0.1:8080")])?;
/// assert_eq!(settings.upstream_url(), "http://127.0.0.1:8080/v1");
/// # Ok::<(), toolgate_core::Error>(())
/// ```
#[derive(Clone)]
#[non_exhaustive]
pub struct Settings {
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
    pub(crate) hand_over: Option<bool>,
    pub(crate) agent_progress: bool,
    /// One for each given value that has no effect.
    pub(crate) warnings: Vec<String>,
    flags: Arc<FlagValues>,
    /// Guards the admin's routes while there are no keys.
    pub(crate) admin_token: Option<String>,
    /// `ALLOW_ORIGIN`, each as a browser writes it, or `*`.
    pub(crate) allowed_origins: Vec<String>,
    /// `MODEL_MAP` came as a flag, and so beats a map that was saved before the start.
    pub(crate) is_map_typed: bool,
    /// The models that the user named on the command line. No map but a typed one renames them.
    pub(crate) typed_models: Vec<String>,
    /// The next six fields are made from the flags and the config file together.
    pub(crate) router: Router,
    pub(crate) client_keys: Arc<[ClientKey]>,
    /// The config file's own recipes.
    pub(crate) agents: Arc<[Agent]>,
    /// The environment variables that the config file reads secrets from.
    pub(crate) secret_variables: Vec<String>,
    /// One for each route that can never match.
    pub(crate) file_warnings: Vec<String>,
    redactor: Redactor,
    pub(crate) model_map: ModelMap,
    pub(crate) max_calls: usize,
    pub(crate) max_attempts: usize,
    pub(crate) narration: bool,
    pub(crate) keeps_details: bool,
    pub(crate) max_body_bytes: usize,
    pub(crate) max_frame_bytes: usize,
    pub(crate) max_depth: usize,
    /// `MAX_HELD_BYTES`. A host lets recordings that wait for the disk take a quarter as much.
    pub max_held_bytes: usize,
    pub(crate) round_timeout: Duration,
    pub(crate) keep_alive_interval: Duration,
    pub(crate) shutdown_timeout: Duration,
}

/// The flags that a config file is combined with. They are kept so that the file can be read again.
struct FlagValues {
    upstream: Option<Arc<ModelServer>>,
    keys: Vec<ClientKey>,
    /// The given values of [`upstream::FOR_EVERY_UPSTREAM`], by variable.
    for_every_upstream: BTreeMap<&'static str, String>,
}

impl FlagValues {
    fn read(given: &Lookup<'_>) -> Result<Self, BadValue> {
        let server = upstream::read(FLAGS_UPSTREAM, given)?;
        let keys = given.optional(options::API_KEY, values::keys)?;
        Ok(Self {
            upstream: if server.url.is_empty() {
                None
            } else {
                Some(Arc::new(server))
            },
            keys: ClientKey::numbered(keys.unwrap_or_default()),
            for_every_upstream: upstream::FOR_EVERY_UPSTREAM
                .iter()
                .filter_map(|setting| Some((setting.variable, given.text(setting)?)))
                .collect(),
        })
    }
}

impl Settings {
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

    /// Reads settings from variables and their values. The last value of a variable wins.
    ///
    /// # Errors
    /// As [`from_lookup`](Self::from_lookup), and when a variable is not a setting.
    pub fn from_pairs(pairs: &[(&str, &str)]) -> Result<Self, Error> {
        for (name, _) in pairs {
            if options::find(name).is_none() {
                return Err(Error::invalid_request(format!("{name} is not a setting")));
            }
        }
        Self::from_lookup(|variable| {
            let (_, value) = pairs.iter().rfind(|(name, _)| *name == variable)?;
            Some((*value).into())
        })
    }

    /// Takes the upstreams, routes and keys of a config file, in place of any earlier file's.
    /// `variable` finds the environment variables that the file names.
    ///
    /// ```
    /// use toolgate_core::Time;
    /// use toolgate_core::gateway::{Gateway, Settings};
    ///
    /// let file = r#"
    ///     version = 1
    ///     upstreams.box.url = "http://127.0.0.1:8080/v1"
    ///     routes = [{ match = "*", use = ["box/qwen3-coder"] }]
    /// "#;
    /// let mut settings = Settings::from_pairs(&[("TOOLGATE_CONFIG", "toolgate.toml")])?;
    /// settings.read_config(file, |name| std::env::var(name).ok())?;
    /// assert_eq!(Gateway::new(settings, 7, Time::default()).resolve_model("gpt-5").id, "qwen3-coder");
    /// # Ok::<(), toolgate_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// When the file has a mistake, and then nothing is changed. The message names the line, the key and the fix.
    pub fn read_config(
        &mut self,
        file: &str,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<(), Error> {
        let file = file::read(file, &self.flags, &self.router, &variable)?;
        let changed = self.clone().combined_with(file);
        changed.check_listen()?;
        changed.check_families()?;
        *self = changed;
        Ok(())
    }

    /// Makes a gateway that has no keys ask for `token` on the routes that show conversations or
    /// change the model map. Without one, every local process is that gateway's admin.
    pub fn set_admin_token(&mut self, token: impl Into<String>) {
        self.admin_token = Some(token.into());
        self.redactor = self.new_redactor();
    }

    /// The base URL of `UPSTREAM_URL`, or else of the config file's first upstream. It has no slash
    /// at the end, no query and no credentials, and is empty while there is no upstream.
    pub fn upstream_url(&self) -> &str {
        self.router.main_upstream().map_or("", |it| &it.url)
    }

    /// The protocol of that upstream.
    pub fn dialect(&self) -> Dialect {
        let upstream = self.router.main_upstream();
        upstream.map_or(Dialect::OpenAi, |it| it.dialect)
    }

    /// How that upstream's models learn of their tools.
    pub fn tool_mode(&self) -> ToolMode {
        let upstream = self.router.main_upstream();
        upstream.map_or(ToolMode::Native, |it| it.tool_mode)
    }

    /// Call this before binding [`listen`](Self::listen), which may have been changed since it was read.
    ///
    /// # Errors
    /// When other machines or any web page could reach the address, and clients need no key.
    pub fn check_listen(&self) -> Result<(), Error> {
        if self.client_keys.is_empty() && self.allows_every_origin() {
            return Err(Error::invalid_request(
                "ALLOW_ORIGIN (--allow-origin) is *, which lets any web page use the gateway: \
                 set API_KEY (--api-key), or list the origins",
            ));
        }
        if !self.client_keys.is_empty() || self.listen.ip().to_canonical().is_loopback() {
            return Ok(());
        }
        Err(Error::invalid_request(format!(
            "LISTEN_ADDRESS (--listen) is {}, which other machines can reach: \
             set API_KEY (--api-key), or listen on 127.0.0.1",
            self.listen
        )))
    }

    pub(crate) fn allows_every_origin(&self) -> bool {
        self.allowed_origins.iter().any(|origin| origin == "*")
    }

    /// Adds a client's key, which is not the admin's. A later config file would drop it.
    pub(crate) fn add_client_key(&mut self, name: &str, secret: String) {
        let key = ClientKey {
            name: name.into(),
            secret,
            is_admin: false,
        };
        self.client_keys = self.client_keys.iter().cloned().chain([key]).collect();
        self.redactor = self.new_redactor();
    }

    /// Gives the upstream called `name` this context window, as its setting would.
    pub(crate) fn set_context_window(&mut self, name: &str, tokens: u64) {
        let mut upstreams = self.router.upstreams.to_vec();
        let mut routes = self.router.routes.to_vec();
        let Some(upstream) = upstreams.iter_mut().find(|it| &*it.name == name) else {
            return;
        };
        Arc::make_mut(upstream).context_window = Some(tokens);
        for route in &mut routes {
            for target in route.targets.iter_mut().chain(&mut route.escalate_to) {
                if &*target.upstream.name == name {
                    target.upstream = upstream.clone();
                }
            }
        }
        self.router.upstreams = upstreams.into();
        self.router.routes = routes.into();
    }

    /// `text` without any key. Servers quote a wrong key back, and agents print their environment.
    pub(crate) fn redact(&self, text: &str) -> String {
        self.redactor.redact(text)
    }

    /// Whether a config file has added routes. Only then do logs and timelines name the upstream.
    pub(crate) fn has_routes(&self) -> bool {
        self.router.sole_upstream().is_none()
    }

    fn read(given: &Lookup<'_>) -> Result<Self, BadValue> {
        use options::*;
        use values::{boolean, clamped, duration, named, size, within};

        let flags = FlagValues::read(given)?;
        let mut warnings = Vec::new();
        for setting in upstream::FOR_THE_FLAGS_UPSTREAM {
            if flags.upstream.is_none() && given.text(setting).is_some() {
                let Setting { variable, flag, .. } = setting;
                warnings.push(format!(
                    "{variable} (--{flag}) is ignored: \
                     it describes --upstream, and the config file's upstreams have their own"
                ));
            }
        }
        let path = |text: &str| Ok(PathBuf::from(text));
        let data_dir = given.optional(DATA_DIR, path)?;
        let usual_save_mode = match data_dir {
            Some(_) => SaveMode::File,
            None => SaveMode::None,
        };
        let settings = Self {
            data_dir,
            listen: given.required(LISTEN_ADDRESS, values::address)?,
            save_mode: given
                .optional(DATA_SAVE_MODE, named(SaveMode::ALL))?
                .unwrap_or(usual_save_mode),
            redis_url: given.optional(REDIS_URL, values::redis_url)?,
            record_dir: given.optional(RECORD_DIR, path)?,
            families_file: given.optional(FAMILIES_FILE, path)?,
            config_file: given.optional(TOOLGATE_CONFIG, path)?,
            families: Families::default(),
            log_level: given.required(LOG_LEVEL, named(Level::ALL))?,
            log_format: given.required(TOOLGATE_LOG_FORMAT, named(LogFormat::ALL))?,
            client_timeout: given.required(CLIENT_TIMEOUT, duration)?,
            client_read_timeout: given.required(CLIENT_READ_TIMEOUT, duration)?,
            max_turns: given.required(MAX_CONCURRENT_TURNS, within(1..=1_000_000))?,
            model_map: given.optional(MODEL_MAP, str::parse)?.unwrap_or_default(),
            allowed_origins: given
                .optional(ALLOW_ORIGIN, values::origins)?
                .unwrap_or_default(),
            max_calls: given.required(AGENT_TURN_MAX_TOOL_CALLS, clamped(4..=256))?,
            max_attempts: given.required(AGENT_TURN_MAX_ATTEMPTS, within(1..=100))?,
            hand_over: given.optional(HAND_OVER, boolean)?,
            agent_progress: given.required(AGENT_PROGRESS, boolean)?,
            narration: given.required(RUN_NARRATION, boolean)?,
            keeps_details: given.required(RUN_DETAILS, boolean)?,
            max_body_bytes: given.required(MAX_BODY_BYTES, size)?,
            max_frame_bytes: given.required(MAX_FRAME_BYTES, size)?,
            max_depth: given.required(MAX_JSON_DEPTH, within(1..=DEEPEST_JSON))?,
            max_held_bytes: given.required(MAX_HELD_BYTES, size)?,
            round_timeout: given.required(ROUND_TIMEOUT, duration)?,
            keep_alive_interval: given.required(KEEP_ALIVE_INTERVAL, duration)?,
            shutdown_timeout: given.required(SHUTDOWN_TIMEOUT, duration)?,
            warnings,
            flags: Arc::new(flags),
            admin_token: None,
            is_map_typed: false,
            typed_models: Vec::new(),
            router: Router::default(),
            client_keys: Arc::default(),
            agents: Arc::default(),
            secret_variables: Vec::new(),
            file_warnings: Vec::new(),
            redactor: Redactor::default(),
        };
        Ok(settings.combined_with(ConfigFile::default()))
    }

    /// Makes the router and the keys from the flags and `file`. The flags' upstream becomes the
    /// last upstream, with a last route that takes every name.
    fn combined_with(mut self, mut file: ConfigFile) -> Self {
        if let Some(upstream) = &self.flags.upstream {
            file.upstreams.push(upstream.clone());
            let route = Route::for_every_name(upstream.clone(), ModelChoice::ListedOrStandIn);
            file.routes.push(route);
        }
        self.router.upstreams = file.upstreams.into();
        self.router.routes = file.routes.into();
        self.client_keys = self.flags.keys.iter().cloned().chain(file.keys).collect();
        self.agents = file.agents.into();
        self.secret_variables = file.secret_variables;
        self.file_warnings = file.warnings;
        self.redactor = self.new_redactor();
        self
    }

    fn new_redactor(&self) -> Redactor {
        let keys = self.client_keys.iter().map(|key| key.secret.as_str());
        Redactor::new(
            keys.chain(self.admin_token.as_deref()),
            &self.router.upstreams,
        )
    }

    /// Checks the settings against each other. This comes after reading them, so that a bad value
    /// is named even when the URL is missing.
    fn checked(self) -> Result<Self, Error> {
        // A config file may still bring both an upstream and keys.
        if self.config_file.is_none() {
            if self.flags.upstream.is_none() {
                return Err(BadValue::missing(options::UPSTREAM_URL).into());
            }
            self.check_listen()?;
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
}

/// Leaves out everything that could be a key.
impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings")
            .field("upstreams", &self.router.upstreams)
            .field("listen", &self.listen)
            .field("save_mode", &self.save_mode)
            .finish_non_exhaustive()
    }
}
