//! Stops a server gracefully on the first signal, and at once on the second.

use std::pin::pin;
use std::process::ExitCode;

use futures_channel::oneshot;
use futures_util::future::{BoxFuture, Either, select};
use futures_util::{FutureExt, Stream, StreamExt};

/// The status that shells give a command ended by Ctrl-C.
const INTERRUPTED: u8 = 130;

/// Runs `serve` with a future that completes on the first of `signals`. The second gives up on it.
pub async fn until_signalled<F: Future<Output = ()>>(
    signals: impl Stream,
    serve: impl FnOnce(BoxFuture<'static, ()>) -> F,
) -> ExitCode {
    let (stop, stopped) = oneshot::channel::<()>();
    let second_signal = async {
        let mut signals = pin!(signals);
        signals.next().await;
        drop(stop);
        signals.next().await;
    };
    match select(pin!(serve(stopped.map(drop).boxed())), pin!(second_signal)).await {
        Either::Left(_) => ExitCode::SUCCESS,
        Either::Right(_) => ExitCode::from(INTERRUPTED),
    }
}
