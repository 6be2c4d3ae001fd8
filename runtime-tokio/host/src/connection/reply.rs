//! The channel from a task's driver to the connection that serves its client.
//!
//! The driver is not part of the response's body, because a connection stops polling a body that its
//! client does not read, and the turn's timers must go on.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_channel::{mpsc, oneshot};
use futures_util::future::AbortHandle;
use futures_util::{FutureExt, StreamExt};
use hyper::Response;
use hyper::body::{Body, Bytes, Frame, Incoming};
use toolgate_core::http::Headers;

/// The driver's end.
pub(crate) struct ClientLink {
    pub(crate) request: Incoming,
    head: Option<oneshot::Sender<Response<()>>>,
    /// Holds one piece at most, since the core waits for each write.
    body: mpsc::UnboundedSender<ReplyPiece>,
    /// Closed when the connection has let go of the response.
    presence: Option<oneshot::Sender<()>>,
    /// For the write under way.
    receipt: Option<oneshot::Receiver<()>>,
    connection: AbortHandle,
}

/// The connection's end.
pub(crate) struct ReplyBody {
    pieces: mpsc::UnboundedReceiver<ReplyPiece>,
    _presence: oneshot::Receiver<()>,
}

enum ReplyPiece {
    /// The bytes, and where to say that they were taken.
    Bytes(Bytes, oneshot::Sender<()>),
    /// Explicit, so that a driver that died is not taken for one that finished.
    End,
}

pub(crate) enum ClientEvent {
    Written,
    Gone,
}

pub(crate) fn channel(
    request: Incoming,
    connection: AbortHandle,
) -> (
    ClientLink,
    impl Future<Output = io::Result<Response<ReplyBody>>>,
) {
    let (head, response) = oneshot::channel::<Response<()>>();
    let (body, pieces) = mpsc::unbounded();
    let (presence, _presence) = oneshot::channel();
    let reply = ReplyBody { pieces, _presence };
    let response = async { Ok(response.await.map_err(io::Error::other)?.map(|()| reply)) };
    (
        ClientLink {
            request,
            head: Some(head),
            body,
            presence: Some(presence),
            receipt: None,
            connection,
        },
        response,
    )
}

// A send fails only when the client has gone, which `poll_event` reports.
impl ClientLink {
    pub(crate) fn respond(&mut self, status: u16, headers: &Headers) {
        let mut head = Response::builder().status(status);
        for (name, value) in headers.iter() {
            head = head.header(name, value);
        }
        match (self.head.take(), head.body(())) {
            (Some(sender), Ok(head)) => drop(sender.send(head)),
            (_, Err(error)) => tracing::error!("cannot send a response's head: {error}"),
            (None, Ok(_)) => {}
        }
    }

    pub(crate) fn write(&mut self, bytes: Vec<u8>) {
        let (taken, receipt) = oneshot::channel();
        let _ = self
            .body
            .unbounded_send(ReplyPiece::Bytes(bytes.into(), taken));
        self.receipt = Some(receipt);
    }

    pub(crate) fn end(&mut self) {
        let _ = self.body.unbounded_send(ReplyPiece::End);
        self.presence = None;
    }

    pub(crate) fn disconnect(&mut self) {
        self.connection.abort();
    }

    /// `Written` once for each `write` that the connection takes, and `Gone` once if it lets go before `end`.
    pub(crate) fn poll_event(&mut self, cx: &mut Context<'_>) -> Poll<ClientEvent> {
        // The connection drops a body of known length as it takes the last bytes, which is not a
        // hang-up. So the drop is checked before the receipt, and reported only after it.
        let gone = self
            .presence
            .as_mut()
            .is_some_and(|presence| presence.poll_canceled(cx).is_ready());
        if let Some(Poll::Ready(Ok(()))) =
            self.receipt.as_mut().map(|receipt| receipt.poll_unpin(cx))
        {
            self.receipt = None;
            return Poll::Ready(ClientEvent::Written);
        }
        if !gone {
            return Poll::Pending;
        }
        self.presence = None;
        Poll::Ready(ClientEvent::Gone)
    }
}

impl Body for ReplyBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        self.pieces.poll_next_unpin(cx).map(|piece| match piece {
            Some(ReplyPiece::Bytes(bytes, taken)) => {
                let _ = taken.send(());
                Some(Ok(Frame::data(bytes)))
            }
            Some(ReplyPiece::End) => None,
            None => Some(Err(io::ErrorKind::UnexpectedEof.into())),
        })
    }
}
