//! `toolgate launch`: starts a gateway or joins a running one, and runs a coding agent against it.

use std::io::Write;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::{env, fs, io};

use tempfile::Builder;
use tokio::process::Command;
use toolgate::{Server, Settings};
use toolgate_core::ErrorKind;
use toolgate_core::cli::{self, Agent, Recipe};
use toolgate_core::gateway::{Gateway, Model};
use toolgate_host::{Error, Flags, Log, new_secret};

use super::{child, claude_settings, output, start};

/// The model's name in a printed recipe, when there is no model server to ask for one.
const SOME_MODEL: &str = "MODEL";

const KEY_VARIABLE: &str = "TOOLGATE_API_KEY";

#[derive(Debug, clap::Args)]
#[command(
    override_usage = "toolgate launch [OPTIONS] <AGENT> [-- <ARGS>...]\n       toolgate launch [OPTIONS] -- <COMMAND>..."
)]
pub(crate) struct LaunchArgs {
    /// claude, codex, opencode or qwen
    #[arg(required_unless_present = "agent_args")]
    agent: Option<Agent>,
    /// The model to use (default: the model map's * target, else the server's first chat model)
    #[arg(long, short, value_name = "NAME")]
    model: Option<String>,
    /// The model for background work (default: that of a route for haiku, else the main one)
    #[arg(long, value_name = "NAME")]
    background_model: Option<String>,
    /// Use the gateway that runs at this URL, with the key in TOOLGATE_API_KEY or --api-key
    #[arg(long, value_name = "URL")]
    gateway: Option<String>,
    /// Start nothing; print the shell command that points the agent at `toolgate serve`
    #[arg(long)]
    print: bool,
    /// Append the gateway's log to this file (default: a temporary one, kept if the agent fails)
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// Passed on to the agent; with no agent, a command to run with the variables of both vendors' SDKs
    #[arg(last = true, value_name = "ARGS")]
    agent_args: Vec<String>,
    #[command(flatten)]
    flags: Flags,
}

pub(crate) async fn run(mut args: LaunchArgs) -> Result<ExitCode, Error> {
    if let Some(url) = &args.gateway {
        return join(&args, url).await;
    }
    if args.print {
        return print(args).await;
    }
    if args.flags.get("LISTEN_ADDRESS").is_none() {
        args.flags.set("LISTEN_ADDRESS", "127.0.0.1:0");
    }
    if args.agent.is_some() && args.flags.get("HAND_OVER").is_none() {
        args.flags.set("HAND_OVER", "true");
    }
    let mut settings = args.flags.settings()?;
    let mut dashboard_key = None;
    let agent_key = match cli::admin_key(&settings) {
        Some(key) => key.to_owned(),
        // Generate keys, so that other users of the machine cannot use this gateway. The agent's
        // key is not the admin's, since the model can read it.
        None => {
            let admin = dashboard_key.insert(new_secret()?);
            let agent = new_secret()?;
            args.flags.set("API_KEY", format!("{admin},{agent}"));
            settings = args.flags.settings()?;
            agent
        }
    };
    for name in args.model.iter().chain(&args.background_model) {
        cli::note_typed_model(&mut settings, name);
    }
    let program = find_program(&args)?;
    let log = LogFile::open(args.log.as_deref())
        .map_err(|error| Error::caused("cannot open the log", &error))?;
    let _logging = Log::start(Arc::clone(&log.file), &settings);

    let server = Server::bind(settings).await?;
    let host = server.host().clone();
    host.print_warnings();
    let listed = host.run(Gateway::refresh_models).await;
    let model = cli::model_for_agent(host.gateway(), args.model.as_deref(), listed)?;
    let url = root_url(server.address());
    let recipe = recipe(&args, &url, &model, host.gateway());
    eprintln!(
        "toolgate: serving {:?} on {url}, logging to {}",
        model.id,
        log.path.display()
    );
    if let Some(key) = dashboard_key {
        eprintln!("toolgate: the dashboard is at {url}/#token={key}");
    }

    let settings = host.gateway().settings();
    let mut outcome = Ok(0);
    server
        .serve(async {
            outcome = run_program(&args, &program, &recipe, Some(&agent_key), settings).await
        })
        .await;
    let status = outcome?;
    if status != 0 {
        log.keep();
    }
    Ok(ExitCode::from(status))
}

