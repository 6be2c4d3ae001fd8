//! The `toolgate` command.

mod commands;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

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

#[tokio::main]
async fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Serve(flags) => commands::serve::run(&flags).await,
        Command::Launch(args) => commands::launch::run(args).await,
        Command::Doctor(args) => commands::doctor::run(&args).await,
        Command::Replay(args) => commands::replay::run(&args),
        Command::Demo => commands::demo::run().await,
    };
    outcome.unwrap_or_else(|error| error.report())
}
