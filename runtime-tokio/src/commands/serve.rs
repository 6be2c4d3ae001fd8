//! `toolgate serve`.

use std::io;
use std::process::ExitCode;

use futures_util::{Stream, stream};
#[cfg(unix)]
use tokio::signal::unix::{SignalKind, signal};
use toolgate::Server;
use toolgate_host::{Error, Flags, log_to, until_signalled};

pub(crate) async fn run(flags: &Flags) -> Result<ExitCode, Error> {
    let settings = flags.settings()?;
    log_to(io::stderr, settings.log_level);
    let deaf = |error| Error::caused("cannot listen for signals", &error);
    let signals = stop_signals().map_err(deaf)?;
    // With no file to read, SIGHUP ends the process as it does any other.
    let hangups = settings.config_file.as_ref().map(|_| hangups()).transpose().map_err(deaf)?;
    let server = Server::bind(settings).await?;
    server.host().print_warnings();
    hangups.into_iter().for_each(|hangups| server.host().reload_on(hangups));
    Ok(until_signalled(signals, |stop| server.serve(stop)).await)
}

#[cfg(unix)]
fn stop_signals() -> io::Result<impl Stream> {
    Ok(stream::select(each(SignalKind::interrupt())?, each(SignalKind::terminate())?))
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

#[cfg(windows)]
fn stop_signals() -> io::Result<impl Stream> {
    tokio::signal::windows::ctrl_c().map(|mut signal| stream::poll_fn(move |cx| signal.poll_recv(cx)))
}
