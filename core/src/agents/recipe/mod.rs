//! Fills an agent's recipe with a gateway's address and a model, to start the agent or to print the
//! command for it. The agent's own config files are never touched.
//!
//! The recipes are data: `built_in.toml` has the form of a config file's `[agents]` table. This
//! module uses `config`, `shell`, `command_line`, `codex_catalog` and the `Model` type.

pub(crate) mod known;
#[cfg(test)]
mod tests;

use std::fmt;

use serde_json::{Map, Value, json};

use super::command_line::CommandLine;
use super::{codex_catalog, shell};
use crate::config::Agent;
use crate::config::agent::{AgentOption, Setup, flag_of};
use crate::config::template::{Piece, Placeholder, Template};
use crate::upstreams::Model;

/// Agents refuse to start with no key, even where the gateway asks for none.
const PLACEHOLDER_KEY: &str = "toolgate";

/// The output limit that agents ask for when they know nothing of the model.
const USUAL_OUTPUT_TOKENS: u64 = 32_000;

/// One agent on one model, through one gateway.
#[derive(Clone, Debug)]
pub struct Recipe<'a> {
    agent: &'a Agent,
    /// With no `/v1` and no slash at the end.
    root: String,
    model: Model,
    background: Model,
    own_args: Vec<String>,
}

/// A process to start. Its environment is the user's own with `env` laid over it.
#[derive(Clone)]
#[non_exhaustive]
pub struct Launch {
    /// The arguments, the user's own last.
    pub args: Vec<String>,
    /// Variables to set. They may hold the key.
    pub env: Vec<(String, String)>,
    /// The names and contents of the files to write first. They may hold the key.
    pub files: Vec<(String, String)>,
}

/// Leaves out everything that could hold the key.
impl fmt::Debug for Launch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Launch")
            .field("args", &self.args)
            .finish_non_exhaustive()
    }
}

/// A recipe with its values in place.
struct Filled {
    env: Vec<(String, Vec<Piece>)>,
    /// Each is a flag and its values.
    options: Vec<Vec<Vec<Piece>>>,
    files: Vec<(String, Vec<Piece>)>,
}

impl<'a> Recipe<'a> {
    /// A recipe for the gateway whose root is `url`, such as `http://127.0.0.1:3000`.
    pub fn new(agent: &'a Agent, url: &str, model: &Model) -> Self {
        Self {
            agent,
            root: url.trim_end_matches('/').to_owned(),
            model: model.clone(),
            background: model.clone(),
            own_args: Vec::new(),
        }
    }

    /// Gives background work, such as titles and summaries, another model. Not every agent uses it.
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

    /// The process to start. `folder` is a private one, which the host will fill and later remove.
    pub fn launch(&self, key: Option<&str>, folder: &str) -> Launch {
        let key = Piece::Text(key.unwrap_or(PLACEHOLDER_KEY).into());
        let filled = self.fill(&self.agent.launched, &key, &Piece::Text(folder.into()));
        let as_text = |(name, pieces): (String, Vec<Piece>)| (name, text_of(&pieces));
        let words = filled.options.iter().flatten().map(|word| text_of(word));
        Launch {
            args: words.chain(self.own_args.iter().cloned()).collect(),
            env: filled.env.into_iter().map(as_text).collect(),
            files: filled.files.into_iter().map(as_text).collect(),
        }
    }

    /// The same as a command for a POSIX shell. A key is never shown: it is read from `$TOOLGATE_API_KEY`.
    pub fn snippet(&self, key_required: bool) -> String {
        let key = if key_required {
            Piece::Shell("\"${TOOLGATE_API_KEY:?set it to your key}\"")
        } else {
            Piece::Text(PLACEHOLDER_KEY.into())
        };
        let filled = self.fill(&self.agent.printed, &key, &Piece::Shell("\"$files\""));
        let mut preface = String::new();
        if !filled.files.is_empty() {
            preface += "files=$(mktemp -d)\n";
        }
        for (name, contents) in &filled.files {
            preface += &format!("printf %s {} > \"$files\"/{name}\n", shell_word(contents));
        }
        let mut lines = Vec::new();
        for (name, value) in &filled.env {
            lines.push(format!("{name}={}", shell_word(value)));
        }
        lines.push(shell::quote(&self.agent.command));
        for option in &filled.options {
            let words: Vec<String> = option.iter().map(|word| shell_word(word)).collect();
            lines.push(format!("  {}", words.join(" ")));
        }
        if !self.own_args.is_empty() {
            lines.push(format!("  {}", shell::join(&self.own_args)));
        }
        format!("{preface}{}\n", lines.join(" \\\n"))
    }

