//! Builds the command and environment that point a coding agent at a gateway, without touching the
//! agent's config files. It uses `shell`, `codex_catalog` and the `Model` type.

mod agents;
#[cfg(test)]
mod tests;

use std::fmt;
use std::str::FromStr;

use super::shell;
use crate::Error;
use crate::upstreams::Model;
use toolgate_parser::named_enum;

/// Agents refuse to start with no key, even where the gateway asks for none.
const PLACEHOLDER_KEY: &str = "toolgate";

named_enum! {
    /// A coding agent, named as its command is.
    pub enum Agent {
        /// Claude Code.
        Claude = "claude",
        /// The Codex CLI.
        Codex = "codex",
        /// opencode.
        OpenCode = "opencode",
        /// Qwen Code.
        Qwen = "qwen",
    }
}

impl Agent {
    /// The npm package that installs it.
    pub fn package(self) -> &'static str {
        self.facts().package
    }

    /// Claude Code and Qwen Code spend 12,000 tokens or more on their own prompts and keep about as
    /// many free, so that in 32,768 Claude Code compacts after every step.
    pub(crate) fn facts(self) -> AgentFacts {
        match self {
            Self::Claude => AgentFacts {
                title: "Claude Code",
                package: "@anthropic-ai/claude-code",
                least_window: 48_000,
                setup: agents::claude,
            },
            Self::Codex => AgentFacts {
                title: "Codex",
                package: "@openai/codex",
                least_window: 32_000,
                setup: agents::codex,
            },
            Self::OpenCode => AgentFacts {
                title: "opencode",
                package: "opencode-ai",
                least_window: 32_000,
                setup: agents::opencode,
            },
            Self::Qwen => AgentFacts {
                title: "Qwen Code",
                package: "@qwen-code/qwen-code",
                least_window: 48_000,
                setup: agents::qwen,
            },
        }
    }
}

pub(crate) struct AgentFacts {
    /// The name its makers use.
    pub(crate) title: &'static str,
    package: &'static str,
    /// The smallest context window in which the agent works well.
    pub(crate) least_window: u64,
    setup: fn(&Recipe) -> AgentSetup,
}

impl FromStr for Agent {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        Self::from_name(name)
    }
}

/// The settings that make an agent work on one model through one gateway.
///
/// ```
/// use toolgate_core::Time;
/// use toolgate_core::cli::{Agent, Recipe};
/// use toolgate_core::gateway::{Gateway, Settings};
///
/// let settings = Settings::from_pairs(&[("UPSTREAM_URL", "http://127.0.0.1:8080")])?;
/// let model = Gateway::new(settings, 1, Time::default()).resolve_model("qwen3-coder");
/// let recipe = Recipe::new(Agent::Claude, "http://127.0.0.1:3000", &model);
/// assert!(recipe.snippet(false).contains("ANTHROPIC_MODEL=qwen3-coder"));
/// # Ok::<(), toolgate_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Recipe {
    /// `None` for any program that reads the vendors' variables.
    agent: Option<Agent>,
    /// With no `/v1` and no slash at the end.
    root: String,
    model: Model,
    background: Model,
    own_args: Vec<String>,
    /// The permission mode in the user's Claude Code settings.
    permission_mode: Option<String>,
}

/// A process to start. Its environment is the user's own with `env` laid over it.
#[derive(Clone)]
#[non_exhaustive]
pub struct Launch {
    /// The arguments, the user's own last.
    pub args: Vec<String>,
    /// Variables to set. One holds the key.
    pub env: Vec<(&'static str, String)>,
    /// What to write to the settings file first, if the agent needs one. It may hold the key.
    pub settings: Option<String>,
}

/// Leaves out everything that could hold the key.
impl fmt::Debug for Launch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Launch")
            .field("args", &self.args)
            .finish_non_exhaustive()
    }
}

/// A recipe's parts, before the key and the settings file's path are known.
#[derive(Debug, Default)]
struct AgentSetup {
    env: Vec<(&'static str, String)>,
    key_variables: &'static [&'static str],
    args: Vec<String>,
    /// Arguments for a printed recipe, which has no settings file. They replace those that
    /// [`Recipe::launch`] adds for the file.
    printed_args: Vec<String>,
    /// The variable that names a settings file, and the file's contents.
    file: Option<(&'static str, String)>,
}

impl Recipe {
    /// A recipe for the gateway whose root is `url`, such as `http://127.0.0.1:3000`.
    pub fn new(agent: Agent, url: &str, model: &Model) -> Self {
        Self {
            agent: Some(agent),
            ..Self::for_any_program(url, model)
        }
    }

