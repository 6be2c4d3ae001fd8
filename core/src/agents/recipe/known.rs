//! The agents that have a recipe: the built-in ones and those of the config file.

use std::sync::LazyLock;

use crate::Error;
use crate::agents::shell;
use crate::config::{Agent, read_agents};

/// A test reads both files, so neither can fail here.
pub(crate) static BUILT_IN: LazyLock<Vec<Agent>> =
    LazyLock::new(|| read_agents(include_str!("built_in.toml")).unwrap_or_default());
static ANY_PROGRAM: LazyLock<Vec<Agent>> =
    LazyLock::new(|| read_agents(include_str!("any_program.toml")).unwrap_or_default());

/// The built-in agents and then the user's `own`, each of which replaces a built-in one of its name.
pub(crate) fn all(own: &[Agent]) -> impl Iterator<Item = &Agent> {
    let is_kept = |agent: &&Agent| !own.iter().any(|other| other.is_named(&agent.name));
    BUILT_IN.iter().filter(is_kept).chain(own)
}

/// The agent called `name`. The error says how to run a program that has no recipe.
pub(crate) fn find(own: &[Agent], name: &str) -> Result<Agent, Error> {
    if let Some(agent) = all(own).find(|agent| agent.is_named(name)) {
        return Ok(agent.clone());
    }
    let names: Vec<&str> = all(own).map(|agent| agent.name.as_str()).collect();
    Err(Error::invalid_request(format!(
        "there is no recipe for {name:?}; toolgate knows {}.\n\
         Any other program can be run with the OpenAI and Anthropic variables set:\n\n  \
         toolgate launch -- {}\n\n\
         To give it a recipe, add an [agents.NAME] table to a config file.",
        names.join(", "),
        shell::quote(name)
    )))
}

impl Agent {
    /// A recipe that runs `command` with the variables of Anthropic's and OpenAI's SDKs. It has no name.
    pub fn any_program(command: &str) -> Self {
        Self {
            name: String::new(),
            title: shell::quote(command),
            command: command.into(),
            ..ANY_PROGRAM.first().cloned().unwrap_or_default()
        }
    }

    /// The same agent with its options for smaller requests in force, or `None` if it has none.
    pub fn made_lean(&self) -> Option<Self> {
        let mut agent = self.clone();
        let lean = agent.lean.take()?;
        agent.min_window = lean.min_window;
        agent.lean_text = lean.text;
        agent.always.env.extend(lean.setup.env);
        agent.always.options.extend(lean.setup.options);
        agent.always.files.extend(lean.setup.files);
        Some(agent)
    }

    /// Leaves out the recipe's option `flag`, because the user's own settings already decide it.
    pub fn remove_option(&mut self, flag: &str) {
        self.always.options.retain(|option| option.flag != flag);
    }
}