    /// The user's command, changed to continue the agent's session on this model. `session` is its
    /// id, if the agent sent one. `None` if the recipe does not say how.
    pub(crate) fn resumed(
        &self,
        typed: &CommandLine,
        session: Option<&str>,
    ) -> Option<CommandLine> {
        let value = |name| match name {
            Placeholder::Session => Some(Piece::Text(session?.into())),
            name => self.value(name),
        };
        let words = self
            .agent
            .resume
            .iter()
            .find_map(|it| fill_all(it, &value))?;
        Some(CommandLine {
            args: words.iter().map(|word| text_of(word)).collect(),
            ..typed.with("--model", Some(&self.model.id))
        })
    }

    /// Fills what the agent always gets, and then `extra`.
    fn fill(&self, extra: &Setup, key: &Piece, folder: &Piece) -> Filled {
        let setups = [&self.agent.always, extra];
        let value = |name| match name {
            Placeholder::Key => Some(key.clone()),
            Placeholder::Files => Some(folder.clone()),
            name => self.value(name),
        };
        let env = fill_named(setups.iter().flat_map(|setup| &setup.env), &value);
        let value_or_env = |name| match name {
            Placeholder::Env => json_object(&env).map(Piece::Text),
            name => value(name),
        };
        let files = fill_named(setups.iter().flat_map(|it| &it.files), &value_or_env);
        let options = setups
            .iter()
            .flat_map(|setup| &setup.options)
            .filter(|option| !self.is_overridden(option))
            .filter_map(|option| fill_all(&option.words, &value))
            .collect();
        Filled {
            env,
            options,
            files,
        }
    }

    /// The values that are the same wherever the recipe is used.
    fn value(&self, name: Placeholder) -> Option<Piece> {
        let model = &self.model;
        Some(Piece::Text(match name {
            Placeholder::Url => self.root.clone(),
            Placeholder::Model => model.id.clone(),
            Placeholder::Window => model.context_window?.to_string(),
            Placeholder::OutputTokens => output_tokens(model)?.to_string(),
            Placeholder::InputTokens => {
                let window = model.context_window?;
                window.saturating_sub(output_tokens(model)?).to_string()
            }
            Placeholder::BackgroundModel => self.background.id.clone(),
            Placeholder::BackgroundWindow => self.background.context_window?.to_string(),
            Placeholder::BackgroundOutputTokens => output_tokens(&self.background)?.to_string(),
            Placeholder::Lean => self.agent.lean_text.clone()?,
            Placeholder::CodexCatalog => {
                json!({"models": codex_catalog::entries(std::slice::from_ref(model))}).to_string()
            }
            Placeholder::Key | Placeholder::Files | Placeholder::Env | Placeholder::Session => {
                return None;
            }
        }))
    }

    fn is_overridden(&self, option: &AgentOption) -> bool {
        let is_given = |flag: &String| self.own_args.iter().any(|arg| flag_of(arg) == flag);
        let mut rules = self.agent.overridden_by.iter();
        rules.any(|(flag, rivals)| *flag == option.flag && rivals.iter().any(is_given))
    }
}

fn fill_named<'a>(
    templates: impl Iterator<Item = &'a (String, Template)>,
    value: &dyn Fn(Placeholder) -> Option<Piece>,
) -> Vec<(String, Vec<Piece>)> {
    templates
        .filter_map(|(name, template)| Some((name.clone(), template.fill(value)?)))
        .collect()
}

/// `None` if any of the words lacks a value.
fn fill_all(
    words: &[Template],
    value: &dyn Fn(Placeholder) -> Option<Piece>,
) -> Option<Vec<Vec<Piece>>> {
    words.iter().map(|word| word.fill(value)).collect()
}

/// `None` if a value is one that only a shell can expand.
fn json_object(env: &[(String, Vec<Piece>)]) -> Option<String> {
    let mut object = Map::new();
    for (name, pieces) in env {
        if pieces.iter().any(|piece| matches!(piece, Piece::Shell(_))) {
            return None;
        }
        object.insert(name.clone(), text_of(pieces).into());
    }
    Some(Value::Object(object).to_string())
}

fn text_of(pieces: &[Piece]) -> String {
    let texts = pieces.iter().map(|piece| match piece {
        Piece::Text(text) => text.as_str(),
        Piece::Shell(expression) => expression,
    });
    texts.collect()
}

fn shell_word(pieces: &[Piece]) -> String {
    if pieces.is_empty() {
        return shell::quote("");
    }
    let quoted = pieces.iter().map(|piece| match piece {
        Piece::Text(text) => shell::quote(text),
        Piece::Shell(expression) => (*expression).into(),
    });
    quoted.collect()
}

/// The output limit to give an agent. Agents keep that much of the window free, so it is at most a
/// quarter of the window.
fn output_tokens(model: &Model) -> Option<u64> {
    let share = model
        .context_window
        .map(|window| (window / 4).clamp(1, USUAL_OUTPUT_TOKENS));
    share.into_iter().chain(model.max_output_tokens).min()
}
