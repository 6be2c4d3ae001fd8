//! The `toolgate` command.

#[cfg(all(feature = "jemalloc", target_os = "linux"))]
mod allocator;
mod commands;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tokio::runtime::Builder;
use toolgate_host::{Error, rest_in_burst};

/// Sits between coding agents and open models, and makes tool calls arrive whole, once and never guessed.
#[derive(Debug, Parser)]
#[command(version, propagate_version = true, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Serve the Anthropic and OpenAI APIs in front of a model server
    Serve(toolgate_host::Flags),
    /// Run a coding agent on your model, through a gateway that lasts as long as it does
    Launch(commands::launch::Args),
    /// Check a model server, and say which flags to use with it
    Doctor(commands::doctor::Args),
    /// Run a recorded turn or stream through the parser, and print its events
    Replay(commands::replay::Args),
    /// Show the gateway mending faulty streams; needs no model, key or network
    Demo,
}

fn main() -> ExitCode {
    let command = Cli::parse().command;
    let runtime = Builder::new_multi_thread().enable_all().on_thread_park(rest_in_burst).build();
    let runtime = runtime.map_err(|error| Error::caused("cannot start the runtime", &error));
    runtime.and_then(|runtime| runtime.block_on(run(command))).unwrap_or_else(|error| error.report())
}

async fn run(command: Command) -> Result<ExitCode, Error> {
    match command {
        Command::Serve(flags) => commands::serve::run(&flags).await,
        Command::Launch(args) => commands::launch::run(args).await,
        Command::Doctor(args) => commands::doctor::run(&args).await,
        Command::Replay(args) => commands::replay::run(&args),
        Command::Demo => commands::demo::run().await,
    }
}
