//! What a command does before it can ask a model: it finds the server, and chooses the model with
//! the user. The rules are the core's; this module has the terminal and the file.

use std::env;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use dialoguer::Select;
use dialoguer::console::Term;
use toolgate::{Host, Settings, Tokio};
use toolgate_core::cli::{self, Candidate, Remembered};
use toolgate_core::gateway::{Gateway, Model, SaveMode};
use toolgate_host::{Error, Flags, files};

/// The most rows that the picker shows at once.
const PAGE_ROWS: usize = 15;

/// When the user is asked to pick a model. Nobody is asked without a terminal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ask {
    Never,
    /// Unless a choice is remembered for this server.
    Once,
    Again,
}

/// If `flags` name no model server, finds one on this machine, puts it there and says so.
pub(crate) async fn find_server(flags: &mut Flags) -> Result<(), Error> {
    for note in toolgate_host::find_server(flags, Tokio::new).await? {
        eprintln!("toolgate: {note}");
    }
    Ok(())
}

/// Fetches the model lists, and gives the model that [`model_name`] names, or else the gateway's default.
pub(crate) async fn choose_model(
    host: &Host<Tokio>,
    typed: Option<&str>,
    min_window: u64,
    ask: Ask,
) -> Result<Model, Error> {
    let listed = host.run(Gateway::refresh_models).await;
    let name = model_name(host.gateway(), typed, min_window, ask)?;
    Ok(cli::model_for_agent(
        host.gateway(),
        name.as_deref(),
        listed,
    )?)
}

/// The model that the user has `typed`, else the one that they picked earlier or pick now, else the
/// best for an agent that needs `min_window`. `None` if there is nothing to choose among.
pub(crate) fn model_name(
    gateway: &Gateway,
    typed: Option<&str>,
    min_window: u64,
    ask: Ask,
) -> Result<Option<String>, Error> {
    if let Some(name) = typed
        && !name.trim().is_empty()
    {
        return Ok(Some(name.into()));
    }
    let candidates = cli::candidates(gateway, min_window);
    let [best, _, ..] = candidates.as_slice() else {
        return Ok(None);
    };
    let file = choices_file(gateway.settings());
    let earlier = file.as_ref().and_then(|path| {
        let remembered = read_choices(path)?;
        let name = remembered.model(&best.server_url)?;
        candidates.iter().position(|it| it.model.id == name)
    });
    let chosen = match earlier {
        Some(at) if ask != Ask::Again || !has_terminal() => {
            let name = candidates[at].shown_name();
            eprintln!("toolgate: using {name}, as you chose before (launch --choose asks again)");
            &candidates[at]
        }
        _ if ask != Ask::Never && has_terminal() => {
            let picked = &candidates[pick(&candidates, min_window, earlier.unwrap_or(0))?];
            if let Some(path) = &file {
                remember(path, picked);
            }
            picked
        }
        _ => {
            eprintln!(
                "toolgate: chose {} of {} models; --model names another",
                best.description(),
                candidates.len()
            );
            best
        }
    };
    Ok(Some(chosen.model.id.clone()))
}

/// Whether a person can see a question and answer it.
pub(crate) fn has_terminal() -> bool {
    io::stdin().is_terminal()
        && io::stderr().is_terminal()
        && env::var_os("TERM").is_none_or(|kind| kind != "dumb")
}

fn pick(candidates: &[Candidate], min_window: u64, first: usize) -> Result<usize, Error> {
    let failed = |error: io::Error| Error::caused("cannot ask for the model", &error);
    // The picker hides the cursor. Without a handler, Ctrl-C would end the process before it is shown again.
    #[cfg(unix)]
    let _handler = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::interrupt());
    #[cfg(windows)]
    let _handler = tokio::signal::windows::ctrl_c();

    let (heading, rows) = cli::model_table(candidates, min_window);
    let terminal = Term::stderr();
    eprintln!("\nChoose a model with the arrow keys and Enter:\n\n  {heading}");
    let picked = Select::new()
        .items(&rows)
        .default(first)
        .max_length(PAGE_ROWS)
        .clear(false)
        .interact_on_opt(&terminal);
    terminal.show_cursor().map_err(failed)?;
    eprintln!();
    match picked.map_err(io::Error::from) {
        Ok(Some(at)) => Ok(at),
        Err(error) if error.kind() != io::ErrorKind::Interrupted => Err(failed(error)),
        _ => Err(Error::new("no model was chosen")),
    }
}

fn choices_file(settings: &Settings) -> Option<PathBuf> {
    if settings.save_mode == SaveMode::None {
        return None;
    }
    Some(settings.data_dir.as_ref()?.join(Remembered::FILE_NAME))
}

/// A file that cannot be read costs only a question, so it does not stop the command.
fn read_choices(path: &Path) -> Option<Remembered> {
    let contents = files::read(path);
    match contents.and_then(|it| Remembered::read(it.as_deref()).map_err(io::Error::other)) {
        Ok(remembered) => Some(remembered),
        Err(error) => {
            eprintln!("warning: {} is not used: {error}", path.display());
            None
        }
    }
}

fn remember(path: &Path, picked: &Candidate) {
    let saved = files::update(path, |contents| {
        Ok(Remembered::read(contents)?.with_model(&picked.server_url, &picked.model.id))
    });
    if let Err(error) = saved {
        eprintln!(
            "warning: the choice is not saved in {}: {error}",
            path.display()
        );
    }
}
