//! Settings from a process's environment, which other programs read too.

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
        // An agent's command takes its one key from TOOLGATE_API_KEY, which must not shut out the others.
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

impl Settings {
    /// Reads each setting from `flags`, which is asked by the plain variable, or else from `environment`.
    ///
    /// A bad value in a generic variable such as `LOG_LEVEL` is left out, and becomes one of
    /// [`Gateway::warnings`](crate::gateway::Gateway::warnings).
    ///
    /// # Errors
    /// As [`from_lookup`](Self::from_lookup).
    pub fn from_environment(
        flags: impl Fn(&str) -> Option<String>,
        environment: impl Fn(&str) -> Option<String>,
    ) -> Result<Self, Error> {
        let mut ignored: Vec<BadValue> = Vec::new();
        let mut settings = loop {
            let lookup = |variable: &str| {
                let setting = Self::OPTIONS
                    .iter()
                    .find(|setting| setting.variable == variable)?;
                let is_ignored = ignored.iter().any(|bad| bad.setting.variable == variable);
                flags(variable)
                    .or_else(|| environment(&setting.deciding_variable(&environment)))
                    .filter(|_| !is_ignored)
            };
            let bad = match Self::read(&Lookup(&lookup)) {
                Ok(settings) => break settings,
                Err(bad) => bad,
            };
            let (plain, deciding) = (
                bad.setting.variable,
                bad.setting.deciding_variable(&environment),
            );
            if flags(plain).is_some() {
                return Err(bad.into());
            }
            if deciding != plain || !GENERIC.iter().any(|setting| setting.variable == plain) {
                return Err(Error::invalid_request(bad.told_of(&deciding)));
            }
            ignored.push(bad);
        };
        let is_needed = |bad: &mut BadValue| {
            settings.save_mode == SaveMode::Redis
                && bad.setting.variable == options::REDIS_URL.variable
        };
        if let Some(bad) = ignored.extract_if(.., is_needed).next() {
            return Err(bad.into());
        }
        settings.warnings.extend(ignored.iter().map(|bad| {
            let (plain, own) = (bad.setting.variable, bad.setting.own_variable());
            format!(
                "{}. It is ignored, since it may be meant for another program; {own} is toolgate's own",
                bad.told_of(plain)
            )
        }));
        settings.checked()
    }
}
