//! The `toolgate` command.

mod commands;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use tokio::runtime::Runtime;
use toolgate_host::Error;

#[cfg(all(feature = "jemalloc", target_os = "linux"))]
toolgate_host::use_jemalloc!();

const EXAMPLES: &str = "\
Examples:
  toolgate launch claude                    Start Claude Code on a local model
  toolgate eval                             See whether toolgate helps a model
  toolgate serve --upstream localhost:8080  Run a gateway for any client";

/// Sits between coding agents and open models, and makes tool calls arrive whole, once and never guessed.
#[derive(Debug, Parser)]
#[command(version, propagate_version = true, max_term_width = 110, after_help = EXAMPLES)]
enum Cli {
    /// Serve the Anthropic, OpenAI and Ollama APIs in front of a model server
    Serve(toolgate_host::Flags),
    /// Run a coding agent on your model, through a gateway that lasts as long as it does
    Launch(commands::launch::LaunchArgs),
    /// Print the dashboard's link for each `launch` that is running
    Dashboard(toolgate_host::Flags),
    /// Check a model server, and say which flags to use with it
    Doctor(commands::doctor::DoctorArgs),
    /// Score models on multi-step tasks, directly and through the gateway
    Eval(commands::eval::EvalArgs),
    /// Run a recorded turn or stream through the parser, and print its events
    Replay(commands::replay::ReplayArgs),
    /// Show the gateway repairing faulty streams; needs no model, key or network
    Demo,
    /// Print a shell's script for completing these commands
    Completions { shell: clap_complete::Shell },
}

fn main() -> ExitCode {
    let command = Cli::parse();
    let runtime = Runtime::new().map_err(|error| Error::caused("cannot start the runtime", &error));
    runtime
        .and_then(|runtime| runtime.block_on(run(command)))
        // An error may quote a server, as when it lists the models.
        .unwrap_or_else(|error| {
            Error::new(commands::output::printable(&error.to_string())).report()
        })
}

async fn run(command: Cli) -> Result<ExitCode, Error> {
    match command {
        Cli::Serve(flags) => commands::serve::run(flags).await,
        Cli::Launch(args) => commands::launch::run(args).await,
        Cli::Dashboard(flags) => commands::sessions::print_links(&flags),
        Cli::Doctor(args) => commands::doctor::run(args).await,
        Cli::Eval(args) => commands::eval::run(args).await,
        Cli::Replay(args) => commands::replay::run(&args),
        Cli::Demo => commands::demo::run().await,
        Cli::Completions { shell } => commands::completions::run(shell, Cli::command()),
    }
}
