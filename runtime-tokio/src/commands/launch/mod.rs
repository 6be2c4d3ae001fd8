//! `toolgate launch`: starts a gateway or joins a running one, and runs a coding agent against it.

mod args;
mod child;
mod claude_settings;
mod process;

use std::io::Write;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;
use std::{env, fs, io};

use toolgate::{Host, Server, Settings, Tokio};
use toolgate_core::ErrorKind;
use toolgate_core::cli::{self, Agent, Answer, CommandLine, Shortfall, WindowPlan};
use toolgate_core::gateway::{Gateway, Model};
use toolgate_host::{Error, Log, fetch, lacks_server, new_secret};

pub(crate) use self::args::LaunchArgs;
use super::sessions::{Session, open_private};
use super::setup::{self, Ask};
use super::{output, start};

/// The model's name in a printed recipe, when there is no model server to ask for one.
const SOME_MODEL: &str = "MODEL";

const KEY_VARIABLE: &str = "TOOLGATE_API_KEY";

/// How long the dashboard's link stays on the screen before an agent covers it.
const TIME_TO_READ: Duration = Duration::from_secs(2);

pub(crate) async fn run(args: LaunchArgs) -> Result<ExitCode, Error> {
    match &args.gateway {
        Some(url) => join(&args, url).await,
        None if args.print => print(args).await,
        None => serve_agent(args).await,
    }
}

/// Runs the agent against a gateway that lasts as long as the agent does.
async fn serve_agent(mut args: LaunchArgs) -> Result<ExitCode, Error> {
    let command_line = args.command_line();
    if args.flags.get("LISTEN_ADDRESS").is_none() {
        args.flags.set("LISTEN_ADDRESS", "127.0.0.1:0");
    }
    if args.agent.is_some() && args.flags.get("HAND_OVER").is_none() {
        args.flags.set("HAND_OVER", "true");
    }
    let draft = args.flags.draft_settings()?;
    let agent = args.find_agent(Some(&draft))?;
    let program = process::find_program(&agent)?;
    // Without keys, other users of the machine could use this gateway.
    let mut token = String::new();
    if cli::admin_key(&draft).is_none() {
        let admin_key = new_secret()?;
        token = format!("#token={admin_key}");
        args.flags.set("API_KEY", admin_key);
    }
    setup::find_server(&mut args.flags).await?;
    let (mut settings, model) = settle_model(&args, &agent, &command_line).await?;
    // The agent never gets one of the user's keys, since the model can read its environment.
    let agent_key = new_secret()?;
    cli::add_agent_key(&mut settings, agent_key.clone());

    let mut session = begin_session(&settings);
    let (log, log_path) = open_log(args.log.as_deref(), session.as_ref())
        .map_err(|error| Error::caused("cannot open the log", &error))?;
    let _logging = Log::start(log, &settings);
    let server = Server::bind(settings).await?;
    let host = server.host().clone();
    let gateway = host.gateway();
    let url = root_url(server.address());
    let recipe = args.recipe(&agent, &url, &model, gateway);

    let pair = output::printable(&format!("{} on {}", agent.title, model.id));
    let link = format!("{url}/{token}");
    eprintln!("toolgate: starting {pair}");
    eprintln!("toolgate: the dashboard is at {link}");
    if let Some(session) = &mut session
        && session.publish(&format!("{link}  {pair}")).is_ok()
        && setup::has_terminal()
    {
        eprintln!("toolgate: `toolgate dashboard` in another terminal shows that link again");
    }
    if agent.is_full_screen && setup::has_terminal() {
        tokio::select! {
            () = tokio::time::sleep(TIME_TO_READ) => {}
            _ = tokio::signal::ctrl_c() => return Ok(ExitCode::from(130)),
        }
    }

    let mut outcome = Ok(0);
    let running = process::run(&program, &recipe, Some(&agent_key), gateway.settings());
    server.serve(async { outcome = running.await }).await;
    let status = outcome?;

    let mut lines = cli::summary(gateway);
    lines.push(format!("the gateway's log is in {}", from_home(&log_path)));
    if let Some(resume) = cli::resume_command(gateway, &recipe, &command_line) {
        lines.push(format!("to resume: {resume}"));
    }
    // The terminal may be gone, as after a hang-up, and the agent's status must still be passed on.
    let report = lines.iter().map(|line| format!("toolgate: {line}\n"));
    let _ = io::stderr().write_all(report.collect::<String>().as_bytes());
    Ok(ExitCode::from(status))
}

/// Chooses the model and sees to its window. Gives the settings to serve it with.
async fn settle_model(
    args: &LaunchArgs,
    agent: &Agent,
    command_line: &CommandLine,
) -> Result<(Settings, Model), Error> {
    let mut settings = args.flags.settings()?;
    for name in args.model.iter().chain(&args.background_model) {
        cli::note_typed_model(&mut settings, name);
    }
    // Copies of the settings share the model lists that this gateway fetches.
    let host = start(settings.clone()).await?;
    host.print_warnings();
    let ask = if args.choose { Ask::Again } else { Ask::Once };
    let name = args.model.as_deref();
    let mut model = setup::choose_model(&host, name, agent.min_window, ask).await?;
    match cli::plan_window(host.gateway(), agent, &model) {
        WindowPlan::Keep => {}
        WindowPlan::Set { tokens, note } => {
            eprintln!("toolgate: {note}");
            cli::set_window(&mut settings, host.gateway(), &mut model, tokens);
        }
        WindowPlan::Warn(warning) => eprintln!("warning: {warning}"),
        WindowPlan::Stop(shortfall) => {
            let others = cli::candidates(host.gateway(), agent.min_window);
            return Err(explain(&shortfall, &host, command_line, &others).await);
        }
    }
    Ok((settings, model))
}

