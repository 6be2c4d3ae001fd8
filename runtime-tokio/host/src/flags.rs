//! A flag and a variable for each of the core's settings.

use std::collections::BTreeMap;
use std::path::Path;
use std::{env, fmt, fs};

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use etcetera::base_strategy::{BaseStrategy, choose_native_strategy};
use toolgate_core::Families;
use toolgate_core::cli::{self, OPTIONS, Setting, read_environment};
use toolgate_core::gateway::Settings;

use crate::Error;

/// Stands in for a model server that is yet to be found. Nothing is sent to it.
const NO_SERVER: &str = "http://upstream.invalid";

/// The settings that the user gave, still unchecked. Flatten it into a `clap` command.
#[derive(Clone, Default)]
pub struct Flags {
    typed: BTreeMap<&'static str, String>,
    /// The settings' variables, as they were when the flags were read.
    environment: BTreeMap<String, String>,
}

impl Flags {
    /// The value given for `variable`, by flag or in the environment.
    pub fn get(&self, variable: &str) -> Option<&str> {
        let inherited = || {
            let setting = OPTIONS
                .iter()
                .find(|setting| setting.variable == variable)?;
            self.environment
                .get(&setting.deciding_variable(|name| self.environment.get(name).cloned()))
        };
        self.typed
            .get(variable)
            .or_else(inherited)
            .map(String::as_str)
            .filter(|value| !value.trim().is_empty())
    }

    /// Replaces the value of `variable`.
    pub fn set(&mut self, variable: &'static str, value: impl Into<String>) {
        self.typed.insert(variable, value.into());
    }

    /// Checks the values and fills in the defaults.
    ///
    /// # Errors
    /// When a value is bad or missing, or the config file or the file of families is.
    /// The message names its variable and its flag.
    pub fn settings(&self) -> Result<Settings, Error> {
        let typed = |variable: &str| match self.get(variable) {
            None if variable == "DATA_DIR" => usual_data_dir(),
            _ => self.typed.get(variable).cloned(),
        };
        let mut settings = read_environment(typed, |name| self.environment.get(name).cloned())?;
        settings.families = read_families(settings.families_file.as_deref())?;
        settings.check_families()?;
        if let Some(path) = settings.config_file.clone() {
            read_config(&path, |file| settings.read_config(file, variable))?;
        }
        Ok(settings)
    }

    /// As [`settings`](Self::settings), but no model server needs to be named. If none is,
    /// [`lacks_server`] says so, and the settings serve only to be looked at.
    ///
    /// # Errors
    /// When any other value is bad.
    pub fn draft_settings(&self) -> Result<Settings, Error> {
        let error = match self.settings() {
            Err(error) if self.get("UPSTREAM_URL").is_none() => error,
            outcome => return outcome,
        };
        let mut with_server = self.clone();
        with_server.set("UPSTREAM_URL", NO_SERVER);
        match with_server.settings() {
            // A config file that has upstreams is meant to have their routes too.
            Ok(draft) if !cli::has_several_upstreams(&draft) => Ok(draft),
            Err(other) if self.get("TOOLGATE_CONFIG").is_none() => Err(other),
            _ => Err(error),
        }
    }

    /// The folder of `DATA_DIR`, or the user's usual one.
    pub fn data_dir(&self) -> Option<String> {
        match self.get("DATA_DIR") {
            Some(folder) => Some(folder.trim().into()),
            None => usual_data_dir(),
        }
    }

    /// Each flag that was given, with its value. A secret is replaced by a word such as `KEY`.
    pub fn typed_without_secrets(&self) -> Vec<(String, String)> {
        let mut typed = Vec::new();
        for setting in OPTIONS {
            let value = match self.typed.get(setting.variable) {
                None => continue,
                Some(_) if setting.secret => setting.value_name.into(),
                Some(url) if setting.value_name == "URL" => Self::without_query(url),
                Some(value) => value.clone(),
            };
            typed.push((format!("--{}", setting.flag), value));
        }
        typed
    }

    /// `url` with a word in place of its query, which may hold a key.
    pub fn without_query(url: &str) -> String {
        match url.split_once('?') {
            Some((base, _)) => format!("{base}?QUERY"),
            None => url.into(),
        }
    }
}

/// Whether these are [`Flags::draft_settings`] that name no model server.
pub fn lacks_server(settings: &Settings) -> bool {
    settings.upstream_url().starts_with(NO_SERVER)
}

/// The built-in model families, and those of the file at `path`.
///
/// # Errors
/// When the file cannot be read, or has a bad row. The message names the field.
pub fn read_families(path: Option<&Path>) -> Result<Families, Error> {
    let Some(path) = path else {
        return Ok(Families::default());
    };
    let about = format!("FAMILIES_FILE (--families) {}", path.display());
    let json = fs::read_to_string(path).map_err(|error| Error::caused(&about, &error))?;
    Families::from_json(&json).map_err(|error| Error::caused(&about, &error))
}

/// Gives the text of the file at `path` to `take`.
pub(crate) fn read_config(
    path: &Path,
    take: impl FnOnce(&str) -> Result<(), toolgate_core::Error>,
) -> Result<(), Error> {
    let about = format!("TOOLGATE_CONFIG (--config) {}", path.display());
    let file = fs::read_to_string(path).map_err(|error| Error::caused(&about, &error))?;
    take(&file).map_err(|error| Error::caused(&about, &error))
}

pub(crate) fn variable(name: &str) -> Option<String> {
    env::var_os(name).map(|value| value.to_string_lossy().into_owned())
}

fn usual_data_dir() -> Option<String> {
    let folder = choose_native_strategy().ok()?.data_dir().join("toolgate");
    folder.into_os_string().into_string().ok()
}

fn argument(setting: &Setting) -> Arg {
    // The core applies the default, so that `get` can tell it from a given value.
    let default = setting
        .default
        .map(|default| format!(" (default: {default})"))
        .unwrap_or_default();
    let help = format!(
        "{}{default} [env: {}]",
        setting.help,
        setting.own_variable()
    );
    let argument = Arg::new(setting.variable)
        .long(setting.flag)
        .value_name(setting.value_name)
        .help(help)
        .help_heading("Settings")
        .allow_negative_numbers(true);
    // People repeat this flag for each origin. Of any other flag, the last one counts.
    if setting.value_name == "ORIGINS" {
        return argument.action(ArgAction::Append);
    }
    let argument = argument.overrides_with(setting.variable);
    match setting.value_name {
        "BOOL" => argument.num_args(0..=1).default_missing_value("true"),
        _ => argument,
    }
}

impl Args for Flags {
    fn augment_args(command: Command) -> Command {
        command.args(OPTIONS.iter().map(argument))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Flags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut flags = Self::default();
        flags.update_from_arg_matches(matches)?;
        Ok(flags)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        for setting in OPTIONS {
            if let Some(values) = matches.get_many::<String>(setting.variable) {
                let values: Vec<_> = values.map(String::as_str).collect();
                self.set(setting.variable, values.join(","));
            }
            for name in [setting.own_variable(), setting.variable.into()] {
                self.environment
                    .extend(variable(&name).map(|value| (name, value)));
            }
        }
        Ok(())
    }
}

/// Shows names only, since a value may be a key.
impl fmt::Debug for Flags {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list()
            .entries(self.typed.keys())
            .entries(self.environment.keys())
            .finish()
    }
}
