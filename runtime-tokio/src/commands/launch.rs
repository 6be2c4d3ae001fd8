//! `toolgate launch`.

use std::io::Write;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::{env, fs, io};

use tempfile::{Builder, NamedTempFile};
use tokio::process::Command;
use toolgate::{Host, Server, Tokio};
use toolgate_core::gateway::{Agent, Gateway, Model, Recipe};
use toolgate_host::{Error, Flags, log_to};

use super::{child, output};

/// Stands in a printed recipe when there is no model server to ask.
const SOME_MODEL: &str = "MODEL";

#[derive(Debug, clap::Args)]
pub(crate) struct LaunchArgs {
    /// claude, codex, opencode or qwen
    agent: Agent,
    /// The model to use (default: the model map's fallback, else the server's first chat model)
    #[arg(long, short, value_name = "NAME")]
    model: Option<String>,
    /// Start nothing; print the shell command that points the agent at `toolgate serve`
    #[arg(long)]
    print: bool,
    /// Append the gateway's log to this file (default: a temporary one, kept if the agent fails)
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// Passed on to the agent
    #[arg(last = true, value_name = "ARGS")]
    agent_args: Vec<String>,
    #[command(flatten)]
    flags: Flags,
}

pub(crate) async fn run(mut args: LaunchArgs) -> Result<ExitCode, Error> {
    if args.print {
        return print(args).await;
    }
    if args.flags.get("LISTEN_ADDRESS").is_none() {
        args.flags.set("LISTEN_ADDRESS", "127.0.0.1:0");
    }
    let mut settings = args.flags.settings()?;
    settings.hand_over.get_or_insert(true);
    let program = which::which(args.agent.as_str()).map_err(|_| {
        let (agent, package) = (args.agent, args.agent.package());
        Error::new(format!("{agent} is not on PATH; install it with `npm install -g {package}`"))
    })?;
    let log = Log::open(args.log.as_deref()).map_err(|error| Error::caused("cannot open the log", &error))?;
    log_to(Arc::clone(&log.file), settings.log_level);

    let server = Server::bind(settings).await?;
    let listed = server.host().run(Gateway::refresh_models).await;
    let model = server.host().gateway().model_for_agent(args.model.as_deref(), listed)?;
    let url = root_url(server.address());
    let recipe = recipe(&args, &url, &model);
    eprintln!("toolgate: serving {:?} on {url}, logging to {}", model.id, log.path.display());

    let key = server.host().gateway().settings().admin_key();
    let (command, _settings_file) = command(&program, &recipe, key)
        .map_err(|error| Error::caused("cannot write the agent's temporary settings", &error))?;
    let mut outcome = Ok(0);
    server.serve(async { outcome = child::run(command).await }).await;
    let status =
        outcome.map_err(|error| Error::caused(format!("cannot run {}", program.display()), &error))?;
    if status != 0 {
        log.keep();
    }
    Ok(ExitCode::from(status))
}

async fn print(mut args: LaunchArgs) -> Result<ExitCode, Error> {
    let has_upstream = args.flags.get("UPSTREAM_URL").is_some();
    if !has_upstream {
        // Settings need one, but nothing is sent to it.
        args.flags.set("UPSTREAM_URL", "http://upstream.invalid");
    }
    let settings = args.flags.settings()?;
    let runtime = Tokio::new(&settings)?;
    let host = Host::start(settings, runtime).await?;
    let gateway = host.gateway();
    let listed = if has_upstream { host.run(Gateway::refresh_models).await } else { Ok(()) };
    let model = gateway.model_for_agent(args.model.as_deref(), listed).unwrap_or_else(|error| {
        match has_upstream {
            true => eprintln!("warning: {error}"),
            false => eprintln!("warning: pass --model, or --upstream to have the model server asked"),
        }
        let name = args.model.as_deref().unwrap_or(SOME_MODEL);
        gateway.resolve_model(name)
    });
    let recipe = recipe(&args, &root_url(gateway.settings().listen), &model);
    output::print(&recipe.snippet(gateway.settings().admin_key().is_some()))?;
    Ok(ExitCode::SUCCESS)
}

fn recipe(args: &LaunchArgs, url: &str, model: &Model) -> Recipe {
    let recipe = Recipe::new(args.agent, url, model).with_args(args.agent_args.clone());
    if let Some(warning) = recipe.warning() {
        eprintln!("warning: {warning}");
    }
    recipe
}

fn root_url(mut address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            Ipv6Addr::LOCALHOST.into()
        });
    }
    format!("http://{address}")
}

/// The agent's command, and the private file that must outlive it.
fn command(program: &Path, recipe: &Recipe, key: Option<&str>) -> io::Result<(Command, NamedTempFile)> {
    let mut file = Builder::new().prefix("toolgate-").suffix(".json").tempfile()?;
    let launch = recipe.launch(key, &file.path().to_string_lossy());
    file.write_all(launch.settings.unwrap_or_default().as_bytes())?;

    let mut command = Command::new(program);
    // The agent shows its environment to the model whenever the model asks.
    command.args(launch.args).envs(launch.env).env_remove("UPSTREAM_API_KEY");
    // A proxy elsewhere cannot reach this machine's gateway.
    let exempt =
        ["no_proxy", "NO_PROXY"].iter().find_map(|name| env::var(name).ok().filter(|list| !list.is_empty()));
    let exempt = match exempt.as_deref() {
        None => "127.0.0.1".to_owned(),
        Some("*") => "*".to_owned(),
        Some(list) => format!("{list},127.0.0.1"),
    };
    command.env("no_proxy", &exempt).env("NO_PROXY", &exempt);
    Ok((command, file))
}

/// The agent owns the terminal, so the gateway logs to a file.
struct Log {
    file: Arc<fs::File>,
    path: PathBuf,
    temporary: Option<tempfile::TempPath>,
}

impl Log {
    fn open(path: Option<&Path>) -> io::Result<Self> {
        if let Some(path) = path {
            let file = fs::File::options().create(true).append(true).open(path)?;
            return Ok(Self { file: Arc::new(file), path: path.to_owned(), temporary: None });
        }
        let (file, path) = Builder::new().prefix("toolgate-").suffix(".log").tempfile()?.into_parts();
        Ok(Self { file: Arc::new(file), path: path.to_path_buf(), temporary: Some(path) })
    }

    fn keep(self) {
        if self.temporary.is_none_or(|path| path.keep().is_ok()) {
            eprintln!("toolgate: the agent failed; the gateway's log is in {}", self.path.display());
        }
    }
}
