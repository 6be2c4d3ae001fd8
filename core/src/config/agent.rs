//! The recipe for starting one coding agent, as the built-in table and a config file both give it.
//! It uses `template`.

use super::template::Template;

/// How to point one agent at a gateway.
#[derive(Clone, Debug, Default)]
pub struct Agent {
    /// What the user types after `toolgate launch`.
    pub name: String,
    /// The name that its makers use.
    pub title: String,
    /// The program to run.
    pub command: String,
    /// The command that installs it.
    pub install: Option<String>,
    /// It takes over the whole terminal, and so hides what was printed before it.
    pub is_full_screen: bool,
    /// The smallest context window in which it works well, or 0 if any will do.
    pub min_window: u64,
    pub(crate) always: Setup,
    /// Added when `launch` starts the agent itself.
    pub(crate) launched: Setup,
    /// Added when the recipe is printed as a shell command.
    pub(crate) printed: Setup,
    /// What `--lean` would add.
    pub(crate) lean: Option<Lean>,
    /// The value of `{lean}`, once that has been added.
    pub(crate) lean_text: Option<String>,
    /// An option of the recipe, and the user's own options that take its place.
    pub(crate) overridden_by: Vec<(String, Vec<String>)>,
    /// The arguments that continue a session. Of several lists, the first whose values are known is used.
    pub(crate) resume: Vec<Vec<Template>>,
}

impl Agent {
    pub(crate) fn is_named(&self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name)
    }
}

/// What an agent's process is given.
#[derive(Clone, Debug, Default)]
pub(crate) struct Setup {
    pub(crate) env: Vec<(String, Template)>,
    pub(crate) options: Vec<AgentOption>,
    /// Each has a plain name, and is written to the folder `{files}`.
    pub(crate) files: Vec<(String, Template)>,
}

/// A flag and the values that follow it. They are passed or left out together.
#[derive(Clone, Debug)]
pub(crate) struct AgentOption {
    pub(crate) flag: String,
    /// All of its words, the flag included.
    pub(crate) words: Vec<Template>,
}

/// What `--lean` adds, to make the agent's requests smaller.
#[derive(Clone, Debug)]
pub(crate) struct Lean {
    pub(crate) setup: Setup,
    /// The value of `{lean}`, for an agent that takes such options only in its settings file.
    pub(crate) text: Option<String>,
    pub(crate) min_window: u64,
}

/// The flag of an argument such as `--model` or `--model=NAME`.
pub(crate) fn flag_of(argument: &str) -> &str {
    argument.split_once('=').map_or(argument, |(flag, _)| flag)
}
