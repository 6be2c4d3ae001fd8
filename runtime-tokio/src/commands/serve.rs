//! `toolgate serve`: runs the gateway until a signal stops it.

use std::io;
use std::process::ExitCode;

use futures_util::{Stream, stream};
#[cfg(unix)]
use tokio::signal::unix::{SignalKind, signal};
use toolgate::{Server, Tokio};
use toolgate_host::{Error, Flags, Log, find_server, require_admin_token, until_signalled};

pub(crate) async fn run(mut flags: Flags) -> Result<ExitCode, Error> {
    let findings = find_server(&mut flags, Tokio::new).await?;
    let mut settings = flags.settings()?;
    let _log = Log::start(io::stderr(), &settings);
    require_admin_token(&mut settings)?;
    let no_signals = |error| Error::caused("cannot listen for signals", &error);
    let signals = stop_signals().map_err(no_signals)?;
    // If there is no config file to reload, SIGHUP keeps its default effect and ends the process.
    let hangups = match settings.config_file {
        Some(_) => Some(hangups().map_err(no_signals)?),
        None => None,
    };
    let server = Server::bind(settings).await?;
    server.host().log_findings(&findings);
    server.host().log_warnings();
    server.host().log_dashboard_link(server.address());
    if let Some(hangups) = hangups {
        server.host().reload_on(hangups);
    }
    Ok(until_signalled(signals, |stop| server.serve(stop)).await)
}

#[cfg(unix)]
fn stop_signals() -> io::Result<impl Stream> {
    Ok(stream::select(
        each(SignalKind::interrupt())?,
        each(SignalKind::terminate())?,
    ))
}

#[cfg(unix)]
fn hangups() -> io::Result<impl Stream<Item = ()>> {
    each(SignalKind::hangup())
}

#[cfg(unix)]
fn each(kind: SignalKind) -> io::Result<impl Stream<Item = ()>> {
    signal(kind).map(|mut signal| stream::poll_fn(move |cx| signal.poll_recv(cx)))
}

#[cfg(windows)]
fn hangups() -> io::Result<impl Stream<Item = ()>> {
    Ok(stream::empty())
}

/// Windows ends the process a few seconds after a close or shutdown event, even if turns are still
/// running.
#[cfg(windows)]
fn stop_signals() -> io::Result<impl Stream> {
    use tokio::signal::windows::{ctrl_break, ctrl_c, ctrl_close, ctrl_shutdown};

    let (mut c, mut pause, mut close, mut shutdown) =
        (ctrl_c()?, ctrl_break()?, ctrl_close()?, ctrl_shutdown()?);
    let keys = stream::select(
        stream::poll_fn(move |cx| c.poll_recv(cx)),
        stream::poll_fn(move |cx| pause.poll_recv(cx)),
    );
    let ends = stream::select(
        stream::poll_fn(move |cx| close.poll_recv(cx)),
        stream::poll_fn(move |cx| shutdown.poll_recv(cx)),
    );
    Ok(stream::select(keys, ends))
}
