//! `toolgate completions`: prints a completion script for a shell.

use std::process::ExitCode;

use clap_complete::Shell;
use toolgate_host::Error;

use super::output;

pub(crate) fn run(shell: Shell, mut command: clap::Command) -> Result<ExitCode, Error> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "toolgate", &mut script);
    output::print(&String::from_utf8_lossy(&script)).map(|()| ExitCode::SUCCESS)
}
