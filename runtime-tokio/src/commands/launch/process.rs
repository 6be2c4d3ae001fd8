//! Builds the agent's process: its program, its private files and its environment.

use std::env;
use std::io::Write;
use std::path::{Path, PathBuf};

use tokio::process::Command;
use toolgate::Settings;
use toolgate_core::cli::{self, Agent, Recipe};
use toolgate_host::Error;

use super::child;
use crate::commands::sessions::open_private;

pub(super) fn find_program(agent: &Agent) -> Result<PathBuf, Error> {
    let command = &agent.command;
    which::which(command).map_err(|_| {
        Error::new(match &agent.install {
            Some(install) => format!("{command} is not on PATH; install it with `{install}`"),
            None => format!("{command:?} is not a program, here or on PATH"),
        })
    })
}

/// Runs `program` as `recipe` says, and gives the status to exit with.
pub(super) async fn run(
    program: &Path,
    recipe: &Recipe<'_>,
    key: Option<&str>,
    settings: &Settings,
) -> Result<u8, Error> {
    let unwritable = |error| Error::caused("cannot write the agent's temporary settings", &error);
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    let folder = builder.prefix("toolgate-").tempdir().map_err(unwritable)?;
    let launch = recipe.launch(key, &folder.path().to_string_lossy());
    for (name, contents) in &launch.files {
        open_private(&folder.path().join(name))
            .and_then(|mut file| file.write_all(contents.as_bytes()))
            .map_err(unwritable)?;
    }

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
    command.args(launch.args).envs(launch.env);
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
