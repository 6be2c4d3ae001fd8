//! A time limit on writes.
//!
//! The core times out a client that lags while its turn goes on. This covers the rest: the last
//! bytes of a finished response, which would otherwise sit in the connection's buffer for ever.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::FutureExt;
use hyper::rt::{Read, ReadBufCursor, Sleep, Timer, Write};

/// Lets the core's timeout come first, so that the turn's own log line names the cause.
const GRACE: Duration = Duration::from_secs(1);

/// A socket whose writes fail once they have made no progress for `limit`.
pub(crate) struct StallLimited<S> {
    socket: S,
    limit: Duration,
    sleep: fn(Duration) -> Pin<Box<dyn Sleep>>,
    stalled: Option<Pin<Box<dyn Sleep>>>,
}

impl<S> StallLimited<S> {
    pub(crate) fn new<T: Timer + Default>(socket: S, limit: Duration) -> Self {
        Self {
            socket,
            limit: limit + GRACE,
            sleep: |limit| T::default().sleep(limit),
            stalled: None,
        }
    }

    fn watch(
        &mut self,
        cx: &mut Context<'_>,
        write: Poll<io::Result<usize>>,
    ) -> Poll<io::Result<usize>> {
        if write.is_ready() {
            self.stalled = None;
            return write;
        }
        ready!(
            self.stalled
                .get_or_insert_with(|| (self.sleep)(self.limit))
                .poll_unpin(cx)
        );
        tracing::warn!(
            "dropped a client that left its reply unread for longer than CLIENT_READ_TIMEOUT"
        );
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }
}

impl<S: Read + Unpin> Read for StallLimited<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_read(cx, buffer)
    }
}

impl<S: Write + Unpin> Write for StallLimited<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let write = Pin::new(&mut self.socket).poll_write(cx, bytes);
        self.watch(cx, write)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let write = Pin::new(&mut self.socket).poll_write_vectored(cx, slices);
        self.watch(cx, write)
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(cx)
    }
}
