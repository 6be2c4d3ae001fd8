//! The `toolgate-async-std` command.

use std::io;
use std::process::ExitCode;

use async_signal::{Signal, Signals};
use clap::Parser;
use toolgate_async_std::{AsyncStd, Server};
use toolgate_host::{Error, Flags, Log, find_server, require_admin_token, until_signalled};

#[cfg(all(feature = "jemalloc", target_os = "linux"))]
toolgate_host::use_jemalloc!();

/// The toolgate gateway on async-std and surf.
#[derive(Debug, Parser)]
#[command(version, propagate_version = true, max_term_width = 110)]
enum AsyncStdCli {
    /// Serve the Anthropic, OpenAI and Ollama APIs in front of a model server
    Serve(Flags),
}

fn main() -> ExitCode {
    let AsyncStdCli::Serve(flags) = AsyncStdCli::parse();
    async_std::task::block_on(serve(flags)).unwrap_or_else(|error| error.report())
}

async fn serve(mut flags: Flags) -> Result<ExitCode, Error> {
    let findings = find_server(&mut flags, AsyncStd::new).await?;
    let mut settings = flags.settings()?;
    let _log = Log::start(io::stderr(), &settings);
    require_admin_token(&mut settings)?;
    let wanted: &[Signal] = if cfg!(unix) {
        &[Signal::Int, Signal::Term]
    } else {
        &[Signal::Int]
    };
    let signals = listen_for(wanted)?;
    // With no file to read, SIGHUP ends the process as it does any other.
    let has_file = cfg!(unix) && settings.config_file.is_some();
    let hangups = listen_for(if has_file { &[Signal::Hup] } else { &[] })?;
    let server = Server::bind(settings).await?;
    server.host().log_findings(&findings);
    server.host().log_warnings();
    server.host().log_dashboard_link(server.address());
    server.host().reload_on(hangups);
    Ok(until_signalled(signals, |stop| server.serve(stop)).await)
}

fn listen_for(signals: &[Signal]) -> Result<Signals, Error> {
    Signals::new(signals).map_err(|error| Error::caused("cannot listen for signals", &error))
}
