//! What the signals to stop mean.

use std::process::ExitCode;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, stream};
use toolgate_host::until_signalled;

#[test]
fn the_first_signal_asks_to_stop_and_the_second_gives_up() {
    let signals = |count| stream::repeat(()).take(count).chain(stream::pending());
    let mut polite = until_signalled(signals(1), |stop: BoxFuture<'static, ()>| stop).boxed();
    assert_eq!(
        (0..2).find_map(|_| (&mut polite).now_or_never()),
        Some(ExitCode::SUCCESS)
    );
    let deaf = until_signalled(signals(2), |_| std::future::pending());
    assert_eq!(deaf.now_or_never(), Some(ExitCode::from(130)));
}
