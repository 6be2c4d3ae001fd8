//! The user's own `toolgate launch` command, so that a message can show it with one thing changed.
//! It uses `shell`.

use std::fmt;

use super::shell;

/// A `toolgate launch` command. It is shown quoted for a POSIX shell.
#[derive(Clone, Debug, Default)]
pub struct CommandLine {
    /// The agent's name, if it has a recipe.
    pub agent: Option<String>,
    /// Each flag of toolgate's, with its value if it takes one. No value may be a secret.
    pub options: Vec<(String, Option<String>)>,
    /// What follows `--`.
    pub args: Vec<String>,
}

impl CommandLine {
    /// The command with `flag` added, in place of any earlier value.
    #[must_use]
    pub fn with(&self, flag: &str, value: Option<&str>) -> Self {
        let mut changed = self.clone();
        changed.options.retain(|(other, _)| other != flag);
        changed.options.push((flag.into(), value.map(Into::into)));
        changed
    }
}

impl fmt::Display for CommandLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut words = Vec::from_iter(self.agent.clone());
        for (flag, value) in &self.options {
            words.push(flag.clone());
            words.extend(value.clone());
        }
        if !self.args.is_empty() {
            words.push("--".into());
            words.extend_from_slice(&self.args);
        }
        write!(f, "toolgate launch {}", shell::join(&words))
    }
}