/// Uses a gateway that is running. It is asked for its models as any upstream would be.
async fn join(args: &LaunchArgs, url: &str) -> Result<ExitCode, Error> {
    let keys = env::var(KEY_VARIABLE)
        .ok()
        .filter(|key| !key.trim().is_empty());
    let key = keys
        .as_deref()
        .or(args.flags.get("API_KEY"))
        .and_then(|keys| keys.split(',').next())
        .map(str::trim);
    let given = |variable| (variable, args.flags.get(variable).unwrap_or_default());
    let pairs = [
        ("UPSTREAM_URL", url),
        ("UPSTREAM_API_KEY", key.unwrap_or_default()),
    ];
    let settings = Settings::from_pairs(
        &[pairs, [given("CONTEXT_WINDOW"), given("MAX_OUTPUT_TOKENS")]].concat(),
    )
    .map_err(|_| {
        Error::new("--gateway needs a URL such as http://127.0.0.1:3000, and a key in ASCII")
    })?;
    let host = start(settings).await?;
    let gateway = host.gateway();
    let settings = gateway.settings();
    host.run(Gateway::refresh_models).await.map_err(|error| {
        Error::new(match error.kind {
            ErrorKind::Authentication => {
                format!("the gateway wants one of its keys: set {KEY_VARIABLE}")
            }
            kind => format!(
                "no gateway answers at {} ({kind}): start `toolgate serve`, or check --gateway",
                settings.upstream_url()
            ),
        })
    })?;
    let model = cli::model_for_agent(gateway, args.model.as_deref(), Ok(()))?;
    let recipe = recipe(
        args,
        settings.upstream_url().trim_end_matches("/v1"),
        &model,
        gateway,
    );
    if args.print {
        return output::print(&recipe.snippet(key.is_some())).map(|()| ExitCode::SUCCESS);
    }
    run_program(args, &find_program(args)?, &recipe, key, settings)
        .await
        .map(ExitCode::from)
}

async fn print(mut args: LaunchArgs) -> Result<ExitCode, Error> {
    let has_upstream = args
        .flags
        .get("UPSTREAM_URL")
        .or(args.flags.get("TOOLGATE_CONFIG"))
        .is_some();
    if !has_upstream {
        // The settings require an upstream, but nothing is sent to this one.
        args.flags.set("UPSTREAM_URL", "http://upstream.invalid");
    }
    let host = start(args.flags.settings()?).await?;
    host.print_warnings();
    let gateway = host.gateway();
    let listed = if has_upstream {
        host.run(Gateway::refresh_models).await
    } else {
        Ok(())
    };
    let model =
        cli::model_for_agent(gateway, args.model.as_deref(), listed).unwrap_or_else(|error| {
            if has_upstream {
                eprintln!("warning: {error}");
            } else {
                eprintln!("warning: pass --model, or --upstream to have the model server asked");
            }
            cli::model_for_agent(gateway, args.model.as_deref(), Ok(()))
                .unwrap_or_else(|_| gateway.resolve_model(SOME_MODEL))
        });
    let recipe = recipe(&args, &root_url(gateway.settings().listen), &model, gateway);
    output::print(&recipe.snippet(cli::admin_key(gateway.settings()).is_some()))?;
    Ok(ExitCode::SUCCESS)
}

fn recipe(args: &LaunchArgs, url: &str, model: &Model, gateway: &Gateway) -> Recipe {
    let named = args
        .background_model
        .as_deref()
        .and_then(|name| cli::model_for_agent(gateway, Some(name), Ok(())).ok());
    let has_routes = args.gateway.is_some() || gateway.settings().config_file.is_some();
    let background = match named {
        None if has_routes => cli::background_model(gateway),
        named => named,
    };
    let recipe = args.agent.map_or_else(
        || Recipe::for_any_program(url, model),
        |it| Recipe::new(it, url, model),
    );
    let recipe = recipe.with_background_model(background.as_ref().unwrap_or(model));
    if let Some(warning) = recipe.warning() {
        eprintln!("warning: {warning}");
    }
    let mut mode = None;
    if args.agent == Some(Agent::Claude) {
        mode = claude_settings::permission_mode(&args.agent_args);
    }
    if mode.as_deref() == Some("auto") {
        eprintln!(
            "warning: your Claude Code settings choose the permission mode auto, which works only \
             with Anthropic's own API; pass `-- --permission-mode MODE` for another"
        );
    }
    recipe
        .with_permission_mode(mode)
        .with_args(args.agent_args.clone())
}

