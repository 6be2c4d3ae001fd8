//! The arguments of `toolgate launch`, and the agent and recipe that they ask for.

use std::path::PathBuf;

use toolgate::Settings;
use toolgate_core::cli::{self, Agent, CommandLine, Recipe};
use toolgate_core::gateway::{Gateway, Model};
use toolgate_host::{Error, Flags};

use super::claude_settings;

#[derive(Debug, clap::Args)]
#[command(
    override_usage = "toolgate launch [OPTIONS] <AGENT> [-- <ARGS>...]\n       toolgate launch [OPTIONS] -- <COMMAND>..."
)]
pub(crate) struct LaunchArgs {
    #[arg(required_unless_present = "agent_args", help = agents_help())]
    pub(super) agent: Option<String>,
    /// The model to use (default: the model map's * target, else the one you pick, else the best that is listed)
    #[arg(long, short, value_name = "NAME")]
    pub(super) model: Option<String>,
    /// Pick the model again, though a choice is remembered for this server
    #[arg(long, conflicts_with_all = ["model", "gateway", "print"])]
    pub(super) choose: bool,
    /// The model for background work (default: that of a route for haiku, else the main one)
    #[arg(long, value_name = "NAME")]
    pub(super) background_model: Option<String>,
    /// Give the agent only its basic tools, so that a local model reads its requests sooner
    #[arg(long)]
    pub(super) lean: bool,
    /// Use the gateway that runs at this URL, with the key in TOOLGATE_API_KEY or --api-key
    #[arg(long, value_name = "URL")]
    pub(super) gateway: Option<String>,
    /// Start nothing; print the shell command that points the agent at `toolgate serve`
    #[arg(long)]
    pub(super) print: bool,
    /// Append the gateway's log to this file (default: a new one in the folder sessions of --data-dir)
    #[arg(long, value_name = "FILE")]
    pub(super) log: Option<PathBuf>,
    /// Passed on to the agent; with no agent, a command to run with the variables of both vendors' SDKs
    #[arg(last = true, value_name = "ARGS")]
    pub(super) agent_args: Vec<String>,
    #[command(flatten)]
    pub(super) flags: Flags,
}

fn agents_help() -> String {
    let names: Vec<&str> = cli::built_in_agents().iter().map(|it| &*it.name).collect();
    format!("{}, or one of the config file's", names.join(", "))
}

impl LaunchArgs {
    /// The agent to run. `settings` have the config file's own recipes.
    pub(super) fn find_agent(&self, settings: Option<&Settings>) -> Result<Agent, Error> {
        let mut agent = match &self.agent {
            Some(name) => cli::find_agent(settings, name)?,
            None => Agent::any_program(self.agent_args.first().map_or("", String::as_str)),
        };
        if self.lean {
            match agent.made_lean() {
                Some(lean) => agent = lean,
                None => eprintln!("warning: {} has no options for --lean", agent.title),
            }
        }
        if agent.name == "claude"
            && let Some(mode) = claude_settings::permission_mode(&self.agent_args)
        {
            agent.remove_option("--permission-mode");
            if mode == "auto" {
                eprintln!(
                    "warning: your Claude Code settings choose the permission mode auto, which works only \
                     with Anthropic's own API; pass `-- --permission-mode MODE` for another"
                );
            }
        }
        Ok(agent)
    }

    /// The recipe for `model`, on the gateway whose root is `url`.
    pub(super) fn recipe<'a>(
        &self,
        agent: &'a Agent,
        url: &str,
        model: &Model,
        gateway: &Gateway,
    ) -> Recipe<'a> {
        let has_routes = self.gateway.is_some() || gateway.settings().config_file.is_some();
        let background = match &self.background_model {
            Some(name) => cli::model_for_agent(gateway, Some(name), Ok(())).ok(),
            None if has_routes => cli::background_model(gateway),
            None => None,
        };
        // With no agent, the first argument is the program.
        let own_args = self
            .agent_args
            .iter()
            .skip(usize::from(self.agent.is_none()));
        Recipe::new(agent, url, model)
            .with_background_model(background.as_ref().unwrap_or(model))
            .with_args(own_args.cloned().collect())
    }

    /// The command as the user typed it, without its secrets. Call it before any flag is set.
    pub(super) fn command_line(&self) -> CommandLine {
        let log = self.log.as_ref().map(|path| path.display().to_string());
        let gateway = self.gateway.as_deref().map(Flags::without_query);
        let mut options = Vec::new();
        for (flag, value) in [
            ("--gateway", gateway),
            ("--model", self.model.clone()),
            ("--background-model", self.background_model.clone()),
            ("--log", log),
        ] {
            if value.is_some() {
                options.push((flag.to_owned(), value));
            }
        }
        if self.lean {
            options.push(("--lean".into(), None));
        }
        for (flag, value) in self.flags.typed_without_secrets() {
            options.push((flag, Some(value)));
        }
        CommandLine {
            agent: self.agent.clone(),
            options,
            args: self.agent_args.clone(),
        }
    }
}
