//! Reads settings from a process's flags and environment.
//!
//! Other programs read the environment too. So each setting has a second variable with `TOOLGATE_`
//! in front, and a bad value under a name as generic as `LOG_LEVEL` is only a warning.

use super::options::{self, BadValue, Lookup};
use super::{SaveMode, Setting, Settings};
use crate::Error;

const PREFIX: &str = "TOOLGATE_";

/// Names that a project may use for something else, and whose default is safe. No key or size limit is one.
const GENERIC: &[&Setting] = &[
    options::LOG_LEVEL,
    options::REDIS_URL,
    options::CONTEXT_WINDOW,
    options::MAX_OUTPUT_TOKENS,
    options::CLIENT_TIMEOUT,
    options::KEEP_ALIVE_INTERVAL,
    options::SHUTDOWN_TIMEOUT,
];

impl Setting {
    /// Its variable with `TOOLGATE_` before it, which wins over the plain one.
    pub fn own_variable(&self) -> String {
        format!("{PREFIX}{}", self.variable.trim_start_matches(PREFIX))
    }

    /// Which of its two variables gives its value in `environment`.
    pub fn deciding_variable(&self, environment: impl Fn(&str) -> Option<String>) -> String {
        let own = self.own_variable();
        let value = environment(&own).unwrap_or_default();
        // An agent's command takes its one key from TOOLGATE_API_KEY. If that key is also in
        // API_KEY, the whole list must remain valid.
        let is_one_of_the_keys = self.variable == options::API_KEY.variable
            && environment(self.variable)
                .is_some_and(|keys| keys.split(',').any(|key| key.trim() == value.trim()));
        if value.trim().is_empty() || is_one_of_the_keys {
            self.variable.into()
        } else {
            own
        }
    }
}

/// Reads each setting from `flags`, which is asked by the plain variable, or else from `environment`.
///
/// A bad value in a generic variable is left out, and becomes one of
/// [`Gateway::warnings`](crate::gateway::Gateway::warnings).
///
/// # Errors
/// As [`Settings::from_lookup`].
pub fn read_environment(
    flags: impl Fn(&str) -> Option<String>,
    environment: impl Fn(&str) -> Option<String>,
) -> Result<Settings, Error> {
    // Reading stops at the first bad value, so it starts again after each one that may be ignored.
    let mut ignored: Vec<BadValue> = Vec::new();
    let mut settings = loop {
        let lookup = |variable: &str| {
            if ignored.iter().any(|bad| bad.setting.variable == variable) {
                return None;
            }
            let setting = options::find(variable)?;
            flags(variable).or_else(|| environment(&setting.deciding_variable(&environment)))
        };
        let bad = match Settings::read(&Lookup(&lookup)) {
            Ok(settings) => break settings,
            Err(bad) => bad,
        };
        let plain = bad.setting.variable;
        if flags(plain).is_some() {
            return Err(bad.into());
        }
        let deciding = bad.setting.deciding_variable(&environment);
        if deciding != plain || !GENERIC.iter().any(|setting| setting.variable == plain) {
            return Err(Error::invalid_request(bad.message(&deciding)));
        }
        ignored.push(bad);
    };
    for bad in ignored {
        let plain = bad.setting.variable;
        if plain == options::REDIS_URL.variable && settings.save_mode == SaveMode::Redis {
            return Err(bad.into());
        }
        settings.warnings.push(format!(
            "{}. It is ignored, since it may be meant for another program; {} is toolgate's own",
            bad.message(plain),
            bad.setting.own_variable()
        ));
    }
    let typed_map = flags(options::MODEL_MAP.variable);
    settings.is_map_typed = typed_map.is_some_and(|map| !map.trim().is_empty());
    settings.checked()
}