fn find_program(args: &LaunchArgs) -> Result<PathBuf, Error> {
    let command = args
        .agent_args
        .first()
        .map(String::as_str)
        .unwrap_or_default();
    which::which(args.agent.map_or(command, |agent| agent.as_str())).map_err(|_| {
        Error::new(match args.agent {
            Some(agent) => {
                format!(
                    "{agent} is not on PATH; install it with `npm install -g {}`",
                    agent.package()
                )
            }
            None => format!("{command:?} is not a program, here or on PATH"),
        })
    })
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

/// Gives the status to exit with.
async fn run_program(
    args: &LaunchArgs,
    program: &Path,
    recipe: &Recipe,
    key: Option<&str>,
    settings: &Settings,
) -> Result<u8, Error> {
    let unwritable = |error| Error::caused("cannot write the agent's temporary settings", &error);
    let mut file = Builder::new()
        .prefix("toolgate-")
        .suffix(".json")
        .tempfile()
        .map_err(unwritable)?;
    let launch = recipe.launch(key, &file.path().to_string_lossy());
    file.write_all(launch.settings.unwrap_or_default().as_bytes())
        .map_err(unwritable)?;

    // Windows lets some programs read a file only once its writer has closed it.
    let _removed_at_the_end = file.into_temp_path();

    let mut command = Command::new(program);
    // Remove the gateway's secrets, since the model can read the agent's environment.
    for name in cli::secret_variables(settings) {
        command.env_remove(name);
    }
    for name in ["UPSTREAM_URL", "TOOLGATE_UPSTREAM_URL"] {
        // A query may hold a key.
        if let Some((base, _)) = env::var(name).unwrap_or_default().split_once('?') {
            command.env(name, base);
        }
    }
    // With no agent, the first argument is the program.
    command
        .args(launch.args.iter().skip(usize::from(args.agent.is_none())))
        .envs(launch.env);
    // Exempt loopback from any proxy, which could not reach this machine's gateway.
    let exempt = ["no_proxy", "NO_PROXY"]
        .iter()
        .find_map(|name| env::var(name).ok().filter(|list| !list.is_empty()));
    let exempt = match exempt.as_deref() {
        None => "127.0.0.1".to_owned(),
        Some("*") => "*".to_owned(),
        Some(list) => format!("{list},127.0.0.1"),
    };
    command.env("no_proxy", &exempt).env("NO_PROXY", &exempt);
    child::run(command)
        .await
        .map_err(|error| Error::caused(format!("cannot run {}", program.display()), &error))
}

/// The agent owns the terminal, so the gateway logs to a file.
struct LogFile {
    file: Arc<fs::File>,
    path: PathBuf,
    temporary: Option<tempfile::TempPath>,
}

impl LogFile {
    fn open(path: Option<&Path>) -> io::Result<Self> {
        if let Some(path) = path {
            let file = fs::File::options().create(true).append(true).open(path)?;
            return Ok(Self {
                file: Arc::new(file),
                path: path.to_owned(),
                temporary: None,
            });
        }
        let (file, path) = Builder::new()
            .prefix("toolgate-")
            .suffix(".log")
            .tempfile()?
            .into_parts();
        Ok(Self {
            file: Arc::new(file),
            path: path.to_path_buf(),
            temporary: Some(path),
        })
    }

    fn keep(self) {
        if self.temporary.is_none_or(|path| path.keep().is_ok()) {
            eprintln!(
                "toolgate: the agent failed; the gateway's log is in {}",
                self.path.display()
            );
        }
    }
}
