//! `toolgate serve`.

use std::io;
use std::process::ExitCode;

use futures_util::{Stream, stream};
use toolgate::Server;
use toolgate_host::{Error, Flags, log_to, until_signalled};

pub(crate) async fn run(flags: &Flags) -> Result<ExitCode, Error> {
    let settings = flags.settings()?;
    log_to(io::stderr, settings.log_level);
    let signals = stop_signals().map_err(|error| Error::caused("cannot listen for signals", &error))?;
    let server = Server::bind(settings).await?;
    Ok(until_signalled(signals, |stop| server.serve(stop)).await)
}

#[cfg(unix)]
fn stop_signals() -> io::Result<impl Stream> {
    use tokio::signal::unix::{SignalKind, signal};

    let each = |kind| signal(kind).map(|mut signal| stream::poll_fn(move |cx| signal.poll_recv(cx)));
    Ok(stream::select(each(SignalKind::interrupt())?, each(SignalKind::terminate())?))
}

#[cfg(windows)]
fn stop_signals() -> io::Result<impl Stream> {
    tokio::signal::windows::ctrl_c().map(|mut signal| stream::poll_fn(move |cx| signal.poll_recv(cx)))
}
