//! The channel from a task's driver to the connection that serves its client.
//!
//! The driver has a task of its own, because a connection stops polling a body that its client does
//! not read, and the turn's timers must go on.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_channel::{mpsc, oneshot};
use futures_util::StreamExt;
use futures_util::future::AbortHandle;
use hyper::Response;
use hyper::body::{Body, Bytes, Frame, Incoming};
use hyper::rt::Timer;
use toolgate_core::Time;
use toolgate_core::http::Headers;

use crate::pace::Pace;

/// The driver's end.
pub(crate) struct Client {
    pub(crate) request: Incoming,
    head: Option<oneshot::Sender<Response<()>>>,
    /// `None` marks the end, so that a driver that died is not taken for one that finished.
    body: mpsc::Sender<Option<Bytes>>,
    /// Closed when the connection has let go of the response.
    presence: Option<oneshot::Sender<()>>,
    writing: bool,
    pace: Pace,
    connection: AbortHandle,
}

/// The connection's end.
pub(crate) struct ReplyBody {
    pieces: mpsc::Receiver<Option<Bytes>>,
    _presence: oneshot::Receiver<()>,
}

pub(crate) fn channel(
    request: Incoming,
    connection: AbortHandle,
) -> (Client, impl Future<Output = io::Result<Response<ReplyBody>>>) {
    let (head, response) = oneshot::channel::<Response<()>>();
    let (body, pieces) = mpsc::channel(0);
    let (presence, _presence) = oneshot::channel();
    let reply = ReplyBody { pieces, _presence };
    let response = async { Ok(response.await.map_err(io::Error::other)?.map(|()| reply)) };
    let (head, presence) = (Some(head), Some(presence));
    (Client { request, head, body, presence, writing: false, pace: Pace::default(), connection }, response)
}

// A send fails only when the client has gone, which `poll_gone` reports.
impl Client {
    pub(crate) fn respond(&mut self, status: u16, headers: &Headers) {
        let head = Response::builder().status(status);
        let head = headers.iter().fold(head, |head, (name, value)| head.header(name, value));
        match (self.head.take(), head.body(())) {
            (Some(sender), Ok(head)) => drop(sender.send(head)),
            (_, Err(error)) => tracing::error!("cannot send a response's head: {error}"),
            (None, Ok(_)) => {}
        }
    }

    pub(crate) fn write(&mut self, bytes: Vec<u8>, timer: &impl Timer, now: Time) {
        self.pace.begin(timer, now);
        self.writing = self.body.try_send(Some(bytes.into())).is_ok();
    }

    pub(crate) fn end(&mut self) {
        let _ = self.body.try_send(None);
        self.presence = None;
    }

    pub(crate) fn disconnect(&mut self) {
        self.connection.abort();
    }

    /// Ready once for each `write`, when the connection has taken its bytes.
    pub(crate) fn poll_written(&mut self, cx: &mut Context<'_>, more_coming: bool, now: Time) -> Poll<()> {
        if !self.writing || ready!(self.body.poll_ready(cx)).is_err() {
            return Poll::Pending;
        }
        ready!(self.pace.poll_release(cx, more_coming, now));
        self.writing = false;
        Poll::Ready(())
    }

    /// Ready once, if the connection lets go of the response before `end`.
    pub(crate) fn poll_gone(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let Some(presence) = &mut self.presence else { return Poll::Pending };
        ready!(presence.poll_canceled(cx));
        self.presence = None;
        Poll::Ready(())
    }
}

impl Body for ReplyBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        self.pieces.poll_next_unpin(cx).map(|piece| match piece {
            Some(piece) => piece.map(|bytes| Ok(Frame::data(bytes))),
            None => Some(Err(io::ErrorKind::UnexpectedEof.into())),
        })
    }
}