async fn explain(
    shortfall: &Shortfall,
    host: &Host<Tokio>,
    command_line: &CommandLine,
    others: &[cli::Candidate],
) -> Error {
    let mut answer = Vec::new();
    if let Some(question) = shortfall.question()
        && let Answer::Whole(200, body) = fetch(host.runtime(), question).await
    {
        answer = body;
    }
    Error::new(shortfall.message(command_line, others, &answer))
}

/// Uses a gateway that is running. It is asked for its models as any upstream would be.
async fn join(args: &LaunchArgs, url: &str) -> Result<ExitCode, Error> {
    // Only recipes are taken from the config file, so a built-in agent does not need it to be valid.
    let own_settings = args.flags.draft_settings();
    let agent = match (args.find_agent(own_settings.as_ref().ok()), &own_settings) {
        (Err(_), Err(error)) => return Err(Error::new(error.to_string())),
        (agent, _) => agent?,
    };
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
    // A gateway lists its main model first.
    let first = cli::first_listed(gateway);
    let model = cli::model_for_agent(gateway, args.model.as_deref().or(first.as_deref()), Ok(()))?;
    let root = settings.upstream_url().trim_end_matches("/v1");
    let recipe = args.recipe(&agent, root, &model, gateway);
    match cli::plan_window(gateway, &agent, &model) {
        WindowPlan::Stop(shortfall) if !args.print => {
            return Err(explain(&shortfall, &host, &args.command_line(), &[]).await);
        }
        plan => warn_of(&plan),
    }
    if args.print {
        return output::print(&recipe.snippet(key.is_some())).map(|()| ExitCode::SUCCESS);
    }
    let program = process::find_program(&agent)?;
    let secrets = own_settings.as_ref().unwrap_or(settings);
    let status = process::run(&program, &recipe, key, secrets).await?;
    Ok(ExitCode::from(status))
}

/// Prints the recipe for a `toolgate serve` with the same flags. It works with no server too.
async fn print(mut args: LaunchArgs) -> Result<ExitCode, Error> {
    let draft = args.flags.draft_settings()?;
    let agent = args.find_agent(Some(&draft))?;
    if args.model.is_none() && setup::find_server(&mut args.flags).await.is_err() {
        eprintln!("warning: no model server was found; pass --model or --upstream");
    }
    let host = start(args.flags.draft_settings()?).await?;
    host.print_warnings();
    let gateway = host.gateway();
    let name = args.model.as_deref();
    if !lacks_server(gateway.settings())
        && let Err(error) = host.run(Gateway::refresh_models).await
    {
        eprintln!("warning: {error}");
    }
    let chosen = setup::model_name(gateway, name, agent.min_window, Ask::Never)?;
    let model = cli::model_for_agent(gateway, chosen.as_deref(), Ok(()))
        .unwrap_or_else(|_| gateway.resolve_model(SOME_MODEL));
    warn_of(&cli::plan_window(gateway, &agent, &model));
    let recipe = args.recipe(&agent, &root_url(draft.listen), &model, gateway);
    output::print(&recipe.snippet(cli::admin_key(&draft).is_some()))?;
    Ok(ExitCode::SUCCESS)
}

/// Tells the user of a plan that this process cannot carry out, because the gateway is another's.
fn warn_of(plan: &WindowPlan) {
    match plan {
        WindowPlan::Keep => {}
        WindowPlan::Set { tokens, .. } => eprintln!(
            "warning: for a window that fits, pass --context-window {tokens} here and to `toolgate serve`"
        ),
        WindowPlan::Warn(warning) => eprintln!("warning: {warning}"),
        WindowPlan::Stop(shortfall) => eprintln!("warning: {}", shortfall.problem()),
    }
}

/// `None` if there is no data folder that can be written. The agent can run without one.
fn begin_session(settings: &Settings) -> Option<Session> {
    let data_dir = settings.data_dir.as_ref()?;
    match Session::begin(data_dir) {
        Ok(session) => Some(session),
        Err(error) => {
            eprintln!(
                "warning: cannot keep logs in {}: {error}",
                data_dir.display()
            );
            None
        }
    }
}

/// The agent owns the terminal, so the gateway logs to a file.
fn open_log(given: Option<&Path>, session: Option<&Session>) -> io::Result<(fs::File, PathBuf)> {
    if let Some(path) = given {
        return Ok((open_private(path)?, path.into()));
    }
    if let Some(path) = session.map(Session::log_path)
        && let Ok(file) = open_private(&path)
    {
        return Ok((file, path));
    }
    let mut builder = tempfile::Builder::new();
    Ok(builder
        .prefix("toolgate-")
        .suffix(".log")
        .tempfile()?
        .keep()?)
}

/// `path`, with `~` for the user's home folder where a shell would understand that.
fn from_home(path: &Path) -> String {
    let below_home = env::home_dir().and_then(|home| path.strip_prefix(home).ok());
    match below_home {
        Some(rest) if cfg!(unix) => format!("~/{}", rest.display()),
        _ => path.display().to_string(),
    }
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
