//! Accepts connections and turns their requests into tasks.

pub(crate) mod reply;
mod shared_task;
mod stall;

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::pin::pin;
use std::time::Duration;

use futures_util::future::{AbortHandle, Abortable, Either, select};
use futures_util::{FutureExt, Stream, StreamExt};
use hyper::body::Incoming;
use hyper::rt::{Read, Timer, Write};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use socket2::{Domain, Socket, Type};
use toolgate_core::gateway::Settings;

use self::reply::ReplyBody;
use self::shared_task::SharedTask;
use self::stall::StallLimited;
use crate::drive::Driver;
use crate::host::Membership;
use crate::{Error, Host, Runtime, log, runtime};

const BACKLOG: i32 = 4096;
/// Bounds a request's head, and what one connection buffers in each direction.
const CONNECTION_BUFFER_BYTES: usize = 128 << 10;
/// An accept mostly fails for want of file descriptors, and would fail again at once.
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// Binds [`Settings::listen`], non-blocking, and raises the process's limit on open files to suit.
/// Gives the socket and the address that it got.
///
/// # Errors
/// When the address is taken, is not this machine's, or is public while clients need no key.
pub fn listen(settings: &Settings) -> Result<(TcpListener, SocketAddr), Error> {
    settings
        .check_listen()
        .map_err(|error| Error::new(error.message))?;
    // A turn has two sockets, and idle connections stay open on both sides.
    let needed = 2 * settings.max_turns as u64 + 64;
    if let Some(limit) = rlimit::increase_nofile_limit(8 * needed)
        .ok()
        .filter(|&limit| limit < needed)
    {
        tracing::warn!("only {limit} files may be open, and MAX_CONCURRENT_TURNS needs {needed}");
    }
    let (listener, address) = bind(settings.listen).map_err(|error| {
        let address = settings.listen;
        Error::new(format!(
            "cannot listen on {address}: {error}; choose another address with --listen"
        ))
    })?;
    match &settings.config_file {
        Some(path) => tracing::info!(
            "listening on http://{address} for the routes of {}",
            path.display()
        ),
        None => tracing::info!(
            "listening on http://{address} for {} ({}, {} tools)",
            settings.upstream_url(),
            settings.dialect(),
            settings.tool_mode()
        ),
    }
    Ok((listener, address))
}

fn bind(address: SocketAddr) -> io::Result<(TcpListener, SocketAddr)> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    // On Windows the option would let a second process take the port.
    socket.set_reuse_address(cfg!(unix))?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    let listener = TcpListener::from(socket);
    let address = listener.local_addr()?;
    Ok((listener, address))
}

impl<R: Runtime> Host<R> {
    /// Serves `connections` until the stream ends, then lets the turns in flight finish.
    pub async fn serve_connections<S>(&self, connections: impl Stream<Item = io::Result<S>>)
    where
        S: Read + Write + Unpin + Send + 'static,
    {
        let (member, shut_down) = Membership::first();
        let background = self.gateway().background(self.now());
        self.runtime().spawn(
            Driver::new(self.clone(), None, Some(member.clone()))
                .run(background)
                .map(drop),
        );
        self.accept_all(connections, member).await;
        tracing::info!("stopping once the turns in flight have finished");
        shut_down.await;
    }

    async fn accept_all<S>(
        &self,
        connections: impl Stream<Item = io::Result<S>>,
        member: Membership,
    ) where
        S: Read + Write + Unpin + Send + 'static,
    {
        let mut connections = pin!(connections);
        while let Some(connection) = connections.next().await {
            match connection {
                Ok(socket) => {
                    let (handle, registration) = AbortHandle::new_pair();
                    let task = SharedTask::default();
                    let serving =
                        self.clone()
                            .serve_connection(socket, handle, task.clone(), member.clone());
                    self.runtime()
                        .spawn(task.run(Abortable::new(serving, registration).map(drop)));
                }
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    R::Timer::default().sleep(ACCEPT_RETRY).await;
                }
            }
        }
    }

    /// Serves one connection. Its failure is not logged here: the client has caused it, and any turn
    /// that it cut short has logged that itself.
    async fn serve_connection(
        self,
        socket: impl Read + Write + Unpin,
        handle: AbortHandle,
        task: SharedTask,
        member: Membership,
    ) {
        let settings = self.gateway().settings();
        let socket = StallLimited::new::<R::Timer>(socket, settings.client_read_timeout);
        let service =
            service_fn(|request| self.answer(request, handle.clone(), &task, member.clone()));
        let connection = pin!(
            http1::Builder::new()
                .timer(R::Timer::default())
                .header_read_timeout(settings.client_timeout)
                .max_buf_size(CONNECTION_BUFFER_BYTES)
                .serve_connection(socket, service)
        );
        if let Either::Right((_, mut connection)) =
            select(connection, member.stopping.clone()).await
        {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }

    fn answer(
        &self,
        request: Request<Incoming>,
        connection: AbortHandle,
        shared_task: &SharedTask,
        member: Membership,
    ) -> impl Future<Output = io::Result<Response<ReplyBody>>> + use<R> {
        if let lost @ 1.. = log::lost_lines() {
            self.gateway().set_lost_log_lines(lost);
        }
        let (head, body) = request.into_parts();
        let target = head
            .uri
            .path_and_query()
            .map_or("/", |target| target.as_str());
        let task = self.gateway().accept(
            head.method.as_str(),
            target,
            runtime::headers(&head.headers),
            self.now(),
        );
        let (client, response) = reply::channel(body, connection);
        shared_task.add(
            Driver::new(self.clone(), Some(client), Some(member))
                .run(task)
                .map(drop),
        );
        response
    }
}