    /// A recipe that sets the variables of Anthropic's and OpenAI's SDKs. Its arguments are the whole command.
    pub fn for_any_program(url: &str, model: &Model) -> Self {
        let root = url.trim_end_matches('/').to_owned();
        Self {
            agent: None,
            root,
            model: model.clone(),
            background: model.clone(),
            own_args: Vec::new(),
            permission_mode: None,
        }
    }

    /// Gives background work, such as titles and summaries, another model. Codex and Qwen Code do not use it.
    #[must_use]
    pub fn with_background_model(self, model: &Model) -> Self {
        Self {
            background: model.clone(),
            ..self
        }
    }

    /// Adds the user's own arguments. Where one of them sets what the recipe would, it wins.
    #[must_use]
    pub fn with_args(self, own_args: Vec<String>) -> Self {
        Self { own_args, ..self }
    }

    /// Tells the recipe of the permission mode in the user's Claude Code settings, which it then leaves in force.
    #[must_use]
    pub fn with_permission_mode(self, permission_mode: Option<String>) -> Self {
        Self {
            permission_mode,
            ..self
        }
    }

    /// What the user should know before the agent starts.
    pub fn warning(&self) -> Option<String> {
        let AgentFacts {
            title: agent,
            least_window: least,
            ..
        } = self.agent?.facts();
        let model = shell::quote(&self.model.id);
        match self.model.context_window {
            None => Some(format!(
                "the context window of {model} is not known, so {agent} cannot compact in time; \
                 pass --context-window, or set context_window in the config file"
            )),
            Some(window) if window < least => Some(format!(
                "{model} has a context window of {window} tokens, and {agent} needs at least {least}"
            )),
            Some(_) => None,
        }
    }

    /// The process to start. `settings_path` is a private file that the host will fill and later remove.
    pub fn launch(&self, key: Option<&str>, settings_path: &str) -> Launch {
        let AgentSetup {
            mut env,
            key_variables,
            mut args,
            file,
            ..
        } = self.setup();
        env.extend(
            key_variables
                .iter()
                .map(|&name| (name, key.unwrap_or(PLACEHOLDER_KEY).to_owned())),
        );
        let mut settings = None;
        if self.agent == Some(Agent::Claude) && !self.has_flag("--settings") {
            // The `env` in a user's settings.json overrides the process's environment, and only
            // this flag overrides that file.
            settings = Some(agents::claude_settings(&env));
            args.extend(["--settings".to_owned(), settings_path.to_owned()]);
        }
        if self.agent == Some(Agent::Codex) {
            // The catalog is given as a file, because one that Codex fetches would replace the
            // user's cached one.
            settings = Some(agents::codex_settings(self));
            args.extend(agents::codex_config(
                "model_catalog_json",
                settings_path.into(),
            ));
        }
        if let Some((variable, contents)) = file {
            env.push((variable, settings_path.to_owned()));
            settings = Some(contents);
        }
        args.extend_from_slice(&self.own_args);
        Launch {
            args,
            env,
            settings,
        }
    }

    /// The same as a command for a POSIX shell. A key is never shown: it is read from `$TOOLGATE_API_KEY`.
    pub fn snippet(&self, key_required: bool) -> String {
        let AgentSetup {
            env,
            key_variables,
            mut args,
            printed_args,
            file,
        } = self.setup();
        args.extend(printed_args);
        let key = if key_required {
            "\"${TOOLGATE_API_KEY:?set it to your key}\""
        } else {
            PLACEHOLDER_KEY
        };
        let mut lines: Vec<String> = env
            .iter()
            .map(|(name, value)| format!("{name}={}", shell::quote(value)))
            .collect();
        lines.extend(key_variables.iter().map(|name| format!("{name}={key}")));
        let mut preface = String::new();
        if let Some((variable, contents)) = file {
            preface = format!(
                "settings=$(mktemp) && printf %s {} > \"$settings\"\n",
                shell::quote(&contents)
            );
            lines.push(format!("{variable}=\"$settings\""));
        }
        lines.extend(self.agent.map(|agent| agent.to_string()));
        // A recipe's arguments are pairs of flag and value.
        for words in args.chunks(2).chain([self.own_args.as_slice()]) {
            if !words.is_empty() {
                lines.push(format!("  {}", shell::join(words)));
            }
        }
        format!("{preface}{}\n", lines.join(" \\\n"))
    }

    fn setup(&self) -> AgentSetup {
        self.agent.map_or_else(
            || agents::any_program(self),
            |agent| (agent.facts().setup)(self),
        )
    }

    fn has_flag(&self, flag: &str) -> bool {
        self.own_args
            .iter()
            .any(|arg| arg.split('=').next() == Some(flag))
    }
}
